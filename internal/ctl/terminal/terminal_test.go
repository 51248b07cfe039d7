package terminal

import (
	"slices"
	"testing"
	"unicode"

	"github.com/go-json-experiment/json"
)

func TestEscapeReplacesControlCharacters(t *testing.T) {
	for text, expected := range map[string]string{
		"plain \"é\" 世界 مرحبا":     "plain \"é\" 世界 مرحبا",
		"👩\u200d👩\u200d👧 \ufffd":   "👩\u200d👩\u200d👧 \ufffd",
		"\x1b[2J\r\n\t\x7f":        `\x1b[2J\r\n\t\x7f`,
		"\u009b31m \x9b31m":        `\u009b31m \x9b31m`,
		"\u202egpj\u2066\u2028 \b": `\u202egpj\u2066\u2028 \b`,
	} {
		if got := Escape(text); got != expected {
			t.Errorf("Escape(%q) = %q, expected %q", text, got, expected)
		}
	}
	for r := range unicode.MaxRune {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control) && Escape(string(r)) == string(r) {
			t.Errorf("%U is not escaped", r)
		}
	}
}

func TestEscapeJSONPreservesTheDecodedValue(t *testing.T) {
	const text = "é\x1b\x7f\u009b\u202e\U000e0001"
	encoded, _ := json.Marshal(text)
	safe := EscapeJSON(encoded)
	var decoded string
	if err := json.Unmarshal(safe, &decoded); err != nil || decoded != text || Escape(string(safe)) != string(safe) {
		t.Errorf("got %q, which decodes to %q, %v", safe, decoded, err)
	}
}

func TestTableAlignsByDisplayWidth(t *testing.T) {
	table := Table{RightAligned: []int{1}}
	table.AddRow("世界", 1, "wide 世界世界")
	table.AddRow("e\u0301", 100, "combining")
	table.AddRow("\n", 10, "")
	expected := []string{"世界    1  wide 世…", "e\u0301     100  combining", `\n     10`}
	if got := table.FormatLines(20); !slices.Equal(got, expected) {
		t.Errorf("got\n%q, expected\n%q", got, expected)
	}
}

func TestSparklineDistinguishesSmallValuesFromZero(t *testing.T) {
	if got := FormatSparkline([]float64{0, 1, 500, 1000}); got != "▁▂▅█" {
		t.Errorf("got %s, expected ▁▂▅█", got)
	}
}
