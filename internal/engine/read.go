package engine

import (
	"errors"
	"time"

	"tlcache/internal/state"
	"tlcache/internal/state/feed"
	"tlcache/internal/storage/rows"
)

// maxLoadRounds is how often a read loads rows and starts again before it moves to a read view,
// where it continues after each load instead.
const maxLoadRounds = 16

// RunRead calls attempt until a call completes, so attempt must have no effect that it cannot
// repeat. The first calls hold the shared lock, and the rows that they miss are loaded without it. A
// read that is long, or misses often, then runs on a read view.
//
// getTimelines, unless nil, returns the keys of the timelines whose pages attempt reads. attempt
// must call DependOn for the writes that its result reveals.
func (tx *Tx) RunRead(getTimelines func() [][]byte, attempt func(*state.State) error) error {
	miss, err := try(attempt, tx.acquire(shared))
	if miss == nil {
		return err
	}
	return tx.RetryRead(miss, getTimelines, attempt)
}

// RetryRead is the rest of RunRead, after miss has aborted a first attempt that followed ReadUntracked.
func (tx *Tx) RetryRead(miss *rows.Miss, getTimelines func() [][]byte, attempt func(*state.State) error) error {
	if isComplete, err := tx.loadAndRead(miss, attempt); isComplete {
		return err
	}
	tx.acquireViewSlot()
	defer tx.releaseViewSlot()
	for startedAt := time.Now(); time.Since(startedAt) < tx.engine.Feed.EffectiveScanTimeout(); {
		if err := tx.readFromNewView(getTimelines, attempt); !errors.Is(err, rows.ErrReadViewExpired) {
			return err
		}
	}
	return feed.ErrScanTimeout
}

// loadAndRead loads the rows of miss and calls attempt again, for up to maxLoadRounds rounds.
func (tx *Tx) loadAndRead(miss *rows.Miss, attempt func(*state.State) error) (isComplete bool, err error) {
	l := loader{pool: tx.engine.admission.readPins}
	defer l.close(tx.engine)
	for miss != nil {
		if tx.notifyAbort(); miss.NeedsReadView || l.roundCount == maxLoadRounds {
			return false, nil
		}
		if err := l.load(tx, miss, shared); err != nil {
			return true, err
		}
		miss, err = try(attempt, tx.engine.state)
	}
	return true, err
}

func (tx *Tx) readFromNewView(getTimelines func() [][]byte, attempt func(*state.State) error) error {
	tx.acquire(shared)
	v := tx.OpenReadView()
	defer tx.CloseReadView(v)
	if getTimelines != nil {
		for _, key := range getTimelines() {
			v.Watch(key)
		}
	}
	return tx.readView(v, attempt)
}

// A ReadView is the state at one log position and one time.
type ReadView struct {
	*state.ReadView
	// Position is the end of the last record that the view reflects.
	Position uint64
	now      int64
}

// OpenReadView returns a view of the current state, including the uncommitted records of tx, which
// must hold the lock. The caller must close it with CloseReadView.
func (tx *Tx) OpenReadView() *ReadView {
	tx.engine.readViewCount.Add(1)
	return &ReadView{tx.engine.state.OpenReadView(), tx.engine.position, tx.now}
}

// CloseReadView closes v. It takes the lock if tx does not hold it.
func (tx *Tx) CloseReadView(v *ReadView) {
	if tx.held == unlocked {
		tx.acquire(shared)
	}
	v.Close()
}

// ReadFromView releases the lock and calls read with the state of v. It returns
// feed.ErrScanTimeout if v has expired.
func (tx *Tx) ReadFromView(v *ReadView, read func(*state.State) error) error {
	tx.acquireViewSlot()
	defer tx.releaseViewSlot()
	if err := tx.readView(v, read); !errors.Is(err, rows.ErrReadViewExpired) {
		return err
	}
	return feed.ErrScanTimeout
}

func (tx *Tx) readView(v *ReadView, read func(*state.State) error) error {
	e := tx.engine
	tx.Release()
	tx.DependOn(v.Position)
	tx.view = v
	defer func() { tx.view = nil }()
	err := v.Read(&viewLocker{engine: e}, e.newThrottler(nil).pause, read)
	if errors.Is(err, rows.ErrReadViewExpired) {
		e.expiredReadViewCount.Add(1)
		tx.notifyAbort()
	}
	return err
}

func (tx *Tx) acquireViewSlot() {
	tx.Release()
	tx.engine.admission.viewSlots <- struct{}{}
}

func (tx *Tx) releaseViewSlot() { <-tx.engine.admission.viewSlots }
