package model

import (
	"math"
	"path"
	"slices"
)

// scanMembers replies like SSCAN, but always with one sorted page: compare it with the
// sorted union of a server's pages. Patterns use path.Match, which agrees with Redis
// for members that contain no slash.
func scanMembers(members []string, a *args) any {
	a.readNumber(0, 0)
	for option := range a.readOptions() {
		switch option {
		case "MATCH":
			pattern := a.readArgument()
			members = slices.DeleteFunc(members, func(member string) bool {
				matched, err := path.Match(pattern, member)
				return !matched || err != nil
			})
		case "COUNT":
			a.readNumber(1, math.MaxInt64)
		default:
			a.hasError = true
		}
	}
	slices.Sort(members)
	return a.replyIfValid([]any{"0", toBulkArray(members)})
}
