//go:build !race

package test

import (
	"net"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"tlcache/internal/testutil/testenv"
)

// runRedisCLI returns the output of redis-cli for input, including warnings.
func runRedisCLI(t testing.TB, addr, input string, args ...string) string {
	t.Helper()
	cli := exec.CommandContext(newTimeoutContext(t), testenv.Program(t, "redis-cli"), append(makeAddressFlags(addr), args...)...)
	cli.Stdin = strings.NewReader(input)
	output, err := cli.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cli, err, output)
	}
	return string(output)
}

func makeAddressFlags(addr string) []string {
	host, port, _ := net.SplitHostPort(addr)
	return []string{"-h", host, "-p", port}
}

func TestRedisCLIPipeScanAndStat(t *testing.T) {
	t.Parallel()
	s := startDaemonProcess(t, t.TempDir())
	var pushes []command
	var keys []string
	for id := range inclusiveRange(100, 399) {
		pushes = append(pushes, cmdf("TL.PUSH home:%d 1 1", id))
		keys = append(keys, pushes[len(pushes)-1][1])
	}

	const piped = "All data transferred. Waiting for the last reply...\nLast reply received from server.\nerrors: 0, replies: 300\n"
	if got := runRedisCLI(t, s.addr, string(encodeCommands(pushes)), "--pipe"); got != piped {
		t.Errorf("--pipe printed:\n%s\nexpected:\n%s", got, piped)
	}

	scanned := strings.Fields(runRedisCLI(t, s.addr, "", "--scan"))
	if slices.Sort(scanned); !slices.Equal(scanned, keys) {
		t.Errorf("--scan printed %v, expected %v", scanned, keys)
	}

	// The columns are keys, memory, clients, blocked, requests and connections.
	stat := testenv.Start(t, testenv.Program(t, "redis-cli"), append(makeAddressFlags(s.addr), "--stat")...)
	stat.WaitForOutput(t, `\A-+ data .*\nkeys .*\n300 +[\d.]+M +\d+ +0 +\d{3} \(\+0\) +\d+ *\n`)
}

func TestRedisCLIShowsHints(t *testing.T) {
	t.Parallel()
	s := startDaemonProcess(t, t.TempDir())
	for input, expected := range map[string]string{
		"TL.PUSH ":         "key id author [flags] [RETWEET id]",
		"tl.push home 1 ":  "author [flags] [RETWEET id]",
		"TL.FOLLOW ":       "key source [source ...] [SINCEID id [GENERATED id]|NOW]",
		"HSET post:1 ":     "field value [field value ...]",
		"CLIENT SETINFO ":  "LIB-NAME name|LIB-VER version",
		"TWEET.POST 1 hi ": "[ID id|TOKEN token] [TO source [TO source ...]] [FLAGS n] [CREATED ms] [REPLYTO id author|RETWEET id]",
	} {
		for _, protocol := range []string{"-2", "-3"} {
			if got := strings.TrimSpace(runRedisCLI(t, s.addr, "", protocol, "--test_hint", input)); got != expected {
				t.Errorf("redis-cli %s completes %q with %q, expected %q", protocol, input, got, expected)
			}
		}
	}
}

// runTool runs redis-cli or redis-benchmark against the daemon.
func (s *daemonProcess) runTool(name, args string) string {
	s.t.Helper()
	host, port, _ := net.SplitHostPort(s.addr)
	return runProgram(s.t, testenv.Program(s.t, name), cmdf("-h %s -p %s %s", host, port, args)...)
}

func TestRedisCLI(t *testing.T) {
	t.Parallel()
	s := startDaemonProcess(t, t.TempDir())
	for _, step := range []struct{ args, expected string }{
		{"PING", "PONG"},
		{"TL.FOLLOW home 7", "1"},
		{"TWEET.POST 7 hello ID 5", "5"},
		{"--csv TL.RANGE home", `"5","7",0,NULL`},
		{"-3 --json TL.RANGE home WITHTWEETS", `[["5","7",0,null,null,null,"hello",0,0]]`},
	} {
		if got := strings.TrimSpace(s.runTool("redis-cli", step.args)); got != step.expected {
			t.Errorf("redis-cli %s printed %q, expected %q", step.args, got, step.expected)
		}
	}
}

func TestRedisBenchmark(t *testing.T) {
	t.Parallel()
	s := startDaemonProcess(t, t.TempDir())
	for _, args := range []string{
		"-t ping",
		"-P 16 -r 10 TL.FOLLOW home __rand_int__",
		"-P 16 -r 10 TWEET.POST __rand_int__ hello",
		"-3 TL.RANGE home",
	} {
		output := s.runTool("redis-benchmark", "-q -n 1600 -c 10 "+args)
		if !strings.Contains(output, "requests per second") || strings.Contains(output, "WARNING") {
			t.Errorf("redis-benchmark %s printed:\n%s", args, output)
		}
	}
	s.expect(10, cmdf("TL.FOLLOWINGCOUNT home"))
	s.expect(800, cmdf("TL.LEN home"))
}
