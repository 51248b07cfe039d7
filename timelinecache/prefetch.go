package timelinecache

import (
	"tlcache/internal/storage/arena"
	"tlcache/internal/util/slot"
)

// MaxPrefetchKeys is the maximum number of keys per [Cache.Prefetch] call.
const MaxPrefetchKeys = 32

// Prefetch prefetches what reading the newest n entries of each key's timeline needs:
// the index slot, the timeline, its window and its rings. One request takes these
// cache misses serially; the requests of a pipeline can overlap them.
//
// It appends to stale the number of each timeline whose window may be missing a
// post, as reported by isStale(number, window.SyncedAt).
func (c *Cache) Prefetch(stale []uint64, keys [][]byte, n int, isStale func(uint32, uint64) bool, exclusive bool) []uint64 {
	var (
		partitions [MaxPrefetchKeys]*Partition
		hashes     [MaxPrefetchKeys]uint32
		timelines  [MaxPrefetchKeys]*Timeline
		windows    [MaxPrefetchKeys]*Window
		held       [slot.PartitionCount]bool
		prefetcher arena.Prefetcher
	)
	// Lock first, because a lock operation waits for all earlier loads. A
	// partition whose TryLock fails is skipped, so holding several cannot
	// deadlock.
	count := 0
	for _, key := range keys {
		i := slot.Partition(key)
		if held[i] = held[i] || exclusive || c.partitions[i].TryLock(); held[i] {
			partitions[count], hashes[count] = &c.partitions[i], c.hashKey(key)
			count++
		}
	}
	for i, p := range partitions[:count] {
		p.byKey.AddPrefetch(&prefetcher, hashes[i])
	}
	prefetcher.Prefetch()
	for i, p := range partitions[:count] {
		if timelines[i] = p.byKey.First(hashes[i]); timelines[i] != nil {
			arena.AddPrefetch(&prefetcher, timelines[i])
			arena.AddPrefetchTail(&prefetcher, timelines[i])
		}
	}
	prefetcher.Prefetch()
	for i, t := range timelines[:count] {
		if t != nil && t.hasWindow && n > 0 {
			partitions[i].windows.blocks.AddPrefetch(&prefetcher, hashWindowBlock(t.Number))
		}
	}
	prefetcher.Prefetch()
	for i, t := range timelines[:count] {
		if t == nil {
			continue
		}
		if t.pushed.addPrefetchEnd(&prefetcher, n); n > 0 && t.hasWindow {
			windows[i] = partitions[i].Window(t)
			arena.AddPrefetch(&prefetcher, windows[i])
		}
	}
	prefetcher.Prefetch()
	for i, w := range windows[:count] {
		if w == nil {
			continue
		}
		if w.ring.addPrefetchEnd(&prefetcher, n); isStale(timelines[i].Number, w.SyncedAt) {
			stale = append(stale, uint64(timelines[i].Number))
		}
	}
	prefetcher.Prefetch()
	for _, p := range partitions[:count] {
		if !exclusive && held[p.index] {
			held[p.index] = false
			p.Unlock()
		}
	}
	return stale
}

// PrefetchPushed prefetches the ends of the pushed rings of up to arena.PrefetcherCapacity
// timelines. Exclusive.
func PrefetchPushed(timelines []*Timeline) {
	var prefetcher arena.Prefetcher
	for _, t := range timelines {
		t.pushed.addPrefetchEnd(&prefetcher, 0)
	}
	prefetcher.Prefetch()
}
