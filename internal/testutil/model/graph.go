package model

import (
	"maps"
	"slices"
)

func (tl timeline) isFollowing(source string) bool {
	_, ok := tl.follows[source]
	return ok
}

// followBounds are a follow's exclusive lower bounds: one for all ids, and one that
// suffices for generated ids.
type followBounds struct{ since, generatedSince optionalID }

func (b followBounds) includes(t tweet) bool {
	return b.since.isBelow(t.id) || t.hasGeneratedID && b.generatedSince.isBelow(t.id)
}

func formatHomeKey(user uint64) string { return "home:" + formatDecimal(user) }

func (m *Model) isDeletedHome(key string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(m.deletedUsers)), func(user uint64) bool { return key == formatHomeKey(user) })
}

func (m *Model) follow(a *args) any {
	key := a.readKey()
	sources := []string{a.readSource()}
	for a.hasMore() && !a.isNext("SINCEID") {
		sources = append(sources, a.readSource())
	}
	var bounds followBounds
	fromNow := false
	if a.acceptKeyword("SINCEID") {
		if fromNow = a.acceptKeyword("NOW"); !fromNow {
			bounds.since = a.readOptionalID()
			if bounds.generatedSince = bounds.since; a.acceptKeyword("GENERATED") {
				bounds.generatedSince.id = a.readNumber(0, bounds.since.id)
			}
		}
	}

	before := m.timelines[key]
	added := map[string]followBounds{}
	for _, source := range sources {
		if !before.isFollowing(source) {
			added[source] = bounds
		}
	}
	if a.isInvalid() || len(before.follows)+len(added) > maxFollows {
		return ErrInvalid
	}
	for user := range m.deletedUsers {
		if key == formatHomeKey(user) || slices.Contains(sources, formatDecimal(user)) {
			return ErrDeleted
		}
	}
	for _, source := range sources {
		if fromNow {
			if bounds = m.computeBoundsForNow(source); !before.isFollowing(source) {
				added[source] = bounds
			}
		}
	}
	return m.editTimeline(key, func(tl timeline) int {
		maps.Copy(tl.follows, added)
		return len(added)
	})
}

// computeBoundsForNow returns the bounds for SINCEID NOW. It also advances lastGenerated
// past the source's past ids, in case the clock later moves backward.
func (m *Model) computeBoundsForNow(source string) followBounds {
	live := slices.DeleteFunc(slices.Clone(m.posted[source]), m.isDeleted)
	if len(live) == 0 {
		return followBounds{}
	}
	largest := slices.Max(live)
	if first := m.getFirstIDOfNow(); first > 0 {
		m.lastGenerated = max(m.lastGenerated, min(largest, first-1))
	}
	return followBounds{optionalID{largest, true}, optionalID{m.lastGenerated, true}}
}

func (m *Model) unfollow(a *args) any {
	return editEach(m, a, a.readSource, func(tl timeline, source string) bool { return remove(tl.follows, source) })
}

func (m *Model) mute(a *args) any {
	if probe := *a; m.isDeletedHome(probe.readKey()) {
		readList(&probe, probe.readID)
		return probe.replyIfValid(ErrDeleted)
	}
	return editEach(m, a, a.readID, func(tl timeline, author uint64) bool { return tl.mutes.add(author) })
}

func (m *Model) unmute(a *args) any {
	return editEach(m, a, a.readID, func(tl timeline, author uint64) bool { return remove(tl.mutes, author) })
}

func (m *Model) checkFollows(a *args) any {
	tl := m.timelines[a.readKey()]
	return a.replyIfValid(mapToArray(readList(a, a.readSource), func(source string) int { return boolToInt(tl.isFollowing(source)) }))
}

func (m *Model) countFollowing(a *args) any {
	return a.replyIfValid(len(m.timelines[a.readKey()].follows))
}

func (m *Model) countFollowers(a *args) any {
	return a.replyIfValid(len(m.listFollowers(a.readSource())))
}

func (m *Model) listFollowers(source string) []string {
	var keys []string
	for key, tl := range m.timelines {
		if tl.isFollowing(source) {
			keys = append(keys, key)
		}
	}
	return keys
}

func (m *Model) scanFollowing(a *args) any {
	return scanMembers(slices.Collect(maps.Keys(m.timelines[a.readKey()].follows)), a)
}

func (m *Model) scanFollowers(a *args) any { return scanMembers(m.listFollowers(a.readSource()), a) }

func (m *Model) scanMuted(a *args) any {
	var authors []string
	for author := range m.timelines[a.readKey()].mutes {
		authors = append(authors, formatDecimal(author))
	}
	return scanMembers(authors, a)
}
