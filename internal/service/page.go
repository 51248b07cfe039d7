package service

import (
	"cmp"
	"errors"

	"tlcache/internal/state/feed"
	"tlcache/internal/state/tweets"
	"tlcache/internal/storage/rows"
	"tlcache/internal/storage/sets"
)

// A PageEncoder encodes pages, and lets a hot timeline cache the encoding.
type PageEncoder interface {
	// EncodePage writes a page and returns the bytes written.
	EncodePage(page []Entry) (encoded []byte, err error)
	// WriteEncoded writes bytes that EncodePage returned earlier.
	WriteEncoded(encoded []byte)
}

// ReadTimeline returns a page of a timeline, newest first. It needs ReadTimeline.
func (s *Session) ReadTimeline(key []byte, p *PageRequest) ([]Entry, error) {
	if err := s.openTimeline(key, p); err != nil {
		return nil, err
	}
	page, err := s.readPage(p)
	s.closeTimeline()
	return page, err
}

// EncodeTimeline is ReadTimeline followed by encoder.EncodePage, except that a hot timeline
// caches the encoding under cacheKey. Equal cache keys must imply equal requests and encodings.
func (s *Session) EncodeTimeline(key []byte, p *PageRequest, cacheKey []byte, encoder PageEncoder) error {
	if err := s.openTimeline(key, p); err != nil {
		return err
	}
	if s.reader.IsHot() && p.dependsOnlyOnEntries() {
		err := s.encodeHotPage(p, cacheKey, encoder)
		s.closeTimeline()
		return err
	}
	page, err := s.readPage(p)
	if s.closeTimeline(); err == nil {
		_, err = encoder.EncodePage(page)
	}
	return err
}

func (s *Session) encodeHotPage(p *PageRequest, cacheKey []byte, encoder PageEncoder) error {
	if encoded := s.reader.FindHotReply(cacheKey); encoded != nil {
		encoder.WriteEncoded(encoded)
		return nil
	}
	page, err := s.readPage(p)
	if err != nil {
		return err
	}
	encoded, err := encoder.EncodePage(page)
	if err == nil {
		s.reader.StoreHotReply(cacheKey, encoded)
	}
	return err
}

// CountTimeline counts the entries that p selects, up to the timeline cap instead of p.Count.
// It needs ReadTimeline.
func (s *Session) CountTimeline(key []byte, p PageRequest) (int, error) {
	p.Count = s.state.Feed.Cache.Limit()
	page, err := s.ReadTimeline(key, &p)
	if timeout, ok := errors.AsType[*feed.TimeoutError](err); ok {
		err = formatCountTimeout(timeout)
	}
	return len(page), err
}

// ReadSource returns a page of a source's own tweets, newest first. It needs Read.
func (s *Session) ReadSource(source []byte, p *PageRequest) ([]Entry, error) {
	s.reader.OpenSource(s.state.Feed, source, s.tx.Now())
	return s.readPage(p)
}

// openTimeline must be followed by closeTimeline, unless it fails.
func (s *Session) openTimeline(key []byte, p *PageRequest) error {
	err := s.reader.OpenTimeline(s.state.Feed, key, s.tx.Now())
	if end := s.tx.Position(); end > s.cfg.Engine.DurablePosition() {
		if s.reader.TrackDependencies(key, end); err != nil || !p.dependsOnlyOnEntries() {
			s.tx.DependOn(end)
		}
	}
	return err
}

func (s *Session) closeTimeline() {
	s.tx.DependOn(s.reader.DependencyPosition())
	s.reader.Close()
}

func (s *Session) readPage(p *PageRequest) ([]Entry, error) {
	if !p.IsIndexed {
		return s.reader.ReadPage(&p.Query)
	}
	query, start, stop := p.Query, p.Start, p.Stop
	if query.Count = s.state.Feed.Cache.Limit(); start >= 0 && stop >= 0 {
		query.Count = int(min(stop, int64(query.Count-1))) + 1
	}
	page, err := s.reader.ReadPage(&query)
	length := int64(len(page))
	if start < 0 {
		start = max(start+length, 0)
	}
	if stop < 0 {
		stop += length
	}
	if stop = min(stop, length-1); start > stop {
		return nil, err
	}
	return page[start : stop+1], err
}

// MaxDetailRows is the most entries that one call of [Session.ReadDetails] takes.
const MaxDetailRows = rows.MaxBatchLookups

// Details describe the tweet that an entry shows: for a retweet, the original.
type Details struct {
	Text           []byte
	OriginalAuthor OptionalID // set for a retweet
	ReplyTo        OptionalID
	Likes          int
	IsLiked        bool // by the viewer
	// HasTweet reports whether the tweet is stored. If not, only its likes are known.
	HasTweet bool
}

type detailsBuffer struct {
	ids     [MaxDetailRows]uint64
	tweets  [MaxDetailRows]tweets.Tweet
	likers  [MaxDetailRows]sets.Set[uint64]
	results [MaxDetailRows]Details
}

// ReadDetails returns the details of entries from the last page, which stays valid. Each kind
// of lookup is made for all entries at once, so that their cache misses overlap.
func (s *Session) ReadDetails(entries []Entry, viewer OptionalID) []Details {
	buffer := &s.details
	ids, found, results := buffer.ids[:len(entries)], buffer.tweets[:len(entries)], buffer.results[:len(entries)]
	for i := range entries {
		ids[i] = cmp.Or(entries[i].RetweetOf, entries[i].ID)
	}
	s.state.Tweets.GetAll(&s.lookups, found, ids)
	textBytes := 0
	for i := range found {
		t, d := &found[i], &results[i]
		if d.HasTweet = t.Header != nil; !d.HasTweet {
			*d = Details{}
			continue
		}
		d.Text, d.OriginalAuthor, d.ReplyTo = t.Text, OptionalID{t.Author, entries[i].RetweetOf != 0}, OptionalID{t.ReplyTo, t.IsReply}
		textBytes += len(t.Text)
		// A retweet that was pushed as a plain entry has the likes of its original, unless that is deleted.
		if t.RetweetOf != 0 && !s.state.Tweets.IsDeleted(t.RetweetOf) {
			ids[i] = t.RetweetOf
		}
	}
	likers := s.state.Likes.GetUserSets(&s.lookups, buffer.likers[:0], ids)
	for i, users := range likers {
		results[i].Likes, results[i].IsLiked = users.Len(), false
	}
	if viewer.IsSet {
		rows.Gather(len(likers), func(i int) { results[i].IsLiked = likers[i].Has(viewer.ID) })
	}
	const textBytesPerWork = 64
	s.reader.AddWork(len(entries) + textBytes/textBytesPerWork)
	return results
}
