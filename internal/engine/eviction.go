package engine

import (
	"runtime/debug"
	"time"

	"tlcache/internal/storage/rows"
	"tlcache/internal/util/steps"
	"tlcache/timelinecache"
)

// evictTo evicts until about target bytes are live, or nothing evictable remains. Clients load data
// meanwhile, so it also stops once it has evicted somewhat more than the initial excess.
func (m *memoryManager) evictTo(target int64) {
	e := m.engine
	m.evictionRounds.Add(1)
	v := eviction{memory: m, throttle: e.newThrottler(nil)}
	v.throttle.afterStep = m.releaseWaiters
	v.resetEstimate()
	maxEvictedBytes := v.liveBytes - target + m.budget.Load()*(ceilingPercent-highWatermarkPercent)/100
	isComplete := func() bool { return v.liveBytes <= target || v.evictedBytes >= maxEvictedBytes }
	// The first CLOCK pass may only clear reference bits, and the second evicts all saved data.
	// What remains is dirty, and needs a checkpoint before two more passes.
	const stride = 4
	for step := 0; step < 4*rows.ShardCount && !isComplete(); step += stride {
		if step == 2*rows.ShardCount {
			if m.waiterCount.Load() > 0 { // they need not wait for the disk, if enough was evicted
				m.releaseEvictedMemory(v.throttle)
				v.resetEstimate()
			}
			_ = e.Checkpoint() // an error fails the engine
		}
		v.evictShards(stride)
	}
	if m.releaseEvictedMemory(v.throttle); isComplete() {
		m.floor = min(m.floor, target+m.waste) // the rest was loaded meanwhile, and must not raise the limits
	}
}

// An eviction is the state of one call of evictTo.
type eviction struct {
	memory   *memoryManager
	throttle *throttler
	// entryBytes and referenceCount are the values at the last resetEstimate.
	entryBytes, referenceCount int64
	// liveBytes and evictedBytes are estimates as of the last step.
	liveBytes, evictedBytes int64
}

func countUnpackedReferences(stats timelinecache.Stats) int64 {
	return stats.Entries - stats.PackedEntries
}

func (v *eviction) resetEstimate() {
	e := v.memory.engine
	v.entryBytes, v.referenceCount = e.state.Feed.Cache.EntryBytes(), max(countUnpackedReferences(e.getTimelineStats()), 1)
	v.liveBytes = e.arena.LiveBytes()
}

// estimateLiveBytes returns the live bytes after a garbage collection. The entries that it will free
// are estimated from the drop in the reference count. The caller must hold the lock.
func (v *eviction) estimateLiveBytes() int64 {
	e := v.memory.engine
	evictedShare := 1 - float64(countUnpackedReferences(e.state.Feed.Cache.Stats()))/float64(v.referenceCount)
	return e.arena.LiveBytes() - int64(evictedShare*float64(v.entryBytes))
}

// evictShards advances the CLOCK hand over shardCount shards of rows and timelines.
func (v *eviction) evictShards(shardCount int) {
	m, e := v.memory, v.memory.engine
	var section criticalSection
	startStep := func() {
		section = v.throttle.lock(causeEviction)
		v.evictedBytes += v.estimateLiveBytes()
	}
	finishStep := func() {
		estimate := v.estimateLiveBytes()
		v.liveBytes, v.evictedBytes = min(estimate, e.arena.LiveBytes()), v.evictedBytes-estimate
		v.throttle.unlockAndPause(section)
	}
	limiter := steps.NewLimiter(itemsPerStep, func() {
		finishStep()
		startStep()
	})
	startStep()
	for range shardCount {
		e.state.Rows.Evict(m.clockHand, limiter)
		e.state.Feed.Cache.Evict(m.clockHand, e.dirtySet, limiter)
		m.clockHand = (m.clockHand + 1) % rows.ShardCount
	}
	finishStep()
}

