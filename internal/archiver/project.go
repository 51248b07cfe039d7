package archiver

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tlcache/durable/archive"
	"tlcache/internal/engine"
	"tlcache/internal/state"
	"tlcache/internal/state/record"
)

// idsPerBatch limits the number of ids that an erasure holds in memory, and the number
// of counts that are read in one critical section of the engine.
const idsPerBatch = 256

// A projection writes records to the plain tables. Each write's timestamp is its
// record's log position, so the result does not depend on the order of the requests.
type projection struct {
	ctx     context.Context
	conn    *archive.Conn
	engine  *engine.Engine
	batcher *archive.Batcher

	// end is the position of the last record, and the timestamp of like counts.
	end uint64
	// staleCounts has the tweets whose like count must be written.
	staleCounts map[uint64]struct{}
	countError  error

	// Erasure reads the tables, so finish runs it after all other writes.
	deletedTweets, deletedUsers []deletion
}

func (w *writer) newProjection(ctx context.Context, end uint64) *projection {
	return &projection{ctx: ctx, conn: w.Conn, engine: w.engine, batcher: w.NewBatcher(ctx), end: end, staleCounts: map[uint64]struct{}{}}
}

// project applies the records of s to the plain tables.
func (w *writer) project(ctx context.Context, s segment) error {
	var flushPosition uint64
	err := s.forEachRecord(func(r *record.Record, position uint64) error {
		if r.Op == state.OpFlush {
			flushPosition = position
		}
		return nil
	})
	if err == nil && flushPosition != 0 {
		_, err = w.DeleteRows(ctx, flushPosition)
		s = segment{flushPosition, s.data[flushPosition-s.start:]}
	}
	if err != nil {
		return err
	}
	p := w.newProjection(ctx, s.end())
	if err := s.forEachRecord(p.apply); err != nil {
		return err
	}
	return p.finish()
}

// apply buffers the writes for r, which ends at position.
func (p *projection) apply(r *record.Record, position uint64) error {
	project, ok := projectors[r.Op]
	if !ok {
		return fmt.Errorf("record op %d at position %d has no projector", r.Op, position)
	}
	project(p, r, position)
	return nil
}

// finish returns once the tables reflect all applied records.
func (p *projection) finish() error {
	if err := p.flush(); err != nil {
		return err
	}
	for batch := range slices.Chunk(p.deletedTweets, idsPerBatch) {
		if err := p.eraseTweets(batch, false); err != nil {
			return err
		}
	}
	for _, user := range p.deletedUsers {
		if err := p.eraseUser(user); err != nil {
			return err
		}
	}
	return nil
}

func (p *projection) flush() error {
	p.writeLikeCounts()
	return errors.Join(p.countError, p.batcher.Flush())
}
