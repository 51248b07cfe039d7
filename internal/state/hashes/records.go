package hashes

import (
	"tlcache/internal/state/record"
)

// The ops of this package's records. The values are part of the data format.
const (
	OpSetField    record.Op = 22
	OpDeleteField record.Op = 23
)

// RecordTypes returns the types of the records that change hashes. Name is the
// hash field, and Text is its value.
func RecordTypes(s *Store) []record.Type {
	return []record.Type{
		{
			Op: OpSetField, Name: "SetField", Fields: record.FieldKey | record.FieldName | record.FieldText,
			Apply:       func(r record.Record, _ uint64) (bool, error) { return s.Set(r.Key, r.Name, r.Text) },
			Invalidates: record.NoPages,
			Export: &record.Export{
				Line: "hash_field",
				Members: []record.Member{
					record.KeyMember,
					{Name: "field", Field: record.FieldName, Format: record.AsText},
					{Name: "value", Field: record.FieldText, Format: record.AsText},
				},
				Command: func(c record.CommandBuilder, r *record.Record) {
					c.Start("HSET").AddBytes(r.Key).AddBytes(r.Name).AddBytes(r.Text)
				},
			},
		},
		{
			Op: OpDeleteField, Name: "DeleteField", Fields: record.FieldKey | record.FieldName,
			Apply:       func(r record.Record, _ uint64) (bool, error) { return s.Delete(r.Key, r.Name) },
			Invalidates: record.PagesOfKey, // deleting the last field turns a WRONGTYPE error into an empty page
			NotExported: record.OnlyRemoves,
		},
	}
}
