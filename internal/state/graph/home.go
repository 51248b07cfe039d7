package graph

import (
	"bytes"
	"strconv"

	"tlcache/protocol"
)

const homePrefix = "home:"

// AppendHomeKey appends the key of user's home timeline to dst.
func AppendHomeKey(dst []byte, user uint64) []byte {
	return strconv.AppendUint(append(dst, homePrefix...), user, 10)
}

// ParseHomeKey returns the user whose home timeline has key.
func ParseHomeKey(key []byte) (user uint64, ok bool) {
	if digits, isHome := bytes.CutPrefix(key, []byte(homePrefix)); isHome {
		return ParseAuthor(digits)
	}
	return 0, false
}

// ParseAuthor returns the author whose source has name: an id without leading zeros.
func ParseAuthor(name []byte) (author uint64, ok bool) {
	author, ok = protocol.ParseUint(name)
	return author, ok && (name[0] != '0' || len(name) == 1)
}
