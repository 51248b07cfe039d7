package service

import (
	"bytes"
	"math"

	"tlcache/internal/state/graph"
	"tlcache/protocol"
)

// MaxKeyBytes limits keys, sources and tokens.
const MaxKeyBytes = 512

// An OptionalID is an id that may be absent, since 0 is a valid id.
type OptionalID struct {
	ID    uint64
	IsSet bool
}

// SomeID returns an OptionalID that is set to id.
func SomeID(id uint64) OptionalID { return OptionalID{id, true} }

// The functions below validate the values that all transports share. An error calls the
// value name.

// ParseNumber parses a decimal number from least to most.
func ParseNumber(name string, text []byte, least, most uint64) (uint64, error) {
	n, ok := protocol.ParseUint(text)
	if !ok || n < least || n > most {
		return 0, Invalidf("%s must be a whole number from %d to %d, not %s", name, least, most, Quote(text))
	}
	return n, nil
}

// ParseID parses the id of a tweet or a user.
func ParseID(name string, text []byte) (uint64, error) {
	return ParseNumber(name, text, 0, math.MaxUint64)
}

// ParseFlags parses an entry's flag bits.
func ParseFlags(name string, text []byte) (uint32, error) {
	flags, err := ParseNumber(name, text, 0, math.MaxUint32)
	return uint32(flags), err
}

// CheckLength returns an error if value is longer than maxBytes.
func CheckLength(name string, value []byte, maxBytes int) error {
	if len(value) > maxBytes {
		return Invalidf("%s must be at most %d bytes, not %d", name, maxBytes, len(value))
	}
	return nil
}

// ParseSource returns the canonical name of a source, which for an author has no leading
// zeros. Every source that a Session is given must be canonical.
func ParseSource(name []byte) ([]byte, error) {
	if err := CheckLength("source", name, MaxKeyBytes); err != nil {
		return nil, err
	}
	if graph.IsGroup(name) {
		return name, nil
	}
	if _, ok := protocol.ParseUint(name); !ok {
		return nil, Invalidf("source must be an author's id or a name with a colon, such as group:go, not %s", Quote(name))
	}
	return name[len(name)-max(len(bytes.TrimLeft(name, "0")), 1):], nil
}

func newExclusiveOptionsError(first, second string) error {
	return Invalidf("syntax error: %s and %s cannot be combined", first, second)
}
