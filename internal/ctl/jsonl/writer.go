package jsonl

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"tlcache/internal/ctl/terminal"
	"tlcache/internal/state"
	"tlcache/internal/state/record"
)

// A Writer writes an export.
type Writer struct {
	out     *bufio.Writer
	encoder *jsontext.Encoder
	scratch []byte
	err     error // the first error
}

// NewWriter returns a Writer, which expects records in the order of state.Walk.
// The export is complete only after Close.
func NewWriter(out io.Writer) *Writer {
	buffered := bufio.NewWriterSize(out, 64<<10)
	// PreserveRawStrings keeps the escapes of terminal.EscapeJSON. Member names are
	// constants, so the encoder need not check for duplicates.
	return &Writer{out: buffered, encoder: jsontext.NewEncoder(buffered, jsontext.PreserveRawStrings(true), jsontext.AllowDuplicateNames(true))}
}

// Write writes the line for r.
func (w *Writer) Write(r *record.Record) error {
	t := state.GetRecordType(r.Op)
	if t.Export == nil {
		return fmt.Errorf("an export has no line for a %s record: %s", t.Name, t.NotExported)
	}
	w.startLine(t.Export.Line)
	if t.Export == headerExport {
		w.writeToken(jsontext.String("version"))
		w.writeToken(jsontext.Uint(exportVersion))
	}
	for i := range t.Export.Members {
		if m := &t.Export.Members[i]; (m.Option == 0 || r.Has(m.Option)) && (!m.OmitZero || r.GetNumber(m.Field) != 0) {
			w.writeMember(m, r)
		}
	}
	w.writeToken(jsontext.EndObject)
	return w.err
}

// Close writes the end line and flushes. It does not close the underlying writer.
func (w *Writer) Close() error {
	w.startLine(endLineType)
	if w.writeToken(jsontext.EndObject); w.err != nil {
		return w.err
	}
	return w.out.Flush()
}

func (w *Writer) startLine(lineType string) {
	w.writeToken(jsontext.BeginObject)
	w.writeToken(jsontext.String("type"))
	w.writeToken(jsontext.String(lineType))
}

func (w *Writer) writeMember(m *record.Member, r *record.Record) {
	w.writeToken(jsontext.String(m.Name))
	switch m.Format {
	case record.AsID:
		w.scratch = append(strconv.AppendUint(append(w.scratch[:0], '"'), r.GetNumber(m.Field), 10), '"')
		w.writeValue(w.scratch)
	case record.AsNumber:
		w.writeToken(jsontext.Uint(r.GetNumber(m.Field)))
	case record.AsName:
		w.writeToken(jsontext.String(m.Names[r.GetNumber(m.Field)]))
	case record.AsOption:
		w.writeToken(jsontext.True)
	case record.AsText:
		w.writeText(r.GetBytes(m.Field))
	case record.AsBinary:
		w.writeBinary(r.GetBytes(m.Field))
	case record.AsSources:
		w.writeToken(jsontext.BeginArray)
		for _, source := range r.Sources {
			w.writeText(source)
		}
		w.writeToken(jsontext.EndArray)
	}
}

func (w *Writer) writeText(text []byte) {
	var err error
	if w.scratch, err = jsontext.AppendQuote(w.scratch[:0], text); err != nil { // text is not UTF-8
		w.writeBinary(text)
		return
	}
	w.writeValue(terminal.EscapeJSON(w.scratch))
}

func (w *Writer) writeBinary(data []byte) {
	w.writeToken(jsontext.BeginObject)
	w.writeToken(jsontext.String("base64"))
	w.scratch = append(base64.StdEncoding.AppendEncode(append(w.scratch[:0], '"'), data), '"')
	w.writeValue(w.scratch)
	w.writeToken(jsontext.EndObject)
}

func (w *Writer) writeToken(token jsontext.Token) {
	if w.err == nil {
		w.err = w.encoder.WriteToken(token)
	}
}

func (w *Writer) writeValue(value jsontext.Value) {
	if w.err == nil {
		w.err = w.encoder.WriteValue(value)
	}
}
