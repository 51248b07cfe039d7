package engine

import (
	"sync"
	"sync/atomic"
	"time"

	"tlcache/internal/util/reuse"
	"tlcache/internal/util/sleep"
	"tlcache/internal/util/yield"
)

const (
	groupBytes = 256 << 10 // large enough to amortize a sync

	lazySyncInterval = 200 * time.Millisecond
	lazyBacklogBytes = 8 << 20 // with more unsynced bytes, replies wait despite LazySync
)

// A committer implements group commit. Records that arrive during one append are written together
// in the next, so many commands and connections share each sync.
type committer struct {
	engine          *Engine
	durable         atomic.Uint64
	appendStartedAt atomic.Pointer[time.Time] // nil if no append is in progress

	// yielder is not Engine.yielder, so that a sync does not queue behind background work.
	yielder    *yield.Yielder
	wake       sleep.Signal
	quit, done chan struct{}

	mu      sync.Mutex
	pending []byte
	syncing commitGroup // the group most recently taken from pending
	next    chan struct{}
}

type commitGroup struct {
	end    uint64
	synced chan struct{}
}

func startCommitter(e *Engine) (*committer, error) {
	yielder, err := yield.New()
	if err != nil {
		return nil, err
	}
	c := &committer{
		engine: e, yielder: yielder, syncing: commitGroup{end: e.position}, next: make(chan struct{}),
		wake: sleep.NewSignal(), quit: make(chan struct{}), done: make(chan struct{}),
	}
	c.durable.Store(e.position)
	go c.run()
	return c, nil
}

// addRecords queues records for the next append. Calls must be in log order.
func (c *committer) addRecords(records []byte) {
	c.mu.Lock()
	c.pending = append(c.pending, records...)
	urgent := !c.engine.LazySync || len(c.pending) >= groupBytes
	c.mu.Unlock()
	if urgent {
		c.wake.Raise()
	}
}

// skipTo advances the durable position to end, after an append by another engine. c.pending must be empty.
func (c *committer) skipTo(end uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.syncing.end = end
	c.durable.Store(end)
}

// awaitPosition blocks until replies that depend on position may be sent, or the engine has failed.
// It returns ErrAppendTimeout if an append exceeds Config.AppendTimeout.
func (c *committer) awaitPosition(position uint64) error {
	for c.engine.AppendTimeout > 0 && c.durable.Load() < position && c.engine.Err() == nil {
		remaining := c.remainingAppendTime()
		if remaining <= 0 {
			return ErrAppendTimeout
		}
		c.syncTo(position, time.After(remaining))
	}
	if !c.engine.LazySync || position > c.durable.Load()+lazyBacklogBytes {
		c.syncTo(position, nil)
	}
	return nil
}

func (c *committer) remainingAppendTime() time.Duration {
	if startedAt := c.appendStartedAt.Load(); startedAt != nil {
		return c.engine.AppendTimeout - time.Since(*startedAt)
	}
	return c.engine.AppendTimeout
}

// syncTo blocks until position is durable, the engine has failed, or timeout fires.
func (c *committer) syncTo(position uint64, timeout <-chan time.Time) {
	for c.durable.Load() < position {
		c.mu.Lock()
		synced := c.syncing.synced
		if position > c.syncing.end {
			synced = c.next
			c.wake.Raise()
		}
		c.mu.Unlock()
		if c.durable.Load() >= position {
			return
		}
		select {
		case <-synced:
		case <-timeout:
			return
		case <-c.engine.failed:
			return
		}
	}
}

func (c *committer) run() {
	defer close(c.done)
	var tick <-chan time.Time
	if c.engine.LazySync {
		tick = time.Tick(lazySyncInterval)
	}
	var buffer []byte
	for {
		select {
		case <-c.wake:
		case <-tick:
		case <-c.quit:
			return
		}
		c.waitForMoreRecords()
		c.mu.Lock()
		if len(c.pending) == 0 {
			c.mu.Unlock()
			continue
		}
		start := c.syncing.end
		buffer, c.pending = c.pending, reuse.Reset(buffer, reuse.MaxBytes)
		taken := commitGroup{start + uint64(len(buffer)), c.next}
		c.syncing, c.next = taken, make(chan struct{})
		c.mu.Unlock()

		startedAt := time.Now()
		c.appendStartedAt.Store(&startedAt)
		err := c.engine.Log.Append(start, buffer)
		if c.appendStartedAt.Store(nil); err != nil {
			c.engine.Fail(err)
			return
		}
		if c.engine.OnSynced != nil {
			c.engine.OnSynced(taken.end, startedAt)
		}
		c.durable.Store(taken.end)
		close(taken.synced)
	}
}

// waitForMoreRecords yields to runnable connections until c.pending stops growing or reaches
// groupBytes. A sync costs as much as hundreds of commands, and on one core the committer would
// otherwise run after every command.
func (c *committer) waitForMoreRecords() {
	for before := 0; ; {
		c.mu.Lock()
		size := len(c.pending)
		c.mu.Unlock()
		if size == before || size >= groupBytes {
			return
		}
		before = size
		c.yielder.Yield()
	}
}

// close stops the committer. Pending records that no caller has waited for are discarded.
func (c *committer) close() {
	close(c.quit)
	<-c.done
	c.yielder.Close()
}
