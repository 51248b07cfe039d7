package arena

import "unsafe"

// Alloc allocates a zero T followed by a copy of tail, typically its key, so that
// one cache miss loads both.
func Alloc[T any](a *Arena, tail []byte) *T {
	size := SizeOf[T]()
	p, _ := a.alloc(size + len(tail))
	clear(bytesAt(p, size))
	if len(tail) > 0 {
		copy(bytesAt(unsafe.Add(p, size), len(tail)), tail)
	}
	return (*T)(p)
}

// Tail returns the n tail bytes that Alloc stored after *p.
func Tail[T any](p *T, n int) []byte {
	return bytesAt(unsafe.Pointer(p), SizeOf[T]()+n)[SizeOf[T]():]
}

// ElementAt returns &array[i] for the array that starts at first. Indexing through a
// pointer to the array would load its first cache line for the nil check.
func ElementAt[T any](first *T, i uintptr) *T {
	return (*T)(unsafe.Add(unsafe.Pointer(first), i*unsafe.Sizeof(*first)))
}

// Free releases an object allocated by Alloc.
func Free[T any](a *Arena, p *T) { a.free(unsafe.Pointer(p)) }

// SizeOf returns the size of a T in bytes.
func SizeOf[T any]() int {
	var zero T
	return int(unsafe.Sizeof(zero))
}

// View reinterprets b as a slice of T. b must be aligned for T, and T must not
// contain pointers.
func View[T any](b []byte) []T {
	if len(b) < SizeOf[T]() {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/SizeOf[T]())
}

// Bytes reinterprets *p as bytes. T must not contain pointers.
func Bytes[T any](p *T) []byte { return bytesAt(unsafe.Pointer(p), SizeOf[T]()) }

// LoadSortKey returns the unsigned integer at the start of *p: the whole value if T
// has four bytes, and otherwise its first eight bytes. Unlike a method call on a
// type parameter, it compiles to one load.
func LoadSortKey[T any](p *T) uint64 {
	if unsafe.Sizeof(*p) == 4 {
		return uint64(*(*uint32)(unsafe.Pointer(p)))
	}
	return *(*uint64)(unsafe.Pointer(p))
}

func bytesAt(p unsafe.Pointer, n int) []byte { return unsafe.Slice((*byte)(p), n) }
