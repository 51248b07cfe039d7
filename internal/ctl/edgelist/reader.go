// Package edgelist reads "A follows B" rows from edge lists, CSV and TSV as
// people save them.
//
// The [Layout] is detected once, from the start of the file. An ambiguous file is rejected and
// a row that does not match the layout is reported, because a wrong layout would load a
// plausible but false graph. Error messages quote the file's text, so they are safe to show on
// a terminal.
package edgelist

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"tlcache/internal/ctl/input"
)

// Edge is one follow.
type Edge struct {
	Line     int // first line of the row, 1-based
	Follower uint64
	Author   uint64 // the followee, unless Group is set
	Group    string
}

// Reader reads edges from a stream, in bounded memory.
type Reader struct {
	text   *text
	rows   splitter
	layout Layout

	tableOption   string // Options.Table
	inactiveCount atomic.Int64
}

// Options override what NewReader detects. The zero value detects everything.
type Options struct {
	Columns Columns
	Where   []Condition
	Table   string // the table to read from a pg_dump script
}

// NewReader detects the layout from the start of r, which may be gzipped, UTF-8, or UTF-16
// with a byte-order mark.
func NewReader(r io.Reader, options Options) (*Reader, error) {
	text, err := openText(r)
	if err != nil {
		return nil, err
	}
	start, atEOF := text.peekWindow()
	if isSQLDump(start) {
		reader := &Reader{text: text}
		if err := reader.openDump(options); err != nil {
			return nil, err
		}
		return reader, nil
	} else if options.Table != "" {
		return nil, errors.New("--table applies only to a pg_dump script, which this is not")
	}
	layout, err := detectLayout(start, atEOF, options)
	if err != nil {
		return nil, cmp.Or(text.getReadError(), err)
	}
	return &Reader{text: text, layout: layout, rows: splitter{separator: layout.separator}}, nil
}

// Layout returns the detected layout.
func (r *Reader) Layout() Layout { return r.layout }

// InactiveCount is the number of rows skipped so far because they are not active
// follows. It may be called concurrently with Read.
func (r *Reader) InactiveCount() int { return int(r.inactiveCount.Load()) }

// Read returns the next edge, an *input.RowError, or io.EOF after the last row. Any other
// error is final.
func (r *Reader) Read() (Edge, error) {
	for {
		window, atEOF := r.text.peekWindow()
		if atEOF && len(window) == 0 {
			if r.layout.table != "" {
				return Edge{}, fmt.Errorf("the dump is truncated: table %q does not end with %s", r.layout.table, endOfCopy)
			}
			return Edge{}, io.EOF
		}
		row, ok := r.rows.readRow(window, atEOF)
		if !ok {
			return Edge{}, r.skipUnterminatedRow()
		}
		r.text.discard(row.size)
		if r.layout.table != "" {
			if string(row.text) == endOfCopy {
				return Edge{}, r.finishDump()
			} else if row.size == len(row.text) {
				continue // the dump is truncated, possibly inside an id
			}
		}
		if row.isBlank() || r.layout.isPreamble(row) {
			continue
		}

		edge, err := r.layout.parseEdge(row)
		if err == nil {
			if err = r.layout.applyFilters(row); err == nil {
				return edge, nil
			}
		} else if isRepeat, headerErr := r.layout.checkLaterHeader(row); headerErr != nil {
			return Edge{}, headerErr
		} else if isRepeat {
			continue
		}
		if errors.Is(err, errInactive) {
			r.inactiveCount.Add(1)
		} else if !errors.Is(err, errComment) {
			return Edge{}, &input.RowError{Line: row.line, Cause: err}
		}
	}
}

// skipUnterminatedRow skips a row that does not end within the window, and returns its error.
func (r *Reader) skipUnterminatedRow() error {
	line := r.rows.advanceLine()
	if err := r.text.discardLine(); err != nil {
		return fmt.Errorf("line %d: %w", line, err)
	}
	return &input.RowError{Line: line, Cause: fmt.Errorf("the row is longer than %d KiB", windowBytes>>10)}
}
