package jsonl

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"

	"tlcache/internal/ctl/input"
)

const (
	// sampleRows is the number of rows that NewTweetReader validates.
	sampleRows = 200
	// At most one in 16 exact ids of at least minLongID equals its float64 rounding.
	minLongID     = 1e17
	minRoundedIDs = 3
)

var (
	errIsExport = errors.New("this is an export, and loading only its tweets would expose hidden ones: load it with tlctl import FILE")
	errRounded  = errors.New("the ids are numbers that JavaScript or a spreadsheet has rounded: save them again as strings")
)

// A TweetReader streams tweets from JSON Lines, a JSON array or an X account archive.
type TweetReader struct {
	rows   rowReader
	parser tweetParser
	sample []readResult // rows that NewTweetReader has read ahead

	longIDCount, roundedIDCount int // among ids that are JSON numbers
	textRetweetCount            int
}

type readResult struct {
	row Row
	err error
}

// NewTweetReader validates the first sampleRows rows of r, which may be gzipped,
// UTF-8, or UTF-16 with a byte-order mark. Unless defaultAuthor is nil, it is the
// author of the tweets that name none.
func NewTweetReader(r io.Reader, defaultAuthor *uint64) (*TweetReader, error) {
	text, err := openText(r)
	if err != nil {
		return nil, err
	}
	prefix, err := text.Peek(prefixBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, wrapReadError(1, err)
	}
	t := &TweetReader{rows: &lineReader{text: text}, parser: tweetParser{defaultAuthor: defaultAuthor, excludedIDs: map[uint64]struct{}{}}}
	if streamStart.Match(prefix) {
		t.rows = &streamReader{source: countingReader{reader: text}, archiveTypes: []string{"tweets", "tweet"}}
	}
	isTweetFile := false
	for range sampleRows {
		row, err := t.readTweet()
		if errors.Is(err, errIsExport) {
			return nil, err
		}
		t.sample = append(t.sample, readResult{row, err})
		isTweetFile = isTweetFile || err == nil
		if _, isBadRow := errors.AsType[*input.RowError](err); err != nil && !isBadRow {
			break
		}
	}
	// Public tweets may follow a full sample of restricted ones.
	isTweetFile = isTweetFile || len(t.parser.excludedIDs) == sampleRows
	switch firstErr := t.sample[0].err; {
	case errors.Is(firstErr, io.EOF):
		return nil, errors.New("the file has no tweets")
	case !isTweetFile:
		return nil, fmt.Errorf("no tweet can be read: %s", firstErr.Error())
	case t.longIDCount >= minRoundedIDs && t.roundedIDCount == t.longIDCount:
		return nil, errRounded
	}
	return t, nil
}

// Read returns the next tweet, an *input.RowError, or io.EOF after the last row.
// Any other error is final.
func (t *TweetReader) Read() (Row, error) {
	if len(t.sample) == 0 {
		return t.readTweet()
	}
	first := t.sample[0]
	t.sample = t.sample[1:]
	return first.row, first.err
}

// IsExcluded reports whether a row read so far marks the tweet as deleted or
// restricted. A retweet's copy of such a tweet must not be loaded.
func (t *TweetReader) IsExcluded(id uint64) bool {
	_, ok := t.parser.excludedIDs[id]
	return ok
}

// TextRetweetCount is the number of retweets read from an X archive. The archive
// omits the original's id, so each is returned as a tweet with the text "RT @...".
func (t *TweetReader) TextRetweetCount() int { return t.textRetweetCount }

// IsArchive reports whether the input is from an X account archive.
func (t *TweetReader) IsArchive() bool {
	stream, ok := t.rows.(*streamReader)
	return ok && stream.isArchive
}

func (t *TweetReader) readTweet() (Row, error) {
	text, line, err := t.rows.readRow()
	if err != nil {
		return Row{}, err
	}
	p := &t.parser
	members := p.parseRow(text)
	if len(members) == 1 && string(members[0].name) == "tweet" && members[0].isObject() { // an X archive's wrapper
		members = p.parseObject(members[0])
	}
	fields := p.collectTweetFields(members)
	if fields.selected[attrID] == nil {
		if string(members.get("type").text()) == headerExport.Line {
			return Row{}, errIsExport
		} else if members.get("data").isPresent() {
			p.failf(`the tweet has no id, and "data" suggests a page of API results: convert the file with twarc2 flatten`)
		}
	}
	row := p.parseTweet(&fields, false)
	if p.err != nil {
		return Row{}, &input.RowError{Line: line, Cause: p.err}
	}
	if id := fields.selected[attrID]; t.longIDCount < sampleRows && row.ID >= minLongID && id.isNumber() {
		if t.longIDCount++; strconv.FormatFloat(float64(row.ID), 'f', -1, 64) == string(id.raw) {
			t.roundedIDCount++
		}
	}
	if t.IsArchive() && bytes.HasPrefix(row.Text, []byte(retweetPrefix)) {
		t.textRetweetCount++
	}
	row.Line = line
	return row, nil
}
