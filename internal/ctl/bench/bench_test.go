package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"tlcache/internal/daemon"
	"tlcache/internal/testutil/testenv"
)

func startDaemon(t *testing.T, configure func(*daemon.Config)) string {
	t.Helper()
	cfg := daemon.DefaultConfig()
	cfg.Listen, cfg.Dir = "127.0.0.1:0", t.TempDir()
	if configure != nil {
		configure(&cfg)
	}
	d, err := daemon.Start(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { d.Close() })
	return d.Addr()
}

func newClient(t *testing.T, addr string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: addr})
	t.Cleanup(func() { client.Close() })
	return client
}

func newTinyConfig(t *testing.T, addr string, peers ...string) Config {
	return Config{
		Addr: addr, Peers: peers,
		Duration: 10 * time.Millisecond, Rounds: 2, Connections: 2, Scale: 0.0005, Rate: 0.1,
		ServerCommand: []string{os.Args[0], serverArgument}, BystanderCommand: []string{os.Args[0], bystanderArgument},
		Progress: t.Logf,
	}
}

func runWorkloadByName(ctx context.Context, cfg Config, name string) error {
	workloads, err := SelectWorkloads([]string{name})
	if err == nil {
		_, err = RunWorkload(ctx, cfg, workloads[0])
	}
	return err
}

func TestEveryWorkloadRunsAndDeletesOnlyItsOwnKeys(t *testing.T) {
	t.Parallel()
	cfg := newTinyConfig(t, startDaemon(t, nil), testenv.Redis(t))
	own, peer := newClient(t, cfg.Addr), newClient(t, cfg.Peers[0])
	if err := errors.Join(own.Do(t.Context(), "TL.FOLLOW", "home:1", 2).Err(), peer.Set(t.Context(), "home:1", "x", 0).Err()); err != nil {
		t.Fatal(err)
	}

	var isolation sync.WaitGroup
	defer isolation.Wait()
	isolation.Go(func() { // it has its own servers, so it can overlap the other workloads
		t.Run("isolation", func(t *testing.T) { testEveryIsolationCase(t, cfg) })
	})
	for _, w := range ListWorkloads() {
		if w.IsIsolation {
			continue
		}
		t.Run(w.Name, func(t *testing.T) {
			result, err := RunWorkload(t.Context(), cfg, w)
			if err != nil {
				t.Fatal(err)
			}
			for i, v := range append([]variant{w.tlcache}, w.getVariants(&server{})...) {
				sr := result.Servers[i]
				mayBeSkipped := v.setUp == nil || len(v.requiredCommands) > 0
				measured := (len(sr.Rounds) == cfg.Rounds || i > 0) && sr.Median.PerSecond+sr.Median.BytesPerEntry > 0
				if !measured && (!mayBeSkipped || sr.Skipped == "") {
					t.Errorf("%s was not measured: %+v", sr.Server, sr)
				}
			}
			if got := result.Servers[0].Fsync + ", " + result.Servers[1].Fsync; got != "always, no log" {
				t.Errorf("got the fsync settings %q", got)
			}
			for _, client := range []*redis.Client{own, peer} {
				if keys, err := client.DBSize(t.Context()).Result(); keys != 1 {
					t.Errorf("%v holds %d keys (%v), expected the 1 that existed before the run", client, keys, err)
				}
			}
		})
	}
}

func TestInterruptedRunDeletesItsKeysUnlessKeepIsSet(t *testing.T) {
	t.Parallel()
	for _, keep := range []bool{false, true} {
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		cfg := newTinyConfig(t, testenv.Redis(t))
		cfg.Keep = keep
		cfg.Progress = func(format string, _ ...any) {
			if strings.Contains(format, "round") {
				interrupt()
			}
		}
		if err := runWorkloadByName(ctx, cfg, "push"); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, expected the cancellation", err)
		}
		if keys, err := newClient(t, cfg.Addr).DBSize(t.Context()).Result(); err != nil || (keys > 0) != keep {
			t.Errorf("with keep %v, %d keys remain (%v)", keep, keys, err)
		}
	}
}

func TestUnexpectedRepliesFailTheRun(t *testing.T) {
	t.Parallel()
	for expected, corruption := range map[string][]any{
		"array of 5, expected 20": {"LTRIM", 0, 4},
		"WRONGTYPE":               {"SET", "text"},
	} {
		cfg := newTinyConfig(t, testenv.Redis(t))
		client := newClient(t, cfg.Addr)
		cfg.Progress = func(format string, args ...any) {
			if strings.HasSuffix(fmt.Sprintf(format, args...), "round 1 of 2") {
				for _, key := range client.Keys(t.Context(), "*").Val() {
					client.Do(t.Context(), append([]any{corruption[0], key}, corruption[1:]...)...)
				}
			}
		}
		if err := runWorkloadByName(t.Context(), cfg, "packed"); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("after %v: got %v, expected %q", corruption, err, expected)
		}
	}
}

func TestSkippedServerWorkFailsTheRun(t *testing.T) {
	t.Parallel()
	addr := startDaemon(t, func(cfg *daemon.Config) { cfg.PullThreshold, cfg.Overrides.TimelineCap = 10, new(100) })
	for name, expected := range map[string]string{"fanout": "--pull-threshold off", "memory": "entries are resident"} {
		if err := runWorkloadByName(t.Context(), newTinyConfig(t, addr), name); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: got %v, expected %q", name, err, expected)
		}
	}
}
