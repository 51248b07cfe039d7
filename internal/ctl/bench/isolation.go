package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/sync/errgroup"

	"tlcache/internal/ctl/rawclient"
)

// maxIsolationScale is 1 because the data sets reach the server's limits on follows and arguments.
const maxIsolationScale = 1

// An IsolationCase is one expensive load of the isolation workload.
type IsolationCase struct {
	Name  string
	Title string // describes the load at scale 1

	restart   bool   // restart the server first, so that no data is resident
	maxMemory string // the --maxmemory of that restart, or "" for the default
	setUp     caseSetupFunc
}

// A caseSetupFunc does the part of a case that is not measured. ctx is canceled when the case ends.
type caseSetupFunc func(ctx context.Context, sb *sandbox) (loadFunc, error)

// A loadFunc is the measured part of a case. It reports to run.
type loadFunc func(run *caseRun) error

// An isolationGroup is the cases that share one data set and run in order on one data directory.
// A case may modify only data that no later case reads.
type isolationGroup struct {
	loadData func(ctx context.Context, sb *sandbox) error // nil if there is no shared data
	cases    []IsolationCase
}

// ListIsolationCases returns the cases of the isolation workload, in the order in which they run.
func ListIsolationCases() (cases []IsolationCase) {
	for _, group := range listIsolationGroups() {
		cases = append(cases, group.cases...)
	}
	return cases
}

// isSelectedBy reports whether name is c.Name or its part before a hyphen.
func (c IsolationCase) isSelectedBy(name string) bool {
	return c.Name == name || strings.HasPrefix(c.Name, name+"-")
}

// ValidateIsolation returns an error unless the isolation workload can run caseNames at scale.
func ValidateIsolation(caseNames []string, scale float64) error {
	if scale > maxIsolationScale {
		return fmt.Errorf("--scale must be at most %d for isolation, and is %v", maxIsolationScale, scale)
	}
	cases := ListIsolationCases()
	for _, name := range caseNames {
		if slices.ContainsFunc(cases, func(c IsolationCase) bool { return c.isSelectedBy(name) }) {
			continue
		}
		var known []string
		for _, c := range cases {
			known = append(known, c.Name)
		}
		return fmt.Errorf("unknown case %q; choose from %s", name, strings.Join(known, ", "))
	}
	return nil
}

// runIsolation runs the cases that cfg.Cases selects. It connects only to servers that it starts.
func runIsolation(ctx context.Context, cfg Config, w Workload) (Result, error) {
	if err := ValidateIsolation(cfg.Cases, cfg.Scale); err != nil {
		return Result{}, err
	}
	result := Result{Workload: w.Name, Summary: w.Summary, Unit: w.Unit, Scale: cfg.Scale}
	for _, group := range listIsolationGroups() {
		group.cases = slices.DeleteFunc(group.cases, func(c IsolationCase) bool {
			return len(cfg.Cases) > 0 && !slices.ContainsFunc(cfg.Cases, c.isSelectedBy)
		})
		if len(group.cases) == 0 {
			continue
		}
		if err := group.runCases(ctx, cfg, &result); err != nil {
			if ctx.Err() != nil { // cancellation kills the server, which causes err
				return Result{}, ctx.Err()
			}
			return Result{}, err
		}
	}
	return result, nil
}

