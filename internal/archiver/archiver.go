// Package archiver copies the log to Cassandra in the background, and restores an empty
// store from that copy. Package archive makes the requests to Cassandra.
//
// A keyspace holds plain tables for queries, and the data for a restore: a base, which
// is a backup of the store at one log position, and the log after it. Tweet text is
// blanked in both, so the tweets table has the only copy. One row, the head, records the
// keyspace's owner and positions. A round archives one log segment:
//
//  1. Write the segment, including text, to the pending stream.
//  2. Commit it in the head by compare-and-set. From here a restore includes it.
//  3. Apply it to the plain tables, and append it, blanked, to the log stream.
//  4. Mark it settled in the head, and delete the pending copy.
//
// Any writer can repeat steps 3 and 4 at any time: they write only committed data, with
// log positions as timestamps. A paused archiver that resumes late therefore cannot
// overwrite newer rows or recreate deleted ones.
package archiver

import (
	"errors"
	"sync/atomic"

	"tlcache/durable/archive"
)

// Config configures an Archiver.
type Config struct {
	archive.Config
	// Directory is nil in a cluster, whose nodes cannot run without the archive.
	Directory StateStore
	// RebaseBytes is the minimum size of the stored log at which a new base replaces it.
	RebaseBytes uint64
}

// An Archiver is safe for concurrent use, with one Run or Restore at a time.
type Archiver struct {
	cfg    Config
	client *archive.Client

	archived         atomic.Uint64
	rounds, bases    atomic.Int64
	problem, warning atomic.Pointer[error]
}

// New validates cfg and returns an Archiver. It does not connect.
func New(cfg Config) (*Archiver, error) {
	client, err := archive.NewClient(cfg.Config)
	if err != nil {
		return nil, err
	}
	return &Archiver{cfg: cfg, client: client}, nil
}

// Archived returns the last known position up to which every table reflects the log. It
// is 0 until Run has reached Cassandra.
func (a *Archiver) Archived() uint64 { return a.archived.Load() }

// KeepLog returns the position beyond which the log must not be trimmed. It retains the
// last archived append, whose checksum Run compares with the head.
func (a *Archiver) KeepLog() uint64 { return max(a.Archived(), 1) - 1 }

// Stats describes an Archiver's work.
type Stats struct {
	Rounds, Bases int64
	// Problem is the error that blocks archiving, or nil.
	Problem error
	// Warning is a fault that does not stop archiving, such as too few replicas, or nil.
	Warning error
}

// Stats returns the current metrics.
func (a *Archiver) Stats() Stats {
	stats := Stats{Rounds: a.rounds.Load(), Bases: a.bases.Load()}
	if problem := a.problem.Load(); problem != nil {
		stats.Problem = *problem
	}
	if warning := a.warning.Load(); warning != nil {
		stats.Warning = *warning
	}
	return stats
}

// setWarning stores err, which may be nil, and logs it if it has changed.
func (a *Archiver) setWarning(err error) {
	previous := a.warning.Swap(&err)
	if err != nil && (previous == nil || *previous == nil || (*previous).Error() != err.Error()) {
		a.cfg.Log.Warn("the archive has too few replicas", "error", err)
	}
}

// reportFailure stores err, and logs only the first error of an outage.
func (a *Archiver) reportFailure(err error) {
	switch first := a.problem.Swap(&err) == nil; {
	case errors.Is(err, archive.ErrRejected):
		a.cfg.Log.Error("archiving has stopped", "error", err)
	case first:
		a.cfg.Log.Warn("archiving failed and will be retried; the backlog stays on disk", "error", err)
	}
}

func (a *Archiver) reportProgress(archived uint64) {
	a.archived.Store(archived)
	if a.problem.Swap(nil) != nil {
		a.cfg.Log.Info("archiving has resumed")
	}
}
