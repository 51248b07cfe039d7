// Package sets stores sorted sets of fixed-size items in rows. A small set is one
// row. A large set is a B+ tree whose nodes are loaded, saved and evicted
// individually, so a change costs about the same for ten million items as for ten.
//
// An item contains no pointers and starts with its key; see arena.LoadSortKey.
// Returned slices are valid until the next write. The concurrency rules are those
// of package rows.
package sets

import (
	"encoding/binary"
	"iter"
	"math"

	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/rows"
)

// A Family is the sets stored in one table, such as the followers of each source.
type Family[T any] struct {
	table *rows.Table
}

// NewFamily returns the sets stored in the table id.
func NewFamily[T any](c *rows.Cache, id rows.TableID) Family[T] {
	return Family[T]{c.OpenTable(id, rows.WriteBack)}
}

// A Set is a handle to one set. It is valid until the engine's lock is released or
// the set is modified through another handle.
type Set[T any] struct {
	table *rows.Table
	owner uint64
	root  *rows.Row
}

// GetSet returns the set of owner, which may be empty.
func (f Family[T]) GetSet(owner uint64) Set[T] {
	if f.IsEmpty() {
		return Set[T]{f.table, owner, nil}
	}
	var key nodeKey
	return Set[T]{f.table, owner, f.table.Find(key.encode(owner, rootNode))}
}

// IsEmpty reports whether every set in the family is empty.
func (f Family[T]) IsEmpty() bool { return f.table.Len() == 0 }

// GetSets appends to dst the sets of up to rows.MaxBatchLookups owners, overlapping the
// cache misses of the lookups.
func (f Family[T]) GetSets(g *rows.LookupBatch, dst []Set[T], owners []uint64) []Set[T] {
	f.prefetchRoots(g, owners)
	rows.Gather(len(owners), func(i int) {
		var key nodeKey
		dst = append(dst, Set[T]{f.table, owners[i], g.Find(i, key.encode(owners[i], rootNode))})
	})
	return dst
}

// MarkEmpty declares that the set of owner is empty, which saves its next lookup a disk read. It
// requires exclusive access.
func (f Family[T]) MarkEmpty(owner uint64) {
	var key nodeKey
	f.table.MarkAbsent(key.encode(owner, rootNode))
}

// PrefetchEnds prefetches the last item of the sets of up to rows.MaxBatchLookups owners,
// ahead of an append. It helps only single-node sets, and does not read the disk.
func (f Family[T]) PrefetchEnds(g *rows.LookupBatch, owners []uint64) {
	f.prefetchRoots(g, owners)
	var key nodeKey
	var prefetcher arena.Prefetcher
	for i, owner := range owners {
		Set[T]{root: g.FindResident(i, key.encode(owner, rootNode))}.AddPrefetchEnd(&prefetcher, 1)
	}
	prefetcher.Prefetch()
}

func (f Family[T]) prefetchRoots(g *rows.LookupBatch, owners []uint64) {
	var key nodeKey
	for _, owner := range owners {
		g.Add(f.table, key.encode(owner, rootNode))
	}
	g.Prefetch(headerBytes)
}

// AddPrefetchEnd adds to w the last itemCount items of a single-node set.
func (s Set[T]) AddPrefetchEnd(w *arena.Prefetcher, itemCount int) {
	value := s.root.Value()
	w.AddBytes(value[max(len(value)-itemCount*arena.SizeOf[T](), 0):])
}

// Prefetch prefetches, for each i, the path to keys[i] in the set of owners[i]. It
// takes up to rows.MaxBatchLookups pairs and does not read the disk.
func (f Family[T]) Prefetch(g *rows.LookupBatch, owners, keys []uint64) {
	type lookup struct{ owner, node, key uint64 }
	var all [rows.MaxBatchLookups]lookup
	for i, owner := range owners {
		all[i] = lookup{owner, rootNode, keys[i]}
	}
	var key nodeKey
	var prefetcher arena.Prefetcher
	for level := all[:len(owners)]; len(level) > 0; {
		for _, d := range level {
			g.Add(f.table, key.encode(d.owner, d.node))
		}
		g.Prefetch(headerBytes)
		nextLevel := level[:0]
		for i, d := range level {
			if node := g.FindResident(i, key.encode(d.owner, d.node)); isInner(node) {
				children := itemsOf[child](node)
				nextLevel = append(nextLevel, lookup{d.owner, children[findChild(children, d.key)].node, d.key})
			} else {
				prefetcher.AddBytes(node.Value())
			}
		}
		level = nextLevel
	}
	prefetcher.Prefetch()
}

