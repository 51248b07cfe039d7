package arena

import "unsafe"

// Uint32Array is a fixed-length array of 32-bit integers. An element takes three bytes
// if the array was created for values below 1<<24, and four otherwise. The zero
// value is empty.
type Uint32Array[T ~uint32] struct {
	bytes      *byte // little-endian, padded so that every element can be loaded as a uint32
	len, width uint32
}

// NewUint32Array returns an array of at least n elements, not zeroed, that are wide
// enough for maxValue.
func NewUint32Array[T ~uint32](a *Arena, n int, maxValue T) Uint32Array[T] {
	width := 3
	if maxValue >= 1<<24 {
		width = 4
	}
	paddingBytes := 4 - width
	p, size := a.alloc(n*width + paddingBytes)
	return Uint32Array[T]{(*byte)(p), uint32((size - paddingBytes) / width), uint32(width)}
}

// Len returns the number of elements.
func (s Uint32Array[T]) Len() int { return int(s.len) }

// MaxValue returns the maximum value of an element, or 0 for the zero array.
func (s Uint32Array[T]) MaxValue() T { return T(uint64(1)<<(s.width*8%64) - 1) }

// At returns the element at index i.
func (s Uint32Array[T]) At(i int) T { return *(*T)(s.elementPointer(i)) & s.MaxValue() }

// Set stores value, which must not exceed [Uint32Array.MaxValue], at index i.
func (s Uint32Array[T]) Set(i int, value T) {
	// Use only stores: a load that partly overlaps the previous call's store would
	// cause a store-forwarding stall.
	p := s.elementPointer(i)
	*(*uint16)(p) = uint16(value)
	*(*uint16)(unsafe.Add(p, s.width-2)) = uint16(value >> ((s.width - 2) * 8 % 32))
}

// AddPrefetch adds to w the cache line of the element at index i.
func (s Uint32Array[T]) AddPrefetch(w *Prefetcher, i int) {
	p := s.elementPointer(i)
	w.addAddress(unsafe.Add(p, -int(uintptr(p)%4)))
}

// CopyFrom copies elements lo to hi, exclusive, of src into s from index offset.
func (s Uint32Array[T]) CopyFrom(offset int, src Uint32Array[T], lo, hi int) {
	if s.width == src.width {
		width := int(s.width)
		copy(bytesAt(unsafe.Pointer(s.bytes), s.Len()*width)[offset*width:], bytesAt(unsafe.Pointer(src.bytes), src.Len()*width)[lo*width:hi*width])
		return
	}
	for i := lo; i < hi; i++ {
		s.Set(offset+i-lo, src.At(i))
	}
}

// Free empties s and releases its memory.
func (s *Uint32Array[T]) Free(a *Arena) {
	if s.bytes != nil {
		Free(a, s.bytes)
	}
	*s = Uint32Array[T]{}
}

// Compact moves s if the running compaction requires that; see [Arena.StartCompaction].
func (s *Uint32Array[T]) Compact(a *Arena) (copiedBytes int) { return Move(a, &s.bytes) }

func (s Uint32Array[T]) elementPointer(i int) unsafe.Pointer {
	if uint(i) >= uint(s.len) {
		panic("arena: index out of range")
	}
	return unsafe.Add(unsafe.Pointer(s.bytes), i*int(s.width))
}
