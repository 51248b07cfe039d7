package feed

import (
	"sort"
	"sync/atomic"

	"tlcache/internal/state/record"
	"tlcache/internal/state/tweets"
	"tlcache/internal/util/keyhash"
)

// A reply must not reveal a write before it is synced, and under sustained writes
// some write is always unsynced. Few pages depend on those writes, so each page
// computes the last write that it depends on, and waits only for that one.

// recentWrites holds the log positions of the latest writes, by record.Scope. A
// hash collision only makes a read wait for a later position.
type recentWrites struct {
	hasher        keyhash.Hasher
	allPages      uint64 // the last write that could change any page
	byKey         [1 << 14]atomic.Uint64
	statusByTweet [1 << 10]uint64
	lastStatus    uint64
	// posts holds the unsynced posts, ascending in both id and position. A later post
	// with a lower id replaces the earlier ones with higher ids.
	posts []recentPost
}

type recentPost struct{ id, position uint64 }

// RecordUnsynced must be called for every record that is applied before it is
// synced, with the record.Type.Invalidates of its type.
func (f *Feed) RecordUnsynced(r *record.Record, scope record.Scope, position, synced uint64) {
	switch w := &f.recent; scope {
	case record.NoPages:
	case record.PagesOfKey:
		w.getKeySlot(r.Key).Store(position)
	case record.PagesWithNewTweet:
		w.addPost(recentPost{r.ID, position}, synced)
	case record.PagesWithTweetStatus:
		if *w.getStatusSlot(r.ID), w.lastStatus = position, position; tweets.Status(r.Count) == tweets.Visible {
			w.allPages = position
		}
	default:
		w.allPages = position
	}
}

func (w *recentWrites) getKeySlot(key []byte) *atomic.Uint64 {
	return &w.byKey[w.hasher.HashBytes(key)%uint64(len(w.byKey))]
}

func (w *recentWrites) getStatusSlot(id uint64) *uint64 {
	return &w.statusByTweet[id*0x9e3779b97f4a7c15>>54]
}

func (w *recentWrites) addPost(p recentPost, synced uint64) {
	for len(w.posts) > 0 && w.posts[0].position <= synced {
		w.posts = w.posts[1:]
	}
	for len(w.posts) > 0 && w.posts[len(w.posts)-1].id >= p.id {
		w.posts = w.posts[:len(w.posts)-1]
	}
	w.posts = append(w.posts, p)
}

// recordRebuild makes key depend on the last status change, because a rebuilt window
// omits the deleted tweets that an older one has as hidden entries. Readers call it
// concurrently.
func (w *recentWrites) recordRebuild(key []byte) {
	if slot := w.getKeySlot(key); slot.Load() < w.lastStatus {
		slot.Store(w.lastStatus) // concurrent readers store the same value
	}
}

// TrackDependencies makes a reader that has just opened key compute DependencyPosition.
// end is the end of the log, which is not fully synced.
func (r *Reader) TrackDependencies(key []byte, end uint64) {
	w := &r.feed.recent
	r.logEnd, r.dependsOn = end, max(w.allPages, w.getKeySlot(key).Load())
}

// DependencyPosition is the position of the last write that the page can reveal. It
// requires TrackDependencies, and does not cover Filters.Mutes.
func (r *Reader) DependencyPosition() uint64 {
	if r.hasMerged {
		return r.logEnd
	}
	return min(r.dependsOn, r.logEnd) // dependsOn can be that of a record that was not logged
}

// trackFetched must receive every entry that a scan examines, including those that it omits.
func (r *Reader) trackFetched(entries []Entry) {
	w, newest := &r.feed.recent, uint64(0)
	for i := range entries {
		e := &entries[i]
		if newest = max(newest, e.ID, e.RetweetOf); e.IsHidden() {
			r.dependsOn = max(r.dependsOn, *w.getStatusSlot(e.ID), *w.getStatusSlot(e.RetweetOf))
		}
	}
	if len(w.posts) > 0 && w.posts[0].id <= newest {
		later := sort.Search(len(w.posts), func(i int) bool { return w.posts[i].id > newest })
		r.dependsOn = max(r.dependsOn, w.posts[later-1].position)
	}
}
