package edgelist

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"tlcache/internal/ctl/input"
)

// This file detects errors that appear only across a sample of rows.

// checkIsTable returns the file-level cause, if any, of a sample without a valid row.
func (c *candidate) checkIsTable(start []byte, atEOF bool) error {
	switch {
	case bytes.IndexByte(start, 0) >= 0:
		return errors.New("this is not text: save it as CSV in UTF-8, uncompressed or with gzip")
	case slices.ContainsFunc(c.rows, func(r row) bool { return !r.comment && !c.isPreamble(r) }):
		return nil
	case atEOF:
		return errors.New("there are no rows")
	default:
		return fmt.Errorf("there are no rows in the first %d KiB", windowBytes>>10)
	}
}

// checkRowNumbers rejects a file without a header that may be a table of (row id,
// follower, followee), which would otherwise be parsed as follows with a weight.
// In such a table the row ids are unique and mostly sorted, though deletions leave
// gaps, and the (follower, followee) pairs are unique.
func (c *candidate) checkRowNumbers() error {
	const minRows = 3
	if c.headerLine > 0 || c.requested.isByNumber() || c.width < 3 {
		return nil
	}
	rowIDs, pairs := map[uint64]bool{}, map[string]bool{}
	var first row
	var previousID uint64
	var ascendingCount, timestampCount, duplicatePairCount int
	for _, r := range c.rows {
		if r.comment || c.isPreamble(r) || len(r.fields) < 3 {
			continue
		}
		rowID, idErr := input.ParseID(r.fields[0])
		follower, followerErr := input.ParseID(r.fields[1])
		followee, group, followeeErr := parseSource(r.fields[2])
		if cmp.Or(idErr, followerErr, followeeErr) != nil {
			continue
		}
		if rowIDs[rowID] {
			return nil
		}
		if len(rowIDs) == 0 {
			first = r
		} else if rowID > previousID {
			ascendingCount++
		}
		pair := fmt.Sprint(follower, " ", followee, " ", group)
		if pairs[pair] {
			duplicatePairCount++
		}
		if follower < 1e8 && isUnixTime(followee) {
			timestampCount++
		}
		rowIDs[rowID], pairs[pair], previousID = true, true, rowID
	}
	// Updates move a few rows of a table, so one step in ten may be out of order.
	stepCount := len(rowIDs) - 1
	isSorted := min(ascendingCount, stepCount-ascendingCount) <= stepCount/10
	if len(rowIDs) < minRows || !isSorted || duplicatePairCount > len(rowIDs)/2 || timestampCount == len(rowIDs) {
		return nil
	}
	return fmt.Errorf("line %d: in %s and the rows below it, the first column is unique and sorted like row numbers: %s, such as 2,3 or 1,2",
		first.line, input.Quote(first.text), columnsHint)
}

// isUnixTime reports whether n is a time from 1995 to 2039 in seconds or milliseconds.
func isUnixTime(n uint64) bool { return 8e8 <= n && n < 22e8 || 8e11 <= n && n < 22e11 }

// checkRounding rejects long ids that a spreadsheet has rounded. One id with trailing zeros
// may be chance, so it requires several, and no exact long id.
func (c *candidate) checkRounding() error {
	const minRoundedIDs = 3
	rounded := map[uint64]bool{}
	line := 0
	for _, edge := range c.edges {
		for _, id := range []uint64{edge.Follower, edge.Author} {
			digits := fmt.Append(nil, id)
			if len(digits) < exactDigits+2 {
				continue
			}
			if len(bytes.TrimRight(digits, "0")) > exactDigits {
				return nil
			}
			rounded[id], line = true, cmp.Or(line, edge.Line)
		}
	}
	if len(rounded) < minRoundedIDs {
		return nil
	}
	return fmt.Errorf("line %d: every long id has only zeros after digit %d, as when a spreadsheet rounds them: "+
		"export the columns as text", line, exactDigits)
}
