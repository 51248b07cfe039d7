package test

import (
	"errors"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"tlcache/internal/daemon"
)

// With crashesPerSeed, TLCACHE_TEST_SEEDS=1-100 runs a thousand crashes. A seed determines the
// load and the fault points, but not the interleaving of goroutines.
const crashesPerSeed = 10

func TestPowerCuts(t *testing.T) {
	forEachSeed(t, 4, func(t *testing.T, seed uint64) {
		if err := crashRepeatedly(t, seed, "always", nil); err != nil {
			t.Fatal(err)
		}
	})
}

// After the daemon stops, a power failure discards the data that a failed sync left unsynced.
func TestIOErrors(t *testing.T) {
	forEachSeed(t, 3, func(t *testing.T, seed uint64) {
		if err := crashRepeatedly(t, seed, "always", syscall.EIO); err != nil {
			t.Fatal(err)
		}
	})
}

func TestPowerCutsUnderEverysecLoseButDoNotTear(t *testing.T) {
	t.Parallel()
	if err := crashRepeatedly(t, 1, "everysec", nil); !errors.Is(err, errLost) || errors.Is(err, errTorn) {
		t.Fatalf("got %v, expected only %q", err, errLost)
	}
}

// A faultyFS is a file system that injects one fault, at a scheduled operation.
type faultyFS struct {
	vfs.FS
	disk    *vfs.MemFS
	checker *crashChecker
	loss    vfs.CrashCloneCfg
	failure error // returned by the scheduled operation; nil simulates a power failure

	mu            sync.Mutex
	pathSubstring string // only operations on paths that contain it decrement countdown
	countdown     int
	faultPath     string     // the path of the operation that got the fault
	crashedDisk   *vfs.MemFS // the contents of the disk after the crash
}

func newFaultyFS(disk *vfs.MemFS, checker *crashChecker, rng RNG, failure error) *faultyFS {
	m := &faultyFS{disk: disk, checker: checker, failure: failure}
	m.FS = errorfs.Wrap(disk, errorfs.InjectorFunc(m.injectFault))
	m.loss = vfs.CrashCloneCfg{UnsyncedDataPercent: pick(rng, 0, 0, 30, 70, 100), RNG: newRNG(rng.Uint64()).Rand}
	checker.crashed.Store(false)
	return m
}

// ReuseForWrite injects faults into a recycled WAL, which errorfs does not wrap.
func (m *faultyFS) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := m.FS.ReuseForWrite(old, name, category)
	if err != nil {
		return nil, err
	}
	return errorfs.WrapFile(file, errorfs.InjectorFunc(func(op errorfs.Op) error {
		op.Path = name
		return m.injectFault(op)
	})), nil
}

func (m *faultyFS) scheduleFault(pathSubstring string, countdown int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.pathSubstring, m.countdown = pathSubstring, countdown
}

func (m *faultyFS) injectFault(op errorfs.Op) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	counts := strings.Contains(op.Path, m.pathSubstring) && (m.failure != nil || op.Kind.ReadOrWrite() == errorfs.OpIsWrite)
	if !counts || m.countdown == 0 {
		return nil
	}
	if m.countdown--; m.countdown > 0 {
		return nil
	}
	if m.faultPath = op.Path; m.failure == nil {
		m.crashLocked()
	}
	return m.failure
}

// Halt implements durable.Halter. The daemon keeps running until it is closed, and its
// replies are ignored.
func (m *faultyFS) Halt() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.crashLocked()
}

func (m *faultyFS) crashLocked() {
	if m.crashedDisk == nil {
		time.Sleep(2 * time.Millisecond) // lets any reply that did not wait for the sync arrive
		m.checker.crashed.Store(true)
		m.crashedDisk, m.countdown = m.disk.CrashClone(m.loss), 0
	}
}

// crashRepeatedly crashes a daemon crashesPerSeed times, and returns the first violation that
// the crash checker finds.
func crashRepeatedly(t *testing.T, seed uint64, fsync string, failure error) error {
	rng, checker, disk := newRNG(seed), newCrashChecker(t, seed), vfs.NewCrashableMem()
	cfg := daemon.DefaultConfig()
	cfg.Listen, cfg.Dir, cfg.Fsync = "127.0.0.1:0", t.TempDir(), fsync
	cfg.Overrides.TimelineCap, cfg.ScanTimeout = new(checkerTimelineCap), testTimeout
	for crashes := 0; ; crashes++ {
		m, last := newFaultyFS(disk, checker, rng, failure), crashes == crashesPerSeed
		cfg.FS = m
		inStart := !last && rng.isChosen(25)
		if inStart {
			m.scheduleFault("", 1+rng.IntN(150))
		}
		running, err := daemon.Start(cfg)
		if m.scheduleFault("", 0); err != nil && (failure == nil || m.faultPath == "") {
			t.Fatalf("start after %d crashes: %v", crashes, err)
		}
		during := "start"
		if err == nil && m.faultPath == "" {
			t.Cleanup(func() { _ = running.Close() }) // in case of t.Fatal
			if err := checker.verify(dial(t, running.Addr(), false)); err != nil || last {
				return errors.Join(err, running.Close())
			}
			during = "load"
			m.scheduleFault(pickFaultPoint(rng))
			loadWithCheckpoints(running, checker, rng)
			if !checker.crashed.Load() && running.Err() == nil {
				during = "shutdown"
				m.scheduleFault("", 1+rng.IntN(40))
			}
		}
		if err == nil {
			if err := running.Close(); err != nil && failure == nil {
				t.Fatalf("close: %v", err)
			}
		}
		m.Halt()
		t.Logf("crash during %s at %q", during, strings.TrimPrefix(m.faultPath, cfg.Dir))
		disk = m.crashedDisk
	}
}

// pickFaultPoint returns arguments for scheduleFault. It favors the rare operations of
// checkpoints and log trimming.
func pickFaultPoint(rng RNG) (pathSubstring string, countdown int) {
	choice := pick(rng, []weighted[string]{
		{300, ""}, {100, ".log"}, {40, "staging"}, {40, "/state"}, {6, "state/MANIFEST"}, {6, "log/MANIFEST"}, {20, ".sst"},
	}...)
	return choice.value, 1 + rng.IntN(choice.weight)
}

func loadWithCheckpoints(running *daemon.Daemon, checker *crashChecker, rng RNG) {
	var saving sync.WaitGroup
	loaded, rng := make(chan struct{}), newRNG(rng.Uint64())
	saving.Go(func() {
		for !isClosed(loaded) {
			time.Sleep(time.Duration(rng.IntN(10_000)) * time.Microsecond)
			// An error from these fails the engine, which ends the load.
			_ = pick(rng, running.Checkpoint, running.Checkpoint, running.Checkpoint, running.EvictAll)()
		}
	})
	checker.runLoad(running.Addr(), 1000, nil)
	close(loaded)
	saving.Wait()
}
