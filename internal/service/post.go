package service

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strconv"

	"tlcache/fanout"
	"tlcache/internal/state/graph"
	"tlcache/internal/state/record"
	"tlcache/internal/state/tweets"
)

// A Post is a request to store a tweet.
type Post struct {
	Author uint64
	Text   []byte
	// ID is generated if it is not set.
	ID OptionalID
	// Token, if HasToken, makes a retry return the first id.
	Token    []byte
	HasToken bool
	// Sources receive the tweet. Without any, the author's followers do.
	Sources [][]byte
	Flags   uint32
	// Created is in Unix milliseconds. Without HasCreated it is the current time.
	Created    int64
	HasCreated bool

	ReplyTo     OptionalID
	ReplyAuthor uint64
	RetweetOf   uint64 // 0 if it is not a retweet
}

// SetOption sets ID, TOKEN, FLAGS, CREATED or RETWEET, or adds a source for TO, as
// docs/commands.md defines them. It ignores another name.
func (p *Post) SetOption(name string, value []byte) (err error) {
	var n uint64
	switch name {
	case "ID":
		n, err = ParseID(name, value)
		p.ID = SomeID(n)
	case "TOKEN":
		p.Token, p.HasToken = value, true
	case "TO":
		p.Sources = append(p.Sources, value)
	case "FLAGS":
		p.Flags, err = ParseFlags(name, value)
	case "CREATED":
		n, err = ParseNumber(name, value, 0, math.MaxInt64)
		p.Created, p.HasCreated = int64(n), true
	case "RETWEET":
		p.RetweetOf, err = ParseNumber(name, value, 1, math.MaxUint64)
	}
	return err
}

// SetReply makes the post a reply to the tweet id by author.
func (p *Post) SetReply(id, author []byte) error {
	parent, idErr := ParseID("REPLYTO's id", id)
	parentAuthor, authorErr := ParseID("REPLYTO's author", author)
	p.ReplyTo, p.ReplyAuthor = SomeID(parent), parentAuthor
	return cmp.Or(idErr, authorErr)
}

func (p *Post) validate() error {
	switch {
	case p.HasToken && len(p.Token) == 0:
		return Invalidf("TOKEN must not be empty")
	case p.HasToken && p.ID.IsSet:
		return newExclusiveOptionsError("ID", "TOKEN")
	case p.RetweetOf != 0 && p.ReplyTo.IsSet:
		return newExclusiveOptionsError("REPLYTO", "RETWEET")
	case p.RetweetOf != 0 && len(p.Text) > 0:
		return Invalidf("text must be empty with RETWEET")
	}
	return cmp.Or(CheckLength("text", p.Text, tweets.MaxTextBytes), CheckLength("TOKEN", p.Token, MaxKeyBytes))
}

// buildPostRecord validates p and writes its record, which borrows from p and s, to r.
func (s *Session) buildPostRecord(r *record.Record, p *Post) (err error) {
	if err := p.validate(); err != nil {
		return err
	}
	*r = record.Record{
		Op: tweets.OpPost, ID: p.ID.ID, User: p.Author, Text: p.Text, Name: p.Token, Flags: p.Flags, Time: s.tx.Now(),
		Created: p.Created, ReplyTo: p.ReplyTo.ID, ReplyAuthor: p.ReplyAuthor, RetweetOf: p.RetweetOf,
		Options: optionIf(!p.ID.IsSet, record.GeneratedID) | optionIf(p.HasToken, record.HasToken) |
			optionIf(p.HasCreated, record.HasCreated) | optionIf(p.ReplyTo.IsSet, record.IsReply),
	}
	r.Sources, err = s.resolveSources(p)
	return err
}

func optionIf(applies bool, option record.Options) record.Options {
	if applies {
		return option
	}
	return 0
}

// resolveSources returns the distinct canonical sources of p.
func (s *Session) resolveSources(p *Post) ([][]byte, error) {
	s.text, s.items = strconv.AppendUint(s.text[:0], p.Author, 10), s.items[:0]
	author := s.text
	if len(p.Sources) == 0 {
		s.items = append(s.items, author)
	}
	for _, name := range p.Sources {
		switch source, err := ParseSource(name); {
		case err != nil:
			return nil, err
		case slices.ContainsFunc(s.items, func(earlier []byte) bool { return bytes.Equal(earlier, source) }):
		case !graph.IsGroup(source) && !bytes.Equal(source, author):
			return nil, Invalidf("TO must be a group or the tweet's own author, not %s", Quote(source))
		case len(s.items) == tweets.MaxSources:
			return nil, Invalidf("a tweet may have at most %d sources", tweets.MaxSources)
		default:
			s.items = append(s.items, source)
		}
	}
	return s.items, nil
}

// PostTweet stores a tweet and returns its id. For a retry, it returns the id of the earlier
// post and changes nothing. It needs Write.
func (s *Session) PostTweet(p *Post) (id uint64, err error) {
	var r record.Record
	if err := s.buildPostRecord(&r, p); err != nil {
		return 0, err
	}
	if s.cfg.TracePost != nil {
		err = s.applyTracedPost(&r)
	} else {
		err = s.applyPost(&r)
	}
	return r.ID, err
}

func (s *Session) applyPost(r *record.Record) error {
	isNeeded, err := s.state.Tweets.Prepare(r, s.state.Feed.IDs)
	if isNeeded {
		_, err = s.tx.Apply(r)
	}
	return err
}

// ImportTweet stores a past tweet, which subscribers do not receive, and reports whether it
// is new. hasGeneratedID indicates that tlcache generated p.ID. It needs Write.
func (s *Session) ImportTweet(p *Post, hasGeneratedID bool) (isNew bool, err error) {
	var r record.Record
	if err := s.buildPostRecord(&r, p); err != nil {
		return false, err
	}
	if !p.ID.IsSet {
		return false, Invalidf("syntax error: ID is missing")
	}
	if isNeeded, err := s.state.Tweets.PrepareImport(&r); !isNeeded {
		return false, err
	}
	r.Options |= record.IsImported | optionIf(hasGeneratedID, record.GeneratedID)
	return s.tx.Apply(&r)
}

// A PostTrace traces one post through the log and fan-out.
type PostTrace interface {
	fanout.Observer
	// RecordLogPosition receives the end of the post's record, if it logged one.
	RecordLogPosition(position uint64)
	End(tweet uint64, err error)
}

// applyTracedPost is applyPost while tracing is on. The exclusive lock keeps this post's record
// from the log meanwhile. The trace of a call that is rolled back is never ended, and so never exported.
func (s *Session) applyTracedPost(r *record.Record) error {
	trace := s.cfg.TracePost(s.ctx, r.User)
	if trace == nil || s.tx.IsDoomed() {
		return s.applyPost(r)
	}
	before := s.tx.Position()
	err := s.applyPost(r)
	if position := s.tx.Position(); position != before {
		trace.RecordLogPosition(position)
		s.state.Feed.ObservePost(position, trace)
	}
	id := r.ID
	s.state.Rows.OnCommit(func() { trace.End(id, err) })
	return err
}
