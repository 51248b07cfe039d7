package feed

import (
	"errors"
	"slices"

	"tlcache/internal/state/tweets"
	"tlcache/internal/storage/rows"
	"tlcache/internal/storage/sets"
	"tlcache/timelinecache"
)

const (
	maxBatch       = 2048
	maxMerge       = 1 << 15
	overfetchScale = 1024 // the fixed-point scale of Reader.overfetch
	// maxExcludedEntries is the number of entries by hidden or muted authors that a scan may find in a
	// window, after its first batch, before the window is rebuilt without them.
	maxExcludedEntries = 16
)

// errWindowNeedsRebuild aborts a scan that has reached maxExcludedEntries.
var errWindowNeedsRebuild = errors.New("the window has too many entries by hidden or muted authors")

// A scan iterates over the visible entries of a timeline or a source within a span.
type scan struct {
	filters   Filters
	mutes     [2]sets.Set[uint64] // the timeline's and those of Filters.Mutes
	muting    bool
	filtering bool // a mute or a filter applies
	sawHidden bool // a source has returned a hidden entry

	remaining      timelinecache.Span // not yet scanned
	pushed, window timelinecache.Cursor
	sourceSpan     timelinecache.Span // left to merge from the sources, below the window
	mixed          bool               // the span has both pushed and followed entries
	batches        int
	excludedCount  int // see maxExcludedEntries
}

// seek starts a scan of span.
func (r *Reader) seek(span timelinecache.Span) {
	s, t := &r.scan, r.timeline
	s.remaining, s.batches, s.sawHidden, s.excludedCount = span, 0, false, 0
	s.pushed.Reset()
	s.window.Reset()
	if t == nil {
		s.sourceSpan = span
	} else {
		s.pushed.SeekPushed(r.feed.Cache, t, span)
		r.seekFollowed(span)
	}
	s.mixed = !s.pushed.IsDone() && t.HasFollows
}

func (r *Reader) seekFollowed(span timelinecache.Span) {
	s, w := &r.scan, r.window
	if s.sourceSpan = timelinecache.EmptySpan; w != nil {
		s.window.SeekWindow(r.feed.Cache, w, span)
	}
	if w == nil && r.timeline.HasFollows || w != nil && w.IsPartial() {
		s.sourceSpan = span
	}
}

// fill appends visible entries until dst has at least n or the span ends. After the deadline it
// returns ErrScanTimeout, but not before the first batch of a scan.
func (r *Reader) fill(dst []Entry, n int) ([]Entry, error) {
	s := &r.scan
	for len(dst) < n && !s.remaining.IsEmpty() {
		// If filters reject most entries, growing batches amortize the cost of each batch.
		batch := n - len(dst)
		if s.batches == 0 {
			batch += batch * r.overfetch / overfetchScale
		} else if batch <<= min(s.batches, 12); r.isPastDeadline() {
			return dst, ErrScanTimeout
		}
		s.batches++
		start, last := len(dst), s.remaining.Last()
		switch batch = min(batch, maxBatch); {
		case s.mixed:
			dst, last = r.nextMixed(dst, batch)
		case s.pushed.IsDone():
			dst, last = r.nextFollowed(dst, batch, last)
		default:
			if dst = s.pushed.Next(dst, batch); !s.pushed.IsDone() {
				last = dst[len(dst)-1].ID
			}
		}
		if s.excludedCount > 0 && s.excludedCount >= min(maxExcludedEntries, r.feed.Cache.Limit()/2) {
			return dst, errWindowNeedsRebuild
		}
		s.remaining = s.remaining.After(last)
		fetched := dst[start:]
		if r.logEnd != 0 {
			r.trackFetched(fetched)
		}
		if s.sawHidden || s.pushed.HasReturnedHidden() || s.window.HasReturnedHidden() {
			dst = dst[:start+keepUnhidden(fetched)]
		}
		r.updateOverfetch(len(fetched), len(dst)-start)
		if s.filtering {
			dst = dst[:start+r.keepMatching(dst[start:])]
		}
		r.AddWork(len(fetched))
	}
	return dst, nil
}

// nextMixed fetches up to n pushed and n followed entries, and appends their merge up to the id
// last, which both batches cover.
func (r *Reader) nextMixed(dst []Entry, n int) (_ []Entry, last uint64) {
	s := &r.scan
	known := s.remaining
	s.pushed.SeekPushed(r.feed.Cache, r.timeline, known)
	if r.pushed = s.pushed.Next(r.pushed[:0], n); !s.pushed.IsDone() {
		known = known.UpTo(r.pushed[len(r.pushed)-1].ID)
	}
	r.seekFollowed(known)
	r.followed, last = r.nextFollowed(r.followed[:0], n, known.Last())
	return appendUnion(dst, trimToSpan(r.pushed, known.UpTo(last)), r.followed, rankMask(known)), last
}

