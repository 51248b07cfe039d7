package state_test

import (
	"fmt"
	"testing"

	"tlcache/internal/state"
	"tlcache/internal/state/bloom"
	"tlcache/internal/state/feed"
	"tlcache/internal/state/graph"
	"tlcache/internal/state/hashes"
	"tlcache/internal/state/keyspace"
	"tlcache/internal/state/likes"
	"tlcache/internal/state/record"
	"tlcache/internal/state/settings"
	"tlcache/internal/state/tweets"
	"tlcache/internal/storage/rows"
	"tlcache/internal/util/slot"
)

// In these tests, coldState.runTasks checks the load rounds of every step.

const taskItemCount = 500

func newPost(id, user uint64, sources ...string) record.Record {
	r := record.Record{Op: tweets.OpPost, ID: id, User: user, Text: []byte("x")}
	for _, source := range sources {
		r.Sources = append(r.Sources, []byte(source))
	}
	return r
}

func newUserDeletion(user uint64) record.Record {
	return record.Record{Op: tweets.OpSetUserStatus, User: user, Count: uint64(tweets.Deleted)}
}

func newLike(tweet, user uint64) record.Record {
	return record.Record{Op: likes.OpLike, ID: tweet, User: user}
}

func TestColdExpiredKeysArePurged(t *testing.T) {
	s := newColdState(t)
	for n := range uint64(taskItemCount) {
		key := formatNumber(n)
		s.load(record.Record{Op: hashes.OpSetField, Key: key, Name: key}, record.Record{Op: keyspace.OpExpire, Key: key, Time: int64(1000 + 20*n)})
	}
	const now = 6000 // the first 250 keys expire in a second that has ended
	s.load(record.Record{Op: keyspace.OpSetClock, Time: now})
	if s.runTasks(now); s.Keys.Len() != taskItemCount-250 {
		t.Errorf("%d keys are left, expected %d", s.Keys.Len(), taskItemCount-250)
	}
	s.write(record.Record{Op: keyspace.OpSetClock, Time: 10 * now})
	s.runTasks(10 * now)
	s.expectNoRows()
}

func TestColdTokensArePurged(t *testing.T) {
	s := newColdState(t)
	s.loadEach(taskItemCount, func(n uint64) record.Record {
		return record.Record{Op: tweets.OpStoreToken, ID: n, Name: formatNumber(n), Time: int64(n)}
	})
	const day = 24 * 60 * 60 * 1000
	if s.runTasks(day + 300); s.countRows()[rows.Tokens] != taskItemCount-300 {
		t.Errorf("%d tokens are left, expected %d", s.countRows()[rows.Tokens], taskItemCount-300)
	}
	s.runTasks(2 * day)
	s.expectNoRows()
}

func TestColdDataOfOneUserIsErased(t *testing.T) {
	s := newColdState(t)
	for n := range uint64(taskItemCount) {
		s.load(
			newPost(2*n+1, 7, "7", fmt.Sprint("group:", n)), newPost(2*n+2, 7, "group:all"),
			newLike(2*n+1, 1000+n), newLike(1, 5000+n), newLike(100_000+n, 7),
			record.Record{Op: feed.OpFollow, Key: fmt.Append(nil, "list:", n), Name: []byte("7")},
			record.Record{Op: feed.OpFollow, Key: []byte("home:7"), Name: formatNumber(1000 + n)})
	}
	s.load(newUserDeletion(7))
	s.runTasks(0)
	s.expectNoRows(rows.SourceTweets, rows.RestrictedTweets, rows.Likes, rows.LikeIndex, rows.Keys, rows.Follows, rows.Followers, rows.ErasingUsers)
}

func TestColdTweetsOfManyUsersAreErased(t *testing.T) {
	s := newColdState(t)
	for n := range uint64(100) {
		s.load(newPost(n+1, n, fmt.Sprint(n)), newUserDeletion(n))
	}
	s.runTasks(0)
	s.expectNoRows(rows.SourceTweets, rows.ErasingUsers)
}

