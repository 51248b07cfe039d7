// Package terminal escapes control characters in untrusted text, and formats tables by display
// width.
package terminal

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// isUnsafe reports whether r can move the cursor, start an escape sequence, reorder a line or
// be invisible. The joiners and tag characters that some scripts and emoji require are safe.
func isUnsafe(r rune) bool {
	const nonJoiner, joiner, firstTag, lastTag = '\u200c', '\u200d', '\U000e0020', '\U000e007f'
	switch {
	case r < utf8.RuneSelf:
		return unicode.IsControl(r)
	case r == nonJoiner, r == joiner, firstTag <= r && r <= lastTag:
		return false
	}
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp)
}

// Escape replaces control characters, format characters and invalid UTF-8 bytes in text with
// Go escape sequences.
func Escape(text string) string {
	var safe strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if isUnsafe(r) || r == utf8.RuneError && size == 1 {
			safe.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			safe.WriteString(text[:size])
		}
		text = text[size:]
	}
	return safe.String()
}

// EscapeJSON replaces the characters that [Escape] does with \u escapes. encoded is one line
// of JSON, and the result decodes to the same value.
func EscapeJSON(encoded []byte) []byte {
	if !bytes.ContainsFunc(encoded, isUnsafe) {
		return encoded
	}
	var safe []byte
	for _, r := range string(encoded) {
		if !isUnsafe(r) {
			safe = utf8.AppendRune(safe, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	return safe
}
