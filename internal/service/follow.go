package service

import (
	"bytes"
	"slices"

	"tlcache/internal/state/feed"
	"tlcache/internal/state/graph"
	"tlcache/internal/state/keyspace"
	"tlcache/internal/state/record"
	"tlcache/internal/state/tweets"
	"tlcache/internal/storage/sets"
)

// FollowOptions limit the tweets that new follows include.
type FollowOptions struct {
	// SinceNow includes only tweets that are newer than the source's present ones. It
	// replaces Bounds.
	SinceNow bool
	Bounds   graph.FollowBounds
}

// Follow makes a timeline follow sources, and returns how many follows are new. It needs Write.
func (s *Session) Follow(key []byte, sources [][]byte, options FollowOptions) (int, error) {
	if err := s.checkFollowLimit(key, sources); err != nil {
		return 0, err
	}
	if s.state.Tweets.IsHomeOfDeletedUser(key) {
		return 0, tweets.ErrUserDeleted
	}
	if err := s.tx.ForEach(len(sources), func(i int) error { return s.checkSource(sources[i], options) }); err != nil {
		return 0, err
	}
	r := record.Record{Op: feed.OpFollow, Key: key}
	options.Bounds.SetIn(&r)
	return s.applyEach(&r, len(sources), func(i int) {
		s.prefetchSources(key, sources, i)
		if r.Name = sources[i]; options.SinceNow {
			s.prepareSinceNow(r.Name).SetIn(&r)
		}
	})
}

// checkSource returns an error if the source with name cannot be followed. It also runs a long search
// for SinceNow, which can release the lock only before the first follow is applied.
func (s *Session) checkSource(name []byte, options FollowOptions) error {
	store := s.state.Tweets
	if store.IsDeletedAuthor(name) {
		return tweets.ErrUserDeleted
	}
	if options.SinceNow && store.HasTweetsToErase() {
		if source, ok := s.state.Graph.FindSource(name); ok {
			store.LargestLiveID(source)
		}
	}
	return nil
}

// prepareSinceNow returns the bounds of FollowOptions.SinceNow for the source with name.
func (s *Session) prepareSinceNow(name []byte) (bounds graph.FollowBounds) {
	store := s.state.Tweets
	if source, ok := s.state.Graph.FindSource(name); ok {
		bounds.Since, bounds.Bounded = store.LargestLiveID(source)
	}
	// The generator would skip the ids of the past anyway. Skipping them here leaves a
	// second bound only for a source that has an id in the future.
	if past := min(bounds.Since, max(s.state.Feed.IDs.FirstIDAt(s.tx.Now()), 1)-1); past > store.LastGeneratedID() {
		_, _ = s.tx.Apply(&record.Record{Op: tweets.OpAdvanceIDs, ID: past}) // a rejection applies to the follow too
	}
	bounds.GeneratedSince = min(bounds.Since, store.LastGeneratedID())
	return bounds
}

func (s *Session) checkFollowLimit(key []byte, sources [][]byte) error {
	follows, err := s.GetFollows(key)
	if err != nil || follows.Len()+len(sources) <= graph.MaxFollows {
		return err
	}
	var added [][]byte
	_ = s.tx.ForEach(len(sources), func(i int) error {
		if follows, _ = s.GetFollows(key); !follows.Has(sources[i]) {
			added = append(added, sources[i])
		}
		return nil
	})
	slices.SortFunc(added, bytes.Compare)
	if total := follows.Len() + len(slices.CompactFunc(added, bytes.Equal)); total > graph.MaxFollows {
		return Invalidf("a timeline may follow at most %d sources, and this would make %d", graph.MaxFollows, total)
	}
	return nil
}

// Unfollow removes follows and returns how many existed. It needs Write.
func (s *Session) Unfollow(key []byte, sources [][]byte) (int, error) {
	r := record.Record{Op: feed.OpUnfollow, Key: key}
	return s.applyEach(&r, len(sources), func(i int) { r.Name = sources[i] })
}

// Mute mutes authors in a timeline and returns how many are newly muted. It needs Write.
func (s *Session) Mute(key []byte, authors []uint64) (int, error) {
	if s.state.Tweets.IsHomeOfDeletedUser(key) {
		return 0, tweets.ErrUserDeleted
	}
	r := record.Record{Op: feed.OpMute, Key: key}
	return s.applyEach(&r, len(authors), func(i int) { r.User = authors[i] })
}

// Unmute removes mutes and returns how many existed. It needs Write.
func (s *Session) Unmute(key []byte, authors []uint64) (int, error) {
	r := record.Record{Op: feed.OpUnmute, Key: key}
	return s.applyEach(&r, len(authors), func(i int) { r.User = authors[i] })
}

// Follows is a borrowed view of the sources that one timeline follows.
type Follows struct {
	graph   *graph.Graph
	sources sets.Set[uint32]
}

// Len returns the number of sources.
func (f Follows) Len() int { return f.sources.Len() }

// Has reports whether the timeline follows the source with name.
func (f Follows) Has(name []byte) bool {
	source, ok := f.graph.FindSource(name)
	return ok && f.sources.Has(uint64(source.Number))
}

// GetFollows returns the follows of a timeline. It needs Read.
func (s *Session) GetFollows(key []byte) (Follows, error) {
	follows := Follows{graph: s.state.Graph}
	k, ok, err := s.findTimeline(key)
	if ok {
		follows.sources = s.state.Graph.Follows(k.Number)
	}
	return follows, err
}

// ScanFollows lists the sources that a timeline follows. It needs Read.
func (s *Session) ScanFollows(key []byte, request ScanRequest) (ScanResult, error) {
	follows, err := s.GetFollows(key)
	return scanSet(s, request, follows.sources, s.state.Graph.SourceName), err
}

// ScanMutes lists the authors that a timeline mutes. It needs Read.
func (s *Session) ScanMutes(key []byte, request ScanRequest) (ScanResult, error) {
	var mutes sets.Set[uint64]
	k, ok, err := s.findTimeline(key)
	if ok {
		mutes = s.state.Graph.Mutes(k.Number)
	}
	return scanSet(s, request, mutes, formatID), err
}

// ScanFollowers lists the keys of the timelines that follow source. It needs Read.
func (s *Session) ScanFollowers(source []byte, request ScanRequest) ScanResult {
	retired := s.state.Keys.Retired(keyspace.Timeline)
	return scanSetWhere(s, request, s.findFollowers(source), s.state.Keys.Name, func(timeline uint32) bool {
		return !retired.Has(uint64(timeline))
	})
}

// CountFollowers counts the timelines that follow source. It needs Read.
func (s *Session) CountFollowers(source []byte) int {
	followers := s.findFollowers(source)
	return followers.Len() - sets.CountSharedKeys(followers, s.state.Keys.Retired(keyspace.Timeline))
}

// findFollowers includes dropped timelines whose follows are not reclaimed yet.
func (s *Session) findFollowers(name []byte) (followers sets.Set[uint32]) {
	if source, ok := s.state.Graph.FindSource(name); ok {
		followers = s.state.Graph.Followers(source.Number)
	}
	return followers
}
