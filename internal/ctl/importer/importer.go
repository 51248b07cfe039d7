// Package importer loads files into a running server. A bad row does not stop an import,
// imports are idempotent, and the returned Counts are valid even with an error.
package importer

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"tlcache/internal/ctl/input"
	"tlcache/internal/ctl/rawclient"
)

// These batch limits amortize a round trip and an fsync.
const (
	batchRows  = 16384
	batchBytes = 4 << 20
)

// Counts counts the rows of an import.
type Counts struct {
	Loaded  int `json:"loaded"`  // rows that the server accepted
	New     int `json:"new"`     // of those, the ones that it did not have
	Deleted int `json:"deleted"` // rows skipped because their tweet or user is deleted
	Bad     int `json:"bad"`     // rows that could not be read or that it rejected

	Inactive int `json:"inactive,omitzero"` // follows skipped because they are pending, rejected, blocked or deleted
}

// Observer receives an import's events, on the goroutine that started the import.
type Observer interface {
	BadRow(*input.RowError)
	Progress(Counts)
}

type loader struct {
	conn     *rawclient.Conn
	commands rawclient.Batch
	observer Observer
	counts   Counts
}

// A batch is a range of consecutive rows.
type batch[T any] struct {
	rows []T
	bad  []*input.RowError
	err  error // the error or io.EOF that ended the file, if this batch is the last
}

// A source reads the rows of a file.
type source[T any] struct {
	read      func() (T, error)
	getSize   func(*T) int // returns the heap bytes that a row references
	batchRows int
	sortRows  func([]T) // if not nil, sorts a batch into load order
}

func (s source[T]) readBatch(rows []T) batch[T] {
	b := batch[T]{rows: rows[:0]}
	for size := 0; len(b.rows) < s.batchRows && len(b.bad) < batchRows && size < batchBytes && b.err == nil; {
		row, err := s.read()
		if err == nil {
			b.rows = append(b.rows, row)
			size += s.getSize(&b.rows[len(b.rows)-1])
		} else if bad, ok := errors.AsType[*input.RowError](err); ok {
			b.bad = append(b.bad, bad)
		} else {
			b.err = err
		}
	}
	if s.sortRows != nil {
		s.sortRows(b.rows)
	}
	return b
}

// runPipeline reads each batch concurrently with loading the previous one.
func runPipeline[T any](l *loader, from source[T], load func([]T) error) (Counts, error) {
	next := make(chan batch[T], 1)
	next <- from.readBatch(nil)
	for spare := []T(nil); ; {
		b := <-next
		if b.err == nil {
			go func(rows []T) { next <- from.readBatch(rows) }(spare)
		}
		for _, bad := range b.bad {
			l.rejectRow(bad)
		}
		if err := load(b.rows); err != nil {
			return l.counts, err
		}
		if errors.Is(b.err, io.EOF) {
			return l.counts, nil
		} else if b.err != nil {
			return l.counts, b.err
		}
		spare = b.rows
		l.observer.Progress(l.counts)
	}
}

// flush sends the commands asynchronously, so that the caller can read replies meanwhile.
// Error replies can be larger than their commands and fill the socket buffer.
func (l *loader) flush() <-chan error {
	sent := make(chan error, 1)
	go func() { sent <- l.conn.SendBatch(&l.commands) }()
	return sent
}

func (l *loader) rejectRow(bad *input.RowError) {
	l.counts.Bad++
	l.observer.BadRow(bad)
}

// handleErrorReply records a row-specific error reply as a bad row, and returns any other error.
func (l *loader) handleErrorReply(line int, err error) error {
	isRowError := getRowErrorCode(err) != ""
	if reply, ok := errors.AsType[rawclient.ReplyError](err); ok {
		err = fmt.Errorf("the server replied %q", string(reply)) // quoted, since it may echo the file
	}
	if !isRowError {
		return fmt.Errorf("stopped at line %d: %w", line, err)
	}
	l.rejectRow(&input.RowError{Line: line, Cause: err})
	return nil
}

// getRowErrorCode returns the error code of a row-specific error reply. It returns "" for an error
// that every row would get, such as NOAUTH or OOM.
func getRowErrorCode(err error) string {
	reply, _ := errors.AsType[rawclient.ReplyError](err)
	switch code, reason, _ := strings.Cut(string(reply), " "); code {
	case "WRONGTYPE", "CONFLICT", "DELETED", "NOTFOUND", "PRIVATE":
		return code
	case "ERR":
		if !strings.HasPrefix(reason, "unknown command") && !strings.HasPrefix(reason, "the server is stopping") {
			return code
		}
	}
	return ""
}
