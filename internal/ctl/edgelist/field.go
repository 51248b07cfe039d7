package edgelist

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"unicode"
	"unicode/utf8"

	"tlcache/internal/ctl/input"
)

const (
	maxGroupBytes = 512
	// exactDigits is the number of significant digits that a spreadsheet keeps.
	exactDigits = 15
)

var clockTime = regexp.MustCompile(`^([\d/.-]+[T ])?\d\d?:\d\d($|[:\sZ+-])`)

func isDigit(c byte) bool { return c-'0' <= 9 }

// parseSource parses a followee: an author id or a group name.
func parseSource(field []byte) (author uint64, group string, err error) {
	switch {
	case bytes.IndexByte(field, ':') < 0:
		author, err = input.ParseID(field)
		if err != nil && len(field) > 0 && !isDigit(field[0]) {
			err = errors.New("is neither an id nor a group, whose name has a colon")
		}
		return author, "", err
	case len(field) > maxGroupBytes:
		return 0, "", fmt.Errorf("is longer than a group's %d bytes", maxGroupBytes)
	case !utf8.Valid(field):
		return 0, "", errors.New("is not UTF-8: save the file as UTF-8")
	case bytes.ContainsFunc(field, unicode.IsControl):
		return 0, "", errors.New("has a control character")
	case clockTime.Match(field) || bytes.Contains(field, []byte("://")):
		return 0, "", errors.New("looks like a time or a link, not a group")
	default:
		return 0, string(field), nil
	}
}
