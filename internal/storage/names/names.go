// Package names interns the names of keys and sources as 32-bit numbers, which
// represent them in sets and in the keys of other rows. The top byte of a number
// is the partition of its name. The concurrency rules are those of package rows.
package names

import (
	"errors"
	"fmt"

	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/rows"
	"tlcache/internal/storage/sets"
	"tlcache/internal/util/slot"
)

const numbersPerPartition = 1 << slot.NumberBits

// ErrFull reports that all numbers of a partition are in use.
var ErrFull = errors.New("too many names")

// Tables identifies where a Registry stores its rows.
type Tables struct {
	Entries  rows.TableID // name → Entry
	Names    rows.TableID // number → a zero byte, then the name
	Numbers  rows.TableID // one set: the numbers in use
	Counters rows.Setting // for each partition, the next number to try
}

// An Entry is a name's number and its value. V must not contain pointers.
type Entry[V any] struct {
	Number uint32
	_      uint32
	Value  V
}

// A Registry maps names to numbers and back.
type Registry[V any] struct {
	// IsReserved, unless nil, reports whether a number that has no name must not be allocated.
	IsReserved func(number uint32) bool

	entries, names, meta *rows.Table
	numbers              sets.Family[uint32]
	counters             rows.Setting
}

// New returns the registry stored in the tables t.
func New[V any](c *rows.Cache, t Tables) Registry[V] {
	return Registry[V]{
		entries:  c.OpenTable(t.Entries, rows.WriteBack),
		names:    c.OpenTable(t.Names, rows.WriteAround),
		meta:     c.Meta(),
		numbers:  sets.NewFamily[uint32](c, t.Numbers),
		counters: t.Counters,
	}
}

// Len returns the number of names.
func (r *Registry[V]) Len() int64 { return r.entries.Len() }

// Find returns the entry of name.
func (r *Registry[V]) Find(name []byte) (Entry[V], bool) { return rows.Load[Entry[V]](r.entries, name) }

// FindResident returns the entry of name if its row is resident.
func (r *Registry[V]) FindResident(name []byte) (Entry[V], bool) {
	if _, isKnown := r.entries.FindResident(name); isKnown {
		return r.Find(name)
	}
	return Entry[V]{}, false
}

// EvictIfClean evicts the entry of name if it is clean.
func (r *Registry[V]) EvictIfClean(name []byte) { r.entries.EvictIfClean(name) }

// Prefetch prefetches the entries of up to rows.MaxBatchLookups names and appends their
// numbers to numbers. For a name that is not resident, it appends the first number
// of the name's partition.
func (r *Registry[V]) Prefetch(g *rows.LookupBatch, numbers []uint64, names [][]byte) []uint64 {
	for _, name := range names {
		g.Add(r.entries, name)
	}
	g.Prefetch(arena.SizeOf[Entry[V]]())
	for i, name := range names {
		if stored := arena.View[Entry[V]](g.FindResident(i, name).Value()); len(stored) > 0 {
			numbers = append(numbers, uint64(stored[0].Number))
		} else {
			numbers = append(numbers, uint64(slot.Partition(name))<<slot.NumberBits)
		}
	}
	return numbers
}

// Name returns the name of number.
func (r *Registry[V]) Name(number uint32) []byte {
	stored := r.names.Get(rows.EncodeKey(uint64(number)))
	return stored[min(1, len(stored)):]
}

// Numbers returns the numbers in use.
func (r *Registry[V]) Numbers() sets.Set[uint32] { return r.numbers.GetSet(0) }

// Add registers name, which must not be registered yet.
func (r *Registry[V]) Add(name []byte, value V) (Entry[V], error) {
	number, err := r.allocateNumber(slot.Partition(name))
	if err != nil {
		return Entry[V]{}, err
	}
	entry := Entry[V]{Number: number, Value: value}
	copy(r.entries.Resize(r.entries.Create(name), arena.SizeOf[Entry[V]]()), arena.Bytes(&entry))
	stored := r.names.Resize(r.names.Create(rows.EncodeKey(uint64(number))), 1+len(name))
	stored[0] = 0 // a name may be empty, but a row may not
	copy(stored[1:], name)
	return entry, nil
}

// Update overwrites the entry of name.
func (r *Registry[V]) Update(name []byte, entry Entry[V]) { r.entries.Put(name, arena.Bytes(&entry)) }

// Remove unregisters name, whose number is number.
func (r *Registry[V]) Remove(name []byte, number uint32) {
	r.entries.DeleteExisting(name)
	r.names.DeleteExisting(rows.EncodeKey(uint64(number)))
	numbers := r.Numbers()
	numbers.Remove(uint64(number))
}

// allocateNumber returns the next free number of partition. The counter increments and
// wraps, so that insertions into sets of numbers are mostly appends and numbers
// are rarely reused.
func (r *Registry[V]) allocateNumber(partition int) (uint32, error) {
	if len(r.meta.Get(r.counters.Key())) == 0 {
		r.meta.Put(r.counters.Key(), make([]byte, 4*slot.PartitionCount))
	}
	next := rows.Edit[uint32](r.meta, r.meta.Find(r.counters.Key()), 4*partition)
	first := uint64(partition) << slot.NumberBits
	if number, numbers := uint32(first)|*next, r.Numbers(); !r.isReserved(number) && numbers.Add(number) {
		*next = (number + 1) % numbersPerPartition
		return number, nil
	}
	number, ok := r.findFreeNumber(first+uint64(*next), first+numbersPerPartition-1)
	if !ok {
		number, ok = r.findFreeNumber(first, first+numbersPerPartition-1)
	}
	if numbers := r.Numbers(); ok {
		numbers.Add(number)
		*next = (number + 1) % numbersPerPartition
		return number, nil
	}
	return 0, fmt.Errorf("%w: a partition of %d slots holds at most %d names", ErrFull, slot.Count/slot.PartitionCount, numbersPerPartition)
}

// findFreeNumber returns the smallest number from first to last, inclusive, that is neither in use
// nor reserved.
func (r *Registry[V]) findFreeNumber(first, last uint64) (uint32, bool) {
	for numbers := r.Numbers(); first <= last; {
		number, ok := numbers.FindAbsentKey(first, last)
		if !ok || !r.isReserved(uint32(number)) {
			return uint32(number), ok
		}
		first = number + 1
	}
	return 0, false
}

func (r *Registry[V]) isReserved(number uint32) bool {
	return r.IsReserved != nil && r.IsReserved(number)
}
