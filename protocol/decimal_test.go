package protocol

import (
	"strconv"
	"strings"
	"testing"
)

func FuzzParseIntegers(f *testing.F) {
	for _, s := range []string{
		"", "0", "-0", "-", "+1", "007", "-007", " 1", "1 ", "1_000", "1e3", "0x10", "12345678",
		"9223372036854775807", "9223372036854775808", "-9223372036854775808", "-9223372036854775809",
		"18446744073709551615", "18446744073709551616", "99999999999999999999", "100000000000000000000",
		strings.Repeat("0", 100), strings.Repeat("0", 100) + "18446744073709551615",
		strings.Repeat("0", 100) + "18446744073709551616",
	} {
		f.Add(s)
	}
	f.Fuzz(checkIntegers)
}

func TestEveryByteAtEveryDigit(t *testing.T) {
	for _, id := range []string{"1234567890123456789", "0000000000000000000", "09999999999999999999"} {
		for index := range id {
			for c := range 256 {
				checkIntegers(t, id[:index]+string([]byte{byte(c)})+id[index+1:])
			}
		}
	}
}

func checkIntegers(t *testing.T, s string) {
	expectedUint, err := strconv.ParseUint(s, 10, 64)
	if got, ok := ParseUint([]byte(s)); ok != (err == nil) || ok && got != expectedUint {
		t.Errorf("ParseUint(%q) = %d, %t; strconv gives %d, %v", s, got, ok, expectedUint, err)
	}
	expectedInt, err := strconv.ParseInt(s, 10, 64)
	canonical := err == nil && strconv.FormatInt(expectedInt, 10) == s
	if got, ok := ParseInt([]byte(s)); ok != canonical || ok && got != expectedInt {
		t.Errorf("ParseInt(%q) = %d, %t; expected %d, %t", s, got, ok, expectedInt, canonical)
	}
}

func BenchmarkParseUint(b *testing.B) {
	id := []byte("1876543210987654321")
	for b.Loop() {
		ParseUint(id)
	}
}
