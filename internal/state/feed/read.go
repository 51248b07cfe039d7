package feed

import (
	"errors"
	"math"
	"slices"

	"tlcache/internal/state/keyspace"
	"tlcache/internal/state/tweets"
	"tlcache/internal/storage/sets"
	"tlcache/timelinecache"
)

// A Query selects the first Count entries of a span that pass the filters.
type Query struct {
	Span  timelinecache.Span
	Count int
	Filters
}

// Filters restrict the entries that a read returns.
type Filters struct {
	WithFlags, WithoutFlags uint32
	NoRetweets              bool
	// Mutes, if not nil, is the key of another timeline whose mutes also apply.
	Mutes []byte
	// Collapse is the number of older entries that are searched for a duplicate of each retweet.
	Collapse int
}

func (f *Filters) matches(flags uint32, isRetweet bool) bool {
	return flags&f.WithFlags == f.WithFlags && flags&f.WithoutFlags == 0 && (!f.NoRetweets || !isRetweet)
}

func (f *Filters) restrictsFlagsOrRetweets() bool {
	return f.WithFlags|f.WithoutFlags != 0 || f.NoRetweets
}

// A Reader reads one timeline or source at a time, and reuses its buffers. The zero value is ready
// for use. It is not safe for concurrent use.
type Reader struct {
	feed          *Feed
	now           int64
	minRetainedID uint64 // the smallest id within the retention period
	timer
	hasMerged      bool // the read has merged sources
	hasBuiltWindow bool

	partition *timelinecache.Partition // locked while a timeline is open
	timeline  *timelinecache.Timeline  // nil if the timeline is missing or a source is open
	window    *timelinecache.Window    // nil without follows, and if the read merges the sources directly
	source    uint32                   // the number of the open source
	listings  sets.Set[tweets.Listing] // of the open source
	overfetch int                      // see updateOverfetch
	oldestID  uint64                   // the smallest id that the last page depends on
	// See TrackDependencies.
	logEnd, dependsOn uint64

	scan                           scan
	merger                         merger
	page, nearby, pushed, followed []Entry
	missed                         []*post
	followedUsers                  []uint64 // see listFollowedUsers
}

// OpenTimeline prepares to read the timeline of key at the Unix millisecond now. Unless it returns
// an error, the caller must call Close, also after a rows.Miss.
func (r *Reader) OpenTimeline(f *Feed, key []byte, now int64) (err error) {
	r.start(f, now, f.oldestRetainedID(now))
	r.partition = f.Cache.Partition(key)
	r.partition.Lock()
	if r.timeline, err = f.loadTimeline(r.partition, key, now); r.timeline != nil {
		if f.rows.HasUncommittedChanges() || len(f.changes) > 0 {
			f.logChange(timelineChange{kind: readTimeline, timeline: r.timeline})
		}
		if r.partition.RecordRead(r.timeline, uint32(now/1000)); r.timeline.HasFollows {
			r.syncWindow()
		}
	}
	if err != nil {
		r.Close()
	}
	return err
}

// OpenSource prepares to read the tweets of the source with name.
func (r *Reader) OpenSource(f *Feed, name []byte, now int64) {
	r.start(f, now, 0)
	if source, ok := f.graph.FindSource(name); ok {
		r.source, r.listings = source.Number, f.tweets.Listings(source.Number).Set
	}
}

func (r *Reader) start(f *Feed, now int64, minRetainedID uint64) {
	r.feed, r.now, r.minRetainedID, r.timer = f, now, minRetainedID, timer{}
	r.logEnd, r.dependsOn, r.hasMerged, r.hasBuiltWindow, r.followedUsers = 0, 0, false, false, nil
	r.merger.discardCursors() // a rows.Miss may have aborted the last merge
	r.merger.miss, r.merger.skipLimit = nil, minSkipLimit
	r.timeline, r.window, r.listings = nil, nil, sets.Set[tweets.Listing]{}
}

// Close unlocks the partition of the open timeline, if there is one. The last page stays valid.
func (r *Reader) Close() {
	if r.partition != nil {
		r.partition.Unlock()
		r.partition, r.timeline, r.window = nil, nil, nil
	}
}

// ReadPage returns the entries that q selects, newest first. The page is valid until the next
// OpenTimeline or OpenSource. After Config.ScanTimeout it returns a *TimeoutError.
func (r *Reader) ReadPage(q *Query) (page []Entry, err error) {
	if err := r.setFilters(&q.Filters); err != nil {
		return nil, err
	}
	span := q.Span
	if span.Min < r.minRetainedID {
		span.Min = r.minRetainedID
	}
	if err = r.scanPage(q, span); err != nil && errors.Is(err, errWindowNeedsRebuild) {
		r.rebuildWindow()
		err = r.scanPage(q, span)
	}
	if err != nil {
		return nil, err
	}
	page = r.page[:min(len(r.page), q.Count)]
	if span.OldestFirst {
		slices.Reverse(page)
	}
	if len(page) > 0 {
		r.oldestID = min(r.oldestID, page[len(page)-1].ID)
	}
	return page, nil
}

// scanPage fills r.page with at least the entries of span that q selects, in the order of span.
func (r *Reader) scanPage(q *Query, span timelinecache.Span) (err error) {
	r.oldestID = math.MaxUint64
	if q.Collapse > 0 && !q.NoRetweets {
		return r.collapseRetweets(span, q.Count, q.Collapse)
	}
	r.seek(span)
	if r.page, err = r.fill(r.page[:0], q.Count); err != nil {
		return r.addContinuation(err, r.scan.remaining)
	}
	return nil
}

// TakeMergedFlag reports whether a read merged sources, and so may have been slow, and clears the flag.
func (r *Reader) TakeMergedFlag() bool {
	merged := r.hasMerged
	r.hasMerged = false
	return merged
}

// IsHot reports whether the open timeline caches its encoded replies.
func (r *Reader) IsHot() bool { return r.timeline != nil && r.timeline.IsHot() }

// FindHotReply returns the cached reply to request, or nil. The reply must depend only on the
// timeline's entries, and is valid until Close.
func (r *Reader) FindHotReply(request []byte) []byte {
	reply := r.partition.FindHotReply(r.timeline, request, r.minRetainedID)
	if reply == nil {
		return nil
	}
	r.dependsOn = max(r.dependsOn, reply.DependsOn)
	return reply.Encoded
}

// StoreHotReply caches encoded, the reply for the last page, after FindHotReply returned nil for request.
func (r *Reader) StoreHotReply(request, encoded []byte) {
	r.partition.StoreHotReply(r.timeline, timelinecache.Reply{Request: request, Encoded: encoded, OldestID: r.oldestID, DependsOn: r.DependencyPosition()})
}

func (r *Reader) setFilters(filters *Filters) error {
	f, s := r.feed, &r.scan
	s.filters, s.mutes = *filters, [2]sets.Set[uint64]{}
	if r.timeline != nil && r.timeline.HasMutes {
		s.mutes[0] = f.graph.Mutes(r.timeline.Number)
	}
	if filters.Mutes != nil {
		other, ok, err := f.keys.FindKind(filters.Mutes, keyspace.Timeline, r.now)
		if err != nil {
			return err
		}
		if ok {
			s.mutes[1] = f.graph.Mutes(other.Number)
		}
	}
	s.muting = s.mutes[0].Len()+s.mutes[1].Len() > 0
	s.filtering = s.muting || filters.restrictsFlagsOrRetweets()
	return nil
}
