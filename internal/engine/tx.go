package engine

import (
	"errors"
	"fmt"
	"time"

	"tlcache/internal/state"
	"tlcache/internal/state/keyspace"
	"tlcache/internal/state/record"
	"tlcache/internal/util/reuse"
)

// Errors that reject a write for lack of memory.
var (
	ErrOutOfMemory = errors.New("memory that cannot be evicted fills the memory budget")
	ErrTooLarge    = errors.New("the request is too large for the memory budget")
)

type lockMode uint8

const (
	unlocked lockMode = iota
	shared
	exclusive
)

// A Tx is one goroutine's access to the state. It keeps the lock between commands, so a pipeline
// acquires it once. The records applied in one critical section are logged atomically.
//
// The results of its reads and writes may be sent to a client only after Finish returns nil.
type Tx struct {
	// OnAbort, unless nil, is called after an attempt of RunRead or RunWrite was aborted, to release
	// what the attempt holds.
	OnAbort func()

	engine    *Engine
	held      lockMode
	cause     lockCause // of its critical sections; see getCause
	section   criticalSection
	applying  bool
	now       int64
	rejection error // rejects all writes of the current critical section
	logged    uint64
	observed  uint64 // the log position that replies depend on

	unit        writeUnit
	view        *ReadView // that a read is running on
	isUnlimited bool      // its writes are never rejected for their size
	resumedAt   time.Time // see YieldIfDue
}

// Begin returns a transaction, which may be reused after each Finish.
func (e *Engine) Begin() Tx { return Tx{engine: e} }

// Read takes the shared lock and returns the state, which is valid until the next call on tx. Only
// RunRead and RunWrite may look up its rows.
func (tx *Tx) Read() *state.State {
	s := tx.acquire(shared)
	tx.DependOn(tx.engine.position)
	return s
}

// ReadUntracked is like Read, but the caller must call DependOn with the position of the last write
// that its reply reveals.
func (tx *Tx) ReadUntracked() *state.State { return tx.acquire(shared) }

// Write is like Read, but takes the exclusive lock.
func (tx *Tx) Write() *state.State { return tx.acquire(exclusive) }

// IsExclusive reports whether tx holds the exclusive lock.
func (tx *Tx) IsExclusive() bool { return tx.held == exclusive }

// Now returns the time at which the lock was taken or the read view opened, in Unix milliseconds.
func (tx *Tx) Now() int64 {
	if tx.held == unlocked && tx.view != nil {
		return tx.view.now
	}
	return tx.now
}

// Position returns the end of the last record that the state reflects, under the lock or on a read view.
func (tx *Tx) Position() uint64 {
	if tx.held == unlocked && tx.view != nil {
		return tx.view.Position
	}
	return tx.engine.position
}

// Position returns the end of the last applied record. The caller must hold the lock.
func (e *Engine) Position() uint64 { return e.position }

// DependOn makes Finish wait until position is durable.
func (tx *Tx) DependOn(position uint64) { tx.observed = max(tx.observed, position) }

// CheckGrowth returns an error if a write that adds the given number of items must be rejected.
// Checkpoints and eviction cannot run during a write, so all items must fit in memory.
func (tx *Tx) CheckGrowth(items int) error {
	const itemBytes = 256
	switch m := &tx.engine.memory; {
	case m.exhausted.Load():
		return ErrOutOfMemory
	case int64(items)*itemBytes > m.budget.Load():
		return ErrTooLarge
	}
	return nil
}

// CheckMemoryLimit returns ErrTooLarge if the current critical section, during which eviction
// cannot run, has grown the arena too far above its ceiling to continue.
func (tx *Tx) CheckMemoryLimit() error {
	if m := &tx.engine.memory; tx.engine.arena.MappedBytes() > m.ceiling.Load()+max(m.budget.Load()/6, minCacheBytes) {
		return ErrTooLarge
	}
	return nil
}

// WriteRejection returns the error with which Apply rejects every record in the current critical
// section, or nil. It must follow Write.
func (tx *Tx) WriteRejection() error { return tx.rejection }

// Apply applies r, and logs it if it changed the state. It must be called within RunWrite.
func (tx *Tx) Apply(r *record.Record) (done bool, err error) {
	e := tx.engine
	if tx.rejection != nil {
		return false, tx.rejection
	}
	if e.state.Keys.NeedsClock(tx.now) {
		_, _ = tx.apply(&record.Record{Op: keyspace.OpSetClock, Time: tx.now}) // never rejected
	}
	return tx.apply(r)
}

