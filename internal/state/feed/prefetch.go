package feed

import (
	"tlcache/internal/storage/rows"
	"tlcache/timelinecache"
)

// Prefetch prefetches the newest n entries of the timelines of up to timelinecache.MaxPrefetchKeys
// keys. If n is 0, it prefetches for a push instead.
func (f *Feed) Prefetch(g *rows.LookupBatch, keys [][]byte, n int, exclusive bool) {
	var numbers [timelinecache.MaxPrefetchKeys]uint64
	if stale := f.Cache.Prefetch(numbers[:0], keys, n, f.backlog.mayHavePostsFor, exclusive); len(stale) > 0 {
		f.graph.PrefetchFollows(g, stale) // the reads will match these against the backlog
	}
}
