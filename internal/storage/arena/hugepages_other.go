//go:build unix && !linux && !race

package arena

func adviseHugePages([]byte) {}
