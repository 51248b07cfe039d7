package arena

import "unsafe"

// A Vec is a growable array in an arena. The zero value is empty. Any change
// of length may move the items.
type Vec[T any] struct {
	items    *T
	len, cap uint32
}

// WrapSlice returns a read-only Vec over items, which are on the Go heap. The result
// must not be stored in the arena, resized or freed.
func WrapSlice[T any](items []T) Vec[T] {
	return Vec[T]{unsafe.SliceData(items), uint32(len(items)), uint32(len(items))}
}

// NewZeroedVec returns a Vec of n zeroed items.
func NewZeroedVec[T any](a *Arena, n int) (v Vec[T]) {
	v.Reserve(a, n)
	v.len = uint32(n)
	if len(v.bytes()) <= maxClassBytes { // a larger object is a new mapping, which is zero
		clear(v.bytes())
	}
	return v
}

// Slice returns the items.
func (v *Vec[T]) Slice() []T { return unsafe.Slice(v.items, v.len) }

// Len returns the number of items.
func (v *Vec[T]) Len() int { return int(v.len) }

// Cap returns the number of items that fit without reallocation.
func (v *Vec[T]) Cap() int { return int(v.cap) }

// Resize sets the length to n. New items are uninitialized, so a Vec whose items
// contain pointers must grow with Insert.
func (v *Vec[T]) Resize(a *Arena, n int) {
	switch {
	case n > v.Cap():
		v.Reserve(a, max(n, v.Cap()+v.Cap()/4))
	case n < v.Len() && n*8 < v.Cap()*5:
		v.len = uint32(n)
		v.Reserve(a, n)
	}
	v.len = uint32(n)
}

// Insert adds a zero item at index i.
func (v *Vec[T]) Insert(a *Arena, i int) {
	v.Resize(a, v.Len()+1)
	tail := v.bytes()[i*SizeOf[T]():]
	copy(tail[SizeOf[T]():], tail)
	clear(tail[:SizeOf[T]()])
}

// Delete removes the item at index i.
func (v *Vec[T]) Delete(a *Arena, i int) {
	tail := v.bytes()[i*SizeOf[T]():]
	copy(tail, tail[SizeOf[T]():])
	v.Resize(a, v.Len()-1)
}

// Reserve reallocates v with a capacity of at least n. n must be at least Len.
func (v *Vec[T]) Reserve(a *Arena, n int) {
	old := *v
	*v = Vec[T]{}
	if n > 0 {
		p, size := a.alloc(n * SizeOf[T]())
		*v = Vec[T]{(*T)(p), old.len, uint32(size / SizeOf[T]())}
		copy(v.bytes(), old.bytes())
	}
	old.Free(a)
}

// Free empties v and releases its memory.
func (v *Vec[T]) Free(a *Arena) {
	if v.items != nil {
		Free(a, v.items)
	}
	*v = Vec[T]{}
}

// Compact moves v if the running compaction requires that; see [Arena.StartCompaction].
func (v *Vec[T]) Compact(a *Arena) (copiedBytes int) { return Move(a, &v.items) }

// Clip releases the unused capacity of v, if a smaller size class fits.
func (v *Vec[T]) Clip(a *Arena) (copiedBytes int) {
	if size := v.Len() * SizeOf[T](); size <= maxClassBytes && classes[findSizeClass(size)].slotBytes < v.Cap()*SizeOf[T]() {
		v.Reserve(a, v.Len())
		return size
	}
	return 0
}

// bytes returns the items as bytes, for copying. Assigning a pointer to
// uninitialized memory would pass the old contents to the GC write barrier.
func (v *Vec[T]) bytes() []byte { return bytesAt(unsafe.Pointer(v.items), v.Len()*SizeOf[T]()) }
