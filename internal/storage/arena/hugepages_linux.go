//go:build !race

package arena

import "golang.org/x/sys/unix"

// adviseHugePages requests huge pages, which avoid a TLB miss on nearly every
// timeline access. An error is ignored because it affects only performance.
func adviseHugePages(memory []byte) { _ = unix.Madvise(memory, unix.MADV_HUGEPAGE) }
