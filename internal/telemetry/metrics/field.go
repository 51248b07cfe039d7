package metrics

import (
	"fmt"
	"time"

	"tlcache/internal/telemetry/latency"
)

// A Section is a named part of INFO's reply. GetFields is called under the shared state lock, so
// it must be quick and must not take that lock.
type Section struct {
	Name      string
	GetFields func() []Field
}

// A Field is one line of INFO and, unless its value is a string, a metric. The value may also be
// a number, a Counter, Bytes, Times or WaitTimes. A field that exists only for Redis tools is a string.
type Field struct {
	Name  string
	Value any
}

type (
	// A Counter only increases, until a restart.
	Counter uint64
	// Bytes is a size whose name, which is Redis's, does not give the unit.
	Bytes int64
	// Times are durations, which INFO shows as percentiles in microseconds.
	Times struct{ *latency.Snapshot }
	// WaitTimes are Times for which INFO also shows the count, the total and the maximum. If Cause
	// is not empty, the field's name ends with "_" and Cause, and the metric has it as a label.
	WaitTimes struct {
		*latency.Snapshot
		Cause string
	}
)

func (t WaitTimes) String() string {
	return fmt.Sprintf("count=%d,usec=%.0f,%v,max=%.3f", t.Count, ToMicros(t.Total), Times{t.Snapshot}, ToMicros(t.Percentile(100)))
}

func (t Times) String() string {
	return fmt.Sprintf("p50=%.3f,p99=%.3f,p99.9=%.3f", ToMicros(t.Percentile(50)), ToMicros(t.Percentile(99)), ToMicros(t.Percentile(99.9)))
}

// ToMicros converts d to microseconds.
func ToMicros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
