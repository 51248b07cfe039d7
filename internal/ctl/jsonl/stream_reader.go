package jsonl

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"tlcache/internal/ctl/input"
)

// prefixBytes is the lookahead that identifies a file or a top-level value.
const prefixBytes = 512

var (
	// streamStart matches an array, an indented object or a file of an X account archive.
	streamStart = regexp.MustCompile(`^\s*(\[|\{[ \t]*[\r\n]|window\.YTD\.)`)
	// archiveAssignment precedes the array in each file of an X account archive.
	archiveAssignment = regexp.MustCompile(`^window\.YTD\.(\w+)\.part\d+\s*=`)

	errRowTooLong = fmt.Errorf("a value is longer than %d MiB", maxRowBytes>>20)
)

// streamReader is the rowReader for a sequence of JSON arrays, indented objects
// or X archive files. A row is an array element or a top-level object, and only
// one row is in memory at a time. A syntax error is final, because the start of
// the next row is then unknown.
type streamReader struct {
	source       countingReader
	decoder      jsontext.Decoder
	archiveTypes []string // accepted values of TYPE in window.YTD.TYPE.partN
	inArray      bool
	isArchive    bool
}

func (s *streamReader) readRow() (row []byte, line int, err error) {
	s.source.rowBytes = 0
	for !s.inArray || s.decoder.PeekKind() == ']' {
		if s.inArray {
			if _, err := s.decoder.ReadToken(); err != nil {
				return nil, 0, s.wrapError(err)
			}
			s.source.unread(s.decoder.UnreadBuffer())
		}
		if err := s.startValue(); err != nil {
			return nil, 0, err
		}
		if !s.inArray {
			break
		}
	}
	if row, err = s.decoder.ReadValue(); err != nil {
		return nil, 0, s.wrapError(err)
	}
	line = 1 + s.source.lineFeeds - countLineFeeds(s.decoder.UnreadBuffer()) - countLineFeeds(row)
	if !s.inArray {
		s.source.unread(s.decoder.UnreadBuffer())
	}
	return row, line, nil
}

// startValue points the decoder at the next top-level value, and enters it if
// it is an array. It returns io.EOF if there is none.
func (s *streamReader) startValue() error {
	var buffer [prefixBytes]byte
	for {
		n, err := io.ReadFull(&s.source, buffer[:])
		if n == 0 && errors.Is(err, io.EOF) {
			return io.EOF
		} else if n == 0 {
			return wrapReadError(1+s.source.lineFeeds, err)
		}
		rest := bytes.TrimLeft(buffer[:n], " \t\r\n;"+byteOrderMark)
		if match := archiveAssignment.FindSubmatch(rest); match != nil {
			if !slices.Contains(s.archiveTypes, string(match[1])) {
				return fmt.Errorf("line %d: this file of the X archive holds %s, which may not be public tweets: import tweets.js",
					1+s.source.lineFeeds-countLineFeeds(rest), input.Quote(match[1]))
			}
			rest, s.isArchive = rest[len(match[0]):], true
		}
		if s.source.unread(rest); len(rest) < n {
			continue // refill buffer, which may have ended inside an assignment
		}
		s.decoder.Reset(&s.source, decodeOptions...)
		if s.inArray = rest[0] == '['; s.inArray {
			if _, err := s.decoder.ReadToken(); err != nil {
				return s.wrapError(err)
			}
		}
		return nil
	}
}

func (s *streamReader) wrapError(err error) error {
	unread := s.decoder.UnreadBuffer()
	syntaxErr, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok || errors.Is(err, io.ErrUnexpectedEOF) {
		return wrapReadError(1+s.source.lineFeeds, stripJSONPointer(err))
	}
	offset := min(max(syntaxErr.ByteOffset-s.decoder.InputOffset(), 0), int64(len(unread)))
	return fmt.Errorf("line %d: invalid JSON, so the rest of the file cannot be read: %w",
		1+s.source.lineFeeds-countLineFeeds(unread[offset:]), stripJSONPointer(err))
}

func countLineFeeds(text []byte) int { return bytes.Count(text, []byte("\n")) }

// countingReader counts the line feeds it has returned, limits the size of a
// row, and supports pushback.
type countingReader struct {
	reader    io.Reader
	pending   []byte // pushed back, and returned before more of reader
	err       error  // sticky error from reader
	lineFeeds int
	rowBytes  int // bytes read from reader for the current row
}

func (c *countingReader) Read(p []byte) (n int, err error) {
	switch {
	case len(c.pending) > 0:
		n = copy(p, c.pending)
		c.pending = c.pending[n:]
	case c.rowBytes > maxRowBytes:
		return 0, errRowTooLong
	case c.err != nil:
		return 0, c.err
	default:
		n, c.err = c.reader.Read(p)
		c.rowBytes += n
	}
	c.lineFeeds += countLineFeeds(p[:n])
	return n, nil
}

func (c *countingReader) unread(text []byte) {
	c.pending = slices.Concat(text, c.pending)
	c.lineFeeds -= countLineFeeds(text)
}
