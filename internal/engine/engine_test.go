package engine_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"tlcache/internal/engine"
	"tlcache/internal/state"
	"tlcache/internal/state/keyspace"
	"tlcache/internal/state/likes"
	"tlcache/internal/state/record"
	"tlcache/internal/state/tweets"
	"tlcache/internal/storage/rows"
)

// runConcurrently calls each job in a loop, on its own goroutine, until work returns.
func runConcurrently(t *testing.T, work func(), jobs ...func() error) {
	var running sync.WaitGroup
	done := make(chan struct{})
	defer running.Wait()
	defer close(done)
	for _, job := range jobs {
		running.Go(func() {
			for {
				if err := job(); err != nil {
					t.Error(err)
					return
				}
				select {
				case <-done:
					return
				case <-time.After(100 * time.Microsecond):
				}
			}
		})
	}
	work()
}

func TestReplicaAndRecoveryReproduceState(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng, n := rand.New(rand.NewPCG(seed, 0)), newMachine().start(t)
			// Before the epoch, generated ids count up from 1, so they collide with the ids of randomWrite.
			n.clock.Add(-time.Hour.Milliseconds())
			read := func() (err error) {
				tx := n.Begin()
				for _, key := range keys {
					_, pageErr := readTimeline(&tx, key)
					err = errors.Join(err, pageErr)
				}
				return errors.Join(err, tx.Finish())
			}
			for range 2 {
				runConcurrently(t, func() {
					for i := range 150 {
						n.write(randomWrite(rng), randomWrite(rng), randomWrite(rng))
						if n.clock.Add(rng.Int64N(300) - 100); i%100 == 50 {
							requireNoError(t, n.EvictAll())
						}
					}
				}, n.Checkpoint, n.EvictAll, read)
				for range 50 { // records for recovery to replay
					n.write(randomWrite(rng))
				}
				expected := n.dumpState()
				replica := n.newReplica().start(t)
				replica.expectState("a replica", expected)
				recovered := n.cloneAfterPowerLoss().start(t)
				recovered.expectState("a recovered engine", expected)
				requireNoError(t, errors.Join(n.stop(), replica.stop()))
				n = recovered
			}
		})
	}
}

func TestFinishWaitsForSync(t *testing.T) {
	n := newMachine().start(t)
	// The delay gives a Finish that does not wait for the sync time to return early.
	n.log.onAppend.set(func([]byte) error {
		time.Sleep(20 * time.Millisecond)
		return nil
	})
	for name, finish := range map[string]func(writer, other *engine.Tx) error{
		"the write": func(writer, _ *engine.Tx) error { return writer.Finish() },
		"a read": func(_, other *engine.Tx) error {
			other.Read()
			return other.Finish()
		},
		"a repeated write": func(_, other *engine.Tx) error {
			apply(other, newPush("list", 1))
			return other.Finish()
		},
	} {
		n.write(record.Record{Op: keyspace.OpDrop, Key: []byte("list")})
		writer, other := n.Begin(), n.Begin()
		apply(&writer, newPush("list", 1))
		expected := n.Position()
		writer.Release()
		requireNoError(t, finish(&writer, &other))
		if actual := n.log.end(); actual != expected {
			t.Errorf("%s finished when the log ended at %d, expected %d", name, actual, expected)
		}
	}
}

func TestCriticalSectionIsOneAppend(t *testing.T) {
	n := newMachine().start(t)
	n.write(newPush("earlier", 1))
	var appends []string
	n.log.onAppend.set(func(data []byte) error {
		appends = append(appends, string(data))
		return nil
	})
	first, second := newPush("a", 1), newPush("b", 2)
	tx := n.Begin()
	requireNoError(t, tx.RunWrite(func(*state.State) error {
		apply(&tx, first, first)
		tx.Read()
		apply(&tx, second)
		return nil
	}))
	requireNoError(t, tx.Finish())
	if expected := string(second.Append(first.Append(nil))); len(appends) != 1 || appends[0] != expected {
		t.Errorf("the appends are %x, expected only %x", appends, expected)
	}
}

func TestLazySyncRepliesFirstAndSyncsInBackground(t *testing.T) {
	m := newMachine()
	m.lazySync = true
	n, replied, synced := m.start(t), make(chan struct{}), make(chan struct{})
	requireNoError(t, n.Checkpoint())
	n.log.onAppend.set(func([]byte) error {
		<-replied
		close(synced)
		return nil
	})
	n.write(newPush("list", 1))
	close(replied)
	<-synced
	requireNoError(t, n.Checkpoint())
	n.cloneAfterPowerLoss().start(t).expectIDs("list", 1)
}

