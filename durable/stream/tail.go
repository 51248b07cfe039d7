package stream

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"tlcache/internal/util/sleep"
)

const (
	liveBytes = 8 << 20 // limit of unprocessed announcements; dropped ones are fetched
	// An announcement that is later than this is treated as lost.
	announcementDelay = 20 * time.Millisecond
	idleFetchInterval = time.Second
)

// A Tail follows the log as it grows. The server republishes (announces) each
// message when it commits it, and the Tail fetches those that it misses. It uses no
// consumer, which would need its own failover.
type Tail struct {
	cursor cursor // used only by Run

	barrierRequested, barrierOverdue sleep.Signal

	mu           sync.Mutex
	head         Head
	processedSeq uint64        // sequence number of the last processed message
	awaitedSeq   uint64        // sequence number of the barrier in flight
	reached      chan struct{} // closed when that barrier is processed
	nextReached  chan struct{} // closed when the next barrier to be sent is processed
}

// Tail returns a Tail that starts at position. It calls visit with each append that
// ends at or after position, without the data before position.
func (s *Stream) Tail(ctx context.Context, position uint64, visit func(head Head, data []byte) error) (*Tail, error) {
	seq, err := s.seek(ctx, position)
	head := Head{Position: position}
	return &Tail{
		cursor:           cursor{stream: s, next: seq, position: position, head: head, visit: visit},
		barrierRequested: sleep.NewSignal(), barrierOverdue: sleep.NewSignal(), nextReached: make(chan struct{}), head: head,
	}, err
}

// Head returns the head after the last call of visit.
func (t *Tail) Head() Head {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.head
}

// Barrier returns a channel that is closed once visit has been called with every
// append acknowledged before this call. It publishes a message through the stream's
// quorum, because a deposed leader could reply to a query with stale state.
// Concurrent callers share one message.
func (t *Tail) Barrier() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.barrierRequested.Raise()
	return t.nextReached
}

// Run follows the log until ctx ends, visit fails or the log is unreadable.
func (t *Tail) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return t.follow(ctx) })
	group.Go(func() error { t.sendBarriers(ctx); return nil })
	return group.Wait()
}

func (t *Tail) follow(ctx context.Context) error {
	c, live := &t.cursor, make(chan *nats.Msg)
	subscription, err := c.stream.js.Conn().Subscribe(c.stream.subject("live.*"), func(message *nats.Msg) {
		select {
		case live <- message:
		case <-ctx.Done():
		}
	})
	if err != nil {
		return err
	}
	defer func() { _ = subscription.Unsubscribe() }() // fails only if the connection is closed
	if err := subscription.SetPendingLimits(-1, liveBytes); err != nil {
		return err
	}
	idle := time.Tick(idleFetchInterval)
	for err = t.catchUp(ctx); err == nil; {
		t.publishProgress()
		select {
		case message := <-live:
			switch seq, _ := strconv.ParseUint(message.Header.Get(jetstream.SequenceHeader), 10, 64); {
			case seq == c.next:
				err = c.processMessage(message.Header.Get(jetstream.SubjectHeader), seq, message.Data)
			case seq > c.next:
				err = t.catchUp(ctx)
			}
		case <-t.barrierOverdue:
			err = t.catchUp(ctx)
		case <-idle:
			err = t.catchUp(ctx)
		case <-ctx.Done():
			return nil
		}
	}
	return err
}

// catchUp fetches stored messages. After a failed fetch, the next call retries.
func (t *Tail) catchUp(ctx context.Context) (err error) {
	for more := true; more && err == nil; {
		if more, err = t.cursor.fetch(ctx); errors.Is(err, ErrReadFailed) {
			more, err = false, nil
		}
		if err == nil {
			t.publishProgress()
		}
	}
	return err
}

func (t *Tail) publishProgress() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.head, t.processedSeq = t.cursor.head, t.cursor.next-1
	t.releaseLocked()
}

func (t *Tail) releaseLocked() {
	if t.reached != nil && t.processedSeq >= t.awaitedSeq {
		close(t.reached)
		t.reached = nil
	}
}

func (t *Tail) sendBarriers(ctx context.Context) {
	for {
		select {
		case <-t.barrierRequested:
		case <-ctx.Done():
			return
		}
		t.mu.Lock()
		reached := t.nextReached
		t.nextReached = make(chan struct{})
		select {
		case <-t.barrierRequested: // this barrier also serves that request
		default:
		}
		t.mu.Unlock()

		seq, err := retry(ctx, func() (uint64, error) { return t.cursor.stream.publishBarrier(ctx) })
		if err != nil {
			return
		}
		t.mu.Lock()
		t.awaitedSeq, t.reached = seq, reached
		t.releaseLocked()
		t.mu.Unlock()
		t.awaitBarrier(ctx, reached)
	}
}

// publishBarrier returns a sequence number that is at least that of every message
// acknowledged before the call.
func (s *Stream) publishBarrier(ctx context.Context) (seq uint64, err error) {
	if seq, err = s.publish(ctx, barrierSubject, nil); !IsStorageFull(err) {
		return seq, err
	}
	// A stream with one replica has no other leader, so its reply cannot be stale.
	info, infoErr := FetchInfo(ctx, s.js, s.name)
	if infoErr == nil && info.Config.Replicas == 1 && (info.Cluster == nil || len(info.Cluster.Replicas) == 0) {
		return info.State.LastSeq, nil
	}
	return 0, err
}

func (t *Tail) awaitBarrier(ctx context.Context, reached <-chan struct{}) {
	for {
		select {
		case <-reached:
			return
		case <-ctx.Done():
			return
		case <-time.After(announcementDelay):
			t.barrierOverdue.Raise()
		}
	}
}
