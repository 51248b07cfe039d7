package hashes

import (
	"math"

	"tlcache/internal/storage/rows"
)

// A Hash is a handle to one hash. It and the slices that it returns are valid until the next write,
// or until the engine's lock is released.
type Hash struct {
	store *Store
	head  *rows.Row
}

// Len returns the number of fields.
func (h Hash) Len() int {
	if h.isLarge() {
		return int(h.header().fields)
	}
	return listOf(h.head).count()
}

// Get returns the value of a field.
func (h Hash) Get(field []byte) (value []byte, ok bool) {
	row := h.head
	if h.isLarge() {
		row = h.bucket(h.findBucketStart(field))
	}
	value, from, to := listOf(row).find(field)
	return value, from < to
}

// All yields every field and its value.
func (h Hash) All(yield func(field, value []byte) bool) {
	h.visitLists(0, func(_ uint64, l list) bool {
		for field, value := range l.all {
			if !yield(field, value) {
				return false
			}
		}
		return true
	})
}

// maxScanBytes ends a Scan of large values before its count.
const maxScanBytes = 4 << 20

// Scan visits about count fields, at least one, and returns the next cursor, or 0 at the end. It
// visits all fields of a small hash, regardless of cursor.
//
// The cursor is the top 53 bits of a bucket's start, so that it is exact as a double, and the
// digests of all fields visited so far are below it. A field only moves to a bucket that starts
// between its old bucket and its digest, so it never crosses a cursor, and a field that stays in
// the hash is visited exactly once.
func (h Hash) Scan(cursor uint64, count int, visit func(field, value []byte)) (next uint64) {
	var previous list
	visitedBytes := 0
	h.visitLists(min(cursor, math.MaxUint64>>cursorShift)<<cursorShift, func(start uint64, l list) bool {
		if (count <= 0 || visitedBytes >= maxScanBytes) && isBelowCursor(previous, start>>cursorShift) {
			next = start >> cursorShift
			return false
		}
		for field, value := range l.all {
			visit(field, value)
			count--
		}
		previous, visitedBytes = l, visitedBytes+len(l)
		return true
	})
	return next
}

const cursorShift = 64 - 53

func isBelowCursor(l list, cursor uint64) bool {
	for field := range l.all {
		if digestField(field)>>cursorShift >= cursor {
			return false
		}
	}
	return true
}

// visitLists visits the buckets whose start is at least first, or the single list of a small hash.
func (h Hash) visitLists(first uint64, visit func(start uint64, l list) bool) {
	if !h.isLarge() {
		visit(0, listOf(h.head))
		return
	}
	for start := range h.starts().Items(first) {
		if !visit(start, listOf(h.bucket(start))) {
			return
		}
	}
}

func (h Hash) exists() bool { return len(h.head.Value()) > 0 }

func (h Hash) isLarge() bool { return h.exists() && h.head.Value()[0] == formLarge }
