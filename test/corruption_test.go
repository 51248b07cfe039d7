//go:build !race

package test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"tlcache/internal/testutil/testenv"
)

type corruption struct {
	name  string
	apply func(path string, content []byte) error
}

func flipBitAt(share float64) corruption {
	return corruption{fmt.Sprint("bit flipped at ", share), func(path string, content []byte) error {
		content[int(share*float64(len(content)-1))] ^= 0x10
		return os.WriteFile(path, content, 0o600)
	}}
}

var (
	truncateToHalf = corruption{"truncated to half", func(path string, content []byte) error { return os.Truncate(path, int64(len(content)/2)) }}
	deleteFile     = corruption{"deleted", func(path string, _ []byte) error { return os.RemoveAll(path) }}
)

// createKilledDirectory returns a data directory with sstables in the state and the log, and
// acknowledged writes in the last WAL.
func createKilledDirectory(t testing.TB) (dir string, checker *crashChecker) {
	dir, checker = t.TempDir(), newCrashChecker(t, 1)
	s := startWithCheckerCap(t, dir)
	checker.runLoad(s.addr, 100, nil)
	s.process.Signal(t, syscall.SIGTERM)
	s.process.Wait(t)
	s = startWithCheckerCap(t, dir)
	checker.runLoad(s.addr, 20, nil)
	s.kill()
	s = startWithCheckerCap(t, dir) // flushes the WAL to an sstable
	checker.runLoad(s.addr, 10, nil)
	s.kill()
	if err := os.Remove(filepath.Join(dir, "BALLAST")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	return dir, checker
}

func startWithCheckerCap(t testing.TB, dir string) *daemonProcess {
	t.Helper()
	return startDaemonProcess(t, dir, "--timeline-cap", fmt.Sprint(checkerTimelineCap))
}

// findNewestFile returns the lexically last file in dir that matches pattern.
func findNewestFile(t testing.TB, dir, pattern string) (name string) {
	t.Helper()
	names, _ := fs.Glob(os.DirFS(dir), pattern)
	if len(names) == 0 {
		t.Fatalf("nothing matches %s", pattern)
	}
	return slices.Max(names)
}

func TestCorruptionIsReportedAndNeverServed(t *testing.T) {
	t.Parallel()
	validDir, checker := createKilledDirectory(t)
	allCorruptions := []corruption{flipBitAt(0.01), flipBitAt(0.5), flipBitAt(1), truncateToHalf, deleteFile}
	for pattern, corruptions := range map[string][]corruption{
		"FORMAT":           {flipBitAt(0), truncateToHalf, deleteFile},
		"log.seal":         {flipBitAt(0.5), truncateToHalf},
		"log":              {deleteFile},
		"log/*.log":        allCorruptions,
		"log/*.sst":        {flipBitAt(0.5), truncateToHalf, deleteFile},
		"log/MANIFEST-*":   allCorruptions,
		"state":            {deleteFile},
		"state/MANIFEST-*": allCorruptions,
		"state/*.sst":      {flipBitAt(0), flipBitAt(0.99), truncateToHalf, deleteFile},
	} {
		for i, h := range corruptions {
			t.Run(pattern+" "+h.name, func(t *testing.T) {
				if i > 0 {
					testenv.SkipUnlessFull(t)
				}
				dir := t.TempDir()
				name := findNewestFile(t, validDir, pattern)
				if pattern == "state/*.sst" {
					name = findLargestFile(t, validDir, pattern) // contains the tweets, all of which are read
				}
				path := filepath.Join(dir, name)
				content, _ := os.ReadFile(filepath.Join(validDir, name)) // empty for a directory
				if err := errors.Join(os.CopyFS(dir, os.DirFS(validDir)), h.apply(path, slices.Clone(content))); err != nil {
					t.Fatal(err)
				}
				for range 2 { // the first start must not have hidden the corruption
					expectCorruptionError(t, dir, checker, name)
				}
				if len(content) == 0 {
					return
				}
				// The failed starts must not have lost data.
				if err := os.WriteFile(path, content, 0o600); err != nil {
					t.Fatal(err)
				}
				if err := checker.verify(startWithCheckerCap(t, dir).client); err != nil {
					t.Error(err)
				}
			})
		}
	}
}

func findLargestFile(t testing.TB, dir, pattern string) string {
	t.Helper()
	names, _ := fs.Glob(os.DirFS(dir), pattern)
	size := func(name string) int {
		content, _ := os.ReadFile(filepath.Join(dir, name))
		return len(content)
	}
	return slices.MaxFunc(names, func(a, b string) int { return size(a) - size(b) })
}

// expectCorruptionError checks that a daemon on dir exits with an error that contains name, at
// the latest when all its tweets are read.
func expectCorruptionError(t testing.TB, dir string, checker *crashChecker, name string) {
	t.Helper()
	p := launchDaemon(t, dir, "--timeline-cap", fmt.Sprint(checkerTimelineCap))
	if addr := p.WaitForOutput(t, `msg=ready.* addr=(\S+)\s|level=ERROR`)[1]; addr != "" {
		served := 0
		if c := tryDial(t, addr); c != nil {
			defer c.conn.Close()
			for _, writer := range checker.writers {
				_ = c.write(cmdf("TWEET.LIST %d COUNT 1000 WITHTWEETS", writer.user)) // the daemon may have stopped
				if _, ok := checker.receiveReply(c); ok {
					served++
				}
			}
		}
		if served == len(checker.writers) {
			t.Fatalf("the daemon serves corrupt data; the crash checker reports: %v", checker.verify(dial(t, addr, false)))
		}
	}
	status := p.Wait(t)
	output := strings.ReplaceAll(p.Output(), dir, "") // dir contains the test's name
	// Pebble reports a missing sstable's directory and number separately.
	for part := range strings.SplitSeq(strings.TrimSuffix(name, ".sst"), "/") {
		if status != 1 || !strings.Contains(output, part) {
			t.Fatalf("got exit status %d, expected 1 and the name %s:\n%s", status, name, output)
		}
	}
}

// No sync marker lists these files, but the state's position is before the start of the log.
func TestStateFromEarlierCopyIsRejected(t *testing.T) {
	t.Parallel()
	earlier, checker := createKilledDirectory(t)
	dir := t.TempDir()
	state := filepath.Join(dir, "state")
	if err := os.CopyFS(dir, os.DirFS(earlier)); err != nil {
		t.Fatal(err)
	}
	s := startWithCheckerCap(t, dir)
	s.process.Signal(t, syscall.SIGTERM)
	s.process.Wait(t)
	if err := errors.Join(os.RemoveAll(state), os.Remove(state+".seal"), os.CopyFS(state, os.DirFS(earlier+"/state"))); err != nil {
		t.Fatal(err)
	}
	expectCorruptionError(t, dir, checker, "log is missing positions")
}
