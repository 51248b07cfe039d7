package archive

import (
	"strconv"
	"unicode/utf8"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

// Keys and tweet text are arbitrary bytes, but CQL text must be UTF-8. Other values are
// stored as Go string literals.

// encodeText encodes tweet text for its column, and reports whether the result is a Go
// string literal.
func encodeText(text []byte) (encoded string, quoted bool) {
	if utf8.Valid(text) {
		return string(text), false
	}
	return strconv.Quote(string(text)), true
}

func decodeText(encoded string, quoted bool) (string, error) {
	if quoted {
		return strconv.Unquote(encoded)
	}
	return encoded, nil
}

// EncodeName encodes a key or source for its column. It also quotes an empty name, which
// cannot be a partition key, and a name that starts with a quote, which would be
// ambiguous.
func EncodeName(name []byte) string {
	if len(name) > 0 && name[0] != '"' && utf8.Valid(name) {
		return string(name)
	}
	return strconv.Quote(string(name))
}

// bindIf returns value if isPresent. Otherwise it leaves the column unset, because a null
// would write a tombstone.
func bindIf[T any](value T, isPresent bool) any {
	if isPresent {
		return value
	}
	return gocql.UnsetValue
}
