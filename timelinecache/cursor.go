package timelinecache

import (
	"slices"
	"sync/atomic"

	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/rows"
)

// A Cursor iterates over a range of a ring. It is valid while the partition is
// locked and the ring is unmodified. The zero value is exhausted.
type Cursor struct {
	cache          *Cache
	ring           *ring
	lo, hi         int // remaining index range
	oldestFirst    bool
	visibilityBits uint32 // bitwise OR of the visibility of the returned entries
}

// SeekPushed positions c at the pushed entries of t that are in the span s.
func (c *Cursor) SeekPushed(cache *Cache, t *Timeline, s Span) { c.seek(cache, &t.pushed, s) }

// SeekWindow positions c at the entries of w that are in the span s.
func (c *Cursor) SeekWindow(cache *Cache, w *Window, s Span) {
	if c.seek(cache, cache.flushStaged(w), s); w.flags&hasFloor != 0 {
		c.lo = max(c.lo, 1)
	}
}

// CopyPushed returns up to n pushed entries of t from index first, oldest first and without
// visibility. The result is not nil.
func (c *Cache) CopyPushed(t *Timeline, first, n int) []Entry {
	copied, entries := make([]Entry, min(n, t.PushedLen()-first)), c.entries.view()
	for i := range copied {
		copied[i] = entries.at(t.pushed.at(first + i)).withoutVisibility()
	}
	return copied
}

// Reset makes the cursor exhausted.
func (c *Cursor) Reset() { c.lo, c.hi, c.visibilityBits = 0, 0, 0 }

func (c *Cursor) seek(cache *Cache, r *ring, s Span) {
	if c.Reset(); r.len == 0 || s.IsEmpty() {
		return
	}
	c.cache, c.ring, c.hi, c.oldestFirst = cache, r, int(r.len), s.OldestFirst
	if s.Min > 0 {
		c.lo, _ = r.search(cache, s.Min)
	}
	if s.Max < r.newest {
		c.hi, _ = r.search(cache, s.Max+1)
	}
}

// IsDone reports whether the cursor is exhausted.
func (c *Cursor) IsDone() bool { return c.lo >= c.hi }

// HasReturnedHidden reports whether Next has returned a hidden entry.
func (c *Cursor) HasReturnedHidden() bool { return c.visibilityBits&1 != 0 }

// Next appends up to n entries to dst, including hidden ones.
func (c *Cursor) Next(dst []Entry, n int) []Entry {
	if n = min(n, c.hi-c.lo); n <= 0 {
		return dst
	}
	dst = slices.Grow(dst, n)
	out := dst[len(dst) : len(dst)+n]
	lo := c.lo
	if c.oldestFirst {
		c.lo += n
	} else {
		c.hi -= n
		lo = c.hi
	}
	entries, visibility := c.cache.entries.view(), &c.cache.visibility
	first, _, wrapped := c.ring.splitRange(lo, lo+n)
	currentVisible := visibility.generation << 1
	mismatch := copyNewestFirst(out[wrapped:], c.ring.refs, first, entries, currentVisible)
	if wrapped > 0 {
		mismatch |= copyNewestFirst(out[:wrapped], c.ring.refs, 0, entries, currentVisible)
	}
	for i := 0; mismatch != 0 && i < n; i++ {
		if !visibility.isCurrent(&out[i]) {
			c.refreshVisibility(out[i:], lo+n-1-i)
			break
		}
		c.visibilityBits |= out[i].visibility
	}
	if c.oldestFirst {
		slices.Reverse(out)
	}
	return dst[:len(dst)+n]
}

// refreshVisibility evaluates those of newestFirst whose visibility is not current. The first is at
// index in the ring. The rows that the evaluations miss are loaded in one round.
func (c *Cursor) refreshVisibility(newestFirst []Entry, index int) {
	entries, visibility := c.cache.entries.view(), &c.cache.visibility
	rows.Gather(len(newestFirst), func(i int) {
		e := &newestFirst[i]
		if !visibility.isCurrent(e) {
			visibility.refresh(e, entries.at(c.ring.at(index-i)))
		}
		c.visibilityBits |= e.visibility
	})
}

// copyNewestFirst fills out, in reverse order, with the entries of refs from index
// first. It returns 0 if every entry's visibility equals the argument. The loop is
// short and has no unpredictable branch, so its cache misses overlap.
//
//go:noinline
func copyNewestFirst(out []Entry, refs arena.Uint32Array[ref], first int, entries entryView, visibility uint32) (mismatch uint32) {
	last := first + len(out) - 1
	for i := range out {
		stored, e := entries.at(refs.At(last-i)), &out[i]
		e.ID, e.Author, e.RetweetOf, e.Flags = stored.ID, stored.Author, stored.RetweetOf, stored.Flags
		e.visibility = atomic.LoadUint32(&stored.visibility)
		mismatch |= e.visibility ^ visibility
	}
	return mismatch
}
