package feed

import (
	"maps"

	"tlcache/internal/state/keyspace"
	"tlcache/internal/state/pubsub"
	"tlcache/internal/storage/rows"
	"tlcache/timelinecache"
)

// A subscriptionTable maps timelines to their subscribers, and holds the announcements that those
// have yet to receive. Writes create announcements, not fan-out, so pushed, pulled and evicted
// timelines behave alike.
//
// Writers change it under the exclusive lock. The announcer, which is its only user under the shared
// lock, changes it too.
type subscriptionTable struct {
	hub      *pubsub.Hub
	byKey    map[string]*channel
	byNumber map[uint32]*channel // only channels whose timeline exists
	peakLen  int                 // of byKey, since the maps were allocated

	offset  uint64 // of the last announcement, which may be uncommitted
	pending pendingList
	ready   []*channel // includes every channel that a write has added announcements to
}

// A channel is a key that has subscribers.
type channel struct {
	key     string
	number  uint32 // valid if byNumber maps it to this channel
	isReady bool   // it is in subscriptionTable.ready
	// subscribers holds the offset after which each one receives announcements.
	subscribers map[*pubsub.Subscriber]uint64

	// cursor is the offset up to which the pending posts have been resolved for this channel. Its
	// timeline's follows and mutes have not changed since the first pending post after cursor.
	cursor        uint64
	announcements []*pubsub.Announcement // resolved and not yet queued, in any order
}

// The sizes by which announcements advance subscriptionTable.offset. They estimate memory.
const (
	pushBytes     = 64
	postBytes     = 256
	listingBytes  = 64 // for each source of a post after the first
	resolvedBytes = 8  // for each channel for which a write resolves a post
)

// StartAnnouncing sets the hub. It must precede the first subscription.
func (f *Feed) StartAnnouncing(hub *pubsub.Hub) {
	f.subscriptions = subscriptionTable{hub: hub, byKey: map[string]*channel{}, byNumber: map[uint32]*channel{}}
}

// Hub returns the argument of StartAnnouncing. It needs no lock.
func (f *Feed) Hub() *pubsub.Hub { return f.subscriptions.hub }

// AnnouncementOffset returns the offset of the last announcement, which may be uncommitted.
func (f *Feed) AnnouncementOffset() uint64 { return f.subscriptions.offset }

// Subscribe subscribes s to keys, which need not exist. It has no effect if it is aborted by a
// rows.Miss, and cannot be rolled back otherwise.
func (f *Feed) Subscribe(keys []string, s *pubsub.Subscriber) {
	table := &f.subscriptions
	rows.Gather(len(keys), func(i int) {
		if table.byKey[keys[i]] == nil {
			f.keys.FindStored([]byte(keys[i]))
		}
	})
	for _, key := range keys {
		c := table.byKey[key]
		if c == nil {
			c = &channel{key: key, subscribers: map[*pubsub.Subscriber]uint64{}, cursor: table.offset}
			if k, exists := f.keys.FindStored([]byte(key)); exists && k.Value.Kind == keyspace.Timeline {
				c.number, table.byNumber[k.Number] = k.Number, c
			}
			table.byKey[key] = c
			table.peakLen = max(table.peakLen, len(table.byKey))
		}
		if _, exists := c.subscribers[s]; !exists {
			c.subscribers[s] = table.offset
		}
	}
}

// Unsubscribe removes the subscription of s to key, if there is one. s receives no more messages of
// key, even of earlier writes.
func (f *Feed) Unsubscribe(key string, s *pubsub.Subscriber) {
	table := &f.subscriptions
	c := table.byKey[key]
	if c == nil {
		return
	}
	if delete(c.subscribers, s); len(c.subscribers) == 0 {
		if delete(table.byKey, key); table.isBound(c) {
			delete(table.byNumber, c.number)
		}
		table.shrinkMaps()
	}
}

// shrinkMaps reallocates byKey and byNumber once few of many channels remain, because iterating over
// a map takes time in proportion to its peak size.
func (t *subscriptionTable) shrinkMaps() {
	const maxCopiedLen = 256
	if len(t.byKey) <= maxCopiedLen && len(t.byKey) < t.peakLen/16 {
		t.byKey, t.byNumber, t.peakLen = maps.Collect(maps.All(t.byKey)), maps.Collect(maps.All(t.byNumber)), len(t.byKey)
	}
}

