package engine

import (
	"time"

	"tlcache/internal/state"
	"tlcache/internal/util/steps"
)

const (
	taskInterval = 100 * time.Millisecond
	// taskTimeLimit bounds the task time in one taskInterval, so that erasing a deleted user's data
	// takes at most a fifth of the writer's time.
	taskTimeLimit = taskInterval / 5
	// idleSweepCount is the number of scans for idle timelines in each MemoryConfig.IdleTimeline.
	idleSweepCount = 8
)

// runTaskLoop runs the periodic work: background tasks, eviction of idle timelines and expiry of hot keys.
func (e *Engine) runTaskLoop() {
	sweptAt := e.Feed.Now()
	for round, tick := 0, time.Tick(taskInterval); ; round++ {
		select {
		case <-tick:
		case <-e.stopping.Done():
			return
		}
		for throttle, start := e.newThrottler(nil), time.Now(); e.runNextTask((*state.State).HasTask) && time.Since(start) < taskTimeLimit; {
			throttle.pause()
		}
		if e.delivered.count.Load() > 0 {
			e.runStep(causeFanout, e.retireDeliveredPosts)
		}
		now := e.Feed.Now()
		if now.Sub(sweptAt).Abs() > e.Memory.IdleTimeline/idleSweepCount {
			e.evictIdle()
			sweptAt = now
		}
		if round%10 == 0 {
			e.maintainTimelineCache(now)
		}
	}
}

// maintainTimelineCache demotes the hot keys that are read rarely, of which each partition has a
// fixed maximum, and restarts the visibility generations if they are exhausted.
func (e *Engine) maintainTimelineCache(now time.Time) {
	cache, needsReset := e.state.Feed.Cache, false
	e.runShared(causeTask, func() {
		cache.RefreshHotKeys(uint32(now.Unix()))
		needsReset = cache.NeedsVisibilityReset()
	})
	if needsReset {
		e.newThrottler(nil).runInSteps(causeTask, cache.ResetVisibility)
	}
}

// RunBackgroundTasks is a maintenance operation: it runs all due background tasks to completion,
// without the limit of taskTimeLimit, and then evicts idle timelines.
func (e *Engine) RunBackgroundTasks() error {
	for throttle := e.newThrottler(nil); e.runNextTask((*state.State).HasTask); {
		throttle.pause()
	}
	e.evictIdle()
	return e.Err()
}

// runNextTask applies one step of a background task if isDue, which it calls under the lock,
// and reports whether it did.
func (e *Engine) runNextTask(isDue func(*state.State, int64) bool) bool {
	tx := e.Begin()
	defer tx.Release()
	tx.cause, tx.isUnlimited = causeTask, true
	hasTask := false
	err := tx.RunRead(nil, func(s *state.State) error {
		hasTask = isDue(s, tx.Now())
		return nil
	})
	if hasTask && err == nil {
		err = tx.RunWrite(func(s *state.State) error { return s.RunTask(tx.Now(), tx.ApplyAll) })
	}
	return hasTask && err == nil && e.Err() == nil
}

func (e *Engine) evictIdle() {
	if e.Memory.IdleTimeline == 0 {
		return
	}
	now, idle := uint32(e.Feed.Now().Unix()), int64(e.Memory.IdleTimeline/time.Second)
	e.newThrottler(nil).sweepPartitions(causeEviction, func(i int, limiter *steps.Limiter) {
		e.state.Feed.Cache.EvictIdle(i, e.dirtySet, limiter, now, idle)
	})
}

// DropWindows evicts the timelines in partition that have a window and were not read in the last idleSeconds.
func (e *Engine) DropWindows(partition int) {
	const idleSeconds = 2
	if cache := e.state.Feed.Cache; cache.HasWindows(partition) {
		now := uint32(e.Feed.Now().Unix())
		e.newThrottler(nil).runInSteps(causeEviction, func(limiter *steps.Limiter) {
			cache.EvictIdleWindows(partition, e.dirtySet, limiter, now, idleSeconds)
		})
		e.yielder.Yield()
	}
}
