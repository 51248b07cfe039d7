package pubsub

import (
	"fmt"
	"sync"
	"time"

	"tlcache/internal/util/sleep"
)

// Each subscriber may queue FreeMessages, and one more for each of its keys. The announcer waits
// while the excess over that is MaxQueuedMessages for one subscriber, or fills a 32nd of the memory
// budget for all together. It then disconnects a subscriber that has taken no message for
// stallTimeout, or whose oldest message has been queued for lagTimeout.
const (
	FreeMessages      = 100
	MaxQueuedMessages = 100_000
	stallTimeout      = time.Second
	lagTimeout        = 5 * time.Second
)

// A Listener is the connection of a subscriber. Its methods must not block.
type Listener interface {
	// Wake requests a call of [Subscriber.Take].
	Wake()
	// Disconnect closes the connection and logs reason.
	Disconnect(reason error)
}

// A Batch is consecutive messages of one timeline.
type Batch struct {
	Key           string
	Announcements []*Announcement // read-only
	// Position is the log position that must be durable before the messages are sent.
	Position uint64
}

type queuedBatch struct {
	Batch
	queuedAt time.Time
}

// A Subscriber is the message queue of one session. The announcer calls Enqueue, and the session's
// goroutine calls all other methods.
type Subscriber struct {
	hub      *Hub
	listener Listener
	signal   sleep.Signal // raised when batches becomes non-empty, and by Hub.TrimBacklog

	mu                        sync.Mutex // guards the following fields
	batches                   []queuedBatch
	enqueuedCount, takenCount int64 // messages, since the start
	keyCount                  int
	excessCount               int64     // queued messages beyond FreeMessages and keyCount
	progressedAt              time.Time // when messages were last taken, or batches became non-empty
	barrier                   barrier
	isClosed                  bool
}

// A barrier delays a request until the messages of all earlier writes are taken.
type barrier struct {
	isSet  bool
	offset uint64 // the end of the backlog when the request was first seen
	// isAnnounced means that all messages up to offset are among the first messageCount.
	isAnnounced  bool
	messageCount int64
}

// NewSubscriber returns an empty queue, which must be closed.
func (h *Hub) NewSubscriber(listener Listener) *Subscriber {
	return &Subscriber{hub: h, listener: listener, signal: sleep.NewSignal()}
}

// Enqueue adds b, and reports whether that has woken or disconnected the session.
func (s *Subscriber) Enqueue(b Batch) (didWake bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isClosed || len(b.Announcements) == 0 {
		return false
	}
	if s.hub.isShedding {
		s.disconnectLocked(backlogError(s.hub.maxBacklogBytes))
		return true
	}
	now := s.hub.now()
	s.batches = append(s.batches, queuedBatch{b, now})
	s.enqueuedCount += int64(len(b.Announcements))
	if s.updateExcessLocked(); len(s.batches) > 1 {
		return false
	}
	s.progressedAt = now
	s.signal.Raise()
	s.listener.Wake()
	return true
}

// Take dequeues up to count messages of one timeline, and reports whether more are queued.
func (s *Subscriber) Take(count int) (b Batch, hasMore bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.batches) == 0 {
		return Batch{}, false
	}
	first := &s.batches[0]
	if b = first.Batch; count < len(b.Announcements) {
		b.Announcements, first.Announcements = b.Announcements[:count], b.Announcements[count:]
	} else {
		*first, s.batches = queuedBatch{}, s.batches[1:]
	}
	if hasMore = len(s.batches) > 0; hasMore {
		s.progressedAt = s.hub.now()
	} else {
		s.batches = nil
	}
	s.takenCount += int64(len(b.Announcements))
	s.updateExcessLocked()
	return b, hasMore
}

// SetKeyCount sets the number of keys that the session subscribes to.
func (s *Subscriber) SetKeyCount(count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keyCount = count
	s.updateExcessLocked()
}

