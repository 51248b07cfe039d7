package jsonl

import (
	"bytes"
	"math"

	"tlcache/internal/state/record"
	"tlcache/internal/state/tweets"
)

const retweetPrefix = "RT @"

// tweetParser converts objects to tweets.
type tweetParser struct {
	rowParser
	defaultAuthor *uint64 // for top-level tweets that have no author; may be nil

	// excludedIDs holds the tweets that the file marks as deleted or restricted.
	excludedIDs map[uint64]struct{}
}

// parseTweet converts t to a post. isEmbedded is true for a retweet's copy of its original.
func (p *tweetParser) parseTweet(t *tweetFields, isEmbedded bool) Row {
	row := Row{Record: record.Record{Op: tweets.OpPost}}
	id := p.getField(t, attrID)
	if !id.isPresent() {
		p.failf("the tweet has no id: expected id, id_str or tweet_id")
	}
	row.ID = p.parseID(id)
	hasID := p.err == nil

	author, restriction := p.getAuthor(t)
	switch {
	case author.isPresent():
		row.User = p.parseID(author)
	case p.defaultAuthor != nil && !isEmbedded:
		row.User = *p.defaultAuthor
	default:
		p.failf("the tweet has no author: expected author, author_id, user_id or user.id, or pass --author ID")
	}
	row.Flags = p.parseFlags(p.getField(t, attrFlags))
	row.Hidden = p.parseBool(p.getField(t, attrHidden))
	row.Deleted = p.parseBool(p.getField(t, attrDeleted)) || p.getField(t, attrDeletedAt).isSet()
	row.Sources = p.parseSources(p.getField(t, attrSources))
	if hasID && (restriction != nil || row.Deleted) {
		p.excludedIDs[row.ID] = struct{}{}
	}
	if restriction != nil && !row.Deleted && reachesFollowers(&row) {
		p.rejectField(*restriction, `would reach all of the author's followers, and is not known to be public: `+
			`add "sources" that omit the author, or remove the field if the tweet is public`)
	}
	p.parseCreated(t, &row)
	p.parseReferences(t, &row, isEmbedded)
	p.parseText(t, &row)
	return row
}

// getAuthor returns the member with the author's id, and the member of the tweet
// or of its author that restricts the audience, if any.
func (p *tweetParser) getAuthor(t *tweetFields) (id field, restriction *field) {
	id, restriction = p.getField(t, attrAuthor), t.tweetRestriction
	hasID := id.isPresent() && string(id.raw) != `""`
	if !hasID && t.selected[attrAuthorObject] != nil {
		id = p.getField(t, attrAuthorObject)
	}
	for _, user := range [...]*field{t.selected[attrAuthorObject], t.conflicting[attrAuthorObject]} {
		if user == nil || !user.isObject() {
			continue
		}
		nested := p.collectTweetFields(p.parseObject(*user))
		if restriction == nil {
			restriction = nested.userRestriction
		}
		if !hasID && nested.selected[attrID] != nil {
			id, hasID = p.getField(&nested, attrID), true
		}
	}
	return p.getNestedField(id, attrID), restriction
}

func (p *tweetParser) parseCreated(t *tweetFields, row *Row) {
	if f := p.getField(t, attrCreatedMillis); f.isPresent() {
		row.Created = int64(p.parseUint(f, math.MaxInt64))
	} else if f := p.getField(t, attrCreated); f.isSet() {
		row.Created = p.parseTime(f)
	} else {
		return
	}
	row.Options |= record.HasCreated
}

// parseReferences parses what the tweet replies to or retweets.
func (p *tweetParser) parseReferences(t *tweetFields, row *Row, isEmbedded bool) {
	parent, original := p.getField(t, attrReplyTo), p.getField(t, attrRetweetOf)
	for _, reference := range p.parseArray(p.getField(t, attrReferences)) {
		switch string(p.parseObject(reference).get("type").text()) {
		case "replied_to":
			parent = reference
		case "retweeted":
			original = reference
		}
	}
	if id := p.getNestedField(original, attrID); id.isSet() {
		row.RetweetOf = p.parseID(id)
		if !isEmbedded {
			row.Original = p.parseOriginal(original)
		}
		return
	}
	if reply := t.selected[attrReplyObject]; reply != nil && reply.isObject() && parent.isSet() && !parent.isObject() {
		parent = *reply
	}
	id := p.getNestedField(parent, attrID)
	if !id.isSet() {
		return
	}
	author := p.getNestedField(p.getField(t, attrReplyAuthor), attrID)
	if !author.isPresent() {
		nested := p.collectTweetFields(p.parseObject(parent))
		author, _ = p.getAuthor(&nested)
	}
	if !author.isPresent() {
		p.failf("the tweet has no author for the tweet that it replies to: expected reply_author or in_reply_to_user_id")
	}
	row.Options |= record.IsReply
	row.ReplyTo, row.ReplyAuthor = p.parseID(id), p.parseID(author)
}

// parseOriginal returns a retweet's copy of its original, or nil unless f is a
// complete tweet that may be loaded. An invalid copy does not invalidate the retweet.
func (p *tweetParser) parseOriginal(f field) *Row {
	if !f.isObject() || p.err != nil {
		return nil
	}
	t := p.collectTweetFields(p.parseObject(f))
	row := p.parseTweet(&t, true)
	if p.err != nil || row.Deleted || row.RetweetOf != 0 {
		p.err = nil
		return nil
	}
	return &row
}

func (p *tweetParser) parseText(t *tweetFields, row *Row) {
	f := p.getNestedField(p.getField(t, attrText), attrText)
	switch {
	case row.RetweetOf == 0 && !f.isPresent():
		p.failf("the tweet has no text: expected text, content or full_text")
	case row.RetweetOf == 0:
		row.Text = p.parseBytes(f)
	case !f.isSet(), bytes.HasPrefix(f.text(), []byte(retweetPrefix)):
	case row.Original != nil && bytes.Equal(p.parseBytes(f), row.Original.Text): // Pleroma repeats the original's text
	default:
		p.rejectField(f, "would be lost, since a retweet has no text of its own")
	}
}
