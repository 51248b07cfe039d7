package jsonl

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"tlcache/internal/ctl/input"
	"tlcache/internal/ctl/terminal"
)

// decodeOptions accept unpaired surrogates, which truncated tweets contain.
// parseRow validates UTF-8, and collectTweetFields detects conflicting duplicates.
var decodeOptions = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// rowParser parses one row at a time. It records the row's first error in err,
// so a caller parses every field and checks once. An object that it returns is
// valid until the next parseRow.
type rowParser struct {
	err     error
	decoder jsontext.Decoder
	buffer  bytes.Buffer
	fields  []field // backing array for the objects of the current row
}

// parseRow clears p.err, validates row as a JSON object and returns its members.
func (p *rowParser) parseRow(row []byte) object {
	p.err, p.fields = nil, p.fields[:0]
	switch {
	case string(row) == "{":
		p.failf("the object spans several lines: convert the file with jq -c")
	case row[0] != '{':
		p.failf("%s is not a JSON object", input.Quote(row))
	case !utf8.Valid(row):
		p.failf("the line is not UTF-8: save the file as UTF-8")
	default:
		return p.parseChildren(field{raw: row})
	}
	return nil
}

// parseObject returns the members of f, or nil if f is not an object.
func (p *rowParser) parseObject(f field) object {
	if !f.isObject() {
		return nil
	}
	return p.parseChildren(f)
}

// parseArray returns the elements of f, each with f's name. A present value
// that is not an array is a single element.
func (p *rowParser) parseArray(f field) []field {
	switch {
	case f.isArray():
		return p.parseChildren(f)
	case f.isPresent():
		return []field{f}
	}
	return nil
}

func (p *rowParser) parseChildren(f field) []field {
	start := len(p.fields)
	if err := p.appendChildren(f); err != nil {
		p.failf("the line is not valid JSON: %w", stripJSONPointer(err))
		return nil
	}
	return p.fields[start:len(p.fields):len(p.fields)]
}

func (p *rowParser) appendChildren(f field) error {
	// The decoder reads a bytes.Buffer in place, so its values alias f.raw.
	p.buffer = *bytes.NewBuffer(f.raw)
	d, isObject := &p.decoder, f.isObject()
	d.Reset(&p.buffer, decodeOptions...)
	if _, err := d.ReadToken(); err != nil {
		return err
	}
	for kind := d.PeekKind(); kind != '}' && kind != ']'; kind = d.PeekKind() {
		raw, err := d.ReadValue()
		if err != nil {
			return err
		}
		child := field{f.parent, f.name, raw}
		if isObject {
			child.parent, child.name = f.name, unquote(raw)
			if child.raw, err = d.ReadValue(); err != nil {
				return err
			}
		}
		p.fields = append(p.fields, child)
	}
	if _, err := d.ReadToken(); err != nil {
		return err
	}
	if rest := f.raw[d.InputOffset():]; len(rest) > 0 {
		return fmt.Errorf("%s follows the object", input.Quote(rest))
	}
	return nil
}

// stripJSONPointer reduces a syntax error to its cause, escaped for a terminal.
func stripJSONPointer(err error) error {
	syntaxErr, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case !ok || syntaxErr.Err == nil:
		return err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return io.ErrUnexpectedEOF
	}
	return errors.New(terminal.Escape(strings.ToValidUTF8(syntaxErr.Err.Error(), "\ufffd")))
}

func (p *rowParser) failf(format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf(format, args...)
	}
}

// rejectField records the error "NAME VALUE reason".
func (p *rowParser) rejectField(f field, reason any) {
	if f.isPresent() {
		p.failf("%s %s %v", terminal.Escape(f.path()), input.Quote(f.text()), reason)
	} else {
		p.failf("%s is missing", f.path())
	}
}

func (p *rowParser) parseID(f field) uint64 {
	id, err := input.ParseID(f.text())
	if err != nil {
		p.rejectField(f, err)
	}
	return id
}

func (p *rowParser) parseUint(f field, limit uint64) uint64 {
	n, err := input.ParseID(f.text())
	if err != nil || n > limit {
		p.rejectField(f, fmt.Sprint("is not an integer from 0 to ", limit))
	}
	return n
}

func (p *rowParser) parseFlags(f field) uint32 {
	if !f.isSet() && string(f.text()) != "-1" {
		return 0
	}
	return uint32(p.parseUint(f, math.MaxUint32))
}

func (p *rowParser) parseBool(f field) bool {
	if !f.isPresent() || input.IsNull(f.text()) {
		return false
	}
	value, ok := input.ParseBool(f.text())
	if !ok {
		p.rejectField(f, "is neither true nor false")
	}
	return value
}

// parseBytes returns a copy of a string, a number's digits, or {"base64": "..."} decoded.
func (p *rowParser) parseBytes(f field) []byte {
	switch {
	case f.isNumber():
		return bytes.Clone(f.raw)
	case f.isString():
		return bytes.Clone(unquote(f.raw))
	}
	encoded := p.parseObject(f).get("base64")
	data, err := base64.StdEncoding.AppendDecode([]byte{}, encoded.text())
	if !encoded.isString() || err != nil {
		p.rejectField(f, `is neither a string nor {"base64": "..."}`)
	}
	return data
}

func (p *rowParser) parseSources(f field) (sources [][]byte) {
	if f.isArray() && !f.isSet() {
		p.rejectField(f, "is empty: list at least one source, such as the author")
	}
	for _, source := range p.parseArray(f) {
		sources = append(sources, p.parseBytes(source))
	}
	return sources
}

// Each layout also accepts fractional seconds.
var timeLayouts = []string{
	time.RFC3339, time.RubyDate, time.RFC1123Z, "Mon, 02 Jan 2006 15:04:05 GMT",
	"2006-01-02T15:04:05Z0700", "2006-01-02 15:04:05Z07:00", "2006-01-02 15:04:05Z07",
	"2006-01-02 15:04:05 -0700", "2006-01-02 15:04:05 UTC",
	"2006-01-02T15:04:05", time.DateTime, "2006-01-02 15:04", time.DateOnly,
}

// parseTime returns Unix milliseconds. A time without a zone is in UTC.
func (p *rowParser) parseTime(f field) int64 {
	text := string(f.text())
	if integer, fraction, _ := strings.Cut(text, "."); input.IsDigits([]byte(integer + fraction)) {
		// The digit count gives the unit: s, ms, µs or ns, each for the years 1973 to 2286.
		for i, digitCount := range []int{10, 13, 16, 19} {
			if len(integer) == digitCount || len(integer) == digitCount-1 {
				millis, _ := strconv.ParseInt((integer + fraction + "000")[:len(integer)+3-3*i], 10, 64) // at most 13 digits
				return millis
			}
		}
	}
	for _, layout := range timeLayouts {
		if t, err := time.Parse(layout, text); err == nil && t.UnixMilli() >= 0 {
			return t.UnixMilli()
		}
	}
	p.rejectField(f, "is not an unambiguous time: write it as 2024-02-01T09:30:00Z or as Unix time")
	return 0
}
