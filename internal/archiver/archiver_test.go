package archiver_test

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/redis/go-redis/v9"

	"tlcache/durable/archive"
	"tlcache/internal/archiver"
	"tlcache/internal/daemon"
	"tlcache/internal/testutil/testenv"
)

// Tests that use only the client protocol are in ../../test.

type server struct {
	testing.TB
	*daemon.Daemon
	cfg    daemon.Config
	client *redis.Client
}

func newServer(t testing.TB, settings daemon.ArchiveConfig) *server {
	cfg := daemon.DefaultConfig()
	cfg.Listen, cfg.AllowFlush, cfg.Archive = "127.0.0.1:0", true, settings
	return &server{TB: t, cfg: cfg}
}

// startServer starts a daemon with a new keyspace.
func startServer(t testing.TB) *server {
	addr, keyspace := testenv.Cassandra(t)
	s := newServer(t, daemon.ArchiveConfig{Hosts: []string{addr}, Keyspace: keyspace})
	s.check(s.startEmpty())
	return s
}

func (s *server) check(err error) {
	if s.Helper(); err != nil {
		s.Fatal(err)
	}
}

// startEmpty starts or restarts the daemon on an empty data directory.
func (s *server) startEmpty() error {
	if s.Daemon != nil {
		s.check(s.Close())
	}
	s.cfg.Dir = s.TempDir()
	return s.start()
}

// retryStartEmpty is startEmpty for a Cassandra node that has just started. Such a node
// can time out on connections, and has not yet created its first role.
func (s *server) retryStartEmpty() {
	s.Helper()
	_, err := backoff.Retry(s.Context(), func() (struct{}, error) { return struct{}{}, s.startEmpty() },
		backoff.WithBackOff(backoff.NewConstantBackOff(time.Second)), backoff.WithMaxElapsedTime(time.Minute))
	s.check(err)
}

func (s *server) start() error {
	d, err := daemon.Start(s.cfg)
	if s.Daemon = d; err != nil {
		return err
	}
	client := redis.NewClient(&redis.Options{Addr: d.Addr(), ReadTimeout: time.Minute})
	s.client = client
	s.Cleanup(func() { s.check(errors.Join(client.Close(), d.Close())) })
	return nil
}

// sendCommands runs n commands, whose arguments are separated by spaces.
func (s *server) sendCommands(n int, command func(i int) string) {
	s.Helper()
	pipe := s.client.Pipeline()
	for i := range n {
		var args []any
		for argument := range strings.FieldsSeq(command(i)) {
			args = append(args, argument)
		}
		if pipe.Do(s.Context(), args...); pipe.Len() == 1000 || i == n-1 {
			_, err := pipe.Exec(s.Context())
			s.check(err)
		}
	}
}

// sendAndArchive runs commands, and waits until the backlog is 0.
func (s *server) sendAndArchive(commands ...string) {
	s.Helper()
	s.sendCommands(len(commands), func(i int) string { return commands[i] })
	s.check(s.RunBackgroundTasks())
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		info, err := s.client.Info(s.Context(), "cassandra").Result()
		if s.check(err); strings.Contains(info, "cassandra_backlog:0") {
			return
		}
		if time.Since(start) > 10*time.Minute {
			s.Fatalf("timed out waiting for an empty backlog:\n%s", info)
		}
	}
}

var plainTables = []string{"tweets", "tweets_by_source", "follows", "likes", "likes_by_user", "like_counts", "hidden_users"}

// readRows reads tables. Each name may be followed by a WHERE clause.
func (s *server) readRows(tables ...string) (rows []string) {
	s.Helper()
	session := testenv.CQL(s, s.cfg.Archive.Hosts[0], s.cfg.Archive.Keyspace)
	for _, table := range tables {
		found, err := session.Query("SELECT JSON * FROM " + table).Iter().SliceMap()
		s.check(err)
		for _, row := range found {
			rows = append(rows, fmt.Sprint(table, row["[json]"]))
		}
	}
	return rows
}

func TestALateWriterChangesNothing(t *testing.T) {
	s := startServer(t)
	late, err := archiver.New(archiver.Config{Config: archive.Config{
		Hosts: s.cfg.Archive.Hosts, Keyspace: s.cfg.Archive.Keyspace, Consistency: "QUORUM", Log: slog.New(slog.DiscardHandler),
	}})
	s.check(err)
	type segment struct {
		start uint64
		data  []byte
	}
	var segments []segment
	for _, commands := range [][]string{
		{"TWEET.POST 1 flushed ID 1", "TWEET.POST 1 flushed ID 9", "TWEET.DEL 2", "USER.DEL 3", "TL.FOLLOW gone 1"},
		{"FLUSHALL"},
		{
			"TWEET.POST 1 deleted ID 1", "TWEET.POST 3 first ID 2", "TWEET.POST 2 by-deleted ID 3 TO group:a", "TWEET.HIDE 2", "USER.HIDE 1",
			"LIKE.ADD 1 3", "LIKE.ADD 2 1", "LIKE.ADD 2 2", "LIKE.ADD 2 3", "TL.FOLLOW a 1 4", "TL.FOLLOW b 1",
		},
		{"TWEET.DEL 1", "TWEET.EDIT 2 second", "USER.DEL 2", "TWEET.UNHIDE 2", "USER.UNHIDE 1", "LIKE.REM 2 1", "TL.UNFOLLOW a 1", "TL.DROP b"},
		{"TL.FOLLOW b 4 SINCEID 5"},
	} {
		next := segment{start: s.DurablePosition()}
		s.sendAndArchive(commands...)
		s.check(s.Daemon.Log.ReadFrom(next.start, func(data []byte) error { next.data = append(next.data, data...); return nil }))
		segments = append(segments, next)
	}
	expected := s.readRows(plainTables...)
	if all := strings.Join(expected, "\n"); len(expected) != 7 || !strings.Contains(all, `"text": "second"`) || !strings.Contains(all, `"since_id": 5`) {
		t.Fatalf("expected one tweet with its listing, like and count, and two follows; got\n%s", all)
	}
	for i, old := range slices.Backward(segments) {
		s.check(late.Reproject(t.Context(), s.Engine, old.start, old.data))
		if got := s.readRows(plainTables...); !slices.Equal(got, expected) {
			t.Fatalf("segment %d, written again, turned\n%s\ninto\n%s", i, strings.Join(expected, "\n"), strings.Join(got, "\n"))
		}
	}
}

