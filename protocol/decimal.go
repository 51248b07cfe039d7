package protocol

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// Tweet ids have 19 digits, so digits are processed eight at a time, as the bytes
// of a little-endian uint64 whose lowest byte is the first digit.
const (
	everyByte  = 0x0101010101010101
	asciiZeros = '0' * everyByte
)

// ParseUint parses b as decimal digits, with any number of leading zeros. It
// returns false if b is empty, has a non-digit byte or exceeds 2^64-1.
func ParseUint(b []byte) (uint64, bool) {
	const maxUint = "18446744073709551615"
	for len(b) > len(maxUint) && b[0] == '0' {
		b = b[1:]
	}
	if len(b) == 0 || len(b) > len(maxUint) || len(b) == len(maxUint) && string(b) > maxUint {
		return 0, false
	}
	var n uint64
	for ; len(b) >= 8; b = b[8:] {
		// A byte below '0' borrows into its top bit; one above '9' carries into it.
		digits := binary.LittleEndian.Uint64(b) - asciiZeros
		if (digits|(digits+(0x80-10)*everyByte))&(0x80*everyByte) != 0 {
			return 0, false
		}
		n = n*1e8 + joinDigits(digits)
	}
	for _, c := range b {
		if c-'0' > 9 {
			return 0, false
		}
		n = n*10 + uint64(c-'0')
	}
	return n, true
}

// ParseInt parses b as an int64 in canonical form, as Redis does: no plus sign,
// space, leading zero or "-0".
func ParseInt(b []byte) (int64, bool) {
	digits := b
	negative := len(b) > 0 && b[0] == '-'
	if negative {
		digits = b[1:]
	}
	n, ok := ParseUint(digits)
	switch {
	case !ok || digits[0] == '0' && len(b) > 1:
		return 0, false
	case negative && n <= -math.MinInt64:
		return int64(-n), true
	case n <= math.MaxInt64:
		return int64(n), true
	}
	return 0, false
}

// joinDigits returns the value of the eight digits in d. It combines adjacent
// digits into groups of two, then four, then eight.
func joinDigits(d uint64) uint64 {
	d = (d*10 + d>>8) & 0x00ff00ff00ff00ff
	d = (d*100 + d>>16) & 0x0000ffff0000ffff
	return (d*1e4 + d>>32) & 0xffffffff
}

// fourDigits holds the zero-padded ASCII form of every number below 1e4. The 40 KB
// table needs a much shorter dependency chain than computing the digits.
var fourDigits = func() (table [1e4]uint32) {
	for n := range uint32(len(table)) {
		table[n] = n/1000 | n/100%10<<8 | n/10%10<<16 | n%10<<24 | asciiZeros>>32
	}
	return table
}()

// formatEightDigits returns n, which must be below 1e8, as eight ASCII digits.
func formatEightDigits(n uint64) uint64 {
	high := uint32(n) / 1e4
	return uint64(fourDigits[high]) | uint64(fourDigits[uint32(n)-high*1e4])<<32
}

var powersOfTen = [...]uint64{
	1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9,
	1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19,
}

func countDigits(n uint64) int {
	n |= 1                              // 0 is formatted as one digit
	count := bits.Len64(n) * 1233 >> 12 // multiply by log10(2): exact, or one too small
	if n >= powersOfTen[count] {
		count++
	}
	return count
}

const bulkUintBufferBytes = 40

// putBulkUint writes n to b as a bulk string and returns its size. It stores 8
// bytes at a time; each store overwrites the excess bytes of the previous one.
func putBulkUint(b *[bulkUintBufferBytes]byte, n uint64) (size int) {
	le := binary.LittleEndian
	if 1e18 <= n && n < 1e19 {
		// Snowflake ids have 19 digits. Constant offsets keep the store addresses
		// independent of the arithmetic.
		high, middle := n/1e16, n/1e8
		header, _ := encodeBulkHeader(19)
		le.PutUint64(b[:], header|uint64(fourDigits[high]>>8)<<40)
		le.PutUint64(b[8:], formatEightDigits(middle-high*1e8))
		le.PutUint64(b[16:], formatEightDigits(n-middle*1e8))
		le.PutUint16(b[24:], crlf)
		return 26
	}

	digits := countDigits(n)
	header, offset := encodeBulkHeader(uint64(digits))
	end := offset + digits
	le.PutUint64(b[:], header)
	leadingZeros := -digits & 7
	switch {
	case digits <= 8:
		le.PutUint64(b[offset:], formatEightDigits(n)>>(leadingZeros*8))
	case digits <= 16:
		le.PutUint64(b[offset:], formatEightDigits(n/1e8)>>(leadingZeros*8))
		le.PutUint64(b[end-8:], formatEightDigits(n%1e8))
	default:
		le.PutUint64(b[offset:], formatEightDigits(n/1e16)>>(leadingZeros*8))
		le.PutUint64(b[end-16:], formatEightDigits(n/1e8%1e8))
		le.PutUint64(b[end-8:], formatEightDigits(n%1e8))
	}
	le.PutUint16(b[end:], crlf)
	return end + 2
}

// encodeBulkHeader returns the bulk string header for a length n below 100, as a
// little-endian uint64, and the header's size in bytes.
func encodeBulkHeader(n uint64) (header uint64, size int) {
	if n < 10 {
		return '$' | ('0'+n)<<8 | crlf<<16, 4
	}
	return '$' | ('0'+n/10)<<8 | ('0'+n%10)<<16 | crlf<<24, 5
}