func (tx *Tx) apply(r *record.Record) (done bool, err error) {
	e := tx.engine
	if e.failure.Load() != nil {
		return false, e.Err()
	}
	start, changes := len(e.unlogged), e.dirtySet.ChangeCount
	e.unlogged = r.Append(e.unlogged)
	size := len(e.unlogged) - start
	e.advancePosition(r.Op, size)
	e.state.Feed.RecordUnsynced(r, state.GetRecordType(r.Op).Invalidates, e.position, e.DurablePosition())
	tx.applying = true
	done, err = e.state.Apply(r, e.position)
	tx.applying = false
	if e.dirtySet.ChangeCount == changes {
		e.position, e.work = e.position-uint64(size), e.work-state.GetRecordType(r.Op).ReplayCost
		e.unlogged = e.unlogged[:start]
	}
	return done, err
}

// YieldLock releases the lock, except within RunWrite.
func (tx *Tx) YieldLock() {
	if !tx.unit.isActive {
		tx.Release()
	}
}

// YieldIfDue releases the lock and lets other clients run, if tx has run for workSlice since the
// first call after it last did so or finished. It does nothing within RunWrite.
func (tx *Tx) YieldIfDue() {
	switch {
	case tx.unit.isActive:
	case tx.resumedAt.IsZero():
		tx.resumedAt = time.Now()
	case time.Since(tx.resumedAt) >= workSlice:
		tx.Release()
		tx.engine.yielder.Yield()
		tx.resumedAt = time.Now()
	}
}

func (tx *Tx) notifyAbort() {
	if tx.OnAbort != nil {
		tx.OnAbort()
	}
}

// Release releases the lock without waiting for a sync. Call it before blocking.
func (tx *Tx) Release() {
	e := tx.engine
	switch tx.held {
	case unlocked:
		return
	case shared:
		e.unlockShared(tx.section)
	case exclusive:
		tx.DependOn(e.position)
		if len(e.unlogged) > 0 {
			tx.logged = e.position
			e.logApplied()
		}
		e.unlock(tx.section)
	}
	tx.held = unlocked
}

// Finish releases the lock and waits until all state that tx has read or written is durable.
func (tx *Tx) Finish() error {
	tx.Release()
	tx.resumedAt = time.Time{}
	timeoutErr := tx.engine.commits.awaitPosition(tx.observed)
	if err := tx.engine.Err(); err != nil {
		return err
	}
	return timeoutErr
}

// LoggedPosition returns the end of the last record that tx has logged.
func (tx *Tx) LoggedPosition() uint64 { return tx.logged }

// AbortAfterPanic releases the lock after a recovered panic. If a write may be partially applied,
// it fails the engine so that the write is never saved.
func (tx *Tx) AbortAfterPanic(cause any) {
	if e := tx.engine; tx.applying || tx.held == exclusive && len(e.unlogged) > 0 {
		e.Fail(fmt.Errorf("panic during a write: %v", cause))
	} else if tx.unit.isActive {
		tx.endAttempt()
	}
	tx.unit.isActive = false
	tx.Release()
}

func (tx *Tx) acquire(mode lockMode) *state.State {
	e := tx.engine
	if tx.unit.isActive || tx.held == mode && (mode == shared || !e.memory.isOverCeiling()) {
		return e.state
	}
	tx.Release()
	if !e.hasRecentTx.Load() {
		e.hasRecentTx.Store(true)
	}
	if tx.held = mode; mode == shared {
		tx.section = e.lockShared(tx.getCause(mode))
	} else {
		e.memory.awaitLimit(&e.memory.ceiling)
		e.awaitCheckpoint()
		tx.section = e.lock(tx.getCause(mode))
		e.retireDeliveredPosts()
		tx.rejection = e.admitWrites()
	}
	tx.now = e.Feed.Now().UnixMilli()
	return e.state
}

// logApplied passes the records of the current critical section to the committer.
func (e *Engine) logApplied() {
	if e.failure.Load() == nil {
		e.commits.addRecords(e.unlogged)
	}
	e.unlogged = reuse.Reset(e.unlogged, reuse.MaxBytes)
	e.scheduleCheckpoint()
}