func TestFailureAcknowledgesAndSavesNothing(t *testing.T) {
	failFiles := func(n *node, kind errorfs.OpKind, suffix string) {
		n.onFile.set(func(op errorfs.Op) error {
			if op.Kind == kind && strings.HasSuffix(op.Path, suffix) {
				return errorfs.ErrInjected
			}
			return nil
		})
	}
	failing := newPush("list:0", 9)
	for name, fail := range map[string]func(*node, *engine.Tx){
		"append": func(n *node, tx *engine.Tx) {
			n.log.onAppend.set(func([]byte) error { return errorfs.ErrInjected })
			apply(tx, failing)
		},
		"read for a write": func(n *node, tx *engine.Tx) {
			failFiles(n, errorfs.OpFileReadAt, ".sst")
			apply(tx, failing, record.Record{Op: likes.OpLike, ID: 100, User: 2})
		},
		"read": func(n *node, tx *engine.Tx) {
			failFiles(n, errorfs.OpFileReadAt, ".sst")
			if err := read(tx, func(s *state.State) { s.Likes.Users(100) }); !errors.Is(err, errorfs.ErrInjected) {
				n.t.Errorf("the read returned error %v, expected %v", err, errorfs.ErrInjected)
			}
		},
		"checkpoint": func(n *node, _ *engine.Tx) {
			failFiles(n, errorfs.OpFileWrite, "staging/0.sst")
			n.write(newPush("other", 1), record.Record{Op: keyspace.OpDrop, Key: []byte("other")})
			if err := n.Checkpoint(); !errors.Is(err, errorfs.ErrInjected) {
				n.t.Errorf("Checkpoint returned error %v, expected %v", err, errorfs.ErrInjected)
			}
		},
		"panic": func(_ *node, tx *engine.Tx) {
			defer func() { tx.AbortAfterPanic(recover()) }()
			apply(tx, failing, record.Record{Op: 255})
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newMachine().start(t)
			writes := []record.Record{newPush("list:0", 1)}
			for id := range uint64(2000) { // enough rows that opening the store does not cache them all
				writes = append(writes, record.Record{Op: likes.OpLike, ID: id / 10, User: 1000 + id})
			}
			n.write(writes...)
			expected := n.dumpState()
			requireNoError(t, n.stop())

			n = n.start(t)
			saved, tx := n.log.end(), n.Begin()
			if fail(n, &tx); tx.Finish() == nil {
				t.Fatal("Finish acknowledges the failed work")
			}
			<-n.Failed()
			if n.tryWrite(newPush("list:0", 10)) == nil || n.Checkpoint() == nil {
				t.Error("a failed engine accepted a write or a checkpoint")
			}
			n.onFile.set(func(errorfs.Op) error { return nil })
			if position, err := n.Store.Position(); err != nil || position != saved {
				t.Errorf("the store is at %d, %v; expected %d", position, err, saved)
			}
			if n.stop() == nil {
				t.Error("Close does not report the failure")
			}
			n.cloneAfterPowerLoss().start(t).expectState("a restarted engine", expected)
		})
	}
}

func TestPanicDuringReadDoesNotFailEngine(t *testing.T) {
	n := newMachine().start(t)
	tx := n.Begin()
	tx.Read()
	tx.AbortAfterPanic("a bug")
	n.write(newPush("list", 1))
	n.expectIDs("list", 1)
}

func TestFlushDuringACheckpoint(t *testing.T) {
	n := newMachine().start(t)
	n.write(newPush("saved", 1), newPush("again", 2))
	requireNoError(t, n.EvictAll())
	n.write(newPush("frozen", 3), newPush("again", 4))
	flush := sync.OnceValue(func() error { return n.tryWrite(record.Record{Op: state.OpFlush}, newPush("again", 5)) })
	n.onFile.set(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpCreate && strings.HasSuffix(op.Path, "staging/0.sst") {
			return flush()
		}
		return nil
	})
	// The first checkpoint saves the keys from before the flush, and the second erases them.
	for range 2 {
		requireNoError(t, n.EvictAll())
		for _, n := range []*node{n, n.cloneAfterPowerLoss().start(t)} {
			n.expectIDs("saved")
			n.expectIDs("frozen")
			n.expectIDs("again", 5)
		}
	}
}

func TestLoweredCapPermanentlyTrimsTimelinesOnDisk(t *testing.T) {
	m := newMachine()
	n := m.start(t)
	for id := range uint64(5) {
		n.write(newPush("read", id), newPush("unread", id))
	}
	requireNoError(t, n.stop())
	m.timelineCap = 2
	n = m.start(t)
	n.expectIDs("read", 4, 3)
	requireNoError(t, n.stop())
	m.timelineCap = 5
	n = m.start(t)
	n.write(newPush("read", 9), newPush("unread", 9))
	requireNoError(t, n.EvictAll())
	for _, n := range []*node{n, n.newReplica().start(t)} {
		n.expectIDs("read", 9, 4, 3)
		n.expectIDs("unread", 9, 4, 3)
	}
}

