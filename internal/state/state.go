// Package state combines the stores of all subjects, and is the only way to modify
// them. Live writes and recovery both call Apply, which reads no clock, flag or
// random number, so the same records always produce the same state.
//
// It takes no lock: package engine orders readers and writers.
package state

import (
	"tlcache/internal/state/bloom"
	"tlcache/internal/state/feed"
	"tlcache/internal/state/graph"
	"tlcache/internal/state/hashes"
	"tlcache/internal/state/keyspace"
	"tlcache/internal/state/likes"
	"tlcache/internal/state/record"
	"tlcache/internal/state/tweets"
	"tlcache/internal/storage/rows"
)

// State is the data, by subject. Only Apply modifies it.
type State struct {
	Rows   *rows.Cache
	Keys   *keyspace.Keyspace
	Graph  *graph.Graph
	Likes  *likes.Store
	Tweets *tweets.Store
	Feed   *feed.Feed
	Hashes *hashes.Store
	Blooms *bloom.Store

	// Flushed is true if the next checkpoint must first erase all stored rows.
	Flushed bool

	configured bool       // see IsConfigured
	types      *typeTable // bound to the stores above
}

// Open returns the state as of the last checkpoint. It loads only metadata.
func Open(storage rows.Config, timelines feed.Config) *State {
	s := openSubjects(rows.Open(storage), timelines)
	s.types = s.buildTypeTable()
	return s
}

func openSubjects(cache *rows.Cache, timelines feed.Config) *State {
	s := &State{Rows: cache}
	s.Keys, s.Graph, s.Likes = keyspace.Open(s.Rows), graph.Open(s.Rows), likes.Open(s.Rows)
	s.Tweets = tweets.Open(s.Rows, s.Graph, s.Likes)
	s.Feed = feed.Open(timelines, s.Rows, s.Keys, s.Graph, s.Tweets)
	s.Hashes, s.Blooms = hashes.Open(s.Rows, s.Keys), bloom.Open(s.Rows, s.Keys)
	s.Keys.SetOwner(keyspace.Timeline, s.Feed)
	s.Keys.SetOwner(keyspace.Hash, s.Hashes)
	s.Keys.SetOwner(keyspace.Bloom, s.Blooms)
	s.loadSettings()
	return s
}

// Apply performs r, which ends at position in the log, and reports whether it had
// the requested effect, such as adding a new follow. An error means that r was
// rejected, which is as deterministic as any other result.
func (s *State) Apply(r *record.Record, position uint64) (done bool, err error) {
	if s.Feed.HasPendingPosts() {
		s.preservePendingPosts(r)
	}
	if s.Keys.IsAnyDue() {
		s.Keys.DropIfExpired(r.Key)
	}
	return s.types[r.Op].Apply(*r, position)
}

// Preload reads from disk the rows that applying r will need. It does not modify
// the state, and may run concurrently with other reads.
func (s *State) Preload(r *record.Record) {
	if preload := s.types[r.Op].Preload; preload != nil {
		preload(r)
	}
}
