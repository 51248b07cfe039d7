// Package longdouble parses, adds and formats numbers as Redis does on x86-64,
// where C's long double has a 64-bit mantissa. With float64, 0.1 + 0.2 would not
// format as "0.3", and integers above 2^53 would lose digits.
package longdouble

import (
	"bytes"
	"math"
	"math/big"
	"regexp"
	"strconv"
)

const (
	mantissaBits = 64
	// The exponent range of a finite number, as returned by big.Float.MantExp.
	minExponent = -16445
	maxExponent = 16384

	// maxTextBytes is the longest input that fits in Redis's buffer.
	maxTextBytes = 5<<10 - 1
	// maxWrittenExponent bounds the cost of parsing. With a larger exponent, no
	// mantissa of up to maxTextBytes brings the number back into range.
	maxWrittenExponent = 4*maxTextBytes - minExponent

	decimals = 17
)

// The syntax that strtold accepts, except NaN. Package big accepts more.
var (
	infinity    = regexp.MustCompile(`(?i)^[+-]?inf(?:inity)?$`)
	decimal     = regexp.MustCompile(`(?i)^[+-]?(\d+\.?\d*|\.\d+)(?:e([+-]?\d+))?$`)
	hexadecimal = regexp.MustCompile(`(?i)^[+-]?0x([\da-f]+\.?[\da-f]*|\.[\da-f]+)(?:p([+-]?\d+))?$`)
)

// Parse parses text as a number, which may be infinite. It returns false if text
// is malformed, overflows, or underflows to zero.
func Parse(text []byte) (*big.Float, bool) {
	if len(text) > maxTextBytes {
		return nil, false
	}
	x := new(big.Float).SetPrec(mantissaBits)
	if digits, scale, ok := parseShortDecimal(text); ok { // both are exact, so the quotient is rounded once
		return x.Quo(x.SetInt64(digits), new(big.Float).SetInt64(scale)), true
	}
	parts := decimal.FindSubmatch(text)
	if parts == nil {
		parts = hexadecimal.FindSubmatch(text)
	}
	if parts == nil {
		if !infinity.Match(text) {
			return nil, false
		}
		return x.SetInf(text[0] == '-'), true
	}
	if len(bytes.Trim(parts[1], "0.")) == 0 {
		return x, true
	}
	exponent, _ := strconv.Atoi(string(parts[2])) // 0 if absent, and clamped if huge
	if exponent < -maxWrittenExponent || exponent > maxWrittenExponent {
		return nil, false
	}
	// Converting from an exact big.Rat rounds only once.
	exact, ok := new(big.Rat).SetString(string(text))
	if !ok {
		return nil, false
	}
	exponent = x.SetRat(exact).MantExp(nil)
	return x, minExponent <= exponent && exponent <= maxExponent
}

// parseShortDecimal is the fast path: it parses a number such as -12.5 as digits/scale.
func parseShortDecimal(text []byte) (digits, scale int64, ok bool) {
	const maxDigits = 18
	integer, fraction, _ := bytes.Cut(text, []byte("."))
	if len(text) > maxDigits || len(integer) == 0 {
		return 0, 0, false
	}
	digits, err := strconv.ParseInt(string(integer)+string(fraction), 10, 64)
	return digits, int64(math.Pow10(len(fraction))), err == nil
}

// AppendSum appends x + y to dst if the sum is finite, formatted with at most 17
// decimals and no exponent.
func AppendSum(dst []byte, x, y *big.Float) (_ []byte, finite bool) {
	if x.IsInf() || y.IsInf() {
		return dst, false
	}
	sum := new(big.Float).SetPrec(mantissaBits).Add(x, y)
	if sum.MantExp(nil) > maxExponent {
		return dst, false
	}
	text := bytes.TrimSuffix(bytes.TrimRight(sum.Append(nil, 'f', decimals), "0"), []byte("."))
	if string(text) == "-0" {
		text = text[1:]
	}
	return append(dst, text...), true
}
