package fanout

import (
	"context"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// testTimeout only prevents a failing test from hanging.
const testTimeout = time.Minute

func TestMain(m *testing.M) {
	// The parallel tests spend nearly all their time waiting for timeouts.
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(leakCheckRunner{m})
}

// leakCheckRunner gives the goroutines of stopped NATS servers longer to end than the
// half second that goleak does.
type leakCheckRunner struct{ *testing.M }

func (s leakCheckRunner) Run() int {
	status := s.M.Run()
	for began := time.Now(); status == 0 && goleak.Find() != nil && time.Since(began) < testTimeout; {
		continue // Find sleeps
	}
	return status
}

// start fills in what cfg leaves out with values that suit small tests.
func start(tb testing.TB, cfg Config, target Target) *Dispatcher {
	tb.Helper()
	cfg.StoreDir, cfg.Backoff = tb.TempDir(), time.Millisecond
	if cfg.Instance == "" {
		cfg.Instance = "a1"
	}
	if cfg.ChunkFollowers == 0 {
		cfg.ChunkFollowers = 10
	}
	d, err := Start(cfg, target)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { d.Close() })
	return d
}

func offer(tb testing.TB, d *Dispatcher, posts ...Post) {
	tb.Helper()
	for _, p := range posts {
		if !d.Offer(p) {
			tb.Fatalf("Offer(%+v) = false", p)
		}
	}
}

func wait(tb testing.TB, d *Dispatcher) {
	tb.Helper()
	ctx, cancel := context.WithTimeout(tb.Context(), testTimeout)
	defer cancel()
	if err := d.Wait(ctx); err != nil {
		tb.Fatalf("Wait: %v, with %+v", err, d.Stats())
	}
}

func waitUntil(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func (d *Dispatcher) hasWaiter() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.sched.pending.waiters) > 0
}

func TestDeliversEveryPost(t *testing.T) {
	for name, url := range map[string]string{"embedded": "", "remote": startNATS(t).url()} {
		t.Run(name, func(t *testing.T) {
			r := newRecorder()
			d := start(t, Config{NATSURL: url, Workers: 3}, r)
			var posts []Post
			var followers uint64
			for i := range 1000 {
				p := post(uint64(i), i%7*(i%11))
				posts = append(posts, p)
				followers += uint64(p.Followers)

				r.mu.Lock() // these must not need the Target's lock
				offer(t, d, p)
				d.Stats()
				d.ListDeadLetters(1)
				d.RetryDeadLetters()
				d.Pause()
				d.Resume()
				r.mu.Unlock()
			}
			wait(t, d)
			r.expectDelivered(t, posts...)
			stats := d.Stats()
			expectEqual(t, "stats", stats, Stats{Deliveries: followers, Chunks: stats.Chunks, Connected: true})
		})
	}
}

func TestWorkersRunInParallel(t *testing.T) {
	const workers = 4
	var arrived sync.WaitGroup
	arrived.Add(workers)
	r := newRecorder()
	r.before = func([]Part) error {
		arrived.Done()
		arrived.Wait()
		return nil
	}
	d := start(t, Config{Workers: workers}, r)
	p := post(1, 10*workers)
	offer(t, d, p)
	wait(t, d)
	r.expectDelivered(t, p)
}

func TestFailuresAreRetriedThenDeadLettered(t *testing.T) {
	for text, fault := range map[string]func() error{
		"broken":      func() error { return errBroken },
		"panic: oops": func() error { panic("oops") },
	} {
		t.Run(text, func(t *testing.T) {
			var attempts atomic.Int32
			r := newRecorder()
			r.before = func(parts []Part) error {
				if parts[0].From == 10 && attempts.Add(1) <= 6 {
					return fault()
				}
				return nil
			}
			d := start(t, Config{}, r)
			p := post(1, 30)
			offer(t, d, p)
			wait(t, d)
			r.expectDelivered(t)
			expectEqual(t, "stats", d.Stats(), Stats{Deliveries: 20, Chunks: 2, Retries: 3, Dead: 1, Connected: true})
			dead := d.ListDeadLetters(10)
			expectEqual(t, "dead letters", dead, []DeadLetter{{Chunk: 2, Tweets: []uint64{p.Tweet}, Attempts: 4, Error: text, At: dead[0].At}})

			expectEqual(t, "requeued", d.RetryDeadLetters(), 1)
			wait(t, d)
			r.expectDelivered(t, p)
			expectEqual(t, "stats", d.Stats(), Stats{Deliveries: 30, Chunks: 3, Retries: 5, Connected: true})
		})
	}
}

