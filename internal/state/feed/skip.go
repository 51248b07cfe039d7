package feed

import (
	"math"

	"tlcache/internal/state/graph"
	"tlcache/internal/state/tweets"
	"tlcache/internal/storage/sets"
	"tlcache/timelinecache"
)

// A merge skips the tweets that a read does not return, and where it can, without visiting them. It
// drops the source of a hidden, deleted or muted author, and reads a source with many replies to
// other authors through its reply index.
//
// A cursor skips at most merger.skipLimit consecutive listings. Then the merge ends at that id, so
// that it has a usable result whenever the deadline passes. The limit grows with each such merge,
// which bounds how often a long scan visits every source.
const (
	minSkipLimit    = 256
	maxSkipLimit    = 1 << 28
	skipLimitGrowth = 4

	// minRejectedReplies is the fewest replies that a cursor rejects before it uses the reply index.
	minRejectedReplies = 16
)

// A listingFilter is the part of the visibility rules and of a query that depends only on a listing.
type listingFilter struct {
	filters  Filters
	mutes    [2]sets.Set[uint64]
	follower follower // of the open timeline

	checksAuthors bool // some author is muted, hidden or deleted
	isActive      bool // it may reject a listing that is not a ReplyToOther

	// newestOmitted holds, by timelinecache.HashAuthor, the largest id at which an author was excluded.
	newestOmitted    [timelinecache.AuthorFilterBits]uint64
	omitsGroupTweets bool // see timelinecache.WindowContents
}

// An authorAction is what a cursor does with the listings of one author.
type authorAction uint8

const (
	uncheckedAuthor authorAction = iota
	keepAuthor
	skipAuthor
	dropSource
)

// skipState is what a sourceCursor has learned about its listings.
type skipState struct {
	isAccepted   bool         // the current listing passes the filter
	authorAction authorAction // for author
	// usesIndex indicates that the cursor was added by switchToReplyIndex. With hasAnsweredUser, it
	// returns only the replies to answeredUser.
	usesIndex, hasAnsweredUser bool
	rejectedReplyCount         int32
	author, answeredUser       uint64
}

func (r *Reader) setListingFilter(filters *Filters, mutes [2]sets.Set[uint64]) {
	checksAuthors := mutes[0].Len()+mutes[1].Len() > 0 || r.feed.tweets.HasUserStatuses()
	r.merger.filter = listingFilter{
		filters: *filters, mutes: mutes, checksAuthors: checksAuthors, isActive: checksAuthors || filters.restrictsFlagsOrRetweets(),
	}
}

func (f *listingFilter) isMuted(user uint64) bool {
	return f.mutes[0].Has(user) || f.mutes[1].Has(user)
}

// skipRejected advances c to its first listing that passes the filter. It returns false if the merge
// needs no further listing of c. It may then have added other cursors, which invalidates c.
func (r *Reader) skipRejected(c *sourceCursor) bool {
	m, f := &r.merger, &r.merger.filter
	for skipCount := 1; ; skipCount++ {
		l := c.current()
		isMatch := f.filters.matches(l.Flags, l.Kind == tweets.Retweet) &&
			(!c.generatedOnly || l.HasGeneratedID) && (!c.hasAnsweredUser || l.Other == c.answeredUser)
		if f.checksAuthors && (c.authorAction == uncheckedAuthor || isMatch && c.author != l.Author) {
			if r.checkAuthor(c, l); c.authorAction == dropSource {
				return false
			}
		}
		if isMatch && c.authorAction != skipAuthor {
			if l.Kind != tweets.ReplyToOther || r.timeline == nil || c.hasAnsweredUser || r.acceptsReply(l) {
				return true
			}
			// Opening the index costs lookups for every follow, so the cursor first spends as many.
			if c.rejectedReplyCount++; int(c.rejectedReplyCount) == max(minRejectedReplies, f.follower.sources.Len()/2) && r.switchToReplyIndex(c) {
				return false
			}
		}
		if skipCount >= minSkipLimit && (skipCount >= m.skipLimit || r.isPastDeadline()) {
			m.span = m.span.UpTo(l.ID)
			return false
		}
		if r.AddWork(1); !m.advance(c) || !m.span.Contains(c.current().ID) {
			return false
		}
	}
}

// checkAuthor sets c.author and c.authorAction for the author of l, the current listing of c.
func (r *Reader) checkAuthor(c *sourceCursor, l *tweets.Listing) {
	f := &r.merger.filter
	c.author, c.authorAction = l.Author, keepAuthor
	r.merger.try(func() {
		status := r.feed.tweets.UserStatus(l.Author)
		if status == tweets.Visible && !f.isMuted(l.Author) {
			return
		}
		if c.authorAction = skipAuthor; r.feed.isSourceOf(c.source, l.Author) {
			c.authorAction = dropSource
		} else if status == tweets.Hidden {
			f.omitsGroupTweets = true
		}
		newest := &f.newestOmitted[timelinecache.HashAuthor(l.Author)]
		*newest = max(*newest, l.ID)
	})
	r.AddWork(workPerLookup)
}

// acceptsReply reports whether l, a ReplyToOther, passes the reply rule and answers no muted user.
func (r *Reader) acceptsReply(l *tweets.Listing) (isAccepted bool) {
	f := &r.merger.filter
	r.merger.try(func() { isAccepted = r.feed.passesReplyRule(&f.follower, l) && !f.isMuted(l.Other) })
	r.AddWork(workPerLookup)
	return isAccepted
}

// switchToReplyIndex adds cursors that return the same tweets as the rest of c: one for the tweets
// that are not replies to others, and one for the replies to each followed user. It returns false,
// and adds none, if the source of c has no index of that rest.
func (r *Reader) switchToReplyIndex(c *sourceCursor) bool {
	m, store := &r.merger, r.feed.tweets
	if follower := &m.filter.follower; c.usesIndex || follower.isHome && follower.owner == c.current().Author {
		return false // a home timeline has all of its owner's replies
	}
	var indexedFrom uint64
	hasIndex := false
	if !m.try(func() { indexedFrom, hasIndex = store.FindReplyIndex(c.source) }) || !hasIndex {
		return false
	}
	next := sourceCursor{listings: c.listings, source: c.source, generatedOnly: c.generatedOnly, skipState: skipState{usesIndex: true}}
	rest := c.span.From(c.current().ID)
	indexed := rest
	if indexed.Min = max(rest.Min, indexedFrom); indexed.IsEmpty() {
		return false
	}
	next.span = rest.Below(indexedFrom)
	m.try(func() { m.add(next) })
	next.span = indexed
	m.try(func() {
		next.listings = store.NonReplies(next.source)
		m.add(next)
	})
	next.hasAnsweredUser = true
	for _, next.answeredUser = range r.listFollowedUsers() {
		m.try(func() {
			if next.listings = store.RepliesTo(next.source, next.answeredUser); !m.filter.isMuted(next.answeredUser) {
				m.add(next)
			}
		})
		r.AddWork(workPerLookup)
	}
	return true
}

// listFollowedUsers returns the authors among the sources of the open timeline.
func (r *Reader) listFollowedUsers() []uint64 {
	if r.followedUsers != nil {
		return r.followedUsers
	}
	for sources := range r.merger.filter.follower.sources.LeavesInRange(0, math.MaxUint32) {
		for _, source := range sources {
			r.merger.try(func() {
				if user, ok := graph.ParseAuthor(r.feed.graph.SourceName(source)); ok {
					r.followedUsers = append(r.followedUsers, user)
				}
			})
			r.AddWork(workPerLookup)
		}
	}
	return r.followedUsers
}
