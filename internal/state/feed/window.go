package feed

import (
	"cmp"
	"slices"

	"tlcache/internal/storage/rows"
	"tlcache/internal/storage/sets"
	"tlcache/timelinecache"
)

const (
	// maxBuiltEntries limits the tweets of a new window, which are interned under the engine's lock.
	maxBuiltEntries = 4096
	// An excluded author with a tweet among the newest activeAuthorDepth of a window is assumed to keep
	// posting, and is added to its CheckedAuthors.
	activeAuthorDepth = 32
)

// syncWindow brings the open timeline's window up to date with the backlog, and builds it if necessary.
func (r *Reader) syncWindow() {
	f, number := r.feed, r.timeline.Number
	isReserved := r.timeline.IsWindowReserved()
	if isReserved || f.backlog.unhides.uncommittedCount > 0 || len(f.uncommittedPosts) > 0 && f.followsUncommittedPost(number) {
		f.rows.RequireReadView()
	}
	switch w := r.partition.Window(r.timeline); {
	case w == nil && f.view != nil && !f.view.ownsWindow(r.timeline.Key()):
		// A window that cannot be published would only delay the page.
	case w == nil || isReserved,
		w.SyncedAt < f.backlog.unhides.latest && f.mayLackUnhiddenTweets(number, w),
		f.backlog.mayHavePostsFor(number, w.SyncedAt) && !r.pullBacklog(w):
		r.rebuildWindow()
	default:
		r.window, w.SyncedAt = w, max(w.SyncedAt, f.backlog.latestPosition())
	}
}

// pullBacklog adds the posts after w.SyncedAt to w. It returns false if w must be rebuilt instead.
func (r *Reader) pullBacklog(w *timelinecache.Window) (complete bool) {
	f, number := r.feed, r.timeline.Number
	follows := f.graph.Follows(number)
	var isExcluded func(*post) bool
	if w.CheckedAuthors != 0 {
		isExcluded = func(p *post) bool {
			return w.CheckedAuthors.MayContain(p.listing.Author) && f.excludesSource(number, p.source, p.listing.Author)
		}
	}
	if miss := rows.Try(func() { r.missed, complete = f.backlog.appendPostsSince(r.missed[:0], w.SyncedAt, follows, isExcluded) }); miss != nil {
		panic(miss.Merge(rows.Try(func() { follows.LoadLeaves(0, maxMatchedFollows, true) })))
	}
	defer clear(r.missed)
	if !complete || len(r.missed) == 0 {
		return complete
	}
	slices.SortFunc(r.missed, func(a, b *post) int { return cmp.Compare(a.listing.ID, b.listing.ID) })
	rows.Gather(len(r.missed), func(i int) { // an insertion may be repeated
		missed := r.missed[i]
		if p := missed.toCachePost(); !w.NeedsReachCheck(&p) || f.reachesFollower(r.getFollower(), missed.source, &missed.listing) {
			r.partition.PullIntoWindow(w, p.Entry)
		}
	})
	return true
}

// rebuildWindow merges the followed sources into a new window, without the tweets of hidden, deleted
// and muted authors. After the deadline, the window covers only the ids merged so far. The partition
// stays locked, so concurrent readers of the timeline wait instead of repeating the merge.
func (r *Reader) rebuildWindow() {
	f, m := r.feed, &r.merger
	r.partition.DropWindow(r.timeline) // so that a read view can reserve it
	f.rows.RequireMemory()
	var mutes [2]sets.Set[uint64]
	if r.timeline.HasMutes {
		mutes[0] = f.graph.Mutes(r.timeline.Number)
	}
	r.setListingFilter(&Filters{}, mutes)
	r.page, m.largestBound = r.page[:0], 0
	contents := timelinecache.WindowContents{SyncedAt: f.backlog.latestPosition()}
	for span, n := timelinecache.FullSpan, min(f.Cache.Limit(), maxBuiltEntries); ; span = span.Below(contents.CompleteFrom) {
		r.page, contents.CompleteFrom = r.mergeSources(r.page, span, n-len(r.page))
		if len(r.page) == n || contents.CompleteFrom == 0 || r.isPastDeadline() {
			break
		}
	}
	contents.CheckedAuthors = m.filter.selectActiveAuthors(r.page)
	slices.Reverse(r.page)
	contents.OldestFirst, contents.BoundedUpTo, contents.OmitsGroupTweets = r.page, m.largestBound, m.filter.omitsGroupTweets
	r.partition.SetWindow(r.timeline, contents)
	if f.recent.recordRebuild(r.timeline.Key()); f.view != nil {
		f.view.publishWindow(r.timeline.Key(), contents)
		r.timer = timer{} // the page has its own time limit
	}
	r.window, r.hasBuiltWindow = r.partition.Window(r.timeline), true
}

// selectActiveAuthors returns the excluded authors who are within activeAuthorDepth of newestFirst.
func (f *listingFilter) selectActiveAuthors(newestFirst []Entry) (authors timelinecache.AuthorFilter) {
	var oldest uint64
	if len(newestFirst) > activeAuthorDepth {
		oldest = newestFirst[activeAuthorDepth].ID
	}
	for bit, id := range f.newestOmitted {
		if id > oldest {
			authors |= 1 << bit
		}
	}
	return authors
}

// getFollower returns the follows of the open timeline.
func (r *Reader) getFollower() follower {
	return r.feed.getFollower(r.timeline.Number, r.timeline.Key())
}
