package bench

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// CaseResult holds the measurements of one [IsolationCase]. Fields that do not apply to the case
// are zero.
type CaseResult struct {
	Case       string           `json:"case"`
	Bystander  BystanderMetrics `json:"bystander"`
	LoadMicros float64          `json:"load_us"` // the duration of the load

	Requests       int     `json:"requests,omitzero"` // the number of samples in RequestLatency
	RequestLatency Latency `json:"request_latency,omitzero"`
	Timeouts       int     `json:"timeouts,omitzero"` // TIMEOUT replies to the load

	PagesPerSecond PageRates `json:"pages_per_second,omitzero"`

	Clients          int `json:"clients,omitzero"`
	Disconnected     int `json:"disconnected,omitzero"` // clients whose connection the server closed
	MessagesReceived int `json:"messages_received,omitzero"`
	MessagesExpected int `json:"messages_expected,omitzero"`

	// PeakMemoryFraction is the server's peak RSS divided by its --maxmemory.
	PeakMemoryFraction float64 `json:"peak_memory_fraction,omitzero"`
}

// PageRates holds pages per second around a command that removes an author from timelines.
type PageRates struct {
	Before     float64 `json:"before"`
	After      float64 `json:"after"`       // includes the first reads
	FirstReads float64 `json:"first_reads"` // the first read of each timeline after the command
}

// FormatDetails describes the measurements that only some cases have. formatRate formats a rate,
// and formatMicros a latency in microseconds.
func (r CaseResult) FormatDetails(formatRate, formatMicros func(float64) string) string {
	var details []string
	addDetail := func(applies bool, format string, args ...any) {
		if applies {
			details = append(details, fmt.Sprintf(format, args...))
		}
	}
	formatCount := func(n int) string { return formatInteger(float64(n)) }
	rates, hasBudget := r.PagesPerSecond, r.PeakMemoryFraction > 0
	addDetail(r.Requests > 1, "%s requests: p50 %s, max %s", formatCount(r.Requests), formatMicros(r.RequestLatency.P50Micros), formatMicros(r.RequestLatency.MaxMicros))
	addDetail(rates != PageRates{}, "pages/s: %s before, %s after, %s in the first reads", formatRate(rates.Before), formatRate(rates.After), formatRate(rates.FirstReads))
	addDetail(r.Timeouts > 0, "TIMEOUT replies: %s", formatCount(r.Timeouts))
	addDetail(r.MessagesExpected > 0, "%s of %s messages received", formatCount(r.MessagesReceived), formatCount(r.MessagesExpected))
	addDetail(r.MessagesExpected > 0 || r.Disconnected > 0, "%s of %s clients disconnected", formatCount(r.Disconnected), formatCount(r.Clients))
	addDetail(hasBudget, "peak memory %.0f%% of the budget", 100*r.PeakMemoryFraction)
	addDetail(hasBudget || r.Bystander.OOMReplies > 0, "OOM for %s of %s writes", formatCount(r.Bystander.OOMReplies), formatCount(r.Bystander.Writes))
	return strings.Join(details, "; ")
}

func (r Result) writeCaseTable(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "%s: %s, at scale %v\n", r.Workload, r.Servers[0].Server, r.Scale)
	fmt.Fprintln(table, "  case\tbystander p99\tbystander max\tmax after\twakeup delay\tload\tdetails")
	for _, c := range r.Cases {
		fmt.Fprintf(table, "  %s\t%s\t%s\t%s\t%s\t%s\t%s\n", c.Case, formatMillis(c.Bystander.P99Micros), formatMillis(c.Bystander.MaxMicros),
			formatMillis(c.Bystander.MaxAfterMicros), formatMillis(c.Bystander.MaxWakeupDelayMicros), formatMillis(c.LoadMicros), c.FormatDetails(formatInteger, formatMillis))
	}
	fmt.Fprintln(table)
	return table.Flush()
}
