package bench

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
)

// WriteTable writes the median metrics to w as a text table.
func (r Result) WriteTable(w io.Writer) error {
	if len(r.Cases) > 0 {
		return r.writeCaseTable(w)
	}
	header := fmt.Sprintf("%s/s\tper CPU second\tserver CPU\tp50\tp99\tp99.9\tmax", r.Unit)
	formatCells := Metrics.formatSpeedCells
	switch r.Unit {
	case memoryUnit:
		header, formatCells = "resident\tbytes per entry\tentries per MB", Metrics.formatMemoryCells
	case mixedUnit:
		header, formatCells = "\tper second\tp50\tp99\tp99.9\tmax", Metrics.formatMixedCells
	}

	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "%s: %s\n", r.Workload, r.Summary)
	fmt.Fprintf(table, "  server\tfsync\t%s\n", header)
	var notes strings.Builder
	for _, sr := range r.Servers {
		if sr.Skipped != "" {
			fmt.Fprintf(&notes, "  skipped %s: %s\n", sr.formatLabel(), sr.Skipped)
			continue
		}
		fmt.Fprintf(table, "  %s\t%s\t%s\n", sr.formatLabel(), sr.Fsync, formatCells(sr.Median))
		if m := sr.Median.Mixed; r.Unit == mixedUnit {
			fmt.Fprintf(&notes, "  %s posts and %s deliveries per second; checkpoints: %.0f; CPU: server %.0f%%, client %.0f%%\n",
				formatInteger(m.PostsPerSecond), formatInteger(m.DeliveriesPerSecond), m.Checkpoints, 100*sr.Median.CPUCores, 100*m.ClientCores)
		}
	}
	if r.Ratio > 0 {
		fmt.Fprintf(&notes, "  ratio to %s: %.2fx\n", r.BestPeer, r.Ratio)
	}
	fmt.Fprintln(table, notes.String())
	return table.Flush()
}

func (m Metrics) formatSpeedCells() string {
	return fmt.Sprintf("%s\t%s\t%.0f%%\t%s", formatInteger(m.PerSecond), formatInteger(m.PerCPUSecond), 100*m.CPUCores, m.formatCells())
}

func (m Metrics) formatMixedCells() string {
	return fmt.Sprintf("reads\t%s\t%s\n\t\twrites\t%s\t%s",
		formatInteger(m.PerSecond), m.formatCells(), formatInteger(m.Mixed.WritesPerSecond), m.Mixed.WriteLatency.formatCells())
}

func (lc Latency) formatCells() string {
	return strings.Join([]string{formatMillis(lc.P50Micros), formatMillis(lc.P99Micros), formatMillis(lc.P999Micros), formatMillis(lc.MaxMicros)}, "\t")
}

func (m Metrics) formatMemoryCells() string {
	return fmt.Sprintf("%s MB\t%.2f\t%s", formatInteger(m.ResidentBytes/1e6), m.BytesPerEntry, formatInteger(m.Score()))
}

func formatInteger(n float64) string { return humanize.Comma(int64(n + 0.5)) }

func formatMillis(micros float64) string { return fmt.Sprintf("%.2f ms", micros/1000) }
