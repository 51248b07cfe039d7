package timelinecache

import (
	"math"
	"math/rand/v2"
)

// A Window caches the newest tweets that reach a timeline through its follows. It
// contains every such tweet in the span that [Cache.ClipToUncached] removes, except
// posts after SyncedAt. It may lack the tweets of authors whom the timeline does not
// show. It occupies one cache line, and three of four deliveries access no other.
type Window struct {
	ring ring
	// SyncedAt is a log position: the window reflects every post up to it.
	SyncedAt uint64
	// boundedUpTo is an id above which no follow's id bound excludes a tweet.
	boundedUpTo uint64
	// staged buffers the newest references, which are appended to ring together.
	staged      [3]ref
	stagedCount uint8
	stageLimit  uint8 // initially staggered, so that one post does not grow every ring
	flags       windowFlags
	// CheckedAuthors holds the authors whose posts get the check of [Cache.SetExclusionCheck], so
	// that a hidden or muted author who keeps posting does not fill the window.
	CheckedAuthors AuthorFilter
}

type windowFlags uint8

const (
	isPartial windowFlags = 1 << iota // older tweets may exist
	isChanged                         // modified since the timeline's hot replies were validated
	// hasFloor means that the oldest reference of the ring is not a tweet. Its id is the largest
	// that the window does not cover. It implies isPartial.
	hasFloor
	omitsGroupTweets // see WindowContents.OmitsGroupTweets
)

// An AuthorFilter is an approximate set of authors, with no false negatives. The zero value is empty.
type AuthorFilter uint8

// AuthorFilterBits is the number of bits of an AuthorFilter.
const AuthorFilterBits = 8

// HashAuthor returns the index of the bit that represents author in an AuthorFilter.
func HashAuthor(author uint64) int { return int(author * 0x9e3779b97f4a7c15 >> 61) }

// MayContain reports whether author may be in f.
func (f AuthorFilter) MayContain(author uint64) bool { return f != 0 && f>>HashAuthor(author)&1 != 0 }

// WindowContents is the initial state of a window.
type WindowContents struct {
	// OldestFirst holds the newest tweets, at most Limit.
	OldestFirst []Entry
	// CompleteFrom is the smallest id that OldestFirst covers. It is ignored if OldestFirst has
	// Limit tweets.
	CompleteFrom   uint64
	SyncedAt       uint64
	BoundedUpTo    uint64
	CheckedAuthors AuthorFilter
	// OmitsGroupTweets indicates that OldestFirst lacks a tweet that a hidden author posted to a group.
	OmitsGroupTweets bool
}

// Window returns the window of t, or nil. The pointer is valid until a window is
// added to or removed from the partition.
func (p *Partition) Window(t *Timeline) *Window {
	if !t.hasWindow {
		return nil
	}
	return p.windows.find(t.Number)
}

// SetWindow replaces the window of t.
func (p *Partition) SetWindow(t *Timeline, contents WindowContents) {
	p.DropWindow(t)
	w := p.windows.add(p.cache.arena, t.Number)
	w.SyncedAt, w.boundedUpTo, w.CheckedAuthors = contents.SyncedAt, contents.BoundedUpTo, contents.CheckedAuthors
	w.stageLimit = uint8(t.Number / 64 % uint32(len(w.staged)+1))
	if contents.OmitsGroupTweets {
		w.flags = omitsGroupTweets
	}
	entries := contents.OldestFirst
	if len(entries) >= p.cache.limit {
		w.flags |= isPartial
	} else if contents.CompleteFrom > 0 {
		w.flags |= isPartial | hasFloor
		entries = append([]Entry{{ID: contents.CompleteFrom - 1}}, entries...)
	}
	n := len(entries)
	p.fillRing(&w.ring, entries, min(rand.IntN(n+1), max(p.cache.limit-n, 0))) // random spare capacity, as after growth
	p.stats.Rebuilds++
	t.hasWindow = true
}

// ReserveWindow gives t an empty window that receives the deliveries of posts after position,
// while the earlier ones are merged without the lock. It cannot be read until CompleteWindow.
func (p *Partition) ReserveWindow(t *Timeline, position uint64) {
	w := p.windows.add(p.cache.arena, t.Number)
	w.SyncedAt, w.boundedUpTo = position, math.MaxUint64
	t.hasWindow, t.reserved = true, true
}

