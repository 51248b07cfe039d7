package test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tlcache/internal/daemon"
	"tlcache/internal/testutil/model"
)

func withFlushAllowed(cfg *daemon.Config) { cfg.AllowFlush = true }

// TestArchiveModel restores onto an empty disk between rounds of the model test.
func TestArchiveModel(t *testing.T) {
	forEachSeed(t, 3, func(t *testing.T, seed uint64) {
		rng := newRNG(seed)
		a := startArchived(t, mixed.apply, withRandomSettings(rng), func(cfg *daemon.Config) {
			// With --fsync always the model test simulates power failures by reverting to a copy of
			// the disk. The archive may be ahead of that copy, and would reject it.
			cfg.Fsync = "everysec"
			cfg.Archive.RebaseBytes = pick[uint64](rng, 1, 8<<10, 0)
		})
		mt := newModelTest(a.server, rng)
		for range 4 {
			mt.runRandomSteps(600)
			mt.finishErasure()
			a.checkTables(mt.gen.ids, timelineKeys)
			mt.logStep("restore onto an empty disk")
			a.restoreAndCompare()
			mt.model.Restart(mt.settings().TimelineCap)
			mt.subscriber = nil
			mt.checkAllData()
		}
	})
}

func TestArchiveKeepsEveryRecordType(t *testing.T) {
	t.Parallel()
	a := startArchived(t, withFlushAllowed)
	keys := []string{"", `""`, `"\xff"`, "\xff", "'; DROP TABLE follows; --", strings.Repeat("\xfe", 512)}
	texts := []string{"", "\x00\x00", `"quoted"`, "\xc0\x80", "\xed\xa0\x80", "\ufffd\uffff\U0010ffff", strings.Repeat("\xff", 64<<10)}
	ids := []uint64{0, 1 << 63, math.MaxUint64}
	for i, text := range texts {
		ids = append(ids, uint64(i+1))
		a.mustPipeline([]command{cmd("TWEET.POST", 1, text, "ID", i+1, "TO", "group:\xff", "TO", `"a":`)})
	}
	for _, key := range keys {
		a.mustPipeline([]command{cmd("TL.FOLLOW", key, 1, "group:\xff"), cmd("TL.PUSH", key, 9, 9), cmd("TL.MUTE", key, 4)})
	}
	a.mustPipeline([]command{
		cmdf("TWEET.POST 2 first ID 0 CREATED %d", math.MaxInt64), cmdf("TWEET.EDIT 0 second"),
		cmdf("TWEET.POST 2 high ID %d", uint64(1<<63)), cmdf("TWEET.POST 2 highest ID %d", uint64(math.MaxUint64)),
		cmdf("HSET h likes 4"), cmdf("EXPIRE h 1000"), cmdf("BF.ADD small item"),
		cmdf("BF.RESERVE large 0.001 100000"), cmdf("BF.ADD large item"), cmdf("USER.HIDE 5"),
		cmd("HSET", "h", "spans chunks", strings.Repeat("0123456789", 500_000)),
	})
	posted := a.mustDo("TWEET.POST 3 once TOKEN t")
	ids = append(ids, parseID(t, posted))
	a.checkTables(ids, keys)
	if rows := a.query("SELECT user FROM hidden_users"); fmt.Sprint(rows) != "[map[user:5]]" {
		t.Errorf("hidden_users has %v", rows)
	}
	newest := a.cql.Query("SELECT id FROM tweets_by_source WHERE source = '2' AND bucket IN (0,1,2,3,4,5,6,7,8,9,10,11,12) ORDER BY id DESC")
	if rows, err := newest.PageSize(0).Iter().SliceMap(); fmt.Sprint(rows) != "[map[id:18446744073709551615] map[id:9223372036854775808] map[id:0]]" {
		t.Errorf("a source's tweets, newest first, are %v, %v", rows, err)
	}

	a.restoreAndCompare()
	for _, key := range keys {
		a.expect(1, cmd("TL.REM", key, 9))
	}
	a.expect(posted, cmdf("TWEET.POST 3 once TOKEN t"))
	a.expect("0", cmdf("TWEET.POST 2 first ID 0"))
	a.expect(model.ErrConflict, cmdf("TWEET.POST 2 second ID 0"))

	t.Log("a new base replaces the log")
	a.cfg.Archive.RebaseBytes = 1 << 20
	a.restart()
	waitUntil(a.t, "a new base", func() bool { return a.getInfo("cassandra_bases") > 0 })
	if rows := a.query("SELECT offset FROM archive_chunks WHERE stream = 'log' AND bucket = 0"); len(rows) > 0 {
		t.Errorf("the log before the base still has %d chunks", len(rows))
	}
	a.mustDo("TWEET.EDIT 1 later")
	a.restoreAndCompare()

	t.Log("a flush empties the tables, and ids can be used again")
	a.mustPipeline([]command{cmdf("LIKE.ADD 1 1"), cmdf("FLUSHALL"), cmdf("TWEET.POST 7 anew ID 2"), cmdf("LIKE.ADD 2 8")})
	a.checkTables(ids, keys)
	a.restoreAndCompare()

	t.Log("a restore that lacks some text fails")
	a.stop()
	a.exec("DELETE FROM tweets WHERE id = 2")
	partial := vfs.NewMem()
	a.expectStartError(partial, "restore tweet 2: the tweets table lacks its text")
	a.expectStartError(partial, "has part of a restore", withoutCassandra)
	a.start()
}

