package engine

import (
	"time"

	"tlcache/internal/telemetry/latency"
	"tlcache/internal/util/cpushard"
)

// A lockCause is the kind of work for which the state lock is taken.
type lockCause uint8

const (
	causeRead lockCause = iota
	causeWrite
	causeReadView
	causeFanout
	causeAnnouncement
	causeCheckpoint
	causeEviction
	causeCollection
	causeCompaction
	causePacking
	causeIndexing
	causeTask
	causeReplication
	causeOther
	causeCount
)

// causeNames are the values of the metrics' cause label, which docs/monitoring.md lists.
var causeNames = [causeCount]string{
	causeRead: "read", causeWrite: "write", causeReadView: "read_view", causeFanout: "fanout",
	causeCheckpoint: "checkpoint", causeEviction: "eviction", causeCollection: "collection",
	causeCompaction: "compaction", causePacking: "packing", causeIndexing: "indexing", causeTask: "task",
	causeReplication: "replication", causeAnnouncement: "announcement", causeOther: "other",
}

// LockTimes are the times for which one kind of work has waited for the state lock, and held it.
type LockTimes struct {
	Cause      string
	Wait, Hold latency.Histogram
}

// WaitTimes are the histograms of everything that an operation may wait for, except the disk.
type WaitTimes struct {
	Lock [causeCount]LockTimes
	// Memory and Checkpoint record only the operations that were blocked: by a full cache, and by an
	// overdue checkpoint.
	Memory, Checkpoint latency.Histogram
}

func newWaitTimes() *WaitTimes {
	times := new(WaitTimes)
	for cause, name := range causeNames {
		times.Lock[cause].Cause = name
	}
	return times
}

var clockOrigin = time.Now()

// readClock reads only the monotonic clock, in half the time that time.Now takes.
func readClock() time.Duration { return time.Since(clockOrigin) }

// A criticalSection is one acquisition of the state lock.
type criticalSection struct {
	times     *LockTimes
	shard     int
	startedAt time.Duration
}

func (s criticalSection) recordHoldTime() {
	s.times.Hold.AddToShard(s.shard, readClock()-s.startedAt, 1)
}

func (e *Engine) lockShared(cause lockCause) criticalSection {
	s := criticalSection{&e.waitTimes.Lock[cause], cpushard.GetIndex(), readClock()}
	requestedAt := s.startedAt
	if !e.mu.tryLockShared(s.shard) {
		e.mu.waitAndLockShared(s.shard)
		s.startedAt = readClock()
	}
	s.times.Wait.AddToShard(s.shard, s.startedAt-requestedAt, 1)
	return s
}

func (e *Engine) unlockShared(s criticalSection) {
	s.recordHoldTime()
	e.mu.unlockShared(s.shard)
}

func (e *Engine) lock(cause lockCause) criticalSection {
	requestedAt := readClock()
	e.mu.Lock()
	s := criticalSection{times: &e.waitTimes.Lock[cause], startedAt: readClock()}
	s.times.Wait.AddToShard(s.shard, s.startedAt-requestedAt, 1)
	e.state.Rows.SetExclusive(true)
	return s
}

func (e *Engine) unlock(s criticalSection) {
	e.state.Rows.SetExclusive(false)
	s.recordHoldTime()
	e.mu.Unlock()
}

// runStep calls step, which must be short, with the exclusive lock held.
func (e *Engine) runStep(cause lockCause, step func()) {
	s := e.lock(cause)
	step()
	e.unlock(s)
}

// runExclusive is runStep for recovery and changes of role.
func (e *Engine) runExclusive(step func()) { e.runStep(causeOther, step) }

// runShared calls step, which must be short, with the shared lock held.
func (e *Engine) runShared(cause lockCause, step func()) {
	defer e.unlockShared(e.lockShared(cause))
	step()
}

// A viewLocker is the shared lock as the sync.Locker of one read view.
type viewLocker struct {
	engine  *Engine
	section criticalSection
}

func (l *viewLocker) Lock() {
	l.engine.limitPendingRows()
	l.section = l.engine.lockShared(causeReadView)
}

func (l *viewLocker) Unlock() { l.engine.unlockShared(l.section) }

// getCause returns the cause of a critical section of tx in mode.
func (tx *Tx) getCause(mode lockMode) lockCause {
	switch {
	case tx.cause != causeRead:
		return tx.cause
	case mode == exclusive:
		return causeWrite
	}
	return causeRead
}
