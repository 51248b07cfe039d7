// Package tweets stores tweets, each source's list of tweets, and the statuses of tweets and users.
// Timelines belong to package feed. The concurrency rules of package rows apply.
package tweets

import (
	"tlcache/internal/state/graph"
	"tlcache/internal/state/likes"
	"tlcache/internal/state/record"
	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/rows"
	"tlcache/internal/storage/sets"
)

// Limits of one tweet.
const (
	MaxTextBytes = 64 << 10
	MaxSources   = 64
)

// A Store holds all tweets.
type Store struct {
	graph *graph.Graph
	likes *likes.Store

	tweets, meta  *rows.Table
	listings      sets.Family[Listing] // source → its tweets that are not deleted
	restricted    sets.Family[uint64]  // author → tweets that are not in the author's source
	retweets      sets.Family[Retweeter]
	tweetStatuses sets.Family[StatusEntry] // one set
	userStatuses  sets.Family[StatusEntry] // one set
	erasing       sets.Family[uint64]      // see erasingTweets
	tokens        tokens
	replies       replyIndex
	ids           idState
	deletedRuns   map[uint32]deletedRun // by source
}

// A Retweeter is an author and the id of that author's live retweet of a tweet.
type Retweeter struct{ Author, Retweet uint64 }

type idState struct {
	lastGenerated uint64
	largest       uint64 // largest posted id; a larger id needs no lookup
	retweets      uint64 // retweets ever posted; while 0, ResolveOriginal needs no lookup
}

// Open returns the tweets stored in c.
func Open(c *rows.Cache, g *graph.Graph, l *likes.Store) *Store {
	s := &Store{
		graph:         g,
		likes:         l,
		tweets:        c.OpenTable(rows.Tweets, rows.WriteAround),
		meta:          c.Meta(),
		listings:      sets.NewFamily[Listing](c, rows.SourceTweets),
		restricted:    sets.NewFamily[uint64](c, rows.RestrictedTweets),
		retweets:      sets.NewFamily[Retweeter](c, rows.Retweets),
		tweetStatuses: sets.NewFamily[StatusEntry](c, rows.TweetStatuses),
		userStatuses:  sets.NewFamily[StatusEntry](c, rows.UserStatuses),
		erasing:       sets.NewFamily[uint64](c, rows.ErasingUsers),
		tokens:        tokens{c.OpenTable(rows.Tokens, rows.WriteAround), sets.NewFamily[queuedToken](c, rows.TokenQueue)},
		replies:       openReplyIndex(c),
	}
	s.ids, _ = rows.Load[idState](s.meta, rows.TweetIDs.Key())
	return s
}

// RestoreAfterClear stores the id generator's position again after the rows were cleared, so that a
// generated id never repeats.
func (s *Store) RestoreAfterClear() {
	s.ids, s.deletedRuns = idState{lastGenerated: s.ids.lastGenerated}, nil
	s.meta.Put(rows.TweetIDs.Key(), arena.Bytes(&s.ids))
}

// LastGeneratedID returns the position of the id generator. Every id generated later is larger.
func (s *Store) LastGeneratedID() uint64 { return s.ids.lastGenerated }

// LargestID returns the largest id that has been posted, or 0.
func (s *Store) LargestID() uint64 { return s.ids.largest }

// AdvanceIDs moves the id generator forward to id.
func (s *Store) AdvanceIDs(id uint64) {
	rows.SaveVariable(s.meta, &s.ids)
	s.ids.lastGenerated = max(s.ids.lastGenerated, id)
	s.meta.Put(rows.TweetIDs.Key(), arena.Bytes(&s.ids))
}

// Len returns the number of stored tweets, including tombstones.
func (s *Store) Len() int64 { return s.tweets.Len() }

// GetStored returns the stored row of a tweet. For a deleted retweet, and for an erased tweet of a
// deleted user, that is a tombstone with only the header.
func (s *Store) GetStored(id uint64) (Tweet, bool) {
	if id <= s.ids.largest {
		if row := s.tweets.Get(rows.EncodeKey(id)); len(row) > 0 {
			return viewTweet(row), true
		}
	}
	return Tweet{}, false
}

// Get returns the tweet with id, unless it is deleted.
func (s *Store) Get(id uint64) (Tweet, bool) {
	if t, ok := s.GetStored(id); ok && !s.isTombstone(id, t.Header) {
		return t, true
	}
	return Tweet{}, false
}

// GetAll is Get for up to rows.MaxBatchLookups ids. It sets dst[i] to the tweet of ids[i], with a
// nil Header if Get would not find it.
func (s *Store) GetAll(g *rows.LookupBatch, dst []Tweet, ids []uint64) {
	const typicalRowBytes = 256
	for _, id := range ids {
		g.Add(s.tweets, rows.EncodeKey(id))
	}
	g.Prefetch(typicalRowBytes)
	rows.Gather(len(ids), func(i int) {
		id := ids[i]
		if dst[i].Header = nil; id > s.ids.largest {
			return
		}
		if row := g.Find(i, rows.EncodeKey(id)).Value(); len(row) > 0 && !s.isTombstone(id, viewHeader(row)) {
			dst[i].view(row)
		}
	})
}

// isTombstone reports whether h is the header of a deleted tweet.
func (s *Store) isTombstone(id uint64, h *Header) bool {
	return s.UserStatus(h.Author) == Deleted || h.RetweetOf != 0 && s.TweetStatus(id) == Deleted
}

// PrefetchLikeTargets prefetches the rows that ResolveLikeTarget reads for up to rows.MaxBatchLookups ids.
func (s *Store) PrefetchLikeTargets(g *rows.LookupBatch, ids []uint64) {
	if s.ids.retweets > 0 || !s.userStatuses.IsEmpty() {
		s.PrefetchHeaders(g, ids)
	}
}

