package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"tlcache/durable"
	"tlcache/durable/archive"
	"tlcache/durable/journal"
	"tlcache/internal/archiver"
	"tlcache/internal/engine"
	"tlcache/internal/service"
	"tlcache/internal/telemetry/metrics"
)

const (
	// archiveDrainTimeout limits how long a clean shutdown waits for the backlog.
	archiveDrainTimeout = 10 * time.Second

	errArchiveBacklog = service.Error("BACKLOG writes are rejected until the Cassandra backlog is within --cassandra-max-backlog")
)

// archiving is a daemon's archive state.
type archiving struct {
	*archiver.Archiver
	maxBacklog uint64
	// logStart is the first position of the log when the daemon started.
	logStart uint64
	// engine is set while this daemon runs the archiver.
	engine atomic.Pointer[engine.Engine]
	// elsewhere returns the progress that the cluster's writer last reported. It is nil
	// outside a cluster.
	elsewhere func() (archived uint64, problem string)
}

// openArchive configures the archive, and restores an empty data directory. It runs
// after d.engine has its store and log, and before a new directory is committed.
func (d *Daemon) openArchive() error {
	saved, err := d.engine.Store.Position()
	if err != nil {
		return err
	}
	logStart, logged, err := d.localLog().Start()
	if err != nil {
		return err
	}
	if len(d.cfg.Archive.Hosts) == 0 {
		if d.directory.IsPartiallyRestored() && saved > 0 {
			return fmt.Errorf("data directory %s has part of a restore from Cassandra: set --cassandra to finish it, or empty the directory", d.cfg.Dir)
		}
		return d.detachArchive(saved)
	}
	if err := d.configureArchive(d.directory.Instance); err != nil {
		return err
	}
	if d.directory.IsPartiallyRestored() || d.directory.IsFresh && saved == 0 && !logged {
		return d.restoreArchive()
	}
	if d.archive.logStart = saved; logged {
		d.archive.logStart = logStart
	}
	return nil
}

// detachArchive records the position at which a data directory that has been
// archived starts without --cassandra. checkpoint is the store's position.
func (d *Daemon) detachArchive(checkpoint uint64) error {
	state, err := d.directory.ReadArchiveState()
	if err != nil || !state.Claimed || state.DetachedAt != nil {
		return err
	}
	end := checkpoint
	if err := d.localLog().Journal.ReadFrom(checkpoint, func(data []byte) error { end += uint64(len(data)); return nil }); err != nil {
		return err
	}
	state.DetachedAt = &end
	return d.directory.WriteArchiveState(state)
}

// startArchive starts archiving. It runs after the engine is open, and before any client
// is served.
func (d *Daemon) startArchive() error {
	if d.archive == nil {
		return nil
	}
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	firstClaim := make(chan error, 1)
	running.Go(func() { d.runArchive(ctx, d.localLog(), func(err error) { firstClaim <- err }) })
	d.onClose(func() error { stop(); running.Wait(); return nil })
	if err := <-firstClaim; errors.Is(err, archive.ErrRejected) {
		return fmt.Errorf("--cassandra: %w", err)
	}
	d.onClose(d.drainArchive)
	return nil
}

// configureArchive sets d.archive and registers it with log trimming, write admission
// and INFO. It does not connect.
func (d *Daemon) configureArchive(owner string) error {
	cfg := d.cfg.Archive
	settings := archiver.Config{RebaseBytes: cmp.Or(cfg.RebaseBytes, defaultArchive.RebaseBytes), Config: archive.Config{
		Hosts: cfg.Hosts, Datacenter: cfg.Datacenter, Replication: cfg.Replication, User: cfg.User,
		Keyspace:    cmp.Or(cfg.Keyspace, defaultArchive.Keyspace),
		Consistency: cmp.Or(cfg.Consistency, defaultArchive.Consistency),
		Owner:       owner, Log: d.cfg.Log,
	}}
	if d.cfg.Cluster.Name == "" {
		settings.Directory = d.directory
	}
	var err error
	if settings.Password, err = cfg.readPassword(); err != nil {
		return err
	}
	if settings.TLS, err = cfg.loadTLSConfig(); err != nil {
		return err
	}
	a, err := archiver.New(settings)
	if err != nil {
		return fmt.Errorf("--cassandra: %w", err)
	}
	d.archive = &archiving{Archiver: a, maxBacklog: cmp.Or(cfg.MaxBacklogBytes, defaultArchive.MaxBacklogBytes)}
	d.engine.RetainedPosition = a.KeepLog
	d.writeChecks = append(d.writeChecks, d.archive.admitWrite)
	d.respConfig.Info = append(d.respConfig.Info, metrics.Section{Name: "Cassandra", GetFields: func() []metrics.Field { return d.archive.getInfoFields(d.Position()) }})
	return nil
}

