package record_test

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"tlcache/internal/state"
	"tlcache/internal/state/feed"
	"tlcache/internal/state/keyspace"
	"tlcache/internal/state/record"
	"tlcache/internal/state/tweets"
)

// Logs on disk hold these bytes, so they may change only with the format version.
var golden = []struct {
	record record.Record
	hex    string
}{
	{record.Record{Op: state.OpFlush}, "03 0000"},
	{record.Record{Op: keyspace.OpSetClock, Time: -1}, "01 0001 ffffffffffffffffff01"},
	{record.Record{Op: feed.OpPush, Key: []byte("k"), ID: math.MaxUint64, User: 300}, "07 0304 ffffffffffffffff ac02 016b"},
	{
		record.Record{
			Op: tweets.OpPost, ID: 1, User: 2, Flags: 3, RetweetOf: 4, Options: record.IsReply | record.GeneratedID,
			ReplyTo: 6, ReplyAuthor: 7, Count: 8, Time: 9, Created: 10,
			Key: []byte("k"), Name: []byte("n"), Text: []byte("hi"), Sources: [][]byte{[]byte("2"), {}, []byte("g:")},
		},
		"0d ff3f 0100000000000000 02 03 04 12 06 07 08 09 0a 016b 016e 026869 03 0132 00 02673a",
	},
}

func decodeHex(t testing.TB, s string) []byte {
	data, err := hex.DecodeString(strings.ReplaceAll(s, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// formatRecord formats nil and empty slices identically, as the encoding does.
func formatRecord(r record.Record) string { return fmt.Sprintf("%+v", r) }

func TestGoldenBytes(t *testing.T) {
	var decoded record.Record // reused, as replay does
	for _, g := range slices.Backward(golden) {
		data := decodeHex(t, g.hex)
		if got := g.record.Append([]byte("before")); string(got) != "before"+string(data) {
			t.Errorf("%s encodes as %x, expected %x", formatRecord(g.record), got[len("before"):], data)
		}
		if size, err := decoded.Decode(append(data, "after"...)); err != nil || size != len(data) || formatRecord(decoded) != formatRecord(g.record) {
			t.Errorf("Decode(%x) = %d, %v, %s; expected %d, nil, %s", data, size, err, formatRecord(decoded), len(data), formatRecord(g.record))
		}
	}
}

func TestOptionValuesAreStable(t *testing.T) {
	for i, option := range []record.Options{record.Bounded, record.IsReply, record.HasToken, record.HasCreated, record.GeneratedID, record.IsPublic, record.IsImported} {
		if option != 1<<i {
			t.Errorf("option %#x changed to %#x", 1<<i, option)
		}
	}
}

func TestMalformed(t *testing.T) {
	inputs := [][]byte{
		decodeHex(t, "00 0000"),                        // no op
		decodeHex(t, "ff 0000"),                        // unknown op
		decodeHex(t, "03 0080"),                        // unknown field
		decodeHex(t, "01 0001 ffffffffffffffffffff01"), // a number of more than 64 bits
		decodeHex(t, "04 0004 ffffffffffffffffff01"),   // a huge key
		decodeHex(t, "0d 0020 ffffffffffffffffff01"),   // a huge count of sources
	}
	for _, g := range golden {
		data := decodeHex(t, g.hex)
		for n := range data {
			inputs = append(inputs, data[:n])
		}
	}
	for _, data := range inputs {
		if _, err := new(record.Record).Decode(data); !errors.Is(err, record.ErrMalformed) {
			t.Errorf("Decode(%x) returned error %v, expected %v", data, err, record.ErrMalformed)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, g := range golden {
		f.Add(decodeHex(f, g.hex))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second record.Record
		if _, err := first.Decode(data); err != nil {
			return
		}
		encoded := first.Append(nil)
		if size, err := second.Decode(encoded); err != nil || size != len(encoded) || formatRecord(second) != formatRecord(first) {
			t.Errorf("%s was decoded from %x as %d, %v, %s", formatRecord(first), encoded, size, err, formatRecord(second))
		}
	})
}

func TestFieldAccessorsAgreeWithEncoding(t *testing.T) {
	for field := record.FieldID; field < record.FieldSources; field <<= 1 {
		var r record.Record
		if field >= record.FieldKey {
			if r.SetBytes(field, []byte("x")); string(r.GetBytes(field)) != "x" {
				t.Errorf("field %#x is %q, expected x", field, r.GetBytes(field))
			}
		} else if r.SetNumber(field, 7); r.GetNumber(field) != 7 {
			t.Errorf("field %#x is %d, expected 7", field, r.GetNumber(field))
		}
		if actual := record.Fields(binary.LittleEndian.Uint16(r.Append(nil)[1:])); actual != field {
			t.Errorf("setting field %#x encodes the fields %#x", field, actual)
		}
	}
}
