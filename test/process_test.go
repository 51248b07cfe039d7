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

	"tlcache/internal/testutil/model"
)

func TestSIGTERMDrainsAndExitsZero(t *testing.T) {
	t.Parallel()
	for _, fsync := range []string{"always", "everysec"} {
		t.Run(fsync, func(t *testing.T) {
			dir := t.TempDir()
			s := startDaemonProcess(t, dir, "--fsync", fsync)
			dial(t, s.addr, false).mustDo("SUBSCRIBE idle")
			s.mustDo("TL.FOLLOW home 1")

			// The pipeline is one small write, so the first reply proves that all of it has arrived.
			var posts []command
			for id := range inclusiveRange(1, 50) {
				posts = append(posts, cmdf("TWEET.POST 1 text ID %d", id))
			}
			s.send(posts...)
			for i, post := range posts {
				s.compare(post, post[len(post)-1], s.receive())
				if i == 0 {
					s.process.Signal(t, syscall.SIGTERM)
				}
			}
			if status := s.process.Wait(t); status != 0 {
				t.Fatalf("exit status %d, expected 0:\n%s", status, s.process.Output())
			}
			startDaemonProcess(t, dir).expect(len(posts), cmdf("TL.LEN home"))
		})
	}
}

func TestLockedDirectoryIsRejected(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := startDaemonProcess(t, dir, "--pull-threshold", "off")
	first.mustDo("TL.FOLLOW home 1")
	first.expectIDs(nil, "TL.RANGE home")

	second := launchDaemon(t, dir)
	if status := second.Wait(t); status <= 0 || !strings.Contains(second.Output(), dir) {
		t.Errorf("the second daemon exited with status %d, expected a failure that names %s:\n%s", status, dir, second.Output())
	}

	first.mustDo("TWEET.POST 1 text ID 5")
	first.expect(model.OK, cmdf("FANOUT.WAIT"))
	first.kill()
	startDaemonProcess(t, dir).expectIDs([]uint64{5}, "TL.RANGE home")
}

func TestFlagsAreReadFromEnvironment(t *testing.T) {
	t.Setenv("TLCACHE_TIMELINE_CAP", "2")
	s := startDaemonProcess(t, t.TempDir())
	for id := range inclusiveRange(1, 3) {
		s.mustDo("TL.PUSH home %d 1", id)
	}
	s.expectIDs([]uint64{3, 2}, "TL.RANGE home")
}

// A limit on the file size makes a real write fail.
func TestFailedWriteStopsTheProgram(t *testing.T) {
	t.Parallel()
	dir, checker := t.TempDir(), newCrashChecker(t, 1)
	s := startInShell(t, "ulimit -f 400", dir, "--timeline-cap", fmt.Sprint(checkerTimelineCap))
	checker.runLoad(s.addr, 1_000_000, nil)
	if status, output := s.process.Wait(t), s.process.Output(); status != 1 || !strings.Contains(output, dir) || strings.Contains(output, "goroutine") {
		t.Errorf("got exit status %d, expected 1 and one line with the file:\n%s", status, output)
	}
	checker.mustVerify(startWithCheckerCap(t, dir).client)
}

func TestDataFilesAreOwnerOnly(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	forEachEntry := func(visit func(path string, info fs.FileInfo) error) {
		if err := filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
			if err != nil {
				return err
			}
			return visit(path, info)
		}); err != nil {
			t.Fatal(err)
		}
	}
	useAndCheck := func(shared ...string) {
		s := startInShell(t, "umask 0", dir)
		s.mustDo("TWEET.POST 1 secret")
		s.process.Signal(t, syscall.SIGTERM)
		s.process.Wait(t)
		forEachEntry(func(path string, info fs.FileInfo) error {
			if open := info.Mode().Perm()&0o077 != 0; open != slices.Contains(shared, path) {
				t.Errorf("%s has mode %v", path, info.Mode())
			}
			return os.Chmod(path, 0o777) // for the next start
		})
	}
	forEachEntry(func(path string, _ fs.FileInfo) error { return os.Chmod(path, 0o777) })
	useAndCheck()
	useAndCheck()

	foreign := filepath.Join(dir, "notes")
	if err := errors.Join(os.WriteFile(foreign, nil, 0o600), os.Chmod(foreign, 0o644)); err != nil {
		t.Fatal(err)
	}
	useAndCheck(dir, foreign)
}
