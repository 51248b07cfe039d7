package service

import (
	"strconv"

	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/rows"
	"tlcache/internal/storage/sets"
	"tlcache/internal/util/glob"
)

// DefaultScanCount is the ScanRequest.Count of a request that gives none.
const DefaultScanCount = 10

// maxScanCount bounds one step. The count is a hint, so a larger one is not an error.
const maxScanCount = 100_000

// A ScanRequest is one step of an iteration. An item that exists throughout the iteration is
// listed exactly once.
type ScanRequest struct {
	Cursor  uint64 // 0 for the first step
	Count   int64
	Pattern []byte // a glob; nil matches everything
}

// A ScanResult is the items of one step.
type ScanResult struct {
	// Next is the cursor of the next step, or 0 at the end. It is below 2^53, because some
	// clients parse it as a double.
	Next  uint64
	Items [][]byte
}

func (r ScanRequest) limit() int { return int(min(r.Count, maxScanCount)) }

// A matcher applies the pattern of one step, and moves the step to a read view before that takes long.
type matcher struct {
	session         *Session
	pattern         []byte
	comparisonCount int // an upper bound
}

// comparisonsPerItem is the number of byte comparisons that cost as much as visiting one item.
const comparisonsPerItem = 512

func (m *matcher) matches(name []byte) bool {
	if m.pattern == nil {
		return true
	}
	m.comparisonCount += len(m.pattern) * (len(name) + 1)
	m.session.RequireReadViewFor(m.comparisonCount / comparisonsPerItem)
	return glob.Match(m.pattern, name)
}

// scanSet lists the names of a set's items. Its cursor encodes the key of the next item.
func scanSet[T any](s *Session, request ScanRequest, set sets.Set[T], getName func(T) []byte) ScanResult {
	return scanSetWhere(s, request, set, getName, func(T) bool { return true })
}

// scanSetWhere is scanSet for the items that isIncluded accepts.
func scanSetWhere[T any](s *Session, request ScanRequest, set sets.Set[T], getName func(T) []byte, isIncluded func(T) bool) ScanResult {
	s.RequireReadViewFor(min(request.limit(), set.Len()))
	var items []T
	var next, previous uint64
	for item := range set.Items(decodeCursor(request.Cursor)) {
		cursor := encodeCursor(arena.LoadSortKey(&item))
		if len(items) >= request.limit() && cursor != previous {
			next = cursor
			break
		}
		items, previous = append(items, item), cursor
	}
	s.items = s.items[:0]
	m := matcher{session: s, pattern: request.Pattern}
	rows.Gather(len(items), func(i int) {
		if !isIncluded(items[i]) {
			return
		}
		if name := getName(items[i]); m.matches(name) {
			s.items = append(s.items, name)
		}
	})
	return ScanResult{next, s.items}
}

// A key from exactCursors on shares its cursor with the keys that differ only in the low
// cursorShift bits. One step lists all keys that share a cursor.
const (
	exactCursors = 1 << 52
	cursorShift  = 12
)

func encodeCursor(key uint64) uint64 {
	if key < exactCursors {
		return key
	}
	return exactCursors | key>>cursorShift
}

// decodeCursor returns the smallest key that has cursor.
func decodeCursor(cursor uint64) uint64 {
	if cursor < exactCursors {
		return cursor
	}
	return min(cursor-exactCursors, exactCursors-1) << cursorShift
}

func formatID(id uint64) []byte { return strconv.AppendUint(nil, id, 10) }