func TestSlowWorkerCostsNoAttempt(t *testing.T) {
	t.Parallel()
	r := newRecorder()
	stall := sync.OnceFunc(func() { time.Sleep(lossTimeout * 3 / 2) })
	r.before = func([]Part) error { stall(); return nil }
	d := start(t, Config{Workers: 1}, r)
	p := post(1, 200)
	offer(t, d, p)
	wait(t, d)
	r.expectDelivered(t, p)
	expectEqual(t, "retries", d.Stats().Retries, 0)
}

func TestLaterPostsDoNotHoldUpWait(t *testing.T) {
	later := make(chan struct{})
	defer close(later)
	r := newRecorder()
	r.before = func(parts []Part) error {
		if parts[len(parts)-1].Position == 2 {
			<-later
		}
		return nil
	}
	d := start(t, Config{Workers: 2}, r)
	d.Pause()
	offer(t, d, post(1, 1))
	waited := make(chan error)
	go func() { waited <- d.Wait(t.Context()) }()
	waitUntil(t, "Wait waits", d.hasWaiter)
	offer(t, d, post(2, 1))
	d.Resume()
	expectEqual(t, "Wait", <-waited, nil)
	r.expectDelivered(t, post(1, 1))
}

func TestPause(t *testing.T) {
	r := newRecorder()
	d := start(t, Config{MaxPending: 2}, r)
	waitForConnected(t, d, true)
	d.Pause()
	posts := []Post{post(1, 1), post(2, 100)}
	offer(t, d, posts...)
	expectEqual(t, "offer over the limit", d.Offer(post(3, 1)), false)

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	expectEqual(t, "Wait", d.Wait(ctx), context.DeadlineExceeded)
	expectEqual(t, "a waiter remains", d.hasWaiter(), false)
	stats := d.Stats()
	expectEqual(t, "stats", stats, Stats{Pending: 2, Paused: true, Connected: true, Lag: stats.Lag})

	d.Resume()
	wait(t, d)
	r.expectDelivered(t, posts...)
	expectEqual(t, "Wait with nothing pending and an expired context", d.Wait(ctx), nil)
}

func TestCloseWhilePaused(t *testing.T) {
	d := start(t, Config{}, newRecorder())
	d.Pause()
	offer(t, d, post(1, 1))
	waited := make(chan error)
	go func() { waited <- d.Wait(t.Context()) }()
	expectEqual(t, "Close", d.Close(), nil)
	if err := <-waited; !errors.Is(err, ErrClosed) {
		t.Errorf("Wait = %v, expected %v", err, ErrClosed)
	}
	expectEqual(t, "Offer", d.Offer(post(2, 1)), false)
}

func TestStartRejectsInvalidConfig(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	url := startNATS(t).url()
	for name, cfg := range map[string]Config{
		"negative workers":        {StoreDir: t.TempDir(), Workers: -1},
		"no store directory":      {},
		"store directory is file": {StoreDir: file},
		"no instance":             {NATSURL: url},
		"wildcard instance":       {NATSURL: url, Instance: "*"},
		"malformed URL":           {NATSURL: url + "x", Instance: "a1"},
	} {
		if d, err := Start(cfg, newRecorder()); err == nil {
			d.Close()
			t.Errorf("%s: Start succeeded", name)
		}
	}
}
