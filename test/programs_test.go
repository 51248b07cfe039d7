//go:build !race

// The programs are built without the race detector, so running their tests under it would add
// no coverage.

package test

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"tlcache/internal/testutil/testenv"
)

var installPrograms = sync.OnceValue(func() error {
	// The test cache tracks only the files that this process accesses.
	if err := filepath.WalkDir("..", func(_ string, d fs.DirEntry, err error) error {
		if err == nil && d.Name() == ".git" {
			return fs.SkipDir
		}
		return err
	}); err != nil {
		return err
	}
	// The programs reuse this test's compiled packages only if they are built with the same
	// settings: no profile, and the same CGO_ENABLED. Omitting symbols shortens the link.
	build := exec.Command("go", "install", "-pgo=off", "-ldflags=-s -w", "tlcache/cmd/...")
	build.Env = append(os.Environ(), "GOBIN="+binaryDirectory)
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", build, err, output)
	}
	return nil
})

// getProgramPath returns the path of tlcache or tlctl, built with go install.
func getProgramPath(t testing.TB, name string) string {
	t.Helper()
	if err := installPrograms(); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(binaryDirectory, name)
}

// runProgram returns the output of a program, which must exit with status 0.
func runProgram(t testing.TB, path string, args ...string) string {
	t.Helper()
	p := testenv.Start(t, path, args...)
	if status := p.Wait(t); status != 0 {
		t.Fatalf("%s %v exited with status %d:\n%s", filepath.Base(path), command(args), status, p.Output())
	}
	return p.Output()
}

// A daemonProcess is a running tlcache program and a connection to it.
type daemonProcess struct {
	*client
	process *testenv.Process
	addr    string
}

func launchDaemon(t testing.TB, dir string, flags ...string) *testenv.Process {
	t.Helper()
	return testenv.Start(t, getProgramPath(t, "tlcache"), append([]string{"--listen", "127.0.0.1:0", "--dir", dir}, flags...)...)
}

func startDaemonProcess(t testing.TB, dir string, flags ...string) *daemonProcess {
	t.Helper()
	return connectTo(t, launchDaemon(t, dir, flags...))
}

// startInShell is startDaemonProcess after the shell command setup, such as ulimit.
func startInShell(t testing.TB, setup, dir string, flags ...string) *daemonProcess {
	t.Helper()
	shell := []string{"-c", setup + ` && exec "$0" "$@"`, getProgramPath(t, "tlcache"), "--listen", "127.0.0.1:0", "--dir", dir}
	return connectTo(t, testenv.Start(t, "sh", append(shell, flags...)...))
}

func connectTo(t testing.TB, p *testenv.Process) *daemonProcess {
	t.Helper()
	addr := p.WaitForOutput(t, `msg=ready.* addr=(127\.0\.0\.1:\d+)\s`)[1]
	return &daemonProcess{dial(t, addr, false), p, addr}
}

func (s *daemonProcess) kill() {
	s.t.Helper()
	s.process.Signal(s.t, syscall.SIGKILL)
	s.process.Wait(s.t)
}