// ChannelCount returns the number of keys that have a subscriber.
func (f *Feed) ChannelCount() int { return len(f.subscriptions.byKey) }

// isBound reports whether c has subscribers and its timeline exists.
func (t *subscriptionTable) isBound(c *channel) bool { return t.byNumber[c.number] == c }

func (t *subscriptionTable) markReady(c *channel) {
	if !c.isReady {
		c.isReady, t.ready = true, append(t.ready, c)
	}
}

// bindChannel associates the subscribers of key with the timeline that has just been created there.
func (f *Feed) bindChannel(key []byte, number uint32) {
	if c := f.subscriptions.byKey[string(key)]; c != nil {
		c.number, f.subscriptions.byNumber[number] = number, c
		f.rows.OnRollback(func() { delete(f.subscriptions.byNumber, number) })
	}
}

// unbindChannel reverses bindChannel for a timeline that is being removed.
func (f *Feed) unbindChannel(number uint32) {
	if c := f.subscriptions.byNumber[number]; c != nil {
		delete(f.subscriptions.byNumber, number)
		f.rows.OnRollback(func() { c.number, f.subscriptions.byNumber[number] = number, c })
	}
}

// advanceOffset adds bytes to the backlog when the current write commits, and returns the new offset.
func (f *Feed) advanceOffset(bytes int) uint64 {
	table := &f.subscriptions
	table.offset += uint64(bytes)
	f.rows.OnRollback(func() { table.offset -= uint64(bytes) })
	f.rows.OnCommit(func() { table.hub.ExtendBacklog(table.offset) })
	return table.offset
}

// addAnnouncements adds announcements to c within a write.
func (f *Feed) addAnnouncements(c *channel, announcements ...*pubsub.Announcement) {
	count := len(c.announcements)
	c.announcements = append(c.announcements, announcements...)
	f.rows.OnRollback(func() { c.announcements = c.announcements[:count] })
	f.subscriptions.markReady(c)
}

// announcePush announces e, which has just been pushed to t, if that has made it visible.
func (f *Feed) announcePush(t *timelinecache.Timeline, e Entry) {
	if len(f.subscriptions.byNumber) == 0 {
		return
	}
	c := f.subscriptions.byNumber[t.Number]
	if c == nil || !f.isVisibleIn(t.Number, e) {
		return
	}
	if t.HasFollows {
		if followed, ok := f.findFollowedEntry(t, e.ID); ok && f.isVisibleIn(t.Number, followed) {
			return // already visible through a follow
		}
	}
	f.addAnnouncements(c, &pubsub.Announcement{Entry: e, Offset: f.advanceOffset(pushBytes)})
}

// findFollowedEntry returns the entry of the tweet with id, if it reaches t through any follow.
func (f *Feed) findFollowedEntry(t *timelinecache.Timeline, id uint64) (Entry, bool) {
	tweet, ok := f.tweets.GetStored(id)
	if !ok {
		return Entry{}, false
	}
	r := f.getFollower(t.Number, t.Key())
	for _, source := range tweet.Sources {
		if !r.sources.Has(uint64(source)) {
			continue
		}
		if l, ok := f.tweets.Listings(source).Get(id); ok && f.reachesFollower(r, source, &l) {
			return entryOf(&l), true
		}
	}
	return Entry{}, false
}

// isVisibleIn reports whether e, an entry of timeline, is not hidden, muted or past retention.
func (f *Feed) isVisibleIn(timeline uint32, e Entry) bool {
	return f.isVisibleUnlessMuted(e) && !f.isMuted(f.graph.Mutes(timeline), &e)
}

// isVisibleUnlessMuted is the part of isVisibleIn that is the same for all timelines.
func (f *Feed) isVisibleUnlessMuted(e Entry) bool {
	return !f.isHidden(e) && e.ID >= f.oldestRetainedID(f.Now().UnixMilli())
}
