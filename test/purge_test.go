package test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tlcache/durable/backup"
	"tlcache/internal/daemon"
	"tlcache/internal/testutil/model"
)

// makeMarker returns incompressible text, which is stored verbatim in every file.
func makeMarker(seed uint64) string { return makeRandomText(seed, 96) }

func withRealDisk(cfg *daemon.Config) { cfg.FS = vfs.Default }

// findText returns the files under path that contain any 16-byte chunk of text.
func findText(t testing.TB, disk vfs.FS, path, text string) (paths []string) {
	t.Helper()
	info, err := disk.Stat(path)
	var names []string
	var content []byte
	var file vfs.File
	if err == nil && info.IsDir() {
		names, err = disk.List(path)
	} else if err == nil && disk.PathBase(path) != "BALLAST" && disk.PathBase(path) != "LOCK" {
		if file, err = disk.Open(path); err == nil {
			content, err = io.ReadAll(file)
			file.Close()
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // Pebble deletes files in the background
		t.Fatal(err)
	}
	for _, name := range names {
		paths = append(paths, findText(t, disk, disk.PathJoin(path, name), text)...)
	}
	for chunk := range slices.Chunk([]byte(text), 16) {
		if bytes.Contains(content, chunk) {
			return []string{path}
		}
	}
	return paths
}

func (s *server) findText(text string) []string { return findText(s.t, s.cfg.FS, s.cfg.Dir, text) }

func (s *server) expectOnDisk(suffix, text string) {
	s.t.Helper()
	if paths := s.findText(text); !slices.ContainsFunc(paths, func(path string) bool { return strings.HasSuffix(path, suffix) }) {
		s.t.Fatalf("the text is in %q, expected it in a %s file", paths, suffix)
	}
}

func (s *server) expectNotOnDisk(text string) {
	s.t.Helper()
	if paths := s.findText(text); len(paths) > 0 {
		s.t.Fatalf("the text is in %q, expected it in no file", paths)
	}
}

func (s *server) purge() { s.t.Helper(); s.expect(model.Status("OK"), cmd("STORAGE.PURGE")) }

// saveAndDeleteTweet leaves text in an sstable of the store.
func (s *server) saveAndDeleteTweet(text string) {
	s.t.Helper()
	s.mustPipeline([]command{cmd("TWEET.POST", 1, text, "ID", 5)})
	s.checkpoint()
	s.mustDo("TWEET.DEL 5")
	s.expectOnDisk(".sst", text)
}

func TestPurgeRemovesDeletedText(t *testing.T) {
	t.Parallel()
	s := startServer(t, withRealDisk, withFlushAllowed)
	seed := uint64(0)
	for _, suffix := range []string{".sst", ".log"} {
		for _, deletion := range []string{"TWEET.DEL", "TWEET.EDIT", "USER.DEL", "HDEL", "HSET", "DEL", "PEXPIRE", "FLUSHALL"} {
			t.Log(deletion, "of text in a", suffix, "file")
			seed++
			deleted, kept := makeMarker(seed), makeMarker(1000+seed)
			post, hset := cmd("TWEET.POST", seed, deleted, "ID", seed), cmd("HSET", seed, "field", deleted, "other", 1)
			commands := map[string][]command{
				"TWEET.DEL":  {post, cmd("TWEET.DEL", seed)},
				"TWEET.EDIT": {post, cmd("TWEET.EDIT", seed, "edited")},
				"USER.DEL":   {post, cmd("USER.DEL", seed)},
				"FLUSHALL":   {post, cmd("FLUSHALL")},
				"HDEL":       {cmd("HSET", seed, deleted, 1, "other", 1), cmd("HDEL", seed, deleted)},
				"HSET":       {hset, cmd("HSET", seed, "field", "replaced")},
				"DEL":        {hset, cmd("DEL", seed)},
				"PEXPIRE":    {hset, cmd("PEXPIRE", seed, 10)},
			}[deletion]
			if s.mustPipeline(commands[:1]); suffix == ".sst" {
				s.checkpoint()
			}
			s.expectOnDisk(suffix, deleted)
			s.mustPipeline([]command{commands[1], cmd("HSET", "kept", seed, kept)})
			s.clock.advance(2 * time.Second)
			s.purge()
			s.expectNotOnDisk(deleted)
			s.expectOnDisk(".sst", kept)
			s.expect(kept, cmd("HGET", "kept", seed))
		}
	}
}

// The posts are large enough to make Pebble recycle WAL files.
func TestPurgeUnderLoadLosesNothing(t *testing.T) {
	t.Parallel()
	s, checker := startServer(t, withTimelineCap(checkerTimelineCap)), newCrashChecker(t, 1)
	const author = 900
	deleted := makeMarker(1)
	for id := range inclusiveRange(1, 250) {
		s.mustPipeline([]command{cmd("TWEET.POST", author, strings.Repeat(deleted, 1+int(id)*2), "ID", 1<<40+id)})
		if id%50 == 0 {
			s.checkpoint()
		}
	}
	s.expectOnDisk(".log", deleted)
	s.expectOnDisk(".sst", deleted)
	s.mustDo("USER.DEL %d", author)
	stop := startLoad(checker, s.daemon.Addr())
	s.purge()
	s.expectNotOnDisk(deleted)
	s.purge()
	stop()
	s.cutPower()
	s.expectNotOnDisk(deleted)
	checker.mustVerify(s.client)
}

func TestPurgeRewritesOnlyAffectedTables(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	deleted, kept := makeMarker(1), makeMarker(2)
	s.mustPipeline([]command{cmd("TWEET.POST", 1, kept, "ID", 1)})
	s.purge()
	before := s.findText(kept)
	s.saveAndDeleteTweet(deleted)
	s.purge()
	s.expectNotOnDisk(deleted)
	if after := s.findText(kept); len(before) != 1 || !slices.Equal(before, after) {
		t.Errorf("an unaffected tweet moved from %q to %q, expected one unchanged file", before, after)
	}
}

func TestAutomaticPurge(t *testing.T) {
	t.Parallel()
	for name, advanceOneDay := range map[string]func(*server){
		"running": func(s *server) { s.clock.advance(24 * time.Hour) },
		"stopped": func(s *server) { s.stop(); s.clock.advance(24 * time.Hour); s.start() },
		"restarting": func(s *server) {
			for range 6 {
				s.stop()
				s.clock.advance(4 * time.Hour)
				s.start()
			}
		},
		"clock set back": func(s *server) { s.clock.advance(-24 * time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, deleted := startServer(t), makeMarker(1)
			s.saveAndDeleteTweet(deleted)
			advanceOneDay(s)
			waitUntil(t, "the automatic purge", func() bool { return len(s.findText(deleted)) == 0 })
		})
	}
}

func TestPurgeWaitsForAnOpenSnapshot(t *testing.T) {
	t.Parallel()
	s, deleted := startServer(t), makeMarker(1)
	s.mustPipeline([]command{cmd("TWEET.POST", 1, deleted, "ID", 5)})
	view, err := s.daemon.Snapshot()
	s.requireNoError("take a snapshot of", err)
	s.mustDo("TWEET.DEL 5")
	s.send(cmd("STORAGE.PURGE"))
	replied := make(chan struct{})
	go func() { _, _ = s.r.Peek(1); close(replied) }()
	waitUntil(t, "the log to be purged", func() bool { return len(s.findText(deleted)) == 1 })
	s.connect(t).mustDo("TWEET.POST 2 concurrent")
	time.Sleep(200 * time.Millisecond) // allows a premature reply to arrive
	if s.expectOnDisk(".sst", deleted); isClosed(replied) {
		t.Error("STORAGE.PURGE replied while a snapshot retained the text")
	}
	s.requireNoError("close a snapshot of", view.Close())
	<-replied
	s.compare(cmd("STORAGE.PURGE"), model.Status("OK"), s.receive())
	s.expectNotOnDisk(deleted)
}

func TestPurgeErrors(t *testing.T) {
	s, disk, _ := startOnSmallDisk(t, 256<<20)
	s.mustDo("MULTI")
	s.expect(model.Error("ERR"), cmd("STORAGE.PURGE"))
	s.mustDo("DISCARD")

	deleted := makeMarker(1)
	s.mustPipeline([]command{cmd("HSET", "purged", "field", deleted)})
	s.mustDo("SNAPSHOT.OPEN BACKUP")
	s.expect(model.Error("BUSY"), cmd("STORAGE.PURGE"))
	s.conn.Close()
	s.reconnect(false)

	s.mustDo("DEL purged")
	disk.setFreeBytes(24 << 20)
	s.expect(diskFull, cmd("STORAGE.PURGE"))
	s.expectOnDisk(".sst", deleted)
	disk.releaseForeignBytes()
	s.purge()
	s.expectNotOnDisk(deleted)
}

func TestPurgeKeepsUnarchivedLog(t *testing.T) {
	t.Parallel()
	a, deleted := startArchived(t), makeMarker(1)
	// The last append, which the archive retains, contains the text.
	a.mustPipeline([]command{cmd("MULTI"), cmd("TWEET.POST", 1, deleted, "ID", 5), cmd("TWEET.DEL", 5), cmd("EXEC")})
	a.expectOnDisk(".log", deleted)
	a.purge()
	a.expectNotOnDisk(deleted)

	a.relay.Disconnect()
	a.waitForArchiveError(a.relay.Addr)
	a.mustPipeline([]command{cmd("TWEET.POST", 1, deleted, "ID", 6), cmd("TWEET.DEL", 6)})
	a.expect(model.Error("BACKLOG"), cmd("STORAGE.PURGE"))
	a.expectOnDisk(".sst", deleted)
}

func TestPurgeRunsOnEveryNode(t *testing.T) {
	t.Parallel()
	c, deleted := startCluster(t), makeMarker(1)
	c.findWriter().mustPipeline([]command{cmd("TWEET.POST", 1, deleted, "ID", 5)})
	for _, node := range c.nodes {
		node.mustDo("TWEET.GET 5")
		node.checkpoint()
		node.expectOnDisk(".sst", deleted)
	}
	c.findWriter().mustDo("USER.DEL 1")
	c.findReader().purge()
	for _, node := range c.nodes {
		node.expectNotOnDisk(deleted)
	}
}

func TestBackupOmitsTextOfDeletedUser(t *testing.T) {
	t.Parallel()
	s, deleted := startServer(t), makeMarker(1)
	countRows := func() (count int) {
		r, err := backup.NewReader(s.openSnapshot(t, "BACKUP"))
		s.requireNoError("back up", err)
		s.requireNoError("back up", r.ScanRows(func(_, value []byte) error {
			count += bytes.Count(value, []byte(deleted))
			return nil
		}))
		return count
	}
	const tweetCount = 5000
	s.mustPipeline(slices.Repeat([]command{cmd("TWEET.POST", 1, deleted)}, tweetCount))
	if count := countRows(); count != tweetCount {
		t.Fatalf("the backup has %d tweets, expected %d", count, tweetCount)
	}
	s.mustDo("USER.DEL 1")
	if count := countRows(); count != 0 {
		t.Errorf("the backup has the text of %d deleted tweets, expected none", count)
	}
}
