// Package engine serializes access to the state: it locks, logs and applies records, delays replies
// until their writes are durable, takes checkpoints and keeps memory within its budget. Commands
// and connections belong to other packages.
//
// One lock guards the state. Reads and fan-out hold it shared. A writer holds it exclusively, for a
// whole pipeline at a time. Neither holds it while waiting for the disk: see [Tx.RunRead] and
// [Tx.RunWrite].
package engine

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"tlcache/durable/store"
	"tlcache/fanout"
	"tlcache/internal/state"
	"tlcache/internal/state/feed"
	"tlcache/internal/state/record"
	"tlcache/internal/state/settings"
	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/checkpoint"
	"tlcache/internal/storage/rows"
	"tlcache/internal/util/yield"
)

// A Log is the ordered stream of all records. A position is a byte offset in it.
type Log interface {
	// Append durably and atomically adds data at position, which must be the end of the log. After
	// an error, it is unknown whether data was added.
	Append(position uint64, data []byte) error
	// ReadFrom calls visit with the log from position to its end, split at record boundaries.
	ReadFrom(position uint64, visit func(data []byte) error) error
	// Trim allows the log up to position to be discarded.
	Trim(position uint64) error
}

// Config holds the dependencies and settings of an Engine.
type Config struct {
	Log   Log
	Store *store.Store
	// LazySync allows replies before the log is synced. The log is then synced several times a second.
	LazySync bool
	// Overrides replace the stored settings whenever the engine becomes the writer.
	Overrides settings.Overrides
	Feed      feed.Config
	Fanout    fanout.Config
	// WrapFanoutTarget, if not nil, decorates the target that the dispatcher delivers to.
	WrapFanoutTarget func(fanout.Target) fanout.Target
	Memory           MemoryConfig

	// StartAsFollower makes the engine accept writes only from ApplyReplicated until BecomeWriter is called.
	StartAsFollower bool
	// AppendTimeout is how long replies wait for one append. Zero means no timeout.
	AppendTimeout time.Duration

	// AdmitWrites, if not nil, is called when a writer takes the lock. An error rejects all writes
	// of that critical section.
	AdmitWrites func() error
	// RetainedPosition, if not nil, returns the highest position to which the log may be trimmed.
	RetainedPosition func() uint64
	// OnSynced, if not nil, is called after each append, before the replies that depend on it are sent.
	OnSynced func(end uint64, startedAt time.Time)
}

// An Engine is safe for concurrent use.
type Engine struct {
	Config
	// Dispatcher fans out this engine's posts.
	Dispatcher *fanout.Dispatcher

	arena       *arena.Arena
	dirtySet    *checkpoint.DirtySet
	commits     *committer
	yielder     *yield.Yielder
	waitTimes   *WaitTimes
	hasRecentTx atomic.Bool // set by each transaction, cleared by throttler.pause

	mu         stateLock // guards the fields in this group
	state      *state.State
	isFollower bool
	position   uint64 // end of the last applied record
	work       uint64 // total replay cost of the records applied since startup
	unlogged   []byte // records applied in the current critical section

	checkpoints checkpointer
	memory      memoryManager
	admission   admission
	delivered   deliveredPosts

	loadRoundCount, readViewCount, expiredReadViewCount atomic.Int64

	background sync.WaitGroup
	stopping   context.Context
	stop       context.CancelFunc
	failure    atomic.Pointer[error]
	failed     chan struct{}
}

// loadEngine returns an engine with the state saved in cfg.Store. It starts no goroutine.
func loadEngine(cfg Config) (e *Engine, err error) {
	e = &Engine{Config: cfg, dirtySet: checkpoint.NewDirtySet(), waitTimes: newWaitTimes(), failed: make(chan struct{})}
	e.mu.init()
	if e.position, err = cfg.Store.Position(); err != nil {
		return nil, err
	}
	if e.yielder, err = yield.New(); err != nil {
		return nil, err
	}
	e.arena = arena.New()
	e.stopping, e.stop = context.WithCancel(context.Background())
	e.checkpoints.init()
	e.checkpoints.frozenAt.position, e.checkpoints.savedAt = e.position, e.position
	e.memory.init(e)
	budgetBytes := cmp.Or(cfg.Memory.CacheBytes, cfg.Memory.MaxBytes)
	e.admission.init(budgetBytes)
	e.state = state.Open(rows.Config{
		Arena: e.arena, DirtySet: e.dirtySet, Disk: cfg.Store, ReportFailure: e.Fail, IsFull: e.memory.isFull,
		HistoryBytes: max(budgetBytes/16, minCacheBytes/2),
	}, cfg.Feed)
	return e, nil
}

// Open recovers the state from the store and the log, and starts the engine.
func Open(cfg Config) (_ *Engine, err error) {
	e, err := loadEngine(cfg)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			e.releaseResources()
		}
	}()
	if err := cmp.Or(e.Log.ReadFrom(e.position, (*Rebuilder)(e).Replay), e.Err()); err != nil {
		return nil, err
	}
	e.state.Rows.StopBlocking()
	if e.commits, err = startCommitter(e); err != nil {
		return nil, err
	}
	e.startAnnouncer()
	var target fanout.Target = (*fanoutTarget)(e)
	if cfg.WrapFanoutTarget != nil {
		target = cfg.WrapFanoutTarget(target)
	}
	if e.Dispatcher, err = fanout.Start(cfg.Fanout, target); err != nil {
		return nil, err
	}
	e.state.Feed.StartFanout(e.Dispatcher)
	if e.isFollower = true; !cfg.StartAsFollower {
		if err := e.BecomeWriter(); err != nil {
			return nil, errors.Join(err, e.Dispatcher.Close())
		}
	}
	e.background.Go(e.runCheckpoints)
	e.background.Go(e.runMemoryManager)
	e.background.Go(e.runTaskLoop)
	return e, nil
}

// Close saves a checkpoint, so that the next start has no log to replay, and frees the state. No
// transaction may be open during or after the call.
func (e *Engine) Close() error {
	e.stop()
	err := e.Dispatcher.Close()
	e.background.Wait()
	defer e.releaseResources()
	return errors.Join(err, e.Checkpoint())
}

// DurablePosition returns the position up to which the log is synced.
func (e *Engine) DurablePosition() uint64 { return e.commits.durable.Load() }

// Snapshot takes a checkpoint and returns a read-only view of it.
func (e *Engine) Snapshot() (*store.View, error) {
	if err := e.Checkpoint(); err != nil {
		return nil, err
	}
	return e.Store.View()
}

// Failed returns a channel that is closed on a fatal error, which Err returns. A restart recovers
// all acknowledged writes.
func (e *Engine) Failed() <-chan struct{} { return e.failed }

// Err returns the engine's fatal error, or nil.
func (e *Engine) Err() error {
	if err := e.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Fail stops the engine with the fatal error err. Only the first call has an effect.
func (e *Engine) Fail(err error) {
	if e.failure.CompareAndSwap(nil, &err) {
		e.stop()
		close(e.failed)
	}
}

func (e *Engine) releaseResources() {
	e.stop()
	if e.commits != nil {
		e.commits.close()
	}
	e.yielder.Close()
	e.arena.Close()
}

// advancePosition accounts for an applied record of size bytes.
func (e *Engine) advancePosition(op record.Op, size int) {
	e.position += uint64(size)
	e.work += state.GetRecordType(op).ReplayCost
}
