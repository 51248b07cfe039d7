//go:build !race

package test

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"tlcache/internal/testutil/testenv"
)

// At the minimum --maxmemory, checkpoints and evictions occur every few megabytes.
// In the full suite, TLCACHE_TEST_SEEDS=1-10 runs fifty kills under load.
func TestKills(t *testing.T) {
	forEachSeed(t, 1, func(t *testing.T, seed uint64) {
		rng, checker, dir := newRNG(seed), newCrashChecker(t, seed), t.TempDir()
		flags := []string{"--maxmemory", "80mb", "--timeline-cap", fmt.Sprint(checkerTimelineCap)}
		s := startDaemonProcess(t, dir, flags...)
		for range testenv.ChooseSize(t, 2, 5) {
			// The kill point is a write count, so that it does not depend on the machine's speed.
			first := checker.writers[0]
			killPoint, stop := first.acknowledged.Load()+20+rng.Int64N(600), startLoad(checker, s.addr)
			waitUntil(t, "the load", func() bool { return first.acknowledged.Load() >= killPoint })
			s.kill()
			stop()
			if rng.isChosen(50) { // again, during recovery
				recovering := launchDaemon(t, dir, flags...)
				time.Sleep(time.Duration(rng.IntN(80)) * time.Millisecond)
				recovering.Signal(t, syscall.SIGKILL)
				recovering.Wait(t)
			}
			s = startDaemonProcess(t, dir, flags...)
			checker.mustVerify(s.client)
		}
		t.Logf("%d changes by the first writer; log position %d", len(checker.writers[0].history), s.getInfo("log_position"))
	})
}
