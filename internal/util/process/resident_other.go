//go:build !linux

package process

// ResidentBytes estimates the resident set size of the process. offHeapBytes is
// the memory mapped outside the Go runtime.
func ResidentBytes(offHeapBytes int64) int64 { return estimateResidentBytes(offHeapBytes) }
