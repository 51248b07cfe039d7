package longdouble

import (
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	longest := "1." + strings.Repeat("0", maxTextBytes-2)
	for valid, texts := range map[bool][]string{
		true: {
			"0", "-0", "+1", "007", "1.", ".5", "1E+3", "0x10", "0X.8P-1", "inf", "-Infinity",
			"0e99999999999999999999", "1.18e4932", "2e-4951", longest,
		},
		false: {
			"", " 1", "1 ", "1\n", ".", "e1", "1e", "--1", "nan", "infi", "1/2", "1_0", "0b1", "0x", "1p2",
			"1e99999999999999999999", "1e-99999999999999999999", "1.19e4932", "1.8e-4951", longest + "0",
		},
	} {
		for _, text := range texts {
			if _, ok := Parse([]byte(text)); ok != valid {
				t.Errorf("Parse(%.40q) succeeds: %v, expected %v", text, ok, valid)
			}
		}
	}
}

func TestAppendSum(t *testing.T) {
	for _, c := range []struct{ x, y, expected string }{
		{"0.1", "0.2", "0.3"},
		{"10.5", "0.1", "10.6"},
		{"5.0e3", "010", "5010"},
		{"1000", "1.8", "1001.79999999999999999"},
		{"0", "-1e-30", "0"},
		{"0", "1e30", "1000000000000000000024696061952"},
		{"9223372036854775807", "2", "9223372036854775809"},
		{"0x10", "0x1p-2", "16.25"},
		{"1e4932", "1e4932", ""},
		{"inf", "-inf", ""},
	} {
		x, _ := Parse([]byte(c.x))
		y, _ := Parse([]byte(c.y))
		if got, finite := AppendSum(nil, x, y); string(got) != c.expected || finite != (c.expected != "") {
			t.Errorf("%s + %s = %q, %v; expected %q", c.x, c.y, got, finite, c.expected)
		}
	}
}

func FuzzSumsParse(f *testing.F) {
	f.Add([]byte("-1.5e300"))
	f.Add([]byte("0x1.8p-3"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if x, ok := Parse(text); ok {
			sum, finite := AppendSum(nil, x, x)
			if _, ok := Parse(sum); ok != finite {
				t.Errorf("twice %q is %q, which parses: %v", text, sum, ok)
			}
		}
	})
}
