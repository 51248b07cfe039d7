package protocol

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"strconv"

	"github.com/tidwall/redcon"
)

// A Writer appends replies to Buf. If RESP3 is false, RESP3-only types are encoded
// as Redis encodes them in RESP2.
type Writer struct {
	Buf   []byte
	RESP3 bool
}

// WriteOK appends the simple string OK.
func (w *Writer) WriteOK() { w.Buf = redcon.AppendOK(w.Buf) }

// WriteSimpleString appends a simple string. CR and LF become spaces.
func (w *Writer) WriteSimpleString(s string) { w.Buf = redcon.AppendString(w.Buf, s) }

// WriteError appends an error, which starts with its code, such as "ERR". CR and LF
// become spaces.
func (w *Writer) WriteError(s string) { w.Buf = redcon.AppendError(w.Buf, s) }

// WriteInt appends an integer.
func (w *Writer) WriteInt(n int64) { w.writeHeader(':', n) }

// WriteBool appends a boolean, which is 1 or 0 in RESP2.
func (w *Writer) WriteBool(b bool) {
	if b {
		w.writeByVersion("#t\r\n", ":1\r\n")
	} else {
		w.writeByVersion("#f\r\n", ":0\r\n")
	}
}

// WriteBulk appends a bulk string.
func (w *Writer) WriteBulk(b []byte) { copy(w.ReserveBulk(len(b)), b) }

// WriteBulkString appends a bulk string.
func (w *Writer) WriteBulkString(s string) { copy(w.ReserveBulk(len(s)), s) }

// ReserveBulk appends a bulk string of n bytes and returns its body. The body
// contains stale bytes of earlier replies: the caller must overwrite all of it
// before appending anything else.
func (w *Writer) ReserveBulk(n int) []byte { return w.reserveBlob('$', n) }

// WriteBulkUint appends n in decimal as a bulk string.
func (w *Writer) WriteBulkUint(n uint64) {
	size := putBulkUint((*[bulkUintBufferBytes]byte)(w.reserveBytes(bulkUintBufferBytes)), n)
	w.Buf = w.Buf[:len(w.Buf)+size]
}

// WriteOptionalUint appends n in decimal as a bulk string if present is true, and a
// null otherwise.
func (w *Writer) WriteOptionalUint(n uint64, present bool) {
	if present {
		w.WriteBulkUint(n)
	} else {
		w.WriteNull()
	}
}

// WriteRow appends the header of an array of 4 to 9 elements and the first four
// elements of a page row: id and author as bulk strings, flags as an integer, and
// retweetOf as a bulk string, or null if 0. Separate calls for these would account
// for a third of the cost of a page.
func (w *Writer) WriteRow(elements int, id, author uint64, flags uint32, retweetOf uint64) {
	const rowBufferBytes = 4 + 2*bulkUintBufferBytes
	b, le := w.reserveBytes(rowBufferBytes), binary.LittleEndian
	le.PutUint32(b, '*'|('0'+uint32(elements))<<8|crlf<<16)
	size := 4 + putBulkUint((*[bulkUintBufferBytes]byte)(b[4:]), id)
	size += putBulkUint((*[bulkUintBufferBytes]byte)(b[size:]), author)
	if w.Buf = w.Buf[:len(w.Buf)+size]; uint64(flags)|retweetOf != 0 {
		w.WriteInt(int64(flags))
		w.WriteOptionalUint(retweetOf, retweetOf != 0)
	} else {
		w.writeByVersion(":0\r\n_\r\n", ":0\r\n$-1\r\n")
	}
}

// reserveBytes returns the n bytes of capacity after Buf, growing Buf if needed.
func (w *Writer) reserveBytes(n int) []byte {
	if cap(w.Buf)-len(w.Buf) < n {
		w.Buf = slices.Grow(w.Buf, n)
	}
	return w.Buf[len(w.Buf) : len(w.Buf)+n]
}

// WriteVerbatim appends a verbatim text string, which is a bulk string in RESP2.
func (w *Writer) WriteVerbatim(s string) {
	if !w.RESP3 {
		w.WriteBulkString(s)
		return
	}
	const format = "txt:"
	body := w.reserveBlob('=', len(format)+len(s))
	copy(body[copy(body, format):], s)
}

// WriteNull appends a null, which is a null bulk string in RESP2.
func (w *Writer) WriteNull() { w.writeByVersion("_\r\n", "$-1\r\n") }

// WriteArrayHeader starts an array of n elements.
func (w *Writer) WriteArrayHeader(n int) { w.writeHeader('*', int64(n)) }

// WriteMapHeader starts a map of n pairs, which is a flat array in RESP2.
func (w *Writer) WriteMapHeader(n int) { w.writeAggregateHeader('%', n, 2*n) }

// WriteSetHeader starts a set of n elements, which is an array in RESP2.
func (w *Writer) WriteSetHeader(n int) { w.writeAggregateHeader('~', n, n) }

// WritePushHeader starts an out-of-band message of n elements, an array in RESP2.
func (w *Writer) WritePushHeader(n int) { w.writeAggregateHeader('>', n, n) }

func (w *Writer) writeByVersion(resp3, resp2 string) {
	if w.RESP3 {
		w.Buf = append(w.Buf, resp3...)
	} else {
		w.Buf = append(w.Buf, resp2...)
	}
}

func (w *Writer) writeAggregateHeader(kind byte, n, resp2Elements int) {
	if w.RESP3 {
		w.writeHeader(kind, int64(n))
	} else {
		w.WriteArrayHeader(resp2Elements)
	}
}

// blobSlackBytes is extra capacity for the short fields after a long string.
const blobSlackBytes = 256

// reserveBlob appends a length-prefixed string of n bytes and returns its body.
func (w *Writer) reserveBlob(kind byte, n int) []byte {
	w.writeHeader(kind, int64(n))
	start, end := len(w.Buf), len(w.Buf)+n
	if end+2 > cap(w.Buf) {
		// With append's smaller growth factor, a large reply would leave four
		// times its size as garbage.
		w.Buf = append(make([]byte, 0, max(2*start, end+blobSlackBytes)), w.Buf...)
	}
	w.Buf = w.Buf[:end+2]
	binary.LittleEndian.PutUint16(w.Buf[end:], crlf)
	return w.Buf[start:end:end]
}

// writeHeader appends the type byte kind, the integer n and CRLF.
func (w *Writer) writeHeader(kind byte, n int64) {
	if uint64(n) >= uint64(len(fourDigits)) {
		w.Buf = append(strconv.AppendInt(append(w.Buf, kind), n, 10), "\r\n"...)
		return
	}
	// Leading zeros are the low bytes that equal '0', excluding the last digit.
	digits := fourDigits[n]
	zeros := bits.TrailingZeros32((digits^asciiZeros>>32)|1<<24) / 8
	line := (uint64(digits) | crlf<<32) >> (8 * zeros)
	binary.LittleEndian.PutUint64(w.reserveBytes(8), uint64(kind)|line<<8)
	w.Buf = w.Buf[:len(w.Buf)+7-zeros]
}

const crlf = '\r' | '\n'<<8
