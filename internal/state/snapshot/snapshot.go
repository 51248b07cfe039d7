// Package snapshot reads a point-in-time view of the checkpointed state. It takes
// none of the engine's locks, and has its own row cache.
package snapshot

import (
	"cmp"
	"context"

	"tlcache/durable/store"
	"tlcache/internal/state"
	"tlcache/internal/state/feed"
	"tlcache/internal/state/record"
	"tlcache/internal/state/walk"
	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/checkpoint"
	"tlcache/internal/storage/rows"
)

const minCacheBytes = 4 << 20

// A Snapshot is the state in a view. It is not safe for concurrent use.
type Snapshot struct {
	view *store.View
	// The cache is emptied when it exceeds max(cacheBytes, minCacheBytes).
	cacheBytes int64
	arena      *arena.Arena
	state      *state.State
	err        error
}

// Open returns the snapshot of view, which the caller must close.
func Open(view *store.View) *Snapshot { return &Snapshot{view: view} }

// Close frees the cache.
func (s *Snapshot) Close() {
	if s.arena != nil {
		s.arena.Close()
	}
	s.arena, s.state = nil, nil
}

// State returns the state for reading. The state and all values read from it are
// valid until the next call, which may empty the cache. A failed read appears as a
// missing row, so check Err before using a result.
func (s *Snapshot) State() *state.State {
	if s.state == nil || s.arena.LiveBytes() > max(s.cacheBytes, minCacheBytes) {
		s.Close()
		s.arena = arena.New()
		s.state = state.Open(rows.Config{
			Arena: s.arena, DirtySet: checkpoint.NewDirtySet(), Disk: s.view, ReportFailure: s.recordError, IsFull: func() bool { return false },
		}, feed.Config{})
		s.state.Rows.SetExclusive(true)
	}
	return s.state
}

// Err returns the first read error.
func (s *Snapshot) Err() error { return s.err }

func (s *Snapshot) recordError(err error) { s.err = cmp.Or(s.err, err) }

// Walk calls visit with the records of [state.Walk] for the Unix millisecond now.
// A record is valid during the call.
func (s *Snapshot) Walk(ctx context.Context, now int64, visit func(*record.Record) error) error {
	w := &walk.Walker{Context: ctx, Now: now, Visit: visit, ScanTable: s.view.ScanTable, ReadErr: s.Err}
	state.Walk(w, s.State)
	return w.Err()
}
