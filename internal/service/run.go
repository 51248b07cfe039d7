package service

import (
	"slices"

	"tlcache/internal/state"
	"tlcache/internal/state/keyspace"
	"tlcache/internal/state/record"
	"tlcache/internal/storage/rows"
)

// Run calls operation with the given access, after it has deleted those of its keys that have
// expired. It calls getKeys only if it needs them. It returns an error if access is Write and writes
// are being rejected.
//
// A call of operation is aborted if it needs a row from disk or would hold the lock for long, and
// its writes are rolled back. So operation may be called several times, and must first discard the
// output of an earlier call.
func (s *Session) Run(access Access, getKeys func() [][]byte, operation func() error) (err error) {
	miss := rows.Try(func() {
		if err = s.StartOperation(access, getKeys); err == nil {
			err = operation()
		}
		s.FinishOperation(access)
	})
	if miss != nil {
		return s.RetryOperation(miss, access, getKeys, operation)
	}
	return err
}

// StartOperation is the part of Run before the first call of the operation. A caller that cannot afford
// Run's closures calls it, then the operation unless it failed, and then FinishOperation. If it recovers
// a rows.Miss instead, it calls RetryOperation.
func (s *Session) StartOperation(access Access, getKeys func() [][]byte) error {
	switch access {
	case NoAccess:
		s.state = nil
		return nil
	case Read, ReadTimeline:
		return s.prepare(s.tx.ReadUntracked(), access, getKeys)
	default:
		return s.prepare(s.tx.BeginWrite(), access, getKeys)
	}
}

// FinishOperation commits the operation that StartOperation has started.
func (s *Session) FinishOperation(access Access) {
	if access == Write || access == WriteCache {
		s.tx.EndWrite()
	}
}

// RetryOperation is the rest of Run, after miss has aborted the first call of operation.
func (s *Session) RetryOperation(miss *rows.Miss, access Access, getKeys func() [][]byte, operation func() error) error {
	attempt := func(st *state.State) error {
		if err := s.prepare(st, access, getKeys); err != nil {
			return err
		}
		return operation()
	}
	switch access {
	case NoAccess:
		panic("service: an operation without access looked up a row")
	case Read:
		return s.tx.RetryRead(miss, nil, attempt)
	case ReadTimeline:
		return s.tx.RetryRead(miss, getKeys, attempt)
	default:
		return s.tx.RetryWrite(miss, attempt)
	}
}

// prepare starts one call of an operation on st.
func (s *Session) prepare(st *state.State, access Access, getKeys func() [][]byte) error {
	if s.state = st; access == Write && s.tx.WriteRejection() != nil {
		return s.tx.WriteRejection()
	}
	if !st.Keys.AreAllAlive(s.tx.Now()) {
		if err := s.dropExpiredKeys(access, getKeys()); err != nil {
			return err
		}
	}
	if s.acquireScratch(); access == Read {
		s.tx.DependOn(s.tx.Position())
	}
	return nil
}

// dropExpiredKeys deletes those of keys that have expired, so that a key that a client has seen
// missing stays missing if the clock steps back. For a read it may retake the lock, which
// invalidates everything read before.
func (s *Session) dropExpiredKeys(access Access, keys [][]byte) error {
	if access == Read || access == ReadTimeline {
		s.RequireReadViewFor(len(keys))
		if !slices.ContainsFunc(keys, s.hasExpired) {
			return nil
		}
	}
	return s.tx.RunWrite(func(live *state.State) error {
		return s.tx.ForEach(len(keys), func(i int) error {
			if live.Keys.HasExpired(keys[i], s.tx.Now()) {
				_, _ = s.tx.Apply(&record.Record{Op: keyspace.OpDrop, Key: keys[i]}) // if rejected, reads still compare the expiry
			}
			return nil
		})
	})
}

func (s *Session) hasExpired(key []byte) bool { return s.state.Keys.HasExpired(key, s.tx.Now()) }

// RequireReadViewFor must precede a read of itemCount items, if the client controls that count. A
// long read then runs without the lock.
func (s *Session) RequireReadViewFor(itemCount int) { s.state.Rows.RequireReadViewFor(itemCount) }

// YieldIfSlow lets other sessions run, if the last operation merged sources.
func (s *Session) YieldIfSlow() {
	if s.scratch != nil && s.reader.TakeMergedFlag() {
		s.tx.YieldLock()
		s.tx.YieldIfDue()
	}
}

// YieldIfDue lets other sessions run, if this one has run for long. Call it every few operations.
// A pipeline of writes keeps the exclusive lock, because on a busy server it would wait for all readers
// again. The size of a batch bounds its time.
func (s *Session) YieldIfDue() {
	if !s.tx.IsExclusive() {
		s.tx.YieldIfDue()
	}
}

// applyEach applies r once for each of count items, which setItem writes into r, and returns
// how many had an effect. The caller ensures that only the first can be rejected.
func (s *Session) applyEach(r *record.Record, count int, setItem func(i int)) (changed int, err error) {
	err = s.tx.ForEach(count, func(i int) error {
		setItem(i)
		done, err := s.tx.Apply(r)
		if done && err == nil {
			changed++
		}
		return err
	})
	return changed, err
}
