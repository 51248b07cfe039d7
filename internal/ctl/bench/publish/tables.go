package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"tlcache/internal/ctl/bench"
)

// fillTables replaces the text between each table's <!-- name --> and <!-- /name --> markers.
func fillTables(page string, results []result) (string, error) {
	for name, table := range renderTables(results) {
		start, end := "<!-- "+name+" -->", "<!-- /"+name+" -->"
		before, rest, _ := strings.Cut(page, start)
		_, after, found := strings.Cut(rest, end)
		if !found {
			return "", fmt.Errorf("no %s followed by %s", start, end)
		}
		page = before + start + "\n" + table + end + after
	}
	return page, nil
}

func renderTables(results []result) map[string]string {
	var compared, alone, mixed, isolation strings.Builder
	compared.WriteString("| Workload | tlcache | Peer | Ratio | Best peer variant | Ratio to baseline variant |\n|---|---:|---:|---:|---|---|\n")
	alone.WriteString("| Workload | Per second | Per CPU second | p50 | p99 |\n|---|---:|---:|---:|---:|\n")
	mixed.WriteString("| Load | Per second | p50 | p99 | p99.9 | Max | Other metrics |\n|---|---:|---:|---:|---:|---:|---|\n")
	isolation.WriteString("| Case | Load | Bystander p99 | Bystander max | Max after the load | Duration of the load | Other metrics |\n|---|---|---:|---:|---:|---:|---|\n")
	for _, r := range results {
		switch tested := r.getTestedServer().Median; {
		case len(r.Cases) > 0:
			isolation.WriteString(formatCaseRows(r.Cases))
		case r.Ratio > 0:
			compared.WriteString(formatComparisonRow(r))
		case tested.Mixed != bench.MixedMetrics{}:
			mixed.WriteString(formatMixedRows(r.formatTitle(), tested))
		case tested.PerSecond > 0:
			alone.WriteString(formatRow(r.formatTitle(), formatNumber(tested.PerSecond), formatNumber(tested.PerCPUSecond), formatMillis(tested.P50Micros), formatMillis(tested.P99Micros)))
		}
	}
	return map[string]string{"compared": compared.String(), "alone": alone.String(), "twitter": mixed.String(), "isolation": isolation.String()}
}

func formatCaseRows(caseResults []bench.CaseResult) string {
	var rows strings.Builder
	for _, c := range bench.ListIsolationCases() {
		if r, found := findCase(caseResults, c.Name); found {
			rows.WriteString(formatRow("`"+c.Name+"`", c.Title, formatMillis(r.Bystander.P99Micros), formatMillis(r.Bystander.MaxMicros),
				formatMillis(r.Bystander.MaxAfterMicros), formatMillis(r.LoadMicros), r.FormatDetails(formatNumber, formatMillis)))
		}
	}
	return rows.String()
}

func formatComparisonRow(r result) string {
	peer, baseline := r.findBestPeer(""), ""
	if ratio, variant := r.computeBaselineRatio(); ratio > 0 {
		baseline = formatRatio(ratio) + " (" + variant + ")"
	}
	return formatRow(r.formatTitle(), formatNumber(r.getTestedServer().Median.Score()), formatNumber(peer.Median.Score()), "**"+formatRatio(r.Ratio)+"**",
		peer.Server+": "+peer.Variant, baseline)
}

func formatMixedRows(title string, metrics bench.Metrics) string {
	formatLatencyRow := func(title string, perSecond float64, l bench.Latency, note string) string {
		return formatRow(title, formatNumber(perSecond), formatMillis(l.P50Micros), formatMillis(l.P99Micros), formatMillis(l.P999Micros), formatMillis(l.MaxMicros), note)
	}
	m := metrics.Mixed
	return formatLatencyRow(title+": reads", metrics.PerSecond, metrics.Latency,
		fmt.Sprintf("cores used: server %.2f, client %.2f; checkpoints: %.0f", metrics.CPUCores, m.ClientCores, m.Checkpoints)) +
		formatLatencyRow(title+": writes", m.WritesPerSecond, m.WriteLatency,
			fmt.Sprintf("%s posts and %s deliveries per second", formatNumber(m.PostsPerSecond), formatNumber(m.DeliveriesPerSecond)))
}

func formatRow(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

// formatSignificant formats n rounded to the given number of significant digits.
func formatSignificant(n float64, digits int) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(n, 'e', digits-1, 64), 64) // FormatFloat's output always parses
	return humanize.Commaf(rounded)
}

func formatNumber(n float64) string { return formatSignificant(n, 3) }

func formatMillis(micros float64) string { return formatSignificant(micros/1000, 2) + " ms" }

func formatRatio(ratio float64) string {
	if 1 <= ratio && ratio < 9.95 {
		return fmt.Sprintf("%.1fx", ratio)
	}
	return formatSignificant(ratio, 2) + "x"
}
