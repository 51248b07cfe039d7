package feed

import (
	"slices"

	"tlcache/internal/storage/checkpoint"
	"tlcache/internal/storage/rows"
	"tlcache/internal/util/reuse"
	"tlcache/timelinecache"
)

// A timelineChange is an entry of the undo log of resident timelines, which complements that of
// package rows.
type timelineChange struct {
	kind       changeKind
	dirtyIndex int32 // for markedDirty
	timeline   *timelinecache.Timeline
	push       timelinecache.PushUndo // for pushedEntry
	undo       func()                 // for otherChange
}

type changeKind uint8

const (
	addedTimeline changeKind = iota
	markedDirty
	pushedEntry
	readTimeline
	detachedTimeline
	otherChange
)

// A Savepoint is a point in the undo log.
type Savepoint struct{ changeCount, postCount int }

// Savepoint returns the current point in the undo log.
func (f *Feed) Savepoint() Savepoint { return Savepoint{len(f.changes), len(f.uncommittedPosts)} }

func (f *Feed) logChange(change timelineChange) {
	if f.rows.CanRollBack() {
		f.changes = append(f.changes, change)
	}
}

// markDirty must precede a change to the pushed entries of t.
func (f *Feed) markDirty(t *timelinecache.Timeline, size int) {
	if index := f.unsaved.MarkDirty(t, &t.Stamp, size); index != checkpoint.WasDirty {
		f.logChange(timelineChange{kind: markedDirty, timeline: t, dirtyIndex: int32(index)})
	}
}

// RollBack undoes the changes after p.
func (f *Feed) RollBack(p Savepoint) {
	for _, change := range slices.Backward(f.changes[p.changeCount:]) {
		switch t, partition := change.timeline, f.Cache.PartitionOf(change.timeline); change.kind {
		case addedTimeline:
			partition.Unlink(t)
			f.Cache.Free(t)
		case markedDirty:
			f.unsaved.MarkClean(int(change.dirtyIndex))
			markSaved(t)
		case pushedEntry:
			partition.UndoPush(t, change.push)
		case readTimeline: // its window and hot replies may reflect the changes
			partition.DropWindow(t)
		case detachedTimeline:
			partition.Attach(t)
		case otherChange:
			change.undo()
		}
	}
	for _, post := range f.uncommittedPosts[p.postCount:] {
		f.invalidateLookups(post.listing.ID)
	}
	f.changes, f.uncommittedPosts = f.changes[:p.changeCount], f.uncommittedPosts[:p.postCount]
}

// Commit makes all changes permanent, and starts the fan-out of their posts. It must follow
// rows.Cache.Commit.
func (f *Feed) Commit() {
	for i := range f.changes {
		if change := &f.changes[i]; change.kind == detachedTimeline {
			f.releaseDetached(change.timeline)
		}
	}
	if f.changes = reuse.Reset(f.changes, rows.MaxRetainedChanges); len(f.uncommittedPosts) == 0 {
		return
	}
	for i := range f.uncommittedPosts {
		f.startFanout(&f.uncommittedPosts[i])
	}
	f.uncommittedPosts = reuse.Reset(f.uncommittedPosts, rows.MaxRetainedChanges)
}

// DisableRollback is rows.Cache.DisableRollback for rows and timelines.
func (f *Feed) DisableRollback() {
	f.rows.DisableRollback()
	f.Commit()
}
