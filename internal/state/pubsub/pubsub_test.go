package pubsub

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

const testMemoryBytes = 1 << 30

// A testHub is a Hub whose clock advances by step at each reading.
type testHub struct {
	*Hub
	elapsed, step atomic.Int64
}

func newTestHub(memoryBytes int64) *testHub {
	h := new(testHub)
	h.Hub = NewHub(memoryBytes, func() time.Time { return time.Unix(1, h.elapsed.Add(h.step.Load())) })
	return h
}

func (h *testHub) advanceClock(d time.Duration) { h.elapsed.Add(int64(d)) }

// checkSubscribers does what a waiting announcer does every checkInterval.
func (h *testHub) checkSubscribers() {
	h.updateOverflow()
	h.disconnectBlocking(h.now(), func() {})
}

// A testSubscriber is a Subscriber and its Listener.
type testSubscriber struct {
	*Subscriber
	reason error
}

func (h *testHub) addSubscriber(messageCount int) *testSubscriber {
	s := new(testSubscriber)
	s.Subscriber = h.NewSubscriber(s)
	s.enqueueMessages(messageCount)
	return s
}

func (*testSubscriber) Wake()                     {}
func (s *testSubscriber) Disconnect(reason error) { s.reason = reason }

func (s *testSubscriber) enqueueMessages(count int) {
	s.Enqueue(Batch{Announcements: make([]*Announcement, count)})
}

// expectReason checks that s was disconnected with a reason that contains text, or not at all if
// text is empty.
func (s *testSubscriber) expectReason(t *testing.T, text string) {
	t.Helper()
	if (s.reason != nil) != (text != "") || s.reason != nil && !strings.Contains(s.reason.Error(), text) {
		t.Fatalf("the reason for the disconnection is %v, expected %q", s.reason, text)
	}
}

func TestOnlyStalledSubscribersAtLimitAreDisconnected(t *testing.T) {
	h := newTestHub(testMemoryBytes)
	const limit = FreeMessages + MaxQueuedMessages
	stalled, reading, belowLimit := h.addSubscriber(limit), h.addSubscriber(limit+1), h.addSubscriber(limit-1)
	h.advanceClock(stallTimeout)
	h.checkSubscribers()
	stalled.expectReason(t, "")

	reading.Take(1)
	h.advanceClock(time.Nanosecond)
	h.checkSubscribers()
	stalled.expectReason(t, "has read none")
	reading.expectReason(t, "")
	belowLimit.expectReason(t, "")
	if !h.isFull() || h.DisconnectedCount() != 1 {
		t.Fatalf("isFull is %t after %d disconnections, expected true and 1", h.isFull(), h.DisconnectedCount())
	}
	go reading.Take(1)
	h.AwaitCapacity(nil, func() {})
}

func TestSlowSubscriberDelaysAnnouncerUntilLagTimeout(t *testing.T) {
	h := newTestHub(testMemoryBytes)
	slow := h.addSubscriber(2 * MaxQueuedMessages)
	for range lagTimeout/stallTimeout + 1 {
		slow.expectReason(t, "")
		h.advanceClock(stallTimeout)
		slow.Take(1)
		h.checkSubscribers()
	}
	slow.expectReason(t, "behind")
}

func TestTotalLimitExcludesFreeMessages(t *testing.T) {
	const maxExcessCount, keyCount = 10, 50
	h := newTestHub(32 * queuedMessageBytes * maxExcessCount)
	exempt := h.addSubscriber(FreeMessages + keyCount)
	exempt.SetKeyCount(keyCount)
	first := h.addSubscriber(FreeMessages + maxExcessCount - 1)
	if h.isFull() {
		t.Fatal("the queues are full below the total limit")
	}
	second := h.addSubscriber(FreeMessages + 1)
	h.step.Store(int64(checkInterval))
	h.AwaitCapacity(nil, func() {})
	exempt.expectReason(t, "")
	first.expectReason(t, "has read none")
	second.expectReason(t, "has read none")
}

func TestSustainedOverflowDisconnectsRecipients(t *testing.T) {
	h := newTestHub(testMemoryBytes)
	blocking := h.addSubscriber(2 * MaxQueuedMessages)
	h.ExtendBacklog(h.maxBacklogBytes + 1)
	h.checkSubscribers()
	blocking.expectReason(t, "backlog exceeds")
	h.addSubscriber(1).expectReason(t, "")

	h.advanceClock(stallTimeout + 1)
	h.checkSubscribers()
	h.addSubscriber(1).expectReason(t, "backlog exceeds")
	h.TrimBacklog(1, func() {})
	h.addSubscriber(1).expectReason(t, "")
}

func TestBarrierIgnoresLaterWrites(t *testing.T) {
	h := newTestHub(testMemoryBytes)
	h.ExtendBacklog(100)
	s := h.addSubscriber(1)
	expectBarrier := func(expected bool, situation string) {
		t.Helper()
		if actual := s.AwaitBarrier(); actual != expected {
			t.Fatalf("AwaitBarrier returned %t %s, expected %t", actual, situation, expected)
		}
	}
	expectBarrier(false, "before the announcer has finished")
	h.ExtendBacklog(200)
	h.TrimBacklog(100, func() {})
	expectBarrier(false, "with an earlier message queued")
	s.enqueueMessages(1)
	s.Take(1)
	expectBarrier(true, "with only a later message queued")
	expectBarrier(false, "for the next request")
	s.Take(1)
	go h.TrimBacklog(200, func() {})
	expectBarrier(true, "after the announcer has finished")

	h.ExtendBacklog(300)
	go h.Close()
	expectBarrier(true, "after the announcer has stopped")
}

func TestOnlyHeavyPublishersAreThrottled(t *testing.T) {
	h := newTestHub(testMemoryBytes)
	var heavy, light, idle Publisher
	expectThrottled := func(expected [3]bool) {
		t.Helper()
		if actual := [3]bool{h.IsThrottled(&heavy), h.IsThrottled(&light), h.IsThrottled(&idle)}; actual != expected {
			t.Fatalf("with a backlog of %d bytes, IsThrottled is %v, expected %v", h.BacklogBytes(), actual, expected)
		}
	}
	publish := func(p *Publisher, bytes uint64) {
		start := h.committed.Load()
		h.Charge(p, start, start+bytes)
		h.ExtendBacklog(start + bytes)
	}
	publish(&heavy, throttleBacklogBytes)
	expectThrottled([3]bool{})
	publish(&light, publisherAllowanceBytes)
	expectThrottled([3]bool{true, false, false})
	publish(&heavy, h.maxBacklogBytes/2)
	expectThrottled([3]bool{true, true, false})
	go h.TrimBacklog(h.committed.Load(), func() {})
	h.AwaitAdmission(&heavy)
	expectThrottled([3]bool{})
}
