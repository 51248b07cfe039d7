package state

import (
	"bytes"

	"tlcache/internal/state/feed"
	"tlcache/internal/state/graph"
	"tlcache/internal/state/keyspace"
	"tlcache/internal/state/likes"
	"tlcache/internal/state/record"
	"tlcache/internal/state/tweets"
	"tlcache/internal/storage/rows"
)

const (
	// itemsPerStep bounds one step of a background task.
	itemsPerStep = 128
	// expiredKeysPerStep is lower, because dropping one key deletes up to keyspace.ReclaimStepItems items.
	expiredKeysPerStep = 32
)

// An ApplyFunc applies and logs records until one is rejected.
type ApplyFunc func(...record.Record) error

// HasTask reports whether background work is due at the Unix millisecond now. It looks up only the
// first item of each queue.
func (s *State) HasTask(now int64) bool {
	_, due := s.nextTask(now)
	return due
}

// HasErasureTask reports whether a due task removes text. RunTask performs those first.
func (s *State) HasErasureTask(now int64) bool {
	return s.Keys.HasPurgeable(now) || s.HasDeletedText()
}

// HasDeletedText reports whether rows still hold tweets of a deleted user or fields of a dropped hash.
func (s *State) HasDeletedText() bool {
	return s.Tweets.HasTweetsToErase() || s.Keys.HasRetired(keyspace.Hash)
}

// RunTask performs one step of the background work that is due at now, if any.
func (s *State) RunTask(now int64, apply ApplyFunc) error {
	r, due := s.nextTask(now)
	switch {
	case !due:
		return nil
	case r.Op == tweets.OpUserUnlinked:
		return apply(s.planUnlinking(r.User)...)
	case r.Op == likes.OpIndexLikes:
		r.ID, r.User = s.Likes.PlanIndexing(itemsPerStep)
	}
	return apply(r)
}

// nextTask returns the record of the next step, which RunTask completes.
func (s *State) nextTask(now int64) (record.Record, bool) {
	switch {
	case s.Keys.HasPurgeable(now):
		return record.Record{Op: keyspace.OpPurgeExpired, Count: expiredKeysPerStep}, true
	case s.Tweets.HasExpiredTokens(now):
		return record.Record{Op: tweets.OpPurgeTokens, Count: itemsPerStep, Time: now}, true
	case s.Tweets.HasTweetsToErase():
		return record.Record{Op: tweets.OpEraseTweets, Count: itemsPerStep}, true
	case s.Keys.HasRetired(keyspace.Hash):
		return newReclaimRecord(keyspace.Hash), true
	}
	if user, ok := s.Tweets.NextUserToUnlink(); ok {
		return record.Record{Op: tweets.OpUserUnlinked, User: user}, true
	}
	if !s.Likes.IsIndexed() {
		return record.Record{Op: likes.OpIndexLikes}, s.configured
	}
	if user, ok := s.Likes.NextDeletedUser(); ok {
		return record.Record{Op: likes.OpEraseUserLikes, User: user, Count: itemsPerStep}, true
	}
	if _, ok := s.Likes.NextDeletedTweet(); ok {
		return record.Record{Op: likes.OpEraseTweetLikes, Count: itemsPerStep}, true
	}
	for _, kind := range []keyspace.Kind{keyspace.Bloom, keyspace.Timeline} {
		if s.Keys.HasRetired(kind) {
			return newReclaimRecord(kind), true
		}
	}
	if s.Tweets.HasRepliesToIndex() {
		return record.Record{Op: tweets.OpIndexReplies, Count: itemsPerStep}, true
	}
	return record.Record{}, false
}

func newReclaimRecord(kind keyspace.Kind) record.Record {
	return record.Record{Op: keyspace.OpReclaim, Flags: uint32(kind), Count: itemsPerStep}
}

// StartErasingUser performs the first step of removing the follows and likes of a
// user who has just been deleted. For most users no work is left after it.
func (s *State) StartErasingUser(user uint64, apply ApplyFunc) error {
	records := s.planUnlinking(user)
	if s.Likes.IsIndexed() {
		records = append(records, record.Record{Op: likes.OpEraseUserLikes, User: user, Count: itemsPerStep})
	}
	return apply(records...)
}

// planUnlinking returns one step of removing a deleted user's home timeline and the follows of that
// user. These are ordinary records, so readers of the log need no access to the graph.
func (s *State) planUnlinking(user uint64) (records []record.Record) {
	home := graph.AppendHomeKey(nil, user)
	if k, _ := s.Keys.FindStored(home); k.Value.Kind == keyspace.Timeline {
		records = append(records, record.Record{Op: keyspace.OpDrop, Key: home})
	}
	if source, ok := s.Graph.FindAuthor(user); ok {
		followers, name := s.Graph.Followers(source.Number), bytes.Clone(s.Graph.SourceName(source.Number))
		timelines, retired := followers.CollectFirst(itemsPerStep), s.Keys.Retired(keyspace.Timeline)
		rows.Gather(len(timelines), func(i int) {
			if !retired.Has(uint64(timelines[i])) {
				records = append(records, record.Record{Op: feed.OpUnfollow, Key: bytes.Clone(s.Keys.Name(timelines[i])), Name: name})
			}
		})
		if followers.Len() > itemsPerStep {
			if len(records) == 0 { // a retired timeline has no key by which to unfollow
				return append(records, newReclaimRecord(keyspace.Timeline))
			}
			return records
		}
	}
	return append(records, record.Record{Op: tweets.OpUserUnlinked, User: user})
}
