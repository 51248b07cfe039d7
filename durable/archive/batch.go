package archive

import (
	"context"
	"fmt"
	"sync"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"golang.org/x/sync/errgroup"
)

const (
	parallelRequests = 16
	// maxBufferedBytes is the buffer size at which a Batcher sends.
	maxBufferedBytes = 2 << 20

	partitionBatchBytes = 64 << 10
	// Cassandra logs a warning for a multi-partition batch above these limits.
	mixedBatchPartitions = 10
	mixedBatchBytes      = 5 << 10
	// cellBytes is an upper bound on the size that Cassandra counts per value, excluding
	// text.
	cellBytes = 40
)

// A partition identifies the Cassandra partition that a write goes to.
type partition struct {
	table, name string
	id          uint64
	bucket      int
}

type batch struct {
	entries []gocql.BatchEntry
	bytes   int
}

// A Batcher groups writes by partition and sends them in parallel, in any order, so each
// write must have an explicit timestamp. After an error it discards writes. It is safe
// for concurrent use.
type Batcher struct {
	ctx  context.Context
	conn *Conn

	mu    sync.Mutex
	open  map[partition]batch
	full  []batch
	bytes int
	err   error
}

// NewBatcher returns a Batcher whose requests use ctx.
func (c *Conn) NewBatcher(ctx context.Context) *Batcher {
	return &Batcher{ctx: ctx, conn: c, open: map[partition]batch{}}
}

func (b *Batcher) add(p partition, cql string, args ...any) {
	bytes := estimateBytes(args)
	b.mu.Lock()
	defer b.mu.Unlock()
	open := b.open[p]
	open.entries = append(open.entries, gocql.BatchEntry{Stmt: cql, Args: args, Idempotent: true})
	if open.bytes += bytes; open.bytes < partitionBatchBytes {
		b.open[p] = open
	} else {
		b.full = append(b.full, open)
		delete(b.open, p)
	}
	if b.bytes += bytes; b.bytes >= maxBufferedBytes {
		b.sendLocked()
	}
}

// Flush sends all buffered writes, and returns the first error.
func (b *Batcher) Flush() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.sendLocked()
	return b.err
}

// Err returns the first error so far.
func (b *Batcher) Err() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.err
}

// sendLocked sends the buffered writes. It combines small partitions into one batch,
// because each tweet is a partition and a request costs Cassandra several times as much
// as a row.
func (b *Batcher) sendLocked() {
	batches := b.full
	var mixed batch
	var partitions int
	for _, open := range b.open {
		if partitions == mixedBatchPartitions || partitions > 0 && mixed.bytes+open.bytes > mixedBatchBytes {
			batches, mixed, partitions = append(batches, mixed), batch{}, 0
		}
		mixed = batch{append(mixed.entries, open.entries...), mixed.bytes + open.bytes}
		partitions++
	}
	if partitions > 0 {
		batches = append(batches, mixed)
	}
	clear(b.open)
	if b.full, b.bytes = nil, 0; b.err != nil {
		return
	}
	b.err = RunInParallel(b.ctx, batches, func(ctx context.Context, each batch) error {
		request := b.conn.session.Batch(gocql.UnloggedBatch)
		request.Entries = each.entries
		if err := request.ExecContext(ctx); err != nil {
			return fmt.Errorf("write the tables: %w", err)
		}
		return nil
	})
}

// RunInParallel calls send for each item, at most parallelRequests at a time, until one
// call fails.
func RunInParallel[T any](ctx context.Context, items []T, send func(context.Context, T) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelRequests)
	for _, item := range items {
		if groupCtx.Err() == nil {
			group.Go(func() error { return send(groupCtx, item) })
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

func estimateBytes(args []any) (bytes int) {
	for _, arg := range args {
		switch arg := arg.(type) {
		case string:
			bytes += len(arg)
		case []string:
			for _, s := range arg {
				bytes += len(s) + 4
			}
		}
		if arg != gocql.UnsetValue {
			bytes += cellBytes
		}
	}
	return bytes
}
