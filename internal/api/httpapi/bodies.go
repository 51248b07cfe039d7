package httpapi

import (
	"unicode/utf8"

	"tlcache/internal/service"
)

// The types in this file are the bodies of successful responses, as openapi.json describes them.
// Ids are strings, since JavaScript rounds large numbers. They borrow from a service result.

type pageBody[Row any] struct {
	Entries []Row `json:"entries"`
}

type entryRow struct {
	ID        uint64  `json:"id,string"`
	Author    uint64  `json:"author,string"`
	Flags     uint32  `json:"flags"`
	RetweetOf *uint64 `json:"retweet_of,string"`
}

type detailedRow struct {
	entryRow
	OriginalAuthor *uint64 `json:"original_author,string"`
	ReplyTo        *uint64 `json:"reply_to,string"`
	content
	Likes   int  `json:"likes"`
	IsLiked bool `json:"liked"`
}

type content struct {
	Text *string `json:"content"`
	// Base64 has the exact bytes of a text that is not UTF-8, which a Redis client may post.
	Base64 []byte `json:"content_base64,omitzero"`
}

type tweetBody struct {
	ID     uint64 `json:"id,string"`
	Author uint64 `json:"author,string"`
	content
	Flags         uint32   `json:"flags"`
	Sources       []string `json:"sources"`
	Created       int64    `json:"created"`
	RetweetOf     *uint64  `json:"retweet_of,string"`
	ReplyTo       *uint64  `json:"reply_to,string"`
	IsHidden      bool     `json:"hidden"`
	Likes         int      `json:"likes"`
	Retweets      int      `json:"retweets"`
	IsLiked       bool     `json:"liked"`
	ViewerRetweet *uint64  `json:"viewer_retweet,string"`
}

type postedBody struct {
	ID uint64 `json:"id,string"`
}

type deletedBody struct {
	IsDeleted bool `json:"deleted"`
}

func newEntryRow(e *service.Entry) entryRow {
	row := entryRow{ID: e.ID, Author: e.Author, Flags: e.Flags}
	if e.RetweetOf != 0 {
		row.RetweetOf = &e.RetweetOf
	}
	return row
}

func newDetailedRow(e *service.Entry, d *service.Details) detailedRow {
	row := detailedRow{
		entryRow: newEntryRow(e), OriginalAuthor: toNullable(&d.OriginalAuthor), ReplyTo: toNullable(&d.ReplyTo),
		Likes: d.Likes, IsLiked: d.IsLiked,
	}
	if d.HasTweet {
		row.content, d.Text = newContent(d.Text), nil // only one copy is retained
	}
	return row
}

func newContent(text []byte) content {
	c := content{Text: new(string(text))}
	if !utf8.Valid(text) {
		c.Base64 = text
	}
	return c
}

func newTweetBody(t *service.Tweet) *tweetBody {
	body := &tweetBody{
		ID: t.ID, Author: t.Author, content: newContent(t.Text), Flags: t.Flags, Created: t.Created,
		RetweetOf: toNullable(&t.RetweetOf), ReplyTo: toNullable(&t.ReplyTo), IsHidden: t.IsHidden,
		Likes: t.Likes, Retweets: t.Retweets, IsLiked: t.IsLiked, ViewerRetweet: toNullable(&t.ViewerRetweet),
	}
	for _, source := range t.Sources {
		body.Sources = append(body.Sources, string(source))
	}
	return body
}

func toNullable(id *service.OptionalID) *uint64 {
	if id.IsSet {
		return &id.ID
	}
	return nil
}
