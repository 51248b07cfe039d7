package engine

import (
	"tlcache/internal/state"
	"tlcache/internal/state/record"
	"tlcache/internal/storage/rows"
)

// No disk read happens under the lock. A write that needs a row from disk is aborted by a rows.Miss
// and rolled back. The row is loaded without the lock, and the write runs again.

// itemsPerSlice is how many items of a large write are rehearsed, or how many loaded rows are
// installed, in one critical section.
const itemsPerSlice = 128

// A writeUnit is the state of a call of RunWrite.
type writeUnit struct {
	isActive bool // an attempt is running, so the lock must not be released
	start    savepoint
	// attemptCount distinguishes the savepoints of different critical sections.
	attemptCount      int
	hasReservedMemory bool
	loader            loader
	err               error // ends the write after its attempt is aborted
}

type savepoint struct {
	state          state.Savepoint
	position, work uint64
	unloggedBytes  int
}

// RunWrite calls attempt under the exclusive lock until a call completes without a rows.Miss. The
// records of that call are isolated and logged atomically. Those of other calls are rolled back, so
// attempt must have no other effect that it cannot repeat. A nested RunWrite joins the outer one.
//
// The lock is still held when it returns, except on a read view.
func (tx *Tx) RunWrite(attempt func(*state.State) error) error {
	if tx.unit.isActive {
		return attempt(tx.engine.state)
	}
	miss, err := try(attempt, tx.BeginWrite())
	if miss != nil {
		return tx.RetryWrite(miss, attempt)
	}
	tx.EndWrite()
	return err
}

// BeginWrite starts the first attempt of RunWrite, for a caller that makes it without a closure. That
// caller then calls EndWrite, or RetryWrite if it recovers a rows.Miss.
func (tx *Tx) BeginWrite() *state.State {
	s := tx.acquire(exclusive)
	tx.beginAttempt()
	return s
}

// EndWrite commits the attempt that BeginWrite has started.
func (tx *Tx) EndWrite() {
	tx.endAttempt()
	if tx.unit.hasReservedMemory = false; tx.view != nil {
		tx.Release()
	}
}

// try is rows.Try for attempt(argument).
func try[T any](attempt func(T) error, argument T) (miss *rows.Miss, err error) {
	defer rows.Recover(&miss)
	return nil, attempt(argument)
}

// RetryWrite is the rest of RunWrite, after miss has aborted the first attempt.
func (tx *Tx) RetryWrite(miss *rows.Miss, attempt func(*state.State) error) (err error) {
	u := &tx.unit
	defer func() {
		u.loader.close(tx.engine)
		u.err = nil
	}()
	for miss != nil {
		tx.notifyAbort()
		if err := tx.loadForWrite(miss); err != nil {
			tx.EndWrite()
			return err
		}
		miss, err = try(attempt, tx.engine.state)
	}
	tx.EndWrite()
	return err
}

func (tx *Tx) beginAttempt() {
	e, u := tx.engine, &tx.unit
	e.state.Begin()
	u.start.position, u.start.work, u.start.unloggedBytes = e.position, e.work, len(e.unlogged) // its state stays zero
	u.isActive = true
	u.attemptCount++
}

func (tx *Tx) endAttempt() {
	tx.engine.state.Commit()
	tx.unit.isActive = false
}

// restartAttempt rolls back the current attempt, calls between, which may release the lock, and
// begins another attempt.
func (tx *Tx) restartAttempt(between func()) {
	tx.rollBack(tx.unit.start)
	tx.endAttempt()
	if between(); tx.held != exclusive {
		tx.acquire(exclusive)
	}
	tx.beginAttempt()
}

// loadForWrite restarts the current attempt with the rows of miss resident. It returns the error
// that ends the write, if there is one.
func (tx *Tx) loadForWrite(miss *rows.Miss) error {
	u := &tx.unit
	tx.restartAttempt(func() {
		if u.err == nil {
			u.err = u.loader.load(tx, miss, exclusive)
		}
	})
	return u.err
}

