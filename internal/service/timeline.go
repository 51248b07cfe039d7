package service

import (
	"cmp"

	"tlcache/internal/state/feed"
	"tlcache/internal/state/keyspace"
	"tlcache/internal/state/record"
	"tlcache/internal/state/tweets"
	"tlcache/timelinecache"
)

// An Entry is one row of a timeline.
type Entry = feed.Entry

// Push adds e to a timeline and reports whether the timeline kept it. It needs Write.
func (s *Session) Push(key []byte, e *Entry) (kept bool, err error) {
	if s.retweetsPrivateTweet(e) {
		return false, tweets.ErrPrivate
	}
	return s.tx.Apply(&record.Record{Op: feed.OpPush, Key: key, ID: e.ID, User: e.Author, Flags: e.Flags, RetweetOf: e.RetweetOf})
}

// PushToMany adds e to several timelines and returns how many kept it. It needs Write.
func (s *Session) PushToMany(keys [][]byte, e *Entry) (keptCount int, err error) {
	if s.retweetsPrivateTweet(e) {
		return 0, tweets.ErrPrivate
	}
	err = s.tx.ForEach(len(keys), func(i int) error {
		return cmp.Or(s.state.Feed.Preload(keys[i], s.tx.Now()), s.tx.CheckMemoryLimit())
	})
	if err != nil {
		return 0, err
	}
	r := record.Record{Op: feed.OpPush, ID: e.ID, User: e.Author, Flags: e.Flags, RetweetOf: e.RetweetOf}
	return s.applyEach(&r, len(keys), func(i int) { r.Key = keys[i] })
}

func (s *Session) retweetsPrivateTweet(e *Entry) bool {
	return e.RetweetOf != 0 && s.state.Tweets.IsPrivate(e.RetweetOf)
}

// RemovePushed removes pushed entries and returns how many existed. It needs Write.
func (s *Session) RemovePushed(key []byte, ids []uint64) (int, error) {
	r := record.Record{Op: feed.OpRemovePushed, Key: key}
	return s.applyEach(&r, len(ids), func(i int) { r.ID = ids[i] })
}

// EvictTimelines removes timelines from memory and returns how many were resident. It needs
// WriteCache.
func (s *Session) EvictTimelines(keys [][]byte) (residentCount int, err error) {
	if err := s.checkTimelines(keys); err != nil {
		return 0, err
	}
	for _, key := range keys {
		if s.state.Feed.Evict(key) {
			residentCount++
		}
	}
	return residentCount, nil
}

// DropTimelines deletes timelines with their follows and mutes, and returns how many existed.
// It needs Write.
func (s *Session) DropTimelines(keys [][]byte) (int, error) {
	if err := s.checkTimelines(keys); err != nil {
		return 0, err
	}
	return s.dropKeys(keys)
}

// checkTimelines returns an error if one of keys holds another kind of value.
func (s *Session) checkTimelines(keys [][]byte) error {
	return s.tx.ForEach(len(keys), func(i int) error {
		_, _, err := s.findTimeline(keys[i])
		return err
	})
}

func (s *Session) findTimeline(key []byte) (keyspace.Key, bool, error) {
	return s.state.Keys.FindKind(key, keyspace.Timeline, s.tx.Now())
}

// ListHotKeys returns up to count hot timelines, hottest first. It needs Read.
func (s *Session) ListHotKeys(count int) []timelinecache.HotKey {
	keys := s.state.Feed.Cache.RefreshHotKeys(uint32(s.tx.Now() / 1000))
	return keys[:min(count, len(keys))]
}
