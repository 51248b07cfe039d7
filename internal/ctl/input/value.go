package input

import "bytes"

// IsNull reports whether field is empty or is an encoding of SQL NULL or of the
// zero time, as databases and data frames export them.
func IsNull(field []byte) bool {
	switch string(field) {
	case "", `\N`, "NULL", "null", "nil", "None", "NA", "NaN", "NaT":
		return true
	}
	return bytes.HasPrefix(field, []byte("0000-00-00")) || bytes.HasPrefix(field, []byte("0001-01-01"))
}

// ParseBool parses the common encodings of a boolean, ignoring case.
func ParseBool(field []byte) (value, ok bool) {
	var buffer [32]byte
	switch string(AppendNormalized(buffer[:0], field)) {
	case "true", "t", "yes", "y":
		return true, true
	case "false", "f", "no", "n":
		return false, true
	}
	switch string(field) {
	case "1", "1.0":
		return true, true
	case "0", "0.0":
		return false, true
	}
	return false, false
}

// AppendNormalized appends name to dst in ASCII lower case, without '_', '-' and spaces.
func AppendNormalized(dst, name []byte) []byte {
	for _, c := range name {
		switch {
		case 'A' <= c && c <= 'Z':
			dst = append(dst, c+'a'-'A')
		case c != '_' && c != '-' && c != ' ':
			dst = append(dst, c)
		}
	}
	return dst
}
