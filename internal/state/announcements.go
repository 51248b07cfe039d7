package state

import (
	"tlcache/internal/state/feed"
	"tlcache/internal/state/record"
)

// preservePendingPosts keeps r, which is about to be applied, from changing which subscribers
// receive the earlier posts. Expiry needs no care: a timeline with follows has none.
func (s *State) preservePendingPosts(r *record.Record) {
	switch {
	case r.Op == feed.OpPush || r.Op == feed.OpRemovePushed:
		s.Feed.PreservePushedIDs(r.Key, r.ID)
	case r.Op == OpFlush || r.Op == OpSetCap:
		s.Feed.ResolveAllPosts()
	case s.types[r.Op].Invalidates == record.PagesOfKey:
		s.Feed.ResolvePosts(r.Key)
	}
}
