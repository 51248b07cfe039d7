package engine_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"tlcache/internal/engine"
	"tlcache/internal/state"
	"tlcache/internal/state/feed"
	"tlcache/internal/state/record"
	"tlcache/internal/state/tweets"
	"tlcache/internal/storage/rows"
)

// makeReversibleWrites returns count random writes, none of which is a flush.
func makeReversibleWrites(rng *rand.Rand, count int) (records []record.Record) {
	for len(records) < count {
		if r := randomWrite(rng); r.Op != state.OpFlush {
			records = append(records, r)
		}
	}
	return records
}

func TestAbortedAttemptLeavesNoTrace(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 1))
			plain, aborting := newMachine().start(t), newMachine().start(t)
			for step := range 400 {
				writes, discarded := makeReversibleWrites(rng, 3), makeReversibleWrites(rng, 10)
				plain.write(writes...)
				tx, isAborted := aborting.Begin(), false
				requireNoError(t, tx.RunWrite(func(s *state.State) error {
					if isAborted {
						apply(&tx, writes...)
						return nil
					}
					apply(&tx, discarded...)
					for _, key := range keys { // caches windows and visibilities of the discarded state
						tx.TryRead(func() { _, _ = readAllEntries(s, key, tx.Now()) })
					}
					isAborted = true
					panic(new(rows.Miss))
				}))
				requireNoError(t, tx.Finish())
				// Otherwise the engines would run their background tasks between different writes.
				requireNoError(t, errors.Join(plain.RunBackgroundTasks(), aborting.RunBackgroundTasks()))
				switch step % 40 {
				case 10:
					requireNoError(t, aborting.Checkpoint())
				case 20:
					aborting.expectState("an engine with aborted attempts", plain.dumpState())
				case 30:
					requireNoError(t, aborting.EvictAll())
				}
			}
			expected := plain.dumpState()
			requireNoError(t, aborting.EvictAll())
			aborting.expectState("an engine with aborted attempts, after eviction", expected)
			aborting.newReplica().start(t).expectState("its replica", expected)
		})
	}
}

// describeState is the part of node.dumpState that one state can produce.
func describeState(s *state.State, now int64) (lines []string) {
	for _, key := range keys {
		entries, err := readAllEntries(s, key, now)
		lines = append(lines, describeKey(s, key, now, entries, err)...)
	}
	for id := range uint64(tweetIDs) {
		lines = append(lines, describeTweet(s, id))
	}
	return append(lines, describeCounts(s))
}

func openReadView(tx *engine.Tx) *engine.ReadView {
	tx.Read()
	defer tx.Release()
	view := tx.OpenReadView()
	for _, key := range keys {
		view.Watch([]byte(key))
	}
	return view
}

func TestReadViewsAreUnaffectedByLaterWrites(t *testing.T) {
	type openView struct {
		*engine.ReadView
		expected []string
	}
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng, n := rand.New(rand.NewPCG(seed, 2)), newMachine().start(t)
			tx := n.Begin()
			var views []openView
			for range 40 {
				n.write(makeReversibleWrites(rng, 20)...)
				expected := n.dumpState()
				if rng.IntN(2) == 0 {
					requireNoError(t, n.EvictAll())
					requireNoError(t, read(&tx, func(s *state.State) { // makes some timelines resident without a window
						for _, key := range keys[:rng.IntN(len(keys))] {
							_ = s.Feed.Preload([]byte(key), tx.Now())
						}
					}))
				}
				views = append(views, openView{openReadView(&tx), expected})
				n.write(makeReversibleWrites(rng, 10)...)
				for len(views) > rng.IntN(5) {
					i := rng.IntN(len(views))
					var actual []string
					runConcurrently(t, func() {
						requireNoError(t, tx.ReadFromView(views[i].ReadView, func(s *state.State) error {
							actual = describeState(s, tx.Now())
							return nil
						}))
					}, n.Checkpoint)
					tx.CloseReadView(views[i].ReadView)
					requireNoError(t, tx.Finish())
					expectLines(t, "a read view", actual, views[i].expected)
					views = slices.Delete(views, i, i+1)
				}
			}
			// The windows that the views have built must reflect the later writes.
			n.expectState("the live engine", n.newReplica().start(t).dumpState())
		})
	}
}

func TestReadViewExpiresWhenItsHistoryIsTooLarge(t *testing.T) {
	const textBytes, tweetCount = 60 << 10, 100 // over a sixteenth of the budget
	n := newMachine().start(t)
	writeAll := func(op record.Op, character byte) {
		for id := range uint64(tweetCount) {
			r := record.Record{Op: op, ID: id, Text: bytes.Repeat([]byte{character}, textBytes)}
			if op == tweets.OpPost {
				r.Sources = [][]byte{[]byte("0")}
			}
			n.write(r)
		}
	}
	writeAll(tweets.OpPost, 'a')
	tx := n.Begin()
	view := openReadView(&tx)
	writeAll(tweets.OpEdit, 'b')
	err := tx.ReadFromView(view, func(s *state.State) error { return fmt.Errorf("read %s", describeTweet(s, 0)[:80]) })
	if tx.CloseReadView(view); !errors.Is(err, feed.ErrScanTimeout) {
		t.Errorf("a read of the expired view returned %v, expected %v", err, feed.ErrScanTimeout)
	}

	// RunRead starts again on a new view.
	var characters []byte
	hasEdited := false
	requireNoError(t, read(&tx, func(s *state.State) {
		s.Rows.RequireReadView()
		characters = nil
		for id := range uint64(tweetCount) {
			tweet, _ := s.Tweets.Get(id)
			if characters = append(characters, tweet.Text[0]); !hasEdited {
				hasEdited = true
				writeAll(tweets.OpEdit, 'c')
			}
		}
	}))
	requireNoError(t, tx.Finish())
	if expected := bytes.Repeat([]byte{'c'}, tweetCount); !bytes.Equal(characters, expected) {
		t.Errorf("the tweets start with %s, expected %s", characters, expected)
	}
}

func TestColdFollowerAppliesALongAppendWithAFlush(t *testing.T) {
	var writes []record.Record
	for i := range uint64(300) {
		writes = append(writes, newPush(fmt.Sprint("list:", i), 1))
	}
	follower := newMachine().start(t)
	follower.write(writes...)
	requireNoError(t, follower.EvictAll())
	position := follower.BecomeFollower()
	var data []byte
	for _, r := range append(writes, record.Record{Op: state.OpFlush}, newPush("list:0", 1)) {
		if r.Op == feed.OpPush {
			r.ID = 2
		}
		data = r.Append(data)
	}
	requireNoError(t, follower.ApplyReplicated(position+uint64(len(data)), data))
	follower.expectIDs("list:0", 2)
	follower.expectIDs("list:1")
}
