// Package testenv provides what tests need from outside the module: real programs and the
// shared data sets.
//
// A test whose dependency is missing skips and prints the reason, so that the suite runs with
// only Go installed. If the environment variable CI is set, the test fails instead, so that a
// broken installation cannot produce a passing run.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Program returns the path of the named program in PATH.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		reportMissing(t, name, err)
	}
	return path
}

// SharedData returns the path of a file in ../shared/data beside the module.
func SharedData(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(findModuleRoot(t), "..", "shared", "data", name)
	if _, err := os.Stat(path); err != nil {
		reportMissing(t, name, err)
	}
	return path
}

func reportMissing(t testing.TB, name string, err error) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("CI must provide %s: %v", name, err)
	}
	t.Skipf("this test needs %s: %v", name, err)
}

// findModuleRoot returns the closest directory with a go.mod, starting at the package under
// test.
func findModuleRoot(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	if err != nil {
		t.Fatalf("find the module root: %v", err)
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			t.Fatal("find the module root: no go.mod above the working directory")
		}
		dir = parent
	}
}
