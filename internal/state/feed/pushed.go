package feed

import (
	"fmt"
	"math"
	"slices"

	"tlcache/durable/store"
	"tlcache/internal/state/keyspace"
	"tlcache/internal/state/settings"
	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/checkpoint"
	"tlcache/internal/storage/rows"
	"tlcache/timelinecache"
)

// SetCap sets the number of pushed entries that a timeline keeps. A timeline on disk is trimmed
// when it is loaded, to the lowest cap since it was saved, so the result does not depend on which
// timelines were resident.
func (f *Feed) SetCap(limit int) {
	caps := append(slices.Clip(f.caps), uint32(limit))
	stored := make([]byte, 4*len(caps))
	copy(arena.View[uint32](stored), caps)
	f.rows.Meta().Put(rows.TimelineCaps.Key(), stored)
	f.DisableRollback()
	f.caps = caps
	f.Cache.SetLimit(limit)
}

// HasCap reports whether a cap is stored and equals limit.
func (f *Feed) HasCap(limit int) bool { return len(f.caps) > 0 && f.Cache.Limit() == limit }

func (f *Feed) loadCaps() (current int) {
	f.caps = slices.Clone(arena.View[uint32](f.rows.Meta().Get(rows.TimelineCaps.Key())))
	if len(f.caps) == 0 {
		return settings.Default().TimelineCap
	}
	return int(f.caps[len(f.caps)-1])
}

// markPushedDirty must be called before the pushed entry of t with id is added or removed.
func (f *Feed) markPushedDirty(t *timelinecache.Timeline, id uint64) {
	f.preservePushed(t)
	f.markDirty(t, patchHeaderBytes+timelinecache.EncodedEntryBytes)
	if id < t.SavedBelow { // the next patch rewrites all entries from id up
		f.rows.DirtySet.DirtyBytes += int64(f.Cache.CountPushedBetween(t, id, t.SavedBelow) * timelinecache.EncodedEntryBytes)
		t.SavedBelow = id
	}
}

func markSaved(t *timelinecache.Timeline) {
	if t.SavedBelow = 0; t.PushedLen() > 0 {
		t.SavedBelow = math.MaxUint64
	}
}

// ReadSavedPushed returns a timeline's pushed entries as of the last checkpoint,
// oldest first, without making it resident.
func (f *Feed) ReadSavedPushed(number uint32) (entries []Entry) {
	f.rows.ReadFromDisk(rows.Pushed, rows.EncodeKey(uint64(number)), func(value []byte) { entries = f.decodePushed(value, number) })
	return entries
}

// decodePushed returns the entries in value, the row of the timeline with number.
func (f *Feed) decodePushed(value []byte, number uint32) []Entry {
	if len(value) == 0 {
		return nil
	}
	p, err := parsePatch(value)
	if err != nil {
		f.rows.ReportFailure(fmt.Errorf("pushed entries of timeline %d: %w", number, err))
		return nil
	}
	count := p.len()
	for _, limit := range f.caps[min(int(p.capCount), len(f.caps)):] {
		count = min(count, int(limit))
	}
	entries := make([]Entry, count)
	for i := range entries {
		entries[i] = timelinecache.DecodeEntry(p.encoded[(p.len()-count+i)*timelinecache.EncodedEntryBytes:])
	}
	return entries
}

// newPushedMiss returns the miss that makes the timeline of key resident.
func (f *Feed) newPushedMiss(borrowedKey []byte, number uint32) *rows.Miss {
	key := slices.Clone(borrowedKey)
	return f.rows.NewMiss(rows.Pushed, rows.EncodeKey(uint64(number)), func(value []byte, pin rows.Pin) {
		k, exists := f.keys.FindResident(key)
		if !exists || k.Number != number || k.Value.Parts&keyspace.Pushed == 0 {
			return
		}
		p := f.Cache.Partition(key)
		p.Lock()
		defer p.Unlock()
		if p.Find(key) == nil { // any change to its entries since the miss would have made it resident
			f.addTimeline(p, key, k, f.decodePushed(value, number)).Pin = uint8(pin)
		}
	})
}

// pushedSaver adapts a Feed to the checkpoint tracker, to save pushed entries.
type pushedSaver Feed

func (*pushedSaver) Stamp(t *timelinecache.Timeline) *checkpoint.Stamp { return &t.Stamp }

func (*pushedSaver) Prefetch(timelines []*timelinecache.Timeline) {
	timelinecache.PrefetchPushed(timelines)
}

func (f *pushedSaver) Save(t *timelinecache.Timeline, b *checkpoint.Batch) {
	defer markSaved(t)
	key := rows.AppendDiskKey(make([]byte, 0, 9), rows.Pushed, rows.EncodeKey(uint64(t.Number)))
	if t.PushedLen() == 0 {
		b.Add(store.Delete, key, 0)
		return
	}
	p, op := patch{keepBelow: t.SavedBelow, capCount: uint32(len(f.caps))}, store.Merge
	if f.scratch, p.keepFrom = f.Cache.AppendPushed(f.scratch[:0], t, t.SavedBelow); p.keepFrom >= p.keepBelow {
		op = store.Set
	}
	value := b.Add(op, key, patchHeaderBytes+len(f.scratch)*timelinecache.EncodedEntryBytes)
	p.appendHeader(value[:0])
	timelinecache.EncodeEntries(value[patchHeaderBytes:], f.scratch)
}

func (f *pushedSaver) OnSaved(t *timelinecache.Timeline) {
	if t.IsResident() {
		return
	}
	if !t.IsUnlinked() {
		f.Cache.PartitionOf(t).Unlink(t)
	}
	f.Cache.Free(t)
}
