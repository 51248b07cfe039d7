package tweets

import (
	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/rows"
)

// HasTweetsToErase reports whether EraseTweets has work to do.
func (s *Store) HasTweetsToErase() bool { return s.erasing.GetSet(erasingTweets).Len() > 0 }

// EraseTweets erases up to limit tweets of deleted users. Dequeuing a user counts as one tweet. The
// headers stay as tombstones, because IsHidden needs the author to hide retweets of them.
func (s *Store) EraseTweets(limit int) {
	erasing := s.erasing.GetSet(erasingTweets)
	users := erasing.CollectFirst(limit)
	rows.Gather(len(users), func(i int) { s.listTweetsBy(users[i], 1) })
	var ids []uint64
	for _, user := range users {
		if ids = append(ids, s.listTweetsBy(user, limit-len(ids))...); len(ids) >= limit {
			break
		}
		erasing.Remove(user)
		limit--
	}
	rows.ForEach(s.tweets, len(ids), func(i int) { s.eraseTweet(ids[i]) })
	if erasing.Len() == 0 {
		s.deletedRuns = nil
	}
}

// listTweetsBy returns up to limit tweets of author that are not erased, the restricted ones first.
func (s *Store) listTweetsBy(author uint64, limit int) []uint64 {
	ids := s.restricted.GetSet(author).CollectFirst(limit)
	if source, ok := s.graph.FindAuthor(author); ok {
		for _, listing := range s.Listings(source.Number).CollectFirst(limit - len(ids)) {
			ids = append(ids, listing.ID)
		}
	}
	return ids
}

// eraseTweet removes all data of a tweet except its header, and returns what remains.
func (s *Store) eraseTweet(id uint64) (Tweet, bool) {
	s.likes.QueueDeletedTweet(id)
	t, ok := s.GetStored(id)
	if !ok || len(t.Sources) == 0 {
		return t, ok
	}
	rows.ForEach(s.tweets, len(t.Sources), func(i int) {
		listings := s.Listings(t.Sources[i])
		listings.Remove(id)
	})
	if !t.IsPublic {
		restricted := s.restricted.GetSet(t.Author)
		restricted.Remove(id)
	}
	if t.RetweetOf != 0 {
		retweeters := s.Retweeters(t.RetweetOf)
		retweeters.Remove(t.Author)
	}
	header := Header{Author: t.Author, RetweetOf: t.RetweetOf}
	s.tweets.Put(rows.EncodeKey(id), arena.Bytes(&header))
	return s.GetStored(id)
}
