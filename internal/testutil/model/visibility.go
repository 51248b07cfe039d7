package model

import (
	"cmp"
	"maps"
	"slices"
)

type entry struct {
	id, author uint64
	flags      uint32
	retweetOf  uint64 // 0 for none
}

// listEntries defines the timeline semantics: it returns the visible entries of key,
// newest first.
func (m *Model) listEntries(key string) []entry {
	tl := m.timelines[key]
	byID := map[uint64]entry{}
	for source, bounds := range tl.follows {
		for _, id := range m.posted[source] {
			if t := m.tweets[id]; bounds.includes(t) && (key == formatHomeKey(t.author) || !tl.isReplyToUnfollowed(t, source)) {
				byID[id] = t.entry
			}
		}
	}
	maps.Copy(byID, tl.pushed)

	newestFirst := func(a, b entry) int { return cmp.Compare(b.id, a.id) }
	return slices.DeleteFunc(slices.SortedFunc(maps.Values(byID), newestFirst), func(e entry) bool {
		return m.isHiddenOrDeleted(e) || m.isMuted(tl, e) || m.isPastRetention(e)
	})
}

// isHiddenOrDeleted reports whether an entry, its author or what it retweets is hidden
// or deleted, or what it retweets is not public.
func (m *Model) isHiddenOrDeleted(e entry) bool {
	isTweetInvisible := func(id uint64) bool { return m.hiddenTweets[id] || m.deletedTweets[id] }
	isUserInvisible := func(id uint64) bool { return m.hiddenUsers[id] || m.deletedUsers[id] }
	by := m.getOriginalAuthor(e)
	return isTweetInvisible(e.id) || isUserInvisible(e.author) ||
		e.retweetOf != 0 && isTweetInvisible(e.retweetOf) || by.isSet && (isUserInvisible(by.id) || !m.tweets[e.retweetOf].isPublic())
}

func (m *Model) isMuted(tl timeline, e entry) bool {
	by := m.getOriginalAuthor(e)
	shown := m.tweets[e.getOriginalID()]
	isReply := shown.replyTo.isSet && !m.deletedUsers[shown.author] // a deleted user's tweet keeps only its author
	return tl.mutes[e.author] || by.isSet && tl.mutes[by.id] || isReply && tl.mutes[shown.replyAuthor]
}

// isReplyToUnfollowed reports whether t, received through source, is a reply to another
// author whom the timeline does not follow.
func (tl timeline) isReplyToUnfollowed(t tweet, source string) bool {
	return t.replyTo.isSet && !isGroup(source) &&
		t.replyAuthor != t.author && !tl.isFollowing(formatDecimal(t.replyAuthor))
}

func (m *Model) isPastRetention(e entry) bool {
	millis := int64(e.id>>m.cfg.IDTimeShift) + m.cfg.IDEpoch
	return m.cfg.Retention > 0 && millis < m.cfg.Now().Add(-m.cfg.Retention).UnixMilli()
}

// getOriginalAuthor returns a value only for a retweet of a stored tweet.
func (m *Model) getOriginalAuthor(e entry) optionalID {
	original, isStored := m.tweets[e.retweetOf]
	return optionalID{original.author, e.retweetOf != 0 && isStored}
}
