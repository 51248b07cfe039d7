// Package record defines the encoding of the writes in the log, and the descriptor
// with which a subject's package declares a record type (see [Type]). A record
// contains every id and time that it needs, so applying it is deterministic.
package record

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// An Op identifies a record's type. The package of each subject declares its own
// ops, such as feed.OpPush. The values are part of the data format.
type Op uint8

// MaxOp is the largest op in use. A new type increments it and takes that value.
const MaxOp Op = 35

// Options are a record's boolean fields.
type Options uint32

// The options. The values are part of the data format.
const (
	Bounded Options = 1 << iota
	IsReply
	HasToken
	HasCreated
	GeneratedID
	// IsPublic is set on an Edit of a tweet whose sources include its author.
	IsPublic
	// IsImported is set on a Post of a past tweet, which subscribers do not receive.
	IsImported
)

// A Record is one write. Its slices are borrowed.
type Record struct {
	Op      Op
	Options Options
	Flags   uint32

	ID, User             uint64
	RetweetOf            uint64
	ReplyTo, ReplyAuthor uint64
	Count                uint64
	Time, Created        int64 // Unix milliseconds

	Key, Name, Text []byte
	Sources         [][]byte
}

// Has reports whether an option is set.
func (r *Record) Has(o Options) bool { return r.Options&o != 0 }

// An encoded record is its op, a 16-bit little-endian [Fields] mask of the nonzero
// fields, and those fields in the order of their bits:
//
//	ID                      8 bytes, little-endian
//	other numbers           uvarint
//	Key, Name, Text         uvarint length, bytes
//	Sources                 uvarint count, then each as above
const headerBytes = 3

// ErrMalformed means that the input is not a valid record.
var ErrMalformed = errors.New("malformed record")

// Append appends the encoded record to dst.
func (r *Record) Append(dst []byte) []byte {
	start := len(dst)
	e := encoder{buf: append(dst, byte(r.Op), 0, 0)}
	if r.ID != 0 {
		e.mask |= FieldID
		e.buf = binary.LittleEndian.AppendUint64(e.buf, r.ID)
	}
	e.appendNumber(FieldUser, r.User)
	e.appendNumber(FieldFlags, uint64(r.Flags))
	e.appendNumber(FieldRetweetOf, r.RetweetOf)
	e.appendNumber(FieldOptions, uint64(r.Options))
	e.appendNumber(FieldReplyTo, r.ReplyTo)
	e.appendNumber(FieldReplyAuthor, r.ReplyAuthor)
	e.appendNumber(FieldCount, r.Count)
	e.appendNumber(FieldTime, uint64(r.Time))
	e.appendNumber(FieldCreated, uint64(r.Created))
	e.appendBytes(FieldKey, r.Key)
	e.appendBytes(FieldName, r.Name)
	e.appendBytes(FieldText, r.Text)
	e.appendNumber(FieldSources, uint64(len(r.Sources)))
	for _, source := range r.Sources {
		e.buf = append(binary.AppendUvarint(e.buf, uint64(len(source))), source...)
	}
	binary.LittleEndian.PutUint16(e.buf[start+1:], uint16(e.mask))
	return e.buf
}

// Decode sets r to the first record in data, and returns its encoded size. The
// slices of r alias data.
func (r *Record) Decode(data []byte) (int, error) {
	if len(data) < headerBytes {
		return 0, ErrMalformed
	}
	d := decoder{rest: data[headerBytes:], mask: Fields(binary.LittleEndian.Uint16(data[1:]))}
	*r = Record{Op: Op(data[0]), Sources: r.Sources[:0]}
	if r.Op == 0 || r.Op > MaxOp || d.mask >= fieldsEnd {
		return 0, fmt.Errorf("%w: op %d with fields %#x", ErrMalformed, r.Op, d.mask)
	}
	if d.mask&FieldID != 0 {
		if id := d.readBytes(8); !d.failed {
			r.ID = binary.LittleEndian.Uint64(id)
		}
	}
	r.User = d.readNumber(FieldUser)
	r.Flags = uint32(d.readNumber(FieldFlags))
	r.RetweetOf = d.readNumber(FieldRetweetOf)
	r.Options = Options(d.readNumber(FieldOptions))
	r.ReplyTo = d.readNumber(FieldReplyTo)
	r.ReplyAuthor = d.readNumber(FieldReplyAuthor)
	r.Count = d.readNumber(FieldCount)
	r.Time = int64(d.readNumber(FieldTime))
	r.Created = int64(d.readNumber(FieldCreated))
	r.Key = d.readBytes(d.readNumber(FieldKey))
	r.Name = d.readBytes(d.readNumber(FieldName))
	r.Text = d.readBytes(d.readNumber(FieldText))
	for n := d.readNumber(FieldSources); n > 0 && !d.failed; n-- {
		r.Sources = append(r.Sources, d.readBytes(d.readNumber(FieldSources)))
	}
	if d.failed {
		return 0, fmt.Errorf("%w: op %d is truncated", ErrMalformed, r.Op)
	}
	return len(data) - len(d.rest), nil
}

// ForEach calls visit with each record in data, a range of the log that starts at
// position, and with the record's end position. A record is valid during the call.
func ForEach(data []byte, position uint64, visit func(r *Record, end uint64) error) error {
	var r Record
	for len(data) > 0 {
		size, err := r.Decode(data)
		if err != nil {
			return fmt.Errorf("read the log at %d: %w", position, err)
		}
		data, position = data[size:], position+uint64(size)
		if err := visit(&r, position); err != nil {
			return err
		}
	}
	return nil
}

type encoder struct {
	buf  []byte
	mask Fields
}

func (e *encoder) appendNumber(field Fields, n uint64) {
	if n != 0 {
		e.mask |= field
		e.buf = binary.AppendUvarint(e.buf, n)
	}
}

func (e *encoder) appendBytes(field Fields, b []byte) {
	if len(b) != 0 {
		e.mask |= field
		e.buf = append(binary.AppendUvarint(e.buf, uint64(len(b))), b...)
	}
}

type decoder struct {
	rest   []byte
	mask   Fields
	failed bool
}

func (d *decoder) readNumber(field Fields) uint64 {
	if d.mask&field == 0 {
		return 0
	}
	n, size := binary.Uvarint(d.rest)
	if size <= 0 {
		d.failed = true
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

func (d *decoder) readBytes(n uint64) (b []byte) {
	if n > uint64(len(d.rest)) {
		d.failed = true
		return nil
	}
	b, d.rest = d.rest[:n:n], d.rest[n:]
	return b
}
