package test

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/klauspost/compress/s2"

	"tlcache/internal/daemon"
	"tlcache/internal/storage/rows"
	"tlcache/internal/testutil/model"
	"tlcache/internal/testutil/testenv"
)

// An archivedServer is a server with its own keyspace in a real Cassandra, which it reaches
// through a relay.
type archivedServer struct {
	*server
	relay *testenv.Relay
	proxy *cqlProxy
	cql   *gocql.Session
}

func startArchived(t testing.TB, options ...option) *archivedServer {
	t.Helper()
	addr, keyspace := testenv.Cassandra(t)
	proxy := &cqlProxy{statements: map[string]string{}}
	a := &archivedServer{relay: testenv.StartGatedRelay(t, addr, proxy.newGate), proxy: proxy}
	a.server = startServer(t, append([]option{func(cfg *daemon.Config) {
		cfg.Archive = daemon.ArchiveConfig{Hosts: []string{a.relay.Addr}, Keyspace: keyspace}
	}}, options...)...)
	a.waitForEmptyBacklog()
	a.cql = testenv.CQL(t, addr, keyspace)
	return a
}

// crashAt calls trigger, and returns once the archiver has reached point. Cassandra stays
// unreachable until clearCrashPoint or restartOnEmptyDisk.
func (a *archivedServer) crashAt(point crashPoint, trigger func()) {
	a.t.Helper()
	a.proxy.setCrashPoint(point)
	trigger()
	waitUntil(a.t, point.name, a.proxy.hasCrashed)
}

func (a *archivedServer) waitForEmptyBacklog() {
	a.t.Helper()
	waitUntil(a.t, "an empty backlog", func() bool { return a.getInfo("cassandra_backlog") == 0 })
}

// waitForArchiveError waits until INFO reports an archive error that contains text.
func (a *archivedServer) waitForArchiveError(text string) {
	a.t.Helper()
	waitUntil(a.t, "an archive error with "+text, func() bool {
		info := a.mustDo("INFO cassandra").(string)
		return strings.Contains(info, "cassandra_healthy:0") && strings.Contains(info, text)
	})
}

// restartOnEmptyDisk restarts the server on an empty disk.
func (a *archivedServer) restartOnEmptyDisk() {
	a.t.Helper()
	a.stop()
	a.proxy.clearCrashPoint()
	a.disk = vfs.NewCrashableMem()
	a.start()
}

// expectStartError starts a second daemon with the same configuration on disk, and
// expects an error that contains reason.
func (a *archivedServer) expectStartError(disk vfs.FS, reason string, options ...option) {
	a.t.Helper()
	cfg := a.cfg
	cfg.FS = disk
	for _, apply := range options {
		apply(&cfg)
	}
	d, err := daemon.Start(cfg)
	if err == nil {
		err = d.Close()
	}
	if err == nil || !strings.Contains(err.Error(), reason) {
		a.t.Fatalf("starting gave %v, expected an error with %q", err, reason)
	}
}

func withoutCassandra(cfg *daemon.Config) { cfg.Archive = daemon.ArchiveConfig{} }

// runWithoutCassandra runs f on a server restarted without Cassandra, and stops it.
func (a *archivedServer) runWithoutCassandra(f func()) {
	a.t.Helper()
	archiveConfig := a.cfg.Archive
	withoutCassandra(&a.cfg)
	a.restart()
	f()
	a.stop()
	a.cfg.Archive = archiveConfig
}

func (a *archivedServer) exec(cql string) {
	a.t.Helper()
	if err := a.cql.Query(cql).Exec(); err != nil {
		a.t.Fatalf("%s: %v", cql, err)
	}
}

func (a *archivedServer) query(cql string) []map[string]any {
	a.t.Helper()
	found, err := a.cql.Query(cql).Iter().SliceMap()
	if err != nil {
		a.t.Fatalf("%s: %v", cql, err)
	}
	return found
}

// findTablesContaining returns the tables that contain text in any column or compressed
// chunk.
func (a *archivedServer) findTablesContaining(text string) (tables []string) {
	a.t.Helper()
	for _, table := range a.query("SELECT table_name FROM system_schema.tables WHERE keyspace_name = '" + a.cfg.Archive.Keyspace + "'") {
		name := table["table_name"].(string)
		var all []byte
		for _, row := range a.query("SELECT * FROM " + name) {
			if data, ok := row["data"].([]byte); ok {
				chunk, err := s2.Decode(nil, data)
				a.requireNoError("decompress a chunk of", err)
				all = append(all, chunk...)
			} else {
				all = fmt.Append(all, row)
			}
		}
		if strings.Contains(string(all), text) {
			tables = append(tables, name)
		}
	}
	return tables
}

// encodeName returns a key or source as the tables store it.
func encodeName(name string) string {
	if name == "" || name[0] == '"' || !utf8.ValidString(name) {
		return strconv.Quote(name)
	}
	return name
}

