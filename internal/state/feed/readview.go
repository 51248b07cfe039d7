package feed

import (
	"math"
	"slices"
	"sync"

	"tlcache/internal/storage/rows"
	"tlcache/timelinecache"
)

// A ReadView extends a rows.ReadView to the pushed entries of the timelines that it watches. A Feed
// that reads from it has a private cache of timelines, and returns the windows that it builds to
// the live cache.
type ReadView struct {
	live    *Feed
	rows    *rows.ReadView
	watches map[string]*watch
}

// A watch is one timeline in one ReadView. The engine's lock guards it.
type watch struct {
	key []byte
	// pushed is the patch of the pushed entries, once the view has read them or a writer has changed them.
	pushed []byte
	// ownsWindow indicates that this view reserved the timeline's window.
	ownsWindow bool
}

// A watchTable holds the watches of all open views.
type watchTable struct {
	mu    sync.Mutex // orders changes under the shared lock
	byKey map[string][]*watch
}

// OpenReadView returns the view that extends rowView. The caller must hold the engine's lock.
func (f *Feed) OpenReadView(rowView *rows.ReadView) *ReadView {
	return &ReadView{live: f, rows: rowView, watches: map[string]*watch{}}
}

// Watch allows v to read the timeline of key. The caller must hold the engine's lock, and no write
// may have been applied since v was opened.
func (v *ReadView) Watch(key []byte) {
	if v.watches[string(key)] != nil {
		return
	}
	f, w := v.live, &watch{key: slices.Clone(key)}
	v.watches[string(key)] = w
	f.watches.mu.Lock()
	defer f.watches.mu.Unlock()
	p := f.Cache.Partition(key)
	p.Lock()
	defer p.Unlock()
	if t := p.Find(key); t != nil && t.HasFollows && p.Window(t) == nil {
		p.ReserveWindow(t, f.backlog.latestPosition())
		for _, other := range f.watches.byKey[string(key)] {
			other.ownsWindow = false // a writer has dropped its reservation
		}
		w.ownsWindow = true
	}
	if f.watches.byKey == nil {
		f.watches.byKey = map[string][]*watch{}
	}
	f.watches.byKey[string(key)] = append(f.watches.byKey[string(key)], w)
}

// Close closes v. The caller must hold the engine's lock.
func (v *ReadView) Close() {
	table := &v.live.watches
	for key, w := range v.watches {
		v.settleReservation(w, func(p *timelinecache.Partition, t *timelinecache.Timeline) { p.DropWindow(t) })
		table.mu.Lock()
		if table.byKey[key] = slices.DeleteFunc(table.byKey[key], func(other *watch) bool { return other == w }); len(table.byKey[key]) == 0 {
			delete(table.byKey, key)
		}
		table.mu.Unlock()
	}
}

// settleReservation calls settle with the live timeline of w, if w still has its window reserved.
func (v *ReadView) settleReservation(w *watch, settle func(*timelinecache.Partition, *timelinecache.Timeline)) {
	v.live.watches.mu.Lock()
	defer v.live.watches.mu.Unlock()
	if !w.ownsWindow {
		return
	}
	w.ownsWindow = false
	p := v.live.Cache.Partition(w.key)
	p.Lock()
	defer p.Unlock()
	if t := p.Find(w.key); t != nil && t.IsWindowReserved() {
		settle(p, t)
	}
}

// Bind makes f, which was opened on the rows of v, read pushed entries from v.
func (v *ReadView) Bind(f *Feed) { f.view = v }

// ownsWindow reports whether v has reserved the live window of key.
func (v *ReadView) ownsWindow(key []byte) bool {
	v.live.watches.mu.Lock()
	defer v.live.watches.mu.Unlock()
	return v.watches[string(key)].ownsWindow
}

// publishWindow completes the live window of key with contents, which was built from v.
func (v *ReadView) publishWindow(key []byte, contents timelinecache.WindowContents) {
	v.rows.RunLocked(func() {
		v.settleReservation(v.watches[string(key)], func(p *timelinecache.Partition, t *timelinecache.Timeline) {
			p.CompleteWindow(t, contents)
			v.live.recent.recordRebuild(key)
		})
	})
}

// readPushed returns the patch of the pushed entries of key, whose number in v is number.
func (v *ReadView) readPushed(key []byte, number uint32) []byte {
	f, w := v.live, v.watches[string(key)]
	// A resident timeline is copied in chunks. Any change to it between two chunks sets w.pushed.
	var copied, chunk []Entry
	for isComplete := false; !isComplete; copied = append(copied, chunk...) {
		value := v.rows.ReadValue(func() ([]byte, *rows.Miss) {
			if chunk = nil; w.pushed != nil {
				return w.pushed, nil
			}
			p := f.Cache.Partition(key)
			p.Lock()
			defer p.Unlock()
			t := p.Find(key)
			if t == nil {
				return nil, f.newPushedMiss(key, number)
			}
			chunk = f.Cache.CopyPushed(t, len(copied), pushedChunkEntries)
			isComplete = len(copied)+len(chunk) == t.PushedLen()
			return nil, nil
		})
		if chunk == nil {
			return v.keepPushed(w, value)
		}
	}
	return v.keepPushed(w, encodeFullPatch(copied))
}

// pushedChunkEntries is the number of pushed entries that a view copies in one critical section.
const pushedChunkEntries = 8192

// keepPushed stores value in w, so that no writer has to copy the pushed entries, and returns it.
func (v *ReadView) keepPushed(w *watch, value []byte) []byte {
	v.rows.RunLocked(func() {
		if w.pushed == nil {
			w.pushed = value
		}
	})
	return value
}

// isWatched reports whether a view may read the pushed entries of key. It requires the exclusive lock.
func (f *Feed) isWatched(key []byte) bool {
	return len(f.watches.byKey) > 0 && f.watches.byKey[string(key)] != nil
}

// preservePushed saves the pushed entries of t, which are about to change, for the views that watch it.
func (f *Feed) preservePushed(t *timelinecache.Timeline) {
	if len(f.watches.byKey) == 0 {
		return
	}
	for _, w := range f.watches.byKey[string(t.Key())] {
		if w.pushed == nil {
			w.pushed = encodeFullPatch(f.Cache.CopyPushed(t, 0, t.PushedLen()))
		}
	}
}

// encodeFullPatch returns the patch that holds exactly entries, which are oldest first.
func encodeFullPatch(entries []Entry) []byte {
	value := make([]byte, patchHeaderBytes+len(entries)*timelinecache.EncodedEntryBytes)
	patch{capCount: math.MaxUint32}.appendHeader(value[:0])
	timelinecache.EncodeEntries(value[patchHeaderBytes:], entries)
	return value
}
