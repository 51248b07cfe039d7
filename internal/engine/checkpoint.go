package engine

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"tlcache/durable/store"
	"tlcache/internal/storage/checkpoint"
	"tlcache/internal/util/sleep"
)

// A checkpoint is due when the log since the previous one would take about two seconds to replay,
// or when unsaved data reaches memoryManager.dirtyLimit. At twice those thresholds, writers block
// until the checkpoint starts.
const (
	checkpointWork     = 1_500_000
	checkpointLogBytes = 64 << 20

	// An idle engine saves at a lower threshold, to free memory and disk space.
	idleCheckInterval     = time.Second
	idleDirtyBytes        = 1 << 20
	maxCheckpointInterval = 5 * time.Minute

	// A running checkpoint is throttled until unsavedShare exceeds throttleShare.
	throttleShare = 0.1

	objectsPerStep = 256
)

type checkpointer struct {
	running       sync.Mutex
	wake          sleep.Signal
	overdue       atomic.Pointer[chan struct{}] // closed by the next freezeDirtySet
	frozenAt      progress                      // guarded by Engine.mu
	isUrgent      atomic.Bool                   // unsavedShare exceeds throttleShare
	waiterCount   atomic.Int32                  // calls of Checkpoint in progress
	finishedCount atomic.Int64

	unfrozenBytes, frozenBytes atomic.Int64 // summed by UnsavedBytes

	savedAt, trimmedAt uint64 // log positions; guarded by running

	purgeSemaphore chan struct{} // held during Purge
}

type progress struct{ position, work, changes uint64 }

func (c *checkpointer) init() { c.wake, c.purgeSemaphore = sleep.NewSignal(), make(chan struct{}, 1) }

// unsavedShare returns the unsaved work as a fraction of the nearest checkpoint threshold. A
// checkpoint is due at 1. The caller must hold e.mu.
func (e *Engine) unsavedShare() float64 {
	frozen := e.checkpoints.frozenAt
	logBytes := int64(e.position - frozen.position)
	return max(
		float64(e.work-frozen.work)/checkpointWork,
		float64(logBytes)/checkpointLogBytes,
		float64(logBytes+e.dirtySet.DirtyBytes)/float64(e.memory.dirtyLimit()),
	)
}

func (e *Engine) scheduleCheckpoint() {
	e.checkpoints.unfrozenBytes.Store(int64(e.position-e.checkpoints.frozenAt.position) + e.dirtySet.DirtyBytes)
	share := e.unsavedShare()
	e.checkpoints.isUrgent.Store(share > throttleShare)
	if share >= 1 {
		e.checkpoints.wake.Raise()
	}
	if share >= 2 && e.checkpoints.overdue.Load() == nil {
		frozen := make(chan struct{})
		e.checkpoints.overdue.Store(&frozen)
	}
}

// awaitCheckpoint blocks a writer while a checkpoint is overdue.
func (e *Engine) awaitCheckpoint() {
	if frozen := e.checkpoints.overdue.Load(); frozen != nil {
		startedAt := time.Now()
		select {
		case <-*frozen:
		case <-e.stopping.Done():
		}
		e.waitTimes.Checkpoint.Add(time.Since(startedAt), 1)
	}
}

func (e *Engine) runCheckpoints() {
	e.background.Go(e.runPurges)
	var previous uint64
	tick, last := time.Tick(idleCheckInterval), time.Now()
	for {
		ticked := false
		select {
		case <-e.checkpoints.wake:
		case <-tick:
			ticked = true
		case <-e.stopping.Done():
			return
		}
		section := e.lockShared(causeCheckpoint)
		position, logBytes := e.position, int64(e.position-e.checkpoints.frozenAt.position)
		due := e.unsavedShare() >= 1 || time.Since(last) > maxCheckpointInterval ||
			ticked && position == previous && logBytes+e.dirtySet.DirtyBytes >= idleDirtyBytes
		e.unlockShared(section)
		if ticked {
			previous = position
		}
		if due {
			_ = e.writeCheckpoint(e.newThrottler(e.canThrottleCheckpoint)) // an error fails the engine
			last = time.Now()
		} else if ticked && e.checkpoints.running.TryLock() {
			_ = e.trimLog() // RetainedPosition may have advanced
			e.checkpoints.running.Unlock()
		}
	}
}

// Checkpoint saves the current state and trims the log. Reads and writes continue meanwhile.
func (e *Engine) Checkpoint() error {
	e.checkpoints.waiterCount.Add(1)
	defer e.checkpoints.waiterCount.Add(-1)
	return e.writeCheckpoint(e.newThrottler(nil))
}

func (e *Engine) canThrottleCheckpoint() bool {
	return !e.checkpoints.isUrgent.Load() && e.checkpoints.waiterCount.Load() == 0 && e.memory.isBelowHighWatermark()
}

func (e *Engine) writeCheckpoint(throttle *throttler) error {
	c := &e.checkpoints
	c.running.Lock()
	defer c.running.Unlock()
	if err := e.Err(); err != nil {
		return err
	}
	batch := checkpoint.NewBatch(e.arena)
	defer batch.Free()
	saved, changed := e.freezeDirtySet(batch)
	if !changed {
		return e.trimLog()
	}
	for done := false; !done; {
		throttle.runStep(causeCheckpoint, func() { done = e.dirtySet.Capture(objectsPerStep) })
	}
	if e.commits != nil { // nil during replay
		e.commits.syncTo(saved.Position, nil)
	}
	if err := e.Err(); err != nil {
		return err
	}
	saved.Rows = batch.Sorted(throttle.pause)
	err := e.Store.Commit(e.stopping, saved)
	if err == nil {
		for done := false; !done; {
			throttle.runStep(causeCheckpoint, func() { done = e.dirtySet.Release(objectsPerStep) })
		}
		c.savedAt = saved.Position
	}
	if err != nil {
		e.Fail(fmt.Errorf("checkpoint: %w", err))
	}
	c.frozenBytes.Store(0)
	c.finishedCount.Add(1)
	return e.trimLog()
}

// trimLog discards the log up to the saved position or RetainedPosition, whichever is lower. The
// caller must hold e.checkpoints.running.
func (e *Engine) trimLog() error {
	c := &e.checkpoints
	position := c.savedAt
	if e.RetainedPosition != nil {
		position = min(position, e.RetainedPosition())
	}
	if e.Log != nil && position > c.trimmedAt && e.Err() == nil {
		if err := e.Log.Trim(position); err != nil {
			e.Fail(err)
		}
		c.trimmedAt = position
	}
	return e.Err()
}

func (e *Engine) freezeDirtySet(batch *checkpoint.Batch) (_ store.Checkpoint, changed bool) {
	c := &e.checkpoints
	defer e.unlock(e.lock(causeCheckpoint))
	if frozen := c.overdue.Swap(nil); frozen != nil {
		close(*frozen)
	}
	changed = e.position != c.frozenAt.position || e.dirtySet.ChangeCount != c.frozenAt.changes
	c.frozenAt = progress{e.position, e.work, e.dirtySet.ChangeCount}
	if !changed {
		return store.Checkpoint{}, false
	}
	c.frozenBytes.Store(c.unfrozenBytes.Swap(0))
	c.isUrgent.Store(false)
	e.dirtySet.StartCheckpoint(batch)
	e.state.Rows.SaveTableSizes(batch)
	saved := store.Checkpoint{Position: e.position, EraseFirst: e.state.Flushed}
	e.state.Flushed = false
	return saved, true
}
