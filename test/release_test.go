//go:build !race

package test

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"tlcache/internal/testutil/testenv"
)

// A release takes minutes to build, so this checks one that is already there:
//
//	scripts/release v1.0.0 && TLCACHE_TEST_RELEASE=v1.0.0 go test ./test -run TestRelease
func TestReleaseRunsTheReadmeOutsideTheCheckout(t *testing.T) {
	t.Parallel()
	version := os.Getenv("TLCACHE_TEST_RELEASE")
	if version == "" {
		t.Skip("TLCACHE_TEST_RELEASE names no release")
	}
	dist, err := filepath.Abs(filepath.Join("..", "dist", version))
	if err != nil {
		t.Fatal(err)
	}
	runProgram(t, "sh", "-c", `cd "$0" && shasum -c SHA256SUMS`, dist)
	name, unpacked := strings.Join([]string{"tlcache", version, runtime.GOOS, runtime.GOARCH}, "-"), t.TempDir()
	runProgram(t, "tar", "-C", unpacked, "-xzf", filepath.Join(dist, name+".tar.gz"))
	in := func(file string) string { return filepath.Join(unpacked, name, file) }
	for _, program := range []string{"tlcache", "tlctl"} {
		if got := runProgram(t, in(program), "--version"); !strings.HasSuffix(got, version+"\n") {
			t.Errorf("%s --version prints %q", program, got)
		}
	}

	addr := testenv.Start(t, in("tlcache"), "--listen", "127.0.0.1:0").WaitForOutput(t, `msg=ready.* addr=(\S+)\s`)[1]
	input, lines := readTranscripts(t, in("README.md"))
	var expected strings.Builder
	for _, line := range lines {
		expected.WriteString(line.text + "\n")
	}
	if got := runRedisCLI(t, addr, input, "--no-raw"); got != expected.String() || got == "" {
		t.Errorf("the README's example prints:\n%s\nexpected:\n%s", got, &expected)
	}
}
