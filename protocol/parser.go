package protocol

import (
	"bytes"
	"errors"
	"fmt"
)

// Limits on one request.
const (
	MaxRequestBytes = 64 << 20 // on the wire, framing included
	MaxArguments    = 1 << 20  // including the command name
	MaxInlineBytes  = 64 << 10 // of an inline line, without its line ending
)

// MaxBatch is the maximum number of requests that one [Parser.Parse] call returns.
const MaxBatch = 256

const (
	// maxBatchArguments ends a batch early, so that many requests with many arguments
	// need no larger Parser.args than one such request.
	maxBatchArguments = 2048
	// maxRetainedBytes is the maximum size of a slice that a Parser reuses.
	maxRetainedBytes = 128 << 10

	sliceHeaderBytes = 24
	maxLengthBytes   = len("-9223372036854775808\r\n")
)

// ErrHTTP reports a request whose first argument is POST or Host:. A web page can
// make a browser send such a request with commands in its body.
var ErrHTTP = errors.New("HTTP request on the RESP port")

// Error reports a malformed or oversized frame. The stream cannot be parsed past
// it.
type Error string

// Error returns the message with Redis's prefix, which clients match on.
func (e Error) Error() string { return "Protocol error: " + string(e) }

const (
	errArrayLength      Error = "invalid multibulk length"
	errBulkLength       Error = "invalid bulk length"
	errBulkEnd          Error = "expected CRLF after a bulk string"
	errUnbalancedQuotes Error = "unbalanced quotes in request"
)

// A Request is a command's name followed by its arguments. It is never empty.
type Request [][]byte

// A Parser splits a byte stream into requests: RESP arrays of bulk strings, or
// inline commands. The zero value is ready to use.
//
// An incomplete request allocates no memory. The parser records only how many
// bytes it has validated, resumes from there, and collects the arguments in a
// second pass once the request is complete. Parsing therefore takes linear time
// however the input is split.
type Parser struct {
	// RequestLimitBytes, if positive, lowers MaxRequestBytes.
	RequestLimitBytes int

	batch      []Request
	args       [][]byte // backs the requests in batch
	inlineArgs []byte   // backs the arguments of inline commands

	validatedBytes int // prefix of the incomplete request that is known to be valid
	remainingArgs  int // arguments after that prefix, if the request is an array
}

// Parse returns up to MaxBatch complete requests from the start of buf, and the
// number of bytes n that it consumed, including empty requests. The next call's
// buf must begin with the bytes of buf[n:], at any address. An empty batch means
// that more input is needed.
//
// The requests are valid until the next call, and while buf is unchanged. An error
// is returned only with an empty batch, after every request that precedes the
// invalid frame has been returned.
func (p *Parser) Parse(buf []byte) (batch []Request, n int, err error) {
	p.resetTables()
	for n < len(buf) && len(p.batch) < MaxBatch && len(p.args) < maxBatchArguments {
		first := len(p.args)
		var size int
		if buf[n] == '*' {
			size, err = p.parseArray(buf[n:])
		} else {
			size, err = p.parseInline(buf[n:])
		}
		if size == 0 {
			break
		}
		if last := len(p.args); last > first {
			if isHTTP(p.args[first]) {
				err = ErrHTTP
				break
			}
			p.batch = append(p.batch, p.args[first:last:last])
		}
		n += size
	}
	if len(p.batch) > 0 {
		return p.batch, n, nil
	}
	p.resetTables()
	return nil, n, err
}

// HeldBytes estimates the memory used by the last batch, excluding the input.
func (p *Parser) HeldBytes() int {
	return (len(p.batch)+len(p.args))*sliceHeaderBytes + len(p.inlineArgs)
}

// resetTables empties batch, args and inlineArgs, and releases them if they have
// grown past maxRetainedBytes.
func (p *Parser) resetTables() {
	if cap(p.args)*sliceHeaderBytes > maxRetainedBytes || cap(p.inlineArgs) > maxRetainedBytes {
		p.batch, p.args, p.inlineArgs = nil, nil, nil
	}
	p.batch, p.args, p.inlineArgs = p.batch[:0], p.args[:0], p.inlineArgs[:0]
}

