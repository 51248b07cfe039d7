// Package pubsub queues messages for subscribers, and limits the memory of those queues by
// backpressure. Package feed decides who receives a message, and the engine runs the announcer, the
// one goroutine that fills the queues. This package needs no lock of the engine.
//
// The backlog is the announcements that are committed and not yet queued for their subscribers. An
// offset is the total size in bytes of all announcements up to some point, so it orders them and
// also measures the backlog.
package pubsub

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tlcache/internal/util/sleep"
	"tlcache/timelinecache"
)

// An Announcement is an entry that a push or a post has added. It is immutable, and all its
// recipients share it.
type Announcement struct {
	Entry  timelinecache.Entry
	Offset uint64
}

const (
	// A Publisher with more than publisherAllowanceBytes in the backlog waits while the backlog
	// exceeds throttleBacklogBytes.
	publisherAllowanceBytes = 64 << 10
	throttleBacklogBytes    = 512 << 10

	queuedMessageBytes = 64 // at most, when each Batch has one message
	checkInterval      = 50 * time.Millisecond
)

// A Hub is the state that the announcer shares with all subscribers and publishers.
type Hub struct {
	now             func() time.Time
	maxBacklogBytes uint64
	maxExcessCount  int64

	committed, announced atomic.Uint64 // the offsets that delimit the backlog
	hasBacklog           sleep.Signal
	closed               chan struct{}

	excessCount       atomic.Int64 // the sum of all Subscriber.excessCount
	fullCount         atomic.Int64 // subscribers with an excessCount of at least MaxQueuedMessages
	hasCapacity       sleep.Signal
	disconnectedCount atomic.Int64

	mu      sync.Mutex               // guards the next two fields; taken after Subscriber.mu
	lagging map[*Subscriber]struct{} // subscribers with a positive excessCount
	waiters map[sleep.Signal]struct{}

	// Only the announcer uses these.
	checkedAt    time.Time // the last call of disconnectBlocking
	overflowedAt time.Time // since when the backlog has exceeded maxBacklogBytes, or zero
	isShedding   bool      // it has done so for stallTimeout
}

// NewHub returns a Hub for a process with the given memory budget. now is a monotonic clock.
func NewHub(memoryBytes int64, now func() time.Time) *Hub {
	return &Hub{
		now: now, maxBacklogBytes: uint64(memoryBytes / 16), maxExcessCount: memoryBytes / 32 / queuedMessageBytes,
		hasBacklog: sleep.NewSignal(), hasCapacity: sleep.NewSignal(), closed: make(chan struct{}),
		lagging: map[*Subscriber]struct{}{}, waiters: map[sleep.Signal]struct{}{},
	}
}

// Close ends all waits for the announcer, which has stopped.
func (h *Hub) Close() { close(h.closed) }

// BacklogBytes returns the size of the backlog.
func (h *Hub) BacklogBytes() uint64 {
	announced := h.announced.Load() // loaded first, so that it cannot exceed h.committed
	return h.committed.Load() - announced
}

// DisconnectedCount returns the number of subscribers that the server has disconnected.
func (h *Hub) DisconnectedCount() int64 { return h.disconnectedCount.Load() }

// ExtendBacklog reports that the announcements up to offset are committed.
func (h *Hub) ExtendBacklog(offset uint64) {
	if h.committed.Swap(offset) != offset {
		h.hasBacklog.Raise()
	}
}

// AwaitBacklog blocks the announcer until the backlog is not empty. It returns false if stop is
// closed first.
func (h *Hub) AwaitBacklog(stop <-chan struct{}) bool {
	for h.BacklogBytes() == 0 {
		select {
		case <-h.hasBacklog:
		case <-stop:
			return false
		}
	}
	return true
}

