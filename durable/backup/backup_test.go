package backup

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tlcache/durable"
	"tlcache/durable/store"
)

type row struct{ key, value string }

var header = Header{Position: 77, CreatedAt: time.UnixMilli(1_700_000_000_000)}

func makeRandomRows(n, valueBytes int) []row {
	random, rows := rand.NewChaCha8([32]byte{}), make([]row, n)
	for i := range rows {
		value := make([]byte, 1+i%valueBytes)
		_, _ = random.Read(value)
		rows[i] = row{string(binary.BigEndian.AppendUint32([]byte{byte(1 + 3*i/n)}, uint32(i))), string(value)}
	}
	return rows
}

func writeBackup(t testing.TB, rows []row) []byte {
	t.Helper()
	var stream bytes.Buffer
	w, err := NewWriter(&stream, header)
	for _, r := range rows {
		err = errors.Join(err, w.Add([]byte(r.key), []byte(r.value)))
	}
	if err = errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	return stream.Bytes()
}

func readBackup(stream []byte) (rows []row, err error) {
	r, err := NewReader(bytes.NewReader(stream))
	if err != nil {
		return nil, err
	}
	err = r.ScanRows(func(key, value []byte) error {
		rows = append(rows, row{string(key), string(value)})
		return nil
	})
	return rows, err
}

func TestLoadRestoresRowsAndPosition(t *testing.T) {
	for _, rows := range [][]row{nil, makeRandomRows(3000, 1000)} {
		directory, err := durable.Open(vfs.NewMem(), "data", slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		s, err := store.Open(directory, store.Config{})
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close()
		r, err := NewReader(bytes.NewReader(writeBackup(t, rows)))
		if err != nil || r.Header != header {
			t.Fatalf("got %+v, %v; expected %+v", r, err, header)
		}
		if err := r.Load(t.Context(), s); err != nil {
			t.Fatal(err)
		}
		if position, err := s.Position(); position != header.Position {
			t.Errorf("position %d, %v; expected %d", position, err, header.Position)
		}
		for _, expected := range rows {
			var got string
			if err := s.Get([]byte(expected.key), func(value []byte) { got = string(value) }); err != nil || got != expected.value {
				t.Fatalf("row %x is %x, %v; expected %x", expected.key, got, err, expected.value)
			}
		}
	}
}

func TestVersion1StaysReadable(t *testing.T) {
	stream, _ := hex.DecodeString("746c6361636865206261636b75700a010000001400000001000000000000004d0000018bcfe56800e0e597ed" +
		"0000001728b52ffd0000710000020161036f6e650202620374776f8133bca600000000b1dded62")
	if rows, err := readBackup(stream); err != nil || !slices.Equal(rows, []row{{"\x01a", "one"}, {"\x02b", "two"}}) {
		t.Errorf("got %q, %v; the current encoding is %x", rows, err, writeBackup(t, []row{{"\x01a", "one"}, {"\x02b", "two"}}))
	}
}

func TestEveryTruncationAndEveryFlippedBitIsRejected(t *testing.T) {
	stream := writeBackup(t, makeRandomRows(10, 10))
	for i := range stream {
		if _, err := readBackup(stream[:i]); !errors.Is(err, ErrTruncated) {
			t.Errorf("truncated at byte %d: got %v", i, err)
		}
		for bit := range 8 {
			flipped := slices.Clone(stream)
			flipped[i] ^= 1 << bit
			if _, err := readBackup(flipped); err == nil {
				t.Errorf("flipping bit %d of byte %d was not detected", bit, i)
			}
		}
	}
	if _, err := readBackup(append(stream, 0)); !errors.Is(err, ErrDamaged) {
		t.Errorf("with a byte after the end: got %v", err)
	}
}

func TestAMissingBlockIsRejected(t *testing.T) {
	stream := writeBackup(t, makeRandomRows(3000, 1000))
	first := len(magic) + 1 + 4 + headerBytes + 4
	second := first + 4 + int(binary.BigEndian.Uint32(stream[first:])) + 4
	if rows, err := readBackup(slices.Delete(stream, first, second)); !errors.Is(err, ErrDamaged) || len(rows) > 0 {
		t.Errorf("got %d rows and %v", len(rows), err)
	}
}

func TestUnsupportedFilesReturnSpecificErrors(t *testing.T) {
	for stream, expected := range map[string]error{"REDIS0011": ErrNotBackup, magic + "\x02": durable.ErrNewerFormat} {
		if _, err := readBackup([]byte(stream)); !errors.Is(err, expected) {
			t.Errorf("%q returned %v, expected %v", stream, err, expected)
		}
	}
}

func TestWriterRejectsInvalidKeys(t *testing.T) {
	for _, key := range []string{"", "\x00", "\x02a", "\x02b", "\xff"} {
		w, _ := NewWriter(new(bytes.Buffer), header)
		if err := w.Add([]byte("\x02b"), nil); err != nil {
			t.Fatal(err)
		}
		if w.Add([]byte(key), nil) == nil {
			t.Errorf("key %q was accepted after \\x02b", key)
		}
	}
}

// FuzzReader reads its input as a stream and, to bypass the checksums, as a block and
// as the rows of a block. Any accepted input must survive a round trip.
func FuzzReader(f *testing.F) {
	stream := writeBackup(f, makeRandomRows(4, 4))
	f.Add(stream)
	f.Add(stream[len(magic)+1+4+headerBytes+4+4 : len(stream)-12])
	f.Add([]byte("\x02\x01a\x01x\x02\x01b\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var asBlock, asRows bytes.Buffer
		w, _ := NewWriter(&asBlock, header)
		_, _ = w.endBlock(append(w.startBlock(), data...)), w.Close()
		w, _ = NewWriter(&asRows, header)
		w.rows = slices.Clone(data)
		_ = w.Close()
		for _, stream := range [][]byte{data, asBlock.Bytes(), asRows.Bytes()} {
			if rows, err := readBackup(stream); err == nil {
				if again, err := readBackup(writeBackup(t, rows)); err != nil || !slices.Equal(rows, again) {
					t.Fatalf("%q was decoded as %q: %v", rows, again, err)
				}
			}
		}
	})
}