// PrefetchHeaders prefetches the headers of up to rows.MaxBatchLookups tweets.
func (s *Store) PrefetchHeaders(g *rows.LookupBatch, ids []uint64) {
	for _, id := range ids {
		g.Add(s.tweets, rows.EncodeKey(id))
	}
	g.Prefetch(arena.SizeOf[Header]())
}

// PrefetchListings prefetches the rows that posts to up to rows.MaxBatchLookups sources will change.
func (s *Store) PrefetchListings(g *rows.LookupBatch, sources []uint64) {
	s.listings.PrefetchEnds(g, sources)
}

// ResolveOriginal returns the original's id if id is a stored retweet, and otherwise id.
func (s *Store) ResolveOriginal(id uint64) uint64 {
	if s.ids.retweets > 0 {
		if t, ok := s.GetStored(id); ok && t.RetweetOf != 0 {
			return t.RetweetOf
		}
	}
	return id
}

// ResolveLikeTarget returns the tweet that a like of id applies to. ok is false if either is deleted.
func (s *Store) ResolveLikeTarget(id uint64) (original uint64, ok bool) {
	original = s.ResolveOriginal(id)
	return original, !s.IsDeleted(id) && (original == id || !s.IsDeleted(original))
}

// A SourceList is the tweets of one source. Its Add and Remove also maintain the source's reply index.
type SourceList struct {
	sets.Set[Listing]
	store  *Store
	source uint32
}

// Listings returns a source's tweets.
func (s *Store) Listings(source uint32) SourceList {
	return SourceList{s.listings.GetSet(uint64(source)), s, source}
}

// HasUserStatuses reports whether any user is hidden or deleted.
func (s *Store) HasUserStatuses() bool { return !s.userStatuses.IsEmpty() }

// GetListings is Listings for up to rows.MaxBatchLookups sources at once.
func (s *Store) GetListings(g *rows.LookupBatch, dst []sets.Set[Listing], sources []uint32) []sets.Set[Listing] {
	var owners [rows.MaxBatchLookups]uint64
	for i, source := range sources {
		owners[i] = uint64(source)
	}
	return s.listings.GetSets(g, dst, owners[:len(sources)])
}

// Retweeters returns the live retweets of a tweet.
func (s *Store) Retweeters(id uint64) sets.Set[Retweeter] { return s.retweets.GetSet(id) }

// Post stores the tweet of r, which Prepare must have accepted.
func (s *Store) Post(r *record.Record) (Tweet, error) {
	header := buildHeader(r)
	var numbers [MaxSources]uint32
	for i, name := range r.Sources {
		source, err := s.graph.CountPost(name)
		if err != nil {
			return Tweet{}, err
		}
		if numbers[i] = source.Number; source.Value.Posts == 1 {
			s.listings.MarkEmpty(uint64(source.Number))
		}
	}
	rows.SaveVariable(s.meta, &s.ids)
	row := s.tweets.Resize(s.tweets.Create(rows.EncodeKey(r.ID)), arena.SizeOf[Header]()+4*len(r.Sources)+len(r.Text))
	copy(row, arena.Bytes(&header))
	t := viewTweet(row)
	copy(t.Sources, numbers[:])
	copy(t.Text, r.Text)

	for i, source := range t.Sources {
		listings := s.Listings(source)
		listings.Add(t.ListingIn(graph.IsGroup(r.Sources[i]), r.ID))
	}
	if !t.IsPublic {
		restricted := s.restricted.GetSet(t.Author)
		restricted.Add(r.ID)
	}
	if t.RetweetOf != 0 {
		retweeters := s.Retweeters(t.RetweetOf)
		retweeters.Add(Retweeter{t.Author, r.ID})
		s.ids.retweets++
	}
	if r.Has(record.HasToken) {
		s.StoreToken(r)
	}
	if r.Has(record.GeneratedID) {
		s.ids.lastGenerated = max(s.ids.lastGenerated, r.ID)
	}
	s.ids.largest = max(s.ids.largest, r.ID)
	s.meta.Put(rows.TweetIDs.Key(), arena.Bytes(&s.ids))
	return t, nil
}

// Edit replaces the text of a tweet.
func (s *Store) Edit(id uint64, text []byte) error {
	t, ok := s.Get(id)
	switch {
	case !ok:
		return ErrNotFound
	case t.RetweetOf != 0:
		return ErrEditRetweet
	}
	row := s.tweets.Find(rows.EncodeKey(id))
	if !t.isEdited() {
		t.Header = rows.Edit[Header](s.tweets, row, 0)
		t.traits, t.postedTextDigest = t.traits|wasEdited, DigestText(t.Text)
	}
	s.setText(row, text)
	return nil
}

func (s *Store) setText(row *rows.Row, text []byte) Tweet {
	end := len(row.Value())
	copy(s.tweets.Splice(row, end-len(viewTweet(row.Value()).Text), end, len(text)), text)
	return viewTweet(row.Value())
}

func buildHeader(r *record.Record) Header {
	h := Header{
		Author: r.User, RetweetOf: r.RetweetOf, ReplyTo: r.ReplyTo, ReplyAuthor: r.ReplyAuthor,
		Created: getCreationTime(r), Flags: r.Flags, sourceCount: uint8(len(r.Sources)), IsReply: r.Has(record.IsReply),
	}
	if r.Has(record.GeneratedID) {
		h.traits = hasGeneratedID
	}
	for _, name := range r.Sources {
		h.IsPublic = h.IsPublic || !graph.IsGroup(name)
	}
	return h
}

func getCreationTime(r *record.Record) int64 {
	if r.Has(record.HasCreated) {
		return r.Created
	}
	return r.Time
}
