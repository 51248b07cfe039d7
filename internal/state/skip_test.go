package state_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"tlcache/durable/store"
	"tlcache/internal/state"
	"tlcache/internal/state/feed"
	"tlcache/internal/state/record"
	"tlcache/internal/state/tweets"
	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/checkpoint"
	"tlcache/internal/storage/rows"
	"tlcache/timelinecache"
)

// A countingDisk holds the rows of one checkpoint, and counts their lookups.
type countingDisk struct {
	values    map[string][]byte
	readCount int
}

func (d *countingDisk) Get(key []byte, visit func([]byte)) error {
	if d.readCount++; d.values[string(key)] != nil {
		visit(d.values[string(key)])
	}
	return nil
}

// reopenCold returns a state with the rows of s, none of which is resident.
func reopenCold(t *testing.T, s *state.State) (*state.State, *countingDisk) {
	disk, batch := &countingDisk{values: map[string][]byte{}}, checkpoint.NewBatch(s.Rows.Arena)
	defer batch.Free()
	s.Rows.DirtySet.StartCheckpoint(batch)
	s.Rows.SaveTableSizes(batch)
	s.Rows.DirtySet.Capture(1 << 30)
	for row := range batch.Sorted(func() {}) {
		if row.Op == store.Set {
			disk.values[string(row.Key)] = slices.Clone(row.Value)
		}
	}
	s.Rows.DirtySet.Release(1 << 30)
	a := arena.New()
	t.Cleanup(a.Close)
	cfg := rows.Config{Arena: a, DirtySet: checkpoint.NewDirtySet(), Disk: disk, IsFull: func() bool { return false }}
	cold := state.Open(cfg, feed.Config{Now: time.Now, ScanTimeout: time.Hour})
	cold.Rows.SetExclusive(true)
	disk.readCount = 0
	return cold, disk
}

const (
	friend, bot = 1, 2
	// The friend has the ids 1 to friendTweets, and the bot has the next botTweets, in about 800 leaves.
	friendTweets, botTweets = 100, 50_000
	homeKey                 = "home:9"
)

func newOwnPost(id, author uint64) record.Record {
	return record.Record{Op: tweets.OpPost, ID: id, User: author, Sources: [][]byte{fmt.Append(nil, author)}}
}

func newReply(id, author, answeredUser uint64) record.Record {
	r := newOwnPost(id, author)
	r.Options, r.ReplyAuthor = record.IsReply, answeredUser
	return r
}

func newFollow(author uint64) record.Record {
	return record.Record{Op: feed.OpFollow, Key: []byte(homeKey), Name: fmt.Append(nil, author)}
}

// openFriendAndBot returns a state in which homeKey follows friend and bot.
func openFriendAndBot(t *testing.T, newBotPost func(id uint64) record.Record) *state.State {
	s := openState(t)
	mustApply(t, s, state.ConfigureRecord(s.Settings()), newFollow(friend), newFollow(bot))
	for id := uint64(1); id <= friendTweets+botTweets; id++ {
		if id <= friendTweets {
			mustApply(t, s, newOwnPost(id, friend))
		} else {
			mustApply(t, s, newBotPost(id))
		}
	}
	return s
}

func runTasks(t *testing.T, s *state.State) {
	for s.HasTask(0) {
		_ = s.RunTask(0, func(records ...record.Record) error {
			mustApply(t, s, records...)
			return nil
		})
	}
}

func readIDs(t *testing.T, s *state.State, count int, filters feed.Filters) (ids []uint64) {
	t.Helper()
	var reader feed.Reader
	defer reader.Close()
	if err := reader.OpenTimeline(s.Feed, []byte(homeKey), 0); err != nil {
		t.Fatal(err)
	}
	page, err := reader.ReadPage(&feed.Query{Span: timelinecache.FullSpan, Count: count, Filters: filters})
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range page {
		ids = append(ids, e.ID)
	}
	return ids
}

func TestPageDoesNotReadTweetsOfExcludedAuthor(t *testing.T) {
	for name, c := range map[string]struct {
		change  record.Record
		filters feed.Filters
	}{
		"hidden":       {change: record.Record{Op: tweets.OpSetUserStatus, User: bot, Count: uint64(tweets.Hidden)}},
		"deleted":      {change: record.Record{Op: tweets.OpSetUserStatus, User: bot, Count: uint64(tweets.Deleted)}},
		"muted":        {change: record.Record{Op: feed.OpMute, Key: []byte(homeKey), User: bot}},
		"MUTES option": {record.Record{Op: feed.OpMute, Key: []byte("other"), User: bot}, feed.Filters{Mutes: []byte("other")}},
	} {
		s := openFriendAndBot(t, func(id uint64) record.Record { return newOwnPost(id, bot) })
		mustApply(t, s, c.change)
		s, disk := reopenCold(t, s)
		const maxReads = 150 // with mutes, a page reads the friend's tweets
		if ids := readIDs(t, s, 2, c.filters); !slices.Equal(ids, []uint64{100, 99}) || disk.readCount > maxReads {
			t.Errorf("%s: the page is %v after %d row reads, expected [100 99] after at most %d", name, ids, disk.readCount, maxReads)
		}
	}
}

