package main

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"tlcache/internal/ctl/terminal"
	"tlcache/internal/daemon"
	"tlcache/internal/testutil/fanoutfault"
	"tlcache/internal/testutil/testenv"
)

// controlSequences would clear the screen, set the window title and reverse the text direction
// if printed unescaped.
const controlSequences = "a\x1b[2J\x1b]0;x\a\r\u009b\x9b\u202e\x7fz"

func decodeJSON[T any](t *testing.T, output string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(output), &value); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return value
}

func TestTimelineAndTweetOutput(t *testing.T) {
	mustRunCommands(t, startDaemon(t), "TL.FOLLOW home:1 2 3", "TWEET.POST 2 世界\nagain ID 8 CREATED 0 FLAGS 5", "TWEET.POST 3  ID 10 RETWEET 8",
		"TWEET.POST 3 yes ID 11 REPLYTO 8 2", "TL.PUSH home:1 7 44", "LIKE.ADD 8 1")
	const expected = `ID  AUTHOR  FLAGS  LIKES  TEXT
11       3      0      0  [reply to 8] yes
10       3      0    * 1  [retweet of 8 by 2] 世界\nagain
 8       2      5    * 1  世界\nagain
 7      44      0      0  [no text here]
`
	if got := runTlctl(t, "", makeArgs("timeline", "home:1", "--viewer", "1"), exitOK); got != expected {
		t.Errorf("got\n%sexpected\n%s", got, expected)
	}
	runTlctl(t, "", makeArgs("timeline", "home:1", "--count", "2"), exitOK, "next page: --max-id 10")
	runTlctl(t, "", makeArgs("timeline", "nobody"), exitOK, "no entries")
	for options, expected := range map[string][]string{
		"home:1 --max-id 010":                     {"8", "7"},
		"home:1 --min-id 7 --count 1":             {"8"},
		"home:1 --since-id 7 --no-retweets":       {"11", "8"},
		"home:1 --with-flags 1":                   {"8"},
		"home:1 --without-flags 1 --collapse 0":   {"11", "10", "7"},
		"--source 3 --mutes home:1 --since-id 10": {"11"},
	} {
		var got []string
		for _, e := range decodeJSON[[]entry](t, runTlctl(t, "", strings.Fields("timeline --json "+options), exitOK)) {
			got = append(got, e.ID)
		}
		if !slices.Equal(got, expected) {
			t.Errorf("timeline %s returned %v, expected %v", options, got, expected)
		}
	}

	runTlctl(t, "", makeArgs("tweet", "8", "9"), exitCheckFailed, "created   1970-01-01T00:00:00Z\n", "text      世界\n          again\n", "unknown or deleted: 9")
	got := decodeJSON[tweet](t, runTlctl(t, "", makeArgs("tweet", "8", "--viewer", "3", "--json"), exitOK))
	if got.Text != "世界\nagain" || got.Likes != 1 || got.Liked || *got.ViewerRetweet != "10" {
		t.Errorf("got %+v", got)
	}
	runTlctl(t, "", makeArgs("tweet", "0x8"), exitUsage, "is not an id")
}

// The tlctl helper fails on any output that contains a control character.
func TestUntrustedTextIsEscaped(t *testing.T) {
	valid := strings.ToValidUTF8(controlSequences, "")
	client := startDaemon(t)
	mustRunCommands(t, client, "TL.FOLLOW "+valid+" g:"+controlSequences, "TWEET.POST 1 "+controlSequences+" ID 1 TO g:"+controlSequences, "TWEET.POST 1 "+valid+" ID 2")
	for _, format := range []string{"--json=false", "--json"} {
		runTlctl(t, "", makeArgs("timeline", valid, format), exitOK, "[2J")
		runTlctl(t, "", makeArgs("tweet", "1", format), exitOK, "[2J")
		runTlctl(t, "", makeArgs("export", "-", format), exitOK, "[2J")
		runTlctl(t, "", makeArgs("verify", controlSequences, format), exitFailed, "[2J")
		runTlctl(t, "", makeArgs("status", "--"+controlSequences, format), exitUsage, "[2J")
		runTlctl(t, "", makeArgs("timeline", "--source", controlSequences, format), exitFailed, "[2J")
	}

	s := sample{HotKeys: []hotKey{{controlSequences, 200}}}
	for _, shown := range renderDashboard("here", []sample{s}) {
		if terminal.Escape(shown) != shown {
			t.Errorf("top shows %q", shown)
		}
	}
}

