package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tlcache/internal/daemon"
)

func TestImportTweetsAcceptsRetweetsInAnyOrder(t *testing.T) {
	client := startDaemon(t)
	mustRunCommands(t, client, "TL.FOLLOW home:9 1 2 3", "TWEET.DEL 50", "TWEET.POST 1 secret ID 60 TO group:a", "TWEET.POST 1 first ID 70")
	const file = `{"id":12,"author":3,"retweet_of":13}
{"id":13,"author":2,"retweet_of":14}
{"id":14,"author":1,"text":"original"}
{"id":20,"author":1,"text":"hidden","hidden":true}
{"id":21,"author":2,"retweet_of":20}
{"id":31,"user":{"id":2},"text":"RT @a: b","retweeted_status":{"id":30,"user":{"id":8},"text":"embedded"}}
{"id":41,"author":2,"retweet_of":40}
{"id":50,"author":1,"text":"gone"}
{"id":51,"author":2,"retweet_of":50}
{"id":61,"author":2,"retweet_of":60}
{"id":70,"author":1,"text":"another","hidden":true}
{"id":80,"author":1,"text":"","sources":["2"]}
`
	bad := []string{"line 7: it retweets 40", `line 10: the server replied "PRIVATE`, `line 11: the server replied "CONFLICT`, "line 12: "}
	runTlctl(t, file, makeArgs("import", "tweets", "-"), exitBadRows, append(bad, "7 loaded, 7 new", "bad rows: 4; skipped as deleted: 1")...)
	runTlctl(t, file, makeArgs("import", "tweets", "-", "--json"), exitBadRows, append(bad, `{"loaded":7,"new":0,"deleted":1,"bad":4}`)...)
	expectReply(t, client, "[[70 1 0 <nil>] [31 2 0 30] [14 1 0 <nil>] [13 2 0 14] [12 3 0 14]]", "TL.RANGE", "home:9")
	mustRunCommands(t, client, "TWEET.UNHIDE 20")
	expectReply(t, client, "[[21 2 0 20] [20 1 0 <nil>]]", "TL.RANGE", "home:9", "MAXID", 30, "COUNT", 2)
}

func TestExportIncludesHashesFiltersAndExpiries(t *testing.T) {
	source := startDaemon(t)
	mustRunCommands(t, source, "HSET small \xff \x00 a b", "TL.PUSH expiring 1 1", "EXPIRE expiring 1000", "BF.RESERVE seen 0.01 100000", "BF.RESERVE grown 0.01 10", "EXPIRE grown 1000")
	for i := range 700 {
		mustRunCommands(t, source, fmt.Sprintf("HSET large f%d %[1]d", i), fmt.Sprint("BF.ADD seen ", i), fmt.Sprint("BF.ADD grown ", i))
	}
	file := filepath.Join(t.TempDir(), "all.jsonl.gz")
	runTlctl(t, "", makeArgs("export", file), exitOK, "exported")
	exportLines := func() []string {
		return slices.Sorted(strings.Lines(runTlctl(t, "", makeArgs("export", "-"), exitOK)))
	}
	isExpiry := func(line string) bool { return strings.Contains(line, `"expiry"`) }
	expected := slices.DeleteFunc(exportLines(), isExpiry)

	target := startDaemon(t)
	runTlctl(t, "", makeArgs("import", "tweets", file), exitFailed, "tlctl import FILE")
	runTlctl(t, "", makeArgs("import", file), exitOK, "bad rows: 0")
	runTlctl(t, "", makeArgs("import", "all", file), exitOK, " 0 new")
	if got := slices.DeleteFunc(exportLines(), isExpiry); !slices.Equal(got, expected) {
		t.Errorf("got %d lines, which differ from the source's %d", len(got), len(expected))
	}
	expectReply(t, target, "700", "HLEN", "large")
	expectReply(t, target, "[\xff a]", "HKEYS", "small")
	for _, key := range []string{"seen", "grown"} {
		for _, iterator := range []int{0, 1} {
			expectReply(t, target, fmt.Sprint(source.Do(t.Context(), "BF.SCANDUMP", key, iterator).Val()), "BF.SCANDUMP", key, iterator)
		}
	}
	for _, key := range []string{"expiring", "grown"} {
		if ttl := target.TTL(t.Context(), key).Val().Seconds(); ttl <= 0 || ttl > 1001 {
			t.Errorf("%s has a TTL of %v seconds, expected up to 1000", key, ttl)
		}
	}

	mustRunCommands(t, target, "BF.ADD seen since")
	runTlctl(t, "", makeArgs("import", file), exitBadRows, "a different filter")
	expectReply(t, target, "true", "BF.EXISTS", "seen", "since")

	startDaemonWithConfig(t, func(cfg *daemon.Config) { cfg.Overrides.TimelineCap = new(10) })
	runTlctl(t, "", makeArgs("import", file), exitFailed, "--timeline-cap 800")
}

