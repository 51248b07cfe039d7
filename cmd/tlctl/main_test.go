package main

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"
	"github.com/go-json-experiment/json"
	"github.com/redis/go-redis/v9"

	"tlcache/internal/ctl/bench"
	"tlcache/internal/ctl/terminal"
	"tlcache/internal/daemon"
	"tlcache/internal/testutil/testenv"
)

// startDaemon starts a server and sets TLCACHE_ADDR to its address. Writes do not wait for
// fsync, because some tests send thousands of them sequentially.
func startDaemon(t *testing.T) *redis.Client {
	t.Helper()
	_, client := startDaemonWithConfig(t, func(cfg *daemon.Config) { cfg.Fsync = "everysec" })
	return client
}

func startDaemonWithConfig(t *testing.T, configure func(*daemon.Config)) (*daemon.Daemon, *redis.Client) {
	t.Helper()
	cfg := daemon.DefaultConfig()
	cfg.Listen, cfg.Dir, cfg.Log = "127.0.0.1:0", t.TempDir(), slog.New(slog.DiscardHandler)
	configure(&cfg)
	d, err := daemon.Start(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("TLCACHE_ADDR", d.Addr())
	client := redis.NewClient(&redis.Options{Addr: d.Addr()})
	t.Cleanup(func() {
		client.Close()
		d.Close()
	})
	// daemon.Start waits only briefly for the NATS connection, and tlctl status fails without
	// it.
	waitUntil(t, "fan-out to reach NATS", func() bool { return d.Dispatcher.Stats().Connected })
	return d, client
}

func waitUntil(t *testing.T, description string, condition func() bool) {
	t.Helper()
	for start := time.Now(); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatalf("timed out after %v waiting for %s", time.Minute, description)
		}
	}
}

// runTlctl runs a command line and returns its standard output. It checks the exit status, that
// the output contains each of expectedOutputs, and that it has no control characters.
func runTlctl(t *testing.T, stdin string, args []string, status int, expectedOutputs ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	got := run(t.Context(), args, environment{stdin: strings.NewReader(stdin), stdout: &stdout, stderr: &stderr})
	output := stdout.String() + stderr.String()
	if got != status {
		t.Errorf("tlctl %v exited %d, expected %d:\n%s", args, got, status, output)
	}
	for line := range strings.SplitSeq(output, "\n") {
		if terminal.Escape(line) != line && args[0] != "backup" {
			t.Errorf("tlctl %q printed %q, which contains a control character", args, line)
		}
	}
	for _, expected := range expectedOutputs {
		if !strings.Contains(output, expected) {
			t.Errorf("tlctl %v did not print %q:\n%s", args, expected, output)
		}
	}
	return stdout.String()
}

var importStdin = []string{"import", "follows", "-"}

func expectReply(t *testing.T, client *redis.Client, expected string, command ...any) {
	t.Helper()
	if got, err := client.Do(t.Context(), command...).Result(); fmt.Sprint(got) != expected {
		t.Errorf("%v returned %v (%v), expected %s", command, got, err, expected)
	}
}