func (tx *Tx) setSavepoint(p *savepoint) {
	e := tx.engine
	p.state = e.state.Savepoint()
	p.position, p.work, p.unloggedBytes = e.position, e.work, len(e.unlogged)
}

func (tx *Tx) rollBack(p savepoint) {
	e := tx.engine
	e.state.RollBack(p.state)
	e.position, e.work, e.unlogged = p.position, p.work, e.unlogged[:p.unloggedBytes]
	tx.observed, tx.applying = min(tx.observed, e.position), false
}

// IsDoomed reports whether the current attempt of RunWrite will be rolled back, and continues only
// to find more missing rows.
func (tx *Tx) IsDoomed() bool { return tx.unit.isActive && tx.engine.state.Rows.IsDoomed() }

// ForEach calls step with each index below count, until one call returns an error. It must be called
// within RunWrite, for any loop whose length the client controls.
//
// Unlike a plain loop, it continues after a rows.Miss, so that one attempt finds the missing rows
// of many steps. A long loop is then rehearsed in slices, each of which is rolled back, until all
// its rows are resident.
func (tx *Tx) ForEach(count int, step func(index int) error) error {
	if count == 1 {
		return step(0)
	}
	misses, firstMissed, err := tx.trySteps(0, count, step)
	if misses == nil {
		return err
	}
	if count <= itemsPerSlice {
		panic(misses)
	}
	for first := firstMissed; first < count && tx.loadForWrite(misses) == nil; {
		end := min(first+itemsPerSlice, count)
		tx.engine.state.Rows.MarkDoomed()
		if misses, _, _ = tx.trySteps(first, end, step); misses == nil {
			first, misses = end, new(rows.Miss)
		}
	}
	tx.engine.state.Rows.MarkDoomed()
	panic(new(rows.Miss))
}

// trySteps calls step with the indexes from first to end, and rolls back the calls that miss. After
// the first of those, at firstMissed, it makes at most as many calls as before it, or itemsPerSlice.
func (tx *Tx) trySteps(first, end int, step func(int) error) (misses *rows.Miss, firstMissed int, err error) {
	u := &tx.unit
	var before savepoint
	for i := first; i < end && err == nil && u.err == nil; i++ {
		attemptCount := u.attemptCount
		tx.setSavepoint(&before)
		var miss *rows.Miss
		if miss, err = try(step, i); miss == nil {
			continue
		}
		if u.attemptCount != attemptCount { // a nested ForEach has restarted the attempt
			before = u.start
		}
		tx.rollBack(before)
		if tx.engine.state.Rows.MarkDoomed(); misses == nil {
			firstMissed, end = i, min(end, i+max(i-first, itemsPerSlice))
		}
		misses = misses.Merge(miss)
	}
	if misses == nil && u.err != nil {
		misses = new(rows.Miss)
	}
	return misses, firstMissed, err
}

// TryRead calls read within RunWrite, and reports whether it completed. If not, it needs a read view.
// A miss aborts the whole attempt instead during the first maxLoadRounds, or if read had started to write.
func (tx *Tx) TryRead(read func()) bool {
	u, wasDoomed, attemptCount := &tx.unit, tx.IsDoomed(), tx.unit.attemptCount
	miss := rows.Try(read)
	if miss == nil {
		return true
	}
	if hasWritten := tx.applying || tx.IsDoomed() != wasDoomed || u.attemptCount != attemptCount; hasWritten ||
		!miss.NeedsReadView && u.loader.roundCount < maxLoadRounds {
		panic(miss)
	}
	return false
}

// ApplyAll applies records until one is rejected. It must be called within RunWrite.
func (tx *Tx) ApplyAll(records ...record.Record) error {
	return tx.ForEach(len(records), func(i int) error {
		_, err := tx.Apply(&records[i])
		return err
	})
}
