package feed

import (
	"cmp"

	"tlcache/internal/state/graph"
	"tlcache/internal/state/tweets"
	"tlcache/internal/storage/rows"
	"tlcache/internal/storage/sets"
	"tlcache/timelinecache"
)

// isHidden reports whether e is hidden or deleted. The result is the same for every timeline.
func (f *Feed) isHidden(e Entry) (hidden bool) {
	if e.RetweetOf != 0 {
		f.recordLookup(e.RetweetOf)
	}
	return f.tweets.IsHidden(e.ID, e.Author, e.RetweetOf)
}

// isMuted reports whether an entry is by an author in mutes, or is or retweets a tweet
// that such an author wrote or that replies to one.
func (f *Feed) isMuted(mutes sets.Set[uint64], e *Entry) bool {
	if mutes.Len() == 0 {
		return false
	}
	if mutes.Has(e.Author) {
		return true
	}
	t, ok := f.tweets.GetStored(shownID(e))
	if !ok {
		f.recordLookup(shownID(e))
		return false
	}
	// Erasing a deleted user's tweet clears IsReply, and the result must not depend on when that happens.
	return e.RetweetOf != 0 && mutes.Has(t.Author) || t.IsReply && mutes.Has(t.ReplyAuthor) && !f.tweets.IsUserDeleted(t.Author)
}

// shownID returns the id of the tweet whose text e shows.
func shownID(e *Entry) uint64 { return cmp.Or(e.RetweetOf, e.ID) }

// oldestRetainedID returns the smallest id within the retention period at the Unix millisecond now.
func (f *Feed) oldestRetainedID(now int64) uint64 {
	if f.Retention == 0 {
		return 0
	}
	return f.IDs.FirstIDAt(now - f.Retention.Milliseconds())
}

// A follower holds one timeline's follows and their bounds.
type follower struct {
	sources sets.Set[uint32]
	bounds  graph.TimelineBounds
	// owner is the user whose home timeline this is, if isHome.
	owner  uint64
	isHome bool
}

func (f *Feed) getFollower(timeline uint32, key []byte) follower {
	r := follower{sources: f.graph.Follows(timeline), bounds: f.graph.Bounds(timeline)}
	r.owner, r.isHome = graph.ParseHomeKey(key)
	return r
}

// passesReplyRule is false for a reply to another author whom r does not follow, unless r's owner
// wrote the reply.
func (f *Feed) passesReplyRule(r *follower, l *tweets.Listing) bool {
	if l.Kind != tweets.ReplyToOther || r.isHome && l.Author == r.owner {
		return true
	}
	replyAuthor, ok := f.graph.FindAuthor(l.Other)
	return ok && r.sources.Has(uint64(replyAuthor.Number))
}

// reachesFollower reports whether l, a tweet of source, belongs in the timeline of r, which follows source.
func (f *Feed) reachesFollower(r follower, source uint32, l *tweets.Listing) bool {
	return r.bounds.Get(source).Includes(l.ID, l.HasGeneratedID) && f.passesReplyRule(&r, l)
}

// excludesPost is excludesSource for a delivery. It is false if that needs a row from disk, since a
// window may hold such posts.
func (f *Feed) excludesPost(timeline uint32, p *timelinecache.Post) (isExcluded bool) {
	_ = rows.Try(func() { isExcluded = f.excludesSource(timeline, p.Source, p.Entry.Author) })
	return isExcluded
}

// excludesSource reports whether source is the own source of author, and author is hidden, deleted or
// muted by timeline.
func (f *Feed) excludesSource(timeline, source uint32, author uint64) bool {
	return (f.tweets.UserStatus(author) != tweets.Visible || f.graph.Mutes(timeline).Has(author)) && f.isSourceOf(source, author)
}

// isSourceOf reports whether source is the own source of author, which has no other author's tweets.
func (f *Feed) isSourceOf(source uint32, author uint64) bool {
	own, ok := f.graph.FindAuthor(author)
	return ok && own.Number == source
}

func entryOf(l *tweets.Listing) Entry {
	e := Entry{ID: l.ID, Author: l.Author, Flags: l.Flags}
	if l.Kind == tweets.Retweet {
		e.RetweetOf = l.Other
	}
	return e
}

// recordLookup records that a cached visibility depends on the tweet with id. A pushed entry can
// precede the tweet that it refers to, whose post must then invalidate that visibility. A post with
// an id above largestLookup skips the invalidation.
func (f *Feed) recordLookup(id uint64) {
	for known := f.largestLookup.Load(); id > known && !f.largestLookup.CompareAndSwap(known, id); {
		known = f.largestLookup.Load()
	}
}
