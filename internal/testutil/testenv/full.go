package testenv

import (
	"os"
	"testing"
)

// FullVariable selects the full suite, which CI runs. The default suite uses fewer seeds and
// smaller sizes, and skips the slowest tests.
const FullVariable = "TLCACHE_TEST_FULL"

func isFull() bool { return os.Getenv(FullVariable) != "" }

// SkipUnlessFull skips a slow test unless TLCACHE_TEST_FULL is set.
func SkipUnlessFull(t testing.TB) {
	t.Helper()
	if !isFull() {
		t.Skipf("this test is slow; set %s=1 to run it", FullVariable)
	}
}

// ChooseSize returns full if TLCACHE_TEST_FULL is set. Otherwise it logs and returns reduced.
func ChooseSize[T any](t testing.TB, reduced, full T) T {
	t.Helper()
	if isFull() {
		return full
	}
	t.Logf("using %v; set %s=1 for %v", reduced, FullVariable, full)
	return reduced
}
