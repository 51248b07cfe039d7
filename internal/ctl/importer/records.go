package importer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"tlcache/internal/ctl/input"
	"tlcache/internal/ctl/jsonl"
	"tlcache/internal/ctl/rawclient"
	"tlcache/internal/state/feed"
)

// maxRetweetDepth bounds the passes over retweets of retweets.
const maxRetweetDepth = 8

// ImportTweets posts a file's tweets.
func ImportTweets(conn *rawclient.Conn, rows *jsonl.TweetReader, observer Observer) (Counts, error) {
	l := recordLoader{loader: loader{conn: conn, observer: observer}, isExcluded: rows.IsExcluded}
	return l.loadAll(rows.Read)
}

type recordLoader struct {
	loader
	deferred []jsonl.Row // retweets whose originals the server did not have yet
	key      *targetKey  // the key of the most recent row that has one

	// isExcluded reports whether the file marks a tweet as deleted or restricted. It is nil for an export.
	isExcluded func(id uint64) bool
}

func loadRecords(conn *rawclient.Conn, read func() (jsonl.Row, error), observer Observer) (Counts, error) {
	l := recordLoader{loader: loader{conn: conn, observer: observer}}
	return l.loadAll(read)
}

func (l *recordLoader) loadAll(read func() (jsonl.Row, error)) (Counts, error) {
	_, err := runPipeline(&l.loader, source[jsonl.Row]{read: read, getSize: getRowBytes, batchRows: batchRows}, l.loadBatch)
	if err == nil {
		err = l.loadDeferredRetweets()
	}
	return l.counts, err
}

func getRowBytes(row *jsonl.Row) int {
	size := len(row.Key) + len(row.Name) + len(row.Text)
	for _, source := range row.Sources {
		size += len(source)
	}
	if row.Original != nil {
		size += getRowBytes(row.Original)
	}
	return size
}

func (l *recordLoader) loadBatch(rows []jsonl.Row) error {
	rows, err := l.selectRowsToSend(rows)
	if err != nil {
		return err
	}
	return l.sendRows(rows, func(row *jsonl.Row, added int, err error) error {
		switch code := getRowErrorCode(err); {
		case err == nil:
			l.counts.Loaded++
			l.counts.New += added
		case code == "DELETED", code == "PRIVATE" && row.Op == feed.OpPush: // such an entry was never visible
			l.counts.Deleted++
		case code == "NOTFOUND":
			l.deferred = append(l.deferred, *row)
		default:
			return l.handleErrorReply(row.Line, err)
		}
		return nil
	})
}

// sendRows pipelines the commands of rows, and passes each result to done. It keeps
// reading after an error reply, because the server has also run the later commands.
func (l *recordLoader) sendRows(rows []jsonl.Row, done func(row *jsonl.Row, added int, err error) error) error {
	for i := range rows {
		if rows[i].Hidden { // before the post, so that the tweet is never visible
			l.commands.StartCommand("TWEET.HIDE").AddUint(rows[i].ID).EndCommand()
		}
		addCommand(&l.commands, &rows[i].Record)
	}
	var failure error
	sent, idsToUnhide := l.flush(), map[uint64]bool{}
	for i := range rows {
		row := &rows[i]
		if row.Hidden {
			changed, err := l.conn.ReadInt()
			if err != nil {
				failure = cmp.Or(failure, fmt.Errorf("stopped at line %d: %w", row.Line, err))
			} else if changed == 1 {
				idsToUnhide[row.ID] = true
			}
			if isConnectionError(err) {
				return failure
			}
		}
		added, err := readReply(l.conn, row.Op)
		if row.Hidden && err == nil {
			delete(idsToUnhide, row.ID)
		}
		if failure = cmp.Or(failure, done(row, added, err)); isConnectionError(err) {
			return failure
		}
	}
	if err := <-sent; err != nil {
		return cmp.Or(failure, err)
	}
	if err := l.unhideTweets(idsToUnhide); err != nil {
		return errors.Join(failure, fmt.Errorf("the tweets %v are left hidden: %w", slices.Sorted(maps.Keys(idsToUnhide)), err))
	}
	return failure
}

// isConnectionError reports whether an error leaves a connection unusable.
func isConnectionError(err error) bool {
	_, isReply := errors.AsType[rawclient.ReplyError](err)
	return err != nil && !isReply
}

// unhideTweets reverts the TWEET.HIDE of rejected rows, whose ids may belong to other tweets.
func (l *recordLoader) unhideTweets(ids map[uint64]bool) error {
	if len(ids) == 0 {
		return nil
	}
	l.commands.StartCommand("TWEET.UNHIDE")
	for id := range ids {
		l.commands.AddUint(id)
	}
	l.commands.EndCommand()
	if err := l.conn.SendBatch(&l.commands); err != nil {
		return err
	}
	_, err := l.conn.ReadInt()
	return err
}

// loadDeferredRetweets retries l.deferred after the file's tweets are loaded. A retweet's
// embedded copy of its original is only a fallback, because it may be truncated.
func (l *recordLoader) loadDeferredRetweets() error {
	slices.SortStableFunc(l.deferred, func(a, b jsonl.Row) int { return cmp.Compare(a.ID, b.ID) })
	if err := l.retryDeferred(); err != nil {
		return err
	}
	var originals []jsonl.Row
	for _, row := range l.deferred {
		if row.Original != nil && !l.isExcluded(row.RetweetOf) {
			originals = append(originals, *row.Original)
			originals[len(originals)-1].Line = row.Line
		}
	}
	for rows := range slices.Chunk(originals, batchRows) {
		if err := l.sendRows(rows, func(row *jsonl.Row, _ int, err error) error {
			if err != nil && getRowErrorCode(err) == "" {
				return l.handleErrorReply(row.Line, err)
			}
			return nil // a rejection is reported for the retweet's row
		}); err != nil {
			return err
		}
	}
	for range maxRetweetDepth {
		before := len(l.deferred)
		if err := l.retryDeferred(); err != nil {
			return err
		} else if len(l.deferred) == before {
			break
		}
	}
	slices.SortFunc(l.deferred, func(a, b jsonl.Row) int { return cmp.Compare(a.Line, b.Line) })
	for _, row := range l.deferred {
		reason := "is neither in the file nor on the server"
		if l.isExcluded != nil && l.isExcluded(row.RetweetOf) {
			reason = "the file marks as deleted or not public"
		}
		l.rejectRow(&input.RowError{Line: row.Line, Cause: fmt.Errorf("it retweets %d, which %s", row.RetweetOf, reason)})
	}
	return nil
}

func (l *recordLoader) retryDeferred() error {
	deferred := l.deferred
	l.deferred = nil
	for rows := range slices.Chunk(deferred, batchRows) {
		if err := l.loadBatch(rows); err != nil {
			return err
		}
		l.observer.Progress(l.counts)
	}
	return nil
}
