package service

import (
	"tlcache/internal/storage/rows"
	"tlcache/timelinecache"
)

// Most of an operation's time is a chain of dependent cache misses. The misses of different
// operations are independent, so a pipeline overlaps them by prefetching for several
// operations before it runs the first. Prefetching changes no result and accepts invalid
// values. Each method needs the lock of the operations that it prepares.

const (
	// MinPrefetchBatch is the fewest operations for which prefetching saves time.
	MinPrefetchBatch = 3
	// MaxPrefetchBatch is the most operations that one call may prefetch for.
	MaxPrefetchBatch = min(rows.MaxBatchLookups, timelinecache.MaxPrefetchKeys)
)

// PrefetchPages prepares to read the first pages of timelines.
func (s *Session) PrefetchPages(keys [][]byte) {
	s.state.Feed.Prefetch(&s.lookups, keys, DefaultPageRows, s.tx.IsExclusive())
}

// PrefetchPushes prepares to push to timelines.
func (s *Session) PrefetchPushes(keys [][]byte) { s.state.Feed.Prefetch(&s.lookups, keys, 0, true) }

// PrefetchLikes prepares to add or remove the like of each tweet by the user at its index.
func (s *Session) PrefetchLikes(tweets, users []uint64) {
	s.state.Tweets.PrefetchLikeTargets(&s.lookups, tweets)
	s.state.Likes.Prefetch(&s.lookups, tweets, users)
}

// PrefetchPosts prepares to post to sources.
func (s *Session) PrefetchPosts(sources [][]byte) {
	var numbers, firstFollowers [rows.MaxBatchLookups]uint64
	s.state.Tweets.PrefetchListings(&s.lookups, s.state.Graph.PrefetchFollowers(&s.lookups, numbers[:0], sources, firstFollowers[:]))
}

// PrefetchFollows prepares each timeline to follow the source at its index.
func (s *Session) PrefetchFollows(keys, sources [][]byte) {
	var keyNumbers, sourceNumbers [rows.MaxBatchLookups]uint64
	timelines := s.state.Keys.Prefetch(&s.lookups, keyNumbers[:0], keys)
	s.state.Graph.PrefetchFollows(&s.lookups, timelines)
	s.state.Graph.PrefetchFollowers(&s.lookups, sourceNumbers[:0], sources, timelines)
}

// PrefetchHashes prepares to change small hashes.
func (s *Session) PrefetchHashes(keys [][]byte) { s.state.Hashes.Prefetch(&s.lookups, keys) }

// prefetchSources prepares one timeline to follow a batch of sources from index i on, if i
// starts a batch. Batches start at 1, because the first follow creates the timeline.
func (s *Session) prefetchSources(key []byte, sources [][]byte, i int) {
	if sources = sources[i:]; i%rows.MaxBatchLookups != 1 || len(sources) < MinPrefetchBatch {
		return
	}
	var timelines, numbers [rows.MaxBatchLookups]uint64
	k, _ := s.state.Keys.FindStored(key)
	for i := range timelines {
		timelines[i] = uint64(k.Number)
	}
	s.state.Graph.PrefetchFollowers(&s.lookups, numbers[:0], sources[:min(len(sources), rows.MaxBatchLookups)], timelines[:])
}
