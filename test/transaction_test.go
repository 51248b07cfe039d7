package test

import (
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tlcache/internal/daemon"
	"tlcache/internal/testutil/model"
)

const (
	queued    model.Status = "QUEUED"
	execAbort model.Error  = "EXECABORT"
)

func TestExecIsAtomicAcrossCrashes(t *testing.T) {
	forEachSeed(t, 2, func(t *testing.T, seed uint64) {
		s, rng := startServer(t), newRNG(seed)
		// Each transaction spans several socket reads and several log blocks.
		padding := strings.Repeat("x", 20<<10)
		var transactions []command
		for i := range 40 {
			transactions = append(transactions, cmd("MULTI"), cmdf("HINCRBY first n 1"),
				cmdf("HSET pad a %d%s b %[1]d%[2]s", i, padding), cmdf("HINCRBY last n 1"), cmd("EXEC"))
		}
		count := func(key string) any { return s.mustDo("HINCRBY %s n 0", key) }
		for range 3 {
			minCount, _ := count("first").(int)
			writer := s.connect(t)
			var writing sync.WaitGroup
			writing.Go(func() { _ = writer.write(transactions...) }) // the crash may interrupt it
			for range 1 + rng.IntN(20) {
				for range 5 {
					writer.receive()
				}
				minCount++
			}
			seen := s.asArray(s.mustPipeline([]command{cmd("MULTI"), cmdf("HGET first n"), cmdf("HGET last n"), cmd("EXEC")})[3])
			s.compare(cmd("EXEC"), seen[0], seen[1])
			s.crash(vfs.CrashCloneCfg{UnsyncedDataPercent: rng.IntN(100), RNG: rand.New(rand.NewPCG(seed, 1))})
			writing.Wait()
			if first, last := count("first"), count("last"); first != last || first.(int) < minCount {
				t.Fatalf("the counters are %v and %v after %d acknowledged transactions", first, last, minCount)
			}
		}
	})
}

func TestTransactionsShareABudget(t *testing.T) {
	t.Parallel()
	const limit, free, overhead = daemon.MinMemory / 4, 16 << 10, 40
	s := startServer(t, func(cfg *daemon.Config) { cfg.MaxMemory, cfg.CacheBytes = daemon.MinMemory, tinyCacheBytes })
	echo := func(bytes int) command { return cmd("ECHO", strings.Repeat("x", bytes-len("ECHO")-2*overhead)) }
	// fillBudget queues commands until the budget is used or one is rejected.
	fillBudget := func(c *client) (last any) {
		c.mustDo("MULTI")
		for range 4 {
			if last = c.do(echo((limit + free) / 4)); last != queued {
				break
			}
		}
		return last
	}

	consumer := s.connect(t)
	s.compare(cmd("ECHO"), queued, fillBudget(consumer))
	s.mustDo("MULTI")
	s.expect(queued, echo(free))
	s.mustDo("EXEC")
	s.mustDo("MULTI")
	s.expect(model.ErrInvalid, echo(free+1))
	s.expect(queued, cmdf("HSET h f 1"))
	s.expect(execAbort, cmd("EXEC"))
	s.expect(0, cmdf("EXISTS h"))

	for _, end := range []string{"DISCARD", "RESET", "EXEC now"} {
		consumer.do(cmdf("%s", end))
		s.compare(cmd("ECHO after", end), queued, fillBudget(consumer))
	}
	consumer.conn.Close()
	for deadline := time.Now().Add(testTimeout); fillBudget(s.client) != queued; s.mustDo("DISCARD") {
		if time.Now().After(deadline) {
			t.Fatal("a closed connection still holds transaction memory")
		}
	}
}
