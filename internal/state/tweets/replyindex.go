package tweets

import (
	"math"
	"slices"

	"tlcache/internal/state/record"
	"tlcache/internal/storage/rows"
	"tlcache/internal/storage/sets"
)

// A reply to another author reaches few of its author's followers. So that they need not scan such
// replies, a source that consists mostly of them has a reply index: a second copy of its listings,
// split by answered user. The source's own list stays complete, and no result depends on whether
// the index exists.
//
// A post starts the index, and a background task extends it to the older listings. The same task
// searches data of format 1 for sources that need one.

// OpIndexReplies is the op of one step of that task. The value is part of the data format.
const OpIndexReplies record.Op = 35

const (
	// A source needs an index if it has minIndexedListings, and at least minSampledListings adjacent
	// ones of which less than one in replyRatio is not a ReplyToOther.
	minIndexedListings = 256
	minSampledListings = 16
	replyRatio         = 8

	// Replies are split into buckets by a hash of the answered user. The hash and the bucket numbers
	// are part of the data format.
	replyBucketBits = 16
	nonReplyBucket  = 1 << replyBucketBits
)

// The owners of the sets in the ReplyIndexSources table. The values are part of the data format.
const (
	indexedSources    = iota // every source with an index
	incompleteSources        // those whose From is not 0; the items have no From
	searchPosition           // while format 1 is searched: one item, with the next source number in From
)

// An indexedSource has an index that holds exactly its listings with ids of at least From.
type indexedSource struct{ Source, From uint64 }

type replyIndex struct {
	buckets sets.Family[Listing] // by source number << 32 | bucket number
	sources sets.Family[indexedSource]
}

func openReplyIndex(c *rows.Cache) replyIndex {
	return replyIndex{sets.NewFamily[Listing](c, rows.ReplyBuckets), sets.NewFamily[indexedSource](c, rows.ReplyIndexSources)}
}

// FindReplyIndex returns the id from which the listings of source are indexed, if it has an index.
func (s *Store) FindReplyIndex(source uint32) (from uint64, ok bool) {
	indexed, ok := s.replies.sources.GetSet(indexedSources).Get(uint64(source))
	return indexed.From, ok
}

// NonReplies returns the indexed listings of source that are not of the kind ReplyToOther.
func (s *Store) NonReplies(source uint32) sets.Set[Listing] {
	return s.replies.buckets.GetSet(uint64(source)<<32 | nonReplyBucket)
}

// RepliesTo returns a set that contains the indexed replies of source to user. It may also contain
// replies to other users.
func (s *Store) RepliesTo(source uint32, user uint64) sets.Set[Listing] {
	return s.replies.buckets.GetSet(uint64(source)<<32 | user*0x9e3779b97f4a7c15>>(64-replyBucketBits))
}

func (s *Store) getBucket(source uint32, l *Listing) sets.Set[Listing] {
	if l.Kind == ReplyToOther {
		return s.RepliesTo(source, l.Other)
	}
	return s.NonReplies(source)
}

// Add inserts l, whose id must not be in the list.
func (list *SourceList) Add(l Listing) {
	s := list.store
	list.Set.Add(l)
	if from, ok := s.FindReplyIndex(list.source); ok && l.ID >= from {
		bucket := s.getBucket(list.source, &l)
		bucket.Add(l)
	} else if !ok && l.Kind == ReplyToOther && list.needsReplyIndex(l.ID) {
		list.startReplyIndex()
	}
}

// Remove deletes the listing with id, if there is one.
func (list *SourceList) Remove(id uint64) {
	s := list.store
	from, hasIndex := s.FindReplyIndex(list.source)
	if hasIndex && id >= from {
		if l, ok := list.Get(id); ok {
			bucket := s.getBucket(list.source, &l)
			bucket.Remove(id)
		}
	}
	if list.Set.Remove(id); hasIndex && list.Len() == 0 {
		for _, owner := range []uint64{indexedSources, incompleteSources} {
			sources := s.replies.sources.GetSet(owner)
			sources.Remove(uint64(list.source))
		}
	}
}

// needsReplyIndex reports whether the list is long, and has mostly replies to others near id.
func (list *SourceList) needsReplyIndex(id uint64) bool {
	if list.Len() < minIndexedListings {
		return false
	}
	count, nonReplyCount := 0, 0
	for _, run := range [...][]Listing{list.LeafItemsUpTo(id), list.LeafItemsFrom(id)} {
		count += len(run)
		for i := range run {
			if run[i].Kind != ReplyToOther {
				nonReplyCount++
			}
		}
	}
	return count >= minSampledListings && nonReplyCount*replyRatio < count
}

