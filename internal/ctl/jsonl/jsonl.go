// Package jsonl writes and reads exports, and reads the tweet files of other programs.
// Error messages escape the file's text, so they are safe to print on a terminal.
//
// An export is JSON Lines: an "export" line, a line for each record, and an "end"
// line. The record.Export of a record's type defines the members of its line.
package jsonl

import (
	"tlcache/internal/state"
	"tlcache/internal/state/record"
)

// exportVersion changes when an older tlctl would misread an export.
const exportVersion = 2

// A Row is the record parsed from one row of a file.
type Row struct {
	record.Record
	Line int // starting at 1

	// Only a TweetReader sets the remaining fields.
	Hidden, Deleted bool
	// Original is the retweeted tweet, if the line holds a copy of it.
	Original *Row
}

const endLineType = "end"

// headerExport describes an export's first line, which also has a "version" member.
var headerExport = state.GetRecordType(state.OpSetCap).Export
