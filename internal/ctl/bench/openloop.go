package bench

import (
	"context"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/sync/errgroup"

	"tlcache/internal/ctl/rawclient"
)

const (
	// sendInterval is the period at which due requests are sent. The wait for the next send
	// counts toward a request's latency.
	sendInterval = 400 * time.Microsecond

	// These limit the requests in flight to a server that cannot keep up.
	maxBurst        = 2048
	maxBurstsQueued = 1024
)

// An openLoop schedules requests at a fixed rate, independently of replies. Latency is
// measured from the scheduled time, so a stall affects every request that it delays. One
// goroutine calls send; receive is called concurrently.
type openLoop struct {
	perSecond   float64
	connections int
	send        func(b *rawclient.Batch, n int)
	receive     func(c *rawclient.Conn, n int) error

	requestCount int // requests sent in all rounds, and the number of the next request
}

// An openLoopRound is the state of an openLoop during one round.
type openLoopRound struct {
	*openLoop
	firstRequest int // the number of the round's first request
	conns        []openLoopConn
	burstCount   int
}

// An openLoopConn is one connection and the queue of bursts that await replies on it.
type openLoopConn struct {
	conn    *rawclient.Conn
	bursts  chan burst
	latency *hdrhistogram.Histogram
}

// A burst is the requests numbered [from, to), which were sent in one write.
type burst struct{ from, to int }

// runOpenLoops runs loops concurrently for duration, and returns a latency histogram for each.
func runOpenLoops(ctx context.Context, srv *server, duration time.Duration, loops ...*openLoop) ([]*hdrhistogram.Histogram, error) {
	rounds := make([]*openLoopRound, len(loops))
	for i, loop := range loops {
		rounds[i] = &openLoopRound{openLoop: loop, firstRequest: loop.requestCount}
		for range loop.connections {
			conn, err := srv.dial(ctx)
			if err != nil {
				return nil, err
			}
			defer conn.Close()
			rounds[i].conns = append(rounds[i].conns, openLoopConn{conn, make(chan burst, maxBurstsQueued), newHistogram()})
		}
	}

	start := time.Now()
	group, groupCtx := errgroup.WithContext(ctx)
	for _, round := range rounds {
		for _, lc := range round.conns {
			group.Go(func() error { return round.readReplies(lc, start) })
		}
	}
	group.Go(func() error { return sendOnSchedule(groupCtx, rounds, start, duration) })
	if err := group.Wait(); err != nil {
		return nil, err
	}

	latencies := make([]*hdrhistogram.Histogram, len(rounds))
	for i, round := range rounds {
		latencies[i] = newHistogram()
		for _, lc := range round.conns {
			latencies[i].Merge(lc.latency)
		}
	}
	return latencies, nil
}

func sendOnSchedule(ctx context.Context, rounds []*openLoopRound, start time.Time, duration time.Duration) error {
	for _, round := range rounds {
		for _, lc := range round.conns {
			defer close(lc.bursts)
		}
	}
	ticks, err := newTicker(sendInterval)
	if err != nil {
		return err
	}
	defer ticks.Close()
	var batch rawclient.Batch
	for elapsed := time.Duration(0); elapsed < duration && ctx.Err() == nil; {
		if err := ticks.wait(); err != nil {
			return err
		}
		elapsed = min(time.Since(start), duration)
		for _, round := range rounds {
			if err := round.sendDueRequests(ctx, &batch, elapsed); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// sendDueRequests sends the requests that are due at elapsed, on the next connection in
// round-robin order.
func (round *openLoopRound) sendDueRequests(ctx context.Context, batch *rawclient.Batch, elapsed time.Duration) error {
	due := round.firstRequest + int(elapsed.Seconds()*round.perSecond) + 1
	next := burst{round.requestCount, min(due, round.requestCount+maxBurst)}
	if next.from == next.to {
		return nil
	}
	for ; round.requestCount < next.to; round.requestCount++ {
		round.send(batch, round.requestCount)
	}
	round.burstCount++
	lc := round.conns[round.burstCount%len(round.conns)]
	select {
	case lc.bursts <- next:
		return lc.conn.SendBatch(batch)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// readReplies reads the replies on lc and records their latencies. It continues after
// cancellation, so that the id of every posted tweet is recorded for deletion.
func (round *openLoopRound) readReplies(lc openLoopConn, start time.Time) error {
	defer lc.conn.Close() // unblocks the sender if this function fails
	for b := range lc.bursts {
		for n := b.from; n < b.to; n++ {
			if err := round.receive(lc.conn, n); err != nil {
				return err
			}
		}
		repliedAt := time.Since(start).Seconds()
		for n := b.from; n < b.to; n++ {
			due := float64(n-round.firstRequest) / round.perSecond
			if err := lc.latency.RecordValue(int64(1e6 * (repliedAt - due))); err != nil {
				return err
			}
		}
	}
	return nil
}
