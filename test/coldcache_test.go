package test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"tlcache/internal/daemon"
	"tlcache/internal/testutil/model"
	"tlcache/internal/testutil/testenv"
)

// A readHook is called before each read of a file that holds rows.
type readHook struct{ atomic.Pointer[func()] }

func (h *readHook) set(f func()) { h.Store(&f) }

// install is an option that wraps the server's file system.
func (h *readHook) install(cfg *daemon.Config) {
	cfg.FS = errorfs.Wrap(cfg.FS, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if f := h.Load(); f != nil && op.Kind == errorfs.OpFileReadAt && strings.Contains(op.Path, "state/") {
			(*f)()
		}
		return nil
	}))
}

// requireUnlockedReads makes each disk read wait until another goroutine has taken the state lock
// exclusively, which never happens if the reader holds it. It returns the number of those reads.
func (s *server) requireUnlockedReads(hook *readHook) *atomic.Int64 {
	var readCount atomic.Int64
	t, d := s.t, s.daemon
	hook.set(func() {
		readCount.Add(1)
		locked := make(chan struct{})
		go func() {
			tx := d.Begin()
			tx.Write()
			tx.Release()
			close(locked)
		}()
		select {
		case <-locked:
		case <-time.After(testTimeout):
			hook.Store(nil)
			t.Errorf("the state lock was held for %v during a disk read", testTimeout)
		}
	})
	t.Cleanup(func() { hook.Store(nil) })
	return &readCount
}

// TestModelWithColdCache evicts all data before each step, so that most commands are aborted, load
// their rows and run again, and reads in long transactions use read views.
func TestModelWithColdCache(t *testing.T) {
	forEachSeed(t, 3, func(t *testing.T, seed uint64) {
		rng := newRNG(seed)
		var hook readHook
		s := startServer(t, deliveries[seed%3].apply, withRandomSettings(rng), hook.install, func(cfg *daemon.Config) { cfg.CacheBytes = 64 << 20 })
		s.reconnect(seed%2 == 0)
		mt := newModelTest(s, rng)
		readCount := s.requireUnlockedReads(&hook)
		stepCount, coldStepCount := testenv.ChooseSize(t, 100, 300), 0
		for range stepCount {
			if rng.isChosen(5) {
				mt.subscribe(mt.gen.key(), rng.isChosen(70))
			}
			mt.clock.advance(time.Duration(rng.IntN(10)) * time.Millisecond)
			mt.evictAll()
			before := s.daemon.Stats()
			pickWeighted(rng, []weighted[func()]{
				{70, func() { mt.check(mt.gen.next()) }},
				{5, mt.checkRandomPipeline},
				{25, mt.checkRandomTransaction},
			})()
			if after := s.daemon.Stats(); after.LoadRounds+after.ReadViews > before.LoadRounds+before.ReadViews {
				coldStepCount++
			}
		}
		mt.evictAll()
		mt.checkAllData()
		if views := s.daemon.Stats().ReadViews; coldStepCount < stepCount/2 || views == 0 || readCount.Load() == 0 {
			t.Errorf("%d of %d steps loaded rows, with %d read views and %d file reads; expected most steps, and some of each",
				coldStepCount, stepCount, views, readCount.Load())
		}
	})
}

// checkRandomTransaction runs random commands in one EXEC. A few transactions are long enough to be
// rehearsed in slices.
func (mt *modelTest) checkRandomTransaction() {
	commands, count := []command{cmd("MULTI")}, pick(mt.gen.RNG, 2, 3, 5, 5, 10, 10, 20, 20, 40, 300)
	for len(commands) <= count {
		if c := mt.gen.next(); !isScan(c) && !mt.mayLeaveFollows(c) {
			commands = append(commands, c)
		}
	}
	var accepted []command
	for i, reply := range mt.pipeline(append(commands, cmd("DISCARD"))) {
		if reply == queued {
			accepted = append(accepted, commands[i])
		}
	}
	mt.logStep("a transaction of %d commands", len(accepted))
	replies := mt.pipeline(slices.Concat([]command{cmd("MULTI")}, accepted, []command{cmd("EXEC")}))
	results := mt.asArray(replies[len(replies)-1])
	mt.compare(cmd("EXEC"), len(accepted), len(results))
	for i, got := range results {
		mt.checkReply(accepted[i], got)
	}
	mt.checkMessages()
}

// storeColdHashes stores count hashes that are each in a different block of the store, and evicts them.
func (s *server) storeColdHashes(count int) (values []string) {
	for i := range count {
		values = append(values, makeRandomText(uint64(i), 16<<10))
		s.expect(1, cmd("HSET", fmt.Sprint("hash:", i), "field", values[i]))
	}
	s.evictAll()
	return values
}