func TestArchiveErasesDeletedText(t *testing.T) {
	t.Parallel()
	a := startArchived(t, func(cfg *daemon.Config) { cfg.Archive.RebaseBytes = 1 })
	ids := slices.Collect(inclusiveRange(1, 700))
	writes := []command{
		cmdf("TWEET.POST 1 lasting ID 1"), cmdf("TWEET.POST 1 secret-deleted ID 2"), cmdf("TWEET.POST 1 secret-edited ID 3"),
		cmdf("TWEET.POST 2 secret-restricted ID 4 TO group:a"), cmdf("TWEET.POST 2 secret-hidden ID 5"), cmdf("TWEET.HIDE 5"),
	}
	for _, id := range ids[5:] {
		writes = append(writes, cmdf("TWEET.POST %d secret-%d ID %d TO %[1]d TO tag:b", 2, id, id),
			cmdf("LIKE.ADD %d 3", id), cmdf("LIKE.ADD 2 %d", id), cmdf("LIKE.ADD 1 %d", id))
	}
	a.mustPipeline(append(writes, cmdf("LIKE.ADD 1 2")))
	a.checkTables(ids, nil)
	waitUntil(a.t, "a base", func() bool { return a.getInfo("cassandra_bases") > 0 })
	if tables := a.findTablesContaining("secret"); !slices.Equal(tables, []string{"tweets"}) {
		t.Fatalf("before deletion the text is in %v", tables)
	}

	// The deletion is interrupted once, and must find the remaining rows when it is retried.
	a.crashAt(beforeErase, func() { a.mustDo("USER.DEL 2") })
	a.proxy.clearCrashPoint()
	a.mustPipeline([]command{cmdf("TWEET.DEL 2"), cmdf("TWEET.EDIT 3 harmless"), cmdf("TWEET.POST 1 secret-brief ID 701"), cmdf("TWEET.DEL 701")})
	a.waitForEmptyBacklog()
	if tables := a.findTablesContaining("secret"); tables != nil {
		t.Errorf("deleted text is in %v", tables)
	}
	a.checkTables(ids, nil)
	a.restoreAndCompare()

	// The base is compressed, so check that it has no text by restoring without the tweets
	// row.
	a.stop()
	a.exec("DELETE FROM tweets WHERE id = 1")
	a.expectStartError(vfs.NewMem(), "restore tweet 1: the tweets table lacks its text")
	a.start()
}

