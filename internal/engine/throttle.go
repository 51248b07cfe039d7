package engine

import (
	"time"

	"tlcache/internal/util/slot"
	"tlcache/internal/util/steps"
)

const (
	workSlice = time.Millisecond / 2
	// Throttled work sleeps for sleepFactor times as long as it has run, up to maxSleep.
	sleepFactor = 4
	maxSleep    = 25 * time.Millisecond
	// itemsPerStep bounds a critical section of background work to about workSlice.
	itemsPerStep = 4096
)

// A throttler gives clients CPU time between the steps of one background operation.
type throttler struct {
	engine *Engine
	// canSleep, if not nil, reports whether the operation may leave most of its core to clients.
	// Yielding alone takes enough CPU time to make a busy server fall behind.
	canSleep func() bool
	// afterStep, if not nil, is called without the lock after each critical section.
	afterStep func()
	// shouldCancel is the steps.Limiter.ShouldCancel of its operations.
	shouldCancel func() bool
	resumedAt    time.Time
}

func (e *Engine) newThrottler(canSleep func() bool) *throttler {
	return &throttler{engine: e, canSleep: canSleep, resumedAt: time.Now()}
}

// runStep calls step, which must be short, with the exclusive lock held, and then pauses.
func (t *throttler) runStep(cause lockCause, step func()) {
	section := t.lock(cause)
	step()
	t.unlockAndPause(section)
}

// runInSteps calls operation with the exclusive lock held, except while its limiter pauses.
func (t *throttler) runInSteps(cause lockCause, operation func(*steps.Limiter)) {
	section := t.lock(cause)
	limiter := steps.NewLimiter(itemsPerStep, func() {
		t.unlockAndPause(section)
		section = t.lock(cause)
	})
	limiter.ShouldCancel = t.shouldCancel
	operation(limiter)
	t.unlockAndPause(section)
}

// sweepPartitions is runInSteps for an operation on each partition, and on the shard of rows with
// the same index. It returns false if it was canceled.
func (t *throttler) sweepPartitions(cause lockCause, sweep func(partition int, limiter *steps.Limiter)) (isComplete bool) {
	t.runInSteps(cause, func(limiter *steps.Limiter) {
		for i := range slot.PartitionCount {
			if limiter.IsCanceled() {
				return
			}
			sweep(i, limiter)
		}
		isComplete = true
	})
	return isComplete
}

func (t *throttler) lock(cause lockCause) criticalSection {
	requestedAt := time.Now()
	section := t.engine.lock(cause)
	t.resumedAt = t.resumedAt.Add(time.Since(requestedAt)) // excludes the wait for the lock
	return section
}

func (t *throttler) unlockAndPause(section criticalSection) {
	if t.engine.unlock(section); t.afterStep != nil {
		t.afterStep()
	}
	t.pause()
}

// pause sleeps or yields if the operation has run for workSlice since it last did so. It may be
// called after steps of any size.
func (t *throttler) pause() {
	e, worked := t.engine, time.Since(t.resumedAt)
	if worked < workSlice {
		return
	}
	if t.canSleep != nil && t.canSleep() && e.hasRecentTx.Swap(false) {
		time.Sleep(min(sleepFactor*worked, maxSleep))
	} else {
		e.yielder.Yield()
	}
	t.resumedAt = time.Now()
}
