package feed

import (
	"tlcache/internal/state/graph"
	"tlcache/internal/state/keyspace"
	"tlcache/internal/state/tweets"
	"tlcache/timelinecache"
)

// Push adds a pushed entry and reports whether the timeline kept it. The home
// timeline of a deleted user keeps none.
func (f *Feed) Push(key []byte, e Entry) (bool, error) {
	if f.tweets.IsHomePendingRemoval(key) {
		_, _, err := f.keys.FindKind(key, keyspace.Timeline, f.keys.Clock())
		return false, err
	}
	p := f.Cache.Partition(key)
	t := p.Find(key)
	if t == nil {
		if f.tweets.IsHomeOfDeletedUser(key) && !f.keys.IsStored(key) {
			return false, nil
		}
		k, err := f.ensureKey(key)
		if err != nil {
			return false, err
		}
		t = f.addResident(p, key, k)
	}
	p.MarkUsed(t)
	if !f.Cache.CanPush(t, e.ID) {
		return false, nil
	}
	f.markPushedDirty(t, e.ID)
	wasEmpty := t.PushedLen() == 0
	if f.logChange(timelineChange{kind: pushedEntry, timeline: t, push: p.Push(t, e)}); wasEmpty {
		f.setPart(key, keyspace.Pushed, true)
	}
	f.announcePush(t, e)
	return true, nil
}

// RemovePushed removes a pushed entry and reports whether there was one.
func (f *Feed) RemovePushed(key []byte, id uint64) (bool, error) {
	p := f.Cache.Partition(key)
	t, err := f.loadTimeline(p, key, f.keys.Clock())
	if t == nil {
		return false, err
	}
	if !f.Cache.HasPushed(t, id) {
		return false, nil
	}
	f.markPushedDirty(t, id)
	removed := p.Remove(t, id)
	if f.logChange(timelineChange{kind: otherChange, timeline: t, undo: func() { p.Push(t, removed) }}); t.PushedLen() == 0 {
		f.setPart(key, keyspace.Pushed, false)
	}
	return true, nil
}

// Follow adds a follow and reports whether it is new.
func (f *Feed) Follow(key, sourceName []byte, bounds graph.FollowBounds) (bool, error) {
	k, err := f.ensureKey(key)
	if err != nil {
		return false, err
	}
	source, err := f.graph.EnsureSource(sourceName)
	if err != nil {
		f.updateKey(key, k, k.Value) // removes the key if ensureKey just created it
		return false, err
	}
	if k.Value.Parts&keyspace.Follows == 0 {
		f.graph.MarkWithoutFollows(k.Number)
	}
	added := f.graph.Follow(k.Number, source.Number, bounds)
	if added {
		f.applyPartChange(key, k, keyspace.Follows, true)
	}
	return added, nil
}

// Unfollow removes a follow and reports whether there was one.
func (f *Feed) Unfollow(key, sourceName []byte) (bool, error) {
	k, ok, err := f.keys.FindKind(key, keyspace.Timeline, f.keys.Clock())
	if !ok {
		return false, err
	}
	if source, ok := f.graph.FindSource(sourceName); !ok || !f.graph.Unfollow(k.Number, source.Number) {
		return false, nil
	}
	f.applyPartChange(key, k, keyspace.Follows, f.graph.Follows(k.Number).Len() > 0)
	return true, nil
}

// Mute mutes an author and reports whether that is new.
func (f *Feed) Mute(key []byte, author uint64) (bool, error) {
	k, err := f.ensureKey(key)
	if err != nil {
		return false, err
	}
	if k.Value.Parts&keyspace.Mutes == 0 {
		f.graph.MarkWithoutMutes(k.Number)
	}
	mutes := f.graph.Mutes(k.Number)
	added := mutes.Add(author)
	if added {
		f.applyPartChange(key, k, keyspace.Mutes, true)
	}
	return added, nil
}

// Unmute removes a mute and reports whether there was one.
func (f *Feed) Unmute(key []byte, author uint64) (bool, error) {
	k, ok, err := f.keys.FindKind(key, keyspace.Timeline, f.keys.Clock())
	if !ok {
		return false, err
	}
	mutes := f.graph.Mutes(k.Number)
	removed := mutes.Remove(author)
	if removed {
		f.applyPartChange(key, k, keyspace.Mutes, mutes.Len() > 0)
	}
	return removed, nil
}

// Drop implements keyspace.Owner. It leaves the follows and mutes to Reclaim.
func (f *Feed) Drop(key []byte, k keyspace.Key) (needsReclaim bool) {
	p := f.Cache.Partition(key)
	if k.Value.Parts&keyspace.Pushed != 0 && p.Find(key) == nil {
		if f.isWatched(key) {
			f.addResident(p, key, k)
		} else { // the next checkpoint deletes the row of a dirty timeline with no pushed entries
			f.markPushedDirty(f.addTimeline(p, key, k, nil), 0)
		}
	}
	f.updateKey(key, k, keyspace.Info{})
	return k.Value.Parts&(keyspace.Follows|keyspace.Mutes) != 0
}