// restoreArchive restores a new data directory's store from Cassandra, and commits the
// directory.
func (d *Daemon) restoreArchive() error {
	err := d.directory.Populate(func() error { return d.archive.Restore(context.Background(), d.engine) })
	if err != nil {
		return fmt.Errorf("--cassandra: an empty data directory must first be restored: %w", err)
	}
	d.archive.logStart, err = d.engine.Store.Position()
	return err
}

// runArchive archives until ctx is canceled. If the keyspace is rejected it stops
// retrying. INFO and the log report that, and the backlog grows to its limit.
func (d *Daemon) runArchive(ctx context.Context, log archiver.Log, firstClaim func(error)) {
	d.archive.engine.Store(d.Engine)
	defer d.archive.engine.Store(nil)
	if d.archive.Run(ctx, d.Engine, log, firstClaim) != nil {
		<-ctx.Done()
	}
}

// drainArchive waits up to archiveDrainTimeout for a running archiver to store the last
// writes.
func (d *Daemon) drainArchive() error {
	// A checkpoint syncs the log. If it fails, closing the engine returns the error.
	if d.archive.engine.Load() == nil || d.Checkpoint() != nil {
		return nil
	}
	end, deadline := d.DurablePosition(), time.Now().Add(archiveDrainTimeout)
	for d.archive.Archived() < end {
		if d.archive.Stats().Problem != nil || time.Now().After(deadline) {
			d.cfg.Log.Warn("the archive lacks the last writes; keep the data directory", "backlog", d.archive.backlog(end))
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	return nil
}

// progress returns the archived position, and the current error or warning, if any.
func (a *archiving) progress() (archived uint64, problem string) {
	if a.elsewhere != nil && a.engine.Load() == nil {
		return a.elsewhere()
	}
	stats := a.Stats()
	if err := cmp.Or(stats.Problem, stats.Warning); err != nil {
		problem = strings.Join(strings.Fields(err.Error()), " ")
	}
	return a.Archived(), problem
}

// backlog returns the number of unarchived log bytes before position. It is 0 only if
// the archive is known to be complete.
func (a *archiving) backlog(position uint64) uint64 {
	archived, _ := a.progress()
	if archived >= position {
		return 0
	}
	return max(position-max(archived, a.logStart), 1)
}

// admitWrite rejects writes while the backlog exceeds maxBacklog. It and getInfoFields
// are called with the engine's lock held.
func (a *archiving) admitWrite() error {
	if e := a.engine.Load(); e != nil && a.backlog(e.Position()) > a.maxBacklog {
		return errArchiveBacklog
	}
	return nil
}

func (a *archiving) getInfoFields(position uint64) []metrics.Field {
	stats, healthy := a.Stats(), 1
	archived, problem := a.progress()
	if problem != "" {
		healthy = 0
	}
	return []metrics.Field{
		{Name: "cassandra_backlog", Value: a.backlog(position)},
		{Name: "cassandra_max_backlog", Value: a.maxBacklog},
		{Name: "cassandra_healthy", Value: healthy},
		{Name: "cassandra_error", Value: problem},
		{Name: "cassandra_position", Value: archived},
		{Name: "cassandra_rounds", Value: metrics.Counter(stats.Rounds)},
		{Name: "cassandra_bases", Value: metrics.Counter(stats.Bases)},
	}
}

// A localLog adapts the data directory's journal to archiver.Log.
type localLog struct{ *journal.Journal }

func (d *Daemon) localLog() localLog { return localLog{d.engine.Log.(*journal.Journal)} }

func (l localLog) ReadFrom(_ context.Context, position uint64, visit func(data []byte) error) error {
	if start, ok, err := l.Start(); err != nil {
		return err
	} else if !ok || position < start {
		return durable.ErrTrimmed
	}
	return l.Journal.ReadFrom(position, visit)
}
