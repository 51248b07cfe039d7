package feed

import (
	"math"
	"slices"

	"tlcache/internal/state/graph"
	"tlcache/internal/state/tweets"
	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/rows"
	"tlcache/internal/storage/sets"
	"tlcache/timelinecache"
)

// maxLockedSources is the most sources that a merge attempts under the engine's lock.
const maxLockedSources = 8192

// A merger does a k-way merge of the tweets of many sources. Its buffers are reused between merges.
type merger struct {
	// span is the ids that the merge covers. It shrinks when enough tweets are found, and when a
	// cursor reaches skipLimit.
	span      timelinecache.Span
	filter    listingFilter
	skipLimit int
	// miss collects the rows that the merge lacks. Its result is then discarded.
	miss         *rows.Miss
	largestBound uint64 // the largest FollowBounds.Since

	cursors []sourceCursor
	heap    []heapItem
	group   []Entry
	merged  []Entry

	lookups    rows.LookupBatch
	lists      []sets.Set[tweets.Listing]
	prefetcher arena.Prefetcher
}

// A sourceCursor iterates over one source's tweets within a span.
type sourceCursor struct {
	listings sets.Set[tweets.Listing]
	run      []tweets.Listing // the unread part of one leaf, in id order
	span     timelinecache.Span
	source   uint32
	// generatedOnly skips the tweets whose ids were not generated.
	generatedOnly bool
	leafCount     uint8 // leaves read, saturating
	skipState
}

// A heapItem refers to a cursor in the min-heap, which is ordered by rank.
type heapItem struct {
	rank   uint64
	cursor int
}

// rankMask returns the mask for which id^mask ascends in the direction of span.
func rankMask(span timelinecache.Span) uint64 {
	if span.OldestFirst {
		return 0
	}
	return math.MaxUint64
}

// mergeSources appends to dst up to n tweets of the open source, or of the open timeline's sources,
// that pass r.merger.filter. Those are all such tweets from the start of span to the id last. A
// merge always covers at least one id, and a deadline only makes it cover fewer.
func (r *Reader) mergeSources(dst []Entry, span timelinecache.Span, n int) (_ []Entry, last uint64) {
	m, start := &r.merger, len(dst)
	r.hasMerged, m.span = true, span
	if r.checkClock(); r.timeline == nil {
		m.add(sourceCursor{listings: r.listings, span: span, source: r.source})
		dst = r.drain(dst, n)
	} else {
		dst = r.mergeFollowed(dst, n)
	}
	if m.miss != nil {
		panic(m.takeMiss())
	}
	if len(dst)-start < n && m.span != span { // a cursor has reached skipLimit
		m.skipLimit = min(m.skipLimit*skipLimitGrowth, maxSkipLimit)
	}
	return dst, m.span.Last()
}

// mergeFollowed merges one leaf of the follow set at a time, which bounds its memory.
func (r *Reader) mergeFollowed(dst []Entry, n int) []Entry {
	m, start := &r.merger, len(dst)
	m.filter.follower = r.getFollower()
	follows := m.filter.follower.sources
	if follows.Len() > maxLockedSources {
		r.feed.rows.RequireReadView()
	} else {
		follows.LoadLeaves(0, maxLockedSources, true)
	}
	for sources := range follows.LeavesInRange(0, math.MaxUint32) {
		for group := range slices.Chunk(sources, rows.MaxBatchLookups) {
			m.try(func() { r.addFollows(group, min(n/follows.Len()+2, 8)) })
			r.AddWork(len(group) * workPerLookup)
		}
		switch {
		case m.miss != nil:
			m.discardCursors()
		case len(dst) == start:
			dst = r.drain(dst, n)
		default:
			m.group = r.drain(m.group[:0], n)
			m.merged = appendUnion(m.merged[:0], trimToSpan(dst[start:], m.span), m.group, rankMask(m.span))
			if dst = append(dst[:start], m.merged[:min(n, len(m.merged))]...); len(dst)-start == n {
				m.span = m.span.UpTo(dst[len(dst)-1].ID)
			}
		}
	}
	return dst
}

// trimToSpan removes the entries at the end of entries that are not in span.
func trimToSpan(entries []Entry, span timelinecache.Span) []Entry {
	for len(entries) > 0 && !span.Contains(entries[len(entries)-1].ID) {
		entries = entries[:len(entries)-1]
	}
	return entries
}

// addFollows adds up to rows.MaxBatchLookups followed sources to the next drain, and prefetches the
// newest prefetchCount listings of each.
func (r *Reader) addFollows(sources []uint32, prefetchCount int) {
	m := &r.merger
	m.lists = r.feed.tweets.GetListings(&m.lookups, m.lists[:0], sources)
	for _, list := range m.lists {
		list.AddPrefetchEnd(&m.prefetcher, prefetchCount)
	}
	m.prefetcher.Prefetch()
	rows.Gather(len(sources), func(i int) {
		r.addFollow(sourceCursor{listings: m.lists[i], span: m.span, source: sources[i]}, m.filter.follower.bounds.Get(sources[i]))
	})
}

// addFollow adds to the next drain the listings of c that are within bounds.
func (r *Reader) addFollow(c sourceCursor, bounds graph.FollowBounds) {
	m, span := &r.merger, c.span
	if !bounds.Bounded {
		m.add(c)
		return
	}
	m.largestBound, c.span = max(m.largestBound, bounds.Since), span.Above(bounds.Since)
	m.add(c)
	if last := min(bounds.Since, r.feed.tweets.LastGeneratedID()); last > bounds.GeneratedSince {
		c.span, c.generatedOnly = span.Above(bounds.GeneratedSince), true
		c.span.Max = min(c.span.Max, last)
		m.add(c)
	}
}

