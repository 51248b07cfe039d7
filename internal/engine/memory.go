package engine

import (
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"tlcache/internal/util/process"
	"tlcache/internal/util/sleep"
)

// MemoryConfig configures the memory manager.
type MemoryConfig struct {
	// MaxBytes is the memory budget of the whole process. The arena's budget is MaxBytes minus the
	// measured usage of the rest of the process.
	MaxBytes int64
	// CacheBytes, if not zero, is a fixed budget for the arena, and replaces the measurement.
	CacheBytes int64
	// IdleTimeline is how long an unread timeline stays resident. Zero means no limit.
	IdleTimeline time.Duration
	// OwnsProcess allows the engine to set the Go runtime's memory limit.
	OwnsProcess bool
}

const (
	memoryCheckInterval = 50 * time.Millisecond
	unmapInterval       = 2 * time.Second
	settleTime          = time.Second
	packInterval        = time.Minute
	// minCacheBytes is the smallest arena budget with which the engine can operate.
	minCacheBytes = 8 << 20
	// minGoBytes is the lowest Go memory limit. Below it, the garbage collector would run continuously.
	minGoBytes = 24 << 20
	// slackBytes is how much the arena may grow after an eviction that missed its target.
	slackBytes = 2 << 20

	// Percentages of the arena's budget. Eviction starts at highWatermarkPercent and stops at
	// targetPercent. Reads that load data block at loadLimitPercent, so that they cannot make writers
	// block, at ceilingPercent. The rest is capacity for the copies that a checkpoint makes.
	targetPercent        = 72
	highWatermarkPercent = 84
	loadLimitPercent     = 87
	ceilingPercent       = 90
)

// The memoryManager keeps the arena within its budget. It evicts data that is saved in the store,
// and compacts the rest so that whole segments can be unmapped.
type memoryManager struct {
	engine         *Engine
	budget         atomic.Int64
	loadLimit      atomic.Int64 // mapped bytes at which reads that load data block; see updateBudget
	ceiling        atomic.Int64 // mapped bytes at which writers block
	exhausted      atomic.Bool
	evictionRounds atomic.Int64

	wake        sleep.Signal
	progress    atomic.Pointer[chan struct{}] // closed when waiters should check the memory again
	waiterCount atomic.Int32
	roundCount  atomic.Int64

	mu          sync.Mutex // serializes passes over the cache; guards the fields below
	overhead    int64      // recent peak of resident memory outside the arena
	floor       int64      // mapped bytes after the last eviction or compaction
	waste       int64      // the part of floor that was not live
	collectedAt time.Time  // last forced Go garbage collection
	unmappedAt  time.Time
	packedAt    time.Time
	lowWasteAt  time.Time // last time that fragmentation was low
	steadyBytes int64     // live bytes, constant since steadySince
	steadySince time.Time
	shrunkBytes int64 // live bytes after the last shrinkToFit
	clockHand   int   // the next shard to evict from
}

func (m *memoryManager) init(e *Engine) {
	m.engine, m.wake, m.packedAt = e, sleep.NewSignal(), time.Now()
	m.progress.Store(new(make(chan struct{})))
	m.updateBudget()
}

// isBelowHighWatermark reports whether no eviction is due.
func (m *memoryManager) isBelowHighWatermark() bool {
	return m.engine.arena.MappedBytes() <= m.budget.Load()*highWatermarkPercent/100
}

// dirtyLimit returns the number of unsaved bytes at which a checkpoint is due.
func (m *memoryManager) dirtyLimit() int64 { return max(m.budget.Load(), minCacheBytes) / 10 }

func (e *Engine) runMemoryManager() {
	m := &e.memory
	for tick := time.Tick(memoryCheckInterval); ; {
		select {
		case <-tick:
		case <-m.wake:
		case <-e.stopping.Done():
			return
		}
		m.runRound()
		m.roundCount.Add(1)
		m.notifyWaiters()
	}
}

// runRound runs the most urgent of eviction, garbage collection, shrinking, packing and compaction,
// if any is due.
func (m *memoryManager) runRound() {
	m.mu.Lock()
	defer m.mu.Unlock()
	e := m.engine
	if e.state.Rows.HasPendingRows() {
		e.indexPendingRows()
	}
	// New pages are expensive to fault in, so empty segments stay mapped for up to unmapInterval.
	if time.Since(m.unmappedAt) > unmapInterval || !m.isBelowHighWatermark() {
		e.arena.UnmapEmptySegments()
		m.unmappedAt = time.Now()
	}
	m.updateBudget()
	mapped, live := e.arena.MappedBytes(), e.arena.LiveBytes()
	m.floor, m.waste = min(m.floor, mapped), min(m.waste, mapped-live)
	throttle := e.newThrottler(m.isBelowHighWatermark)
	throttle.shouldCancel = func() bool { return m.waiterCount.Load() > 0 } // clients are waiting for an eviction
	switch budget := m.budget.Load(); {
	case mapped > budget*highWatermarkPercent/100 && (mapped > m.floor || live > budget*highWatermarkPercent/100):
		m.evictTo(max(budget, 0) * targetPercent / 100)
	case e.state.Feed.Cache.NeedsCollection():
		m.collectEntriesOnce(throttle)
	case m.hasSettled(live):
		m.shrinkToFit(throttle)
	case time.Since(m.packedAt) > packInterval:
		m.packTimelinesIfMany(throttle, packInterval)
	case mapped-live <= m.waste+live/16+minCacheBytes:
		m.lowWasteAt = time.Now()
	case time.Since(m.lowWasteAt) > unmapInterval:
		m.compactArena(throttle)
	}
	m.updateBudget()
}

// updateBudget sets budget, loadLimit and ceiling from the memory usage of the rest of the process. The
// limits are percentages of the budget, or higher if the last eviction could not get below those.
func (m *memoryManager) updateBudget() {
	e := m.engine
	budget := e.Memory.CacheBytes
	if budget == 0 {
		mapped := e.arena.MappedBytes()
		overhead := process.ResidentBytes(mapped) - mapped
		// The Go heap oscillates between collections, so overhead is a slowly decaying peak.
		m.overhead = max(overhead, m.overhead-m.overhead/200)
		if e.Memory.MaxBytes-m.overhead < minCacheBytes && time.Since(m.collectedAt) > time.Second {
			debug.FreeOSMemory() // uncollected garbage must not cause writes to be rejected
			m.overhead, m.collectedAt = process.ResidentBytes(mapped)-mapped, time.Now()
		}
		if e.Memory.OwnsProcess { // collect garbage before the process exceeds MaxBytes
			goBytes := process.GoBytes()
			debug.SetMemoryLimit(max(goBytes+e.Memory.MaxBytes-mapped-overhead, goBytes*9/10, minGoBytes))
		}
		budget = e.Memory.MaxBytes - m.overhead
		m.exhausted.Store(budget < minCacheBytes/2)
		budget = max(budget, minCacheBytes)
	}
	m.budget.Store(budget)
	ceiling := budget * ceilingPercent / 100
	// The arena grows by whole segments, so a small budget needs a wider gap between the limits.
	loadLimit := min(budget*loadLimitPercent/100, ceiling-2*slackBytes)
	loadLimit = max(loadLimit, budget*highWatermarkPercent/100, m.floor+slackBytes)
	m.loadLimit.Store(loadLimit)
	m.ceiling.Store(max(ceiling, loadLimit+slackBytes))
}
