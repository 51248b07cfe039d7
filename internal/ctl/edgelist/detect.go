package edgelist

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"tlcache/internal/ctl/input"
)

// sampleRows is the number of non-comment rows used to detect the layout.
const sampleRows = 200

// A candidate is the start of a file parsed with one separator.
type candidate struct {
	Layout
	rows  []row  // without the blank ones
	edges []Edge // from the rows that parse
}

// detectLayout selects the separator under which the most rows parse. atEOF reports whether
// start is the entire file.
func detectLayout(start []byte, atEOF bool, options Options) (Layout, error) {
	var best candidate
	for i, separator := range separators {
		if c := newCandidate(start, atEOF, separator, options.Columns); i == 0 || c.isBetterThan(best) {
			best = c
		}
	}
	if len(best.edges) == 0 {
		if err := best.checkIsTable(start, atEOF); err != nil {
			return Layout{}, err
		}
	}
	if best.headerLine == 0 {
		if err := best.findTitles(); err != nil {
			return Layout{}, err
		}
	}
	var err error
	best.conditions = options.Where
	best.filters, err = best.buildFilters(best.headerFields, best.rows)
	return best.Layout, cmp.Or(err, best.checkRowNumbers(), best.checkRounding())
}

func newCandidate(start []byte, atEOF bool, separator separator, requested Columns) candidate {
	c := candidate{
		Layout: Layout{separator: separator, requested: requested, columns: columnIndexes{0, 1}},
		rows:   sampleFile(start, atEOF, separator),
	}
	if requested.isByNumber() {
		c.columns = columnIndexes{requested.numbers[0] - 1, requested.numbers[1] - 1}
	}
	c.width = findModalWidth(c.rows)
	c.findHeader()
	for _, r := range c.rows {
		if edge, err := c.parseEdge(r); err == nil && !c.isPreamble(r) {
			c.edges = append(c.edges, edge)
		}
	}
	return c
}

// isBetterThan compares the counts of parsed rows. If both are zero, it prefers a header and
// then several columns, which gives more useful errors.
func (c candidate) isBetterThan(other candidate) bool {
	order := cmp.Compare(len(c.edges), len(other.edges))
	if len(c.edges) == 0 {
		order = cmp.Or(order, cmp.Compare(min(c.headerLine, 1), min(other.headerLine, 1)), cmp.Compare(min(c.width, 2), min(other.width, 2)))
	}
	return order > 0
}

func sampleFile(text []byte, atEOF bool, separator separator) []row {
	var rows []row
	s := splitter{separator: separator}
	for remaining := sampleRows; remaining > 0 && len(text) > 0; {
		r, ok := s.readRow(text, atEOF)
		if !ok {
			break
		}
		text = text[r.size:]
		if r.isBlank() {
			continue
		}
		r.fields = slices.Clone(r.fields)
		rows = append(rows, r)
		if !r.comment {
			remaining--
		}
	}
	return rows
}

// findModalWidth returns the most common field count, and the larger on a tie. Rows without an
// id count only if no row has one.
func findModalWidth(rows []row) (width int) {
	counts := map[int]int{}
	for _, r := range rows {
		if r.comment {
			continue
		}
		n := len(r.fields)
		counts[n]++
		if n > 1 && slices.ContainsFunc(r.fields, input.IsDigits) {
			counts[n] += sampleRows
		}
		if cmp.Or(cmp.Compare(counts[n], counts[width]), cmp.Compare(n, width)) > 0 {
			width = n
		}
	}
	return width
}

// findHeader selects the last header above the first valid row, because a title may use the
// same words.
func (c *candidate) findHeader() {
	for _, r := range c.rows {
		if columns, ok := c.parseHeader(r); ok || c.requested.isByNumber() && len(r.fields) >= c.width && c.hasColumnNames(r) {
			c.headerLine, c.headerFields = r.line, nil
			for _, field := range r.fields {
				c.headerFields = append(c.headerFields, bytes.Clone(field))
			}
			if !c.requested.isByNumber() {
				c.columns = columns
			}
			if !r.comment {
				c.width = len(r.fields)
			}
		} else if _, err := c.parseEdge(r); err == nil || c.headerLine > 0 && isDataRow(r) {
			return
		}
	}
}

var (
	wordPattern   = regexp.MustCompile(`[^\s,;|"]+`)
	numberPattern = regexp.MustCompile(`^[-+=$'(#]*\d[\d.eE+)']*$`)
)

// isDataRow reports whether r resembles a follow, even if it does not parse.
func isDataRow(r row) bool {
	words := wordPattern.FindAll(r.text, 2)
	if r.comment || len(words) == 0 {
		return false
	}
	return isDigit(words[0][0]) || slices.ContainsFunc(words, numberPattern.Match) || errorCell.Match(r.text) ||
		len(r.fields) > 1 && len(words) > 1 && bytes.IndexByte(bytes.TrimSuffix(words[1], []byte(":")), ':') > 0
}

// findTitles classifies every line above the data of a file without a known header.
func (c *candidate) findTitles() error {
	if c.requested.isByName() {
		return fmt.Errorf("no header above the rows names both %q and %q, once each", c.requested.names[0], c.requested.names[1])
	}
	for _, r := range c.rows {
		if _, err := c.parseEdge(r); err == nil || isDataRow(r) {
			break
		}
		text, _ := cutCommentMark(r.text)
		words := wordPattern.FindAll(text, -1)
		isProse := len(words) > 1 && len(r.fields) == 1 || c.separator == whitespace && (len(words) > c.width || isSentence(words))
		switch {
		case c.requested.isByNumber():
		case c.hasColumnOrderHint(words):
			return fmt.Errorf("line %d: %s may mean that the rows do not start with the follower, then the followee: %s", r.line, input.Quote(r.text), columnsHint)
		case !r.comment && !isProse && len(r.fields) > 1:
			return fmt.Errorf("line %d: %s is neither a follow nor a header that says who follows whom: "+
				"%s, or start the line with # if it is a title", r.line, input.Quote(r.text), columnsHint)
		}
		if isProse && !r.comment {
			c.titleLines = append(c.titleLines, r.line)
		}
	}
	return nil
}

// hasColumnOrderHint matches a title or comment that implies another column order, such as
// "columns: followee, follower" or "# time from to".
func (c *candidate) hasColumnOrderHint(words [][]byte) bool {
	columns, ok := recognizeHeader(words)
	if !ok {
		return false
	}
	if columns.followee < columns.follower {
		// In a long line, "to" and "from" are likely prose and not column names.
		return len(words) <= c.width+2 || extractKeyword(words[columns.follower]) == "follower"
	}
	return columns.maxIndex() > 1 && len(words) <= c.width && !isSentence(words)
}
