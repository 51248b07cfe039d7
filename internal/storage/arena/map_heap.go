//go:build !unix || race

package arena

import "unsafe"

// A mapping in this build is part of a slice on the Go heap, which is portable and
// is the only memory that the race detector instruments.
type mapping struct {
	base unsafe.Pointer
	size int
}

func mapAligned(size int) mapping {
	padded := unsafe.Pointer(unsafe.SliceData(make([]byte, size+segmentBytes)))
	return mapping{unsafe.Add(padded, -uintptr(padded)%segmentBytes), size}
}

func (mapping) unmap() {}