// TrimBacklog reports that the announcements up to offset are queued, and wakes the sessions that
// wait for the announcer. It calls pace after each of those.
func (h *Hub) TrimBacklog(offset uint64, pace func()) {
	h.announced.Store(offset)
	h.updateOverflow()
	h.mu.Lock()
	waiters := slices.Collect(maps.Keys(h.waiters))
	clear(h.waiters)
	h.mu.Unlock()
	for _, waiter := range waiters {
		waiter.Raise()
		pace()
	}
}

// awaitProgress blocks until isDone returns true, which it checks after each TrimBacklog and
// whenever signal is raised. It returns false if h is closed first.
func (h *Hub) awaitProgress(signal sleep.Signal, isDone func() bool) bool {
	for !isDone() {
		h.mu.Lock()
		h.waiters[signal] = struct{}{}
		h.mu.Unlock()
		if isDone() { // TrimBacklog may have run before signal was registered
			break
		}
		select {
		case <-signal:
		case <-h.closed:
			return false
		}
	}
	return true
}

// AwaitCapacity blocks the announcer until the subscribers' queues are within their limits, or stop
// is closed. It disconnects the subscribers that are not worth waiting for, and calls pace after each.
func (h *Hub) AwaitCapacity(stop <-chan struct{}, pace func()) {
	for h.updateOverflow(); h.isFull(); h.updateOverflow() {
		if now := h.now(); now.Sub(h.checkedAt) >= checkInterval {
			h.checkedAt = now
			h.disconnectBlocking(now, pace)
			continue
		}
		select {
		case <-h.hasCapacity:
		case <-time.After(checkInterval):
		case <-stop:
			return
		}
	}
}

func (h *Hub) isFull() bool { return h.fullCount.Load() > 0 || h.isOverTotalLimit() }

func (h *Hub) isOverTotalLimit() bool { return h.excessCount.Load() >= h.maxExcessCount }

// updateOverflow sets h.overflowedAt and h.isShedding. Backpressure keeps the backlog far below
// h.maxBacklogBytes, except for one huge write and for writes that do not wait, such as those of
// another node.
func (h *Hub) updateOverflow() {
	switch {
	case h.BacklogBytes() <= h.maxBacklogBytes:
		h.overflowedAt, h.isShedding = time.Time{}, false
	case h.overflowedAt.IsZero():
		h.overflowedAt = h.now()
	default:
		h.isShedding = h.now().Sub(h.overflowedAt) > stallTimeout
	}
}

func (h *Hub) disconnectBlocking(now time.Time, pace func()) {
	h.mu.Lock()
	lagging := slices.Collect(maps.Keys(h.lagging))
	h.mu.Unlock()
	isOverTotalLimit := h.isOverTotalLimit()
	for _, s := range lagging {
		if s.disconnectIfBlocking(now, isOverTotalLimit) {
			pace()
		}
	}
}

// A Publisher counts what one session has added to the backlog. The zero value is ready to use.
type Publisher struct {
	// The session has added bytes since the offset start. The count restarts when the announcer
	// passes start, so a session that posts at a low rate never accumulates much.
	start, bytes uint64
}

// Charge records that p has added the announcements between the offsets start and end.
func (h *Hub) Charge(p *Publisher, start, end uint64) {
	if p.bytes == 0 || h.announced.Load() > p.start {
		*p = Publisher{start: start}
	}
	p.bytes += end - start
}

// IsThrottled reports whether p must call AwaitAdmission before it writes again.
func (h *Hub) IsThrottled(p *Publisher) bool {
	if p.bytes == 0 || h.announced.Load() > p.start {
		return false
	}
	backlogBytes := h.BacklogBytes()
	return backlogBytes > h.maxBacklogBytes/2 || backlogBytes > throttleBacklogBytes && p.bytes > publisherAllowanceBytes
}

// AwaitAdmission blocks while p is throttled.
func (h *Hub) AwaitAdmission(p *Publisher) {
	if h.IsThrottled(p) {
		h.awaitProgress(sleep.NewSignal(), func() bool { return !h.IsThrottled(p) })
	}
}
