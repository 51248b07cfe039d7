package likes

import (
	"math"
	"slices"

	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/rows"
)

// Format 1 has no index by user. A background task builds it, in (tweet, user) order,
// while likes are added and removed.

// indexProgress specifies which likes the index by user holds. Its zero value, as in
// format 1, is none.
type indexProgress struct {
	next     like // the index holds exactly the likes before next, unless complete
	complete bool
	_        [7]byte
}

var lastLike = like{math.MaxUint64, math.MaxUint64}

func (s *Store) setProgress(p indexProgress) {
	rows.SaveVariable(s.meta, &s.indexed)
	s.indexed = p
	s.meta.Put(rows.LikeIndexProgress.Key(), arena.Bytes(&p))
}

// updateIndex records that l was added or removed.
func (s *Store) updateIndex(l like) {
	if s.indexed.complete || l.compare(s.indexed.next) < 0 {
		s.byUser.toggle(l)
	}
}

// StartIndexing starts to build the index by user, which must be empty.
func (s *Store) StartIndexing() {
	erasing := s.lists.GetSet(format1ErasedUsers)
	for _, user := range slices.Collect(erasing.Items(0)) {
		s.QueueDeletedUser(user)
	}
	erasing.Clear()
	s.setProgress(indexProgress{complete: s.LikedTweets().Len() == 0})
}

// IsIndexed reports whether the index by user holds every like.
func (s *Store) IsIndexed() bool { return s.indexed.complete }

// PlanIndexing returns the arguments with which IndexUpTo covers count more likes.
func (s *Store) PlanIndexing(count int) (tweet, user uint64) {
	if batch := s.collectUnindexed(count + 1); len(batch) > count {
		return batch[count].tweet, batch[count].user
	}
	return lastLike.tweet, lastLike.user
}

// IndexUpTo indexes the likes before (tweet, user), or all likes if both are
// math.MaxUint64. It removes those for which isDeleted is true instead.
//
// The bound is a key and not a count because the nodes of a cluster may differ in
// how many likes of deleted users and tweets they erased under format 1. After
// the last call they hold the same likes.
func (s *Store) IndexUpTo(tweet, user uint64, isDeleted func(tweet, user uint64) bool) {
	progress := indexProgress{next: like{tweet, user}, complete: like{tweet, user} == lastLike}
	var batch []like
	for limit := 256; ; limit *= 2 {
		batch = s.collectUnindexed(limit)
		if end, _ := slices.BinarySearchFunc(batch, progress.next, like.compare); end < len(batch) && !progress.complete {
			batch = batch[:end]
		}
		if len(batch) < limit {
			break
		}
	}
	rows.ForEach(s.meta, len(batch), func(i int) {
		if l := batch[i]; isDeleted(l.tweet, l.user) {
			s.removeUnindexed(l.tweet, l.user)
		} else {
			s.byUser.toggle(l)
		}
	})
	s.setProgress(progress)
}

// collectUnindexed returns the first limit likes from s.indexed.next on.
func (s *Store) collectUnindexed(limit int) []like {
	next := s.indexed.next
	tweets := s.LikedTweets().CollectFrom(next.tweet, limit+1) // next.tweet may have no such like
	if len(tweets) > 0 && tweets[0] != next.tweet {
		next.user = 0
	}
	return s.collectLikes(tweets, next.user, limit)
}
