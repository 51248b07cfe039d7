package tweets

import (
	"errors"
	"slices"

	"tlcache/internal/state/ids"
	"tlcache/internal/state/record"
)

// Errors that reject a write.
var (
	ErrDeleted         = errors.New("the tweet is deleted")
	ErrUserDeleted     = errors.New("the user is deleted")
	ErrConflict        = errors.New("another post has this id")
	ErrTokenConflict   = errors.New("another post has this token")
	ErrRetweetConflict = errors.New("the user has a retweet of this tweet with other sources or flags")
	ErrNotFound        = errors.New("no such tweet")
	ErrPrivate         = errors.New("the tweet was not posted to its author's followers")
	ErrEditRetweet     = errors.New("a retweet has no text to edit")
	ErrNoIDLeft        = errors.New("no id is left to generate")
)

// Prepare validates the post r and completes it: it generates the id if r has GeneratedID, and
// resolves a retweet to its original. If r repeats an earlier post, it sets r.ID to that post's id.
// apply reports whether r must be applied.
func (s *Store) Prepare(r *record.Record, scheme ids.Scheme) (apply bool, err error) {
	if r.Has(record.HasToken) {
		r.Count = s.digestPost(r)
	}
	if repeat, err := s.findRepeat(r); repeat || err != nil {
		return false, err
	}
	if s.UserStatus(r.User) == Deleted {
		return false, ErrUserDeleted
	}
	if r.RetweetOf != 0 {
		if r.RetweetOf, err = s.resolveRetweetTarget(r.RetweetOf); err != nil {
			return false, err
		}
		if first, ok, err := s.findEarlierRetweet(r); err != nil {
			return false, err
		} else if ok {
			// Store the token, so that a retry returns this id even after that retweet is deleted.
			*r = record.Record{
				Op: OpStoreToken, Options: r.Options, User: r.User, Name: r.Name, ID: first,
				Time: r.Time, Created: r.Created, Count: r.Count,
			}
			return r.Has(record.HasToken), nil
		}
	}
	if r.Has(record.GeneratedID) {
		var ok bool
		if r.ID, ok = scheme.NextID(s.ids.lastGenerated, r.Time, s.isIDUsed); !ok {
			return false, ErrNoIDLeft
		}
	}
	return true, nil
}

func (s *Store) findRepeat(r *record.Record) (bool, error) {
	if r.Has(record.HasToken) {
		return s.findByToken(r)
	}
	if r.Has(record.GeneratedID) {
		return false, nil
	}
	if s.IsDeleted(r.ID) {
		return false, ErrDeleted
	}
	t, ok := s.GetStored(r.ID)
	if ok && !s.isSamePost(t, r) {
		return false, ErrConflict
	}
	return ok, nil
}

func (s *Store) isSamePost(t Tweet, r *record.Record) bool {
	retried := buildHeader(r)
	retried.postedTextDigest, retried.traits = t.postedTextDigest, t.traits
	if r.RetweetOf != 0 {
		retried.RetweetOf = s.ResolveOriginal(r.RetweetOf)
	}
	if !r.Has(record.HasCreated) {
		retried.Created = t.Created
	}
	return retried == *t.Header && t.wasPostedWith(r.Text) && s.hasSources(t, r.Sources)
}

// findEarlierRetweet returns the id of the live retweet of r.RetweetOf by r.User. A user has at
// most one, so it is an error if that does not have the flags and sources of r.
func (s *Store) findEarlierRetweet(r *record.Record) (id uint64, ok bool, err error) {
	first, ok := s.Retweeters(r.RetweetOf).Get(r.User)
	if !ok {
		return 0, false, nil
	}
	if t, _ := s.GetStored(first.Retweet); t.Flags != r.Flags || !s.hasSources(t, r.Sources) {
		return 0, false, ErrRetweetConflict
	}
	return first.Retweet, true, nil
}

func (s *Store) hasSources(t Tweet, names [][]byte) bool {
	return !slices.ContainsFunc(names, func(name []byte) bool {
		source, ok := s.graph.FindSource(name)
		return !ok || !slices.Contains(t.Sources, source.Number)
	})
}

// resolveRetweetTarget returns the original of the tweet with id, or an error if it cannot be retweeted.
func (s *Store) resolveRetweetTarget(id uint64) (original uint64, err error) {
	t, ok := s.GetStored(id)
	switch {
	case !ok || s.IsHidden(id, t.Author, t.RetweetOf):
		return 0, ErrNotFound
	case !t.IsPublic:
		return 0, ErrPrivate
	}
	return s.ResolveOriginal(id), nil
}

func (s *Store) isIDUsed(id uint64) bool {
	_, posted := s.GetStored(id)
	return posted || s.TweetStatus(id) != Visible
}
