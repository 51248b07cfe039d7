package durable_test

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"tlcache/durable"
)

func openDirectory(fs vfs.FS, dir string) (*durable.Directory, error) {
	return durable.Open(fs, dir, slog.New(slog.DiscardHandler))
}

func mustOpen(t *testing.T, fs vfs.FS, dir string) *durable.Directory {
	t.Helper()
	directory, err := openDirectory(fs, dir)
	must(t, err)
	return directory
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOpenLocksTheDirectory(t *testing.T) {
	dir := t.TempDir()
	first := mustOpen(t, vfs.Default, dir)
	if _, err := openDirectory(vfs.Default, dir); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("opening a locked directory returned error %v, expected one containing \"in use\"", err)
	}
	must(t, first.Close())
	must(t, mustOpen(t, vfs.Default, dir).Close())
}

func TestCommitSurvivesAPowerCut(t *testing.T) {
	const dir = "new/parents/data"
	fs := vfs.NewCrashableMem()
	directory := mustOpen(t, fs, dir)
	if !mustOpen(t, fs.CrashClone(vfs.CrashCloneCfg{}), dir).IsFresh {
		t.Error("a directory that was never committed is not fresh")
	}
	must(t, directory.Commit())
	if again := mustOpen(t, fs.CrashClone(vfs.CrashCloneCfg{}), dir); again.IsFresh || again.Instance != directory.Instance {
		t.Errorf("after a commit, Fresh is %t and Instance %q; expected false and %q", again.IsFresh, again.Instance, directory.Instance)
	}
}

func TestOnlyCommitUpgradesFormat1(t *testing.T) {
	const version1, version2 = `{"version":1,"instance":"a"}` + "\n", `{"version":2,"instance":"a"}` + "\n"
	dir := t.TempDir()
	path := filepath.Join(dir, "FORMAT")
	expectFormat := func(step, expected string) {
		t.Helper()
		if actual, err := os.ReadFile(path); err != nil || string(actual) != expected {
			t.Fatalf("after %s, FORMAT is %q, %v; expected %q", step, actual, err, expected)
		}
	}
	must(t, os.WriteFile(path, []byte(version1), 0o600))
	inspected, err := durable.Inspect(vfs.Default, dir, slog.New(slog.DiscardHandler))
	must(t, err)
	must(t, inspected.Close())
	expectFormat("Inspect", version1)
	opened := mustOpen(t, vfs.Default, dir)
	expectFormat("Open", version1)
	must(t, errors.Join(opened.Commit(), opened.Close()))
	expectFormat("Commit", version2)
}

func TestRejectsUnreadableFormat(t *testing.T) {
	dir := t.TempDir() // shared, so that a failed Open that keeps the lock is detected
	for content, expected := range map[string]string{
		`{"version":1000,"instance":"a"}`: "upgrade tlcache",
		`{"version":1,"inst`:              "damaged",
		`{"version":1}`:                   "damaged",
		`{"instance":"a"}`:                "damaged",
		``:                                "damaged",
	} {
		must(t, os.WriteFile(filepath.Join(dir, "FORMAT"), []byte(content), 0o600))
		_, err := openDirectory(vfs.Default, dir)
		if err == nil || !strings.Contains(err.Error(), expected) || errors.Is(err, durable.ErrNewerFormat) == (expected == "damaged") {
			t.Errorf("format %q returned error %v, expected one containing %q", content, err, expected)
		}
	}
}

func TestRejectsMissingDatabase(t *testing.T) {
	fs := vfs.NewMem()
	directory := mustOpen(t, fs, "data")
	db, err := directory.OpenPebble("part", &pebble.Options{})
	must(t, err)
	must(t, errors.Join(db.Close(), directory.Commit(), directory.Close(), fs.RemoveAll("data/part"), fs.Remove("data/part.seal")))
	if _, err := mustOpen(t, fs, "data").OpenPebble("part", &pebble.Options{}); !errors.Is(err, pebble.ErrDBDoesNotExist) {
		t.Errorf("opening a deleted database returned error %v, expected %v", err, pebble.ErrDBDoesNotExist)
	}
}