// AwaitBarrier reports whether the session has taken the messages of every write that was committed
// before the first of a series of calls. The series ends when a call returns true, or with
// ClearBarrier. It blocks until then, or until a message is queued, which the caller must take.
func (s *Subscriber) AwaitBarrier() (isPassed bool) {
	isOpen := s.hub.awaitProgress(s.signal, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		isPassed = s.tryPassBarrierLocked()
		return isPassed || len(s.batches) > 0
	})
	if isPassed = isPassed || !isOpen; isPassed {
		s.ClearBarrier()
	}
	return isPassed
}

// ClearBarrier makes the next AwaitBarrier start a new series.
func (s *Subscriber) ClearBarrier() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.barrier = barrier{}
}

func (s *Subscriber) tryPassBarrierLocked() bool {
	b := &s.barrier
	if !b.isSet {
		b.isSet, b.offset = true, s.hub.committed.Load()
	}
	if !b.isAnnounced && s.hub.announced.Load() >= b.offset {
		b.isAnnounced, b.messageCount = true, s.enqueuedCount
	}
	return s.isClosed || b.isAnnounced && s.takenCount >= b.messageCount
}

// Close discards the queued messages and all later ones.
func (s *Subscriber) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closeLocked()
}

// Abort is Close for a session that the server disconnects because it has lost messages.
func (s *Subscriber) Abort() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.abortLocked()
}

func (s *Subscriber) closeLocked() {
	s.isClosed, s.batches, s.takenCount = true, nil, s.enqueuedCount
	s.updateExcessLocked()
	s.signal.Raise()
}

func (s *Subscriber) abortLocked() {
	if !s.isClosed {
		s.hub.disconnectedCount.Add(1)
		s.closeLocked()
	}
}

// disconnectLocked closes the connection before it releases s.mu, so no reply can follow a gap in
// the messages.
func (s *Subscriber) disconnectLocked(reason error) {
	s.abortLocked()
	s.listener.Disconnect(reason)
}

// disconnectIfBlocking disconnects s if the announcer waits for it and should not, and reports
// whether it did.
func (s *Subscriber) disconnectIfBlocking(now time.Time, isOverTotalLimit bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch queuedCount := s.enqueuedCount - s.takenCount; {
	case s.excessCount == 0 || s.excessCount < MaxQueuedMessages && !isOverTotalLimit:
		return false
	case now.Sub(s.progressedAt) > stallTimeout:
		s.disconnectLocked(fmt.Errorf("subscriber has read none of its %d queued messages for %v", queuedCount, stallTimeout))
	case now.Sub(s.batches[0].queuedAt) > lagTimeout:
		s.disconnectLocked(fmt.Errorf("subscriber is more than %v behind, with %d queued messages", lagTimeout, queuedCount))
	case !s.hub.overflowedAt.IsZero():
		s.disconnectLocked(backlogError(s.hub.maxBacklogBytes))
	default:
		return false
	}
	return true
}

// updateExcessLocked recomputes s.excessCount, and updates the hub's totals.
func (s *Subscriber) updateExcessLocked() {
	h, before := s.hub, s.excessCount
	after := max(s.enqueuedCount-s.takenCount-int64(FreeMessages+s.keyCount), 0)
	if after == before {
		return
	}
	s.excessCount = after
	h.excessCount.Add(after - before)
	switch wasFull, isFull := before >= MaxQueuedMessages, after >= MaxQueuedMessages; {
	case isFull && !wasFull:
		h.fullCount.Add(1)
	case wasFull && !isFull:
		h.fullCount.Add(-1)
	}
	if before == 0 || after == 0 {
		h.mu.Lock()
		if after == 0 {
			delete(h.lagging, s)
		} else {
			h.lagging[s] = struct{}{}
		}
		h.mu.Unlock()
	}
	if after < before && !h.isFull() {
		h.hasCapacity.Raise()
	}
}

// A backlogError reports that the backlog has overflowed. Its value is the limit in bytes.
type backlogError uint64

func (e backlogError) Error() string {
	return fmt.Sprintf("writes are faster than their messages can be sent to subscribers: the backlog exceeds %d bytes", uint64(e))
}
