package fanout

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"tlcache/fanout/internal/queue"
	"tlcache/internal/util/sleep"
	"tlcache/internal/util/yield"
)

// natsWaitTimeout is how long Start and Close wait for NATS before they continue.
const natsWaitTimeout = 500 * time.Millisecond

// A Dispatcher fans posts out to a [Target]. Its methods are safe for
// concurrent use, and all but Wait and Close may be called under a lock that
// the Target takes.
//
// One goroutine sends chunks (sender.go); workers apply them as they come back
// from NATS, and one more goroutine reports finished posts (worker.go).
type Dispatcher struct {
	cfg     Config
	target  Target
	queue   *queue.Queue
	yielder *yield.Yielder
	run     uint64 // distinguishes this Dispatcher's messages from an earlier one's

	mu    sync.Mutex // never held while calling the Target or NATS
	sched scheduler

	wakeSender   sleep.Signal
	wakeReporter sleep.Signal
	work         chan task // has capacity for every chunk in flight

	closing    chan struct{}
	abortNATS  context.CancelFunc
	closeOnce  sync.Once
	goroutines sync.WaitGroup
}

// Start starts a Dispatcher. NATS being unreachable is not an error: posts
// wait until it can be reached.
func Start(cfg Config, target Target) (*Dispatcher, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, fmt.Errorf("start fan-out: %w", err)
	}
	q, err := queue.New(queue.Config{URL: cfg.NATSURL, StoreDir: cfg.StoreDir, Name: cfg.Instance, Log: cfg.Log})
	if err != nil {
		return nil, fmt.Errorf("start fan-out: %w", err)
	}
	y, err := yield.New()
	if err != nil {
		q.Close()
		return nil, fmt.Errorf("start fan-out: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	d := &Dispatcher{
		cfg:          cfg,
		target:       target,
		queue:        q,
		yielder:      y,
		run:          rand.Uint64(),
		sched:        scheduler{cfg: cfg, now: time.Now},
		wakeSender:   sleep.NewSignal(),
		wakeReporter: sleep.NewSignal(),
		work:         make(chan task, cfg.maxInFlight()),
		closing:      make(chan struct{}),
		abortNATS:    cancel,
	}
	for range cfg.Workers {
		d.goroutines.Go(d.runWorker)
	}
	d.goroutines.Go(d.runReporter)
	dialed := sleep.NewSignal()
	d.goroutines.Go(func() { d.runSender(ctx, dialed) })

	// Wait for the first dial, so that a healthy daemon does not report an outage at
	// startup.
	select {
	case <-dialed:
	case <-time.After(natsWaitTimeout):
	}
	return d, nil
}

// Offer queues a post without blocking. It returns false, and never delivers
// the post, if MaxPending posts are held or the Dispatcher is closed.
func (d *Dispatcher) Offer(p Post) bool {
	if d.isClosing() {
		return false
	}
	d.mu.Lock()
	ok, needsWake := d.sched.offer(p)
	d.mu.Unlock()
	if needsWake {
		d.wakeSender.Raise()
	}
	return ok
}

// Wait returns nil once every chunk of every post offered or requeued before
// the call is applied or dead-lettered. By then Delivered has returned for the
// posts that it will be called for, and Stats counts them.
func (d *Dispatcher) Wait(ctx context.Context) error {
	var w *waiter
	d.update(func(s *scheduler) { w = s.addWaiter() })
	var err error
	select {
	case <-w.done:
		return nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-d.closing:
		err = ErrClosed
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	select {
	case <-w.done: // select picks at random among ready cases; success wins
		return nil
	default:
		d.sched.pending.removeWaiter(w)
		return err
	}
}

// Pause stops the sending of chunks. Those already sent are still applied.
func (d *Dispatcher) Pause() {
	d.update(func(s *scheduler) { s.counts.Paused = true })
}

// Resume undoes Pause.
func (d *Dispatcher) Resume() {
	d.update(func(s *scheduler) { s.counts.Paused = false })
}

// ListDeadLetters returns the oldest n dead letters, or as many as there are.
func (d *Dispatcher) ListDeadLetters(n int) []DeadLetter {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.sched.deadLetters(n)
}

// RetryDeadLetters requeues every dead letter and returns how many there were.
func (d *Dispatcher) RetryDeadLetters() (n int) {
	d.update(func(s *scheduler) { n = s.retryDead() })
	return n
}

// Stats returns the Dispatcher's counters and state.
func (d *Dispatcher) Stats() Stats {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.sched.stats()
}

// Close discards the pending posts and deletes the stream if NATS replies in time.
// It waits for running calls of the Target, and makes no more. A leftover stream is
// harmless, so the error is always nil.
func (d *Dispatcher) Close() error {
	d.closeOnce.Do(func() {
		close(d.closing)
		defer d.abortNATS()
		defer time.AfterFunc(natsWaitTimeout, d.abortNATS).Stop()
		d.goroutines.Wait()
		d.queue.Close()
		d.yielder.Close()
	})
	return nil
}

func (d *Dispatcher) isClosing() bool {
	select {
	case <-d.closing:
		return true
	default:
		return false
	}
}

// update calls change under d.mu, and wakes the goroutines that may have new work.
func (d *Dispatcher) update(change func(*scheduler)) {
	d.mu.Lock()
	change(&d.sched)
	report := len(d.sched.applied) > 0
	d.mu.Unlock()
	d.wakeSender.Raise()
	if report {
		d.wakeReporter.Raise()
	}
}

// fail records a failed attempt of c, provided that c.claimed still equals claimed:
// true if it is with the workers, false if it is in NATS.
func (d *Dispatcher) fail(c *chunk, claimed bool, err error) {
	var attempt Attempt
	var isRecorded, firstDead bool
	d.update(func(s *scheduler) {
		attempt, isRecorded = c.attempt(), c.claimed == claimed
		firstDead = isRecorded && s.fail(c, err) && len(s.dead) == 1
	})
	if isRecorded && !claimed { // a worker reports its own
		c.job.report(attempt, err)
	}
	// Only the first is logged: one fault can dead-letter thousands of chunks.
	if firstDead {
		d.cfg.Log.Error("fan-out has dead letters", "chunk", c.id, "error", err)
	}
}
