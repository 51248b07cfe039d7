package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tlcache/internal/ctl/terminal"
)

const (
	historyLength  = 40
	maxCommandRows = 8
	maxHotKeyRows  = 5
	// headerInterval is the number of samples between header lines in non-interactive output.
	headerInterval = 20
)

type topCommand struct {
	Interval time.Duration `default:"1s" help:"Time between samples."`
	Count    uint          `help:"Stop after this many samples."`
}

func (*topCommand) Help() string {
	return formatHelp("On a terminal it shows a full-screen dashboard until q or Ctrl-C. Otherwise it prints one line per sample. "+
		"Rates and means cover one interval. Percentiles cover the time since the server started.",
		"tlctl top",
		"tlctl top --json --interval 10s --count 6")
}

func (c *topCommand) Validate() error {
	if c.Interval < 10*time.Millisecond {
		return errors.New("--interval must be at least 10ms")
	}
	return nil
}

func (c *topCommand) Run(ctx context.Context, env environment) error {
	return env.withClient(ctx, func(server client) error {
		ctx, quit := cancelOnSignal(ctx)
		defer quit()
		context.AfterFunc(ctx, func() { server.Close() })
		before, err := server.fetchStats(ctx)
		if err != nil {
			return err
		}
		show := func(n uint, s sample) error { return env.printResult(s, s.formatLogLines(n%headerInterval == 0)...) }
		if _, isTerminal := getTerminalFD(env.stdout); isTerminal && !env.json {
			screen, err := openScreen(env, quit)
			if err != nil {
				return err
			}
			defer screen.restore()
			var history []sample
			show = func(_ uint, s sample) error {
				history = append(history[max(len(history)-historyLength+1, 0):], s)
				return screen.draw(renderDashboard(env.Addr, history))
			}
		}
		if err := c.pollSamples(ctx, server, before, show); ctx.Err() == nil {
			return err
		}
		return nil
	})
}

func (c *topCommand) pollSamples(ctx context.Context, server client, before statsSnapshot, show func(n uint, s sample) error) error {
	tick := time.Tick(c.Interval)
	for n := uint(0); c.Count == 0 || n < c.Count; n++ {
		select {
		case <-tick:
		case <-ctx.Done():
			return ctx.Err()
		}
		now, err := server.fetchStats(ctx)
		if err == nil {
			err = show(n, now.computeSample(before))
		}
		if err != nil {
			return err
		}
		before = now
	}
	return nil
}

// formatLogLines returns the non-interactive output for s, in fixed-width columns.
func (s sample) formatLogLines(withHeader bool) (lines []string) {
	const format = "%-8s %11s %11s %5s %12s %8s %8s %5s %9s  %s"
	if withHeader {
		lines = append(lines, fmt.Sprintf(format, "TIME", "COMMANDS/S", "READS/S", "HIT", "DELIVERIES/S", "PENDING", "LAG", "DEAD", "MEMORY", "HOTTEST"))
	}
	hottest, f := "-", s.Status.Fanout
	if len(s.HotKeys) > 0 {
		hottest = s.HotKeys[0].Key
	}
	return append(lines, fmt.Sprintf(format, s.Time.Format(time.TimeOnly), formatRate(s.CommandsPerSecond), formatRate(s.ReadsPerSecond), s.formatHitRate(),
		formatRate(s.DeliveriesPerSecond), formatCount(f.Pending), f.formatLag(), formatCount(f.Dead), formatBytes(s.Status.MemoryBytes), hottest))
}

// renderDashboard returns the screen lines for the last sample in history, with sparklines of
// all samples.
func renderDashboard(addr string, history []sample) []string {
	s := history[len(history)-1]
	lines := []string{fmt.Sprintf("%s, %s clients   (q quits)", s.Status.formatHeadline(addr), formatCount(s.Status.Clients))}
	for _, problem := range s.Status.Problems {
		lines = append(lines, "! "+problem)
	}

	gauges := terminal.Table{RightAligned: []int{1}}
	addGauge := func(name, label string, value func(sample) float64) {
		values := make([]float64, len(history))
		for i, past := range history {
			values[i] = value(past)
		}
		gauges.AddRow(name, fmt.Sprintf("%20s", label), terminal.FormatSparkline(values))
	}
	addGauge("commands/s", formatRate(s.CommandsPerSecond), func(s sample) float64 { return s.CommandsPerSecond })
	addGauge("reads/s", formatRate(s.ReadsPerSecond)+" hit "+s.formatHitRate(), func(s sample) float64 { return s.ReadsPerSecond })
	addGauge("deliveries/s", formatRate(s.DeliveriesPerSecond), func(s sample) float64 { return s.DeliveriesPerSecond })
	addGauge("fan-out lag", s.Status.Fanout.formatLag(), func(s sample) float64 { return float64(s.Status.Fanout.LagMillis) })
	addGauge("log/s", formatBytes(int64(s.LogBytesPerSecond)), func(s sample) float64 { return s.LogBytesPerSecond })
	addGauge("cpu", fmt.Sprintf("%.0f%%", 100*s.CPUs), func(s sample) float64 { return s.CPUs })
	addGauge("memory", s.Status.formatMemory(), func(s sample) float64 { return float64(s.Status.MemoryBytes) })

	commands := terminal.Table{RightAligned: []int{1, 2, 3, 4, 5, 6}}
	commands.AddRow("COMMAND", "CALLS/S", "ERRORS/S", "MEAN", "P50", "P99", "P99.9")
	for _, c := range s.Commands[:min(len(s.Commands), maxCommandRows)] {
		commands.AddRow(c.Name, formatRate(c.CallsPerSecond), formatRate(c.ErrorsPerSecond), formatMicros(c.MeanMicros), formatMicros(c.P50), formatMicros(c.P99), formatMicros(c.P999))
	}
	commands.AddRow("(log sync)", "", "", "", formatMicros(s.LogSync.P50), formatMicros(s.LogSync.P99), formatMicros(s.LogSync.P999))

	hot := terminal.Table{RightAligned: []int{0}}
	hot.AddRow("READS/S", "HOT KEY")
	for _, key := range s.HotKeys {
		hot.AddRow(formatCount(key.ReadsPerSecond), key.Key)
	}
	blank := []string{""}
	return slices.Concat(lines, blank, gauges.FormatLines(0), blank, commands.FormatLines(0), blank, hot.FormatLines(0))
}

func (s sample) formatHitRate() string {
	if s.HitRate == nil {
		return "-"
	}
	return fmt.Sprintf("%.0f%%", 100**s.HitRate)
}

func formatRate(perSecond float64) string { return formatCount(int64(perSecond + 0.5)) }

func formatMicros(n float64) string {
	if n >= 1000 {
		return fmt.Sprintf("%.1fms", n/1000)
	}
	return fmt.Sprintf("%.1fµs", n)
}
