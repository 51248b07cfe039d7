package input

import (
	"bytes"
	"errors"
	"regexp"
	"strconv"
)

var (
	scientific = regexp.MustCompile(`^\d+([.,]\d+)?[eE][-+]?\d+$`)
	punctuated = regexp.MustCompile(`^\d+([.,'’_\p{Zs}]\d+)+$`)

	// formattedID matches the lossless encodings of an id: spreadsheet text (="7" and '7), single
	// quotes, or a float that is short enough to be exact. It excludes three decimal zeros,
	// because 7.000 may mean seven thousand.
	formattedID = regexp.MustCompile(`^(?:="(\d+)"|'(\d+)'?|(\d{1,15})\.00?)$`)
)

// IsDigits reports whether a field is one or more decimal digits.
func IsDigits(field []byte) bool {
	for _, c := range field {
		if c-'0' > 9 {
			return false
		}
	}
	return len(field) > 0
}

// ParseID parses an id. The error is a predicate, such as "is empty", that the caller prefixes
// with the field.
func ParseID(field []byte) (uint64, error) {
	digits := field
	if !IsDigits(field) {
		match := formattedID.FindSubmatch(field)
		if match == nil {
			return 0, describeInvalidID(field)
		}
		digits = bytes.Join(match[1:], nil)
	}
	id, err := strconv.ParseUint(string(digits), 10, 64)
	if err != nil {
		return 0, errors.New("is above the largest id, 2^64-1")
	}
	return id, nil
}

func describeInvalidID(field []byte) error {
	switch {
	case len(field) == 0:
		return errors.New("is empty")
	case scientific.Match(field):
		return errors.New("is in scientific notation, which loses digits: export the column as text")
	case punctuated.Match(field):
		return errors.New("has a fraction or separators: an id is digits alone")
	default:
		return errors.New("is not an id, which is digits alone")
	}
}