// nextFollowed appends the next batch of the sources' tweets, which covers the ids up to last. end is
// the last id of the span.
func (r *Reader) nextFollowed(dst []Entry, n int, end uint64) (_ []Entry, last uint64) {
	s, start := &r.scan, len(dst)
	if sourcesFirst := s.sourceSpan.OldestFirst || s.window.IsDone(); sourcesFirst && !s.sourceSpan.IsEmpty() {
		if r.window != nil {
			s.sourceSpan = r.feed.Cache.ClipToUncached(r.window, s.sourceSpan)
		}
		if !s.sourceSpan.IsEmpty() {
			return r.nextFromSources(dst, n)
		}
	}
	if dst = s.window.Next(dst, n); s.batches > 1 && !r.hasBuiltWindow && (s.muting || s.window.HasReturnedHidden()) {
		s.excludedCount += r.countExcluded(dst[start:])
	}
	if s.window.IsDone() && s.sourceSpan.IsEmpty() {
		return dst, end
	}
	return dst, dst[len(dst)-1].ID
}

// countExcluded counts the entries of the window that a rebuild would omit.
func (r *Reader) countExcluded(entries []Entry) (count int) {
	rows.Gather(len(entries), func(i int) {
		if e := &entries[i]; r.scan.mutes[0].Has(e.Author) || e.IsHidden() && r.feed.tweets.UserStatus(e.Author) != tweets.Visible {
			count++
		}
	})
	return count
}

func (r *Reader) nextFromSources(dst []Entry, n int) (_ []Entry, last uint64) {
	f, s, start := r.feed, &r.scan, len(dst)
	if r.timeline != nil && s.batches > 1 { // each merge visits every source, so a long scan uses large batches
		n = max(n, min(f.graph.Follows(r.timeline.Number).Len(), maxMerge))
	}
	r.setListingFilter(&s.filters, s.mutes)
	dst, last = r.mergeSources(dst, s.sourceSpan, n)
	s.sourceSpan = s.sourceSpan.After(last)
	if len(dst)-start > maxBatch {
		f.rows.RequireReadView()
	}
	rows.Gather(len(dst)-start, func(i int) {
		e := &dst[start+i]
		f.Cache.EvaluateVisibility(e)
		s.sawHidden = s.sawHidden || e.IsHidden()
	})
	return dst, last
}

// updateOverfetch updates the moving average of the extra fraction of entries that a first batch
// needs to make up for hidden ones. A second batch would incur its cache misses serially.
func (r *Reader) updateOverfetch(fetched, kept int) {
	needed := 0
	if kept < fetched {
		needed = min((fetched-kept)*overfetchScale*4/3/max(kept, 1), overfetchScale)
	}
	r.overfetch = (7*r.overfetch + needed) / 8
}

// keepUnhidden moves the entries that are not hidden to the front, and returns their count. It
// compiles without a data-dependent branch.
func keepUnhidden(entries []Entry) (kept int) {
	for i := range entries {
		step := 1
		if entries[i].IsHidden() {
			step = 0
		}
		entries[kept] = entries[i]
		kept += step
	}
	return kept
}

// keepMatching moves the entries that pass the filters and mutes to the front, and returns their count.
func (r *Reader) keepMatching(entries []Entry) (kept int) {
	s := &r.scan
	for i := range entries {
		if e := &entries[i]; s.filters.matches(e.Flags, e.RetweetOf != 0) {
			if kept != i {
				entries[kept] = *e
			}
			kept++
		}
	}
	if s.muting {
		return r.keepUnmuted(entries[:kept])
	}
	return kept
}

// keepUnmuted moves the entries that pass the mutes to the front, and returns their count.
func (r *Reader) keepUnmuted(entries []Entry) (kept int) {
	f, m, mutes := r.feed, &r.merger, &r.scan.mutes
	var ids [rows.MaxBatchLookups]uint64
	for group := range slices.Chunk(entries, rows.MaxBatchLookups) {
		for i := range group {
			ids[i] = shownID(&group[i])
		}
		f.tweets.PrefetchHeaders(&m.lookups, ids[:len(group)]) // isMuted reads them
		m.try(func() {
			rows.Gather(len(group), func(i int) {
				if e := &group[i]; !f.isMuted(mutes[0], e) && !f.isMuted(mutes[1], e) {
					entries[kept] = *e
					kept++
				}
			})
		})
		r.AddWork(len(group) * workPerLookup)
	}
	if m.miss != nil {
		panic(m.takeMiss())
	}
	return kept
}