func TestColdReadsOverlapAndBlockNoResidentTimeline(t *testing.T) {
	t.Parallel()
	const readerCount = 6
	var hook readHook
	s := startServer(t, hook.install)
	values := s.storeColdHashes(readerCount + 4)
	s.expect(values[readerCount+3], cmdf("HGET hash:%d field", readerCount+3)) // caches the file's index
	values = values[1:]                                                        // the store may have cached the first block
	s.mustDo("TL.PUSH resident 1 1")

	var blockedCount atomic.Int64
	unblock := make(chan struct{})
	hook.set(func() {
		blockedCount.Add(1)
		<-unblock
	})
	var readers []*client
	func() {
		defer close(unblock)
		for i := range readerCount {
			readers = append(readers, s.connect(t))
			if i%2 == 0 {
				readers[i].send(cmdf("HGET hash:%d field", i+1))
			} else {
				readers[i].send(cmdf("HSETNX hash:%d field other", i+1))
			}
		}
		waitUntil(t, "all clients to wait for the disk at once", func() bool { return blockedCount.Load() >= readerCount })
		s.expect(1, cmdf("TL.PUSH resident 2 1"))
		s.expectIDs([]uint64{2, 1}, "TL.RANGE resident")
	}()
	for i, reader := range readers {
		reader.compare(cmd("the cold command", i), []any{values[i], 0}[i%2], reader.receive())
	}
}

func TestLongReadSeesOneStateWhileWritesContinue(t *testing.T) {
	t.Parallel()
	const fieldCount = 5000
	setAll := func(value string) command {
		c := cmd("HSET", "hash")
		for i := range fieldCount {
			c = append(c, fmt.Sprint("field:", i), value)
		}
		return c
	}
	s := startServer(t)
	s.expect(fieldCount, setAll("0"))
	runConcurrently(t, 2, func(t *testing.T, i int) {
		c := s.connect(t)
		for round := range 20 {
			if i == 0 {
				c.expect(0, setAll(fmt.Sprint(round)))
				continue
			}
			if err := s.daemon.EvictAll(); err != nil {
				t.Fatal(err)
			}
			values := c.asArray(c.do(cmd("HVALS", "hash")))
			if count, distinct := len(values), slices.Compact(values); count != fieldCount || len(distinct) != 1 {
				t.Fatalf("HVALS returned %d values in %d runs of equal ones, expected %d in 1", count, len(distinct), fieldCount)
			}
		}
	})
	if views := s.daemon.Stats().ReadViews; views < 20 {
		t.Errorf("20 long reads opened %d read views", views)
	}
}

func TestLargeColdWriteNeedsFewLoadRounds(t *testing.T) {
	t.Parallel()
	const count = 5000
	var keys, sources, groups command
	for i := range count {
		keys, sources = append(keys, fmt.Sprint("list:", i)), append(sources, fmt.Sprint(i))
		groups = append(groups, fmt.Sprint("group:", i))
	}
	var hook readHook
	s := startServer(t, hook.install)
	s.requireUnlockedReads(&hook)
	for _, c := range []command{
		cmd("TL.MPUSH", count, keys, 1, 1), cmd("TL.MPUSH", count, keys, 2, 1),
		cmd("TL.FOLLOW", "home:1", sources), cmd("TL.FOLLOW", "home:2", sources), cmd("TL.UNFOLLOW", "home:1", sources),
		cmd("TL.FOLLOW", "home:3", groups),
		cmd("TWEET.HIDE", sources), cmd("DEL", keys),
	} {
		s.evictAll()
		before := s.daemon.Stats().LoadRounds
		s.expect(count, c)
		if rounds := s.daemon.Stats().LoadRounds - before; rounds > count/5 {
			t.Errorf("%s of %d items took %d load rounds, expected at most %d", c[0], count, rounds, count/5)
		}
	}
}

func TestRetriedTransactionRunsConnectionCommandsOnce(t *testing.T) {
	t.Parallel()
	s := startServer(t, func(cfg *daemon.Config) { cfg.AllowFlush = true })
	s.reconnect(false)
	values := s.storeColdHashes(2)
	execute := func(commands ...command) any {
		replies := s.mustPipeline(slices.Concat([]command{cmd("MULTI")}, commands, []command{cmd("EXEC")}))
		return replies[len(replies)-1]
	}
	ok := model.Status("OK")
	s.compare(cmd("EXEC"), []any{nil, ok, values[0], 1, "name", 1, "value"}, execute(
		cmdf("CLIENT GETNAME"), cmdf("CLIENT SETNAME name"), cmdf("HGET hash:0 field"), cmdf("HDEL hash:0 field"),
		cmdf("CLIENT GETNAME"), cmdf("HSET hash:1 new value"), cmdf("HGET hash:1 new")))
	s.evictAll()
	s.compare(cmd("EXEC"), []any{values[1], ok, nil}, execute(cmdf("HGET hash:1 field"), cmd("FLUSHALL"), cmdf("HGET hash:1 field")))
}

func TestTransactionReadsAHashThatItThenEmpties(t *testing.T) {
	t.Parallel()
	const fieldCount = 2000
	s := startServer(t, func(cfg *daemon.Config) { cfg.CacheBytes = 64 << 20 })
	value := strings.Repeat("x", 3<<10) // the hash exceeds the limit on the history of read views
	var fields command
	var writes []command
	for i := range fieldCount {
		fields, writes = append(fields, fmt.Sprint(i)), append(writes, cmd("HSET", "hash", i, value))
	}
	s.mustPipeline(writes)
	replies := s.asArray(s.mustPipeline([]command{cmd("MULTI"), cmd("HVALS", "hash"), cmd("HDEL", "hash", fields), cmd("EXEC")})[3])
	s.compare(cmd("HDEL"), fieldCount, replies[1])
	s.compare(cmd("HVALS"), slices.Repeat([]any{value}, fieldCount), replies[0])
}