func TestImportClearsNoBitAndResumesAFilter(t *testing.T) {
	source := startDaemon(t)
	mustRunCommands(t, source, "BF.ADD read:1 a", "BF.RESERVE wide 0.01 200000")
	for i := range 50 {
		mustRunCommands(t, source, fmt.Sprint("BF.ADD wide ", i))
	}
	file := runTlctl(t, "", makeArgs("export", "-"), exitOK)

	target := startDaemon(t)
	lastBits := strings.LastIndex(file, `{"type":"filter_bits","key":"wide"`)
	runTlctl(t, file[:lastBits], makeArgs("import", "-"), exitFailed, "truncated")
	runTlctl(t, file, makeArgs("import", "-"), exitOK, "bad rows: 0")
	for i := range 50 {
		expectReply(t, target, "true", "BF.EXISTS", "wide", i)
	}

	mustRunCommands(t, target, "DEL read:1", "BF.ADD read:1 b")
	runTlctl(t, file, makeArgs("import", "-"), exitBadRows, "a different filter", "bad rows: 1")
	expectReply(t, target, "true", "BF.EXISTS", "read:1", "b")
}

func TestImportExpiresOnlyTheKeysThatItCreates(t *testing.T) {
	target := startDaemon(t)
	mustRunCommands(t, target, "HSET other f v", "HSET live f v", "HSET expiring f v", "EXPIRE expiring 1000")
	file := `{"type":"export","version":1,"timeline_cap":800}
{"type":"push","key":"other","id":"1","author":"1"}
{"type":"expiry","key":"other","at_ms":99999999999999}
`
	const expired = `{"type":"hash_field","key":"%[1]s","field":"g","value":"w"}
{"type":"expiry","key":"%[1]s","at_ms":1}
`
	file += fmt.Sprintf(expired, "live") + fmt.Sprintf(expired, "expiring") + fmt.Sprintf(expired, "expired")
	runTlctl(t, file+`{"type":"end"}`, makeArgs("import", "-"), exitBadRows, "WRONGTYPE", "line 3: the key existed", "line 5: the key existed", "bad rows: 3")
	expectReply(t, target, "-1", "TTL", "other")
	expectReply(t, target, "-1", "TTL", "live")
	expectReply(t, target, "v", "HGET", "expiring", "f")
	expectReply(t, target, "0", "EXISTS", "expired")
}

// withoutTweetImport renames TWEET.IMPORT in requests, to simulate a server without that command.
type withoutTweetImport struct{ io.Writer }

func (w withoutTweetImport) Write(p []byte) (int, error) {
	return w.Writer.Write(bytes.ReplaceAll(p, []byte("TWEET.IMPORT"), []byte("TWEET.ABSENT")))
}

func TestImportThatStopsLeavesNoTweetHidden(t *testing.T) {
	d, client := startDaemonWithConfig(t, func(*daemon.Config) {})
	mustRunCommands(t, client, "TL.FOLLOW home:9 1", "TWEET.POST 1 a ID 1", "TWEET.POST 1 b ID 2")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	server, err := net.Dial("tcp", d.Addr())
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			go func() { _, _ = io.Copy(conn, server) }()
			_, _ = io.Copy(withoutTweetImport{server}, conn)
		}
	}()
	const file = `{"id":1,"author":7,"text":"x","hidden":true}
{"id":2,"author":7,"text":"y","hidden":true}
`
	runTlctl(t, file, makeArgs("import", "tweets", "-", "--addr", listener.Addr().String()), exitFailed, "stopped at line 1")
	expectReply(t, client, "[[2 1 0 <nil>] [1 1 0 <nil>]]", "TL.RANGE", "home:9")
}

