package archiver_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/klauspost/compress/s2"

	"tlcache/internal/daemon"
	"tlcache/internal/testutil/testenv"
)

// testdata/keyspace-v1.cql is a dump of a keyspace that commit ae0a530 wrote. Its
// base holds tweets 1 and 2, the timeline home and the hash h. Its log posts and
// edits tweet 3, deletes tweet 2, likes tweet 1, adds the timeline late, and
// deletes user 6.
func TestVersion1KeyspaceIsRestoredAndUpgraded(t *testing.T) {
	addr, keyspace := testenv.Cassandra(t)
	s := newServer(t, daemon.ArchiveConfig{Hosts: []string{addr}, Keyspace: keyspace})
	s.check(testenv.CQL(t, addr, "").Query("CREATE KEYSPACE " + keyspace + " WITH replication = {'class': 'NetworkTopologyStrategy', 'replication_factor': 1}").Exec())
	session := testenv.CQL(t, addr, keyspace)
	dump, err := os.ReadFile("testdata/keyspace-v1.cql")
	s.check(err)
	for statement := range strings.Lines(string(dump)) {
		s.check(session.Query(statement).Exec())
	}
	expectVersion := func(expected int) {
		t.Helper()
		var actual int
		if s.check(session.Query("SELECT version FROM archive").Scan(&actual)); actual != expected {
			t.Fatalf("the schema version is %d, expected %d", actual, expected)
		}
	}
	expectVersion(1)

	for likeCount := 1; likeCount <= 2; likeCount++ {
		s.check(s.startEmpty())
		expectVersion(2) // version 1 rejects any higher version
		for _, c := range []struct {
			command  []any
			expected string
		}{
			{[]any{"TWEET.GET", 1}, "in-the-base"},
			{[]any{"TWEET.GET", 3}, "in-the-log"},
			{[]any{"TWEET.GET", 2}, "redis: nil"},
			{[]any{"TWEET.GET", 8}, "redis: nil"},
			{[]any{"TL.FOLLOWINGCOUNT", "home"}, ": 1"},
			{[]any{"TL.FOLLOWINGCOUNT", "late"}, ": 1"},
			{[]any{"HGET", "h", "f"}, ": v"},
			{[]any{"LIKE.COUNT", 1}, fmt.Sprintf("[%d]", likeCount)},
		} {
			if actual := s.client.Do(t.Context(), c.command...).String(); !strings.Contains(actual, c.expected) {
				t.Errorf("got %s, expected %q", actual, c.expected)
			}
		}
		s.sendAndArchive("LIKE.ADD 1 77")
		if info := s.readInfo(); !strings.Contains(info, "cassandra_bases:0") || !strings.Contains(info, "cassandra_healthy:1") {
			t.Errorf("expected a healthy archive that continues without an upload:\n%s", info)
		}
	}
}

// simulateCassandraRestart changes the gossip generation in the stored sync point.
// TestWritesLostInACassandraRestartAreUploadedAgain restarts a real node.
func (s *server) simulateCassandraRestart(session *gocql.Session, syncedPosition uint64) {
	var hostID string
	s.check(session.Query("SELECT host_id FROM system.local").Scan(&hostID))
	point := fmt.Appendf(nil, `{"position": %d, "replicas": 1, "generations": {%q: 1}}`, syncedPosition, hostID)
	s.check(session.Query("INSERT INTO archive_chunks (stream, bucket, id, offset, data) VALUES ('sync', 0, 0, 0, ?)", s2.Encode(nil, point)).Exec())
}

func TestRestartWhileTheDaemonIsStoppedCausesAnUpload(t *testing.T) {
	const tweetCount = 3
	s := startServer(t)
	s.postTweets(tweetCount)
	s.check(s.Close())

	session := testenv.CQL(t, s.cfg.Archive.Hosts[0], s.cfg.Archive.Keyspace)
	s.simulateCassandraRestart(session, 0)
	s.check(session.Query("DROP TABLE tweets").Exec()) // leaves no tombstones, like a lost write

	s.check(s.start())
	s.sendAndArchive()
	s.expectTweetsAfterRestore(tweetCount)
}

// loseHeadOf archives commands, stops the daemon, and simulates a power failure in which
// Cassandra loses the head of those rounds but keeps their other writes.
func (s *server) loseHeadOf(commands ...string) {
	session := testenv.CQL(s, s.cfg.Archive.Hosts[0], s.cfg.Archive.Keyspace)
	var committed, tailStart, tailCRC uint64
	s.check(session.Query("SELECT committed, tail_start, tail_crc FROM archive").Scan(&committed, &tailStart, &tailCRC))
	s.sendAndArchive(commands...)
	s.check(s.Close())
	s.check(session.Query("UPDATE archive SET settled = ?, committed = ?, tail_start = ?, tail_crc = ? WHERE name = 'head' IF EXISTS",
		committed, committed, tailStart, tailCRC).Exec())
	s.simulateCassandraRestart(session, committed)
}

func TestRowsNewerThanTheHeadDoNotShadowWritesAfterARestore(t *testing.T) {
	s := startServer(t)
	s.postTweets(1)
	s.loseHeadOf("HSET padding f "+strings.Repeat("x", 1000), "TWEET.POST 1 lost ID 2", "TWEET.DEL 2", "TWEET.POST 1 lost ID 3", "TL.FOLLOW lost 1")

	s.check(s.startEmpty())
	s.sendAndArchive("TWEET.POST 1 text-2 ID 2")
	rows := s.readRows(plainTables...)
	if all := strings.Join(rows, "\n"); len(rows) != 4 || strings.Contains(all, "lost") || !strings.Contains(all, "text-2") {
		t.Errorf("expected tweets 1 and 2 with their listings; got\n%s", all)
	}
	s.expectTweetsAfterRestore(2)
}

// The head is back at the sync point, but the surviving deletion has removed the row from
// which a repeated erasure would find the listing.
func TestHeadRevertedToTheSyncPointCausesAnUpload(t *testing.T) {
	s := startServer(t)
	s.postTweets(2)
	s.loseHeadOf("TWEET.DEL 2")
	session := testenv.CQL(t, s.cfg.Archive.Hosts[0], s.cfg.Archive.Keyspace)
	s.check(session.Query("DROP TABLE tweets_by_source").Exec())
	s.check(session.Query("CREATE TABLE tweets_by_source (source text, bucket int, id varint, author varint, PRIMARY KEY ((source, bucket), id))").Exec())
	for id := 1; id <= 2; id++ {
		s.check(session.Query("INSERT INTO tweets_by_source (source, bucket, id, author) VALUES ('1', ?, ?, 1) USING TIMESTAMP 1", id, id).Exec())
	}

	s.check(s.start())
	s.sendAndArchive()
	if rows := s.readRows("tweets_by_source"); len(rows) != 1 || !strings.Contains(rows[0], `"id": 1`) {
		t.Errorf("the listings are %v, expected only tweet 1", rows)
	}
}
