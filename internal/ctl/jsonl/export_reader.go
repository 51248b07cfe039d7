package jsonl

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"tlcache/internal/ctl/input"
	"tlcache/internal/state"
	"tlcache/internal/state/record"
)

var (
	errNotExport = errors.New("this is not from tlctl export: use tlctl import tweets or tlctl import follows, or tlctl restore for a backup")
	errNoEnd     = errors.New("the export is truncated: its end line is missing")
)

// An ExportReader reads the output of a Writer, in bounded memory.
type ExportReader struct {
	// TimelineCap is the timeline cap of the exported server.
	TimelineCap uint64

	lines       lineReader
	parser      rowParser
	typesByLine map[string]*record.Type // the types that may follow the header
	hasEnded    bool                    // the end line has been read
}

// NewExportReader reads the first line of an export, which may be gzipped.
func NewExportReader(r io.Reader) (*ExportReader, error) {
	text, err := openText(r)
	if err != nil {
		return nil, err
	}
	e := &ExportReader{lines: lineReader{text: text}, typesByLine: map[string]*record.Type{}}
	for t := range state.AllRecordTypes() {
		if t.Export != nil && t.Export != headerExport {
			e.typesByLine[t.Export.Line] = t
		}
	}
	return e, e.readHeader()
}

func (e *ExportReader) readHeader() error {
	text, line, err := e.lines.readRow()
	if errors.Is(err, io.EOF) {
		return errNotExport
	} else if err != nil {
		return err
	}
	p := &e.parser
	members := p.parseRow(text)
	if string(members.get("type").text()) != headerExport.Line {
		return errNotExport
	}
	if f := members.get("version"); f.isPresent() {
		if version := p.parseUint(f, math.MaxInt64); version > exportVersion {
			return fmt.Errorf("the export has version %d, and this tlctl reads up to %d: upgrade it", version, exportVersion)
		}
	}
	var header record.Record
	if p.parseMembers(members, headerExport, &header); p.err != nil {
		return fmt.Errorf("line %d: %w", line, p.err)
	}
	e.TimelineCap = header.Count
	return nil
}

// Read returns the next row, an *input.RowError, or io.EOF after the end line.
// Any other error is final.
func (e *ExportReader) Read() (Row, error) {
	text, line, err := e.lines.readRow()
	if errors.Is(err, io.EOF) && !e.hasEnded {
		return Row{}, errNoEnd
	} else if err != nil {
		return Row{}, err
	}
	p, row := &e.parser, Row{Line: line}
	members := p.parseRow(text)
	lineType := members.get("type")
	switch t := e.typesByLine[string(lineType.text())]; {
	case p.err != nil:
	case e.hasEnded:
		return Row{}, fmt.Errorf("line %d follows the end line: import each export separately", line)
	case t != nil:
		row.Op = t.Op
		p.parseMembers(members, t.Export, &row.Record)
	case string(lineType.text()) == endLineType:
		e.hasEnded = true
		return e.Read()
	default:
		p.rejectField(lineType, "is not a valid line type here")
	}
	if p.err != nil {
		return Row{}, &input.RowError{Line: line, Cause: p.err}
	}
	return row, nil
}

// parseMembers sets the fields of r from the members of a line that export describes.
func (p *rowParser) parseMembers(members object, export *record.Export, r *record.Record) {
	var absentOptions record.Options
	for i := range export.Members {
		m := &export.Members[i]
		f, _ := members.find(m.Name)
		switch {
		case m.Format == record.AsOption && !p.parseBool(f):
		case f.isPresent():
			r.Options |= m.Option
			p.parseMember(f, m, r)
		case m.Option == 0 && !m.OmitZero:
			p.failf("%s is missing", m.Name)
		default:
			absentOptions |= m.Option
		}
	}
	if r.Has(absentOptions) { // members that share an option must all be present
		for _, m := range export.Members {
			if r.Has(m.Option) && !members.get(m.Name).isPresent() {
				p.failf("%s is missing", m.Name)
			}
		}
	}
}

func (p *rowParser) parseMember(f field, m *record.Member, r *record.Record) {
	switch m.Format {
	case record.AsID:
		r.SetNumber(m.Field, p.parseID(f))
	case record.AsNumber:
		r.SetNumber(m.Field, p.parseUint(f, cmp.Or(m.Max, math.MaxInt64)))
	case record.AsName:
		r.SetNumber(m.Field, p.parseName(f, m.Names))
	case record.AsOption: // it has no field
	case record.AsText, record.AsBinary:
		r.SetBytes(m.Field, p.parseBytes(f))
	case record.AsSources:
		r.Sources = p.parseSources(f)
	}
}

// parseName returns the index of f's value in names.
func (p *rowParser) parseName(f field, names []string) uint64 {
	index := slices.Index(names, string(f.text()))
	if index < 0 || names[index] == "" {
		p.rejectField(f, "is not one of: "+strings.TrimLeft(strings.Join(names, ", "), ", "))
		return 0
	}
	return uint64(index)
}
