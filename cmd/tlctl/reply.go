package main

import (
	"fmt"
	"strconv"
	"strings"
)

// replyFields holds the values of a decoded reply by name. A missing field reads as the zero
// value.
type replyFields map[string]any

// parseFields converts a map reply, which RESP2 encodes as an array of alternating names and
// values.
func parseFields(reply any) replyFields {
	items, all := toList(reply), replyFields{}
	for i := 0; i+1 < len(items); i += 2 {
		all[toString(items[i])] = items[i+1]
	}
	return all
}

func (f replyFields) getString(name string) string    { return toString(f[name]) }
func (f replyFields) getInt(name string) int64        { return toInt(f[name]) }
func (f replyFields) getStrings(name string) []string { return toStrings(f[name]) }

func (f replyFields) getFloat(name string) float64 {
	n, _ := strconv.ParseFloat(f.getString(name), 64)
	return n
}

// getSubfields parses an INFO value such as calls=3,usec=20.
func (f replyFields) getSubfields(name string) replyFields {
	inner := replyFields{}
	for pair := range strings.SplitSeq(f.getString(name), ",") {
		name, value, _ := strings.Cut(pair, "=")
		inner[name] = value
	}
	return inner
}

func toList(reply any) []any {
	items, _ := reply.([]any)
	return items
}

func toString(reply any) string {
	if reply == nil {
		return ""
	}
	return fmt.Sprint(reply)
}

// toOptionalString is like toString, but returns nil for a null reply.
func toOptionalString(reply any) *string {
	if reply == nil {
		return nil
	}
	return new(toString(reply))
}

func toStrings(reply any) []string {
	all := []string{}
	for _, item := range toList(reply) {
		all = append(all, toString(item))
	}
	return all
}

func toInt(reply any) int64 {
	n, _ := strconv.ParseInt(toString(reply), 10, 64)
	return n
}