// startReplyIndex creates an index that holds the newest listing.
func (list *SourceList) startReplyIndex() { list.extendReplyIndex(math.MaxUint64, 1) }

// extendReplyIndex indexes the count newest listings with ids up to last. All newer ones must be indexed.
func (list *SourceList) extendReplyIndex(last uint64, count int) {
	s := list.store
	var batch []Listing
	for run := list.LeafItemsUpTo(last); len(run) > 0 && len(batch) < count; run = list.LeafItemsUpTo(run[0].ID - 1) {
		run = run[max(len(run)-(count-len(batch)), 0):]
		if batch = slices.Concat(run, batch); run[0].ID == 0 {
			break
		}
	}
	rows.Gather(len(batch), func(i int) { s.getBucket(list.source, &batch[i]).Has(batch[i].ID) })
	for _, l := range batch {
		bucket := s.getBucket(list.source, &l)
		bucket.Add(l)
	}
	indexed := indexedSource{Source: uint64(list.source)}
	if len(batch) == count {
		indexed.From = batch[0].ID
	}
	all := s.replies.sources.GetSet(indexedSources)
	all.Put(indexed)
	if incomplete := s.replies.sources.GetSet(incompleteSources); indexed.From == 0 {
		incomplete.Remove(indexed.Source)
	} else {
		incomplete.Add(indexedSource{Source: indexed.Source})
	}
}

// StartReplyIndexing starts the search for sources that need a reply index, since format 1 has none.
func (s *Store) StartReplyIndexing() {
	if !s.listings.IsEmpty() {
		position := s.replies.sources.GetSet(searchPosition)
		position.Put(indexedSource{})
	}
}

// HasRepliesToIndex reports whether IndexReplies has work to do.
func (s *Store) HasRepliesToIndex() bool {
	return s.replies.sources.GetSet(incompleteSources).Len()+s.replies.sources.GetSet(searchPosition).Len() > 0
}

// IndexReplies adds up to limit listings to an incomplete index, or else searches up to limit sources.
func (s *Store) IndexReplies(limit int) {
	if incomplete := s.replies.sources.GetSet(incompleteSources).LeafItemsFrom(0); len(incomplete) > 0 {
		list := s.Listings(uint32(incomplete[0].Source))
		from, _ := s.FindReplyIndex(list.source)
		list.extendReplyIndex(from-1, limit)
		return
	}
	position := s.replies.sources.GetSet(searchPosition)
	item, ok := position.Get(0)
	if !ok {
		return
	}
	var sources, selected []uint32
	item.From = s.graph.SourceNumbers().Scan(item.From, limit, func(source uint32) { sources = append(sources, source) })
	rows.Gather(len(sources), func(i int) {
		if _, hasIndex := s.FindReplyIndex(sources[i]); !hasIndex && s.isMostlyReplies(sources[i]) {
			selected = append(selected, sources[i])
		}
	})
	for _, source := range selected {
		list := s.Listings(source)
		list.startReplyIndex()
	}
	if item.From == 0 {
		position.Remove(0)
	} else {
		position.Put(item)
	}
}

// isMostlyReplies reports whether needsReplyIndex is true at any of a few evenly spaced ids of source.
func (s *Store) isMostlyReplies(source uint32) (isFound bool) {
	const intervalCount = 8
	list := s.Listings(source)
	if list.Len() < minIndexedListings {
		return false
	}
	oldest, newest := list.LeafItemsFrom(0), list.LeafItemsUpTo(math.MaxUint64)
	if len(oldest) == 0 || len(newest) == 0 { // only after a failed disk read
		return false
	}
	first, last := oldest[0].ID, newest[len(newest)-1].ID
	rows.Gather(intervalCount+1, func(i int) {
		isFound = isFound || list.needsReplyIndex(last-(last-first)/intervalCount*uint64(i))
	})
	return isFound
}

// newIndexRepliesType returns the type of OpIndexReplies, whose Count is the limit of IndexReplies.
func newIndexRepliesType(s *Store) record.Type {
	return record.Type{
		Op: OpIndexReplies, Name: "IndexReplies", Fields: record.FieldCount,
		Apply: func(r record.Record, _ uint64) (bool, error) {
			s.IndexReplies(max(int(r.Count), 1))
			return true, nil
		},
		Invalidates: record.NoPages,
		NotExported: "the importing server builds its own reply index",
	}
}
