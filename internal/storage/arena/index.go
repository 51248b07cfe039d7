package arena

import (
	"iter"
	"unsafe"
)

const (
	minIndexSlots = 8
	// A table of up to maxRehashSlots is rehashed at once. A larger one is migrated by
	// migrationSlots in each Insert, which completes long before the next resize.
	maxRehashSlots = 4096
	migrationSlots = 64
)

// An Index is a hash table in an arena that stores only hashes and values. The key
// is stored in the object that the value refers to, and the caller compares it.
// It resizes incrementally, so the time of an Insert does not depend on its size.
// The zero value is empty.
type Index[V comparable] struct {
	slots Vec[slot[V]] // linear probing; the length is a power of two
	// oldSlots is the table before a resize, until all its values have moved to slots. Its
	// first migratedCount slots are empty.
	oldSlots             Vec[slot[V]]
	migratedCount, count uint32
}

type slot[V comparable] struct {
	tag   uint32 // 0 when empty
	value V
}

// makeTag returns hash with its top bit set, so that a tag is never 0.
func makeTag(hash uint32) uint32 { return hash | 1<<31 }

// Len returns the number of values.
func (x *Index[V]) Len() int { return int(x.count) }

// Candidates yields the values stored under hashes that share their low 31
// bits with hash.
func (x *Index[V]) Candidates(hash uint32) iter.Seq[V] {
	return func(yield func(V) bool) {
		for table, tag := &x.slots, makeTag(hash); ; table = &x.oldSlots {
			slots := table.Slice()
			mask := uint32(len(slots) - 1)
			for i := tag & mask; int(i) < len(slots) && slots[i].tag != 0; i = (i + 1) & mask {
				if slots[i].tag == tag && !yield(slots[i].value) {
					return
				}
			}
			if x.oldSlots.len == 0 || table == &x.oldSlots {
				return
			}
		}
	}
}

// First returns the first value that Candidates yields, or the zero V.
func (x *Index[V]) First(hash uint32) (first V) {
	if v := x.FirstPointer(hash); v != nil {
		return *v
	}
	return first
}

// FirstPointer returns a pointer to the first value that Candidates yields, or nil. The
// pointer is valid until the index is modified.
func (x *Index[V]) FirstPointer(hash uint32) *V {
	for table, tag := &x.slots, makeTag(hash); ; table = &x.oldSlots {
		slots := table.Slice()
		mask := uint32(len(slots) - 1)
		for i := tag & mask; int(i) < len(slots) && slots[i].tag != 0; i = (i + 1) & mask {
			if slots[i].tag == tag {
				return &slots[i].value
			}
		}
		if x.oldSlots.len == 0 || table == &x.oldSlots {
			return nil
		}
	}
}

// AddPrefetch adds to w the slot at which a lookup of hash starts.
func (x *Index[V]) AddPrefetch(w *Prefetcher, hash uint32) {
	if x.slots.len > 0 {
		w.addAddress(unsafe.Add(unsafe.Pointer(x.slots.items), uintptr(hash&(x.slots.len-1))*unsafe.Sizeof(*x.slots.items)))
	}
}

// Insert adds a value that is not in the index.
func (x *Index[V]) Insert(a *Arena, hash uint32, v V) {
	if x.count++; x.oldSlots.len > 0 {
		x.migrate(a, migrationSlots)
	} else if x.Len()*4 > x.slots.Len()*3 {
		x.startResize(a, max(2*x.slots.Len(), minIndexSlots))
	}
	insertSlot(x.slots.Slice(), slot[V]{makeTag(hash), v})
}

// Delete removes a value that is in the index.
func (x *Index[V]) Delete(hash uint32, v V) {
	if !x.DeleteIfPresent(hash, v) {
		panic("arena: deleting a value that is not in the index")
	}
}

// DeleteIfPresent removes a value, and reports whether it was in the index.
func (x *Index[V]) DeleteIfPresent(hash uint32, v V) bool {
	for _, slots := range [...][]slot[V]{x.slots.Slice(), x.oldSlots.Slice()} {
		mask := uint32(len(slots) - 1)
		for i := hash & mask; int(i) < len(slots) && slots[i].tag != 0; i = (i + 1) & mask {
			if slots[i].tag == makeTag(hash) && slots[i].value == v {
				x.deleteSlot(slots, i)
				return true
			}
		}
	}
	return false
}

// All yields every value. The index must not be modified during the iteration.
func (x *Index[V]) All(yield func(V) bool) {
	for _, slots := range [...][]slot[V]{x.slots.Slice(), x.oldSlots.Slice()} {
		for _, s := range slots {
			if s.tag != 0 && !yield(s.value) {
				return
			}
		}
	}
}

// Free empties the index and releases its memory.
func (x *Index[V]) Free(a *Arena) {
	x.slots.Free(a)
	x.oldSlots.Free(a)
	x.count = 0
}

func insertSlot[V comparable](slots []slot[V], s slot[V]) {
	mask := uint32(len(slots) - 1)
	i := s.tag & mask
	for slots[i].tag != 0 {
		i = (i + 1) & mask
	}
	slots[i] = s
}

// deleteSlot empties slots[hole] and shifts back the values that probed past it.
func (x *Index[V]) deleteSlot(slots []slot[V], hole uint32) {
	mask := uint32(len(slots) - 1)
	for i := (hole + 1) & mask; slots[i].tag != 0; i = (i + 1) & mask {
		if (i-slots[i].tag)&mask >= (i-hole)&mask {
			slots[hole], hole = slots[i], i
		}
	}
	slots[hole] = slot[V]{}
	x.count--
}

// startResize replaces the table with one of slotCount slots. x.oldSlots must be empty.
func (x *Index[V]) startResize(a *Arena, slotCount int) {
	x.slots, x.oldSlots, x.migratedCount = NewZeroedVec[slot[V]](a, slotCount), x.slots, 0
	if x.oldSlots.Len() <= maxRehashSlots {
		x.migrate(a, maxRehashSlots)
	}
}

// migrate moves the values in the next slotCount of x.oldSlots to x.slots. It continues up to an
// empty slot, so that it leaves no gap in the probe sequence of a remaining value.
func (x *Index[V]) migrate(a *Arena, slotCount int) {
	slots, oldSlots, i := x.slots.Slice(), x.oldSlots.Slice(), int(x.migratedCount)
	for end := i + slotCount; i < len(oldSlots) && (i < end || oldSlots[i].tag != 0); i++ {
		if oldSlots[i].tag != 0 {
			insertSlot(slots, oldSlots[i])
			oldSlots[i].tag = 0
		}
	}
	if x.migratedCount = uint32(i); i == len(oldSlots) {
		x.oldSlots.Free(a)
	}
}
