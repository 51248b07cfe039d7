// Package checkpoint tracks which objects in memory differ from the disk, and
// captures a point-in-time snapshot of them while writes continue.
//
// A checkpoint freezes the set of dirty objects, then copies them into a Batch
// incrementally. A write to a frozen object copies it first (copy-on-write).
// Writing the batch to disk is left to the caller. The package has no locks: it
// runs under the engine's exclusive lock.
package checkpoint

import "tlcache/internal/storage/arena"

// A Stamp is the checkpoint epoch of a tracked object, stored in the object. It is
// even from a modification until the object's capture, and then odd. Zero means
// never modified.
type Stamp uint32

// DirtySet is the state shared by all trackers whose objects are saved in the same
// checkpoint.
type DirtySet struct {
	current, saved Stamp
	batch          *Batch // of the checkpoint in progress
	isReleasing    bool
	trackers       []tracker

	// ChangeCount counts modifications. Callers compare it to detect whether a record
	// changed anything.
	ChangeCount uint64
	// DirtyBytes estimates the size of the next checkpoint.
	DirtyBytes int64
	// Generation changes before any object that was dirty becomes evictable. While it is constant,
	// a value that was read from disk stays valid until its object is made resident.
	Generation uint64
}

type tracker interface {
	freeze() (objectCount int)
	capture(limit int) (done bool)
	release(limit int) (done bool)
}

// NewDirtySet returns a [DirtySet] with no dirty objects.
func NewDirtySet() *DirtySet { return &DirtySet{current: 4, saved: 3} }

// IsClean reports whether the object with stamp s is identical on disk, so that it
// may be evicted or moved.
func (d *DirtySet) IsClean(s Stamp) bool { return s <= d.saved }

// StartCheckpoint starts a checkpoint into b, by freezing the objects that are dirty.
func (d *DirtySet) StartCheckpoint(b *Batch) {
	d.batch, d.DirtyBytes = b, 0
	d.current += 2
	objectCount := 0
	for _, t := range d.trackers {
		objectCount += t.freeze()
	}
	b.reserveRows(objectCount + 1) // one more for the row that the caller adds
}

// bytesPerObject converts the limit of Capture to bytes.
const bytesPerObject = 512

// Capture copies about limit frozen objects into the batch, or fewer if they average more than
// bytesPerObject. It reports whether the batch is complete.
func (d *DirtySet) Capture(limit int) (done bool) {
	for _, t := range d.trackers {
		if !t.capture(limit) {
			return false
		}
	}
	return true
}

// Release notifies the owners of about limit objects that the batch is on disk,
// and reports whether the checkpoint is complete.
func (d *DirtySet) Release(limit int) (done bool) {
	if !d.isReleasing {
		d.isReleasing = true
		d.Generation++
	}
	for _, t := range d.trackers {
		if !t.release(limit) {
			return false
		}
	}
	d.batch, d.saved, d.isReleasing = nil, d.current-1, false
	return true
}

// An Owner stores and serializes objects of type T.
type Owner[T any] interface {
	Stamp(*T) *Stamp
	// Prefetch prefetches up to arena.PrefetcherCapacity objects that are about to be saved.
	Prefetch([]*T)
	// Save adds the object to the batch.
	Save(*T, *Batch)
	// OnSaved is called when the object is on disk and unmodified since. The tracker
	// no longer refers to it, so it may be freed.
	OnSaved(*T)
}

// A Tracker lists the dirty objects of one owner.
type Tracker[T any] struct {
	dirtySet      *DirtySet
	owner         Owner[T]
	dirty, frozen blockList[T]
	// The lengths of the prefixes of frozen that have been captured and released.
	captured, released int
}

// NewTracker returns a new tracker for owner, registered with d.
func NewTracker[T any](d *DirtySet, owner Owner[T]) *Tracker[T] {
	t := &Tracker[T]{dirtySet: d, owner: owner}
	d.trackers = append(d.trackers, t)
	return t
}

// WasDirty is the result of MarkDirty for an object that was not clean.
const WasDirty = -1

// MarkDirty must be called before every modification of object. s points to the
// object's stamp, and size estimates its saved size in bytes. It returns the argument with
// which MarkClean reverses the call, or WasDirty.
func (t *Tracker[T]) MarkDirty(object *T, s *Stamp, size int) (index int) {
	t.dirtySet.ChangeCount++
	if *s == t.dirtySet.current {
		return WasDirty
	}
	if index = t.dirty.len; !t.dirtySet.IsClean(*s) {
		index = WasDirty
	}
	t.saveIfFrozen(object, s)
	*s = t.dirtySet.current
	t.dirty.push(object)
	t.dirtySet.DirtyBytes += int64(size)
	return index
}

// MarkClean reverses the call of MarkDirty that returned index, after the object's modifications
// were undone. Calls must be in the reverse order of MarkDirty, with no checkpoint step between.
func (t *Tracker[T]) MarkClean(index int) {
	*t.owner.Stamp(*t.dirty.at(index)) = 0
	t.dirty.len--
	*t.dirty.at(index) = *t.dirty.at(t.dirty.len)
}

// MarkAllSaved treats every object as saved, for an owner that is about to drop them
// all. A checkpoint in progress still captures its frozen objects.
func (t *Tracker[T]) MarkAllSaved() {
	t.dirtySet.ChangeCount++
	t.dirtySet.Generation++
	for isDone := false; !isDone; {
		isDone = t.capture(listBlockLen)
	}
	t.release(t.frozen.len)
	for i := range t.dirty.len {
		t.owner.OnSaved(*t.dirty.at(i))
	}
	t.dirty = blockList[T]{}
}

func (t *Tracker[T]) saveIfFrozen(object *T, s *Stamp) {
	if *s == t.dirtySet.current-2 {
		t.owner.Save(object, t.dirtySet.batch)
		*s++
	}
}

func (t *Tracker[T]) freeze() (objectCount int) {
	t.dirty, t.frozen, t.captured, t.released = blockList[T]{}, t.dirty, 0, 0
	return t.frozen.len
}

func (t *Tracker[T]) capture(limit int) bool {
	if t.captured == t.frozen.len {
		return true
	}
	b := t.dirtySet.batch
	end, endSize := min(t.captured+limit, t.frozen.len), b.size+limit*bytesPerObject
	for t.captured < end && b.size < endSize {
		run := t.frozen.getRun(t.captured, min(end-t.captured, arena.PrefetcherCapacity))
		t.owner.Prefetch(run)
		for i := 0; i < len(run) && b.size < endSize; i++ {
			t.saveIfFrozen(run[i], t.owner.Stamp(run[i]))
			t.captured++
		}
	}
	return t.captured == t.frozen.len
}

func (t *Tracker[T]) release(limit int) bool {
	for end := min(t.released+limit, t.frozen.len); t.released < end; t.released++ {
		if object := *t.frozen.at(t.released); *t.owner.Stamp(object) != t.dirtySet.current {
			t.owner.OnSaved(object)
		}
	}
	if t.released == t.frozen.len {
		t.frozen, t.captured, t.released = blockList[T]{}, 0, 0
	}
	return t.frozen.len == 0
}
