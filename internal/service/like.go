package service

import (
	"tlcache/internal/state/likes"
	"tlcache/internal/state/record"
	"tlcache/internal/state/tweets"
	"tlcache/internal/storage/sets"
)

// Every method in this file, given the id of a posted retweet, acts on its original.

// AddLike stores a like and reports whether it is new. The tweet need not be stored. It needs Write.
func (s *Session) AddLike(id, user uint64) (bool, error) {
	target, ok := s.state.Tweets.ResolveLikeTarget(id)
	switch {
	case !ok:
		return false, tweets.ErrDeleted
	case s.state.Tweets.UserStatus(user) == tweets.Deleted:
		return false, tweets.ErrUserDeleted
	}
	return s.tx.Apply(&record.Record{Op: likes.OpLike, ID: target, User: user})
}

// RemoveLike removes a like and reports whether it existed. It needs Write.
func (s *Session) RemoveLike(id, user uint64) (bool, error) {
	target, ok := s.state.Tweets.ResolveLikeTarget(id)
	if !ok {
		return false, nil
	}
	return s.tx.Apply(&record.Record{Op: likes.OpUnlike, ID: target, User: user})
}

// CountLikes counts the likes of a tweet. It needs Read.
func (s *Session) CountLikes(id uint64) int { return s.findLikers(id).Len() }

// HasLiked reports whether user likes a tweet. It needs Read.
func (s *Session) HasLiked(id, user uint64) bool { return s.findLikers(id).Has(user) }

// ScanLikers lists the users who like a tweet. It needs Read.
func (s *Session) ScanLikers(id uint64, request ScanRequest) ScanResult {
	return scanSet(s, request, s.findLikers(id), formatID)
}

func (s *Session) findLikers(id uint64) (users sets.Set[uint64]) {
	if target, ok := s.state.Tweets.ResolveLikeTarget(id); ok {
		users = s.state.Likes.Users(target)
	}
	return users
}
