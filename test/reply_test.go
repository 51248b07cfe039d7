package test

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"tlcache/internal/testutil/model"
)

// isMatch reports whether the decoded reply got matches expected.
func isMatch(expected, got any, resp3 bool) bool {
	same := func(expected, got any) bool { return isMatch(expected, got, resp3) }
	switch expected := expected.(type) {
	case model.Unspecified:
		_, failed := got.(model.Error)
		return !failed
	case model.Error:
		text, _ := got.(model.Error)
		return strings.HasPrefix(string(text), string(expected)+" ")
	case bool:
		if !resp3 {
			return got == map[bool]int{false: 0, true: 1}[expected]
		}
		return got == expected
	case []any:
		items, ok := got.([]any)
		return ok && slices.EqualFunc(expected, items, same)
	case model.Map:
		if items, ok := got.([]any); ok && !resp3 && len(items) == 2*len(expected) {
			got = pairsToMap(items)
		}
		fields, ok := got.(model.Map)
		return ok && maps.EqualFunc(expected, fields, same)
	default:
		return expected == got
	}
}

// formatDifference describes two replies that differ. For arrays it adds the first index that
// differs.
func formatDifference(expected, got any, resp3 bool) string {
	text := fmt.Sprintf(" got %s\nexpected %s", formatReply(got), formatReply(expected))
	expectedItems, _ := expected.([]any)
	gotItems, _ := got.([]any)
	for i := range min(len(expectedItems), len(gotItems)) {
		if !isMatch(expectedItems[i], gotItems[i], resp3) {
			return fmt.Sprintf("%s\nfirst at index %d:\n%s", text, i, formatDifference(expectedItems[i], gotItems[i], resp3))
		}
	}
	return text
}

func formatReply(reply any) string {
	var parts []string
	switch reply := reply.(type) {
	case string:
		return truncateText(strconv.Quote(reply))
	case model.Unspecified:
		return "?"
	case []any:
		for _, item := range reply {
			parts = append(parts, formatReply(item))
		}
	case model.Map:
		for _, name := range slices.Sorted(maps.Keys(reply)) {
			parts = append(parts, name+":"+formatReply(reply[name]))
		}
	default:
		return fmt.Sprint(reply)
	}
	return truncateText("[" + strings.Join(parts, " ") + "]")
}

func truncateText(text string) string {
	const limit = 400
	if len(text) <= limit {
		return text
	}
	return fmt.Sprintf("%s... (%d bytes)", text[:limit], len(text))
}
