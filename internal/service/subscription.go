package service

import (
	"maps"
	"slices"

	"tlcache/internal/state"
	"tlcache/internal/state/pubsub"
)

// Subscriptions cannot be evicted, so together they may take an eighth of the memory budget,
// beyond freeSubscriptionBytes for each subscriber.
const (
	freeSubscriptionBytes     = 4 << 10
	subscriptionOverheadBytes = 384 // beyond the key
)

// keysPerStep is the number of subscriptions that are added or removed between two chances to
// release the lock.
const keysPerStep = 128

// A Listener is the connection of a subscriber.
type Listener = pubsub.Listener

// A subscriber holds the subscriptions and the queued messages of one session.
type subscriber struct {
	service *Service
	queue   *pubsub.Subscriber
	keys    map[string]struct{}
	bytes   int64 // the memory of keys
}

// charge adds bytes to the memory of subscriptions, even if it returns an error for exceeding
// the limit. A negative charge never fails.
func (sub *subscriber) charge(bytes int64) error {
	before := max(sub.bytes, freeSubscriptionBytes)
	sub.bytes += bytes
	added, limit := max(sub.bytes, freeSubscriptionBytes)-before, sub.service.MaxMemory()/8
	if sub.service.subscriptionBytes.Add(added) > limit && added > 0 {
		return Invalidf("the subscriptions of all connections may take at most %d bytes, an eighth of --maxmemory", limit)
	}
	return nil
}

func getSubscriptionBytes(keyBytes int) int64 { return int64(keyBytes + subscriptionOverheadBytes) }

// Hub returns the state that sessions share with the announcer. Its methods need no access.
func (s *Service) Hub() *pubsub.Hub { return s.cfg.Engine.Hub() }

// HasChannels reports whether any session has a subscription. It needs Write.
func (s *Session) HasChannels() bool { return s.state.Feed.ChannelCount() > 0 }

// AnnouncementOffset returns the offset of the last announcement, including those of the current
// write. It needs Write.
func (s *Session) AnnouncementOffset() uint64 { return s.state.Feed.AnnouncementOffset() }

// HasSubscriber reports whether messages may be queued for the session.
func (s *Session) HasSubscriber() bool { return s.subscriber != nil }

// MessageQueue returns the queue of a session for which HasSubscriber is true. Only TakeMessages
// may dequeue from it.
func (s *Session) MessageQueue() *pubsub.Subscriber { return s.subscriber.queue }

// SubscriptionCount returns the number of keys that the session subscribes to.
func (s *Session) SubscriptionCount() int {
	if s.subscriber == nil {
		return 0
	}
	return len(s.subscriber.keys)
}

// TakeMessages dequeues up to count messages of one timeline, and reports whether more are queued.
func (s *Session) TakeMessages(count int) (batch pubsub.Batch, hasMore bool) {
	if s.subscriber != nil {
		batch, hasMore = s.subscriber.queue.Take(count)
		s.tx.DependOn(batch.Position)
	}
	return batch, hasMore
}

// Subscribe subscribes to the timelines with keys, which need not exist, and calls confirm
// after each. If a limit rejects them, nothing has changed. It takes the lock itself.
func (s *Session) Subscribe(keys [][]byte, listener Listener, confirm func(key string)) error {
	if err := s.tx.CheckGrowth(len(keys)); err != nil {
		return err
	}
	if s.subscriber == nil {
		s.subscriber = &subscriber{service: s.Service, queue: s.Hub().NewSubscriber(listener), keys: map[string]struct{}{}}
	}
	s.ReleaseLockFor(len(keys))
	// The largest possible cost is charged first, and the unused part is refunded.
	sub, names, unusedBytes := s.subscriber, make([]string, len(keys)), int64(0)
	for _, key := range keys {
		if _, exists := sub.keys[string(key)]; !exists {
			unusedBytes += getSubscriptionBytes(len(key))
		}
	}
	defer func() { _ = sub.charge(-unusedBytes) }()
	if err := sub.charge(unusedBytes); err != nil {
		return err
	}
	for i, key := range keys {
		names[i] = string(key)
	}
	for chunk := range slices.Chunk(names, keysPerStep) {
		err := s.tx.RunWrite(func(live *state.State) error {
			live.Feed.Subscribe(chunk, sub.queue)
			return nil
		})
		if err != nil {
			return err
		}
		s.ReleaseLockFor(len(keys)) // confirm may have to copy a large reply
		for _, name := range chunk {
			if _, exists := sub.keys[name]; !exists {
				sub.keys[name] = struct{}{}
				unusedBytes -= getSubscriptionBytes(len(name))
			}
			confirm(name)
		}
		sub.queue.SetKeyCount(len(sub.keys))
		s.tx.YieldIfDue()
	}
	return nil
}

// ReleaseLockFor releases the lock before a loop over keyCount keys, unless they are few.
func (s *Session) ReleaseLockFor(keyCount int) {
	if keyCount > keysPerStep {
		s.tx.Release()
	}
}

// ListSubscriptions returns the subscribed keys in order.
func (s *Session) ListSubscriptions() []string {
	if s.subscriber == nil {
		return nil
	}
	s.ReleaseLockFor(len(s.subscriber.keys))
	return slices.Sorted(maps.Keys(s.subscriber.keys))
}

// Unsubscribe ends the subscriptions to keys, where there are any. It calls takeMessages once no
// more messages of keys can be queued, and then confirm for each key. It takes the lock itself, and
// calls both without it.
func (s *Session) Unsubscribe(keys []string, takeMessages func(), confirm func(key string)) {
	sub := s.subscriber
	if sub == nil {
		for _, key := range keys {
			confirm(key)
		}
		return
	}
	s.removeFromChannels(keys)
	takeMessages()
	for i, key := range keys {
		if _, exists := sub.keys[key]; exists {
			delete(sub.keys, key)
			_ = sub.charge(-getSubscriptionBytes(len(key)))
		}
		if confirm(key); i%keysPerStep == 0 {
			s.tx.YieldIfDue()
		}
	}
	sub.queue.SetKeyCount(len(sub.keys))
}

// UnsubscribeAll ends all subscriptions and discards their messages. It takes the lock itself.
func (s *Session) UnsubscribeAll() {
	sub := s.subscriber
	if sub == nil {
		return
	}
	sub.queue.Close()
	s.ReleaseLockFor(len(sub.keys))
	s.removeFromChannels(slices.Collect(maps.Keys(sub.keys)))
	_ = sub.charge(-sub.bytes)
	s.subscriber = nil
}

// removeFromChannels stops the queueing of messages of keys, in short critical sections.
func (s *Session) removeFromChannels(keys []string) {
	for chunk := range slices.Chunk(keys, keysPerStep) {
		timelines := s.tx.Write().Feed
		for _, key := range chunk {
			timelines.Unsubscribe(key, s.subscriber.queue)
		}
		s.tx.YieldIfDue()
	}
	s.tx.Release()
}
