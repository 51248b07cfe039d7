package test

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"tlcache/durable/backup"
)

// dropLargeTimeline leaves "home:1" retired, and "home:2" as the only follower of "group:a". The
// replies of one transaction cannot be preceded by a background step.
func (s *server) dropLargeTimeline() {
	s.t.Helper()
	sources := slices.Collect(inclusiveRange(1000, 11_000))
	s.mustPipeline([]command{cmd("TL.FOLLOW", "home:1", "group:a", sources), cmdf("TL.FOLLOW home:2 group:a"), cmdf("TL.RANGE home:1")})
	replies := s.mustPipeline([]command{
		cmdf("MULTI"), cmdf("TL.DROP home:1"), cmdf("TL.FOLLOWERCOUNT group:a"), cmdf("TL.FOLLOWERS group:a 0"), cmdf("DBSIZE"), cmdf("EXEC"),
	})
	s.compare(cmdf("EXEC"), []any{1, 1, []any{"0", []any{"home:2"}}, 1}, replies[len(replies)-1])
}

func TestDroppedTimelineIsInvisibleDuringReclaim(t *testing.T) {
	t.Parallel()
	for name, event := range map[string]func(*server){
		"no event":   func(*server) {},
		"power cut":  (*server).cutPower,
		"checkpoint": func(s *server) { s.checkpoint(); s.cutPower() },
		"backup":     func(s *server) { s.restoreFrom(s.openSnapshot(s.t, "BACKUP")) },
		"export":     (*server).reimport,
	} {
		t.Run(name, func(t *testing.T) {
			s := startServer(t)
			s.dropLargeTimeline()
			event(s)
			s.expect([]any{"0", []any{"home:2"}}, cmdf("SCAN 0"))
			s.expect(1, cmdf("TL.FOLLOW home:1 7"))
			s.mustDo("TWEET.POST 8 text ID 1 TO group:a")
			s.mustDo("FANOUT.WAIT")
			for range 2 {
				var counts []command
				for source := range inclusiveRange(1000, 3000) {
					counts = append(counts, cmd("TL.FOLLOWERCOUNT", source))
				}
				for i, count := range s.mustPipeline(counts) {
					s.compare(counts[i], 0, count)
				}
				s.expect([]any{"0", []any{"home:2"}}, cmdf("TL.FOLLOWERS group:a 0"))
				s.expect([]any{"0", []any{"7"}}, cmdf("TL.FOLLOWING home:1 0"))
				s.expect(0, cmdf("TL.LEN home:1"))
				s.expect(1, cmdf("TL.LEN home:2"))
				s.runBackgroundTasks()
			}
			if count := s.getInfo("keys_pending_reclaim"); count != 0 {
				t.Errorf("keys_pending_reclaim is %d after the background tasks, expected 0", count)
			}
		})
	}
}

// setLargeHash stores value in many buckets of the hash at key.
func (s *server) setLargeHash(key, value string) (fieldCount int) {
	hset := cmd("HSET", key)
	for field := range inclusiveRange(1, 5000) {
		hset = append(hset, cmd(field, value)...)
	}
	s.expect(5000, hset)
	return 5000
}

func TestPurgeAndBackupOmitFieldsOfLargeHash(t *testing.T) {
	t.Parallel()
	s := startServer(t, withRealDisk)
	for seed, deletion := range []command{cmdf("DEL hash"), cmdf("PEXPIRE hash 10")} {
		deleted := makeMarker(uint64(seed))
		countInBackup := func() (count int) {
			r, err := backup.NewReader(s.openSnapshot(t, "BACKUP"))
			s.requireNoError("back up", err)
			s.requireNoError("back up", r.ScanRows(func(_, value []byte) error {
				count += bytes.Count(value, []byte(deleted))
				return nil
			}))
			return count
		}
		setAndDelete := func() {
			if expected, actual := s.setLargeHash("hash", deleted), countInBackup(); actual != expected {
				t.Fatalf("the backup has %d values, expected %d", actual, expected)
			}
			s.expectOnDisk(".sst", deleted)
			s.expect(1, deletion)
			s.clock.advance(2 * time.Second)
		}
		if setAndDelete(); countInBackup() != 0 {
			t.Errorf("the backup has values after %v, expected none", deletion)
		}
		setAndDelete()
		s.purge()
		s.expectNotOnDisk(deleted)
	}
}