// add appends c to m.cursors and m.heap, unless c.span has no listing.
func (m *merger) add(c sourceCursor) {
	if c.run = loadLeaf(c.listings, c.span); c.run != nil {
		m.heap = append(m.heap, heapItem{c.current().ID ^ rankMask(c.span), len(m.cursors)})
		m.cursors = append(m.cursors, c)
	}
}

// drain appends to dst the first n tweets of the added cursors that pass the filter, without
// duplicate ids, and discards the cursors.
func (r *Reader) drain(dst []Entry, n int) []Entry {
	m, start := &r.merger, len(dst)
	mask, isFiltering := rankMask(m.span), m.filter.isActive
	for heapify(m.heap); len(m.heap) > 0 && m.heap[0].rank <= m.span.Last()^mask; {
		top, heapLen := m.heap[0], len(m.heap)
		c := &m.cursors[top.cursor]
		l, hasNext := c.current(), false
		if (isFiltering || c.generatedOnly || l.Kind == tweets.ReplyToOther) && !c.isAccepted {
			c.isAccepted = r.skipRejected(c)
			hasNext = c.isAccepted
		} else {
			if len(dst) == start || dst[len(dst)-1].ID != l.ID {
				if dst = append(dst, entryOf(l)); len(dst)-start == n {
					m.span = m.span.UpTo(l.ID)
					break
				}
			}
			c.isAccepted = false
			hasNext = m.advance(c)
		}
		if hasNext {
			if rank := c.current().ID ^ mask; rank != top.rank {
				siftDown(m.heap, 0, heapItem{rank, top.cursor})
			}
			continue
		}
		end := len(m.heap) - 1
		if m.heap[0], m.heap = m.heap[end], m.heap[:end]; end >= heapLen { // skipRejected has added cursors
			heapify(m.heap)
		} else if end > 0 {
			siftDown(m.heap, 0, m.heap[0])
		}
	}
	m.discardCursors()
	r.AddWork(len(dst) - start)
	return dst
}

// try calls lookup. If that is aborted, it adds the rows to m.miss and returns false.
func (m *merger) try(lookup func()) (isComplete bool) {
	miss := rows.Try(lookup)
	m.miss = m.miss.Merge(miss)
	return miss == nil
}

func (m *merger) takeMiss() (miss *rows.Miss) {
	miss, m.miss = m.miss, nil
	return miss
}

func (m *merger) discardCursors() {
	clear(m.cursors)
	m.cursors, m.heap = m.cursors[:0], m.heap[:0]
}

func heapify(heap []heapItem) {
	for i := len(heap)/2 - 1; i >= 0; i-- {
		siftDown(heap, i, heap[i])
	}
}

// siftDown inserts h into the subtree of heap rooted at index i.
func siftDown(heap []heapItem, i int, h heapItem) {
	for child := 2*i + 1; child < len(heap); child = 2*i + 1 {
		var right int // set without a branch, which would be unpredictable
		if child+1 < len(heap) && heap[child+1].rank < heap[child].rank {
			right = 1
		}
		if child += right; h.rank <= heap[child].rank {
			break
		}
		heap[i], i = heap[child], child
	}
	heap[i] = h
}

func (c *sourceCursor) current() *tweets.Listing {
	if c.span.OldestFirst {
		return &c.run[0]
	}
	return &c.run[len(c.run)-1]
}

// advance moves c to its next listing, and reports whether there is one.
func (m *merger) advance(c *sourceCursor) bool {
	switch {
	case len(c.run) == 1:
		return m.advanceLeaf(c)
	case c.span.OldestFirst:
		c.run = c.run[1:]
	default:
		c.run = c.run[:len(c.run)-1]
	}
	return c.span.Contains(c.current().ID)
}

// advanceLeaf moves c to its next leaf. If that is not resident, it also requests as many leaves as c
// has read, so that a long run of cold leaves needs few load rounds.
func (m *merger) advanceLeaf(c *sourceCursor) bool {
	c.span, c.run, c.leafCount = c.span.After(c.run[0].ID), nil, min(c.leafCount, math.MaxUint8-1)+1
	if c.listings.SingleLeafItems() == nil && !m.try(func() { c.run = loadLeaf(c.listings, c.span) }) {
		m.try(func() { c.listings.LoadLeaves(c.span.First(), int(c.leafCount)+1, c.span.OldestFirst) })
	}
	return c.run != nil
}

// loadLeaf returns the part of a leaf that starts span, or nil if span has no listing.
func loadLeaf(listings sets.Set[tweets.Listing], span timelinecache.Span) []tweets.Listing {
	if span.IsEmpty() {
		return nil
	}
	if span.OldestFirst {
		if run := listings.LeafItemsFrom(span.Min); len(run) > 0 && run[0].ID <= span.Max {
			return run
		}
	} else if run := listings.LeafItemsUpTo(span.Max); len(run) > 0 && run[len(run)-1].ID >= span.Min {
		return run
	}
	return nil
}

// appendUnion appends to dst the merge of preferred and others, which are in rank order. For an id
// in both, it keeps the entry from preferred.
func appendUnion(dst, preferred, others []Entry, mask uint64) []Entry {
	for len(preferred) > 0 && len(others) > 0 {
		if others[0].ID^mask < preferred[0].ID^mask {
			dst, others = append(dst, others[0]), others[1:]
			continue
		}
		if others[0].ID == preferred[0].ID {
			others = others[1:]
		}
		dst, preferred = append(dst, preferred[0]), preferred[1:]
	}
	return append(append(dst, preferred...), others...)
}
