package likes

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/checkpoint"
	"tlcache/internal/storage/rows"
)

type emptyDisk struct{}

func (emptyDisk) Get([]byte, func([]byte)) error { return nil }

func openStore(t *testing.T) *Store {
	a := arena.New()
	t.Cleanup(a.Close)
	c := rows.Open(rows.Config{Arena: a, DirtySet: checkpoint.NewDirtySet(), Disk: emptyDisk{}})
	c.SetExclusive(true)
	return Open(c)
}

func allLikes(s *Store) map[like]bool {
	all := map[like]bool{}
	for tweet := range s.LikedTweets().Items(0) {
		for user := range s.Users(tweet).Items(0) {
			all[like{tweet, user}] = true
		}
	}
	return all
}

// The users share a root buffer, so that their likes pass through every level. The index is
// built while likes change, as in a migration from format 1.
func TestErasingAUserRemovesExactlyItsLikes(t *testing.T) {
	var users []uint64
	for user := uint64(0); len(users) < 5; user++ {
		if bufferOf(user, 0) == bufferOf(0, 0) {
			users = append(users, user)
		}
	}
	s, expected, rng := openStore(t), map[like]bool{}, rand.New(rand.NewPCG(1, 0))
	change := func(count int) {
		for range count {
			l := like{rng.Uint64N(20_000), users[rng.IntN(1+rng.IntN(len(users)))]}
			if expected[l] {
				s.Remove(l.tweet, l.user)
				delete(expected, l)
			} else {
				expected[l] = s.Add(l.tweet, l.user)
			}
		}
	}
	change(20_000)
	for s.StartIndexing(); !s.IsIndexed(); change(100) {
		tweet, user := s.PlanIndexing(128)
		s.IndexUpTo(tweet, user, func(uint64, uint64) bool { return false })
	}
	change(100_000)
	if s.byUser.leaves.GetSet(users[0]).Len() == 0 {
		t.Fatal("no like reached the leaves of the index")
	}
	for _, user := range users {
		s.QueueDeletedUser(user)
		for _, queued := s.NextDeletedUser(); queued; _, queued = s.NextDeletedUser() {
			s.EraseByUser(user, 128)
		}
		maps.DeleteFunc(expected, func(l like, _ bool) bool { return l.user == user })
		if actual := allLikes(s); !maps.Equal(actual, expected) {
			t.Fatalf("after erasing user %d there are %d likes, expected %d", user, len(actual), len(expected))
		}
	}
	if rowCount := s.byUser.buffers.Len(); rowCount != 0 || !s.byUser.leaves.IsEmpty() {
		t.Errorf("the index of no likes has %d buffer rows, and leaves: %t", rowCount, !s.byUser.leaves.IsEmpty())
	}
}

func TestIndexStaysSmallUnderChurn(t *testing.T) {
	s := openStore(t)
	s.StartIndexing()
	for tweet := range uint64(100_000) {
		s.Add(tweet, 7)
		if tweet%2 == 0 {
			s.Remove(tweet, 7)
		} else {
			s.QueueDeletedTweet(tweet)
			s.EraseOfDeletedTweets(128)
		}
	}
	if rowCount := s.byUser.buffers.Len(); rowCount > int64(bufferOf(7, 0).capacityChunks())+1 || !s.byUser.leaves.IsEmpty() || len(allLikes(s)) > 0 {
		t.Errorf("the index has %d buffer rows for the likes %v, expected at most one buffer and no like",
			rowCount, slices.Collect(maps.Keys(allLikes(s))))
	}
}
