package engine

import (
	"errors"

	"tlcache/internal/state"
	"tlcache/internal/state/record"
)

// Errors of an engine whose log is shared with other nodes.
var (
	// ErrFollower rejects a write because this engine does not append to the log.
	ErrFollower = errors.New("this node is not the writer")
	// ErrAppendTimeout means that an append has not completed within Config.AppendTimeout. Its
	// outcome is unknown.
	ErrAppendTimeout = errors.New("append to the log timed out")
	// ErrDiverged is the fatal error of an engine that has applied writes that the log may lack.
	ErrDiverged = errors.New("another node became the writer while this node had unacknowledged writes")
)

// ApplyReplicated applies data, which another engine appended to the log and which ends at position
// end. Calls must be in log order, and only while this engine is a follower.
func (e *Engine) ApplyReplicated(end uint64, data []byte) error {
	tx := e.Begin()
	defer tx.Release()
	tx.isUnlimited, tx.cause = true, causeReplication
	var encoded [][]byte
	start := end - uint64(len(data))
	previous, isIrreversible := start, false
	err := record.ForEach(data, start, func(r *record.Record, recordEnd uint64) error {
		isIrreversible = isIrreversible || state.GetRecordType(r.Op).IsIrreversible
		encoded, previous = append(encoded, data[previous-start:recordEnd-start]), recordEnd
		return nil
	})
	if err == nil {
		err = tx.RunWrite(func(s *state.State) error {
			if e.position != start || e.position != e.DurablePosition() {
				return ErrDiverged
			}
			if isIrreversible {
				s.Feed.DisableRollback()
			}
			err := tx.ForEach(len(encoded), func(i int) error { return e.replayLocked(encoded[i]) })
			e.commits.skipTo(e.position)
			e.scheduleCheckpoint()
			return err
		})
	}
	if err != nil {
		e.Fail(err)
	}
	return e.Err()
}

// BecomeWriter makes a follower the writer. The follower must have applied the whole log. Its first
// records store Config.Overrides, if they change the settings. If the resulting settings are
// invalid, the engine fails.
func (e *Engine) BecomeWriter() error {
	tx := e.Begin()
	defer tx.Release()
	err := tx.RunWrite(func(s *state.State) error {
		records, err := s.PlanConfiguration(e.Overrides, e.Feed.Now())
		for i := range records {
			_, _ = tx.apply(&records[i]) // never rejected
		}
		e.isFollower = err != nil
		return err
	})
	if err != nil {
		e.Fail(err)
	}
	return err
}

// BecomeFollower reverses BecomeWriter, and returns the end position of the last write.
func (e *Engine) BecomeFollower() (position uint64) {
	e.runExclusive(func() { e.isFollower, position = true, e.position })
	return position
}

// admitWrites returns the error that rejects all writes of one critical section, or nil.
func (e *Engine) admitWrites() error {
	switch {
	case e.isFollower:
		return ErrFollower
	case e.AppendTimeout > 0 && e.commits.remainingAppendTime() <= 0:
		return ErrAppendTimeout
	case e.AdmitWrites != nil:
		return e.AdmitWrites()
	}
	return nil
}