func TestImportLoadsValidRowsAndReportsInvalidRows(t *testing.T) {
	client := startDaemon(t)
	path := filepath.Join(t.TempDir(), "follows.csv")
	if err := os.WriteFile(path, []byte("followee,follower\n2,007\ntag:cats,7\n3,1.2E+18\n7,8\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	args := []string{"import", "follows", path}
	runTlctl(t, "", args, exitBadRows, `line 4: the follower "1.2E+18"`, "3 loaded, 3 new", "bad rows: 1")
	runTlctl(t, "", args, exitBadRows, "3 loaded, 0 new")
	expectReply(t, client, "[1 1 0]", "TL.FOLLOWS", "home:7", 2, "tag:cats", 8)
	expectReply(t, client, "[1]", "TL.FOLLOWS", "home:8", 7)
}

func TestImportOfAPublishedGraph(t *testing.T) {
	path := testenv.SharedData(t, "wiki-Vote.txt")
	client := startDaemon(t)
	runTlctl(t, "", []string{"import", "follows", path}, exitOK, "103,689 loaded, 103,689 new")
	expectReply(t, client, "457", "TL.FOLLOWERCOUNT", 4037)
}

func TestImportReportsRowsRejectedByServer(t *testing.T) {
	client := startDaemon(t)
	expectReply(t, client, "1", "HSET", "home:2", "field", "value")
	runTlctl(t, "1 5\n2 5\n2 6\n3 5\n", importStdin, exitBadRows,
		`line 2: the server replied "WRONGTYPE`, `line 3: the server replied "WRONGTYPE`, "2 loaded", "bad rows: 2")
}

func TestImportOfShuffledFollowsReportsErrorsInLineOrder(t *testing.T) {
	client := startDaemon(t)
	expectReply(t, client, "1", "HSET", "home:0", "field", "value")
	expectReply(t, client, "1", "HSET", "home:99", "field", "value")
	var file strings.Builder
	for author := range 3 {
		for follower := 99; follower >= 0; follower-- {
			fmt.Fprintln(&file, follower, 1000+author)
		}
	}
	var rejections strings.Builder
	for _, line := range []int{1, 100, 101, 200, 201, 300} {
		fmt.Fprintf(&rejections, "line %d: the server replied %q\n", line, client.Do(t.Context(), "TL.FOLLOW", "home:0", 1).Err())
	}
	runTlctl(t, file.String(), importStdin, exitBadRows, rejections.String(), "294 loaded, 294 new")
	expectReply(t, client, "98", "TL.FOLLOWERCOUNT", 1002)
}

func TestImportStopsAtAServerThatIsNotTlcache(t *testing.T) {
	t.Setenv("TLCACHE_ADDR", testenv.Redis(t))
	runTlctl(t, "1 2\n3 4\n", importStdin, exitFailed, "stopped at line 1", "unknown command", "0 loaded")
}

func TestDryRunSendsNothing(t *testing.T) {
	client := startDaemon(t)
	got := runTlctl(t, "x;y\n2;01\ntag:a b;1\n", append(importStdin, "--dry-run", "--columns", "y,x"), exitOK, "2 read")
	if expected := "TL.FOLLOW home:1 2\nTL.FOLLOW home:1 \"tag:a b\"\n"; got != expected {
		t.Errorf("got %q, expected %q", got, expected)
	}
	expectReply(t, client, "0", "TL.FOLLOWINGCOUNT", "home:1")
}

func TestBenchPrintsJSON(t *testing.T) {
	startDaemon(t)
	args := append(strings.Fields("bench packed --json --scale 0.001 --duration 20ms --rounds 1 --peer"), testenv.Redis(t))
	var result bench.Result
	if err := json.Unmarshal([]byte(runTlctl(t, "", args, exitOK)), &result); err != nil {
		t.Fatal(err)
	}
	if result.Workload != "packed" || len(result.Servers) != 3 /* the peer has two variants */ || !strings.HasPrefix(result.Servers[0].Server, "tlcache") {
		t.Errorf("got %+v", result)
	}
}

func TestExitStatusDistinguishesUsageErrorFromFailure(t *testing.T) {
	startDaemon(t)
	runTlctl(t, "", []string{"bench", "pakced"}, exitUsage, "choose from memory,")
	runTlctl(t, "", []string{"bench", "--scale", "0"}, exitUsage, "--scale must be")
	runTlctl(t, "", append(importStdin, "--columns", "1"), exitUsage, "two different columns")
	runTlctl(t, "", []string{"import", "follows", filepath.Join(t.TempDir(), "absent")}, exitFailed, "no such file")
	runTlctl(t, "x,y\n1,2\n", importStdin, exitFailed, "line 1", "--columns")
}

// mustRunCommands runs commands, whose arguments are separated by spaces, and fails the test on error.
func mustRunCommands(t *testing.T, client *redis.Client, commands ...string) {
	t.Helper()
	for _, command := range commands {
		var args []any
		for arg := range strings.SplitSeq(command, " ") {
			args = append(args, arg)
		}
		if err := client.Do(t.Context(), args...).Err(); err != nil {
			t.Fatalf("%q: %v", command, err)
		}
	}
}

func makeArgs(args ...string) []string { return args }

func TestEveryCommandHasAnExampleThatParses(t *testing.T) {
	parser := kong.Must(new(cli), kong.Vars{"version": ""})
	for _, command := range parser.Model.Leaves(false) {
		_, after, found := strings.Cut(command.Detail, "Examples:")
		if !found {
			t.Errorf("%s has no example", command.FullPath())
		}
		for _, example := range regexp.MustCompile(`tlctl ([^|&\n]+)`).FindAllStringSubmatch(after, -1) {
			if _, err := parser.Parse(strings.Fields(example[1])); err != nil {
				t.Errorf("%s: %v", example[0], err)
			}
		}
	}
}
