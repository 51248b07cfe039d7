// Package likes stores the users who like each tweet, and an index from users to their likes. The
// concurrency rules of package rows apply.
package likes

import (
	"tlcache/internal/storage/rows"
	"tlcache/internal/storage/sets"
)

// The owners of the sets in the LikeIndex table. The values are part of the data format.
const (
	likedTweets        = iota // tweets that have a like
	deletedUsers              // users whose likes are not all erased yet
	format1ErasedUsers        // StartIndexing moves these to deletedUsers
	deletedTweets             // tweets whose likes are not all erased yet
)

// A Store holds all likes.
type Store struct {
	users   sets.Family[uint64] // tweet → users
	lists   sets.Family[uint64] // see likedTweets
	meta    *rows.Table
	byUser  userIndex
	indexed indexProgress
}

// Open returns the likes stored in c.
func Open(c *rows.Cache) *Store {
	s := &Store{
		users: sets.NewFamily[uint64](c, rows.Likes), lists: sets.NewFamily[uint64](c, rows.LikeIndex),
		meta: c.Meta(), byUser: openUserIndex(c),
	}
	s.indexed, _ = rows.Load[indexProgress](s.meta, rows.LikeIndexProgress.Key())
	return s
}

// Users returns the users who like tweet.
func (s *Store) Users(tweet uint64) sets.Set[uint64] { return s.users.GetSet(tweet) }

// LikedTweets returns the tweets that have a like.
func (s *Store) LikedTweets() sets.Set[uint64] { return s.lists.GetSet(likedTweets) }

// CountLive counts the likes of tweet, without those of deleted users that are
// not erased yet.
func (s *Store) CountLive(tweet uint64) int {
	users := s.Users(tweet)
	return users.Len() -
		sets.CountSharedKeys(users, s.lists.GetSet(deletedUsers)) -
		sets.CountSharedKeys(users, s.lists.GetSet(format1ErasedUsers))
}

// GetUserSets is Users for up to rows.MaxBatchLookups tweets at once.
func (s *Store) GetUserSets(g *rows.LookupBatch, dst []sets.Set[uint64], tweets []uint64) []sets.Set[uint64] {
	return s.users.GetSets(g, dst, tweets)
}

// Prefetch prefetches the rows that up to rows.MaxBatchLookups likes will change.
func (s *Store) Prefetch(g *rows.LookupBatch, tweets, users []uint64) {
	s.users.Prefetch(g, tweets, users)
}

// Add stores a like and reports whether it is new.
func (s *Store) Add(tweet, user uint64) bool {
	users := s.Users(tweet)
	if !users.Add(user) {
		return false
	}
	if users.Len() == 1 {
		liked := s.LikedTweets()
		liked.Add(tweet)
	}
	s.updateIndex(like{tweet, user})
	return true
}

// Remove removes a like and reports whether it existed.
func (s *Store) Remove(tweet, user uint64) bool {
	removed := s.removeUnindexed(tweet, user)
	if removed {
		s.updateIndex(like{tweet, user})
	}
	return removed
}

// removeUnindexed is Remove for a like that byUser does not hold.
func (s *Store) removeUnindexed(tweet, user uint64) bool {
	users := s.Users(tweet)
	removed := users.Remove(user)
	if removed && users.Len() == 0 {
		liked := s.LikedTweets()
		liked.Remove(tweet)
	}
	return removed
}

// QueueDeletedUser queues the likes of user for EraseByUser.
func (s *Store) QueueDeletedUser(user uint64) {
	queue := s.lists.GetSet(deletedUsers)
	queue.Add(user)
}

// NextDeletedUser returns a user for whom EraseByUser has work left.
func (s *Store) NextDeletedUser() (user uint64, ok bool) {
	return getFirstItem(s.lists.GetSet(deletedUsers))
}

// EraseByUser removes up to limit likes of a queued user, and dequeues the user
// after the last one. It requires IsIndexed.
func (s *Store) EraseByUser(user uint64, limit int) {
	tweets, more := s.byUser.take(user, limit)
	rows.ForEach(s.meta, len(tweets), func(i int) { s.removeUnindexed(tweets[i], user) })
	if queue := s.lists.GetSet(deletedUsers); !more {
		queue.Remove(user)
	}
}

// QueueDeletedTweet queues the likes of tweet for EraseOfDeletedTweets. Until then,
// callers must not show them.
func (s *Store) QueueDeletedTweet(tweet uint64) {
	if queue := s.lists.GetSet(deletedTweets); s.LikedTweets().Has(tweet) {
		queue.Add(tweet)
	}
}

// NextDeletedTweet returns a tweet for which EraseOfDeletedTweets has work left.
func (s *Store) NextDeletedTweet() (tweet uint64, ok bool) {
	return getFirstItem(s.lists.GetSet(deletedTweets))
}

// EraseOfDeletedTweets removes up to limit likes of queued tweets.
func (s *Store) EraseOfDeletedTweets(limit int) {
	queue := s.lists.GetSet(deletedTweets)
	tweets := queue.CollectFirst(limit)
	batch := s.collectLikes(tweets, 0, limit)
	rows.ForEach(s.meta, len(batch), func(i int) { s.Remove(batch[i].tweet, batch[i].user) })
	for _, tweet := range tweets {
		if s.Users(tweet).Len() > 0 {
			break
		}
		queue.Remove(tweet)
	}
}

// collectLikes returns the first limit likes of tweets, without those of tweets[0] by users below firstUser.
func (s *Store) collectLikes(tweets []uint64, firstUser uint64, limit int) (batch []like) {
	rows.Gather(len(tweets), func(i int) { s.Users(tweets[i]) })
	for _, tweet := range tweets {
		for _, user := range s.Users(tweet).CollectFrom(firstUser, limit-len(batch)) {
			batch = append(batch, like{tweet, user})
		}
		firstUser = 0
	}
	return batch
}

func getFirstItem(set sets.Set[uint64]) (item uint64, ok bool) {
	if items := set.LeafItemsFrom(0); len(items) > 0 {
		return items[0], true
	}
	return 0, false
}
