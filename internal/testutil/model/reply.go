package model

import "strconv"

// A Status is a simple string reply.
type Status string

// OK is the usual Status.
const OK Status = "OK"

// An Error is an error reply. The model specifies only the error code.
type Error string

// The error codes.
const (
	ErrInvalid  Error = "ERR"
	ErrDeleted  Error = "DELETED"
	ErrConflict Error = "CONFLICT"
	ErrNotFound Error = "NOTFOUND"
	ErrPrivate  Error = "PRIVATE"
)

// A Map is a map in RESP3 and a flat array of names and values in RESP2.
type Map map[string]any

// Unspecified matches any reply except an error.
type Unspecified struct{}

func formatDecimal(id uint64) string { return strconv.FormatUint(id, 10) }

// formatIDOrNil is the reply for a retweet-of id, where 0 means none.
func formatIDOrNil(id uint64) any {
	if id == 0 {
		return nil
	}
	return formatDecimal(id)
}

func boolToInt(b bool) int {
	if b {
		return 1
	}
	return 0
}

// mapToArray returns the array reply that holds f of each item.
func mapToArray[T, R any](items []T, f func(T) R) []any {
	replies := make([]any, len(items))
	for i, item := range items {
		replies[i] = f(item)
	}
	return replies
}

func toBulkArray(items []string) []any { return mapToArray(items, func(s string) string { return s }) }
