package model

import (
	"fmt"
	"maps"
	"slices"
)

// A Message notifies a subscriber of one entry of one timeline.
type Message struct{ Key, Payload string }

// Subscribe starts collecting a timeline's messages, and returns the number of
// subscriptions.
func (m *Model) Subscribe(key string) int {
	m.subscribed.add(key)
	return len(m.subscribed)
}

// Unsubscribe ends a subscription, and returns the number remaining.
func (m *Model) Unsubscribe(key string) int {
	delete(m.subscribed, key)
	return len(m.subscribed)
}

// TakeMessages returns the messages since it was last called. Their order
// matters only within one timeline.
func (m *Model) TakeMessages() []Message {
	messages := m.messages
	m.messages = nil
	return messages
}

func (m *Model) findEntry(key string, id uint64) (entry, bool) {
	for _, e := range m.listEntries(key) {
		if e.id == id {
			return e, true
		}
	}
	return entry{}, false
}

// listSubscribedWithout returns the subscribed timelines that do not show id.
func (m *Model) listSubscribedWithout(id uint64) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.subscribed)), func(key string) bool {
		_, shown := m.findEntry(key, id)
		return shown
	})
}

// notifySubscribers queues a message for each of keys that shows id. A write defers it
// with the result of listSubscribedWithout from before the write.
func (m *Model) notifySubscribers(id uint64, keys []string) {
	for _, key := range keys {
		if e, shown := m.findEntry(key, id); shown {
			m.messages = append(m.messages, Message{key, fmt.Sprint(e.id, e.author, e.flags, e.retweetOf)})
		}
	}
}