// IsWindowReserved reports whether the window of t awaits [Partition.CompleteWindow].
func (t *Timeline) IsWindowReserved() bool { return t.reserved }

// CompleteWindow adds contents, as of the position of ReserveWindow, to the window of t. It ignores
// contents.SyncedAt.
func (p *Partition) CompleteWindow(t *Timeline, contents WindowContents) {
	reserved, entries := p.Window(t), p.cache.entries.view()
	delivered := make([]Entry, p.cache.flushStaged(reserved).len)
	for i := range delivered {
		delivered[i] = entries.at(reserved.ring.at(i)).withoutVisibility()
	}
	partialFlag := reserved.flags & isPartial
	contents.SyncedAt = reserved.SyncedAt
	p.SetWindow(t, contents)
	w := p.Window(t)
	for _, e := range delivered {
		p.PullIntoWindow(w, e)
	}
	w.flags |= partialFlag
}

// DropWindow frees the window of t and invalidates its hot replies.
func (p *Partition) DropWindow(t *Timeline) {
	t.changed = true
	if w := p.Window(t); w != nil {
		p.stats.Entries -= int64(min(w.len(), p.cache.limit))
		w.ring.free(p.cache.arena)
		p.windows.remove(p.cache.arena, t.Number)
		t.hasWindow, t.reserved = false, false
	}
}

// IsPartial reports whether there may be tweets older than the window's oldest.
func (w *Window) IsPartial() bool { return w.flags&isPartial != 0 }

// OmitsGroupTweets returns the WindowContents.OmitsGroupTweets that w was built with.
func (w *Window) OmitsGroupTweets() bool { return w.flags&omitsGroupTweets != 0 }

// ClipToUncached returns the part of span that w, which must be partial, does not cover.
func (c *Cache) ClipToUncached(w *Window, span Span) Span {
	oldest := c.entries.view().at(c.flushStaged(w).at(0)).ID
	if w.flags&hasFloor == 0 {
		return span.Below(oldest)
	}
	span.Max = min(span.Max, oldest)
	return span
}

// NeedsReachCheck reports whether p might not reach the window's timeline even though the
// timeline follows its source, so that the caller has to check.
func (w *Window) NeedsReachCheck(p *Post) bool { return p.Conditional || p.Entry.ID <= w.boundedUpTo }

// PullIntoWindow inserts e, a tweet that reaches the timeline, into w unless w contains it.
func (p *Partition) PullIntoWindow(w *Window, e Entry) { p.insert(w, p.cache.entries.intern(e), e.ID) }

func (p *Partition) insert(w *Window, entry ref, id uint64) bool {
	c := p.cache
	if id <= w.ring.newest {
		i, found := c.flushStaged(w).search(c, id)
		if w.flags |= isChanged; found { // id may be that of the floor, which hot replies extend past
			return false
		}
		if i == 0 && (w.len() >= c.limit || w.IsPartial()) {
			w.flags |= isPartial
			return false
		}
		p.countInsertion(w)
		w.ring.insert(c.arena, i, entry, id, c.limit)
		return true
	}
	if p.countInsertion(w); w.canStage() {
		w.stage(entry, id)
		return true
	}
	batch := [...]ref{w.staged[0], w.staged[1], w.staged[2], entry}
	batch[w.stagedCount] = entry
	w.ring.append(c.arena, batch[:w.stagedCount+1], c.limit)
	w.stagedCount, w.stageLimit, w.ring.newest = 0, uint8(len(w.staged)), id
	return true
}

// countInsertion updates w's flags and the entry count before each insertion.
func (p *Partition) countInsertion(w *Window) {
	if w.flags |= isChanged; w.len() >= p.cache.limit {
		w.flags = w.flags&^hasFloor | isPartial // the insertion drops the oldest reference
	} else {
		p.stats.Entries++
	}
}

func (w *Window) stage(entry ref, id uint64) {
	w.staged[w.stagedCount], w.ring.newest = entry, id
	w.stagedCount++
}

func (w *Window) len() int       { return int(w.ring.len) + int(w.stagedCount) }
func (w *Window) canStage() bool { return w.stagedCount < w.stageLimit }

// flushStaged appends the staged references of w to its ring and returns the ring.
func (c *Cache) flushStaged(w *Window) *ring {
	if w.stagedCount > 0 {
		w.ring.append(c.arena, w.staged[:w.stagedCount], c.limit)
		w.stagedCount = 0
	}
	return &w.ring
}