func TestArchiveSurvivesACrashAtEachStep(t *testing.T) {
	t.Parallel()
	a := startArchived(t)
	a.mustDo("TWEET.POST 1 text ID 0")
	var done uint64
	for _, step := range []crashPoint{beforeCommit, beforeTables, beforeErase, beforeSettle, beforeDropPending} {
		t.Log("crash before", step.name)
		a.waitForEmptyBacklog()
		a.crashAt(step, func() {
			a.mustPipeline([]command{
				cmdf("MULTI"), cmdf("HINCRBY count n 1"), cmdf("TWEET.POST 1 text-%d ID %[1]d", done+1),
				cmdf("LIKE.ADD %d 2", done+1), cmdf("TWEET.DEL %d", done), cmdf("EXEC"),
			})
		})
		if a.restartOnEmptyDisk(); step != beforeCommit {
			done++
			a.expect(fmt.Sprint(done), cmdf("HGET count n"))
		}
		a.expectIDs([]uint64{done}, "TWEET.LIST 1")
		a.checkTables([]uint64{done}, nil)
		for id := range inclusiveRange(1, 5) {
			if tables := a.findTablesContaining(fmt.Sprint("text-", id)); id != done && tables != nil {
				t.Fatalf("the text of tweet %d, which does not exist, is in %v", id, tables)
			}
		}
	}

	t.Log("crash before", beforeBaseSwitch.name)
	a.cfg.Archive.RebaseBytes = 1
	a.crashAt(beforeBaseSwitch, a.restart)
	a.cfg.Archive.RebaseBytes = 0
	a.restoreAndCompare()

	t.Log("crash during a restore")
	a.stop()
	a.disk = vfs.NewCrashableMem()
	a.proxy.setCrashPoint(beforeRefill)
	a.expectStartError(a.disk, "must first be restored")
	if !a.proxy.hasCrashed() {
		t.Fatal("the restore failed before it read tweet text")
	}
	a.proxy.clearCrashPoint()
	a.disk = a.disk.CrashClone(vfs.CrashCloneCfg{})
	a.start()
	a.expect(fmt.Sprint(done), cmdf("HGET count n"))
}

func TestArchiveOutage(t *testing.T) {
	t.Parallel()
	const maxBacklogBytes = 3 << 20
	a := startArchived(t, func(cfg *daemon.Config) { cfg.Archive.MaxBacklogBytes = maxBacklogBytes })
	a.relay.Disconnect()
	a.waitForArchiveError(a.relay.Addr)
	a.expectStartError(vfs.NewMem(), "an empty data directory must first be restored")

	var ids []uint64
	post := func() any {
		reply := a.do(cmd("TWEET.POST", 1, strings.Repeat("x", 50_000), "ID", len(ids)+1))
		if _, rejected := reply.(model.Error); !rejected {
			ids = append(ids, uint64(len(ids)+1))
		}
		return reply
	}
	for range 30 {
		post()
	}
	a.checkpoint()
	a.restart()
	for a.getInfo("cassandra_backlog") <= maxBacklogBytes {
		a.compare(cmd("TWEET.POST"), model.Unspecified{}, post())
	}
	a.compare(cmd("TWEET.POST"), model.Error("BACKLOG"), post())
	if expected := maxBacklogBytes/50_000 + 1; len(ids) != expected {
		t.Errorf("%d posts were accepted, expected %d", len(ids), expected)
	}
	a.expectIDs([]uint64{uint64(len(ids))}, "TWEET.LIST 1 COUNT 1")

	a.relay.Reconnect()
	a.waitForEmptyBacklog()
	a.expectInfo("cassandra_bases", 0) // it caught up from the log, without an upload
	a.expectInfo("cassandra_healthy", 1)
	a.compare(cmd("TWEET.POST"), model.Unspecified{}, post())
	a.restartOnEmptyDisk() // a clean shutdown archives the last post
	a.expectIDs([]uint64{uint64(len(ids))}, "TWEET.LIST 1 COUNT 1")
	a.checkTables(ids, nil)

	t.Log("with the disk lost in the middle of a backlog, transactions are atomic")
	a.mustDo("LIKE.ADD 2 1")
	a.waitForEmptyBacklog()
	a.relay.Disconnect()
	a.mustPipeline([]command{cmdf("LIKE.ADD 1 1"), cmdf("LIKE.ADD 2 2"), cmdf("LIKE.ADD 3 1"), cmdf("LIKE.REM 3 1")})
	for i := range 25 {
		padding := strings.Repeat(fmt.Sprint(i%10), 50_000)
		a.mustPipeline([]command{cmd("MULTI"), cmdf("HINCRBY h a 1"), cmd("HSET", "h", "x", padding, "y", padding), cmdf("HINCRBY h b 1"), cmd("EXEC")})
	}
	// The archiver's first round includes these in like_counts. They are then lost with the disk.
	a.mustPipeline([]command{cmdf("LIKE.ADD 1 2"), cmdf("TWEET.DEL 2"), cmdf("LIKE.ADD 3 1")})
	a.crashAt(beforeDropPending, a.relay.Reconnect)
	a.restartOnEmptyDisk()
	a.expect([]any{1, 2, 0}, cmdf("LIKE.COUNT 1 2 3"))
	a.checkTables(ids, nil)
	counts := a.asArray(a.mustDo("HMGET h a b"))
	if n := parseID(t, counts[0]); counts[0] != counts[1] || n == 25 {
		t.Errorf("the counters are restored as %v, expected one number below 25", counts)
	}
}

