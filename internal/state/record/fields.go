package record

import "fmt"

// Fields is a set of the fields of a Record.
type Fields uint16

// The fields. The values are part of the data format.
const (
	FieldID Fields = 1 << iota
	FieldUser
	FieldFlags
	FieldRetweetOf
	FieldOptions
	FieldReplyTo
	FieldReplyAuthor
	FieldCount
	FieldTime
	FieldCreated
	FieldKey
	FieldName
	FieldText
	FieldSources

	fieldsEnd
)

// GetNumber returns the value of one numeric field.
func (r *Record) GetNumber(field Fields) uint64 {
	switch field {
	case FieldFlags:
		return uint64(r.Flags)
	case FieldOptions:
		return uint64(r.Options)
	case FieldTime:
		return uint64(r.Time)
	case FieldCreated:
		return uint64(r.Created)
	default:
		return *r.locateUint64(field)
	}
}

// SetNumber sets one numeric field.
func (r *Record) SetNumber(field Fields, n uint64) {
	switch field {
	case FieldFlags:
		r.Flags = uint32(n)
	case FieldOptions:
		r.Options = Options(n)
	case FieldTime:
		r.Time = int64(n)
	case FieldCreated:
		r.Created = int64(n)
	default:
		*r.locateUint64(field) = n
	}
}

// GetBytes returns Key, Name or Text.
func (r *Record) GetBytes(field Fields) []byte { return *r.locateBytes(field) }

// SetBytes sets Key, Name or Text.
func (r *Record) SetBytes(field Fields, value []byte) { *r.locateBytes(field) = value }

func (r *Record) locateUint64(field Fields) *uint64 {
	switch field {
	case FieldID:
		return &r.ID
	case FieldUser:
		return &r.User
	case FieldRetweetOf:
		return &r.RetweetOf
	case FieldReplyTo:
		return &r.ReplyTo
	case FieldReplyAuthor:
		return &r.ReplyAuthor
	case FieldCount:
		return &r.Count
	default:
		panic(fmt.Sprintf("record: field %#x is not a number", field))
	}
}

func (r *Record) locateBytes(field Fields) *[]byte {
	switch field {
	case FieldKey:
		return &r.Key
	case FieldName:
		return &r.Name
	case FieldText:
		return &r.Text
	default:
		panic(fmt.Sprintf("record: field %#x is not a byte string", field))
	}
}
