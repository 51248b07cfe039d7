package service

import (
	"bytes"
	"cmp"
	"slices"

	"tlcache/internal/state/tweets"
)

// A TimelineRequest selects a page of the timeline with Key.
type TimelineRequest struct {
	Key  []byte
	Page PageRequest
}

// A Page is entries, newest first, with their details if they were requested.
type Page struct {
	Entries []Entry
	Details []Details
}

// A TweetRequest selects a tweet.
type TweetRequest struct {
	ID     uint64
	Viewer OptionalID
}

// The operations.
var (
	ReadTimelineOperation = register(&Operation[TimelineRequest, Page]{
		name: "tl.range", access: ReadTimeline, run: (*Session).copyPage,
		getKey: func(r *TimelineRequest) []byte { return r.Key },
	})
	PostTweetOperation = register(&Operation[Post, uint64]{
		name: "tweet.post", access: Write, grows: true, run: (*Session).PostTweet,
	})
	GetTweetOperation = register(&Operation[TweetRequest, Tweet]{
		name: "tweet.get", access: Read, run: (*Session).copyTweet,
	})
	// DeleteTweetOperation reports whether the tweet was newly deleted.
	DeleteTweetOperation = register(&Operation[uint64, bool]{
		name: "tweet.del", access: Write,
		run: func(s *Session, id *uint64) (bool, error) {
			changed, err := s.SetTweetStatus([]uint64{*id}, tweets.Deleted)
			return changed > 0, err
		},
	})
	CountKeysOperation = register(&Operation[struct{}, int64]{
		name: "dbsize", access: Read,
		run: func(s *Session, _ *struct{}) (int64, error) { return s.CountKeys(), nil },
	})
)

// Validate checks the key and the page's options.
func (r *TimelineRequest) Validate() error {
	p := &r.Page
	if p.Count < 1 || p.Count > MaxPageRows || p.Collapse < 0 || p.Collapse > MaxCollapse {
		return Invalidf("COUNT %d or COLLAPSE %d is out of range", p.Count, p.Collapse)
	}
	return cmp.Or(CheckLength("key", r.Key, MaxKeyBytes), CheckLength("MUTES", p.Mutes, MaxKeyBytes), p.Validate())
}

func (s *Session) copyPage(r *TimelineRequest) (page Page, err error) {
	if err := r.Validate(); err != nil {
		return Page{}, err
	}
	entries, err := s.ReadTimeline(r.Key, &r.Page)
	if page.Entries = slices.Clone(entries); err != nil || !r.Page.WithTweets {
		return page, err
	}
	page.Details = make([]Details, 0, len(entries))
	textBytes := 0
	for batch := range slices.Chunk(entries, MaxDetailRows) {
		for _, details := range s.ReadDetails(batch, r.Page.Viewer) {
			textBytes += len(details.Text)
			if err := s.CheckReplySize(textBytes); err != nil {
				return Page{}, err
			}
			details.Text = bytes.Clone(details.Text)
			page.Details = append(page.Details, details)
		}
	}
	return page, nil
}

func (s *Session) copyTweet(r *TweetRequest) (Tweet, error) {
	borrowed := s.GetTweet(r.ID, r.Viewer)
	if borrowed == nil {
		return Tweet{}, tweets.ErrNotFound
	}
	t := *borrowed
	t.Text, t.Sources = bytes.Clone(t.Text), cloneAll(t.Sources)
	return t, nil
}