// Reclaim implements keyspace.Owner.
func (f *Feed) Reclaim(number uint32, limit int) (isDone bool) { return f.graph.Reclaim(number, limit) }

// SetExpiry sets the expiry of a timeline to the Unix millisecond expiresAt, or clears it if that is 0.
func (f *Feed) SetExpiry(key []byte, k keyspace.Key, expiresAt int64) {
	info := k.Value
	info.ExpiresAt = expiresAt
	f.updateKey(key, k, info)
}

// SetTweetStatus hides, unhides or deletes a tweet in all timelines, and reports whether its status changed.
func (f *Feed) SetTweetStatus(id uint64, status tweets.Status) bool {
	before := f.tweets.TweetStatus(id)
	changed := f.tweets.SetTweetStatus(id, status)
	if f.tweets.TweetStatus(id) != before {
		f.Cache.InvalidateVisibility(id)
		f.rows.OnRollback(func() { f.Cache.InvalidateVisibility(id) })
	}
	return changed
}

// SetUserStatus hides, unhides or deletes a user in all timelines, and reports whether the status changed.
func (f *Feed) SetUserStatus(user uint64, status tweets.Status) bool {
	changed := f.tweets.SetUserStatus(user, status)
	if changed {
		f.Cache.InvalidateAllVisibility()
		f.rows.OnRollback(f.Cache.InvalidateAllVisibility)
	}
	return changed
}

// ensureKey returns the key of a timeline, and creates it if necessary. The caller must then add a
// part, or call updateKey to remove the empty key.
func (f *Feed) ensureKey(key []byte) (keyspace.Key, error) {
	k, err := f.keys.Ensure(key, keyspace.Timeline)
	if err == nil && k.Value.Parts == 0 {
		f.bindChannel(key, k.Number)
	}
	return k, err
}

// applyPartChange drops the timeline's window and clears its expiry after a change to its follows
// or mutes. has indicates whether part is still non-empty.
func (f *Feed) applyPartChange(key []byte, k keyspace.Key, part keyspace.Parts, has bool) {
	p := f.Cache.Partition(key)
	if t := p.Find(key); t != nil {
		p.DropWindow(t)
	}
	info := withPart(k.Value, part, has)
	info.ExpiresAt = 0
	f.updateKey(key, k, info)
}

func (f *Feed) setPart(key []byte, part keyspace.Parts, has bool) {
	if k, ok := f.keys.FindStored(key); ok {
		f.updateKey(key, k, withPart(k.Value, part, has))
	}
}

func withPart(info keyspace.Info, part keyspace.Parts, has bool) keyspace.Info {
	if info.Parts &^= part; has {
		info.Parts |= part
	}
	return info
}

// updateKey stores the info of a timeline, or removes the timeline if info.Parts is 0.
func (f *Feed) updateKey(key []byte, k keyspace.Key, info keyspace.Info) {
	if info == k.Value && info.Parts != 0 {
		return
	}
	p := f.Cache.Partition(key)
	t := p.Find(key)
	if info.Parts != 0 {
		if f.keys.Update(key, k, info); t != nil && (info.ExpiresAt != k.Value.ExpiresAt || (info.Parts^k.Value.Parts)&^keyspace.Pushed != 0) {
			f.logChange(timelineChange{kind: otherChange, timeline: t, undo: func() { copyKeyInfo(t, k.Value) }})
			copyKeyInfo(t, info)
		}
		return
	}
	if t != nil {
		f.discardTimeline(p, t)
	}
	f.unbindChannel(k.Number)
	f.keys.Remove(key, k)
}

// discardTimeline removes t from the cache. Its memory is released when the change is committed.
func (f *Feed) discardTimeline(p *timelinecache.Partition, t *timelinecache.Timeline) {
	f.preservePushed(t)
	if p.Detach(t); f.rows.CanRollBack() {
		f.logChange(timelineChange{kind: detachedTimeline, timeline: t})
	} else {
		f.releaseDetached(t)
	}
}

// releaseDetached frees t. If t has a row on disk, the checkpoint that deletes the row frees it.
func (f *Feed) releaseDetached(t *timelinecache.Timeline) {
	onDisk := t.PushedLen() > 0 || !f.rows.DirtySet.IsClean(t.Stamp)
	if onDisk {
		f.unsaved.MarkDirty(t, &t.Stamp, 0)
	}
	if f.Cache.PartitionOf(t).Release(t); !onDisk {
		f.Cache.Free(t)
	}
}