func TestImportDoesNotPublishARetweetsCopyOfAnExcludedTweet(t *testing.T) {
	client := startDaemon(t)
	mustRunCommands(t, client, "TL.FOLLOW home:9 1 2")
	const file = `{"id":11,"author":2,"retweeted_status":{"id":10,"author":1,"text":"deleted"}}
{"id":10,"author":1,"text":"deleted","deleted":true}
{"id":20,"author":1,"text":"direct","visibility":3}
{"id":21,"author":2,"retweeted_status":{"id":20,"author":1,"text":"direct"}}
{"id":31,"author":2,"text":"RT @a: b","referenced_tweets":[{"type":"retweeted","id":"30","author_id":"1","text":"b"}]}
`
	runTlctl(t, file, makeArgs("import", "tweets", "-"), exitBadRows, "line 1: it retweets 10, which the file marks", `line 3: visibility "3"`, "bad rows: 3")
	expectReply(t, client, "[[31 2 0 30] [30 1 0 <nil>]]", "TL.RANGE", "home:9")
}

func TestImportLoadsAnXArchiveUnlessTheAccountIsProtected(t *testing.T) {
	client := startDaemon(t)
	mustRunCommands(t, client, "TL.FOLLOW home:9 7")
	directory := t.TempDir()
	writeFile := func(name, text string) {
		if err := os.WriteFile(filepath.Join(directory, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	writeFile("tweets.js", `window.YTD.tweets.part0 = [{"tweet":{"id_str":"5","full_text":"a"}},{"tweet":{"id_str":"6","full_text":"RT @b: c"}}]`)
	writeFile("tweets-part1.js", `window.YTD.tweets.part1 = []`)
	const history = `window.YTD.protected_history.part0 = [{"protectedHistory":{"protectedAt":"2023-01-01T00:00:00.000Z","action":"Protect"}},
{"protectedHistory":{"protectedAt":"%d-01-01T00:00:00.000Z","action":"Unprotect"}}]`
	path := filepath.Join(directory, "tweets.js")

	runTlctl(t, "", makeArgs("import", "tweets", path), exitFailed, "--author")
	writeFile("protected-history.js", fmt.Sprintf(history, 2022))
	runTlctl(t, "", makeArgs("import", "tweets", "--author", "7", path), exitFailed, "the account is protected")
	expectReply(t, client, "[]", "TL.RANGE", "home:9")
	writeFile("protected-history.js", fmt.Sprintf(history, 2024))
	runTlctl(t, "", makeArgs("import", "tweets", "--author", "7", path), exitOK, "2 loaded", "tweets-part1.js", "omits their originals: 1")
	expectReply(t, client, "[[6 7 0 <nil>] [5 7 0 <nil>]]", "TL.RANGE", "home:9")
}

func TestImportSkipsFollowsOfDeletedUsers(t *testing.T) {
	client := startDaemon(t)
	const file = "1 2\n1 3\n1 4\n3 2\n3 4\n"
	runTlctl(t, file, importStdin, exitOK, "5 loaded")
	mustRunCommands(t, client, "USER.DEL 3", "TL.UNFOLLOW home:1 4")
	runTlctl(t, file, makeArgs("import", "follows", "-", "--json"), exitOK, `{"loaded":2,"new":1,"deleted":3,"bad":0}`)
	expectReply(t, client, "[1 0 1]", "TL.FOLLOWS", "home:1", 2, 3, 4)
}

func TestImportCountsInactiveFollows(t *testing.T) {
	client := startDaemon(t)
	runTlctl(t, "from,to,status\n4,5,accepted\n6,5,pending\n", importStdin, exitOK, "1 loaded", "skipped as inactive: 1")
	runTlctl(t, "from,to,state\n7,5,2\n8,5,1\n9,5,4\n", makeArgs("import", "follows", "-", "--where", "state=2,4", "--json"), exitOK, `"inactive":1`)
	expectReply(t, client, "3", "TL.FOLLOWERCOUNT", 5)
}
