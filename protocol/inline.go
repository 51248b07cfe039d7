package protocol

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"strings"
)

// parseInline appends the arguments of the first line of buf to p.args. It returns
// the line's size, or 0 if the line is incomplete or malformed.
func (p *Parser) parseInline(buf []byte) (int, error) {
	line, _, complete := bytes.Cut(buf[p.validatedBytes:], []byte("\n"))
	end := p.validatedBytes + len(line)
	line = bytes.TrimSuffix(buf[:end], []byte("\r"))
	if limit := min(MaxInlineBytes, p.requestLimit()); len(line) > limit {
		return 0, Error(fmt.Sprintf("too big inline request: the limit is %d bytes", limit))
	}
	if !complete {
		p.validatedBytes = end
		return 0, nil
	}
	p.validatedBytes = 0
	for len(line) > 0 {
		if isSpace(line[0]) {
			line = line[1:]
			continue
		}
		start := len(p.inlineArgs)
		var ok bool
		if p.inlineArgs, line, ok = appendInlineArg(p.inlineArgs, line); !ok {
			return 0, errUnbalancedQuotes
		}
		p.args = append(p.args, p.inlineArgs[start:len(p.inlineArgs):len(p.inlineArgs)])
	}
	return end + 1, nil
}

// appendInlineArg appends the first argument of line to dst. As in Redis, a quote may
// open in the middle of an argument but must close at its end.
func appendInlineArg(dst, line []byte) (arg, rest []byte, ok bool) {
	if dst == nil {
		dst = []byte{} // an empty argument must not be nil
	}
	for i, c := range line {
		switch c {
		case ' ', '\t', '\r':
			return append(dst, line[:i]...), line[i:], true
		case '"', '\'':
			return appendQuoted(append(dst, line[:i]...), line[i+1:], c)
		}
	}
	return append(dst, line...), nil, true
}

// appendQuoted appends the unescaped bytes of line, up to the closing quote, to
// dst.
func appendQuoted(dst, line []byte, quote byte) (arg, rest []byte, ok bool) {
	for len(line) > 0 {
		c, size := line[0], 1
		if c == quote {
			return dst, line[1:], len(line) == 1 || isSpace(line[1])
		}
		if c == '\\' && len(line) > 1 && (quote == '"' || line[1] == quote) {
			c, size = unescape(line)
		}
		dst, line = append(dst, c), line[size:]
	}
	return dst, nil, false
}

// unescape decodes the backslash sequence at the start of b.
func unescape(b []byte) (c byte, size int) {
	if b[1] == 'x' && len(b) >= 4 {
		var decoded [1]byte
		if _, err := hex.Decode(decoded[:], b[2:4]); err == nil {
			return decoded[0], 4
		}
	}
	if i := strings.IndexByte("nrtba", b[1]); i >= 0 {
		return "\n\r\t\b\a"[i], 2
	}
	return b[1], 2
}

func isSpace(c byte) bool { return c == ' ' || '\t' <= c && c <= '\r' }
