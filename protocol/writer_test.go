package protocol

import (
	"bytes"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/redcon"
)

func TestWriterEncodings(t *testing.T) {
	const same = ""
	for _, c := range []struct {
		write        func(*Writer)
		resp2, resp3 string
	}{
		{(*Writer).WriteOK, "+OK\r\n", same},
		{(*Writer).WriteNull, "$-1\r\n", "_\r\n"},
		{func(w *Writer) { w.WriteSimpleString("a\r\nb") }, "+a  b\r\n", same},
		{func(w *Writer) { w.WriteError("ERR a\n+OK") }, "-ERR a +OK\r\n", same},
		{func(w *Writer) { w.WriteInt(math.MinInt64) }, ":-9223372036854775808\r\n", same},
		{func(w *Writer) { w.WriteBool(true) }, ":1\r\n", "#t\r\n"},
		{func(w *Writer) { w.WriteBool(false) }, ":0\r\n", "#f\r\n"},
		{func(w *Writer) { w.WriteBulk(nil) }, "$0\r\n\r\n", same},
		{func(w *Writer) { w.WriteBulkString("a\r\n") }, "$3\r\na\r\n\r\n", same},
		{func(w *Writer) { copy(w.ReserveBulk(2), "abc") }, "$2\r\nab\r\n", same},
		{func(w *Writer) { w.WriteBulkUint(7) }, "$1\r\n7\r\n", same},
		{func(w *Writer) { w.WriteOptionalUint(7, false) }, "$-1\r\n", "_\r\n"},
		{func(w *Writer) { w.WriteRow(4, 1, 20, 0, 0) }, "*4\r\n$1\r\n1\r\n$2\r\n20\r\n:0\r\n$-1\r\n", "*4\r\n$1\r\n1\r\n$2\r\n20\r\n:0\r\n_\r\n"},
		{func(w *Writer) { w.WriteRow(9, 0, 0, 3, 0) }, "*9\r\n$1\r\n0\r\n$1\r\n0\r\n:3\r\n$-1\r\n", "*9\r\n$1\r\n0\r\n$1\r\n0\r\n:3\r\n_\r\n"},
		{func(w *Writer) { w.WriteRow(4, math.MaxUint64, math.MaxUint64, 0, 5) }, "*4\r\n" + strings.Repeat("$20\r\n18446744073709551615\r\n", 2) + ":0\r\n$1\r\n5\r\n", same},
		{func(w *Writer) { w.WriteVerbatim("a\nb") }, "$3\r\na\nb\r\n", "=7\r\ntxt:a\nb\r\n"},
		{func(w *Writer) { w.WriteArrayHeader(0) }, "*0\r\n", same},
		{func(w *Writer) { w.WriteMapHeader(60) }, "*120\r\n", "%60\r\n"},
		{func(w *Writer) { w.WriteSetHeader(2) }, "*2\r\n", "~2\r\n"},
		{func(w *Writer) { w.WritePushHeader(3) }, "*3\r\n", ">3\r\n"},
	} {
		if c.resp3 == same {
			c.resp3 = c.resp2
		}
		for resp3, expected := range map[bool]string{false: c.resp2, true: c.resp3} {
			for spareBytes := range 100 {
				w := Writer{Buf: append(make([]byte, 0, 1+spareBytes), '.'), RESP3: resp3}
				if c.write(&w); string(w.Buf) != "."+expected {
					t.Fatalf("RESP3 %t, %d bytes spare: got %q, expected %q", resp3, spareBytes, w.Buf, "."+expected)
				}
			}
		}
	}
}

func TestWriterMatchesRedcon(t *testing.T) {
	var w Writer
	check := func(expected []byte) {
		t.Helper()
		if !bytes.Equal(w.Buf, expected) {
			t.Fatalf("got %q, expected %q", w.Buf, expected)
		}
		w.Buf = w.Buf[:0]
	}
	for n := int64(-50); n < 11_000; n++ {
		w.WriteInt(n)
		check(redcon.AppendInt(nil, n))
	}
	for n := range 1100 {
		w.WriteBulkString(strings.Repeat("x", n))
		check(redcon.AppendBulkString(nil, strings.Repeat("x", n)))
	}
	ids := []uint64{math.MaxUint64}
	for power, i := uint64(1), 0; i < 20; power, i = power*10, i+1 {
		ids = append(ids, power-1, power, power+1)
	}
	rng := rand.New(rand.NewPCG(1, 2))
	for lane := range uint64(10000) {
		ids = append(ids, lane*1_0001_0001_0001, rng.Uint64()>>(lane%64))
	}
	for _, id := range ids {
		w.WriteBulkUint(id)
		check(redcon.AppendBulkUint(nil, id))
	}
}

func writePage(w *Writer) {
	w.Buf = w.Buf[:0]
	w.WriteArrayHeader(20)
	for i := range uint64(20) {
		w.WriteRow(4, 1876543210987654321+i<<22, 783214+i, 0, 0)
	}
}

func TestWriterDoesNotAllocate(t *testing.T) {
	var w Writer
	allocs := testing.AllocsPerRun(10, func() {
		writePage(&w)
		w.WriteVerbatim("text")
		w.WriteError("ERR no")
	})
	if allocs != 0 {
		t.Errorf("%v allocations, expected none", allocs)
	}
}

func BenchmarkPage(b *testing.B) {
	var w Writer
	for b.Loop() {
		writePage(&w)
	}
}

func BenchmarkBulkUint(b *testing.B) {
	var w Writer
	b.Run("writer", func(b *testing.B) {
		for id := uint64(1876543210987654321); b.Loop(); id++ {
			w.Buf = w.Buf[:0]
			w.WriteBulkUint(id)
		}
	})
	b.Run("strconv", func(b *testing.B) {
		var digits [20]byte
		for id := uint64(1876543210987654321); b.Loop(); id++ {
			w.Buf = redcon.AppendBulk(w.Buf[:0], strconv.AppendUint(digits[:0], id, 10))
		}
	})
}
