package feed

import (
	"slices"

	"tlcache/internal/state/tweets"
	"tlcache/internal/storage/rows"
	"tlcache/timelinecache"
)

// maxUnhides is the number of unhides that are kept. A window that was synced before a dropped one is rebuilt.
const maxUnhides = 1024

// An unhideLog holds the latest changes of a user from hidden to visible. A window may lack the
// tweets of a hidden user, so its next read after such a change rebuilds it.
type unhideLog struct {
	entries   []unhide // sorted by position
	latest    uint64   // position of the last entry
	droppedAt uint64   // position of the last entry dropped
	// uncommittedCount is the number of unhides that may still be rolled back, and are not in entries.
	uncommittedCount int
}

type unhide struct {
	position  uint64
	source    uint32 // the user's own, if hasSource
	hasSource bool
}

// ApplyUserStatus implements tweets.Timelines. It is SetUserStatus for a record that ends at position.
func (f *Feed) ApplyUserStatus(user uint64, status tweets.Status, position uint64) (changed bool) {
	if changed = f.SetUserStatus(user, status); changed && status == tweets.Visible {
		source, hasSource := f.graph.FindAuthor(user)
		log := &f.backlog.unhides
		log.uncommittedCount++
		f.rows.OnRollback(func() { log.uncommittedCount-- })
		f.rows.OnCommit(func() { log.commit(unhide{position, source.Number, hasSource}) })
	}
	return changed
}

func (l *unhideLog) commit(u unhide) {
	if len(l.entries) == maxUnhides {
		l.droppedAt, l.entries = l.entries[0].position, l.entries[1:]
	}
	l.entries, l.latest = append(l.entries, u), u.position
	l.uncommittedCount--
}

// mayLackUnhiddenTweets reports whether w, the window of timeline, may lack a tweet of a user who was
// unhidden after w.SyncedAt.
func (f *Feed) mayLackUnhiddenTweets(timeline uint32, w *timelinecache.Window) (mayLack bool) {
	log := &f.backlog.unhides
	if w.SyncedAt < log.droppedAt || w.OmitsGroupTweets() {
		return true
	}
	first, _ := slices.BinarySearchFunc(log.entries, w.SyncedAt, func(u unhide, syncedAt uint64) int {
		if u.position <= syncedAt {
			return -1
		}
		return 1
	})
	follows, unhides := f.graph.Follows(timeline), log.entries[first:]
	rows.Gather(len(unhides), func(i int) { mayLack = mayLack || unhides[i].hasSource && follows.Has(uint64(unhides[i].source)) })
	return mayLack
}
