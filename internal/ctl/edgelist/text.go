package edgelist

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"tlcache/internal/ctl/input"
)

// windowBytes limits the size of one row and of the sample for layout detection.
const windowBytes = 256 << 10

// text is decoded input, read through a window that starts at the next row.
type text struct {
	input *bufio.Reader
	err   error // from the underlying reader; input may still hold buffered text
}

func openText(r io.Reader) (*text, error) {
	decoded, err := input.Decode(r)
	if err != nil {
		return nil, err
	}
	return &text{input: bufio.NewReaderSize(decoded, 4*windowBytes)}, nil
}

// peekWindow returns the unread text, which is valid until the next call. atEOF is false after
// a read error, because the last row may be truncated inside an id.
func (t *text) peekWindow() (window []byte, atEOF bool) {
	if t.err == nil {
		window, t.err = t.input.Peek(windowBytes)
	} else {
		window, _ = t.input.Peek(t.input.Buffered())
	}
	return window, t.err != nil && t.getReadError() == nil
}

// getReadError returns the error other than io.EOF that ended the input, or nil.
func (t *text) getReadError() error {
	if t.err == nil || errors.Is(t.err, io.EOF) {
		return nil
	}
	return fmt.Errorf("the input is truncated or corrupt: %w", t.err)
}

// discard advances the window by n bytes, at most its length.
func (t *text) discard(n int) { _, _ = t.input.Discard(n) }

// discardLine advances the window past a line of any length.
func (t *text) discardLine() error {
	for {
		window, atEOF := t.peekWindow()
		if _, size, ok := cutLine(window, atEOF); ok {
			t.discard(size)
			return nil
		}
		if err := t.getReadError(); err != nil {
			return err
		}
		t.discard(len(window) - 1) // the last byte may be half of a CRLF
	}
}

// cutLine returns the first line, and its size including the LF, CRLF or CR. ok is false if
// the line is unterminated and atEOF is false.
func cutLine(text []byte, atEOF bool) (line []byte, size int, ok bool) {
	for i, c := range text {
		switch {
		case c > '\r':
		case c == '\n':
			return text[:i], i + 1, true
		case bytes.HasPrefix(text[i:], []byte("\r\n")):
			return text[:i], i + 2, true
		case c == '\r' && (atEOF || i+1 < len(text)):
			return text[:i], i + 1, true
		}
	}
	return text, len(text), atEOF
}
