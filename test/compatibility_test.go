//go:build !race

package test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tlcache/internal/ctl/offline"
	"tlcache/internal/daemon"
	"tlcache/internal/testutil/model"
)

// The released commit 974ac5a wrote this directory (see testdata/first-release-directory.sh).
// Part 1 is in a checkpoint. Part 2 is only in the log, because of kill -9.
func TestDirectoryOfFirstReleaseOpens(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	archive, err := filepath.Abs("testdata/first-release-directory.tar.gz")
	if err != nil {
		t.Fatal(err)
	}
	runProgram(t, "tar", "-xzf", archive, "-C", dir)
	if c, err := offline.Verify(vfs.Default, dir, func(offline.Contents) {}); err != nil || c.Rows == 0 || c.Records < 30 {
		t.Fatalf("the directory contains %+v, %v; expected rows and a log", c, err)
	}
	s := startServer(t, func(cfg *daemon.Config) { cfg.FS, cfg.Dir = vfs.Default, dir })
	s.runBackgroundTasks() // removes the follows of the deleted users
	for range 2 {
		s.expectReleasedPart(1)
		s.expectReleasedPart(2)
		s.expect("2", cmdf("HGET both runs"))
		s.restart()
	}
}

func (s *server) expectReleasedPart(part uint64) {
	s.t.Helper()
	fill := strings.NewReplacer("#", fmt.Sprint(part)).Replace
	request := func(text string) command { return cmdf("%s", fill(text)) }
	id := func(n uint64) uint64 { return 100*part + n }

	s.expectIDs([]uint64{id(4), id(3), id(2), id(1)}, "TL.RANGE home:%d", part)
	s.expectIDs([]uint64{id(3)}, "TL.RANGE late:%d", part)
	for _, c := range []struct {
		request  string
		expected any
	}{
		{"TL.FOLLOWINGCOUNT home:#", 5},
		{"TL.FOLLOWS home:# #1 #2 #3 #4 #5 #6 group:#", []any{1, 1, 1, 1, 0, 0, 1}}, // #5 is deleted, and #6 unfollowed
		{"TL.FOLLOWERCOUNT #1", 2},
		{"TL.RANGE pushed:#", []any{[]any{fill("#21"), "5", 2, nil}}},
		{"TWEET.GET #07", nil},
		{"TWEET.POST #5 again", model.Error("DELETED")},
		{"LIKE.COUNT #01", []any{1}},
		{"HMGET hash:# name count gone", []any{"value", "41", nil}},
		{"BF.MEXISTS seen:# a b c d e f", []any{1, 1, 1, 1, 1, 0}},
		{"BF.CARD seen:#", 5},
		{"EXISTS dropped:#", 0},
	} {
		s.expect(c.expected, request(c.request))
	}
	for _, c := range []struct {
		id, field string
		expected  any
	}{
		{"#01", "text", "edited"},
		{"#01", "flags", 4},
		{"#01", "created", 1000},
		{"#01", "retweets", 1},
		{"#01", "liked", 1},
		{"#02", "retweet_of", fill("#01")},
		{"#03", "reply_to", fill("#01")},
		{"#04", "sources", []any{fill("group:#")}},
		{"#05", "text", "muted"},
		{"#06", "hidden", 1},
		{"#08", "text", "of a hidden user"},
	} {
		get := request("TWEET.GET " + c.id + " VIEWER 7")
		s.compare(cmd(get, c.field), c.expected, pairsToMap(s.asArray(s.do(get)))[c.field])
	}
	if left := s.do(request("TTL hash:#")).(int); left <= 0 {
		s.t.Errorf("the hash has %d seconds left", left)
	}
	// The server's clock is earlier than the directory's timestamps, so the token has not
	// expired.
	retried := parseID(s.t, s.do(request("TWEET.POST #7 once TOKEN token:#")))
	s.expectIDs([]uint64{retried}, "TWEET.LIST %d7", part)
}

// testdata/format1-directory.sh lists the directory's contents.
func TestDirectoryOfFormat1IsMigrated(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	archive, err := filepath.Abs("testdata/format1-directory.tar.gz")
	if err != nil {
		t.Fatal(err)
	}
	runProgram(t, "tar", "-xzf", archive, "-C", dir)
	written := time.Date(2027, time.January, 9, 18, 0, 0, 0, time.UTC)
	s := startServer(t, func(cfg *daemon.Config) {
		cfg.FS, cfg.Dir, cfg.Now = vfs.Default, dir, func() time.Time { return written }
	})
	s.expectMastodonSettings()
	s.expect(model.ErrConflict, cmdf("TWEET.POST 5 two TOKEN k"))
	s.expectIDs([]uint64{parseID(t, s.mustDo("TWEET.POST 5 one TOKEN k"))}, "TWEET.LIST 5")
	s.mustDo("LIKE.REM 300 5") // the backfill of the index by user may not have reached this like
	s.restart()
	s.runBackgroundTasks()
	s.expect([]any{"0", []any{"4"}}, cmdf("TL.FOLLOWING home:1 0"))
	s.expect(0, cmdf("EXISTS home:2 home:3"))
	s.expect([]any{2, 2, 1, 1}, cmdf("LIKE.COUNT 1 299 300 301"))
	s.mustDo("USER.DEL 4")
	s.runBackgroundTasks()
	s.expect([]any{1, 1, 0, 0}, cmdf("LIKE.COUNT 1 299 300 301"))
}

func TestUpgradePurgesTextDeletedInFormat1(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	archive, err := filepath.Abs("testdata/first-release-directory.tar.gz")
	if err != nil {
		t.Fatal(err)
	}
	runProgram(t, "tar", "-xzf", archive, "-C", dir)
	const deleted = "of a deleted use" // one chunk of a tweet that testdata/first-release-directory.sh deletes
	if len(findText(t, vfs.Default, dir, deleted)) == 0 {
		t.Fatalf("no file of format 1 contains %q", deleted)
	}
	s := startServer(t, withRealDisk, func(cfg *daemon.Config) { cfg.Dir = dir })
	waitUntil(t, "the automatic purge", func() bool {
		_, err := os.Stat(filepath.Join(dir, "PURGE"))
		return err == nil
	})
	s.expectNotOnDisk(deleted)
}

// testdata/format1-replies.sh lists the directory's contents.
func TestRepliesOfFormat1AreIndexed(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	archive, err := filepath.Abs("testdata/format1-replies.tar.gz")
	if err != nil {
		t.Fatal(err)
	}
	runProgram(t, "tar", "-xzf", archive, "-C", dir)
	s := startServer(t, func(cfg *daemon.Config) { cfg.FS, cfg.Dir = vfs.Default, dir })
	s.expectIDs([]uint64{2000, 1600, 1507, 1200, 1007, 800, 507, 400, 7}, "TL.RANGE home:2")
	s.mustDo("TWEET.DEL 1007 800") // the index may not have reached these
	s.restart()
	s.runBackgroundTasks()
	s.mustDo("TWEET.DEL 507")
	s.mustDo("TL.EVICT home:2")
	s.expectIDs([]uint64{2000, 1600, 1507, 1200, 400, 7}, "TL.RANGE home:2")
	s.expectIDs([]uint64{801, 799}, "TWEET.LIST 1 MAXID 802 COUNT 2")
}
