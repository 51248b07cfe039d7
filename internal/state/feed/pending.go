package feed

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sort"

	"tlcache/internal/state/graph"
	"tlcache/internal/state/keyspace"
	"tlcache/internal/state/pubsub"
	"tlcache/internal/state/record"
	"tlcache/internal/state/tweets"
	"tlcache/internal/storage/rows"
	"tlcache/timelinecache"
)

// A post costs constant time however many subscribers it has: it is appended to the pending list,
// and the announcer later resolves it, that is, finds the channels in which it became visible. The
// result must be as of the post, so each input is kept from changing meanwhile:
//
//   - Statuses, retention and the authors that a mute can match are evaluated by the post.
//   - A write to a timeline's follows or mutes first resolves the pending posts for that channel.
//   - A write to its pushed entries first saves whether the affected ids were among them.

// A pendingPost is a post that may have to be announced to some channels.
type pendingPost struct {
	announcement *pubsub.Announcement
	listings     []pendingListing
	authors      []uint64 // muting any of them hides the post
	// wasPushed holds whether a channel's timeline had the post's id as a pushed entry at the time of
	// the post, for the timelines in which that may have changed since.
	wasPushed map[*channel]bool
}

// A pendingListing is a pending post in one of its sources.
type pendingListing struct {
	tweets.Listing
	post          *pendingPost
	source        uint32
	followerCount int
}

// A pendingList holds the posts that the announcer has not finished. Its slices ascend by offset.
type pendingList struct {
	listings []*pendingListing
	bySource map[uint32][]*pendingListing
	byID     map[uint64]*pendingPost
}

func (l *pendingList) add(p *pendingPost) {
	if l.byID == nil {
		l.bySource, l.byID = map[uint32][]*pendingListing{}, map[uint64]*pendingPost{}
	}
	l.byID[p.announcement.Entry.ID] = p
	for i := range p.listings {
		listing := &p.listings[i]
		l.listings, l.bySource[listing.source] = append(l.listings, listing), append(l.bySource[listing.source], listing)
	}
}

// removeLast reverses add.
func (l *pendingList) removeLast(p *pendingPost) {
	delete(l.byID, p.announcement.Entry.ID)
	l.listings = l.listings[:len(l.listings)-len(p.listings)]
	for i := range p.listings {
		source := p.listings[i].source
		l.setSourceListings(source, l.bySource[source][:len(l.bySource[source])-1])
	}
}

// removeUpTo removes the posts with offsets up to end.
func (l *pendingList) removeUpTo(end uint64) {
	removed := selectListings(l.listings, 0, end)
	if len(removed) == len(l.listings) {
		*l = pendingList{}
		return
	}
	for _, listing := range removed {
		if l.byID[listing.ID] == listing.post { // after a flush, a later post may have the same id
			delete(l.byID, listing.ID)
		}
		sourceListings := l.bySource[listing.source]
		sourceListings[0] = nil
		l.setSourceListings(listing.source, sourceListings[1:])
	}
	clear(removed)
	l.listings = l.listings[len(removed):]
}

func (l *pendingList) setSourceListings(source uint32, listings []*pendingListing) {
	if len(listings) == 0 {
		delete(l.bySource, source)
	} else {
		l.bySource[source] = listings
	}
}

// selectListings returns the listings with offsets above start and up to end.
func selectListings(listings []*pendingListing, start, end uint64) []*pendingListing {
	countUpTo := func(offset uint64) int {
		return sort.Search(len(listings), func(i int) bool { return listings[i].post.announcement.Offset > offset })
	}
	return listings[countUpTo(min(start, end)):countUpTo(end)]
}

// announcePost adds t, which r has just posted, to the pending list, unless it certainly reaches no
// subscriber.
func (f *Feed) announcePost(r *record.Record, t tweets.Tweet) {
	if len(f.subscriptions.byNumber) == 0 {
		return
	}
	var listings []pendingListing
	for i, source := range t.Sources {
		if followers := f.graph.Followers(source); f.mayIncludeSubscribed(followers.Len(), followers.SingleLeafItems()) {
			listings = append(listings, pendingListing{
				Listing: t.ListingIn(graph.IsGroup(r.Sources[i]), r.ID), source: source, followerCount: followers.Len(),
			})
		}
	}
	if len(listings) == 0 {
		return
	}
	e := entryOf(&listings[0].Listing)
	if !f.isVisibleUnlessMuted(e) {
		return
	}
	p := &pendingPost{listings: listings, authors: f.listMuteTargets(e)}
	for i := range listings {
		listings[i].post = p
	}
	p.announcement = &pubsub.Announcement{Entry: e, Offset: f.advanceOffset(postBytes + (len(listings)-1)*listingBytes)}
	f.subscriptions.pending.add(p)
	f.rows.OnRollback(func() { f.subscriptions.pending.removeLast(p) })
}

// mayIncludeSubscribed reports, in constant time, whether any of followerCount timelines may be
// subscribed. followers lists them in order, or is nil if they are too many.
func (f *Feed) mayIncludeSubscribed(followerCount int, followers []uint32) bool {
	const maxLookups = 16
	switch subscribed := f.subscriptions.byNumber; {
	case followerCount == 0:
		return false
	case followers == nil || min(followerCount, f.ChannelCount()) > maxLookups:
		return true
	case followerCount <= maxLookups:
		return slices.ContainsFunc(followers, func(timeline uint32) bool { return subscribed[timeline] != nil })
	default:
		for timeline := range subscribed {
			if _, found := slices.BinarySearch(followers, timeline); found {
				return true
			}
		}
		return false
	}
}