// checkTables compares the plain tables with command replies. ids and keys list the
// tweets and timelines that may exist.
func (a *archivedServer) checkTables(ids []uint64, keys []string) {
	a.t.Helper()
	a.runBackgroundTasks()
	a.waitForEmptyBacklog()
	expected, got := map[string]bool{}, map[string]bool{}
	add := func(to map[string]bool, table string, columns ...any) {
		to[fmt.Sprintf("%s %q", table, []string(cmd(columns...)))] = true
	}
	members := func(c command) []any { return a.asArray(a.asArray(a.scanSorted(c))[1]) }

	ids = slices.Clone(ids)
	for _, row := range a.query("SELECT tweet FROM like_counts") { // any id can be liked
		ids = append(ids, parseID(a.t, fmt.Sprint(row["tweet"])))
	}
	retweets := map[string]bool{} // likes that predate the retweet cannot be read
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		if reply := a.do(cmd("TWEET.GET", id)); reply != nil {
			t, ok := reply.(model.Map)
			if !ok {
				t = pairsToMap(a.asArray(reply))
			}
			var sources []string
			for _, source := range a.asArray(t["sources"]) {
				sources = append(sources, encodeName(source.(string)))
				add(expected, "tweets_by_source", encodeName(source.(string)), id, t["author"])
			}
			if !slices.Contains(sources, t["author"].(string)) {
				add(expected, "tweets_by_source", fmt.Sprint("restricted/", t["author"]), id, t["author"])
			}
			add(expected, "tweets", id, t["author"], t["text"], t["flags"], t["created"], sources, t["retweet_of"], t["reply_to"], t["hidden"] == 1)
			if retweets[fmt.Sprint(id)] = t["retweet_of"] != nil; t["retweet_of"] != nil {
				continue
			}
		}
		users := members(cmd("LIKE.USERS", id, 0))
		for _, user := range users {
			add(expected, "likes", id, user)
			add(expected, "likes_by_user", id, user)
		}
		if len(users) > 0 {
			add(expected, "like_counts", id, len(users))
		}
	}
	for _, row := range a.query("SELECT DISTINCT timeline FROM follows") { // a mutated command can create any key
		if key := row["timeline"].(string); key[0] != '"' {
			keys = append(slices.Clip(keys), key)
		}
	}
	for _, key := range keys {
		for _, source := range members(cmd("TL.FOLLOWING", key, 0)) {
			add(expected, "follows", encodeName(key), encodeName(source.(string)))
		}
	}

	hiddenUsers := map[string]bool{} // TWEET.GET also reports their tweets as hidden
	for _, row := range a.query("SELECT user FROM hidden_users") {
		hiddenUsers[fmt.Sprint(row["user"])] = true
	}
	for _, t := range a.query(`SELECT id, author, text, text_quoted, flags, toUnixTimestamp(created) AS ms, sources, hidden,
		CAST(retweet_of AS text) AS retweet, CAST(reply_to AS text) AS reply FROM tweets`) {
		text := t["text"].(string)
		if t["text_quoted"] == true {
			text, _ = strconv.Unquote(text)
		}
		for _, column := range []string{"retweet", "reply"} {
			if t[column] == "" {
				t[column] = nil
			}
		}
		if onlyHidden := len(t["sources"].([]string)) == 0 && text == ""; !onlyHidden {
			add(got, "tweets", t["id"], t["author"], text, t["flags"], t["ms"], t["sources"], t["retweet"], t["reply"],
				t["hidden"] == true || hiddenUsers[fmt.Sprint(t["author"])])
		}
	}
	for table, columns := range map[string][]string{
		"tweets_by_source": {"source", "id", "author"}, "follows": {"timeline", "source"},
		"likes": {"tweet", "user"}, "likes_by_user": {"tweet", "user"}, "like_counts": {"tweet", "likes"},
	} {
		for _, row := range a.query("SELECT * FROM " + table) {
			var values []any
			for _, column := range columns {
				values = append(values, row[column])
			}
			if !retweets[fmt.Sprint(row["tweet"])] {
				add(got, table, values...)
			}
		}
	}

	for _, row := range slices.Sorted(maps.Keys(expected)) {
		if !got[row] {
			a.t.Errorf("Cassandra lacks %s", truncateText(row))
		}
		delete(got, row)
	}
	for _, row := range slices.Sorted(maps.Keys(got)) {
		a.t.Errorf("Cassandra should not have %s", truncateText(row))
	}
	if a.t.Failed() {
		a.t.FailNow()
	}
}

// readStoredRows returns the state's rows, and its position under the empty key. It omits
// pushed entries, whose encoding depends on the timing of checkpoints.
func (a *archivedServer) readStoredRows() map[string]string {
	a.t.Helper()
	view, err := a.daemon.Snapshot()
	a.requireNoError("take a snapshot of", err)
	defer view.Close()
	saved := map[string]string{"": fmt.Sprint(view.Position)}
	a.requireNoError("read", view.ScanRows(func(key, value []byte) error {
		if key[0] != byte(rows.Pushed) {
			saved[string(key)] = string(value)
		}
		return nil
	}))
	return saved
}

// restoreAndCompare checks that a restore reproduces the stored rows exactly.
func (a *archivedServer) restoreAndCompare() {
	a.t.Helper()
	a.runBackgroundTasks()
	before := a.readStoredRows()
	a.waitForEmptyBacklog()
	a.restartOnEmptyDisk()
	after := a.readStoredRows()
	for key, value := range before {
		if after[key] != value {
			a.t.Fatalf("row %x was\n%.200x and is restored as\n%.200x", key, value, after[key])
		}
	}
	if len(after) != len(before) {
		a.t.Fatalf("%d rows are restored as %d", len(before), len(after))
	}
}
