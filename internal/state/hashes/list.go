package hashes

import (
	"bytes"
	"encoding/binary"

	"tlcache/internal/storage/rows"
)

// A list is a sequence of fields and values, encoded in a row after its form byte:
//
//	uvarint length, field, uvarint length, value, ...
type list []byte

const formBytes = 1

func listOf(row *rows.Row) list {
	value := row.Value()
	return value[min(formBytes, len(value)):]
}

// cut returns the first length-prefixed string of l, and the remainder.
func (l list) cut() (first []byte, rest list) {
	n, size := uint64(l[0]), 1
	if n >= 0x80 {
		n, size = binary.Uvarint(l)
	}
	return l[size:][:n:n], l[size:][n:]
}

func (l list) all(yield func(field, value []byte) bool) {
	for len(l) > 0 {
		var field, value []byte
		field, l = l.cut()
		value, l = l.cut()
		if !yield(field, value) {
			return
		}
	}
}

func (l list) count() (n int) {
	for range l.all {
		n++
	}
	return n
}

// find returns the value of field, and the byte range [from, to) of the field and its value. For a
// missing field, from and to are len(l).
func (l list) find(field []byte) (value []byte, from, to int) {
	for rest := l; len(rest) > 0; from = to {
		var name []byte
		name, rest = rest.cut()
		value, rest = rest.cut()
		if to = len(l) - len(rest); bytes.Equal(name, field) {
			return value, from, to
		}
	}
	return nil, to, to
}

func (l list) append(s []byte) list { return append(binary.AppendUvarint(l, uint64(len(s))), s...) }

func packedBytes(field, value []byte) int {
	var lengths [2 * binary.MaxVarintLen64]byte
	n := binary.PutUvarint(lengths[:], uint64(len(field))) + binary.PutUvarint(lengths[:], uint64(len(value)))
	return n + len(field) + len(value)
}

// put sets a field in a row's list, and reports whether the field is new.
func (s *Store) put(row *rows.Row, field, value []byte) (added bool) {
	old, from, to := listOf(row).find(field)
	if added = from == to; added || !bytes.Equal(old, value) {
		s.splice(row, from, to, packedBytes(field, value)).append(field).append(value)
	}
	return added
}

// remove deletes field from the list in row, and reports whether it existed.
func (s *Store) remove(row *rows.Row, field []byte) bool {
	_, from, to := listOf(row).find(field)
	if from < to {
		s.splice(row, from, to, 0)
	}
	return from < to
}

// splice resizes the byte range [from, to) of the list in row to n bytes. It returns an empty slice
// at from, to which the caller must append n bytes.
func (s *Store) splice(row *rows.Row, from, to, n int) list {
	if len(row.Value()) == 0 {
		s.table.Resize(row, formBytes)[0] = formList
	}
	return s.table.Splice(row, formBytes+from, formBytes+to, n)[:0]
}
