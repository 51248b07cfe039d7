package test

import (
	"bytes"
	"io"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tlcache/durable/backup"
	"tlcache/internal/ctl/importer"
	"tlcache/internal/ctl/input"
	"tlcache/internal/ctl/jsonl"
	"tlcache/internal/ctl/offline"
	"tlcache/internal/ctl/rawclient"
	"tlcache/internal/daemon"
	"tlcache/internal/state/snapshot"
	"tlcache/internal/testutil/model"
	"tlcache/internal/testutil/testenv"
)

func (s *server) dialRaw(t testing.TB) *rawclient.Conn {
	t.Helper()
	conn, err := rawclient.DialOptions{}.Dial(t.Context(), s.daemon.Addr())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

func (s *server) openSnapshot(t testing.TB, form string) io.Reader {
	t.Helper()
	stream, _, err := s.dialRaw(t).OpenSnapshot(form)
	if err != nil {
		t.Fatal(err)
	}
	return stream
}

// restoreFrom restarts the server on a new disk that contains only the backup in stream.
func (s *server) restoreFrom(stream io.Reader) {
	s.t.Helper()
	disk := vfs.NewCrashableMem()
	r, err := backup.NewReader(stream)
	s.requireNoError("read a backup of", err)
	_, err = offline.Restore(s.t.Context(), disk, s.cfg.Dir, r, s.cfg.Log)
	s.requireNoError("restore", err)
	s.disk = disk
	s.cutPower()
}

// reimport restarts the server empty, and imports its own export twice.
func (s *server) reimport() {
	s.t.Helper()
	var file bytes.Buffer
	w := jsonl.NewWriter(&file)
	s.requireNoError("export", snapshot.ReadRecords(s.openSnapshot(s.t, "RECORDS"), w.Write))
	s.requireNoError("export", w.Close())
	s.disk = vfs.NewCrashableMem()
	s.restart()
	for run := range 2 {
		rows, err := jsonl.NewExportReader(bytes.NewReader(file.Bytes()))
		s.requireNoError("read the export of", err)
		counts, err := importer.ImportExport(s.dialRaw(s.t), rows, failingReporter{s.t})
		if s.requireNoError("import into", err); (counts.New == 0) != (run == 1) {
			s.t.Fatalf("run %d of the import gave %+v", run+1, counts)
		}
	}
}

type failingReporter struct{ t testing.TB }

func (n failingReporter) BadRow(bad *input.RowError) { n.t.Error(bad) }
func (failingReporter) Progress(importer.Counts)     {}

func TestBackupAndExportMatchModel(t *testing.T) {
	forEachSeed(t, 4, func(t *testing.T, seed uint64) {
		rng, stepCount := newRNG(seed), testenv.ChooseSize(t, 500, 1500)
		mt := newModelTest(startServer(t, mixed.apply, withRandomSettings(rng)), rng)
		checkAfterRestore := func() {
			mt.model.Restart(mt.settings().TimelineCap)
			mt.subscriber = nil
			mt.checkAllData()
		}
		mt.runRandomSteps(stepCount)
		mt.restoreFrom(mt.openSnapshot(t, "BACKUP"))
		checkAfterRestore()
		mt.runRandomSteps(stepCount) // a backup also preserves tokens and the last generated id
		for _, key := range mt.gen.allKeys() {
			mt.check(cmd("PERSIST", key)) // an import converts expiry times with the real clock
		}
		mt.reimport()
		checkAfterRestore()

		// Hidden tweets and users must have been preserved too.
		for _, user := range mt.gen.users {
			mt.check(cmd("USER.UNHIDE", user))
		}
		mt.check(cmd("TWEET.UNHIDE", mt.gen.ids))
		for _, id := range mt.gen.ids {
			mt.check(cmd("LIKE.USERS", id, 0))
			mt.check(cmd("TL.RANGE", mt.gen.key(), "MAXID", id, "COUNT", 3, "WITHTWEETS"))
		}
		mt.checkAllData()
	})
}

// Each writer's nth transaction updates four structures of its own and one shared counter. In
// a consistent backup, all of them reflect the same prefix of each writer's transactions.
func TestBackupUnderLoadIsConsistent(t *testing.T) {
	t.Parallel()
	const writers, backups = 4, 3
	withSmallCache := func(cfg *daemon.Config) {
		cfg.CacheBytes, cfg.Overrides.TimelineCap = tinyCacheBytes, new(checkerTimelineCap)
	}
	s := startServer(t, withSmallCache)
	var acknowledged [writers]atomic.Int64
	var finished atomic.Bool
	type taken struct {
		stream             bytes.Buffer
		minCount, maxCount [writers]int64
	}
	var all [backups]taken
	text := strings.Repeat("x", 2000)

	runConcurrently(t, writers+1, func(t *testing.T, w int) {
		c := s.connect(t)
		if w < writers {
			c.mustDo("TL.FOLLOW home:%d %[1]d", w)
			for n := int64(1); !finished.Load() && n < checkerTimelineCap; n++ {
				id := n*writers + int64(w)
				c.mustPipeline([]command{
					cmd("MULTI"), cmd("TWEET.POST", w, text, "ID", id), cmdf("TL.PUSH pushed:%d %d 1", w, id), cmd("LIKE.ADD", w, n),
					cmd("HINCRBY", "counts", w, 1), cmd("HINCRBY", "total", "all", 1), cmd("EXEC"),
				})
				acknowledged[w].Store(n)
			}
			return
		}
		defer finished.Store(true)
		waitForWrites := func() {
			for from := acknowledged[0].Load(); acknowledged[0].Load() < min(from+40, checkerTimelineCap-1) && !s.t.Failed(); {
				c.mustDo("PING")
			}
		}
		for w := range writers { // each backup must contain a transaction of each writer
			waitUntil(t, "a writer to start", func() bool { return acknowledged[w].Load() > 0 })
		}
		for i := range all {
			waitForWrites()
			for w := range writers {
				all[i].minCount[w] = acknowledged[w].Load()
			}
			stream := s.openSnapshot(t, "BACKUP")
			for w := range writers {
				all[i].maxCount[w] = acknowledged[w].Load() + 1
			}
			waitForWrites()
			if err := s.daemon.Checkpoint(); err != nil {
				t.Fatal(err)
			}
			if _, err := all[i].stream.ReadFrom(stream); err != nil {
				t.Fatal(err)
			}
		}
	})

	for i := range all {
		s.restoreFrom(&all[i].stream)
		total := int64(0)
		for w := range writers {
			n := int64(parseID(t, s.mustDo("HGET counts %d", w)))
			if total += n; n < all[i].minCount[w] || n > all[i].maxCount[w] {
				t.Fatalf("backup %d has %d of writer %d's transactions, expected %d to %d", i, n, w, all[i].minCount[w], all[i].maxCount[w])
			}
			s.expect([]any{int(n)}, cmd("LIKE.COUNT", w))
			for _, key := range []string{"home", "pushed"} {
				s.expect(int(n), cmdf("TL.LEN %s:%d", key, w))
				s.expectIDs([]uint64{uint64(n)*writers + uint64(w)}, "TL.RANGE %s:%d COUNT 1", key, w)
			}
		}
		s.expect(cmd(total)[0], cmdf("HGET total all"))
	}
}

// The data is several times the size of the snapshot's cache, and each set has many nodes.
func TestExportOfLargeSetsSurvivesFlush(t *testing.T) {
	testenv.SkipUnlessFull(t)
	t.Parallel()
	const items, batch = 12_000, 1000
	s := startServer(t, func(cfg *daemon.Config) { cfg.AllowFlush = true })
	var commands []command
	for first := 0; first < items; first += batch {
		follow, mute, hset := cmd("TL.FOLLOW", "home"), cmd("TL.MUTE", "home"), cmd("HSET", "hash")
		for i := first; i < first+batch; i++ {
			follow, mute = append(follow, cmdf("tag:%0500d", i)...), append(mute, cmd(i)...)
			hset = append(hset, cmdf("%d %0500[1]d", i)...)
			commands = append(commands, cmd("LIKE.ADD", 1, i))
		}
		commands = append(commands, cmd(follow, "SINCEID", first), mute, hset)
	}
	s.mustPipeline(commands)

	stream := s.openSnapshot(t, "BACKUP")
	s.mustDo("FLUSHALL")
	s.checkpoint()
	s.restoreFrom(stream)
	s.reimport()
	s.expect(items, cmdf("TL.FOLLOWINGCOUNT home"))
	s.expect(items, cmdf("HLEN hash"))
	s.expect([]any{items}, cmdf("LIKE.COUNT 1"))
	if muted := s.asArray(s.asArray(s.scanSorted(cmdf("TL.MUTED home 0 COUNT 1000")))[1]); len(muted) != items {
		t.Errorf("%d mutes, expected %d", len(muted), items)
	}
	s.mustDo("TWEET.POST %d early ID 11000 TO tag:%0500d", items, items-1)
	s.mustDo("TWEET.POST %d late ID 11001 TO tag:%0500d", items, items-1)
	s.expectIDs([]uint64{11001}, "TL.RANGE home")
}

func TestSnapshotsAreLimitedAndClosedWithConnection(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	s.expect(model.Error("ERR"), cmd("SNAPSHOT.READ"))
	first, second := s.connect(t), s.connect(t)
	first.mustDo("SNAPSHOT.OPEN BACKUP")
	second.mustDo("SNAPSHOT.OPEN RECORDS")
	second.mustDo("SNAPSHOT.OPEN RECORDS") // replaces the connection's previous snapshot
	s.expect(model.Error("BUSY"), cmdf("SNAPSHOT.OPEN BACKUP"))
	first.conn.Close()
	for s.getInfo("connected_clients") > 2 {
		s.mustDo("PING")
	}
	s.mustDo("SNAPSHOT.OPEN BACKUP")
	s.restart() // with two snapshots open
}
