package sets

import (
	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/rows"
)

// A node is a row: a header, then items in a leaf or children in an inner node,
// all in little-endian memory layout.
const (
	rootNode    = 0
	headerBytes = 16

	// A change moves half a leaf on average and rewrites all of it on disk, so
	// leaves are small. Inner nodes rarely change and each level costs a lookup,
	// so they are larger.
	maxLeafBytes  = 2048
	maxInnerBytes = 8192
)

type header struct {
	count    uint32 // items in the set; valid only in the root
	height   uint32 // 0 for a leaf
	lastNode uint64 // highest node number allocated; valid only in the root
}

// A child covers the keys from first up to the next child's first. The first child
// of a node also covers all smaller keys, so its first is never read.
type child struct{ first, node uint64 }

func headerOf(node *rows.Row) *header { return &arena.View[header](node.Value())[0] }

func isInner(node *rows.Row) bool { return len(node.Value()) > 0 && headerOf(node).height > 0 }

func maxNodeBytes(node *rows.Row) int {
	if isInner(node) {
		return maxInnerBytes
	}
	return maxLeafBytes
}

func itemsOf[T any](node *rows.Row) []T {
	value := node.Value()
	return arena.View[T](value[min(headerBytes, len(value)):])
}

func findChild(children []child, key uint64) int { return upperBound(children[1:], key) }

// search returns the index of key in the sorted items, or its insertion index.
func search[T any](items []T, key uint64) (i int, found bool) {
	i = upperBound(items, key)
	if i > 0 && arena.LoadSortKey(&items[i-1]) == key {
		return i - 1, true
	}
	return i, false
}

// upperBound returns the index of the first item whose key is larger than key.
func upperBound[T any](items []T, key uint64) int {
	n := len(items)
	if n == 0 || arena.LoadSortKey(&items[n-1]) <= key { // new keys are usually the largest
		return n
	}
	base := 0
	for n > 1 {
		half := n / 2
		// This form compiles without a branch, which would be mispredicted half of
		// the time.
		var step int
		if arena.LoadSortKey(&items[base+half-1]) <= key {
			step = 1
		}
		base += half & -step
		n -= half
	}
	return base
}

func editHeader(table *rows.Table, node *rows.Row) *header { return rows.Edit[header](table, node, 0) }

func getItemOffset[T any](i int) int { return headerBytes + i*arena.SizeOf[T]() }

func insertAt[T any](table *rows.Table, node *rows.Row, i int, item T) {
	offset := getItemOffset[T](i)
	arena.View[T](table.Splice(node, offset, offset, arena.SizeOf[T]()))[0] = item
}

// removeAt removes the item at index i, and deletes node if it becomes empty.
func removeAt[T any](table *rows.Table, node *rows.Row, i int) {
	if len(itemsOf[T](node)) == 1 {
		table.Resize(node, 0)
	} else {
		table.Splice(node, getItemOffset[T](i), getItemOffset[T](i+1), 0)
	}
}
