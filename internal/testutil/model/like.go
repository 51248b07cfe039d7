package model

type like struct{ tweet, user uint64 }

// resolveLikeTarget returns the original of a stored retweet, and otherwise id.
func (m *Model) resolveLikeTarget(id uint64) uint64 {
	if t, ok := m.getLiveTweet(id); ok {
		return t.getOriginalID()
	}
	return id
}

// isLikeDeleted reports whether a like's tweet or user is deleted.
func (m *Model) isLikeDeleted(l like) bool { return m.isDeleted(l.tweet) || m.deletedUsers[l.user] }

func (m *Model) listLikers(id uint64) []string {
	var users []string
	id = m.resolveLikeTarget(id)
	for user := range m.likes[id] {
		if !m.isLikeDeleted(like{id, user}) {
			users = append(users, formatDecimal(user))
		}
	}
	return users
}

func (m *Model) getLikeCount(id uint64) any { return m.replyIfErased(len(m.listLikers(id))) }

func (m *Model) getLiked(id uint64, viewer optionalID) any {
	l := like{m.resolveLikeTarget(id), viewer.id}
	switch {
	case !viewer.isSet:
		return 0
	case m.isLikeDeleted(l):
		return m.replyIfErased(0)
	default:
		return boolToInt(m.likes[l.tweet][l.user])
	}
}

func (m *Model) addLike(a *args) any {
	l := like{m.resolveLikeTarget(a.readID()), a.readID()}
	switch {
	case a.isInvalid():
		return ErrInvalid
	case m.isLikeDeleted(l):
		return ErrDeleted
	case m.likes[l.tweet] == nil:
		m.likes[l.tweet] = set[uint64]{}
	}
	return boolToInt(m.likes[l.tweet].add(l.user))
}

func (m *Model) removeLike(a *args) any {
	l := like{m.resolveLikeTarget(a.readID()), a.readID()}
	switch {
	case a.isInvalid():
		return ErrInvalid
	case m.isLikeDeleted(l):
		return m.replyIfErased(0)
	default:
		return boolToInt(remove(m.likes[l.tweet], l.user))
	}
}

func (m *Model) countLikes(a *args) any {
	return a.replyIfValid(mapToArray(readList(a, a.readID), m.getLikeCount))
}

func (m *Model) hasLiked(a *args) any {
	user := a.readOptionalID()
	return a.replyIfValid(mapToArray(readList(a, a.readID), func(id uint64) any { return m.getLiked(id, user) }))
}

func (m *Model) scanLikers(a *args) any {
	return a.replyIfValid(m.replyIfErased(scanMembers(m.listLikers(a.readID()), a)))
}
