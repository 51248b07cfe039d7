package model

import (
	"maps"
	"slices"
)

// The zero timeline reads as an empty one.
type timeline struct {
	pushed  map[uint64]entry
	follows map[string]followBounds
	mutes   set[uint64]
}

// editTimeline calls f with a timeline, and deletes the timeline if it is then empty.
func (m *Model) editTimeline(key string, f func(timeline) int) int {
	tl, ok := m.timelines[key]
	if !ok {
		tl = timeline{map[uint64]entry{}, map[string]followBounds{}, set[uint64]{}}
		m.timelines[key] = tl
	}
	n := f(tl)
	if len(tl.pushed)+len(tl.follows)+len(tl.mutes) == 0 {
		m.removeKey(key)
	} else if !m.isDeletable(key) {
		delete(m.expiries, key)
	}
	return n
}

// editEach implements a command of the form NAME key item..., which replies with the
// number of items that changed the timeline.
func editEach[T any](m *Model, a *args, read func() T, change func(timeline, T) bool) any {
	key, items := a.readKey(), readList(a, read)
	if a.isInvalid() {
		return ErrInvalid
	}
	return m.editTimeline(key, func(tl timeline) int {
		return countMatches(items, func(item T) bool { return change(tl, item) })
	})
}

func (tl timeline) trim(timelineCap int) {
	if excess := len(tl.pushed) - timelineCap; excess > 0 {
		for _, id := range slices.Sorted(maps.Keys(tl.pushed))[:excess] {
			delete(tl.pushed, id)
		}
	}
}

func (m *Model) push(a *args) any { return m.pushTo([]string{a.readKey()}, a) }

func (m *Model) multiPush(a *args) any {
	var keys []string
	for n := a.readNumber(1, uint64(len(a.rest))); n > 0 && a.hasMore(); n-- {
		keys = append(keys, a.readKey())
	}
	return m.pushTo(keys, a)
}

func (m *Model) pushTo(keys []string, a *args) any {
	e := entry{id: a.readID(), author: a.readID()}
	if a.hasMore() && !a.isNext("RETWEET") {
		e.flags = a.readFlags()
	}
	if a.acceptKeyword("RETWEET") {
		e.retweetOf = a.readRetweetOf()
	}
	if a.isInvalid() {
		return ErrInvalid
	}
	if t, ok := m.getLiveTweet(e.retweetOf); ok && e.retweetOf != 0 && !t.isPublic() {
		return ErrPrivate
	}
	defer m.notifySubscribers(e.id, m.listSubscribedWithout(e.id))
	kept := 0
	for _, key := range keys {
		kept += m.editTimeline(key, func(tl timeline) int { return boolToInt(!m.isDeletedHome(key) && tl.addPushed(e, m.cfg.TimelineCap)) })
	}
	return kept
}

func (tl timeline) addPushed(e entry, timelineCap int) bool {
	if _, repeated := tl.pushed[e.id]; repeated {
		return false
	}
	tl.pushed[e.id] = e
	tl.trim(timelineCap)
	_, kept := tl.pushed[e.id]
	return kept
}

func (m *Model) removePushed(a *args) any {
	return editEach(m, a, a.readID, func(tl timeline, id uint64) bool { return remove(tl.pushed, id) })
}

func (m *Model) evict(a *args) any {
	readList(a, a.readKey)
	return a.replyIfValid(Unspecified{})
}

func (m *Model) drop(a *args) any { return countEach(a, a.readKey, m.removeKey) }
