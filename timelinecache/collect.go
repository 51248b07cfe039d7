package timelinecache

import (
	"math/bits"

	"tlcache/internal/storage/arena"
	"tlcache/internal/util/steps"
)

// A collection is the state of the incremental mark-and-sweep garbage collector for entries.
// It frees no live entry, for two reasons. While it is paused, a reference can enter a ring only by
// being interned, and interning marks it. And [arena.Index.Sweep] visits every timeline and window
// block that exists throughout the pass, however its index changes.
type collection struct {
	collecting    bool
	marked        bitmap
	relocateFrom  ref // entries from this index on are relocated to free slots, if any
	survivorCount int // live entries after the last collection
}

const (
	minGarbageEntries = 1 << 16
	// bytesPerEntry includes the entry's share of the hash index.
	bytesPerEntry = 48
	// refsPerItem is how many references are marked in the time of one item of a steps.Limiter.
	refsPerItem = 16
)

// markLive marks r if a collection is in progress. Concurrent lookups may call it.
func (t *entryTable) markLive(r ref) {
	if t.collecting {
		t.marked.setAtomically(r)
	}
}

// EntryBytes estimates the memory used by the entry table.
func (c *Cache) EntryBytes() int64 {
	c.entries.mu.Lock()
	defer c.entries.mu.Unlock()
	return int64(c.entries.count) * bytesPerEntry
}

// NeedsCollection reports whether enough entries were added since the last
// collection to justify another.
func (c *Cache) NeedsCollection() bool {
	t := &c.entries
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.count-t.survivorCount > t.survivorCount/2+minGarbageEntries
}

// CollectGarbage frees the entries that no ring refers to, and relocates live entries
// into the slots that the previous collection freed. Calls must not overlap. Exclusive,
// except while limiter pauses. If limiter is canceled while marking, it frees nothing.
func (c *Cache) CollectGarbage(limiter *steps.Limiter) {
	t := &c.entries
	t.forEachBlock(limiter, func(i int) { clear(t.marked.getBlock(i)) })
	t.collecting, t.relocateFrom = true, ref(t.count)
	for i := range c.partitions {
		if limiter.IsCanceled() { // the old copies of relocated entries stay allocated
			t.collecting = false
			return
		}
		p := &c.partitions[i]
		p.byKey.Sweep(c.arena, limiter, func(timeline **Timeline) bool {
			t.markRing(&(*timeline).pushed, limiter)
			if w := p.Window(*timeline); w != nil {
				t.markRing(c.flushStaged(w), limiter)
			}
			return true
		})
	}
	for i := range t.index {
		t.index[i].Sweep(t.arena, limiter, func(r *ref) bool { return t.marked.has(*r) })
	}
	t.forEachBlock(limiter, t.freeUnmarked)
	t.collecting, t.survivorCount = false, t.count
}

// forEachBlock calls visit with the index of each block, including those added during a pause.
func (t *entryTable) forEachBlock(limiter *steps.Limiter, visit func(index int)) {
	for i := 0; i < len(t.view()); i++ { //nolint:intrange // the length may change
		visit(i)
		limiter.AddItems(2)
		limiter.PauseIfDue()
	}
}

func (t *entryTable) markRing(r *ring, limiter *steps.Limiter) {
	limiter.AddItems(1 + int(r.len)/refsPerItem)
	for i := range int(r.len) {
		entry := r.at(i)
		if entry >= t.relocateFrom && !t.marked.has(entry) {
			entry = t.relocate(entry)
			r.set(t.arena, i, entry)
			limiter.AddItems(2)
		}
		t.marked.set(entry)
	}
}

// relocate moves the entry old and returns its new reference. The old copy stays
// readable for rings that are not marked yet, which find the new copy through the
// index.
func (t *entryTable) relocate(old ref) ref {
	e := t.view().at(old)
	index, hash := t.locate(e)
	index.DeleteIfPresent(hash, old)
	return t.internLocked(e)
}

// freeUnmarked frees the unmarked entries of the block at index, which no ring or index refers to.
func (t *entryTable) freeUnmarked(index int) {
	used, marked, liveCount := t.used.getBlock(index), t.marked.getBlock(index), 0
	for i := range used {
		t.count -= bits.OnesCount64(used[i] &^ marked[i])
		liveCount += bits.OnesCount64(marked[i])
	}
	copy(used, marked)
	t.firstFreeWord = min(t.firstFreeWord, index*wordsPerBlock)
	if blocks := t.view(); liveCount == 0 && blocks[index] != nil {
		arena.Free(t.arena, blocks[index])
		blocks[index] = nil
	}
}