func TestStatusAndFanoutReportDeadLetters(t *testing.T) {
	var failing atomic.Bool
	_, client := startDaemonWithConfig(t, func(cfg *daemon.Config) {
		cfg.FanoutBackoff = time.Millisecond
		cfg.WrapFanoutTarget = fanoutfault.NewWrapper(func() error {
			if failing.Load() {
				return errors.New("injected failure")
			}
			return nil
		})
	})
	mustRunCommands(t, client, "TL.FOLLOW home:1 2", "TL.RANGE home:1")
	runTlctl(t, "", makeArgs("fanout", "pause"), exitOK, "paused")
	mustRunCommands(t, client, "TWEET.POST 2 hi ID 5")
	runTlctl(t, "", makeArgs("fanout", "wait", "--timeout", "5ms"), exitCheckFailed, "has not finished")
	runTlctl(t, "", makeArgs("status"), exitCheckFailed, "1 keys, 1 tweets", "fan-out is paused")

	failing.Store(true)
	runTlctl(t, "", makeArgs("fanout", "resume"), exitOK, "running")
	runTlctl(t, "", makeArgs("fanout", "wait"), exitOK, "1 dead")
	runTlctl(t, "", makeArgs("status"), exitCheckFailed, "dead letters")
	runTlctl(t, "", makeArgs("fanout", "dead"), exitOK, "  5       injected failure")

	failing.Store(false)
	runTlctl(t, "", makeArgs("fanout", "retry", "--json"), exitOK, `{"requeued":1}`)
	runTlctl(t, "", makeArgs("fanout", "wait"), exitOK, "0 dead")
	if got := decodeJSON[status](t, runTlctl(t, "", makeArgs("status", "--json"), exitOK)); got.Tweets != 1 || got.MemoryBytes == 0 || got.Fanout.Chunks == 0 {
		t.Errorf("got %+v", got)
	}
	runTlctl(t, "", makeArgs("fanout"), exitOK, "running; 0 pending")
	runTlctl(t, "", makeArgs("cluster"), exitFailed, "not part of a cluster")
	runTlctl(t, "", makeArgs("status", "--addr", testenv.Redis(t)), exitFailed, "not tlcache")
}

func TestTopComputesRatesFromCounters(t *testing.T) {
	server := client{startDaemon(t)}
	mustRunCommands(t, server.Client, "TL.FOLLOW home:1 2")
	before, err := server.fetchStats(t.Context())
	mustRunCommands(t, server.Client, slices.Repeat([]string{"TL.RANGE home:1"}, 100)...)
	after, afterErr := server.fetchStats(t.Context())
	if err := errors.Join(err, afterErr); err != nil {
		t.Fatal(err)
	}
	after.at = before.at.Add(2 * time.Second)
	s := after.computeSample(before)
	if busiest := s.Commands[0]; busiest.Name != "tl.range" || busiest.CallsPerSecond != 50 || busiest.P99 <= 0 || s.ReadsPerSecond != 50 || s.formatHitRate() != "99%" {
		t.Errorf("got %+v, hit rate %s", s, s.formatHitRate())
	}

	if got := runTlctl(t, "", makeArgs("top", "--interval", "10ms", "--count", "2"), exitOK, "COMMANDS/S"); strings.Count(got, "\n") != 3 {
		t.Errorf("got %q, expected a header and two lines", got)
	}
	if got := decodeJSON[sample](t, runTlctl(t, "", makeArgs("top", "--interval", "10ms", "--count", "1", "--json"), exitOK)); got.Status.Keys != 1 {
		t.Errorf("got %+v", got)
	}
}
