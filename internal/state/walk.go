package state

import (
	"tlcache/internal/state/bloom"
	"tlcache/internal/state/feed"
	"tlcache/internal/state/hashes"
	"tlcache/internal/state/keyspace"
	"tlcache/internal/state/likes"
	"tlcache/internal/state/record"
	"tlcache/internal/state/tweets"
	"tlcache/internal/state/walk"
)

// Walk emits the records that rebuild, in an empty state, the data that users can
// read at w.Now: the settings, the tweets and statuses, the likes, and then each key.
func Walk(w *walk.Walker, getState func() *State) {
	s := getState()
	w.Emit(record.Record{Op: OpSetCap, Count: uint64(s.Settings().TimelineCap)})
	if s.IsConfigured() {
		w.Emit(ConfigureRecord(s.Settings()))
	}
	tweets.Walk(w, func() *tweets.Store { return getState().Tweets })
	likes.Walk(w, func() (*likes.Store, likes.Tweets) {
		s := getState()
		return s.Likes, s.Tweets
	})
	keyspace.Walk(w, func() *keyspace.Keyspace { return getState().Keys }, func(key []byte, k keyspace.Key) bool {
		switch k.Value.Kind {
		case keyspace.Timeline:
			return feed.WalkKey(w, func() *feed.Feed { return getState().Feed }, key, k)
		case keyspace.Hash:
			hashes.WalkKey(w, func() *hashes.Store { return getState().Hashes }, key)
		case keyspace.Bloom:
			bloom.WalkKey(w, func() *bloom.Store { return getState().Blooms }, key)
		}
		return true
	})
}
