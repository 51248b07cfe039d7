package bench

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/dustin/go-humanize"

	"tlcache/internal/ctl/rawclient"
	"tlcache/internal/daemon"
)

// With one of these as its first argument, the test binary runs as a child process of the
// isolation workload.
const (
	serverArgument    = "run-server"
	bystanderArgument = "run-bystander"
)

func TestMain(m *testing.M) {
	var err error
	switch {
	case len(os.Args) > 2 && os.Args[1] == serverArgument:
		err = runServer(os.Args[2:])
	case len(os.Args) > 2 && os.Args[1] == bystanderArgument:
		err = RunBystander(context.Background(), os.Args[2], os.Stdin, os.Stdout)
	default:
		// By default the race detector delays the exit of each child process by a second.
		os.Setenv("GORACE", os.Getenv("GORACE")+" atexit_sleep_ms=0")
		os.Exit(m.Run())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// runServer runs a daemon until SIGTERM. It accepts the flags that a serverProcess passes.
func runServer(args []string) error {
	cfg := daemon.DefaultConfig()
	flags := flag.NewFlagSet(serverArgument, flag.ContinueOnError)
	flags.StringVar(&cfg.Listen, "listen", "", "")
	flags.StringVar(&cfg.Dir, "dir", "", "")
	flags.Func("maxmemory", "", func(size string) error {
		budgetBytes, err := humanize.ParseBytes(size)
		cfg.MaxMemory = int64(budgetBytes)
		return err
	})
	if err := flags.Parse(args); err != nil {
		return err
	}
	stopped, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	d, err := daemon.Start(cfg)
	if err != nil {
		return err
	}
	slog.New(slog.NewTextHandler(os.Stderr, nil)).Info("ready", "addr", d.Addr(), "dir", cfg.Dir)
	<-stopped.Done()
	return d.Close()
}

// testEveryIsolationCase runs the isolation workload and verifies that it measures every case.
func testEveryIsolationCase(t *testing.T, cfg Config) {
	result, err := RunWorkload(t.Context(), cfg, Workload{Name: "isolation", IsIsolation: true})
	if err != nil {
		t.Fatal(err)
	}
	cases := ListIsolationCases()
	if len(result.Cases) != len(cases) {
		t.Fatalf("got %d results, expected %d", len(result.Cases), len(cases))
	}
	for i, c := range cases {
		r := result.Cases[i]
		isMeasured := r.Requests > 0
		switch {
		case c.isSelectedBy("idle"):
			isMeasured = true
		case c.isSelectedBy("bot"):
			isMeasured = min(r.PagesPerSecond.Before, r.PagesPerSecond.After, r.PagesPerSecond.FirstReads) > 0
		case c.isSelectedBy("subscribers"):
			isMeasured = r.MessagesExpected > 0 && r.MessagesReceived == r.MessagesExpected
		}
		expectsPeakMemory := c.maxMemory != "" && runtime.GOOS == "linux"
		if r.Case != c.Name || !isMeasured || r.LoadMicros == 0 || r.Bystander.MaxMicros == 0 || r.Disconnected > 0 || (r.PeakMemoryFraction > 0) != expectsPeakMemory {
			t.Errorf("%s was not measured: %+v", c.Name, r)
		}
	}
}

func TestIsolationRunsOnlySelectedCasesAndDeletesItsData(t *testing.T) {
	temporaryDirectory := t.TempDir()
	t.Setenv("TMPDIR", temporaryDirectory)
	cfg := newTinyConfig(t, "")
	cfg.Cases = []string{"restart-del"}
	result, err := RunWorkload(t.Context(), cfg, Workload{IsIsolation: true})
	if err != nil || len(result.Cases) != 1 || result.Cases[0].Case != "restart-del" {
		t.Errorf("got %+v (%v), expected only restart-del", result.Cases, err)
	}

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	cfg.Progress = func(string, ...any) { interrupt() }
	if err := runWorkloadByName(ctx, cfg, "isolation"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, expected the cancellation", err)
	}
	if entries, err := os.ReadDir(temporaryDirectory); err != nil || len(entries) > 0 {
		t.Errorf("TMPDIR holds %v (%v), expected nothing", entries, err)
	}
}

func TestIsolationReportsInvalidConfiguration(t *testing.T) {
	t.Parallel()
	for expected, configure := range map[string]func(*Config){
		`unknown case "filt"`:       func(cfg *Config) { cfg.Cases = []string{"filter", "filt"} },
		"--scale must be at most 1": func(cfg *Config) { cfg.Scale = 2 },
		"see --tlcache":             func(cfg *Config) { cfg.ServerCommand = []string{t.TempDir()} },
		"not defined: -unknown":     func(cfg *Config) { cfg.ServerCommand = append(cfg.ServerCommand, "--unknown") },
	} {
		cfg := newTinyConfig(t, "")
		configure(&cfg)
		if err := runWorkloadByName(t.Context(), cfg, "isolation"); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
}

func TestChildProcessesDoNotInheritServerSettings(t *testing.T) {
	t.Setenv("TLCACHE_CLUSTER", "production")
	t.Setenv("GOMAXPROCS", "1")
	cmd, err := newChildCommand(t.Context(), []string{"tlcache"})
	if err != nil || slices.Contains(cmd.Env, "TLCACHE_CLUSTER=production") || !slices.Contains(cmd.Env, "GOMAXPROCS=1") {
		t.Errorf("expected GOMAXPROCS and no TLCACHE_CLUSTER in the environment (%v)", err)
	}
}

func TestIsolationLoadsFailOnUnexpectedReplies(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		loadData   func(context.Context, *sandbox) error
		setUp      caseSetupFunc
		corruption func(sb *sandbox) []any
		expected   string
	}{
		{loadMutedData, newFirstReadSetup(mutingReaders), func(sb *sandbox) []any {
			return []any{"TL.UNMUTE", sb.prefix + "1", sb.getUserID(botUser)}
		}, "row 0 of the page"},
		{loadLargeHash, setUpHGetAll, func(sb *sandbox) []any {
			return []any{"HSET", sb.prefix + "large0", "f7", 8}
		}, `field f7: got "8", expected 7`},
		{nil, setUpSubscribers, func(sb *sandbox) []any {
			return []any{"TL.PUSH", sb.prefix + "0", 5, 1}
		}, "subscriber 0, message 1 of 300"},
	} {
		addr := startDaemon(t, nil)
		client := newClient(t, addr)
		srv, err := connectServer(t.Context(), addr, rawclient.DialOptions{})
		if err != nil {
			t.Fatal(err)
		}
		defer srv.close()
		sb := newSandbox(srv, newTinyConfig(t, addr))
		if test.loadData != nil {
			if err := test.loadData(t.Context(), sb); err != nil {
				t.Fatal(err)
			}
		}
		runLoad, err := test.setUp(t.Context(), sb)
		if err := errors.Join(err, client.Do(t.Context(), test.corruption(sb)...).Err()); err != nil {
			t.Fatal(err)
		}
		if err := runLoad(&caseRun{latency: newHistogram()}); err == nil || !strings.Contains(err.Error(), test.expected) {
			t.Errorf("after %v: got %v, expected %q", test.corruption(sb), err, test.expected)
		}
	}
}

func TestTimeoutsAndDisconnectionsAreCounted(t *testing.T) {
	t.Parallel()
	srv := &server{addr: startDaemon(t, nil)}
	conns, err := srv.dialClients(t.Context(), 2)
	if err != nil {
		t.Fatal(err)
	}
	run := &caseRun{latency: newHistogram()}
	err = run.runClients(t.Context(), conns, func(conn *rawclient.Conn, index int) error {
		var request rawclient.Batch
		if index == 0 {
			request.StartCommand("QUIT").EndCommand()
			return run.measureRequest(conn, &request, expectSuccess(2))
		}
		request.StartCommand("PING").EndCommand()
		return run.measureRequest(conn, &request, func(*rawclient.Conn) error { return rawclient.ReplyError("TIMEOUT the read exceeded its time limit") })
	})
	if expected := (CaseResult{Clients: 2, Disconnected: 1, Timeouts: 1}); err != nil || run.result != expected {
		t.Errorf("got %+v (%v), expected %+v", run.result, err, expected)
	}
}

func TestBystanderSamplesAreSplitAtLoadBoundaries(t *testing.T) {
	samples := []bystanderSample{
		{SentAt: 0, Latency: 1900, WakeupDelay: 900},
		{SentAt: 5000, Latency: 1000, IsOOM: true},
		{SentAt: 10_000, Latency: 500, WakeupDelay: 30},
		{SentAt: 15_000, Latency: 1500},
	}
	for _, test := range []struct {
		startMicros, endMicros int64
		expected               BystanderMetrics
	}{
		{5500, 10_200, BystanderMetrics{Latency: Latency{500, 1000, 1000, 1000}, MaxAfterMicros: 1500, MaxWakeupDelayMicros: 30, Writes: 2, OOMReplies: 1}},
		{7000, 8000, BystanderMetrics{Latency: Latency{500, 500, 500, 500}, MaxAfterMicros: 1500, MaxWakeupDelayMicros: 30, Writes: 1}},
	} {
		got, err := summarizeSamples(samples, time.UnixMicro(test.startMicros), time.UnixMicro(test.endMicros))
		if err != nil || got != test.expected {
			t.Errorf("load from %d to %d µs: got %+v (%v), expected %+v", test.startMicros, test.endMicros, got, err, test.expected)
		}
	}
}
