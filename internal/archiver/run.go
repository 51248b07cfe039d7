package archiver

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v7"
	"golang.org/x/sync/errgroup"

	"tlcache/durable"
	"tlcache/durable/archive"
	"tlcache/internal/engine"
	"tlcache/internal/util/sleep"
)

const (
	heartbeatInterval = time.Second
	retryInterval     = time.Second
	monitorInterval   = 3 * time.Second
	releaseTimeout    = 2 * time.Second
)

// A Log is the engine's log.
type Log interface {
	// ReadFrom calls visit with each append, starting at position. It may stop before the
	// newest one. It returns durable.ErrTrimmed if position has been trimmed.
	ReadFrom(ctx context.Context, position uint64, visit func(data []byte) error) error
}

// A StateStore persists the data directory's durable.ArchiveState.
type StateStore interface {
	ReadArchiveState() (durable.ArchiveState, error)
	WriteArchiveState(durable.ArchiveState) error
}

// Run archives the engine's durable log, retrying through outages, until ctx is canceled
// or the keyspace is rejected. It returns only errors that wrap archive.ErrRejected, and
// can be called again afterwards.
//
// If onFirstClaim is not nil, it receives the result of the first attempt to claim the
// keyspace.
func (a *Archiver) Run(ctx context.Context, e *engine.Engine, log Log, onFirstClaim func(error)) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		w, err := a.claim(ctx, e, log)
		if onFirstClaim != nil {
			onFirstClaim(a.client.WrapError(err))
			onFirstClaim = nil
		}
		if err == nil {
			err = w.run(ctx)
		}
		if ctx.Err() != nil {
			return struct{}{}, nil
		}
		err = a.client.WrapError(err)
		if a.reportFailure(err); errors.Is(err, archive.ErrRejected) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(retryInterval)), backoff.WithMaxElapsedTime(0))
	if errors.Is(err, archive.ErrRejected) {
		return backoff.AsRetryError(err).LastErr
	}
	return nil
}

// A writer owns the keyspace from a claim until its first error.
type writer struct {
	*archive.Claim
	archiver *Archiver
	engine   *engine.Engine
	log      Log

	// tablesMu is held during a round or an upload.
	tablesMu sync.Mutex
}

func (a *Archiver) claim(ctx context.Context, e *engine.Engine, log Log) (*writer, error) {
	conn, err := a.client.Connect(ctx)
	if err != nil {
		return nil, err
	}
	w := &writer{archiver: a, engine: e, log: log}
	h, err := conn.ReadHead(ctx)
	if err == nil {
		err = w.checkHistory(ctx, h)
	}
	if err == nil {
		err = attachDirectory(a.cfg.Directory, h)
	}
	if err == nil {
		w.Claim, err = conn.Claim(ctx, h)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return w, nil
}

const recoveryAdvice = "start with an empty data directory to restore from it, or choose another keyspace"

// checkHistory rejects an archive that is not a prefix of this server's log.
func (w *writer) checkHistory(ctx context.Context, h archive.Head) error {
	if owner := w.archiver.cfg.Owner; h.Owner != owner {
		return archive.NewRejection("it belongs to another tlcache (%q; this one is %q): %s", h.Owner, owner, recoveryAdvice)
	}
	if end := w.engine.DurablePosition(); end < h.Committed {
		return archive.NewRejection("it has reached position %d and this server only %d, so the data directory is an old copy: %s", h.Committed, end, recoveryAdvice)
	}
	tail, _, err := readLog(ctx, w.log, h.TailStart, h.Committed, h.Committed-h.TailStart)
	switch {
	case errors.Is(err, durable.ErrTrimmed):
		return nil
	case err != nil:
		return err
	case uint64(len(tail)) < h.Committed-h.TailStart:
		return fmt.Errorf("the log has not reached position %d yet", h.Committed)
	case crc32.ChecksumIEEE(tail) != h.TailCRC:
		return archive.NewRejection("its log and this server's differ before position %d, so the data directory is a diverged copy: %s", h.Committed, recoveryAdvice)
	}
	return nil
}

// attachDirectory records the claim in the data directory. It rejects a directory
// that stopped using the archive before h.Committed: its log is trimmed, so
// checkHistory cannot detect that an upload would overwrite newer data.
func attachDirectory(directory StateStore, h archive.Head) error {
	if directory == nil {
		return nil
	}
	state, err := directory.ReadArchiveState()
	switch {
	case err != nil:
		return err
	case state.DetachedAt != nil && *state.DetachedAt < h.Committed:
		return archive.NewRejection("it has reached position %d, but this data directory is an old copy that ran without --cassandra from position %d: %s",
			h.Committed, *state.DetachedAt, recoveryAdvice)
	case state.Claimed && state.DetachedAt == nil:
		return nil
	}
	return directory.WriteArchiveState(durable.ArchiveState{Claimed: true})
}

func (w *writer) run(ctx context.Context) error {
	defer w.Close()
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return w.sendHeartbeats(groupCtx) })
	group.Go(func() error {
		// checkCluster is first, so that the backlog is never 0 while data is missing.
		if err := w.checkCluster(groupCtx); err != nil {
			return err
		}
		if err := w.resume(groupCtx); err != nil {
			return err
		}
		group.Go(func() error { return w.monitorCluster(groupCtx) })
		group.Go(func() error { return w.renewBases(groupCtx) })
		return w.archiveRounds(groupCtx)
	})
	err := group.Wait()
	if ctx.Err() != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
		defer cancel()
		_ = w.Release(ctx) // a failure only delays the next owner
	}
	return err
}

func (w *writer) sendHeartbeats(ctx context.Context) (err error) {
	for err == nil {
		if err = sleep.For(ctx, heartbeatInterval); err == nil {
			err = w.UpdateHead(ctx, func(*archive.Head) {})
		}
	}
	return err
}

func (w *writer) monitorCluster(ctx context.Context) (err error) {
	for err == nil {
		if err = sleep.For(ctx, monitorInterval); err == nil {
			err = w.checkCluster(ctx)
		}
	}
	return err
}

// checkCluster uploads everything if Cassandra may lack data, and reports too few replicas.
func (w *writer) checkCluster(ctx context.Context) error {
	return w.CheckCluster(ctx, w.engine.DurablePosition(), func() error {
		w.tablesMu.Lock()
		defer w.tablesMu.Unlock()
		return w.upload(ctx)
	}, func(warning error) { w.archiver.setWarning(w.archiver.client.WrapError(warning)) })
}
