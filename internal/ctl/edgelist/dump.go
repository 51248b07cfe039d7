package edgelist

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"tlcache/internal/ctl/input"
)

// endOfCopy is the line that ends a table's rows in a pg_dump script.
const endOfCopy = `\.`

var (
	copyStatement = regexp.MustCompile(`(?i)^COPY\s+([^(]+?)\s*(?:\((.*)\))?\s+FROM\s+stdin;\s*$`)
	// followsTable matches the names of the tables that are read without --table.
	followsTable = regexp.MustCompile(`(?i)^((users?|accounts?)_?)?follow(s|ers?|ings?)?(_?relation(ship)?s?)?$`)
)

// isSQLDump reports whether a file that begins with start is an SQL script.
func isSQLDump(start []byte) bool {
	for _, prefix := range []string{"COPY ", "copy ", "-- PostgreSQL database dump", "-- MySQL dump", "INSERT INTO ", "CREATE TABLE "} {
		for rest, isValid := start, true; isValid; _, rest, isValid = bytes.Cut(rest, []byte("\n")) {
			if !bytes.HasPrefix(rest, []byte(prefix)) {
				continue
			}
			if line, _, _ := cutLine(rest, true); !strings.EqualFold(prefix, "COPY ") || copyStatement.Match(line) {
				return true
			}
		}
	}
	return false
}

// A dumpTable is the COPY statement that precedes a table's rows.
type dumpTable struct {
	line    int
	name    string
	columns [][]byte
}

// openDump advances to the rows of the follows table and sets r.layout from its COPY statement.
func (r *Reader) openDump(options Options) error {
	table, skipped, err := r.findTable(options.Table)
	switch {
	case errors.Is(err, io.EOF) && len(skipped) == 0:
		return errors.New("this SQL script has no COPY statement: export the follows table as CSV, or run pg_dump without --inserts")
	case errors.Is(err, io.EOF):
		return fmt.Errorf("the dump has no table named %q: choose one of %q with --table", cmp.Or(options.Table, "follows"), skipped)
	case err != nil:
		return err
	}
	l := Layout{separator: '\t', requested: options.Columns, conditions: options.Where, table: table.name, headerLine: table.line, width: len(table.columns)}
	var ok bool
	if l.requested.isByNumber() {
		l.columns, ok = columnIndexes{l.requested.numbers[0] - 1, l.requested.numbers[1] - 1}, true
		l.width = max(l.width, l.columns.maxIndex()+1)
	} else {
		l.columns, ok = l.parseHeader(row{fields: table.columns})
	}
	if !ok {
		return fmt.Errorf("line %d: the columns %q of table %q do not identify the follower and the followee: %s", table.line, table.columns, table.name, columnsHint)
	}
	l.filters, err = l.buildFilters(table.columns, nil)
	r.layout, r.rows.separator, r.rows.isCopyFormat, r.tableOption = l, '\t', true, options.Table
	return err
}

// findTable consumes lines through the next COPY statement for the table name,
// or for a followsTable if name is empty. It also returns the names of the tables it skipped.
func (r *Reader) findTable(name string) (table dumpTable, skipped []string, err error) {
	for inRows := false; ; {
		window, atEOF := r.text.peekWindow()
		if atEOF && len(window) == 0 {
			return dumpTable{}, skipped, io.EOF
		}
		table, isMatch := dumpTable{line: r.rows.advanceLine()}, false
		if line, _, _ := cutLine(window, atEOF); inRows {
			inRows = string(line) != endOfCopy
		} else if match := copyStatement.FindSubmatch(line); match != nil {
			table.name = strings.ReplaceAll(string(match[1]), `"`, "")
			for column := range bytes.SplitSeq(match[2], []byte(",")) {
				table.columns = append(table.columns, bytes.Clone(bytes.Trim(column, `" `)))
			}
			unqualified := table.name[strings.LastIndexByte(table.name, '.')+1:]
			isMatch = strings.EqualFold(name, table.name) || strings.EqualFold(name, unqualified) || name == "" && followsTable.MatchString(unqualified)
			if inRows = true; !isMatch {
				skipped = append(skipped, table.name)
			}
		}
		if err := r.text.discardLine(); err != nil {
			return dumpTable{}, nil, fmt.Errorf("line %d: %w", table.line, err)
		}
		if isMatch {
			return table, skipped, nil
		}
	}
}

// finishDump reads the rest of the dump, and returns io.EOF unless another table also matches.
func (r *Reader) finishDump() error {
	table, _, err := r.findTable(r.tableOption)
	if err != nil {
		return err
	}
	return fmt.Errorf("line %d: table %s may also hold follows, and only %q was read: choose one table with --table",
		table.line, input.Quote([]byte(table.name)), r.layout.table)
}
