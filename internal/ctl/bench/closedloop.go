package bench

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/sync/errgroup"

	"tlcache/internal/ctl/rawclient"
)

// A closedLoop describes a load in which each connection sends a pipeline of operations, reads
// every reply, and repeats. send and receive are called concurrently.
type closedLoop struct {
	depth  int  // operations in one pipeline
	serial bool // use one connection regardless of Config.Connections

	// send adds the commands of operation n. n is unique across all rounds.
	send func(b *rawclient.Batch, n int)
	// receive reads the replies to operation n and returns the units of work completed.
	receive func(c *rawclient.Conn, n int) (int, error)
	// finish, if set, waits for asynchronous work and verifies that the server completed that
	// many units.
	finish func(work int) error
}

// receiveOneUnit returns a receive function for operations of one unit of work each.
func receiveOneUnit(check replyCheck) func(*rawclient.Conn, int) (int, error) {
	return func(c *rawclient.Conn, _ int) (int, error) { return 1, check(c) }
}

// newReplaySender encodes count operations in advance, and returns a send function that picks
// one at random.
func newReplaySender(count int, build func(b *rawclient.Batch, n int)) func(*rawclient.Batch, int) {
	var batch rawclient.Batch
	operations := make([][]byte, count)
	for n := range operations {
		build(&batch, n)
		operations[n] = batch.TakeEncoded()
	}
	return func(b *rawclient.Batch, _ int) { b.AppendEncoded(operations[rand.IntN(count)]) }
}

// A driver runs rounds of a closedLoop against one server.
type driver struct {
	closedLoop
	server         *server
	connections    int
	operationCount *atomic.Int64
}

// newRound returns a function that runs one round of loop against the sandbox's server.
func (s *sandbox) newRound(loop closedLoop) roundFunc {
	d := &driver{closedLoop: loop, server: s.server, connections: s.cfg.Connections, operationCount: &s.operationCount}
	if loop.serial {
		d.connections = 1
	}
	return d.runRound
}

// A client is one connection and its measurements.
type client struct {
	conn    *rawclient.Conn
	work    int
	latency *hdrhistogram.Histogram // microseconds
}

func newHistogram() *hdrhistogram.Histogram {
	return hdrhistogram.New(1, 2*rawclient.ReplyTimeout.Microseconds(), 3)
}

func (d *driver) runRound(ctx context.Context, duration time.Duration) (Metrics, error) {
	clients := make([]client, d.connections)
	for i := range clients {
		conn, err := d.server.dial(ctx)
		if err != nil {
			return Metrics{}, err
		}
		defer conn.Close()
		clients[i] = client{conn: conn, latency: newHistogram()}
	}

	start := time.Now()
	group, groupCtx := errgroup.WithContext(ctx)
	for i := range clients {
		group.Go(func() error { return d.runConnection(groupCtx, &clients[i], start.Add(duration)) })
	}
	if err := group.Wait(); err != nil {
		return Metrics{}, err
	}
	work := 0
	for _, c := range clients {
		work += c.work
	}
	if d.finish != nil {
		if err := d.finish(work); err != nil {
			return Metrics{}, err
		}
	}
	elapsed := time.Since(start)

	cpuSeconds, err := d.server.cpu.readWhenIdle(ctx, duration)
	if err != nil {
		return Metrics{}, err
	}
	latency := newHistogram()
	for _, c := range clients {
		latency.Merge(c.latency)
	}
	return computeSpeedMetrics(work, elapsed, cpuSeconds, latency), nil
}

// runConnection runs pipelines on c until deadline. It stops only between pipelines, so that
// the id of every posted tweet is recorded for deletion.
func (d *driver) runConnection(ctx context.Context, c *client, deadline time.Time) error {
	var batch rawclient.Batch
	for ctx.Err() == nil {
		end := int(d.operationCount.Add(int64(d.depth)))
		for n := end - d.depth; n < end; n++ {
			d.send(&batch, n)
		}
		sent := time.Now()
		if err := c.conn.SendBatch(&batch); err != nil {
			return err
		}
		for n := end - d.depth; n < end; n++ {
			work, err := d.receive(c.conn, n)
			if err != nil {
				return err
			}
			c.work += work
		}
		repliedAt := time.Now()
		if err := c.latency.RecordValue(repliedAt.Sub(sent).Microseconds()); err != nil {
			return err
		}
		if repliedAt.After(deadline) {
			return nil
		}
	}
	return ctx.Err()
}
