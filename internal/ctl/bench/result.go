package bench

import (
	"slices"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// Result holds the measurements of one workload.
type Result struct {
	Workload string         `json:"workload"`
	Summary  string         `json:"summary"`
	Unit     string         `json:"unit"`
	Scale    float64        `json:"scale"`
	Servers  []ServerResult `json:"servers"` // the server under test, then each variant on each peer

	// Ratio is the first server's score divided by BestPeer's; see [Metrics.Score]. It is zero
	// if there is no peer result.
	Ratio    float64 `json:"ratio,omitzero"`
	BestPeer string  `json:"best_peer,omitzero"`

	// Cases is set only by the isolation workload, whose one ServerResult has no metrics.
	Cases []CaseResult `json:"cases,omitzero"`
}

// ServerResult holds the measurements of one variant on one server.
type ServerResult struct {
	Server  string    `json:"server"`
	Variant string    `json:"form,omitzero"` // the name of a peer's variant
	Addr    string    `json:"addr,omitzero"`
	Fsync   string    `json:"fsync"`
	Skipped string    `json:"skipped,omitzero"` // the reason that the variant did not run
	Median  Metrics   `json:"median,omitzero"`  // computed separately for each metric
	Rounds  []Metrics `json:"rounds,omitzero"`
}

func (r ServerResult) formatLabel() string {
	if r.Variant == "" {
		return r.Server
	}
	return r.Server + " (" + r.Variant + ")"
}

// Metrics holds the speed or memory measurements of one round.
type Metrics struct {
	PerSecond    float64 `json:"per_second,omitzero"`
	PerCPUSecond float64 `json:"per_cpu_second,omitzero"`
	CPUCores     float64 `json:"cpu_cores,omitzero"` // CPU seconds per elapsed second

	Latency
	Mixed MixedMetrics `json:"mixed,omitzero"`

	ResidentBytes float64 `json:"rss_bytes,omitzero"`
	BytesPerEntry float64 `json:"bytes_per_entry,omitzero"`
}

// Latency is measured until a pipeline's last reply: in a closed loop from sending the
// pipeline, and in an open loop from each request's scheduled time.
type Latency struct {
	P50Micros  float64 `json:"p50_us,omitzero"`
	P99Micros  float64 `json:"p99_us,omitzero"`
	P999Micros float64 `json:"p99_9_us,omitzero"`
	MaxMicros  float64 `json:"max_us,omitzero"`
}

// MixedMetrics holds the measurements of a mixed workload other than those of its reads.
type MixedMetrics struct {
	WritesPerSecond     float64 `json:"writes_per_second"`
	PostsPerSecond      float64 `json:"posts_per_second"`
	DeliveriesPerSecond float64 `json:"deliveries_per_second"`
	WriteLatency        Latency `json:"write_latency"`
	Checkpoints         float64 `json:"checkpoints"`
	ClientCores         float64 `json:"client_cpu_cores"`
}

func computeLatency(h *hdrhistogram.Histogram) Latency {
	getPercentile := func(percent float64) float64 { return float64(h.ValueAtPercentile(percent)) }
	return Latency{getPercentile(50), getPercentile(99), getPercentile(99.9), float64(h.Max())}
}

func computeSpeedMetrics(work int, elapsed time.Duration, cpuSeconds float64, latency *hdrhistogram.Histogram) Metrics {
	m := Metrics{
		PerSecond: float64(work) / elapsed.Seconds(),
		CPUCores:  cpuSeconds / elapsed.Seconds(),
		Latency:   computeLatency(latency),
	}
	if cpuSeconds > 0 { // a round can be shorter than the resolution of the CPU clock
		m.PerCPUSecond = float64(work) / cpuSeconds
	}
	return m
}

func (lc *Latency) listFields() []*float64 {
	return []*float64{&lc.P50Micros, &lc.P99Micros, &lc.P999Micros, &lc.MaxMicros}
}

func (m *Metrics) listFields() []*float64 {
	mixed := &m.Mixed
	return slices.Concat(m.Latency.listFields(), mixed.WriteLatency.listFields(), []*float64{
		&m.PerSecond, &m.PerCPUSecond, &m.CPUCores, &m.ResidentBytes, &m.BytesPerEntry,
		&mixed.WritesPerSecond, &mixed.PostsPerSecond, &mixed.DeliveriesPerSecond, &mixed.Checkpoints, &mixed.ClientCores,
	})
}

// Score returns work per CPU second, or entries per MB for a memory workload. It is zero for a
// variant that did not run.
func (m Metrics) Score() float64 {
	if m.BytesPerEntry > 0 {
		return 1e6 / m.BytesPerEntry
	}
	return m.PerCPUSecond
}

func computeMedian(rounds []Metrics) (m Metrics) {
	if len(rounds) == 0 {
		return m
	}
	values := make([]float64, len(rounds))
	for i, field := range m.listFields() {
		for r := range rounds {
			values[r] = *rounds[r].listFields()[i]
		}
		slices.Sort(values)
		*field = (values[(len(values)-1)/2] + values[len(values)/2]) / 2
	}
	return m
}

func summarizeResults(w Workload, serverResults []ServerResult) Result {
	for i := range serverResults {
		serverResults[i].Median = computeMedian(serverResults[i].Rounds)
	}
	result := Result{Workload: w.Name, Summary: w.Summary, Unit: w.Unit, Servers: serverResults}
	own, best := serverResults[0].Median.Score(), 0.0
	for _, peer := range serverResults[1:] {
		if score := peer.Median.Score(); own > 0 && score > best {
			best = score
			result.Ratio, result.BestPeer = own/best, peer.formatLabel()
		}
	}
	return result
}
