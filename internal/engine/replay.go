package engine

import (
	"runtime"
	"sync"

	"tlcache/internal/state"
	"tlcache/internal/state/record"
)

// replayLocked applies data, which holds whole records that are already in the log. The caller must
// hold the exclusive lock.
func (e *Engine) replayLocked(data []byte) error {
	if err := e.Err(); err != nil {
		return err
	}
	return record.ForEach(data, e.position, func(r *record.Record, end uint64) error {
		e.advancePosition(r.Op, int(end-e.position))
		_, _ = e.state.Apply(r, e.position) // an error repeats the rejection of the original write
		return e.Err()
	})
}

// A Rebuilder changes the state of an engine whose background goroutines are not running, so it
// runs the memory manager itself.
type Rebuilder Engine

// Rebuild loads cfg.Store, calls build to advance it to a later position, and takes a checkpoint.
// It uses no log and no fan-out.
func Rebuild(cfg Config, build func(*Rebuilder) error) error {
	cfg.Log = nil
	e, err := loadEngine(cfg)
	if err != nil {
		return err
	}
	defer e.releaseResources()
	if err := build((*Rebuilder)(e)); err != nil {
		return err
	}
	return e.Checkpoint()
}

// Position returns the end of the last applied record.
func (b *Rebuilder) Position() uint64 { return b.position }

// Replay applies data, which holds whole records that start at Position.
func (b *Rebuilder) Replay(data []byte) (err error) {
	e := (*Engine)(b)
	b.preload(data)
	if e.runExclusive(func() { err = e.replayLocked(data) }); err != nil {
		return err
	}
	return b.evictIfNeeded()
}

// preload loads the rows that the records in data access, in parallel on all cores.
func (b *Rebuilder) preload(data []byte) {
	const minBytesPerCore = 4 << 10
	cores := min(runtime.GOMAXPROCS(0), len(data)/minBytesPerCore)
	if cores < 2 {
		return
	}
	var reading sync.WaitGroup
	for core := range cores {
		reading.Go(func() {
			_ = record.ForEach(data, 0, func(r *record.Record, end uint64) error { // replayLocked reports decoding errors
				if (int(end)-1)*cores/len(data) == core {
					b.state.Preload(r)
				}
				return nil
			})
		})
	}
	reading.Wait()
}

// ModifyState calls change to modify the state without logging a record. All rows that change
// accesses must fit in memory at once.
func (b *Rebuilder) ModifyState(change func(*state.State)) error {
	(*Engine)(b).runExclusive(func() { change(b.state) })
	return b.evictIfNeeded()
}

func (b *Rebuilder) evictIfNeeded() error {
	if b.memory.isOverCeiling() {
		b.memory.runRound()
	}
	return (*Engine)(b).Err()
}
