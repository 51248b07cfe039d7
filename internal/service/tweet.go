package service

import (
	"strconv"

	"tlcache/internal/state/record"
	"tlcache/internal/state/tweets"
)

// A Tweet is a stored tweet with its counts. Those of a retweet are its original's.
type Tweet struct {
	ID, Author uint64
	Text       []byte
	Flags      uint32
	Sources    [][]byte
	Created    int64 // Unix milliseconds
	RetweetOf  OptionalID
	ReplyTo    OptionalID
	IsHidden   bool // the tweet or its author

	Likes, Retweets int
	IsLiked         bool       // by the viewer
	ViewerRetweet   OptionalID // the viewer's retweet of the same original
}

// GetTweet returns a tweet, even a hidden one, or nil if it is unknown or deleted. It needs Read.
func (s *Session) GetTweet(id uint64, viewer OptionalID) *Tweet {
	store := s.state.Tweets
	t, ok := store.Get(id)
	if !ok {
		return nil
	}
	if s.items = s.items[:0]; t.IsPublic && len(t.Sources) == 1 { // saves reading the source's name
		s.text = strconv.AppendUint(s.text[:0], t.Author, 10)
		s.items = append(s.items, s.text)
	} else {
		for _, source := range t.Sources {
			s.items = append(s.items, s.state.Graph.SourceName(source))
		}
	}
	likers, retweeters := s.findLikers(id), store.Retweeters(store.ResolveOriginal(id))
	own, hasRetweeted := retweeters.Get(viewer.ID)
	s.tweet = Tweet{
		ID: id, Author: t.Author, Text: t.Text, Flags: t.Flags, Sources: s.items, Created: t.Created,
		RetweetOf: OptionalID{t.RetweetOf, t.RetweetOf != 0}, ReplyTo: OptionalID{t.ReplyTo, t.IsReply},
		IsHidden: store.TweetStatus(id) == tweets.Hidden || store.UserStatus(t.Author) == tweets.Hidden,
		Likes:    likers.Len(), Retweets: retweeters.Len(),
		IsLiked: viewer.IsSet && likers.Has(viewer.ID), ViewerRetweet: OptionalID{own.Retweet, viewer.IsSet && hasRetweeted},
	}
	return &s.tweet
}

// EditTweet replaces the text of a tweet. It needs Write.
func (s *Session) EditTweet(id uint64, text []byte) error {
	if err := CheckLength("text", text, tweets.MaxTextBytes); err != nil {
		return err
	}
	t, ok := s.state.Tweets.Get(id)
	_, err := s.tx.Apply(&record.Record{Op: tweets.OpEdit, ID: id, Text: text, Options: optionIf(ok && t.IsPublic, record.IsPublic)})
	return err
}

// SetTweetStatus hides, unhides or deletes tweets, and returns how many changed. It needs Write.
func (s *Session) SetTweetStatus(ids []uint64, status tweets.Status) (int, error) {
	r := record.Record{Op: tweets.OpSetTweetStatus, Count: uint64(status)}
	return s.applyEach(&r, len(ids), func(i int) { r.ID = ids[i] })
}

// SetUserStatus hides, unhides or deletes a user, and reports whether the status changed. A
// deleted user's data is erased in bounded steps, of which this call performs the first. It
// needs Write.
func (s *Session) SetUserStatus(user uint64, status tweets.Status) (changed bool, err error) {
	changed, err = s.tx.Apply(&record.Record{Op: tweets.OpSetUserStatus, User: user, Count: uint64(status)})
	if changed && status == tweets.Deleted {
		err = s.state.StartErasingUser(user, s.tx.ApplyAll)
	}
	return changed, err
}
