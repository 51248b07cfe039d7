package glob_test

import (
	"math/rand/v2"
	"path"
	"strings"
	"testing"

	"tlcache/internal/util/glob"
)

func expectMatch(t *testing.T, pattern, text string, expected bool) {
	t.Helper()
	if got := glob.Match([]byte(pattern), []byte(text)); got != expected {
		t.Errorf("Match(%q, %q) = %t, expected %t", pattern, text, got, expected)
	}
}

func TestAgreesWithPathMatch(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	joinRandom := func(parts ...string) string {
		var s strings.Builder
		for range rng.IntN(6) {
			s.WriteString(parts[rng.IntN(len(parts))])
		}
		return s.String()
	}
	for i := 0; i < 50_000 && !t.Failed(); i++ {
		pattern, text := joinRandom("a", "b", "*", "*", "?", `\*`, "[ac]", "[^a]", "[a-b]", `[\]b]`), joinRandom("a", "a", "b", "c", "*", "]")
		expected, err := path.Match(pattern, text)
		if err != nil {
			t.Fatal(err)
		}
		expectMatch(t, pattern, text, expected)
	}
}

func TestFollowsRedisWherePathMatchDiffers(t *testing.T) {
	expectMatch(t, "*", "a/b", true)
	expectMatch(t, "?", "é", false)
	expectMatch(t, "??", "é", true)
	expectMatch(t, "[c-a]", "b", true)
	expectMatch(t, "[ab", "b", true)
	expectMatch(t, "[]", "]", false)
	expectMatch(t, "[^]", "x", true)
	expectMatch(t, `a\`, `a\`, true)
}

// A matcher that backtracks through every star would never finish.
func TestManyStars(t *testing.T) {
	expectMatch(t, strings.Repeat("a*", 200)+"b", strings.Repeat("a", 500), false)
}
