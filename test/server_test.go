package test

import (
	"errors"
	"log/slog"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tlcache/durable/stream"
	"tlcache/internal/daemon"
	"tlcache/internal/state/settings"
	"tlcache/internal/testutil/fanoutfault"
)

const tinyCacheBytes = 4 << 20

// A delivery decides which sources are fanned out and which are merged by reads.
type delivery struct {
	name          string
	pullThreshold int
}

var (
	allPushed = delivery{"pushed", math.MaxInt}
	allPulled = delivery{"pulled", 0}
	// With the generator's few timelines, sources cross this threshold often.
	mixed = delivery{"mixed", 2}

	deliveries = []delivery{allPushed, allPulled, mixed}
)

func (d delivery) apply(cfg *daemon.Config) { cfg.PullThreshold = d.pullThreshold }

// forEachDelivery runs f in parallel on a new server for each kind of delivery.
func forEachDelivery(t *testing.T, f func(*testing.T, *server), options ...option) {
	t.Parallel()
	for _, d := range deliveries {
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			f(t, startServer(t, append([]option{d.apply}, options...)...))
		})
	}
}

type option = func(*daemon.Config)

func withTimelineCap(n int) option {
	return func(cfg *daemon.Config) { cfg.Overrides.TimelineCap = &n }
}

// settings returns the server's stored settings, provided that its flags specify every
// non-default one.
func (s *server) settings() settings.Settings { return s.cfg.Overrides.ApplyTo(settings.Default()) }

// A clock changes only when a test advances it.
type clock struct{ millis atomic.Int64 }

func (c *clock) now() time.Time          { return time.UnixMilli(c.millis.Load()) }
func (c *clock) advance(d time.Duration) { c.millis.Add(d.Milliseconds()) }

var errInjected = errors.New("injected fan-out fault")

// A server is a daemon in this process, whose clock, disk and fan-out the test controls, and a
// connection to it that is reopened at each restart.
type server struct {
	*client
	daemon *daemon.Daemon
	cfg    daemon.Config // read at each start
	disk   *vfs.MemFS
	clock  clock

	faultPercent atomic.Int64 // the percentage of chunk attempts that fail
	faultCount   atomic.Int64 // the number of attempts that failed
}

func startServer(t testing.TB, options ...option) *server {
	t.Helper()
	s := &server{client: &client{t: t}, cfg: daemon.DefaultConfig(), disk: vfs.NewCrashableMem()}
	s.clock.millis.Store(time.Date(2026, time.March, 1, 0, 0, 0, 0, time.UTC).UnixMilli())
	s.cfg.Listen = "127.0.0.1:0"
	s.cfg.Dir = t.TempDir()
	s.cfg.FS = s.disk // unless an option sets another file system
	s.cfg.Log = slog.New(slog.DiscardHandler)
	s.cfg.Now = s.clock.now
	s.cfg.WrapFanoutTarget = fanoutfault.NewWrapper(s.injectFanoutFault)
	s.cfg.FanoutBackoff = time.Millisecond
	s.cfg.ScanTimeout = testTimeout // A busy machine must not make a read time out.
	for _, apply := range options {
		apply(&s.cfg)
	}
	s.start()
	t.Cleanup(s.stop)
	return s
}

func (s *server) injectFanoutFault() error {
	if rand.Int64N(100) >= s.faultPercent.Load() {
		return nil
	}
	s.faultCount.Add(1)
	return errInjected
}

func (s *server) start() {
	s.t.Helper()
	if _, own := s.cfg.FS.(*vfs.MemFS); own {
		s.cfg.FS = s.disk
	}
	d, err := daemon.Start(s.cfg)
	// Retry as the program does when one of a node's NATS requests times out.
	for startTime := time.Now(); errors.Is(err, stream.ErrReadFailed) && time.Since(startTime) < testTimeout; {
		d, err = daemon.Start(s.cfg)
	}
	s.requireNoError("start", err)
	s.daemon = d
	s.reconnect(s.resp3)
}

func (s *server) reconnect(resp3 bool) { s.client = dial(s.t, s.daemon.Addr(), resp3) }

// connect opens another connection, which fails t instead of the server's test.
func (s *server) connect(t testing.TB) *client { return dial(t, s.daemon.Addr(), s.resp3) }

func (s *server) stop() {
	s.t.Helper()
	if d := s.daemon; d != nil {
		s.daemon = nil
		s.requireNoError("close", d.Close())
	}
}

func (s *server) restart() {
	s.t.Helper()
	s.stop()
	s.start()
}

// cutPower restarts on a disk that has lost everything that was not synced.
func (s *server) cutPower() {
	s.t.Helper()
	s.crash(vfs.CrashCloneCfg{})
}

// crash restarts on a copy of the disk that keeps the unsynced data selected by loss.
func (s *server) crash(loss vfs.CrashCloneCfg) {
	s.t.Helper()
	s.disk = s.disk.CrashClone(loss)
	s.restart()
}

func (s *server) checkpoint() { s.t.Helper(); s.requireNoError("checkpoint", s.daemon.Checkpoint()) }
func (s *server) evictAll()   { s.t.Helper(); s.requireNoError("evict", s.daemon.EvictAll()) }
func (s *server) runBackgroundTasks() {
	s.t.Helper()
	s.requireNoError("run the background tasks of", s.daemon.RunBackgroundTasks())
}

func (s *server) requireNoError(action string, err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("%s the daemon: %v", action, err)
	}
}

// checkInEachState runs check immediately, and again in each state that must not change its
// outcome: fanned out, recovered from the log, restarted, and read from disk.
func (s *server) checkInEachState(check func()) {
	s.t.Helper()
	check()
	for _, stage := range []struct {
		name  string
		enter func()
	}{
		{"fan-out", func() { s.mustDo("FANOUT.WAIT") }},
		{"a power cut", s.cutPower},
		{"a restart", s.restart},
		{"eviction", s.evictAll},
	} {
		s.t.Log("after", stage.name)
		stage.enter()
		check()
	}
}
