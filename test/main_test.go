// Package test checks tlcache from outside, through its sockets and programs.
//
// By default the tests use few seeds and small sizes, and the slowest are skipped.
// TLCACHE_TEST_FULL=1 runs the full suite. TLCACHE_TEST_SEEDS selects seeds: "17" repeats
// one, and "100-500" runs a range.
package test

import (
	"flag"
	"fmt"
	"iter"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"tlcache/internal/testutil/testenv"
)

// binaryDirectory contains the programs, which are built once for all tests.
var binaryDirectory string

func TestMain(m *testing.M) {
	// Many tests spend most of their time waiting for a lease to expire or a server to start.
	err := flag.Set("test.parallel", strconv.Itoa(runtime.GOMAXPROCS(0)+2))
	if err == nil {
		binaryDirectory, err = os.MkdirTemp("", "tlcache-test")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(binaryDirectory)
	m.Run()
}

const seedsVariable = "TLCACHE_TEST_SEEDS"

// forEachSeed runs f in parallel for the seeds in TLCACHE_TEST_SEEDS. By default these are 1 to
// n in the full suite, and otherwise a sixth of them.
func forEachSeed(t *testing.T, n uint64, f func(t *testing.T, seed uint64)) {
	t.Parallel()
	if isRaceDetectorEnabled() {
		n /= 3 // Each seed takes ten times as long.
	}
	var first, last uint64
	if chosen := os.Getenv(seedsVariable); chosen != "" {
		from, to, isRange := strings.Cut(chosen, "-")
		if !isRange {
			to = from
		}
		first, last = parseID(t, from), parseID(t, to)
	} else {
		first, last = 1, testenv.ChooseSize(t, max(n/6, 1), n)
	}
	test := t.Name()
	for seed := range inclusiveRange(first, last) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("to repeat: %s=%s %s=%d go test ./test -run '^%s$'",
						testenv.FullVariable, os.Getenv(testenv.FullVariable), seedsVariable, seed, test)
				}
			})
			f(t, seed)
		})
	}
}

func isRaceDetectorEnabled() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// runConcurrently runs f on n goroutines and waits for them. Each is a subtest, so that it can
// call t.Fatal.
func runConcurrently(t *testing.T, n int, f func(t *testing.T, i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { t.Run(strconv.Itoa(i), func(t *testing.T) { f(t, i) }) })
	}
	wg.Wait()
	if t.Failed() {
		t.FailNow()
	}
}

// inclusiveRange counts up or down from first to last, inclusive.
func inclusiveRange(first, last uint64) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for n := first; yield(n) && n != last; {
			if first < last {
				n++
			} else {
				n--
			}
		}
	}
}

func parseID(t testing.TB, reply any) uint64 {
	t.Helper()
	text, _ := reply.(string)
	id, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		t.Fatalf("got %s, expected an id in a bulk string", formatReply(reply))
	}
	return id
}