// releaseEvictedMemory returns the memory of evicted rows and timelines to the system.
func (m *memoryManager) releaseEvictedMemory(throttle *throttler) {
	if m.engine.state.Feed.Cache.EntryBytes() > 0 {
		m.collectEntries(throttle)
	}
	m.compactArena(throttle)
}

func (e *Engine) getTimelineStats() timelinecache.Stats {
	defer e.unlockShared(e.lockShared(causeEviction))
	return e.state.Feed.Cache.Stats()
}

func (m *memoryManager) collectEntries(throttle *throttler) {
	m.collectEntriesOnce(throttle)
	m.collectEntriesOnce(throttle) // moves entries into the slots that the first pass freed
}

func (m *memoryManager) collectEntriesOnce(throttle *throttler) {
	throttle.runInSteps(causeCollection, m.engine.state.Feed.Cache.CollectGarbage)
}

// packTimelinesIfMany packs the short timelines that have been unread for idle, if at least
// minTimelineCount are resident. Once any key's row has left memory, every lookup of a new key
// reads the disk, which outweighs the saving on few timelines.
func (m *memoryManager) packTimelinesIfMany(throttle *throttler, idle time.Duration) {
	const minTimelineCount = 100_000
	if m.engine.getTimelineStats().Timelines >= minTimelineCount {
		m.packTimelines(throttle, idle)
	}
	m.packedAt = time.Now()
}

func (m *memoryManager) packTimelines(throttle *throttler, idle time.Duration) {
	e := m.engine
	throttle.sweepPartitions(causePacking, func(i int, limiter *steps.Limiter) {
		e.state.Feed.PackTimelines(i, limiter, e.Feed.Now().Add(-idle))
	})
}

func (m *memoryManager) compactArena(throttle *throttler) {
	e := m.engine
	e.arena.StartCompaction()
	isComplete := throttle.sweepPartitions(causeCompaction, func(i int, limiter *steps.Limiter) {
		e.state.Rows.Compact(i, limiter)
		e.state.Feed.Cache.Compact(i, e.dirtySet, limiter)
	})
	if e.arena.FinishCompaction(); isComplete {
		m.floor = e.arena.MappedBytes()
		m.waste = m.floor - e.arena.LiveBytes()
	}
}

// hasSettled reports whether shrinkToFit is due: live differs significantly from shrunkBytes, and
// has been constant for settleTime with little unsaved data.
func (m *memoryManager) hasSettled(live int64) bool {
	if live != m.steadyBytes || m.engine.UnsavedBytes() >= idleDirtyBytes {
		m.steadyBytes, m.steadySince = live, time.Now()
	}
	change := max(live-m.shrunkBytes, m.shrunkBytes-live)
	return change > m.shrunkBytes/8+minCacheBytes && time.Since(m.steadySince) > settleTime
}

// shrinkToFit releases the spare capacity that a burst of growth has left.
func (m *memoryManager) shrinkToFit(throttle *throttler) {
	e := m.engine
	if m.packTimelinesIfMany(throttle, 0); e.state.Feed.Cache.NeedsCollection() {
		m.collectEntries(throttle)
	}
	throttle.sweepPartitions(causeCompaction, e.state.Rows.Clip)
	m.compactArena(throttle)
	m.compactArena(throttle) // fills the pages that the first pass freed last
	debug.FreeOSMemory()
	m.shrunkBytes = e.arena.LiveBytes()
}

// PackTimelines is a maintenance operation: it takes a checkpoint and packs every eligible
// timeline, however recently it was read. It changes no query result.
func (e *Engine) PackTimelines() error {
	err := e.Checkpoint()
	e.memory.mu.Lock()
	defer e.memory.mu.Unlock()
	e.memory.packTimelines(e.newThrottler(nil), -time.Second)
	return err
}

// EvictAll is a maintenance operation: it takes a checkpoint and evicts all saved rows and
// timelines, so that later reads load them from the store. It changes no query result.
func (e *Engine) EvictAll() error {
	err := e.Checkpoint()
	e.memory.mu.Lock()
	defer e.memory.mu.Unlock()
	e.memory.evictTo(-1)
	return err
}
