package service

import (
	"time"

	"tlcache/internal/engine"
	"tlcache/internal/state"
)

// A Transaction is a list of operations that RunTransaction runs atomically.
type Transaction interface {
	// Len returns the number of operations.
	Len() int
	// GetAccess returns the access that an operation needs. isData is false if its result describes
	// or changes only this node's caches, so that it may run after the transaction.
	GetAccess(index int) (access Access, isData bool)
	// GetKeys returns the keys of an operation.
	GetKeys(index int) [][]byte
	// Run runs an operation. It may be called again for the same index, and the last call counts.
	Run(index int) error
	// SetResult receives the outcome of an operation after each call of Run that was not aborted, or
	// instead of one.
	SetResult(index int, err error)
	// Restart discards the results of all operations that need some access.
	Restart()
}

// A postponedOperation runs after its transaction has released the lock.
type postponedOperation struct {
	index int
	view  *engine.ReadView // as of its turn in the transaction; nil unless it reads data
}

// A transaction runs reads under the lock until it has held it for maxLockedReadTime, plus
// readTimePerWrite for each earlier write. A read between two writes would need a view of its own,
// which costs far more than an ordinary page.
const (
	maxLockedReadTime = 4 * time.Millisecond
	readTimePerWrite  = 20 * time.Microsecond
)

// RunTransaction runs the operations of t, which are isolated and survive a crash together. If the
// writes in demand would be rejected, it returns that error and has changed nothing.
//
// A read that is long or needs many loads runs afterwards, on a read view, so results may arrive out
// of order. An operation that needs NoAccess runs once.
func (s *Session) RunTransaction(demand *Demand, t Transaction) error {
	if err := s.tx.CheckGrowth(demand.GrowingItems); err != nil && demand.GrowingItems > 0 {
		return err
	}
	run := transactionRun{Session: s, transaction: t, hasWrites: demand.hasWrites}
	defer run.closeViews()
	err := s.tx.RunWrite(func(live *state.State) error {
		run.closeViews()
		t.Restart()
		if s.state = live; demand.hasWrites {
			if err := s.tx.WriteRejection(); err != nil {
				return err
			}
			if err := s.tx.ReserveMemory(s.estimateBytes(demand)); err != nil {
				return err
			}
			if err := s.loadTimelines(demand.timelines); err != nil {
				return err
			}
		}
		if demand.hasFlush && s.cfg.AllowFlush {
			live.Feed.DisableRollback() // no read view survives a flush, so no read can be postponed
		}
		run.readDeadline = time.Now().Add(maxLockedReadTime)
		return s.tx.ForEach(t.Len(), func(index int) error {
			run.runLocked(live, index)
			return nil
		})
	})
	if err == nil {
		run.runPostponed()
	}
	return err
}

// A transactionRun is the state of a call of RunTransaction.
type transactionRun struct {
	*Session
	transaction  Transaction
	hasWrites    bool
	readDeadline time.Time // of the current attempt
	// accessFreeEnd is the index below which the operations that need NoAccess have run.
	accessFreeEnd int
	postponed     []postponedOperation
	views         []*engine.ReadView
}

// runLocked runs or postpones one operation.
func (r *transactionRun) runLocked(live *state.State, index int) {
	t := r.transaction
	switch access, isData := t.GetAccess(index); {
	case access == Write:
		r.readDeadline = r.readDeadline.Add(readTimePerWrite)
		t.SetResult(index, r.runOperation(live, access, index))
	case isData:
		r.readOrPostpone(live, access, index)
	case r.tx.IsDoomed():
	case access == NoAccess:
		if index >= r.accessFreeEnd {
			r.state, r.accessFreeEnd = nil, index+1
			t.SetResult(index, t.Run(index))
		}
	default:
		r.postponed = append(r.postponed, postponedOperation{index: index})
	}
}

func (r *transactionRun) runOperation(st *state.State, access Access, index int) error {
	if err := r.prepare(st, access, func() [][]byte { return r.transaction.GetKeys(index) }); err != nil {
		return err
	}
	return r.transaction.Run(index)
}

func (r *transactionRun) readOrPostpone(live *state.State, access Access, index int) {
	t := r.transaction
	// prepare may write, so its miss aborts the whole attempt.
	err := r.prepare(live, WriteCache, func() [][]byte { return t.GetKeys(index) })
	defer r.closeReader()
	mayRunLocked := !live.Rows.CanRollBack() || time.Now().Before(r.readDeadline)
	if err != nil || mayRunLocked && r.tx.TryRead(func() { err = t.Run(index) }) {
		t.SetResult(index, err)
		return
	}
	if r.closeReader(); r.tx.IsDoomed() {
		return
	}
	if len(r.views) == 0 || r.views[len(r.views)-1].Position != r.tx.Position() {
		r.views = append(r.views, r.tx.OpenReadView())
	}
	view := r.views[len(r.views)-1]
	if r.hasWrites {
		view.Retain() // the client cannot repeat the read
	}
	if r.postponed = append(r.postponed, postponedOperation{index, view}); access == ReadTimeline {
		for _, key := range t.GetKeys(index) {
			view.Watch(key)
		}
	}
}

// runPostponed runs the postponed operations. Consecutive reads of one view share its cache.
func (r *transactionRun) runPostponed() {
	t := r.transaction
	for rest := r.postponed; len(rest) > 0; {
		first := rest[0]
		if first.view == nil {
			access, _ := t.GetAccess(first.index)
			t.SetResult(first.index, r.Run(access, func() [][]byte { return t.GetKeys(first.index) }, func() error { return t.Run(first.index) }))
			rest = rest[1:]
			continue
		}
		err := r.tx.ReadFromView(first.view, func(st *state.State) error {
			for ; len(rest) > 0 && rest[0].view == first.view; rest = rest[1:] {
				r.state = st
				r.acquireScratch()
				t.SetResult(rest[0].index, t.Run(rest[0].index))
			}
			return nil
		})
		if err != nil {
			t.SetResult(rest[0].index, err)
			rest = rest[1:]
		}
	}
}

func (r *transactionRun) closeViews() {
	for _, view := range r.views {
		r.tx.CloseReadView(view)
	}
	r.views, r.postponed = nil, nil
}