// PrefetchFrom prefetches the headers of up to rows.MaxBatchLookups leaves, starting with
// the leaf that covers key.
func (s Set[T]) PrefetchFrom(g *rows.LookupBatch, key uint64) {
	for node := s.root; isInner(node); {
		children := itemsOf[child](node)
		children = children[findChild(children, key):]
		if headerOf(node).height > 1 {
			node = s.findNode(children[0].node)
			continue
		}
		var leaf nodeKey
		for _, c := range children[:min(len(children), rows.MaxBatchLookups)] {
			g.Add(s.table, leaf.encode(s.owner, c.node))
		}
		g.Prefetch(headerBytes)
		return
	}
}

// Len returns the number of items.
func (s Set[T]) Len() int {
	if len(s.root.Value()) == 0 {
		return 0
	}
	return int(headerOf(s.root).count)
}

// SingleLeafItems returns all items if the set is a single leaf, and nil otherwise.
func (s Set[T]) SingleLeafItems() []T {
	if isInner(s.root) {
		return nil
	}
	return itemsOf[T](s.root)
}

// Get returns the item with key.
func (s Set[T]) Get(key uint64) (item T, ok bool) {
	if s.root == nil {
		return item, false
	}
	leaf, _, _ := s.findLeaf(key)
	items := itemsOf[T](leaf)
	if i, found := search(items, key); found {
		return items[i], true
	}
	return item, false
}

// Has reports whether the set contains key.
func (s Set[T]) Has(key uint64) bool {
	_, ok := s.Get(key)
	return ok
}

// LeafItemsFrom returns the first items with keys >= key, in order, up to the end of their
// leaf. The result is empty only if the set has no such item.
func (s Set[T]) LeafItemsFrom(key uint64) []T {
	for {
		leaf, _, last := s.findLeaf(key)
		items := itemsOf[T](leaf)
		if len(items) > 0 && key <= arena.LoadSortKey(&items[0]) { // the common case during iteration
			return items
		}
		if i, _ := search(items, key); i < len(items) || last == math.MaxUint64 {
			return items[i:]
		}
		key = last + 1
	}
}

// LeafItemsUpTo returns the last items with keys <= key, in order, from the start of their
// leaf. The result is empty only if the set has no such item.
func (s Set[T]) LeafItemsUpTo(key uint64) []T {
	for {
		leaf, first, _ := s.findLeaf(key)
		items := itemsOf[T](leaf)
		if i := upperBound(items, key); i > 0 || first == 0 {
			return items[:i]
		}
		key = first - 1
	}
}

// LeafItemsInRange is [Set.LeafItemsFrom] restricted to keys from first to last, inclusive.
func (s Set[T]) LeafItemsInRange(first, last uint64) []T {
	run := s.LeafItemsFrom(first)
	return run[:upperBound(run, last)]
}

// LeavesInRange yields the items with keys from first to last, inclusive, one leaf at a
// time.
func (s Set[T]) LeavesInRange(first, last uint64) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for run := s.LeafItemsInRange(first, last); len(run) > 0; {
			end := arena.LoadSortKey(&run[len(run)-1])
			if !yield(run) || end == last {
				return
			}
			run = s.LeafItemsInRange(end+1, last)
		}
	}
}

// Items yields the items whose keys are at least first, in order.
func (s Set[T]) Items(first uint64) iter.Seq[T] {
	return func(yield func(T) bool) {
		for run := range s.LeavesInRange(first, math.MaxUint64) {
			for _, item := range run {
				if !yield(item) {
					return
				}
			}
		}
	}
}

// Scan visits up to count items with keys >= cursor, and returns the next cursor,
// or 0 at the end.
func (s Set[T]) Scan(cursor uint64, count int, visit func(T)) (next uint64) {
	for item := range s.Items(cursor) {
		if count--; count < 0 {
			return arena.LoadSortKey(&item)
		}
		visit(item)
	}
	return 0
}

// findLeaf returns the leaf that covers key, and its inclusive key range.
func (s Set[T]) findLeaf(key uint64) (node *rows.Row, first, last uint64) {
	node, last = s.root, math.MaxUint64
	for isInner(node) {
		children := itemsOf[child](node)
		i := findChild(children, key)
		if i > 0 {
			first = children[i].first
		}
		if i+1 < len(children) {
			last = children[i+1].first - 1
		}
		node = s.findNode(children[i].node)
	}
	return node, first, last
}

func (s Set[T]) findNode(number uint64) *rows.Row {
	var key nodeKey
	return s.table.Find(key.encode(s.owner, number))
}

// A nodeKey is a node's row key: the owner, then the node number unless the node
// is the root, both big-endian.
type nodeKey [16]byte

func (k *nodeKey) encode(owner, node uint64) []byte {
	binary.BigEndian.PutUint64(k[:], owner)
	if node == rootNode {
		return k[:8]
	}
	binary.BigEndian.PutUint64(k[8:], node)
	return k[:]
}