func TestBackgroundTasksRemoveAllExpiredAndDeletedRows(t *testing.T) {
	const user, count = 7, 700 // more than one set leaf holds, and than one background task handles
	n := newMachine().start(t)
	var writes []record.Record
	for i := range uint64(count) {
		list := fmt.Sprint("list:", i)
		writes = append(writes,
			newPush(list, i), record.Record{Op: keyspace.OpExpire, Key: []byte(list), Time: int64(i) * 10},
			record.Record{Op: likes.OpLike, ID: i, User: user},
			record.Record{
				Op: tweets.OpPost, User: user, Options: record.GeneratedID | record.HasToken, Name: []byte(list),
				Sources: [][]byte{[]byte([]string{"7", "group:go"}[i%2])},
			},
		)
	}
	n.write(writes...)
	requireNoError(t, n.EvictAll())
	n.write(record.Record{Op: tweets.OpSetUserStatus, User: user, Count: uint64(tweets.Deleted)})
	n.clock.Add((24 * time.Hour).Milliseconds())
	requireNoError(t, errors.Join(n.RunBackgroundTasks(), n.EvictAll()))

	tx := n.Begin()
	defer tx.Release()
	for _, table := range []rows.TableID{
		rows.Keys, rows.KeyNames, rows.KeyNumbers, rows.Expiries, rows.SourceTweets, rows.RestrictedTweets,
		rows.Tokens, rows.TokenQueue, rows.ErasingUsers, rows.Likes, rows.LikeIndex,
	} {
		if left := tx.Write().Rows.OpenTable(table, 0).Len(); left != 0 {
			t.Errorf("table %d has %d rows, expected 0", table, left)
		}
	}
}

func TestDiskUsageAndReplayAreBoundedByLiveData(t *testing.T) {
	const textBytes, limitBytes = 60 << 10, 1 << 20
	n, random := newMachine().start(t), rand.NewChaCha8([32]byte{})
	n.write(record.Record{Op: tweets.OpPost, ID: 1, Sources: [][]byte{[]byte("0")}})
	for round := range uint64(50) {
		text := make([]byte, textBytes)
		_, _ = random.Read(text) // never fails
		n.write(record.Record{Op: tweets.OpEdit, ID: 1, Text: text}, newPush("list", round))
		requireNoError(t, n.Checkpoint())
	}
	n.write(newPush("list", 50))
	requireNoError(t, n.stop())
	if log := n.log.snapshot(); log.trimmed != log.end() {
		t.Errorf("closing left the log from %d to %d to replay", log.trimmed, log.end())
	}
	n = n.start(t)
	n.expectIDs("list", 50, 49, 48, 47, 46)
	// Pebble compacts in the background.
	for deadline := time.Now().Add(time.Minute); n.Store.DiskBytes() > limitBytes; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("one tweet of %d bytes, edited repeatedly, uses %d bytes on disk; expected at most %d", textBytes, n.Store.DiskBytes(), limitBytes)
		}
	}
}

func TestMemoryStaysNearItsBudget(t *testing.T) {
	const budget, textBytes, count = 8 << 20, 32 << 10, 750
	m := newMachine()
	m.budgetBytes = budget
	n, peak := m.start(t), int64(0)
	text := func(id uint64) []byte { return []byte(strings.Repeat(fmt.Sprintf("%8d", id), textBytes/8)) }
	for id := range uint64(count) {
		n.write(record.Record{Op: tweets.OpPost, ID: id, Text: text(id), Sources: [][]byte{[]byte("0")}})
		peak = max(peak, n.Stats().CacheMappedBytes)
	}
	for id := range uint64(count) {
		tx := n.Begin()
		requireNoError(t, read(&tx, func(s *state.State) {
			if actual, _ := s.Tweets.Get(id); string(actual.Text) != string(text(id)) {
				t.Errorf("tweet %d has text %.16q..., expected %.16q...", id, actual.Text, text(id))
			}
		}))
		requireNoError(t, tx.Finish())
		peak = max(peak, n.Stats().CacheMappedBytes)
	}
	// The limit is twice the budget because segments are large relative to it, and a checkpoint
	// copies its rows.
	if peak > 2*budget {
		t.Errorf("%d bytes of tweets grew the arena to %d bytes with a budget of %d", count*textBytes, peak, budget)
	}
}
