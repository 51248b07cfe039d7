package timelinecache

import (
	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/checkpoint"
)

// A Timeline is one timeline in memory, followed there by its key. The cache's
// caller maintains the exported fields other than Number.
type Timeline struct {
	pushed ring

	// ExpiresAt is in Unix milliseconds, or 0 for never.
	ExpiresAt int64
	// SavedBelow is the id below which the pushed ring is identical on disk.
	SavedBelow uint64
	Number     uint32
	Stamp      checkpoint.Stamp

	readAt   uint32 // Unix second of the latest read
	reads    uint32 // reads in that second
	keyBytes uint16

	HasFollows, HasMutes bool
	// Pin keeps the timeline resident while Cache.IsPinActive is true for it.
	Pin uint8

	resident  bool // false after eviction, while unsaved pushes keep it in memory
	unlinked  bool
	hasWindow bool
	reserved  bool // the window is incomplete; see Partition.ReserveWindow
	used      bool // CLOCK reference bit: used since the last eviction sweep
	hot       bool
	changed   bool // modified since its hot replies were validated
}

// Key returns the timeline's key.
func (t *Timeline) Key() []byte { return arena.Tail(t, int(t.keyBytes)) }

// PushedLen returns the number of pushed entries.
func (t *Timeline) PushedLen() int { return int(t.pushed.len) }

// IsResident returns false from [Partition.Evict] until the next [Partition.MarkUsed].
func (t *Timeline) IsResident() bool { return t.resident }

// IsUnlinked reports whether t has been removed from the cache.
func (t *Timeline) IsUnlinked() bool { return t.unlinked }

// MarkUsed sets the reference bit of t and counts it as resident.
func (p *Partition) MarkUsed(t *Timeline) {
	t.used = true
	if !t.resident {
		t.resident = true
		p.stats.Timelines++
	}
}

// Evict drops the window and hot replies of t, and stops counting it as
// resident. Its pushed entries remain until Unlink.
func (p *Partition) Evict(t *Timeline) (wasResident bool) {
	p.DropWindow(t)
	p.demoteFromHot(t)
	if wasResident = t.resident; wasResident {
		t.resident = false
		p.stats.Timelines--
	}
	return wasResident
}

// CanPush reports whether Push would store an entry with id: the pushed ring does
// not contain id and, if it is full, contains an older id.
func (c *Cache) CanPush(t *Timeline, id uint64) bool {
	i, found := t.pushed.search(c, id)
	return !found && (i > 0 || t.PushedLen() < c.limit)
}

// Push adds e to the pushed ring of t. [Cache.CanPush] must be true for e.ID.
func (p *Partition) Push(t *Timeline, e Entry) PushUndo {
	c, undo := p.cache, PushUndo{id: e.ID}
	if undo.didTrim = t.PushedLen() >= c.limit; undo.didTrim {
		undo.trimmed = t.pushed.at(0)
	}
	i, _ := t.pushed.search(c, e.ID)
	if !t.pushed.insert(c.arena, i, c.entries.intern(e), e.ID, c.limit) {
		p.stats.Entries++
	}
	t.changed = true
	return undo
}

// CountPushedBetween counts the pushed entries with ids in [from, below).
func (c *Cache) CountPushedBetween(t *Timeline, from, below uint64) int {
	first, _ := t.pushed.search(c, from)
	end, _ := t.pushed.search(c, below)
	return end - first
}

// HasPushed reports whether the pushed ring of t contains id.
func (c *Cache) HasPushed(t *Timeline, id uint64) bool {
	_, found := t.pushed.search(c, id)
	return found
}

// Remove deletes id from the pushed ring of t, which must contain it, and returns its entry.
func (p *Partition) Remove(t *Timeline, id uint64) Entry {
	i, _ := t.pushed.search(p.cache, id)
	removed := p.cache.entries.view().at(t.pushed.at(i)).withoutVisibility()
	t.pushed.remove(p.cache.entries.view(), i)
	p.stats.Entries--
	t.changed = true
	return removed
}

// AppendPushed appends to dst the pushed entries with ids >= from, oldest first
// and without visibility. It also returns the ring's oldest id. The ring must not
// be empty.
func (c *Cache) AppendPushed(dst []Entry, t *Timeline, from uint64) (_ []Entry, oldest uint64) {
	entries := c.entries.view()
	first, _ := t.pushed.search(c, from)
	for i := first; i < t.PushedLen(); i++ {
		dst = append(dst, entries.at(t.pushed.at(i)).withoutVisibility())
	}
	return dst, entries.at(t.pushed.at(0)).ID
}
