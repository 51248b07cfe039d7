// Package metrics exports the INFO fields as Prometheus metrics. It has no
// counters of its own, so a field added to INFO is exported automatically.
package metrics

import (
	"reflect"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"tlcache/internal/telemetry/commandstats"
	"tlcache/internal/telemetry/latency"
)

// Histograms have one bucket per power of two, from 1 microsecond to 17 seconds.
const firstBucket, lastBucket time.Duration = 1 << 10, 1 << 34

var (
	commandTimes = prometheus.NewDesc("tlcache_command_duration_seconds",
		"Command execution time, excluding the wait for the log sync. A pipeline's time is divided equally among its commands.", []string{"command"}, nil)
	commandErrors = prometheus.NewDesc("tlcache_command_errors_total",
		"Commands that were rejected before they ran, or failed.", []string{"command", "outcome"}, nil)
	buildInfo = prometheus.NewDesc("tlcache_build_info", "Always 1.", []string{"version"}, nil)
)

// A Source provides the metrics of one server.
type Source struct {
	Version    string
	ListFields func() []Field
	Commands   *commandstats.Registry
}

// NewRegistry returns a registry with the metrics of source, the process and the
// Go runtime.
func NewRegistry(source Source) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collector(source),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		collectors.NewGoCollector(),
	)
	return registry
}

type collector Source

// Describe sends no descriptors, which makes the collector unchecked, because the
// set of INFO fields varies.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	out <- prometheus.MustNewConstMetric(buildInfo, prometheus.GaugeValue, 1, c.Version)
	for _, field := range c.ListFields() {
		if metric := convertField(field); metric != nil {
			out <- metric
		}
	}
	for _, u := range c.Commands.ListCalled() {
		out <- newHistogram(commandTimes, u.Times.Snapshot(), u.Name)
		out <- prometheus.MustNewConstMetric(commandErrors, prometheus.CounterValue, float64(u.Rejected.Load()), u.Name, "rejected")
		out <- prometheus.MustNewConstMetric(commandErrors, prometheus.CounterValue, float64(u.Failed.Load()), u.Name, "failed")
	}
}

// convertField converts field to a metric with Prometheus's naming and unit
// conventions. It returns nil for a non-numeric field.
func convertField(field Field) prometheus.Metric {
	newDesc := func(name string) *prometheus.Desc {
		return prometheus.NewDesc("tlcache_"+name, "The INFO field "+field.Name+".", nil, nil)
	}
	switch times := field.Value.(type) {
	case Times:
		return newHistogram(newDesc(strings.TrimSuffix(field.Name, "_usec")+"_seconds"), times.Snapshot)
	case WaitTimes:
		name, _, _ := strings.Cut(field.Name, "_usec")
		if times.Cause == "" {
			return newHistogram(newDesc(name+"_seconds"), times.Snapshot)
		}
		desc := prometheus.NewDesc("tlcache_"+name+"_seconds", "The INFO fields "+name+"_usec_*.", []string{"cause"}, nil)
		return newHistogram(desc, times.Snapshot, times.Cause)
	}
	number, float := reflect.ValueOf(field.Value), reflect.TypeFor[float64]()
	if !number.IsValid() || !number.CanConvert(float) {
		return nil
	}
	name, kind, value := field.Name, prometheus.GaugeValue, number.Convert(float).Float()
	if prefix, ok := strings.CutSuffix(name, "_ms"); ok {
		name, value = prefix+"_seconds", value/1000
	}
	switch field.Value.(type) {
	case Counter:
		name, kind = strings.TrimPrefix(name, "total_")+"_total", prometheus.CounterValue
	case Bytes:
		name += "_bytes"
	}
	return prometheus.MustNewConstMetric(newDesc(name), kind, value)
}

func newHistogram(desc *prometheus.Desc, times *latency.Snapshot, labels ...string) prometheus.Metric {
	buckets := map[float64]uint64{}
	for upperBound := firstBucket; upperBound <= lastBucket; upperBound *= 2 {
		buckets[upperBound.Seconds()] = times.CountAtMost(upperBound)
	}
	return prometheus.MustNewConstHistogram(desc, times.Count, times.Total.Seconds(), buckets, labels...)
}
