package protocol

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"slices"
)

const (
	replyBufferBytes = 64 << 10

	// maxReplyValueBytes limits one string in a reply, and maxReplyElements one aggregate.
	maxReplyValueBytes = MaxRequestBytes
	maxReplyElements   = 1 << 29

	nullBulkReply = "$-1\r\n"

	// shortReplyHeaderBytes is the size of the longest header that parseShortReplyHeader accepts.
	shortReplyHeaderBytes = len("$99\r\n")
)

// ReplyError is an error reply, such as "WRONGTYPE Operation against a key ...".
type ReplyError string

// Error returns the text of the reply.
func (e ReplyError) Error() string { return string(e) }

// A replyHeader is the first line of a RESP2 or RESP3 value.
type replyHeader struct {
	kind byte // the type byte, such as '$'
	// n is an integer's value, a string's length or an aggregate's length. It is -1 for a
	// null, and 0 for other types.
	n int
}

func (h replyHeader) isNull() bool { return h.n < 0 && h.kind != ':' }

// hasBody reports whether h.n bytes and a CRLF follow the header.
func (h replyHeader) hasBody() bool { return h.n >= 0 && (h.kind == '$' || h.kind == '=') }

// elementCount returns the number of nested values that follow the header.
func (h replyHeader) elementCount() int {
	switch h.kind {
	case '*', '~', '>':
		return max(h.n, 0)
	case '%':
		return 2 * max(h.n, 0)
	}
	return 0
}

// parseReplyHeader parses line, which ends with its CRLF. It accepts every type that a
// [Writer] encodes, and doubles.
func parseReplyHeader(line []byte) (replyHeader, error) {
	if text, ok := bytes.CutSuffix(line, []byte("\r\n")); ok && len(text) > 0 {
		kind := text[0]
		n, isValid := ParseInt(text[1:])
		switch kind {
		case '+', '-', '#', ',':
			n, isValid = 0, true
		case '_':
			n, isValid = -1, true
		case ':':
		case '$', '=':
			isValid = isValid && -1 <= n && n <= maxReplyValueBytes
		case '*', '~', '>', '%':
			isValid = isValid && -1 <= n && n <= maxReplyElements
		default:
			isValid = false
		}
		if isValid {
			return replyHeader{kind, int(n)}, nil
		}
	}
	return replyHeader{}, fmt.Errorf("invalid RESP reply %.40q", line)
}

// parseShortReplyHeader is the fast path of parseReplyHeader, for a type byte followed by
// one or two digits. It returns their value and the size of the line, or zeros for any
// other line. len(b) must be at least shortReplyHeaderBytes.
func parseShortReplyHeader(b []byte) (n, size int) {
	tens, ones := int(b[1]-'0'), int(b[2]-'0')
	if tens <= 9 && b[2] == '\r' {
		return tens, 4
	}
	if tens <= 9 && ones <= 9 && b[3] == '\r' {
		return tens*10 + ones, 5
	}
	return 0, 0
}

// CopyReply reads one complete reply from in and appends it, unchanged, to dst. An error
// reply is copied like any other. No line of the reply may be longer than in's buffer.
func CopyReply(dst []byte, in *bufio.Reader) ([]byte, error) {
	for remaining := 1; remaining > 0; remaining-- {
		line, err := in.ReadSlice('\n')
		if err != nil {
			return dst, err
		}
		dst = append(dst, line...)
		header, err := parseReplyHeader(line)
		if err != nil {
			return dst, err
		}
		remaining += header.elementCount()
		if header.hasBody() {
			start, size := len(dst), header.n+len("\r\n")
			dst = slices.Grow(dst, size)[:start+size]
			if _, err := io.ReadFull(in, dst[start:]); err != nil {
				return dst, err
			}
		}
	}
	return dst, nil
}

// ParseBulkReply returns the contents of a bulk string that CopyReply has read. It returns an
// error reply as a [ReplyError].
func ParseBulkReply(reply []byte) ([]byte, error) {
	reader := ReplyReader{source: bytes.NewReader(nil), buffer: reply, end: len(reply)}
	return reader.ReadBulk()
}

// A ReplyReader decodes replies in its own buffer, without allocating. Its methods return
// an error reply as a [ReplyError]. After any other error its position in the stream is
// undefined.
type ReplyReader struct {
	source io.Reader
	buffer []byte
	// buffer[start:end] has been read from source and not yet consumed.
	start, end int
}

// NewReplyReader returns a reader of the replies in source.
func NewReplyReader(source io.Reader) *ReplyReader {
	return &ReplyReader{source: source, buffer: make([]byte, replyBufferBytes)}
}

// ReadInt reads an integer reply.
func (r *ReplyReader) ReadInt() (int, error) { return r.readHeaderOfKind(':') }

