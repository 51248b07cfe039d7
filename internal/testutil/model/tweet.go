package model

import "slices"

type tweet struct {
	entry
	text, firstText string
	sources         []string
	created         int
	replyTo         optionalID
	replyAuthor     uint64 // the author of replyTo
	hasGeneratedID  bool
}

func (t tweet) isPublic() bool { return slices.Contains(t.sources, formatDecimal(t.author)) }

// isDeleted reports whether the tweet or its author is deleted.
func (m *Model) isDeleted(id uint64) bool {
	t, isStored := m.tweets[id]
	return m.deletedTweets[id] || isStored && m.deletedUsers[t.author]
}

func (m *Model) getLiveTweet(id uint64) (tweet, bool) {
	t, isStored := m.tweets[id]
	return t, isStored && !m.isDeleted(id)
}

func (m *Model) listLiveRetweets(original uint64) []entry {
	var retweets []entry
	for _, id := range m.retweets[original] {
		if t, ok := m.getLiveTweet(id); ok {
			retweets = append(retweets, t.entry)
		}
	}
	return retweets
}

func (m *Model) findRetweetBy(user optionalID, original uint64) optionalID {
	for _, e := range m.listLiveRetweets(original) {
		if user.isSet && e.author == user.id {
			return optionalID{e.id, true}
		}
	}
	return optionalID{}
}

func (m *Model) getTweet(a *args) any {
	id := a.readID()
	var viewer optionalID
	if a.acceptKeyword("VIEWER") {
		viewer = a.readOptionalID()
	}
	return a.replyIfValid(m.describeTweet(id, viewer))
}

func (m *Model) getTweets(a *args) any {
	return a.replyIfValid(mapToArray(readList(a, a.readID), func(id uint64) any { return m.describeTweet(id, optionalID{}) }))
}

func (m *Model) describeTweet(id uint64, viewer optionalID) any {
	t, ok := m.getLiveTweet(id)
	if !ok {
		return nil
	}
	return Map{
		"id":             formatDecimal(id),
		"author":         formatDecimal(t.author),
		"text":           t.text,
		"flags":          int(t.flags),
		"sources":        toBulkArray(t.sources),
		"created":        t.created,
		"retweet_of":     formatIDOrNil(t.retweetOf),
		"reply_to":       t.replyTo.toReply(),
		"hidden":         boolToInt(m.hiddenTweets[id] || m.hiddenUsers[t.author]),
		"likes":          m.getLikeCount(id),
		"retweets":       m.replyIfErased(len(m.listLiveRetweets(t.getOriginalID()))),
		"liked":          m.getLiked(id, viewer),
		"viewer_retweet": m.replyIfErased(m.findRetweetBy(viewer, t.getOriginalID()).toReply()),
	}
}

func (m *Model) editTweet(a *args) any {
	id, text := a.readID(), a.readText()
	t, ok := m.getLiveTweet(id)
	switch {
	case a.isInvalid(), ok && t.retweetOf != 0:
		return ErrInvalid
	case !ok:
		return ErrNotFound
	}
	t.text = text
	m.tweets[id] = t
	return OK
}

func (m *Model) hideTweets(a *args) any {
	return countEach(a, a.readID, func(id uint64) bool { return !m.isDeleted(id) && m.hiddenTweets.add(id) })
}

func (m *Model) unhideTweets(a *args) any {
	return countEach(a, a.readID, func(id uint64) bool { return !m.isDeleted(id) && remove(m.hiddenTweets, id) })
}

func (m *Model) deleteTweets(a *args) any {
	return countEach(a, a.readID, func(id uint64) bool {
		already := m.isDeleted(id)
		m.deletedTweets.add(id)
		return !already
	})
}

func (m *Model) hideUser(a *args) any { return m.changeUser(a, m.hiddenUsers.add) }

func (m *Model) unhideUser(a *args) any {
	return m.changeUser(a, func(user uint64) bool { return remove(m.hiddenUsers, user) })
}

func (m *Model) deleteUser(a *args) any {
	return m.changeUser(a, func(user uint64) bool {
		m.isErasing = true
		m.removeKey(formatHomeKey(user))
		for _, key := range m.listFollowers(formatDecimal(user)) {
			m.editTimeline(key, func(tl timeline) int { return boolToInt(remove(tl.follows, formatDecimal(user))) })
		}
		return m.deletedUsers.add(user)
	})
}

// changeUser does not change a deleted user, because deletion is permanent.
func (m *Model) changeUser(a *args, change func(user uint64) bool) any {
	user := a.readID()
	if a.isInvalid() {
		return ErrInvalid
	}
	return boolToInt(!m.deletedUsers[user] && change(user))
}