func TestColdLikesAreIndexed(t *testing.T) {
	s := newFormat1State(t)
	s.loadEach(taskItemCount, func(n uint64) record.Record { return newLike(n, 7) })
	s.loadEach(taskItemCount, func(n uint64) record.Record { return newLike(taskItemCount/2, 1000+n) })
	s.load(state.ConfigureRecord(settings.Default()))
	s.runTasks(0)
	s.write(newUserDeletion(7))
	s.runTasks(0)
	s.run(func() {
		if liked, users := s.Likes.LikedTweets(), s.Likes.Users(taskItemCount/2); liked.Len() != 1 || users.Len() != taskItemCount {
			t.Errorf("%d tweets have likes, one of them %d, expected 1 and %d", liked.Len(), users.Len(), taskItemCount)
		}
	})
}

// The first followers of the deleted user have no key by which to unfollow.
func TestUnlinkingPassesRetiredFollowers(t *testing.T) {
	const timelineCount = 130
	s := newColdState(t)
	for n := range uint64(timelineCount) {
		key := fmt.Append(nil, "{tag}", n)
		s.loadEach(keyspace.ReclaimStepItems+1, func(source uint64) record.Record {
			return record.Record{Op: feed.OpFollow, Key: key, Name: fmt.Append(nil, "{source}:", source)}
		})
	}
	last := []byte("0")
	for n := uint64(1); slot.Partition(last) <= slot.Partition([]byte("{source}")); n++ {
		last = formatNumber(n)
	}
	for n := range uint64(timelineCount + 1) {
		s.load(record.Record{Op: feed.OpFollow, Key: fmt.Append(nil, "{tag}", n), Name: last})
	}
	s.loadEach(timelineCount, func(n uint64) record.Record {
		return record.Record{Op: keyspace.OpDrop, Key: fmt.Append(nil, "{tag}", n-1)}
	})
	user, _ := graph.ParseAuthor(last)
	s.load(newUserDeletion(user))
	if source, _ := s.Graph.FindSource(last); s.Graph.Followers(source.Number).Len() != timelineCount+1 {
		t.Fatal("the drops have removed follows of the user, expected them to be left for Reclaim")
	}
	s.runTasks(0)
	s.expectNoRows(rows.Keys, rows.Follows, rows.Followers, rows.RetiredKeys, rows.ErasingUsers)
}

func TestLargestLiveIDSearchesInSlices(t *testing.T) {
	const deletedCount = 30_000
	s := newColdState(t)
	s.load(newPost(5, 1, "group:a"))
	s.loadEach(deletedCount, func(n uint64) record.Record { return newPost(10*n, 2+n%2, "group:a") })
	s.load(newUserDeletion(2), newUserDeletion(3))
	s.restart()
	search := func(expected uint64, before ...record.Record) work {
		t.Helper()
		var actual uint64
		w := s.run(func() {
			_ = s.applyAll(before...)
			source, _ := s.Graph.FindSource([]byte("group:a"))
			actual, _ = s.Tweets.LargestLiveID(source)
		})
		if actual != expected {
			t.Errorf("LargestLiveID = %d, expected %d", actual, expected)
		}
		return w
	}
	if w := search(5); w.loadRounds > w.diskReads/5 {
		t.Errorf("a cold search took %+v, expected at least 5 rows in a round", w)
	}
	s.write(newPost(15, 4, "group:a"))
	search(5, newUserDeletion(4)) // cannot release the lock
	s.write(newPost(25, 1, "group:a"))
	if w := search(25); w.loadRounds < 3 || w.diskReads > 0 {
		t.Errorf("a resident search took %+v, expected at least 3 restarts and no disk read", w)
	}
	s.write(newPost(200_005, 1, "group:a"))
	search(200_005)
}

func TestColdFilterWithManyLayersTakesFewLoadRounds(t *testing.T) {
	s := newColdState(t)
	s.loadFilter(bloom.Params{ErrorRate: 0.01, Capacity: 10, Expansion: 1}, 1000)
	s.restart()
	w := s.write(record.Record{Op: bloom.OpAddToFilter, Key: largeKey, Name: []byte("new")})
	if s.expectBounded("adding an item", w); w.diskReads < 90 {
		t.Errorf("adding an item read %d rows, expected the pages of at least 90 layers", w.diskReads)
	}
}
