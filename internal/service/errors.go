package service

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"tlcache/internal/cluster"
	"tlcache/internal/cluster/router"
	"tlcache/internal/engine"
	"tlcache/internal/state/bloom"
	"tlcache/internal/state/feed"
	"tlcache/internal/state/keyspace"
	"tlcache/internal/state/snapshot"
	"tlcache/internal/state/tweets"
	"tlcache/timelinecache"
)

// An Error is the text that a client receives: an upper-case code, a space and a message.
// docs/commands.md lists the codes.
type Error string

func (e Error) Error() string { return string(e) }

// Split returns the error's code and message.
func (e Error) Split() (code, message string) {
	code, message, _ = strings.Cut(string(e), " ")
	return code, message
}

// Invalidf returns the error of an invalid request.
func Invalidf(format string, a ...any) error { return Error(fmt.Sprintf("ERR "+format, a...)) }

const errClusterDown = Error("CLUSTERDOWN the cluster has no quorum or no writer; nothing was changed")

// clientErrors maps the errors of lower layers to what clients receive.
var clientErrors = []struct {
	cause error
	reply Error
}{
	{keyspace.ErrWrongKind, "WRONGTYPE Operation against a key holding the wrong kind of value"},
	{tweets.ErrDeleted, "DELETED that tweet is deleted, and its id cannot be used again"},
	{tweets.ErrUserDeleted, "DELETED that user is deleted"},
	{tweets.ErrConflict, "CONFLICT a different post has that id"},
	{tweets.ErrTokenConflict, "CONFLICT a different post used that token within the last day"},
	{tweets.ErrRetweetConflict, "CONFLICT that user has already retweeted that tweet, with other sources or flags"},
	{tweets.ErrEditRetweet, "ERR a retweet has no text to edit"},
	{tweets.ErrNotFound, "NOTFOUND no such tweet"},
	{tweets.ErrPrivate, "PRIVATE that tweet was not posted to its author's followers, so it cannot be retweeted"},
	{snapshot.ErrStalled, Error("ERR " + snapshot.ErrStalled.Error())},
	{feed.ErrScanTimeout, timeoutPrefix + "; retry"},
	{engine.ErrFollower, errClusterDown},
	{engine.ErrAppendTimeout, errClusterDown},
	{cluster.ErrUnavailable, errClusterDown},
	{router.ErrOutcomeUnknown, "UNKNOWN the cluster did not confirm this write, which may or may not have happened"},
	{engine.ErrTooLarge, "OOM the request needs more memory at once than --maxmemory allows; send it in parts"},
	{engine.ErrOutOfMemory, "OOM command not allowed while memory that cannot be evicted fills --maxmemory"},
}

// ToError returns what a client receives for err. An error that the request did not cause,
// and that has no code of its own, has the code INTERNAL.
func ToError(err error) Error {
	if reply, ok := errors.AsType[Error](err); ok {
		return reply
	}
	if timeout, ok := errors.AsType[*feed.TimeoutError](err); ok {
		return formatPageTimeout(timeout)
	}
	for _, known := range clientErrors {
		if errors.Is(err, known.cause) {
			return known.reply
		}
	}
	if bloom.IsRequestError(err) {
		return Error("ERR " + err.Error())
	}
	return Error("INTERNAL " + err.Error())
}

const timeoutPrefix = "TIMEOUT the read exceeded its time limit"

// formatPageTimeout returns the error that names the options with which to repeat a page request.
// Their COUNT ends the next page at the last entry that this read has found.
func formatPageTimeout(timeout *feed.TimeoutError) Error {
	text := timeoutPrefix + "; continue with" + formatBound(timeout.FromFirstMatch())
	if timeout.MatchCount > 0 {
		text += fmt.Sprint(" COUNT ", min(timeout.MatchCount, MaxPageRows))
	}
	return Error(text)
}

// formatCountTimeout returns the error that gives a partial count, and the bound of the rest.
func formatCountTimeout(timeout *feed.TimeoutError) Error {
	return Error(fmt.Sprintf("%s after counting %d; continue with%s", timeoutPrefix, timeout.MatchCount, formatBound(timeout.Rest)))
}

// formatBound returns a space and the exclusive bound at which span starts. It returns "" for a span
// that starts at the largest id, which needs none.
func formatBound(span timelinecache.Span) string {
	switch {
	case span.OldestFirst:
		return fmt.Sprint(" MINID ", span.Min-1)
	case span.Max == math.MaxUint64:
		return ""
	default:
		return fmt.Sprint(" MAXID ", span.Max+1)
	}
}

// Quote formats a client's value for an error message: truncated, and with no control bytes.
func Quote(value []byte) string {
	const maxBytes = 64
	if len(value) > maxBytes {
		return strconv.Quote(string(value[:maxBytes])) + "..."
	}
	return strconv.Quote(string(value))
}