func TestClusterReclaimsOnEveryNode(t *testing.T) {
	t.Parallel()
	c, deleted := startCluster(t), makeMarker(1)
	writer := c.findWriter()
	writer.dropLargeTimeline()
	fieldCount := writer.setLargeHash("hash", deleted)
	for _, node := range c.nodes {
		node.expect(1, cmdf("TL.FOLLOWERCOUNT group:a"))
		node.expect(fieldCount, cmdf("HLEN hash"))
		node.checkpoint()
		node.expectOnDisk(".sst", deleted)
	}
	writer.mustDo("DEL hash")
	c.findReader().purge()
	writer.runBackgroundTasks()
	for _, node := range c.nodes {
		node.expectNotOnDisk(deleted)
		waitUntil(t, "the Reclaim records", func() bool { return node.getInfo("keys_pending_reclaim") == 0 })
		node.expect([]any{"0", []any{"home:2"}}, cmdf("TL.FOLLOWERS group:a 0"))
	}
}

func TestSubscriberOfDroppedTimelineReceivesOnlyNewFollows(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	subscriber := s.connect(t)
	subscriber.mustDo("SUBSCRIBE home:1")
	s.dropLargeTimeline()
	s.mustPipeline([]command{cmdf("TL.FOLLOW home:1 7"), cmdf("TWEET.POST 8 text ID 1 TO group:a"), cmdf("TWEET.POST 7 text ID 2")})
	subscriber.compare(cmdf("SUBSCRIBE"), []any{"message", "home:1", "2 7 0 0"}, subscriber.receiveEvent())
}

func TestExpensiveReadsUseReadView(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	value, longKey := strings.Repeat("v", 1<<20), strings.Repeat("a", 500)
	items := slices.Collect(inclusiveRange(1, 1000))
	writes := []command{
		cmd("HSET", "values", 1, value, 2, value, 3, value), cmd("HSET", longKey, longKey, 1),
		cmdf("BF.RESERVE filter 1e-30 100"), cmd("BF.MADD", "filter", items), cmdf("TL.FOLLOW home:1 2"),
	}
	s.mustPipeline(writes)
	slowPattern := "*[" + strings.Repeat("a", 2000) + "]b"
	expectReadViews := func(expected int64, read command, reply any) {
		t.Helper()
		before := s.getInfo("read_views")
		s.expect(reply, read)
		if actual := int64(s.getInfo("read_views") - before); actual != expected {
			t.Errorf("%.60s opened %d read views, expected %d", strings.Join(read, " "), actual, expected)
		}
	}
	expectReadViews(0, cmdf("HGET values 1"), value)
	expectReadViews(1, cmdf("HMGET values 1 2 3"), []any{value, value, value})
	expectReadViews(1, cmdf("HVALS values"), []any{value, value, value})
	expectReadViews(0, cmdf("SCAN 0 MATCH home:*"), []any{"0", []any{"home:1"}})
	expectReadViews(1, cmd("SCAN", 0, "MATCH", slowPattern), []any{"0", []any{}})
	expectReadViews(1, cmd("HSCAN", longKey, 0, "MATCH", slowPattern), []any{"0", []any{}})
	expectReadViews(0, cmdf("BF.MEXISTS filter 1 1000 absent"), []any{1, 1, 0})
	expectReadViews(1, cmd("BF.MEXISTS", "filter", items, "absent"), append(slices.Repeat([]any{1}, len(items)), 0))

	// No key is purged before the second of its expiry has ended.
	s.clock.advance(time.Second - time.Duration(s.clock.now().Nanosecond()))
	writes = nil
	for n := range inclusiveRange(1, 2000) {
		writes = append(writes, cmd("HSET", n, "field", 1), cmd("PEXPIRE", n, 100+200*(n%2)))
	}
	s.mustPipeline(writes)
	s.clock.advance(200 * time.Millisecond)
	expectReadViews(1, cmdf("DBSIZE"), 4+1000)
}
