package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tlcache/durable"
	"tlcache/internal/daemon"
)

func withDirectory(dir string) func(*daemon.Config) {
	return func(cfg *daemon.Config) { cfg.Dir = dir }
}

// readDirectory returns the contents of the files under dir, keyed by relative path.
func readDirectory(dir string) (map[string]string, error) {
	files, fsys := map[string]string{}, os.DirFS(dir)
	err := fs.WalkDir(fsys, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(fsys, name)
		files[name] = string(content)
		return err
	})
	return files, err
}

// mustReadDirectory calls readDirectory and fails the test on error. No daemon may be removing
// files from dir.
func mustReadDirectory(t *testing.T, dir string) map[string]string {
	t.Helper()
	files, err := readDirectory(dir)
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// copyLiveDirectory copies a running daemon's data directory as SIGKILL would leave it. It
// retries until the copy equals the source, which shows that the copy is consistent.
func copyLiveDirectory(t *testing.T, live string) string {
	t.Helper()
	dir := t.TempDir()
	waitUntil(t, "a consistent copy of the data directory", func() bool {
		if errors.Join(os.RemoveAll(dir), os.CopyFS(dir, os.DirFS(live))) != nil {
			return false
		}
		now, err := readDirectory(live)
		return err == nil && maps.Equal(now, mustReadDirectory(t, dir))
	})
	return dir
}

func TestBackupAndRestoreDoNotOverwrite(t *testing.T) {
	source, scratch := t.TempDir(), t.TempDir()
	_, client := startDaemonWithConfig(t, withDirectory(source))
	mustRunCommands(t, client, "TL.FOLLOW home:1 2", "TWEET.POST 2 hi ID 5")
	file, restored := filepath.Join(scratch, "backup"), filepath.Join(t.TempDir(), "new", "data")
	runTlctl(t, "", makeArgs("backup", file), exitOK, "backed up")
	first := mustReadDirectory(t, scratch)
	if info, err := os.Stat(file); err != nil || info.Mode() != 0o600 || len(first) != 1 {
		t.Errorf("the backup is %v, %v, among %d files", info, err, len(first))
	}

	mustRunCommands(t, client, "TWEET.POST 2 later ID 6")
	runTlctl(t, "", makeArgs("backup", file), exitFailed, "pass --force")
	runTlctl(t, "", makeArgs("backup", scratch, "--force"), exitFailed, "not a regular file")
	runTlctl(t, "", makeArgs("backup", file, "--force", "--addr", "127.0.0.1:0"), exitFailed, "connect to")
	if !maps.Equal(mustReadDirectory(t, scratch), first) {
		t.Error("a rejected or failed backup changed the directory")
	}
	runTlctl(t, "", makeArgs("backup", file, "--force"), exitOK)
	runTlctl(t, "", makeArgs("verify", file), exitOK, "valid: ")
	runTlctl(t, "", makeArgs("restore", file, "--dir", source), exitFailed, "is not empty")
	runTlctl(t, "", makeArgs("restore", file, "--dir", scratch), exitFailed, "is not empty")

	runTlctl(t, runTlctl(t, "", makeArgs("backup", "-"), exitOK), makeArgs("restore", "-", "--dir", restored), exitOK, "restored")
	runTlctl(t, "", makeArgs("verify", restored), exitOK, "valid: ")
	if format, err := os.ReadFile(filepath.Join(source, "FORMAT")); err != nil || string(format) == mustReadDirectory(t, restored)["FORMAT"] {
		t.Errorf("both directories are %s (%v)", format, err)
	}
	_, client = startDaemonWithConfig(t, withDirectory(restored))
	expectReply(t, client, "[[6 2 0 <nil>] [5 2 0 <nil>]]", "TL.RANGE", "home:1")
}

func TestRestoreKeepsTimelineCap(t *testing.T) {
	startDaemonWithConfig(t, func(cfg *daemon.Config) { cfg.Overrides.TimelineCap = new(2000) })
	file, dir := runTlctl(t, "", makeArgs("backup", "-"), exitOK), t.TempDir()
	runTlctl(t, file, makeArgs("restore", "-", "--dir", dir), exitOK, "timeline cap of 2000", "tlcache --dir '"+dir+"'\n")
	_, client := startDaemonWithConfig(t, func(cfg *daemon.Config) { cfg.Dir = dir })
	expectReply(t, client, "map[timeline-cap:2000]", "CONFIG", "GET", "timeline-cap")
	runTlctl(t, file, makeArgs("restore", "-", "--dir", t.TempDir(), "--json"), exitOK, `"timeline_cap":2000`, `"rows":`)
}

func TestCorruptBackupIsRejected(t *testing.T) {
	mustRunCommands(t, startDaemon(t), "TWEET.POST 2 hi ID 5")
	complete := runTlctl(t, "", makeArgs("backup", "-"), exitOK)
	flipped := []byte(complete)
	flipped[len(flipped)-20] ^= 1
	for stream, expected := range map[string]string{complete[:len(complete)-8]: "cut short", string(flipped): "checksum mismatch"} {
		runTlctl(t, stream, makeArgs("verify", "-", "--json"), exitCheckFailed, `"sound":false`, expected)
		cfg := daemon.DefaultConfig()
		cfg.Listen, cfg.Dir = "127.0.0.1:0", t.TempDir()
		runTlctl(t, stream, makeArgs("restore", "-", "--dir", cfg.Dir), exitFailed, expected)
		runTlctl(t, "", makeArgs("verify", cfg.Dir), exitCheckFailed, "did not finish")
		if d, err := daemon.Start(cfg); !errors.Is(err, durable.ErrIncompleteRestore) {
			t.Fatalf("the daemon started with %v, %v", d, err)
		}
	}
	dir := t.TempDir()
	runTlctl(t, "REDIS0011", makeArgs("restore", "-", "--dir", dir), exitFailed, "not a tlcache backup")
	runTlctl(t, "", makeArgs("verify", dir), exitFailed, "not a tlcache data ")
	if left := mustReadDirectory(t, dir); len(left) > 0 {
		t.Errorf("the directory has %v", left)
	}
}

func TestVerifyReportsEachCorruptFileAndIsReadOnly(t *testing.T) {
	live := t.TempDir()
	d, client := startDaemonWithConfig(t, withDirectory(live))
	mustRunCommands(t, client, "TL.FOLLOW home:1 2", "TWEET.POST 2 hi ID 5", "TL.PUSH home:1 4 4")
	if err := d.Checkpoint(); err != nil {
		t.Fatal(err)
	}
	mustRunCommands(t, client, "LIKE.ADD 5 1", "TWEET.POST 2 only-in-the-log ID 6")
	runTlctl(t, "", makeArgs("verify", live), exitFailed, "in use")
	dir := copyLiveDirectory(t, live)
	files := mustReadDirectory(t, dir)
	runTlctl(t, "", makeArgs("verify", dir), exitOK, "then 2 records")
	if !maps.Equal(mustReadDirectory(t, dir), files) {
		t.Error("verify changed the directory")
	}
	kinds := map[string]bool{}
	for name, content := range files {
		path, offset, kind := filepath.Join(dir, name), len(content)/3, filepath.Ext(name)
		switch {
		case strings.Contains(content, "only-in-the-log"):
			offset = strings.Index(content, "only-in-the-log")
		case kind == ".seal":
		case kind == ".sst" && filepath.Dir(name) == "state": // the log's tables are trimmed and about to be deleted
		case name == "FORMAT":
			offset = 0
		default:
			continue
		}
		kinds[kind] = true
		corrupt := []byte(content)
		corrupt[offset] ^= 0x10
		for _, content := range [][]byte{corrupt, []byte(content)} {
			if err := os.WriteFile(path, content, 0o600); err != nil {
				t.Fatal(err)
			}
			if bytes.Equal(content, corrupt) {
				runTlctl(t, "", makeArgs("verify", dir), exitCheckFailed, filepath.Base(path))
			}
		}
	}
	if got := fmt.Sprint(slices.Sorted(maps.Keys(kinds))); got != "[ .log .seal .sst]" {
		t.Errorf("only files with extensions %s were corrupted", got)
	}
	if err := os.RemoveAll(filepath.Join(dir, "log")); err != nil {
		t.Fatal(err)
	}
	runTlctl(t, "", makeArgs("verify", dir), exitCheckFailed, filepath.Join(dir, "log"))
}