func TestKeyspaceHasOneOwner(t *testing.T) {
	t.Parallel()
	a := startArchived(t)
	a.mustDo("TWEET.POST 1 mine ID 1")
	a.waitForEmptyBacklog()
	a.expectStartError(vfs.NewMem(), "is running on it")
	a.stop()
	own, old := a.disk, a.disk.CrashClone(vfs.CrashCloneCfg{})
	a.start()
	a.mustDo("TWEET.POST 1 also ID 2")
	a.stop()

	t.Log("an old copy of the data directory")
	a.expectStartError(old, "is an old copy")
	a.relay.Disconnect()
	a.disk = old
	a.start()
	a.mustDo("TWEET.POST 1 %s ID 3", strings.Repeat("diverged", 10))
	a.relay.Reconnect()
	a.waitForArchiveError("is a diverged copy")

	t.Log("an unrelated data directory")
	a.stop()
	a.disk = vfs.NewCrashableMem()
	a.runWithoutCassandra(func() { a.mustDo("TWEET.POST 9 %s ID 9", strings.Repeat("foreign", 50)) })
	a.expectStartError(a.disk, "belongs to another tlcache")
	a.relay.Disconnect()
	a.start()
	a.relay.Reconnect()
	a.waitForArchiveError("belongs to another tlcache")

	t.Log("the data directory that a restore has replaced")
	a.restartOnEmptyDisk()
	a.expectIDs([]uint64{2, 1}, "TWEET.LIST 1")
	a.checkTables([]uint64{1, 2}, nil)
	a.expectStartError(own, "belongs to another tlcache")

	t.Log("schemas of another version or program")
	a.stop()
	a.exec("UPDATE archive SET version = 3 WHERE name = 'head'")
	a.expectStartError(a.disk, "upgrade tlcache")
	a.expectStartError(vfs.NewMem(), "upgrade tlcache")
	a.exec("DROP TABLE archive")
	a.expectStartError(a.disk, "that tlcache did not create")
}

func TestUploadAfterRunningWithoutCassandra(t *testing.T) {
	t.Parallel()
	rng := newRNG(1)
	a := startArchived(t, func(cfg *daemon.Config) { cfg.Fsync = "everysec" })
	mt := newModelTest(a.server, rng)
	resetModel := func() {
		mt.model.Restart(mt.settings().TimelineCap)
		mt.subscriber = nil
	}
	// Each upload is interrupted: the first before its commit, the second after it.
	for _, point := range []crashPoint{{"the first chunk", "", insertChunk + "upload"}, beforeBaseSwitch} {
		a.runWithoutCassandra(func() {
			resetModel()
			mt.runRandomSteps(1000)
		})
		a.crashAt(point, a.start)
		if a.getInfo("cassandra_backlog") == 0 {
			t.Error("the backlog is 0 before the upload is complete")
		}
		a.stop()
		a.proxy.clearCrashPoint()

		a.start()
		resetModel()
		mt.runRandomSteps(200)
		mt.finishErasure()
		a.checkTables(mt.gen.ids, timelineKeys)
		a.restoreAndCompare()
		resetModel()
		mt.checkAllData()
	}
}
