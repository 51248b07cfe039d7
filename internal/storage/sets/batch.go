package sets

import (
	"iter"
	"math"

	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/rows"
)

// CollectFirst returns a copy of the first count items, or of all items if there are fewer.
func (s Set[T]) CollectFirst(count int) []T { return s.CollectFrom(0, count) }

// CollectFrom is CollectFirst for the items whose keys are at least first.
func (s Set[T]) CollectFrom(first uint64, count int) (items []T) {
	if count <= 0 {
		return nil
	}
	for run := range s.LeavesUpFrom(first) {
		if items = append(items, run[:min(len(run), count-len(items))]...); len(items) == count {
			break
		}
	}
	return items
}

// FindAbsentKey returns the smallest key from first to last, inclusive, that no item has. It reads
// two items of each leaf that has no gap.
func (s Set[T]) FindAbsentKey(first, last uint64) (key uint64, ok bool) {
	key = first
	for run := range s.LeavesUpFrom(first) {
		if arena.LoadSortKey(&run[len(run)-1])-key != uint64(len(run)-1) {
			for i := 0; arena.LoadSortKey(&run[i]) == key; i++ {
				key++
			}
			break
		}
		if last-key < uint64(len(run)) {
			return 0, false
		}
		key += uint64(len(run))
	}
	return key, key <= last
}

// LeavesUpFrom yields the items with keys >= first, one leaf at a time. It reads ahead by as many
// leaves as it has yielded, so a long iteration over cold leaves needs few load rounds.
func (s Set[T]) LeavesUpFrom(first uint64) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		var ahead readAhead[T]
		for run := range s.LeavesInRange(first, math.MaxUint64) {
			if !yield(run) {
				return
			}
			ahead.advance(s, arena.LoadSortKey(&run[0]), +1)
		}
	}
}

// LeavesDownFrom is LeavesUpFrom for the keys <= last. The leaves are in descending order, and the
// items of each in ascending order.
func (s Set[T]) LeavesDownFrom(last uint64) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		var ahead readAhead[T]
		for run := s.LeafItemsUpTo(last); len(run) > 0; {
			first := arena.LoadSortKey(&run[0])
			if !yield(run) || first == 0 {
				return
			}
			ahead.advance(s, first, -1)
			run = s.LeafItemsUpTo(first - 1)
		}
	}
}

// A readAhead counts the leaves that an iteration has yielded, and those that it has looked up beyond them.
type readAhead[T any] struct{ yieldedCount, aheadCount int }

// advance follows the yield of the leaf of key. direction is +1 or -1.
func (r *readAhead[T]) advance(s Set[T], key uint64, direction int) {
	if r.yieldedCount++; r.aheadCount == 0 {
		r.aheadCount = s.loadSiblings(key, direction, r.yieldedCount)
	}
	r.aheadCount = max(r.aheadCount-1, 0)
}

// loadSiblings looks up, in one load round, up to count leaves that are next to the leaf of key and
// have the same parent. It returns their number.
func (s Set[T]) loadSiblings(key uint64, direction, count int) int {
	for node := s.root; isInner(node); {
		children := itemsOf[child](node)
		index := findChild(children, key)
		if headerOf(node).height == 1 {
			count = direction * (min(max(index+direction*count, 0), len(children)-1) - index)
			rows.Gather(count, func(i int) { s.findNode(children[index+direction*(i+1)].node) })
			return count
		}
		node = s.findNode(children[index].node)
	}
	return 0
}

// CountSharedKeys counts the keys that are in both a and b. It looks up each item of the smaller set
// in the other, and is a long read if those are many.
func CountSharedKeys[T any](a, b Set[T]) (count int) {
	if a.Len() > b.Len() {
		a, b = b, a
	}
	if a.Len() == 0 {
		return 0
	}
	a.table.Cache().RequireReadViewFor(a.Len())
	for run := range a.LeavesInRange(0, math.MaxUint64) {
		rows.Gather(len(run), func(i int) {
			if b.Has(arena.LoadSortKey(&run[i])) {
				count++
			}
		})
	}
	return count
}