// openSupportAccount is openFriendAndBot where each tweet of bot replies to the user with its id.
func openSupportAccount(t *testing.T) *state.State {
	s := openFriendAndBot(t, func(id uint64) record.Record { return newReply(id, bot, id) })
	mustApply(t, s, newFollow(120), newFollow(30_000), newOwnPost(100_000, bot))
	return s
}

func TestPageDoesNotReadRepliesToUnfollowedUsers(t *testing.T) {
	s := openSupportAccount(t)
	runTasks(t, s)
	s, disk := reopenCold(t, s)
	const maxReads = 60
	expected := []uint64{100_000, 30_000, 120, 100}
	if ids := readIDs(t, s, 4, feed.Filters{}); !slices.Equal(ids, expected) || disk.readCount > maxReads {
		t.Errorf("the page is %v after %d row reads, expected %v after at most %d", ids, disk.readCount, expected, maxReads)
	}
}

// Format 1 has the replies only in their source's list.
func TestMigrationIndexesRepliesOfFormat1(t *testing.T) {
	s := openState(t)
	for author := range uint64(300) { // several steps of the search
		mustApply(t, s, newOwnPost(author+1, author))
	}
	source, _ := s.Graph.FindAuthor(bot)
	list := s.Tweets.Listings(source.Number).Set
	for id := uint64(1000); id < botTweets; id++ {
		listing := tweets.Listing{ID: id, Author: bot, Kind: tweets.ReplyToOther, Other: id}
		if id >= botTweets-100 {
			listing = tweets.Listing{ID: id, Author: bot}
		}
		list.Add(listing)
	}
	mustApply(t, s, newFollow(bot), newFollow(2000), state.ConfigureRecord(s.Settings()))
	runTasks(t, s)
	s, disk := reopenCold(t, s)
	const maxReads = 60
	if ids := readIDs(t, s, 200, feed.Filters{}); len(ids) != 102 || ids[100] != 2000 || disk.readCount > maxReads {
		t.Errorf("the page is %v after %d row reads, expected 100 tweets, 2000 and 3 after at most %d", ids, disk.readCount, maxReads)
	}
}

func TestIncompleteReplyIndexOmitsNoReply(t *testing.T) {
	s, expected := openSupportAccount(t), []uint64{100_000, 30_000, 120, 100}
	if ids := readIDs(t, s, 4, feed.Filters{}); !s.Tweets.HasRepliesToIndex() || !slices.Equal(ids, expected) {
		t.Errorf("the page is %v and HasRepliesToIndex = %t, expected %v and true", ids, s.Tweets.HasRepliesToIndex(), expected)
	}
}

func TestErasureEmptiesReplyIndex(t *testing.T) {
	s := openSupportAccount(t)
	countRows := func() int64 {
		return s.Rows.OpenTable(rows.ReplyBuckets, rows.WriteBack).Len() + s.Rows.OpenTable(rows.ReplyIndexSources, rows.WriteBack).Len()
	}
	before := countRows()
	mustApply(t, s, record.Record{Op: tweets.OpSetUserStatus, User: bot, Count: uint64(tweets.Deleted)})
	if runTasks(t, s); before == 0 || countRows() != 0 {
		t.Errorf("the reply index has %d rows before the erasure and %d after it, expected some and 0", before, countRows())
	}
}

// A cold page must request its rows in a few rounds, and not one at a time.
func TestColdPageNeedsFewLoadRounds(t *testing.T) {
	const authorCount, tweetCount, maxRounds = 10, 2000, 16
	s := openState(t)
	mustApply(t, s, record.Record{Op: feed.OpMute, Key: []byte(homeKey), User: 77})
	for author := range uint64(authorCount) {
		mustApply(t, s, newFollow(author))
	}
	for id := uint64(1); id <= tweetCount; id++ {
		post := newOwnPost(id, id%authorCount)
		if id%100 == 50 {
			post = newReply(id, id%authorCount, 1000+id)
		}
		mustApply(t, s, post, record.Record{Op: tweets.OpSetTweetStatus, ID: tweetCount + id, Count: uint64(tweets.Hidden)})
	}
	s, _ = reopenCold(t, s)
	s.Rows.StopBlocking()
	for roundCount := 0; ; {
		miss := rows.Try(func() { readIDs(t, s, 20, feed.Filters{}) })
		if miss == nil {
			return
		}
		if miss.NeedsReadView { // only on a slow machine
			continue
		}
		if roundCount++; roundCount > maxRounds {
			t.Fatalf("the page needs more than %d load rounds", maxRounds)
		}
		if err := s.Rows.ReadMissed(miss, func() {}); err != nil || !s.Rows.InstallMissed(miss, rows.NoPin) {
			t.Fatalf("load round %d failed: %v", roundCount, err)
		}
	}
}
