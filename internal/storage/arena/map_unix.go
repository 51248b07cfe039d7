//go:build unix && !race

package arena

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A mapping is an anonymous memory mapping aligned to segmentBytes.
type mapping struct {
	base unsafe.Pointer
	size int
}

// mapAligned maps size bytes. Like make, it panics if the system is out of memory.
func mapAligned(size int) mapping {
	padded, err := unix.MmapPtr(-1, 0, nil, uintptr(size+segmentBytes),
		unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		panic(fmt.Errorf("map %d bytes: %w", size, err))
	}
	// The kernel allocates mappings at descending addresses, so keeping the top of
	// the padded range lets it merge adjacent mappings.
	prefixBytes := segmentBytes - int(uintptr(padded)%segmentBytes)
	m := mapping{unsafe.Add(padded, prefixBytes), size}
	mapping{padded, prefixBytes}.unmap()
	mapping{unsafe.Add(m.base, size), segmentBytes - prefixBytes}.unmap()
	adviseHugePages(bytesAt(m.base, size))
	return m
}

func (m mapping) unmap() {
	if m.size == 0 {
		return
	}
	if err := unix.MunmapPtr(m.base, uintptr(m.size)); err != nil {
		panic(fmt.Errorf("unmap %d bytes: %w", m.size, err))
	}
}
