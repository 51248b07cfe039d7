package tweets

import (
	"errors"

	"tlcache/internal/state/ids"
	"tlcache/internal/state/record"
)

// PrepareImport is like Prepare for an imported post, which has an explicit id. The post may
// retweet a tweet that has since been hidden or deleted.
func (s *Store) PrepareImport(r *record.Record) (apply bool, err error) {
	retweeted := r.RetweetOf
	if apply, err = s.Prepare(r, ids.Scheme{}); !errors.Is(err, ErrNotFound) {
		return apply, err
	}
	switch t, stored := s.GetStored(retweeted); {
	case s.IsDeleted(retweeted):
	case !stored:
		return false, ErrNotFound
	case !t.IsPublic:
		return false, ErrPrivate
	}
	r.RetweetOf = s.ResolveOriginal(retweeted)
	first, repeat, err := s.findEarlierRetweet(r)
	if repeat {
		r.ID = first
	}
	return !repeat && err == nil, err
}
