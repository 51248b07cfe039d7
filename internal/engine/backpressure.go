package engine

import (
	"sync/atomic"
	"time"
)

// isOver reports whether an operation with the given limit must wait for eviction. Evicted memory
// stays mapped until the compaction that follows, but can be reused at once. So the limit is
// raised slightly while much of the arena is free.
func (m *memoryManager) isOver(limit *atomic.Int64) bool {
	excess := m.engine.arena.MappedBytes() - limit.Load()
	if excess <= 0 {
		return false
	}
	budget := m.budget.Load()
	return excess > budget/64 || m.engine.arena.LiveBytes() > budget*(targetPercent+highWatermarkPercent)/2/100
}

// isOverCeiling reports whether writers must wait for eviction.
func (m *memoryManager) isOverCeiling() bool { return m.isOver(&m.ceiling) }

// isFull reports whether the holder of the lock must not load data until an eviction has run.
func (m *memoryManager) isFull() bool {
	if s := m.engine.state; s != nil && s.Rows.IsExclusive() { // s is nil during state.Open
		return m.isOverCeiling()
	}
	return m.isOver(&m.loadLimit)
}

// awaitEviction blocks a read until it may load data. The caller must not hold Engine.mu.
func (m *memoryManager) awaitEviction() {
	m.awaitLimit(&m.loadLimit)
	m.engine.limitPendingRows()
}

// limitPendingRows indexes the rows that reads have loaded before they are so many that doing so
// would take long. The caller must not hold Engine.mu.
func (e *Engine) limitPendingRows() {
	if e.state.Rows.HasManyPendingRows() {
		e.indexPendingRows()
	}
}

func (e *Engine) indexPendingRows() {
	e.runStep(causeIndexing, func() {}) // taking the exclusive lock indexes them
}

// awaitLimit blocks until the arena is within limit, or the memory manager has finished a round.
// The caller must not hold Engine.mu.
func (m *memoryManager) awaitLimit(limit *atomic.Int64) {
	if !m.isOver(limit) {
		return
	}
	e, startedAt, round := m.engine, time.Now(), m.roundCount.Load()
	m.waiterCount.Add(1)
	defer m.waiterCount.Add(-1)
	m.wake.Raise()
	for progress := *m.progress.Load(); m.isOver(limit) && m.roundCount.Load() == round && e.stopping.Err() == nil; progress = *m.progress.Load() {
		select {
		case <-progress:
		case <-e.stopping.Done():
		}
	}
	e.waitTimes.Memory.Add(time.Since(startedAt), 1)
}

// releaseWaiters lets blocked operations resume during an eviction. The caller must hold m.mu.
func (m *memoryManager) releaseWaiters() {
	if m.waiterCount.Load() == 0 {
		return
	}
	if m.engine.arena.UnmapEmptySegments(); !m.isOverCeiling() {
		m.notifyWaiters()
	}
}

func (m *memoryManager) notifyWaiters() { close(*m.progress.Swap(new(make(chan struct{})))) }