func (p *Parser) requestLimit() int {
	if p.RequestLimitBytes > 0 {
		return min(p.RequestLimitBytes, MaxRequestBytes)
	}
	return MaxRequestBytes
}

// parseArray appends the arguments of the array at the start of buf to p.args. It
// returns the array's size, or 0 if the array is incomplete or malformed.
func (p *Parser) parseArray(buf []byte) (int, error) {
	count, start := parseLength(buf, 1)
	switch {
	case start == incomplete:
		return 0, nil
	case start == malformed:
		return 0, errArrayLength
	case count > MaxArguments:
		return 0, Error(fmt.Sprintf("%s: the limit is %d arguments", string(errArrayLength), MaxArguments))
	case count <= 0:
		return start, nil
	}
	if p.validatedBytes > 0 {
		if size, err := p.parseBulks(buf, p.validatedBytes, p.remainingArgs, false); size == 0 {
			return 0, err
		}
	}
	return p.parseBulks(buf, start, int(count), true)
}

// parseBulks validates count bulk strings from buf[offset] and returns their end
// offset. If collect is set, it appends them to p.args. If buf ends first, it
// records where to resume and returns 0.
func (p *Parser) parseBulks(buf []byte, offset, count int, collect bool) (int, error) {
	limit, args := p.requestLimit(), p.args
	for ; count > 0 && offset < len(buf); count-- {
		if buf[offset] != '$' {
			return 0, Error(fmt.Sprintf("expected '$', got %+q", buf[offset]))
		}
		size, start := parseShortLength(buf[offset:])
		if start > 0 {
			start += offset
		} else if size, start = parseLength(buf, offset+1); start == incomplete {
			break
		} else if start == malformed || size < 0 {
			return 0, errBulkLength
		}
		if size > int64(limit-start-2) {
			return 0, newTooLargeError(limit)
		}
		end := start + int(size)
		if end+2 > len(buf) {
			break
		}
		if string(buf[end:end+2]) != "\r\n" {
			return 0, errBulkEnd
		}
		if collect {
			args = append(args, buf[start:end:end])
		}
		offset = end + 2
	}
	if count == 0 {
		p.args, p.validatedBytes = args, 0
		return offset, nil
	}
	if len(buf) >= limit {
		return 0, newTooLargeError(limit)
	}
	p.validatedBytes, p.remainingArgs = offset, count
	return 0, nil
}

func newTooLargeError(limit int) error {
	return Error(fmt.Sprintf("%s: the limit is %d bytes a request", string(errBulkLength), limit))
}

// Sentinel values that parseLength returns instead of an offset.
const (
	incomplete = 0
	malformed  = -1
)

// parseLength parses the integer and CRLF at buf[offset], and returns the integer
// and the offset after the CRLF.
func parseLength(buf []byte, offset int) (n int64, next int) {
	if n, size := parseShortLength(buf[offset-1:]); size > 0 {
		return n, offset - 1 + size
	}
	line := buf[offset:min(len(buf), offset+maxLengthBytes)]
	end := bytes.IndexByte(line, '\n')
	if end < 0 && len(line) < maxLengthBytes {
		return 0, incomplete
	}
	if end < 1 || line[end-1] != '\r' {
		return 0, malformed
	}
	n, ok := ParseInt(line[:end-1])
	if !ok {
		return 0, malformed
	}
	return n, offset + end + 1
}

// parseShortLength is the fast path for a header of one or two digits, the common case.
// size is 0 for any other input. It is small enough to be inlined.
func parseShortLength(b []byte) (n int64, size int) {
	if len(b) > 4 {
		tens, ones := b[1]-'0', b[2]-'0'
		if tens < 10 && string(b[2:4]) == "\r\n" {
			return int64(tens), 4
		}
		if tens-1 < 9 && ones < 10 && string(b[3:5]) == "\r\n" {
			return int64(tens*10 + ones), 5
		}
	}
	return 0, 0
}

func isHTTP(arg []byte) bool {
	const lower = 0x20
	if len(arg) < 4 || arg[1]|lower != 'o' {
		return false
	}
	return bytes.EqualFold(arg, []byte("post")) ||
		len(arg) > 4 && bytes.EqualFold(arg[:5], []byte("host:"))
}
