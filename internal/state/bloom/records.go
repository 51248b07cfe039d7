package bloom

import (
	"tlcache/internal/state/record"
)

// The ops of this package's records. The values are part of the data format.
const (
	OpCreateFilter record.Op = 24
	OpAddToFilter  record.Op = 25
	OpLoadFilter   record.Op = 26
)

// HeaderIterator is the iterator of a dump's first chunk, the header. The iterator
// of a later chunk is HeaderIterator plus the offset at which its bits end.
const HeaderIterator = 1

// RecordTypes returns the types of the records that change Bloom filters.
func RecordTypes(s *Store) []record.Type {
	return []record.Type{
		{
			// Text is the filter's header.
			Op: OpCreateFilter, Name: "CreateFilter", Fields: record.FieldKey | record.FieldText,
			Apply:       func(r record.Record, _ uint64) (bool, error) { return record.DoneUnless(s.Create(r.Key, r.Text)) },
			Invalidates: record.NoPages,
			Export: &record.Export{
				Line:    "filter",
				Members: []record.Member{record.KeyMember, {Name: "header", Field: record.FieldText, Format: record.AsBinary}},
				Command: func(c record.CommandBuilder, r *record.Record) {
					c.Start("BF.LOADCHUNK").AddBytes(r.Key).AddUint(HeaderIterator).AddBytes(r.Text)
				},
				Reply: record.AlwaysNew,
			},
		},
		{
			// Name is the item.
			Op: OpAddToFilter, Name: "AddToFilter", Fields: record.FieldKey | record.FieldName,
			Apply:       func(r record.Record, _ uint64) (bool, error) { return s.Add(r.Key, r.Name) },
			Invalidates: record.NoPages,
			NotExported: "items are not stored, and LoadFilter exports their bits",
		},
		{
			// Text is a chunk of bits, and Count is its offset.
			Op: OpLoadFilter, Name: "LoadFilter", Fields: record.FieldKey | record.FieldCount | record.FieldText,
			Apply: func(r record.Record, _ uint64) (bool, error) {
				return record.DoneUnless(s.LoadChunk(r.Key, r.Count, r.Text))
			},
			Invalidates: record.NoPages,
			Export: &record.Export{
				Line: "filter_bits",
				Members: []record.Member{
					record.KeyMember,
					{Name: "offset", Field: record.FieldCount, Format: record.AsNumber, Max: 1<<32 - 1},
					{Name: "bits", Field: record.FieldText, Format: record.AsBinary},
				},
				Command: func(c record.CommandBuilder, r *record.Record) {
					c.Start("BF.LOADCHUNK").AddBytes(r.Key).AddUint(HeaderIterator + r.Count + uint64(len(r.Text))).AddBytes(r.Text)
				},
				Reply: record.NeverNew,
			},
		},
	}
}