func skipUnlessLong(t *testing.T) {
	if os.Getenv("TLCACHE_TEST_LONG") == "" {
		t.Skip("set TLCACHE_TEST_LONG=1 to run this test")
	}
}

// Cassandra fails a read that encounters 100,000 tombstones.
func TestDeletionSucceedsBeyondTheTombstoneLimit(t *testing.T) {
	skipUnlessLong(t)
	const n = 110_000
	s := startServer(t)
	s.sendCommands(n, func(i int) string { return fmt.Sprint("LIKE.ADD 1 ", i) })
	s.sendCommands(n-1, func(i int) string { return fmt.Sprint("LIKE.REM 1 ", i) })
	s.sendCommands(n, func(i int) string { return fmt.Sprint("TL.FOLLOW home ", i) })
	last := []string{fmt.Sprint("likes_by_user WHERE bucket = 1 AND user = ", n-1), "like_counts"}
	s.sendAndArchive()
	before := s.readRows(last...)
	s.sendAndArchive("TWEET.DEL 1")
	if after := s.readRows(last...); len(before) != 2 || len(after) != 0 {
		t.Errorf("deleting the tweet turned %v into %v", before, after)
	}

	s.sendCommands(n-1, func(i int) string { return fmt.Sprint("TL.UNFOLLOW home ", i) })
	s.sendAndArchive("TL.FOLLOW home z:z")
	s.sendAndArchive("FLUSHALL")
	if rows := s.readRows("follows"); len(rows) > 0 {
		t.Errorf("a flush has left %v", rows)
	}
}

func TestInvalidSettingsAreRejected(t *testing.T) {
	for expected, invalidate := range map[string]func(*daemon.ArchiveConfig){
		`keyspace "a\"; drop"`:      func(c *daemon.ArchiveConfig) { c.Keyspace = `a"; DROP` },
		`consistency "ANY"`:         func(c *daemon.ArchiveConfig) { c.Consistency = "ANY" },
		`consistency "ONE"`:         func(c *daemon.ArchiveConfig) { c.Consistency = "ONE" },
		`consistency "LOCAL_ONE"`:   func(c *daemon.ArchiveConfig) { c.Consistency = "LOCAL_ONE" },
		`consistency "most"`:        func(c *daemon.ArchiveConfig) { c.Consistency = "most" },
		"has a bad port":            func(c *daemon.ArchiveConfig) { c.Hosts = []string{"127.0.0.1:99999"} },
		"not a list of host":        func(c *daemon.ArchiveConfig) { c.Hosts = append(c.Hosts, "") },
		"must not be negative":      func(c *daemon.ArchiveConfig) { c.Replication = -1 },
		"must be given together":    func(c *daemon.ArchiveConfig) { c.User = "me" },
		"--cassandra-password-file": func(c *daemon.ArchiveConfig) { c.User, c.PasswordFile = "me", t.TempDir() },
		"has no PEM certificate":    func(c *daemon.ArchiveConfig) { c.TLSCA = os.DevNull },
		"--cassandra-tls-key":       func(c *daemon.ArchiveConfig) { c.TLSCert = os.DevNull },
	} {
		unreachable := testenv.StartRelay(t, "")
		unreachable.Disconnect()
		settings := daemon.ArchiveConfig{Hosts: []string{unreachable.Addr}}
		invalidate(&settings)
		if err := newServer(t, settings).startEmpty(); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected an error with %s", err, expected)
		}
	}
}

// BenchmarkArchive times tweets of 140 bytes by 10,000 authors from the first
// post until Cassandra has them all, and then their restore.
func BenchmarkArchive(b *testing.B) {
	s := startServer(b)
	posts := 0
	const batch = 10_000
	start := time.Now()
	for b.Loop() {
		s.sendCommands(batch, func(int) string { return fmt.Sprintf("TWEET.POST %d %0140x", rand.IntN(10_000), rand.Uint64()) })
		posts += batch
	}
	s.sendAndArchive()
	b.ReportMetric(float64(posts)/time.Since(start).Seconds(), "archived/s")
	start = time.Now()
	s.check(s.startEmpty())
	b.ReportMetric(float64(posts)/time.Since(start).Seconds(), "restored/s")
	b.ReportMetric(0, "ns/op")
}
