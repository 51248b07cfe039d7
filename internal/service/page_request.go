package service

import (
	"tlcache/internal/state/feed"
	"tlcache/timelinecache"
)

// Limits of a page.
const (
	DefaultPageRows = 20
	MaxPageRows     = 1000
	MaxCollapse     = 1000
)

// A PageRequest selects a page of a timeline or a source. Start from [NewPageRequest].
type PageRequest struct {
	feed.Query
	// WithTweets indicates that the caller will call [Session.ReadDetails] for the page.
	WithTweets bool
	Viewer     OptionalID
	HasSinceID bool

	// IsIndexed selects the entries from Start to Stop among the newest, as LRANGE does,
	// instead of Query.
	IsIndexed   bool
	Start, Stop int64
}

// NewPageRequest returns a request for the newest DefaultPageRows entries.
func NewPageRequest() PageRequest {
	return PageRequest{Query: feed.Query{Span: timelinecache.FullSpan, Count: DefaultPageRows}}
}

// SetOption sets the option that docs/commands.md calls name. NORETWEETS and WITHTWEETS take
// no value. It ignores an unknown name.
func (p *PageRequest) SetOption(name string, value []byte) (err error) {
	var n uint64
	switch name {
	case "COUNT":
		n, err = ParseNumber(name, value, 1, MaxPageRows)
		p.Count = int(n)
	case "MAXID":
		n, err = ParseID(name, value)
		p.Span = p.Span.Below(n)
	case "SINCEID":
		n, err = ParseID(name, value)
		p.Span, p.HasSinceID = p.Span.Above(n), true
	case "MINID":
		n, err = ParseID(name, value)
		p.Span = p.Span.Above(n)
		p.Span.OldestFirst = true
	case "WITHFLAGS":
		p.WithFlags, err = ParseFlags(name, value)
	case "WITHOUTFLAGS":
		p.WithoutFlags, err = ParseFlags(name, value)
	case "NORETWEETS":
		p.NoRetweets = true
	case "MUTES":
		p.Mutes, err = value, CheckLength(name, value, MaxKeyBytes)
	case "COLLAPSE":
		n, err = ParseNumber(name, value, 0, MaxCollapse)
		p.Collapse = int(n)
	case "WITHTWEETS":
		p.WithTweets = true
	case "VIEWER":
		n, err = ParseID(name, value)
		p.Viewer = SomeID(n)
	}
	return err
}

// Validate checks that the options can be combined.
func (p *PageRequest) Validate() error {
	switch {
	case p.Span.OldestFirst && p.HasSinceID:
		return newExclusiveOptionsError("SINCEID", "MINID")
	case p.Viewer.IsSet && !p.WithTweets:
		return Invalidf("syntax error: VIEWER needs WITHTWEETS")
	}
	return nil
}

// dependsOnlyOnEntries reports whether the result is a function of the timeline's own entries.
func (p *PageRequest) dependsOnlyOnEntries() bool { return !p.WithTweets && p.Mutes == nil }