// listMuteTargets returns the authors for whose mutes isMuted is true of e.
func (f *Feed) listMuteTargets(e Entry) []uint64 {
	authors := []uint64{e.Author}
	t, ok := f.tweets.GetStored(shownID(&e))
	if ok && e.RetweetOf != 0 {
		authors = append(authors, t.Author)
	}
	if ok && t.IsReply && !f.tweets.IsUserDeleted(t.Author) {
		authors = append(authors, t.ReplyAuthor)
	}
	return authors
}

// HasPendingPosts reports whether a write must be preceded by ResolvePosts, ResolveAllPosts or
// PreservePushedIDs.
func (f *Feed) HasPendingPosts() bool { return len(f.subscriptions.pending.listings) > 0 }

// ResolvePosts must precede a change to the follows or mutes of key, or its removal.
func (f *Feed) ResolvePosts(key []byte) {
	if c := f.subscriptions.byKey[string(key)]; c != nil {
		f.resolveInWrite(c)
	}
}

// ResolveAllPosts must precede a change to all timelines.
func (f *Feed) ResolveAllPosts() {
	channels := slices.Collect(maps.Values(f.subscriptions.byKey))
	rows.Gather(len(channels), func(i int) { f.resolveInWrite(channels[i]) })
}

// resolveInWrite resolves all pending posts for c. It has no effect if it is aborted by a rows.Miss.
func (f *Feed) resolveInWrite(c *channel) {
	cursor := c.cursor
	if cursor == f.subscriptions.offset {
		return
	}
	if visible, _ := f.findVisiblePosts(c, math.MaxUint64); len(visible) > 0 {
		f.addAnnouncements(c, visible...)
		f.advanceOffset(len(visible) * resolvedBytes)
	}
	c.cursor = f.subscriptions.offset
	f.rows.OnRollback(func() { c.cursor = cursor })
}

// PreservePushedIDs must precede a push or a removal of the entry with id in the timeline of key.
// Unlike ResolvePosts it takes constant time, which matters for a push to many timelines.
func (f *Feed) PreservePushedIDs(key []byte, id uint64) {
	c := f.subscriptions.byKey[string(key)]
	if c == nil || !f.subscriptions.isBound(c) {
		return
	}
	f.visitPushed(key, func(t *timelinecache.Timeline) {
		if f.preservePushedID(c, id, t != nil && f.Cache.HasPushed(t, id)); t != nil && t.PushedLen() >= f.Cache.Limit() {
			_, oldestID := f.Cache.AppendPushed(nil, t, math.MaxUint64)
			f.preservePushedID(c, oldestID, true) // a push trims it
		}
	})
}

// preservePushedID saves whether the timeline of c had pushed id when the pending post of id was made.
func (f *Feed) preservePushedID(c *channel, id uint64, isPushed bool) {
	p := f.subscriptions.pending.byID[id]
	if p == nil {
		return
	}
	if p.wasPushed == nil {
		p.wasPushed = map[*channel]bool{}
	}
	if _, isSaved := p.wasPushed[c]; !isSaved {
		p.wasPushed[c] = isPushed
		f.rows.OnRollback(func() { delete(p.wasPushed, c) })
	}
}

// visitPushed calls read with the timeline of key, or with nil if it has no pushed entries.
func (f *Feed) visitPushed(key []byte, read func(*timelinecache.Timeline)) {
	p := f.Cache.Partition(key)
	p.Lock()
	defer p.Unlock()
	t := p.Find(key)
	if t == nil {
		if k, _ := f.keys.FindStored(key); k.Value.Parts&keyspace.Pushed != 0 {
			t = f.addResident(p, key, k)
		}
	}
	read(t)
}

// findVisiblePosts returns the pending posts after c.cursor and up to the offset end that became
// visible in the timeline of c, in order. It also returns the number of items that it has visited.
func (f *Feed) findVisiblePosts(c *channel, end uint64) (visible []*pubsub.Announcement, visitedCount int) {
	pending := &f.subscriptions.pending
	listings := selectListings(pending.listings, c.cursor, end)
	if len(listings) == 0 || !f.subscriptions.isBound(c) {
		return nil, 0
	}
	key := []byte(c.key)
	r := f.getFollower(c.number, key)
	var followed []*pendingListing
	if visitedCount = min(r.sources.Len(), len(listings)); visitedCount < len(listings) {
		for source := range r.sources.Items(0) {
			followed = append(followed, selectListings(pending.bySource[source], c.cursor, end)...)
		}
	} else {
		rows.Gather(len(listings), func(i int) {
			if r.sources.Has(uint64(listings[i].source)) {
				followed = append(followed, listings[i])
			}
		})
	}
	if len(followed) == 0 {
		return nil, visitedCount
	}
	visible = make([]*pubsub.Announcement, 0, len(followed))
	mutes := f.graph.Mutes(c.number)
	f.visitPushed(key, func(t *timelinecache.Timeline) {
		rows.Gather(len(followed), func(i int) {
			l := followed[i]
			wasPushed, isSaved := l.post.wasPushed[c]
			if !isSaved {
				wasPushed = t != nil && f.Cache.HasPushed(t, l.ID)
			}
			if !wasPushed && f.reachesFollower(r, l.source, &l.Listing) && (mutes.Len() == 0 || !slices.ContainsFunc(l.post.authors, mutes.Has)) {
				visible = append(visible, l.post.announcement)
			}
		})
	})
	sortByOffset(visible)
	return slices.Compact(visible), visitedCount + len(followed) // a timeline may follow several sources of one post
}

func sortByOffset(announcements []*pubsub.Announcement) {
	slices.SortFunc(announcements, func(a, b *pubsub.Announcement) int { return cmp.Compare(a.Offset, b.Offset) })
}
