package archiver_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"tlcache/internal/daemon"
	"tlcache/internal/testutil/testenv"
)

func (s *server) waitUntil(description string, condition func() bool) {
	s.Helper()
	for deadline := time.Now().Add(90 * time.Second); !condition(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("timed out waiting for %s:\n%s", description, s.readInfo())
		}
	}
}

func (s *server) readInfo() string {
	info, err := s.client.Info(s.Context(), "cassandra").Result()
	s.check(err)
	return info
}

// newReplicationReader returns a function that formats the keyspace's replication factors.
func (s *server) newReplicationReader() func() string {
	session := testenv.CQL(s, s.cfg.Archive.Hosts[0], "system_schema")
	return func() string {
		var replication map[string]string
		s.check(session.Query("SELECT replication FROM keyspaces WHERE keyspace_name = ?", s.cfg.Archive.Keyspace).Scan(&replication))
		delete(replication, "class")
		return fmt.Sprint(replication)
	}
}

func startServerWith(t *testing.T, settings daemon.ArchiveConfig) *server {
	s := newServer(t, settings)
	s.retryStartEmpty()
	return s
}

func (s *server) postTweets(count int) {
	s.sendCommands(count, func(i int) string { return fmt.Sprintf("TWEET.POST 1 text-%d ID %[1]d", i+1) })
	s.sendAndArchive()
}

func (s *server) expectTweetsAfterRestore(count int) {
	s.Helper()
	s.check(s.startEmpty())
	for id := 1; id <= count; id++ {
		if tweet := s.client.Do(s.Context(), "TWEET.GET", id).String(); !strings.Contains(tweet, fmt.Sprint("text-", id)) {
			s.Fatalf("tweet %d is restored as %s", id, tweet)
		}
	}
}

func TestKeyspaceIsReplicatedInEveryDatacenter(t *testing.T) {
	skipUnlessLong(t)
	cluster := testenv.NewCassandraCluster(t)
	hosts := []string{cluster.AddNode("east").Addr}
	older := startServerWith(t, daemon.ArchiveConfig{Hosts: hosts, Keyspace: "older", Datacenter: "east"})
	cluster.AddNode("west")

	newer := startServerWith(t, daemon.ArchiveConfig{Hosts: hosts, Keyspace: "newer", Datacenter: "east"})
	if actual := newer.newReplicationReader()(); actual != "map[east:1 west:1]" {
		t.Fatalf("a new keyspace has replication %s, expected one replica in each datacenter", actual)
	}
	older.waitUntil("a report of the datacenter without replicas", func() bool {
		info := older.readInfo()
		return strings.Contains(info, "cassandra_healthy:0") && strings.Contains(info, `"west"`)
	})
	older.postTweets(10) // archiving continues
	if actual := older.newReplicationReader()(); actual != "map[east:1]" {
		t.Errorf("the older keyspace has replication %s, expected no change", actual)
	}
}

func TestReplicationGrowsWithTheCluster(t *testing.T) {
	skipUnlessLong(t)
	const tweetCount = 100
	cluster := testenv.NewCassandraCluster(t)
	first := cluster.AddNode("east")
	hosts := []string{first.Addr}
	s := startServerWith(t, daemon.ArchiveConfig{Hosts: hosts, Keyspace: "automatic"})
	s.check(testenv.CQL(t, first.Addr, "").Query("CREATE KEYSPACE precreated WITH replication = {'class': 'NetworkTopologyStrategy', 'east': 1}").Exec())
	fixed := map[string]*server{
		"cassandra_healthy:1": startServerWith(t, daemon.ArchiveConfig{Hosts: hosts, Keyspace: "explicit", Replication: 1}),
		"cassandra_healthy:0": startServerWith(t, daemon.ArchiveConfig{Hosts: hosts, Keyspace: "precreated"}),
	}
	s.postTweets(tweetCount)

	readReplication := s.newReplicationReader()
	var last *testenv.CassandraNode
	for replicas := 2; replicas <= 3; replicas++ {
		last = cluster.AddNode("east")
		s.waitUntil(fmt.Sprint(replicas, " populated replicas"), func() bool {
			return readReplication() == fmt.Sprintf("map[east:%d]", replicas) && strings.Contains(s.readInfo(), "cassandra_healthy:1")
		})
	}
	for health, other := range fixed {
		if actual, info := other.newReplicationReader()(), other.readInfo(); actual != "map[east:1]" || !strings.Contains(info, health) {
			t.Errorf("keyspace %s has replication %s, expected one replica and %s:\n%s", other.cfg.Archive.Keyspace, actual, health, info)
		}
	}

	// No repair has run, and the node that held the only replica is gone.
	s.check(s.Close())
	s.Daemon, s.cfg.Archive.Hosts = nil, []string{last.Addr}
	first.Stop()
	s.expectTweetsAfterRestore(tweetCount)
}

// A power failure can keep one table's flushed writes and lose another's. The
// test produces that state by deleting the files of the tweets table.
func TestWritesLostInACassandraRestartAreUploadedAgain(t *testing.T) {
	skipUnlessLong(t)
	const tweetCount = 10
	node := testenv.NewCassandraCluster(t).AddNode("east")
	s := startServerWith(t, daemon.ArchiveConfig{Hosts: []string{node.Addr}, Keyspace: "lossy"})
	s.postTweets(tweetCount)
	node.Stop()
	for _, pattern := range []string{"data/lossy/tweets-*/*", "commitlog/*"} {
		files, err := filepath.Glob(filepath.Join(node.Directory, pattern))
		s.check(err)
		for _, file := range files {
			s.check(os.RemoveAll(file))
		}
	}
	node.Start()
	s.waitUntil("a healthy archive", func() bool { return strings.Contains(s.readInfo(), "cassandra_healthy:1") })
	s.sendAndArchive()
	if rows := s.readRows("tweets"); len(rows) != tweetCount {
		t.Fatalf("the backlog is 0 and the tweets table has %d rows, expected %d", len(rows), tweetCount)
	}
	s.expectTweetsAfterRestore(tweetCount)
}
