package tweets

import (
	"tlcache/internal/state/graph"
	"tlcache/internal/storage/rows"
	"tlcache/internal/storage/sets"
)

// A Status is the visibility of a tweet or a user. Any id may have one, even if it was never posted.
type Status uint64

// The statuses. Deleted is permanent.
const (
	Visible Status = iota
	Hidden
	Deleted
)

// The owners of the sets of deleted users in the ErasingUsers table. The values are
// part of the data format.
const (
	erasingTweets  = iota // users who may still have tweets
	erasingFollows        // users who may still have a home timeline or followers
)

// A StatusEntry is a tweet or user id and its status.
type StatusEntry struct {
	ID     uint64
	Status Status
}

// TweetStatuses returns the tweet ids that are hidden or deleted.
func (s *Store) TweetStatuses() sets.Set[StatusEntry] { return s.tweetStatuses.GetSet(0) }

// UserStatuses returns the users who are hidden or deleted.
func (s *Store) UserStatuses() sets.Set[StatusEntry] { return s.userStatuses.GetSet(0) }

// TweetStatus returns the status of the tweet with id, regardless of its author's.
func (s *Store) TweetStatus(id uint64) Status { return getStatus(s.tweetStatuses, id) }

// UserStatus returns the status of user.
func (s *Store) UserStatus(user uint64) Status { return getStatus(s.userStatuses, user) }

// IsDeleted reports whether a tweet, or the user who posted it, is deleted.
func (s *Store) IsDeleted(id uint64) bool {
	return s.TweetStatus(id) == Deleted || s.getAuthorStatus(id) == Deleted
}

// IsHidden reports whether an entry is excluded from all timelines: it, the tweet that it retweets
// or the author of either is hidden or deleted, or the tweet that it retweets is not public.
func (s *Store) IsHidden(id, author, retweetOf uint64) bool {
	switch {
	case s.TweetStatus(id) != Visible || s.UserStatus(author) != Visible:
		return true
	case retweetOf == 0:
		return false
	case s.TweetStatus(retweetOf) != Visible:
		return true
	case s.userStatuses.IsEmpty() && s.restricted.IsEmpty(): // avoids reading the original
		return false
	}
	original, ok := s.GetStored(retweetOf)
	return ok && (!original.IsPublic || s.UserStatus(original.Author) != Visible)
}

// IsPrivate reports whether the tweet with id exists and was not posted to its author's source.
func (s *Store) IsPrivate(id uint64) bool {
	if s.restricted.IsEmpty() {
		return false
	}
	t, ok := s.Get(id)
	return ok && !t.IsPublic
}

// IsHomeOfDeletedUser reports whether key names the home timeline of a deleted user.
func (s *Store) IsHomeOfDeletedUser(key []byte) bool {
	if s.userStatuses.IsEmpty() {
		return false
	}
	user, ok := graph.ParseHomeKey(key)
	return ok && s.UserStatus(user) == Deleted
}

// IsHomePendingRemoval is IsHomeOfDeletedUser while background tasks may have yet to drop
// the timeline. At other times it is false, without a lookup.
func (s *Store) IsHomePendingRemoval(key []byte) bool {
	return !s.erasing.IsEmpty() && s.IsHomeOfDeletedUser(key)
}

// IsDeletedAuthor reports whether name is the source of a deleted user.
func (s *Store) IsDeletedAuthor(name []byte) bool {
	if s.userStatuses.IsEmpty() {
		return false
	}
	author, ok := graph.ParseAuthor(name)
	return ok && s.UserStatus(author) == Deleted
}

// SetTweetStatus sets the status of the tweet with id, and reports whether that changed its
// effective status. Deleting a tweet erases its text and likes.
func (s *Store) SetTweetStatus(id uint64, status Status) bool {
	wasDeleted := s.IsDeleted(id)
	if wasDeleted && status != Deleted || !setStatus(s.tweetStatuses, id, status) {
		return false
	}
	if status == Deleted {
		// A retweet's header stays as a tombstone, so that a retried retweet of it still resolves
		// to the original.
		if t, ok := s.eraseTweet(id); ok && t.RetweetOf == 0 {
			s.tweets.DeleteExisting(rows.EncodeKey(id))
		}
	}
	return !wasDeleted
}

// SetUserStatus sets the status of user and reports whether it changed. A deleted user's tweets,
// follows and likes are queued for background tasks to erase.
func (s *Store) SetUserStatus(user uint64, status Status) bool {
	changed := setStatus(s.userStatuses, user, status)
	if changed && status == Deleted {
		for _, queue := range []sets.Set[uint64]{s.erasing.GetSet(erasingTweets), s.erasing.GetSet(erasingFollows)} {
			queue.Add(user)
		}
		s.likes.QueueDeletedUser(user)
	}
	return changed
}

// QueueDeletedUsers queues the follows of all deleted users for removal, since format 1
// kept them.
func (s *Store) QueueDeletedUsers() {
	queue := s.erasing.GetSet(erasingFollows)
	for user := range s.UserStatuses().Items(0) {
		if user.Status == Deleted {
			queue.Add(user.ID)
		}
	}
}

// NextUserToUnlink returns a deleted user who may still have a home timeline or followers.
func (s *Store) NextUserToUnlink() (user uint64, ok bool) {
	for user := range s.erasing.GetSet(erasingFollows).Items(0) {
		return user, true
	}
	return 0, false
}

// FinishUnlinking records that a deleted user has no home timeline and no follower left.
func (s *Store) FinishUnlinking(user uint64) {
	queue := s.erasing.GetSet(erasingFollows)
	queue.Remove(user)
}

// getAuthorStatus returns the status of a tweet's author. It does not read the tweet's row while
// all users are visible.
func (s *Store) getAuthorStatus(id uint64) Status {
	if !s.userStatuses.IsEmpty() {
		if t, ok := s.GetStored(id); ok {
			return s.UserStatus(t.Author)
		}
	}
	return Visible
}

func getStatus(statuses sets.Family[StatusEntry], id uint64) Status {
	if statuses.IsEmpty() {
		return Visible
	}
	m, _ := statuses.GetSet(0).Get(id)
	return m.Status
}

func setStatus(statuses sets.Family[StatusEntry], id uint64, status Status) (changed bool) {
	if old := getStatus(statuses, id); old == status || old == Deleted {
		return false
	}
	if set := statuses.GetSet(0); status == Visible {
		set.Remove(id)
	} else {
		set.Put(StatusEntry{id, status})
	}
	return true
}
