// Package input provides what the import readers share: text decoding, value parsing and row
// errors.
package input

import (
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strconv"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns the text of a file that may be gzipped, and may be UTF-16 with
// a byte-order mark.
func Decode(r io.Reader) (io.Reader, error) {
	raw := bufio.NewReader(r)
	r = raw
	magic, err := raw.Peek(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if string(magic) == "\x1f\x8b" {
		if r, err = gzip.NewReader(raw); err != nil {
			return nil, fmt.Errorf("decompress: %w", err)
		}
	}
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop)), nil
}

// RowError reports an invalid row. Reading can continue after it.
type RowError struct {
	Line  int
	Cause error
}

func (e *RowError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Cause) }

func (e *RowError) Unwrap() error { return e.Cause }

// Quote truncates and quotes text so that it is safe for a terminal.
func Quote(text []byte) string {
	const limit = 60
	if len(text) > limit {
		return strconv.Quote(string(text[:limit])) + "..."
	}
	return strconv.Quote(string(text))
}
