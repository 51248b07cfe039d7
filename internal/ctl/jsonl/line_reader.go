package jsonl

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"tlcache/internal/ctl/input"
)

// maxRowBytes fits the largest hash value with every byte escaped.
const maxRowBytes = 400 << 20

const byteOrderMark = "\ufeff"

// A rowReader splits a file into rows of JSON text.
type rowReader interface {
	// readRow returns the next row and its first line number, or io.EOF. The row
	// is valid until the next call. Any error is final.
	readRow() (row []byte, line int, err error)
}

func openText(r io.Reader) (*bufio.Reader, error) {
	decoded, err := input.Decode(r)
	if err != nil {
		return nil, err
	}
	return bufio.NewReaderSize(decoded, 64<<10), nil
}

// lineReader is the rowReader for JSON Lines. A line ends in LF, CRLF or CR.
type lineReader struct {
	text      *bufio.Reader
	line      int    // number of the last line read
	buffer    []byte // text through the next LF
	remaining []byte // unread part of buffer, after a CR
}

// readRow skips blank lines, and does not validate the JSON.
func (l *lineReader) readRow() (row []byte, line int, err error) {
	for len(row) == 0 {
		if l.line++; len(l.remaining) == 0 {
			if err := l.fillBuffer(); err != nil {
				return nil, l.line, err
			}
			l.remaining = bytes.TrimRight(l.buffer, "\r\n")
		}
		row, l.remaining, _ = bytes.Cut(l.remaining, []byte("\r"))
		// Concatenated files repeat the byte-order mark.
		row = bytes.TrimSpace(bytes.TrimPrefix(row, []byte(byteOrderMark)))
	}
	return row, l.line, nil
}

func (l *lineReader) fillBuffer() error {
	for l.buffer = l.buffer[:0]; len(l.buffer) <= maxRowBytes; {
		chunk, err := l.text.ReadSlice('\n')
		l.buffer = append(l.buffer, chunk...)
		switch {
		case err == nil, errors.Is(err, io.EOF) && len(l.buffer) > 0:
			return nil
		case errors.Is(err, io.EOF):
			return err
		case !errors.Is(err, bufio.ErrBufferFull):
			return wrapReadError(l.line, err)
		}
	}
	return fmt.Errorf("line %d is longer than %d MiB", l.line, maxRowBytes>>20)
}

func wrapReadError(line int, err error) error {
	return fmt.Errorf("line %d: the input is truncated or corrupt: %w", line, err)
}
