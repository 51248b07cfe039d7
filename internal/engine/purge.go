package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v7"

	"tlcache/internal/state"
	"tlcache/internal/state/keyspace"
	"tlcache/internal/state/record"
	"tlcache/internal/storage/rows"
	"tlcache/internal/util/sleep"
)

const (
	// purgeInterval is half of the 24 hours within which deleted text must leave
	// the disk. The other half is for the purge itself and its retries.
	purgeInterval = 12 * time.Hour
	// purgeCatchUpDelay follows a cluster node's first purge, which may run before
	// the node has applied the deletions that it missed while it was stopped.
	purgeCatchUpDelay = 10 * time.Minute
	// purgeStallTimeout is how long a purge waits for the archive or the cluster's
	// writer while it makes no progress.
	purgeStallTimeout = 10 * time.Second

	purgeDeadlinePollInterval = 250 * time.Millisecond
	purgeProgressPollInterval = 10 * time.Millisecond
)

// ErrLogRetained means that Config.RetainedPosition prevents a purge from trimming the log.
var ErrLogRetained = errors.New("the log has records that are not archived")

// A purgeableLog is a Log that is stored in the data directory.
type purgeableLog interface {
	// Purge removes all earlier appends from the disk. It calls release before it
	// discards the log up to a position.
	Purge(ctx context.Context, release func(position uint64) error) error
}

// Purge returns once no file in the data directory has tweet text, hash fields or
// hash values that were deleted or replaced before the call. Reads and writes
// continue meanwhile. It waits for open snapshots to close.
func (e *Engine) Purge(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.stopping, cancel)()
	select {
	case e.checkpoints.purgeSemaphore <- struct{}{}:
		defer func() { <-e.checkpoints.purgeSemaphore }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := e.Store.CheckHeadroom(); err != nil {
		return err
	}
	if err := e.FinishErasure(ctx); err != nil {
		return err
	}
	if err := e.Checkpoint(); err != nil {
		return err
	}
	// An archive outage must not keep deleted text in the store, nor an open
	// snapshot keep it in the log, so the two are purged independently.
	logResult := make(chan error, 1)
	go func() { logResult <- e.purgeLog(ctx) }()
	return cmp.Or(e.Store.Purge(ctx, byte(rows.Tweets), byte(rows.HashFields)), <-logResult)
}

// FinishErasure removes expired keys, and returns once the tweets of all deleted
// users and the fields of all dropped hashes are erased. It leaves other background tasks
// pending. A follower waits for the writer to erase them. If writes are rejected, it returns
// that error.
func (e *Engine) FinishErasure(ctx context.Context) error {
	return waitForProgress(ctx, ErrAppendTimeout, func() (position uint64, done bool, err error) {
		for throttle := e.newThrottler(nil); ctx.Err() == nil && e.runNextTask((*state.State).HasErasureTask); {
			throttle.pause()
		}
		tx := e.Begin()
		defer tx.Release()
		err = tx.RunWrite(func(s *state.State) error {
			if position, done = e.position, !s.HasDeletedText(); done || errors.Is(tx.WriteRejection(), ErrFollower) {
				return nil
			}
			return tx.WriteRejection()
		})
		return position, done, cmp.Or(e.Err(), err)
	})
}

func (e *Engine) purgeLog(ctx context.Context) error {
	log, ok := e.Log.(purgeableLog)
	if !ok {
		return nil
	}
	return log.Purge(ctx, func(position uint64) error {
		if err := e.Checkpoint(); err != nil || e.RetainedPosition == nil {
			return err
		}
		if err := e.appendAfter(position); err != nil {
			return err
		}
		return waitForProgress(ctx, ErrLogRetained, func() (uint64, bool, error) {
			kept := e.RetainedPosition()
			return kept, kept >= position, nil
		})
	})
}

// appendAfter logs a record that has no effect, if the log ends at position. RetainedPosition
// retains the last append, which may contain deleted text.
func (e *Engine) appendAfter(position uint64) error {
	tx := e.Begin()
	err := tx.RunWrite(func(s *state.State) (err error) {
		if e.position == position {
			_, err = tx.apply(&record.Record{Op: keyspace.OpSetClock, Time: s.Keys.Clock()})
		}
		return err
	})
	return cmp.Or(tx.Finish(), err)
}

// waitForProgress calls poll until it reports done or an error. It returns
// errStalled if the position that poll reports is constant for purgeStallTimeout.
func waitForProgress(ctx context.Context, errStalled error, poll func() (position uint64, done bool, err error)) error {
	var previous uint64
	for changedAt := time.Now(); ; {
		position, done, err := poll()
		switch {
		case done || err != nil:
			return err
		case position != previous:
			previous, changedAt = position, time.Now()
		case time.Since(changedAt) > purgeStallTimeout:
			return fmt.Errorf("%w: no progress from position %d for %v", errStalled, position, purgeStallTimeout)
		}
		if err := sleep.For(ctx, purgeProgressPollInterval); err != nil {
			return err
		}
	}
}

// runPurges purges every purgeInterval of Feed.Now. The deadline is stored in the
// data directory, so a restart does not postpone it. A directory that has data
// and no deadline, as after an upgrade or a restore, is purged at once.
func (e *Engine) runPurges() {
	startedAt, deadline := e.Feed.Now(), e.Store.ReadPurgeDeadline()
	setDeadline := func(next time.Time) {
		deadline = next
		if err := e.Store.WritePurgeDeadline(next); err != nil { // the next start purges early
			e.Store.Logger().Warn("cannot store the deadline of the next purge", "error", err)
		}
	}
	if deadline.IsZero() && e.Store.IsNew() {
		setDeadline(startedAt.Add(purgeInterval))
	}
	for sleep.For(e.stopping, purgeDeadlinePollInterval) == nil {
		now := e.Feed.Now()
		// A deadline well over purgeInterval ahead means that the clock was set back.
		if remaining := deadline.Sub(now); remaining > 0 && remaining <= purgeInterval+time.Hour {
			continue
		}
		if e.purgeWithRetries() != nil {
			return
		}
		if e.StartAsFollower && now.Sub(startedAt).Abs() < purgeCatchUpDelay {
			setDeadline(now.Add(purgeCatchUpDelay))
		} else {
			setDeadline(now.Add(purgeInterval))
		}
	}
}

// purgeWithRetries returns an error only when the engine stops.
func (e *Engine) purgeWithRetries() error {
	policy := backoff.NewExponentialBackOff()
	policy.MaxInterval = 10 * time.Minute
	_, err := backoff.Retry(e.stopping, func() (struct{}, error) { return struct{}{}, e.Purge(e.stopping) },
		backoff.WithBackOff(policy), backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, delay time.Duration) {
			e.Store.Logger().Warn("cannot purge deleted text from the data directory", "error", err, "retry_in", delay)
		}))
	return err
}