// ReadArrayLength reads an array's header and returns its length, or -1 for a null array.
// The caller then reads each element as a reply.
func (r *ReplyReader) ReadArrayLength() (int, error) { return r.readHeaderOfKind('*') }

// ReadBulk reads a bulk string, or returns nil for a null bulk string. The result is valid
// until the next read.
func (r *ReplyReader) ReadBulk() ([]byte, error) {
	size, err := r.readHeaderOfKind('$')
	if err != nil || size < 0 {
		return nil, err
	}
	return r.readBody(size)
}

// SkipReplies discards count replies of any type, with their elements, and reports whether
// any reply or element was null. It stops after the first error reply.
func (r *ReplyReader) SkipReplies(count int) (hasNull bool, err error) {
	for ; count > 0; count-- {
		var skippedNull bool
		count, skippedNull = r.skipShortReplies(count)
		if hasNull = hasNull || skippedNull; count == 0 {
			break
		}
		header, err := r.readHeader()
		if err == nil && header.hasBody() {
			_, err = r.readBody(header.n)
		}
		if err != nil {
			return false, err
		}
		hasNull = hasNull || header.isNull()
		count += header.elementCount()
	}
	return hasNull, nil
}

// skipShortReplies is the fast path of SkipReplies. It stops at the first value that is not
// fully buffered or has no short header, and returns the number of values left to skip.
// Nearly all of the 100 values in a timeline page take this path.
func (r *ReplyReader) skipShortReplies(count int) (remaining int, hasNull bool) {
	b := r.buffer[r.start:r.end]
	for ; count > 0 && len(b) >= shortReplyHeaderBytes; count-- {
		n, size := parseShortReplyHeader(b)
		switch {
		case b[0] == '$' && size > 0:
			size += n + len("\r\n")
		case b[0] == '*':
			count += n
		case string(b[:len(nullBulkReply)]) == nullBulkReply:
			size, hasNull = len(nullBulkReply), true
		case b[0] != ':':
			size = 0
		}
		if size == 0 || size > len(b) {
			break
		}
		b = b[size:]
	}
	r.start = r.end - len(b)
	return count, hasNull
}

// readHeaderOfKind reads a header whose type must be expected ('$', '*' or ':'), and
// returns its number.
func (r *ReplyReader) readHeaderOfKind(expected byte) (int, error) {
	if b := r.buffer[r.start:r.end]; len(b) >= shortReplyHeaderBytes && b[0] == expected {
		if n, size := parseShortReplyHeader(b); size > 0 {
			r.start += size
			return n, nil
		}
	}
	header, err := r.readHeader()
	if err == nil && header.kind != expected {
		err = fmt.Errorf("got a reply of type %q, expected %q", header.kind, expected)
	}
	return header.n, err
}

func (r *ReplyReader) readHeader() (replyHeader, error) {
	line, err := r.readLine()
	if err != nil {
		return replyHeader{}, err
	}
	header, err := parseReplyHeader(line)
	if header.kind == '-' {
		err = ReplyError(line[1 : len(line)-len("\r\n")])
	}
	return header, err
}

// readLine consumes bytes up to and including the next line feed.
func (r *ReplyReader) readLine() ([]byte, error) {
	for searched := 0; ; {
		unread := r.buffer[r.start:r.end]
		if i := bytes.IndexByte(unread[searched:], '\n'); i >= 0 {
			r.start += searched + i + 1
			return unread[:searched+i+1], nil
		}
		if searched = len(unread); searched > maxReplyValueBytes {
			return nil, fmt.Errorf("reply line is longer than %d bytes", maxReplyValueBytes)
		}
		if err := r.fillBuffer(searched + 1); err != nil {
			return nil, err
		}
	}
}

// readBody consumes size bytes and the CRLF after them, and returns the size bytes.
func (r *ReplyReader) readBody(size int) ([]byte, error) {
	total := size + len("\r\n")
	if r.end-r.start < total {
		if err := r.fillBuffer(total); err != nil {
			return nil, err
		}
	}
	body := r.buffer[r.start : r.start+size]
	r.start += total
	return body, nil
}

// fillBuffer reads from source until at least minBytes are buffered and not consumed.
func (r *ReplyReader) fillBuffer(minBytes int) error {
	unread := r.buffer[r.start:r.end]
	if minBytes > len(r.buffer) {
		r.buffer = make([]byte, 2*minBytes)
	}
	r.start, r.end = 0, copy(r.buffer, unread)
	received, err := io.ReadAtLeast(r.source, r.buffer[r.end:], minBytes-r.end)
	r.end += received
	if err != nil {
		return fmt.Errorf("read reply: %w", err)
	}
	return nil
}
