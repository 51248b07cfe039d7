package timelinecache

import (
	"math/rand/v2"

	"tlcache/internal/storage/arena"
)

// A ring is a ring buffer of references sorted by id, with unique ids. Index 0 is
// the oldest, so appending the newest and dropping the oldest move nothing. The
// entry table fills from the front, so references take three bytes until it holds
// 16 million entries.
type ring struct {
	refs       arena.Uint32Array[ref]
	start, len uint32
	newest     uint64 // id at the last index, so that most insertions read no entry
}

// physicalIndex converts the logical index i to an index in refs.
func (r *ring) physicalIndex(i int) int {
	if i += int(r.start); i >= r.refs.Len() {
		i -= r.refs.Len()
	}
	return i
}

func (r *ring) at(i int) ref { return r.refs.At(r.physicalIndex(i)) }

func (r *ring) set(a *arena.Arena, i int, entry ref) {
	if entry > r.refs.MaxValue() {
		r.reserve(a, r.refs.Len(), entry)
	}
	r.refs.Set(r.physicalIndex(i), entry)
}

// splitRange converts the logical range [lo, hi) to two ranges of refs: [first,
// end) followed by [0, wrapped).
func (r *ring) splitRange(lo, hi int) (first, end, wrapped int) {
	first = r.physicalIndex(lo)
	end = min(first+hi-lo, r.refs.Len())
	return first, end, hi - lo - (end - first)
}

// search returns the index of id, or its insertion index.
func (r *ring) search(c *Cache, id uint64) (i int, found bool) {
	if r.len == 0 || id > r.newest {
		return int(r.len), false
	}
	return r.searchWithin(c.entries.view(), id)
}

// searchWithin is an exponential search backwards from the newest entry, because
// most searched ids are recent.
func (r *ring) searchWithin(entries entryView, id uint64) (int, bool) {
	idAt := func(i int) uint64 { return entries.at(r.at(i)).ID }
	if id == 0 {
		return 0, idAt(0) == 0
	}
	lo, hi := 0, int(r.len)-1 // the result is in [lo, hi]
	for step := 1; hi-step >= 0; step *= 4 {
		if idAt(hi-step) < id {
			lo = hi - step + 1
			break
		}
		hi -= step
	}
	for lo < hi {
		if mid := (lo + hi) / 2; idAt(mid) < id {
			lo = mid + 1
		} else {
			hi = mid
		}
	}
	return lo, idAt(lo) == id
}

// addPrefetchEnd adds to w the slot after the newest reference and the slot of the nth
// newest. For a typical page, those two cache lines cover all references between.
func (r *ring) addPrefetchEnd(w *arena.Prefetcher, n int) {
	if r.len > 0 {
		r.refs.AddPrefetch(w, r.physicalIndex(int(r.len)))
		if n > 0 {
			r.refs.AddPrefetch(w, r.physicalIndex(max(int(r.len)-n, 0)))
		}
	}
}

// append adds up to four references that are newer than all others, and drops the
// oldest beyond limit. The caller sets r.newest.
func (r *ring) append(a *arena.Arena, entries []ref, limit int) {
	var maxBits ref // bitwise OR, which has the width of the largest reference
	for _, entry := range entries {
		maxBits |= entry
	}
	if n := min(int(r.len)+len(entries), limit); n > r.refs.Len() {
		r.reserve(a, min(max(computeGrownCapacity(int(r.len)), n), limit), maxBits)
	} else if maxBits > r.refs.MaxValue() {
		r.reserve(a, r.refs.Len(), maxBits)
	}
	refs, end := r.refs, r.physicalIndex(int(r.len))
	for _, entry := range entries {
		refs.Set(end, entry)
		if end++; end == refs.Len() {
			end = 0
		}
	}
	r.len += uint32(len(entries))
	r.trim(limit)
}

// insert inserts entry at index i. If the ring already has limit entries, it drops
// the oldest, and i must not be 0.
func (r *ring) insert(a *arena.Arena, i int, entry ref, id uint64, limit int) (dropped bool) {
	if dropped = int(r.len) >= limit; i == int(r.len) {
		r.newest = id
	}
	r.append(a, []ref{entry}, limit)
	if dropped {
		i--
	}
	for j := int(r.len) - 1; j > i; j-- {
		r.refs.Set(r.physicalIndex(j), r.at(j-1))
	}
	r.refs.Set(r.physicalIndex(i), entry)
	return dropped
}

// prepend inserts entry at index 0. The ring must have spare capacity, and be wide enough for entry.
func (r *ring) prepend(entries entryView, entry ref) {
	if r.start, r.len = uint32(r.physicalIndex(r.refs.Len()-1)), r.len+1; r.len == 1 {
		r.newest = entries.at(entry).ID
	}
	r.refs.Set(int(r.start), entry)
}

// computeGrownCapacity returns about 2*n. The random jitter keeps the rings of one
// source's followers from all growing on the same post.
func computeGrownCapacity(n int) int { return n + n/2 + rand.IntN(n+1) + 1 }

func (r *ring) remove(entries entryView, i int) {
	for r.len--; i < int(r.len); i++ {
		r.refs.Set(r.physicalIndex(i), r.at(i+1))
	}
	if r.len > 0 {
		r.newest = entries.at(r.at(int(r.len) - 1)).ID
	}
}

// trim drops the oldest references beyond limit and returns how many.
func (r *ring) trim(limit int) int {
	extra := max(int(r.len)-limit, 0)
	if extra > 0 {
		r.start, r.len = uint32(r.physicalIndex(extra)), uint32(limit)
	}
	return extra
}

// reserve reallocates refs with a capacity of at least n and an element width that
// fits largest.
func (r *ring) reserve(a *arena.Arena, n int, largest ref) {
	refs := arena.NewUint32Array(a, n, max(largest, r.refs.MaxValue()))
	first, end, wrapped := r.splitRange(0, int(r.len))
	refs.CopyFrom(0, r.refs, first, end)
	refs.CopyFrom(end-first, r.refs, 0, wrapped)
	r.refs.Free(a)
	r.refs, r.start = refs, 0
}

func (r *ring) free(a *arena.Arena) {
	r.refs.Free(a)
	*r = ring{}
}
