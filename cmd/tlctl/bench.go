package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"tlcache/internal/ctl/bench"
)

type benchCommand struct {
	Workloads []string `arg:"" optional:"" name:"workload" help:"Workloads to run. The default is all that are not marked with * below."`

	Peer        []string      `placeholder:"HOST:PORT" help:"A Redis or Valkey server to compare with, connected without a password or TLS. Repeatable."`
	Duration    time.Duration `help:"Duration of one round. The default is 2s, 2m for twitter, and 1s for isolation."`
	Rounds      int           `help:"Rounds per server; medians are reported. The default is 3, or 1 for twitter."`
	Connections int           `default:"50" help:"Concurrent connections."`
	Scale       float64       `default:"1" help:"Multiplier for the data size. Use 0.01 for a quick run."`
	Rate        float64       `default:"1" help:"Multiplier for the request rates of the twitter workloads."`
	Keep        bool          `help:"Leave the data on the servers."`
	List        bool          `help:"Print the workload names and exit."`

	Case      []string `placeholder:"NAME" help:"Cases of isolation to run, by name or by the part before the hyphen. The default is all."`
	Tlcache   string   `placeholder:"PATH" help:"The executable that isolation starts. The default is the tlcache beside tlctl, or else on PATH."`
	Bystander string   `hidden:"" placeholder:"HOST:PORT" help:"Run as the bystander process of isolation."`

	selected []bench.Workload
}

func (*benchCommand) Help() string {
	var help strings.Builder
	help.WriteString("Writes only under a random key prefix, and deletes its data on exit, including after Ctrl-C.\n\nWorkloads:\n\n")
	for _, w := range bench.ListWorkloads() {
		if w.ByNameOnly {
			w.Name += " *"
		}
		fmt.Fprintf(&help, "  %-19s %s\n", w.Name, w.Summary)
	}
	help.WriteString("\nCases of isolation, which ignores --addr and --peer:\n\n")
	for _, c := range bench.ListIsolationCases() {
		fmt.Fprintf(&help, "  %-19s %s\n", c.Name, c.Title)
	}
	help.WriteString(`
Examples:

  tlctl bench --scale 0.01 --duration 1s
  tlctl bench fanout packed --peer 127.0.0.1:6379
  tlctl bench isolation --case filter,restart-drop --scale 0.1`)
	return help.String()
}

func (c *benchCommand) Validate() (err error) {
	const maxScale = 100
	if c.Duration < 0 || c.Rounds < 0 || c.Connections <= 0 {
		return errors.New("--duration, --rounds and --connections must be above 0")
	}
	if inRange := c.Scale > 0 && c.Scale <= maxScale; !inRange {
		return fmt.Errorf("--scale must be above 0 and at most %d", maxScale)
	}
	if inRange := c.Rate > 0 && c.Rate <= maxScale; !inRange {
		return fmt.Errorf("--rate must be above 0 and at most %d", maxScale)
	}
	if c.selected, err = bench.SelectWorkloads(c.Workloads); err != nil {
		return err
	}
	if slices.ContainsFunc(c.selected, func(w bench.Workload) bool { return w.IsIsolation }) {
		return bench.ValidateIsolation(c.Case, c.Scale)
	}
	if len(c.Case) > 0 || c.Tlcache != "" {
		return errors.New("--case and --tlcache apply only to the isolation workload")
	}
	return nil
}

func (c *benchCommand) Run(ctx context.Context, env environment) error {
	if c.Bystander != "" {
		return bench.RunBystander(ctx, c.Bystander, env.stdin, env.stdout)
	}
	if c.List {
		var names []string
		for _, w := range bench.ListWorkloads() {
			names = append(names, w.Name)
		}
		return env.printResult(names, names...)
	}

	access, err := env.loadAccess()
	if err != nil {
		return err
	}
	ctx, stop := cancelOnSignal(ctx)
	defer stop()

	cfg := bench.Config{
		Addr:        env.Addr,
		Access:      access,
		Peers:       c.Peer,
		Duration:    c.Duration,
		Rounds:      c.Rounds,
		Connections: c.Connections,
		Scale:       c.Scale,
		Rate:        c.Rate,
		Keep:        c.Keep,
		Progress:    env.printStderr,
	}
	for _, w := range c.selected {
		result, err := c.runWorkload(ctx, cfg, w)
		if err != nil {
			return fmt.Errorf("%s: %w", w.Name, err)
		}
		if env.json {
			err = env.printResult(result)
		} else {
			err = result.WriteTable(env.stdout)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *benchCommand) runWorkload(ctx context.Context, cfg bench.Config, w bench.Workload) (bench.Result, error) {
	if w.IsIsolation {
		tlctlPath, err := os.Executable()
		if err != nil {
			return bench.Result{}, err
		}
		cfg.Cases = c.Case
		cfg.ServerCommand = []string{c.findTlcache(tlctlPath)}
		cfg.BystanderCommand = []string{tlctlPath, "bench", "--bystander"}
		// One thread generates the load, so that it cannot occupy every core. The GOMAXPROCS
		// environment variable would also limit the server, which inherits it.
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	}
	return bench.RunWorkload(ctx, cfg, w)
}

// findTlcache returns the path of the tlcache executable, or its name if it must be on PATH.
func (c *benchCommand) findTlcache(tlctlPath string) string {
	if c.Tlcache != "" {
		return c.Tlcache
	}
	if path, err := exec.LookPath(filepath.Join(filepath.Dir(tlctlPath), "tlcache")); err == nil {
		return path
	}
	return "tlcache"
}
