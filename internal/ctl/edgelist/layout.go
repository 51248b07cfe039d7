package edgelist

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"tlcache/internal/ctl/input"
)

const columnsHint = "choose the columns with --columns FOLLOWER,FOLLOWEE"

// Layout describes how a file's rows are parsed into edges.
type Layout struct {
	separator separator
	requested Columns
	columns   columnIndexes

	conditions []Condition
	filters    []filter
	table      string // the table being read, if the file is a pg_dump script

	// width is the number of fields in the header or, without one, in most rows.
	width        int
	headerLine   int   // 0 without a header; every line above it is a title
	titleLines   []int // the titles of a file without a header
	headerFields [][]byte
}

// String describes the layout, so that the user can verify it.
func (l Layout) String() string {
	var s strings.Builder
	fmt.Fprintf(&s, "column %d follows column %d, separated by %s", l.columns.follower+1, l.columns.followee+1, l.separator)
	for _, line := range l.titleLines {
		fmt.Fprintf(&s, "; line %d is a title", line)
	}
	if l.table != "" {
		fmt.Fprintf(&s, "; line %d starts table %q", l.headerLine, l.table)
	} else if l.headerLine > 0 {
		fmt.Fprintf(&s, "; line %d is the header", l.headerLine)
	}
	for _, f := range l.filters {
		if f.kind != filterKeyword {
			fmt.Fprintf(&s, "; column %d selects the active follows", f.index+1)
		}
	}
	return s.String()
}

func (l *Layout) isPreamble(r row) bool {
	return r.line <= l.headerLine || slices.Contains(l.titleLines, r.line)
}

// parseHeader reports whether r is a header, and returns the indexes of the two columns.
func (l *Layout) parseHeader(r row) (columnIndexes, bool) {
	// A comment with more words than the rows have fields is prose.
	if r.err != nil || r.comment && len(r.fields) > l.width {
		return columnIndexes{}, false
	}
	if l.requested.isByName() {
		return l.requested.findInHeader(r.fields)
	}
	if slices.ContainsFunc(r.fields, input.IsDigits) {
		return columnIndexes{}, false
	}
	columns, ok := recognizeHeader(r.fields)
	// With a whitespace separator, a word that is not a column name shifts the later indexes.
	if ok && l.separator == whitespace && columns.maxIndex() > 1 && (r.comment || isSentence(r.fields)) {
		return columnIndexes{}, false
	}
	return columns, ok
}

var (
	columnName   = regexp.MustCompile(`^[\pL_:][^:]*(:[A-Z_]+.*)?$`)
	idColumnName = regexp.MustCompile(`(^|[_. ])(id|ID|Id)$|\p{Ll}I[dD]$`)
)

// hasColumnNames reports whether r has a name, and not an id or a group, in both selected columns.
func (l *Layout) hasColumnNames(r row) bool {
	return !r.comment && r.err == nil && len(r.fields) > l.columns.maxIndex() && !slices.ContainsFunc(r.fields, input.IsDigits) &&
		columnName.Match(r.fields[l.columns.follower]) && columnName.Match(r.fields[l.columns.followee])
}

// checkLaterHeader examines a row below the header that is not an edge. Concatenated
// files repeat the header, which is harmless. A different header is an error,
// because the rows below it would be parsed with the wrong layout.
func (l *Layout) checkLaterHeader(r row) (isRepeat bool, err error) {
	if l.table != "" {
		return false, nil
	}
	if slices.EqualFunc(r.fields, l.headerFields, bytes.EqualFold) {
		return true, nil
	}
	columns, isHeader := l.parseHeader(r)
	if !isHeader {
		if r.comment || len(r.fields) < 2 || slices.ContainsFunc(r.fields, input.IsDigits) || !slices.ContainsFunc(r.fields, idColumnName.Match) {
			return false, nil
		}
		return false, fmt.Errorf("line %d: %s looks like the header of another table: import each table as a separate file", r.line, input.Quote(r.text))
	}
	expected := l.columns
	if l.requested.isByNumber() {
		expected, _ = recognizeHeader(l.headerFields)
	}
	filters, err := l.buildFilters(r.fields, nil)
	hasSameFilters := err == nil && slices.EqualFunc(dropKeywordFilters(filters), dropKeywordFilters(l.filters),
		func(a, b filter) bool { return a.kind == b.kind && a.index == b.index })
	if !hasSameFilters || columns != expected && expected != (columnIndexes{}) {
		return false, fmt.Errorf("line %d: the header %s moves the columns: import the rest as a separate file", r.line, input.Quote(r.text))
	}
	return true, nil
}

func dropKeywordFilters(filters []filter) []filter {
	return slices.DeleteFunc(slices.Clone(filters), func(f filter) bool { return f.kind == filterKeyword })
}

var errComment = errors.New("the row is a comment")

// parseEdge parses a row, and returns errComment for a comment.
func (l *Layout) parseEdge(r row) (Edge, error) {
	if !r.comment {
		return l.parseFields(r)
	}
	// Where the first column is free text, a row may start with a comment mark.
	if min(l.columns.follower, l.columns.followee) > 0 && l.separator != whitespace {
		if _, err := l.parseFields(r); err == nil {
			return Edge{}, errors.New("this may be a comment or a row: delete it, or the mark at its start")
		}
	}
	return Edge{}, errComment
}

func (l *Layout) parseFields(r row) (edge Edge, err error) {
	if r.err != nil {
		return Edge{}, r.err
	}
	if len(r.fields) <= l.columns.maxIndex() {
		return Edge{}, fmt.Errorf("%s has nothing in column %d", input.Quote(r.text), l.columns.maxIndex()+1)
	}
	edge.Line = r.line
	follower, followee := r.fields[l.columns.follower], r.fields[l.columns.followee]
	if edge.Follower, err = input.ParseID(follower); err != nil {
		return Edge{}, fmt.Errorf("the follower %s %w", input.Quote(follower), err)
	}
	if edge.Author, edge.Group, err = parseSource(followee); err != nil {
		return Edge{}, fmt.Errorf("the followee %s %w", input.Quote(followee), err)
	}
	if l.requested.isByNumber() {
		return edge, nil
	}
	return edge, l.checkShape(r, edge)
}

// groupedDigits matches a row whose first id has thousands separators, such as "1,234,567;89".
var groupedDigits = regexp.MustCompile(`^\d{1,3}((,\d{3})+[ \t;|]|( \d{3})+[,\t;|]) *\d`)

// checkShape rejects a row whose two fields parse but may be the wrong two.
func (l *Layout) checkShape(r row, edge Edge) error {
	fields := len(r.fields)
	switch {
	case fields > l.width && (l.headerLine > 0 || edge.Group != "" || input.IsDigits(r.fields[l.width])):
		return fmt.Errorf("%s has %d fields where %d are expected: fix it, or choose the columns by number with --columns",
			input.Quote(r.text), fields, l.width)
	case fields < l.width && l.separator == whitespace && (r.text[0] == '\t' || bytes.Contains(r.text, []byte("\t\t"))):
		return fmt.Errorf("%s has an empty field", input.Quote(r.text))
	case fields > 2 && len(r.fields[0]) <= 3 && len(r.fields[1]) == 3 && groupedDigits.Match(r.text):
		return fmt.Errorf("%s seems to have thousands separators: an id is digits alone", input.Quote(r.text))
	default:
		return nil
	}
}