// runCases starts a server on a temporary directory, loads the data set, and appends the result
// of each case to result.Cases.
func (g isolationGroup) runCases(ctx context.Context, cfg Config, result *Result) (err error) {
	directory, err := os.MkdirTemp("", "tlctl-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(directory)) }()
	process := &serverProcess{command: cfg.ServerCommand, directory: directory}
	defer process.kill()
	if err := process.start(ctx, ""); err != nil {
		return err
	}
	sb := newSandbox(process.server, cfg)
	result.Servers = []ServerResult{{Server: sb.server.name, Fsync: sb.server.fsync}}

	if g.loadData != nil {
		cfg.Progress("%s: loading the data for %s", result.Workload, g.cases[0].Name)
		if err = g.loadData(ctx, sb); err == nil {
			err = sb.server.forceCheckpoint(ctx)
		}
		if err != nil {
			return fmt.Errorf("load the data for %s: %w", g.cases[0].Name, process.addExitStatus(err))
		}
	}
	for _, c := range g.cases {
		cfg.Progress("%s: running %s", result.Workload, c.Name)
		if c.restart {
			if err := process.restart(ctx, c.maxMemory); err != nil {
				return fmt.Errorf("%s: %w", c.Name, err)
			}
			sb.server = process.server
		}
		caseResult, err := c.measureLoad(ctx, sb)
		if err != nil {
			return fmt.Errorf("%s: %w", c.Name, process.addExitStatus(err))
		}
		result.Cases = append(result.Cases, caseResult)
	}
	return nil
}

// measureLoad runs the case's load beside a bystander. The bystander continues until the server
// is idle, so that it also measures the work that the load defers to background tasks.
func (c IsolationCase) measureLoad(ctx context.Context, sb *sandbox) (CaseResult, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	runLoad, err := c.setUp(ctx, sb)
	if err != nil {
		return CaseResult{}, err
	}
	if _, err := sb.server.cpu.readWhenIdle(ctx, loadIdleTimeout); err != nil {
		return CaseResult{}, err
	}
	bystander, err := startBystander(ctx, sb.cfg.BystanderCommand, sb.server.addr)
	if err != nil {
		return CaseResult{}, err
	}

	run := &caseRun{result: CaseResult{Case: c.Name}, latency: newHistogram()}
	start, end, err := runUntilIdle(ctx, sb, func() error { return runLoad(run) })
	samples, bystanderErr := bystander.stop()
	if err := errors.Join(err, bystanderErr); err != nil {
		return CaseResult{}, err
	}
	result := run.result
	result.LoadMicros = float64(end.Sub(start).Microseconds())
	result.Requests, result.RequestLatency = int(run.latency.TotalCount()), computeLatency(run.latency)
	if result.Bystander, err = summarizeSamples(samples, start, end); err == nil && c.maxMemory != "" {
		result.PeakMemoryFraction, err = sb.server.readPeakMemoryFraction()
	}
	return result, err
}

// runUntilIdle calls runLoad and returns when it started and ended. It then waits, for at most ten
// times cfg.Duration, until the server's CPU usage is back at its level before the load. That
// level is not zero, because the server syncs each push of the bystander.
func runUntilIdle(ctx context.Context, sb *sandbox, runLoad func() error) (start, end time.Time, err error) {
	interval := sb.cfg.Duration / 2
	baselineCores, err := sb.server.measureCPUCores(ctx, interval)
	if err != nil {
		return start, end, err
	}
	start = time.Now()
	err = runLoad()
	end = time.Now()
	for isIdle := false; err == nil && !isIdle && time.Since(end) < 10*sb.cfg.Duration; {
		var cores float64
		cores, err = sb.server.measureCPUCores(ctx, interval)
		isIdle = cores < baselineCores+idleCPUFraction
	}
	return start, end, err
}

// A caseRun collects the measurements of one load.
type caseRun struct {
	mu      sync.Mutex // guards the fields while the load runs several clients
	result  CaseResult
	latency *hdrhistogram.Histogram // of measureRequest, in microseconds
}

// measureRequest sends request, reads its replies with check, and records the latency. A TIMEOUT
// reply is counted and is not an error, so it must be the last reply that check reads.
func (r *caseRun) measureRequest(conn *rawclient.Conn, request *rawclient.Batch, check replyCheck) error {
	start := time.Now()
	if err := conn.SendBatch(request); err != nil {
		return err
	}
	err := check(conn)
	elapsed := time.Since(start)
	r.mu.Lock()
	defer r.mu.Unlock()
	if hasErrorCode(err, "TIMEOUT") {
		r.result.Timeouts++
	} else if err != nil {
		return err
	}
	return r.latency.RecordValue(elapsed.Microseconds())
}

// runClients calls runClient concurrently for each of conns. It counts the clients that the
// server disconnects. Any other error closes all of conns and is returned.
func (r *caseRun) runClients(ctx context.Context, conns []*rawclient.Conn, runClient func(conn *rawclient.Conn, index int) error) error {
	r.result.Clients = len(conns)
	group, groupCtx := errgroup.WithContext(ctx)
	for index, conn := range conns {
		group.Go(func() error {
			defer context.AfterFunc(groupCtx, func() { conn.Close() })()
			err := runClient(conn, index)
			if !isDisconnection(err) {
				return err
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			r.result.Disconnected++
			return nil
		})
	}
	return group.Wait()
}

// dialClients opens count connections, which are closed when ctx is canceled.
func (s *server) dialClients(ctx context.Context, count int) ([]*rawclient.Conn, error) {
	conns := make([]*rawclient.Conn, count)
	for i := range conns {
		conn, err := s.dial(ctx)
		if err != nil {
			return nil, fmt.Errorf("client %d of %d: %w", i+1, count, err)
		}
		context.AfterFunc(ctx, func() { conn.Close() })
		conns[i] = conn
	}
	return conns, nil
}
