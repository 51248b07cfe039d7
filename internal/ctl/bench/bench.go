// Package bench measures tlcache and Redis-compatible peers on timeline workloads.
//
// A workload has one variant for tlcache and one or more equivalent variants for Redis. Each
// variant loads its data into a sandbox of keys private to the run, and returns a function
// that runs one timed round. The servers' rounds are interleaved, so that noise on the machine
// does not affect only one server.
//
// Starting and configuring servers is left to the caller, except in the isolation workload. Its
// cases need restarts and memory limits, so it runs its own servers as child processes.
package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"tlcache/internal/ctl/rawclient"
)

// Config specifies the servers and the load of a run.
type Config struct {
	Addr  string   // the server under test
	Peers []string // the servers to compare it with
	// Access applies only to Addr, so that its password is never sent to a peer.
	Access rawclient.DialOptions

	Duration    time.Duration // of one round; 0 selects the workload's default
	Rounds      int           // 0 selects the workload's default
	Rate        float64       // multiplies the request rates of open-loop workloads
	Connections int
	Scale       float64 // multiplies the size of every data set
	Keep        bool    // leave the data on the servers

	// These apply only to the isolation workload, which ignores Addr, Peers and Access.
	Cases            []string // the names or name prefixes of the cases to run; empty for all
	ServerCommand    []string // runs tlcache; flags are appended
	BystanderCommand []string // calls RunBystander; the server's address is appended

	// Progress is called before each slow step, and when data could not be deleted.
	Progress func(format string, args ...any)
}

// A roundFunc runs a workload for about duration and returns the measured metrics.
type roundFunc func(ctx context.Context, duration time.Duration) (Metrics, error)

// A participant is a server loaded with the data for one variant of a workload.
type participant struct {
	server   *server
	runRound roundFunc
	result   *ServerResult
}

const (
	defaultDuration = 2 * time.Second
	defaultRounds   = 3
	maxWarmUp       = 2 * time.Second

	// A peer's variant is not run again if its warm-up score is below this fraction of that
	// peer's best warm-up score.
	minWarmUpScoreRatio = 0.6
)

// RunWorkload measures w on every server. Unless cfg.Keep is set, it deletes the data that it
// created before returning, even if ctx is canceled.
func RunWorkload(ctx context.Context, cfg Config, w Workload) (Result, error) {
	cfg.Duration = cmp.Or(cfg.Duration, w.duration, defaultDuration)
	if w.IsIsolation {
		return runIsolation(ctx, cfg, w)
	}
	cfg.Rounds = cmp.Or(cfg.Rounds, w.rounds, defaultRounds)
	var loadedResults []*ServerResult
	var participants []participant
	for i, addr := range append([]string{cfg.Addr}, cfg.Peers...) {
		var access rawclient.DialOptions
		if i == 0 {
			access = cfg.Access
		}
		srv, err := connectServer(ctx, addr, access)
		if err != nil {
			return Result{}, err
		}
		defer srv.close()
		sb := newSandbox(srv, cfg)
		defer sb.cleanUp(context.WithoutCancel(ctx))

		variants := w.getVariants(srv)
		if i == 0 {
			variants = variants[:1] // Result.Ratio needs exactly one result for the server under test
		}
		for _, variant := range variants {
			c, err := loadParticipant(ctx, w, variant, sb)
			if err != nil {
				return Result{}, fmt.Errorf("load %s: %w", srv, err)
			}
			loadedResults = append(loadedResults, c.result)
			if c.runRound != nil {
				participants = append(participants, c)
			}
		}
	}

	if err := runRounds(ctx, cfg, w, participants); err != nil {
		return Result{}, err
	}
	serverResults := make([]ServerResult, len(loadedResults))
	for i, sr := range loadedResults {
		serverResults[i] = *sr
	}
	result := summarizeResults(w, serverResults)
	result.Scale = cfg.Scale
	return result, nil
}

// loadParticipant loads the data for v. The participant's runRound is nil if the server does
// not support v.
func loadParticipant(ctx context.Context, w Workload, v variant, sb *sandbox) (c participant, err error) {
	srv := sb.server
	c = participant{server: srv, result: &ServerResult{Server: srv.name, Variant: v.name, Addr: srv.addr, Fsync: srv.fsync}}
	if c.result.Skipped, err = v.getSkipReason(srv); err != nil || c.result.Skipped != "" {
		return c, err
	}
	sb.cfg.Progress("%s: loading %s at %s under %s", w.Name, c.result.formatLabel(), srv.addr, sb.prefix)
	c.runRound, err = v.setUp(ctx, sb)
	return c, err
}

// runRounds runs a short warm-up and then cfg.Rounds interleaved rounds.
func runRounds(ctx context.Context, cfg Config, w Workload, participants []participant) error {
	participants, err := runWarmUp(ctx, min(cfg.Duration/4, maxWarmUp), participants)
	if err != nil {
		return err
	}
	for n := range cfg.Rounds {
		cfg.Progress("%s: round %d of %d", w.Name, n+1, cfg.Rounds)
		for _, c := range participants {
			metrics, err := c.runRound(ctx, cfg.Duration)
			if err != nil {
				return fmt.Errorf("%s: %w", c.server, err)
			}
			c.result.Rounds = append(c.result.Rounds, metrics)
		}
	}
	return nil
}

// runWarmUp runs one round for each participant and returns those that reach
// minWarmUpScoreRatio. For the others, the warm-up is recorded as their only round. A server
// with a log is always returned, because one log rewrite can distort such a short round.
func runWarmUp(ctx context.Context, duration time.Duration, participants []participant) ([]participant, error) {
	warmUps, best := map[*ServerResult]Metrics{}, map[*server]float64{}
	for _, c := range participants {
		if _, err := c.server.cpu.readWhenIdle(ctx, 4*duration); err != nil { // excludes the CPU time of loading
			return nil, fmt.Errorf("%s: %w", c.server, err)
		}
		metrics, err := c.runRound(ctx, duration)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.server, err)
		}
		warmUps[c.result], best[c.server] = metrics, max(best[c.server], metrics.Score())
	}
	return slices.DeleteFunc(participants, func(c participant) bool {
		warmUp := warmUps[c.result]
		isTooSlow := c.server.fsync == fsyncNoLog && warmUp.Score() < minWarmUpScoreRatio*best[c.server]
		if isTooSlow {
			c.result.Rounds = []Metrics{warmUp}
		}
		return isTooSlow
	}), nil
}
