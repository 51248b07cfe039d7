package edgelist

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"unicode"
	"unicode/utf8"
)

// A separator divides fields.
type separator byte

// whitespace is any run of spaces and tabs. Unlike the other separators, it cannot delimit an
// empty field.
const whitespace separator = ' '

// separators are in order of preference.
var separators = []separator{'\t', ',', ';', '|', whitespace}

func (s separator) String() string {
	return map[separator]string{'\t': "tabs", ',': "commas", ';': "semicolons", '|': "bars", whitespace: "spaces"}[s]
}

func (s separator) matches(c byte) bool { return c == byte(s) || s == whitespace && c == '\t' }

// A row is a line, or several if a quoted field holds line breaks.
type row struct {
	line    int
	text    []byte   // its first line
	size    int      // bytes through the end of its last line
	fields  [][]byte // unquoted and trimmed, without empty ones at the end
	comment bool     // the fields are then those after the comment mark
	err     error    // why the fields are incomplete
}

func (r row) isBlank() bool { return len(r.fields) == 0 && r.err == nil }

var errQuote = errors.New("a quote does not close at the end of its field")

// A splitter splits text into rows. Unlike in encoding/csv, an unbalanced quote invalidates
// one line, not every line up to the next quote.
type splitter struct {
	separator separator
	lines     int // consumed so far
	fields    [][]byte

	// isCopyFormat selects PostgreSQL's COPY text format, which has no quotes or comments.
	isCopyFormat bool
}

// advanceLine increments the line count and returns it.
func (s *splitter) advanceLine() int {
	s.lines++
	return s.lines
}

// readRow returns the first row of text, which is valid until the next call. It returns false
// if the first line is unterminated and atEOF is false.
func (s *splitter) readRow(text []byte, atEOF bool) (row, bool) {
	line, lineSize, ok := cutLine(text, atEOF)
	if !ok {
		return row{}, false
	}
	r := row{line: s.advanceLine(), text: line, size: lineSize}
	if s.isCopyFormat {
		s.fields = slices.AppendSeq(s.fields[:0], bytes.SplitSeq(line, []byte("\t")))
	} else if rest, ok := cutCommentMark(line); ok {
		r.comment = true
		s.splitFields(rest)
	} else if end, ok := s.splitFields(text); !ok {
		r.err = errQuote
	} else if end > len(line) {
		s.extendRow(&r, text, end, atEOF)
	}
	r.fields = s.fields
	for len(r.fields) > 0 && len(r.fields[len(r.fields)-1]) == 0 {
		r.fields = r.fields[:len(r.fields)-1]
	}
	return r, true
}

// extendRow extends r over the lines that its quoted fields span, through text[end].
func (s *splitter) extendRow(r *row, text []byte, end int, atEOF bool) {
	size, lines := r.size, 0
	for ; size <= end && size < len(text); lines++ {
		_, n, ok := cutLine(text[size:], atEOF)
		if !ok {
			r.err = errQuote
			return
		}
		size += n
	}
	r.size = size
	s.lines += lines
}

// splitFields fills s.fields from the start of text and returns their end offset.
func (s *splitter) splitFields(text []byte) (end int, ok bool) {
	s.fields = s.fields[:0]
	for i := 0; ; i++ {
		start := s.skipPadding(text, i)
		var field []byte
		if start < len(text) && text[start] == '"' {
			if field, i, ok = cutQuoted(text, start); !ok {
				return 0, false
			}
			if next := s.skipPadding(text, i); s.separator != whitespace || isRowEnd(text, next) {
				i = next
			}
			if !s.isFieldEnd(text, i) {
				return 0, false
			}
		} else {
			for i = start; !s.isFieldEnd(text, i); {
				i++
			}
			field = text[start:i]
		}
		s.fields = append(s.fields, trimField(field))
		if isRowEnd(text, i) {
			return i, true
		}
	}
}

func (s *splitter) skipPadding(text []byte, i int) int {
	for i < len(text) && (text[i] == ' ' || text[i] == '\t' && s.separator != '\t') {
		i++
	}
	return i
}

func (s *splitter) isFieldEnd(text []byte, i int) bool {
	return isRowEnd(text, i) || s.separator.matches(text[i])
}

// isRowEnd reports whether text[i] ends the line or starts a trailing comment, which is a #
// between spaces.
func isRowEnd(text []byte, i int) bool {
	if i == len(text) || text[i] == '\n' || text[i] == '\r' {
		return true
	}
	return text[i] == '#' && i > 0 && (text[i-1] == ' ' || text[i-1] == '\t') && bytes.HasPrefix(text[i:], []byte("# "))
}

// cutQuoted returns the field whose opening quote is text[start], and where it ends.
func cutQuoted(text []byte, start int) (field []byte, end int, ok bool) {
	for end = start + 1; ; end++ {
		i := bytes.IndexByte(text[end:], '"')
		if i < 0 {
			return nil, 0, false
		}
		if end += i + 1; end == len(text) || text[end] != '"' {
			break
		}
	}
	field = text[start+1 : end-1]
	if bytes.IndexByte(field, '"') >= 0 {
		field = bytes.ReplaceAll(field, []byte(`""`), []byte(`"`))
	}
	return field, end, true
}

// trimField removes white space and format characters, such as a byte-order mark.
func trimField(field []byte) []byte {
	isPlain := func(c byte) bool { return c > ' ' && c < utf8.RuneSelf }
	if len(field) == 0 || isPlain(field[0]) && isPlain(field[len(field)-1]) {
		return field
	}
	return bytes.TrimFunc(field, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) })
}

var (
	// Excel names its separator in a line such as "sep=;".
	commentMark = regexp.MustCompile(`^"?(#+|%+|//|sep=)`)
	// A spreadsheet error value, such as #N/A or #####, starts like a comment.
	errorCell = regexp.MustCompile(`^"?#(N/A|[A-Z/0]+[!?]|##+"?[,;\t]"?[\d#])`)
)

// cutCommentMark returns a line without its comment mark, if it has one.
func cutCommentMark(line []byte) (rest []byte, ok bool) {
	if line = trimField(line); len(line) == 0 || isDigit(line[0]) || len(line) > 1 && line[0] == '"' && isDigit(line[1]) {
		return line, false // fast path that avoids the regular expression
	}
	if mark := commentMark.Find(line); mark != nil && !errorCell.Match(line) {
		return line[len(mark):], true
	}
	return line, false
}
