package tweets

import (
	"crypto/sha256"
	"encoding/binary"

	"tlcache/internal/storage/arena"
)

// A Tweet is a view of a stored tweet, valid until the next write. Its row is
// the Header, the numbers of its sources, then its text.
type Tweet struct {
	*Header
	Sources []uint32
	Text    []byte
}

// Header is the fixed part of a tweet.
type Header struct {
	Author               uint64
	RetweetOf            uint64 // always an original; 0 if this is not a retweet
	ReplyTo, ReplyAuthor uint64 // valid if IsReply
	Created              int64  // Unix milliseconds
	postedTextDigest     uint64 // valid if traits has wasEdited
	Flags                uint32
	sourceCount          uint8
	IsReply              bool
	IsPublic             bool // its author is among its sources
	traits               traits
}

// traits are the bit flags of a Header.
type traits uint8

const (
	wasEdited traits = 1 << iota
	hasGeneratedID
)

func (h *Header) isEdited() bool { return h.traits&wasEdited != 0 }

// HasGeneratedID reports whether tlcache generated the tweet's id. It is false for
// tweets posted under format 1.
func (h *Header) HasGeneratedID() bool { return h.traits&hasGeneratedID != 0 }

// A Listing is a tweet's item in a source's list. It has the fields that a timeline needs.
type Listing struct {
	ID, Author     uint64
	Other          uint64 // depends on Kind
	Flags          uint32
	Kind           ListingKind
	HasGeneratedID bool
	_              [2]byte
}

// A ListingKind defines the meaning of Listing.Other.
type ListingKind uint8

// The kinds of listing.
const (
	Plain ListingKind = iota
	// Retweet has the original's id in Other.
	Retweet
	// ReplyToOther is a reply to another author, listed in its own author's source. Other is the
	// author replied to. It reaches only timelines that follow both, and its author's home
	// timeline.
	ReplyToOther
)

// DecodeRow returns the tweet of a row of the Tweets table. The value must be
// aligned for any type, as the start of an allocation is.
func DecodeRow(key, value []byte) (id uint64, t Tweet) {
	return binary.BigEndian.Uint64(key), viewTweet(value)
}

func viewHeader(row []byte) *Header { return &arena.View[Header](row)[0] }

func viewTweet(row []byte) (t Tweet) {
	t.view(row)
	return t
}

func (t *Tweet) view(row []byte) {
	t.Header = viewHeader(row)
	body, sourceBytes := row[arena.SizeOf[Header]():], 4*int(t.sourceCount)
	t.Sources, t.Text = arena.View[uint32](body[:sourceBytes]), body[sourceBytes:]
}

// ListingIn returns the tweet's listing for a group source if group is true, and otherwise for its
// author's source.
func (h *Header) ListingIn(group bool, id uint64) Listing {
	l := Listing{ID: id, Author: h.Author, Flags: h.Flags, HasGeneratedID: h.HasGeneratedID()}
	switch {
	case h.RetweetOf != 0:
		l.Kind, l.Other = Retweet, h.RetweetOf
	case h.IsReply && !group && h.ReplyAuthor != h.Author:
		l.Kind, l.Other = ReplyToOther, h.ReplyAuthor
	}
	return l
}

func (t Tweet) wasPostedWith(text []byte) bool {
	if t.isEdited() {
		return t.postedTextDigest == DigestText(text)
	}
	return string(t.Text) == string(text)
}

// PostedDigest returns the digest of the text that the tweet was posted with, before any edit.
func (t Tweet) PostedDigest() uint64 {
	if t.isEdited() {
		return t.postedTextDigest
	}
	return DigestText(t.Text)
}

// DigestText returns the digest that identifies a retried post after its tweet was edited.
func DigestText(text []byte) uint64 {
	sum := sha256.Sum256(text)
	return binary.BigEndian.Uint64(sum[:])
}
