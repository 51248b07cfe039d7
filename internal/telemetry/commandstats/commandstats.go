// Package commandstats counts and times the calls of each command, and logs slow ones. All
// transports share one [Registry].
package commandstats

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tlcache/internal/telemetry/latency"
)

// Counters are the statistics of one command since the start.
type Counters struct {
	Name  string // in lower case, as INFO reports it
	Times latency.Histogram
	// Rejected counts the calls that failed before they ran, and Failed those that failed while
	// they ran.
	Rejected, Failed atomic.Int64
}

// A Registry holds the counters of all commands. Its zero value is ready for concurrent use.
type Registry struct {
	SlowLog SlowLog

	mu     sync.Mutex
	byName map[string]*Counters
	all    []*Counters // in order of creation
}

// Get returns the counters of the command with name, creating them if necessary.
func (r *Registry) Get(name string) *Counters {
	r.mu.Lock()
	defer r.mu.Unlock()
	counters := r.byName[name]
	if counters == nil {
		if r.byName == nil {
			r.byName = map[string]*Counters{}
		}
		counters = &Counters{Name: name}
		r.byName[name], r.all = counters, append(r.all, counters)
	}
	return counters
}

// ListCalled returns the counters of the commands that have been called.
func (r *Registry) ListCalled() []*Counters {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.all), func(c *Counters) bool { return c.Times.Count() == 0 && c.Rejected.Load() == 0 })
}

// RecordCall counts one call that is not part of a pipeline, and logs it with its keys if it
// was slow.
func (r *Registry) RecordCall(counters *Counters, duration time.Duration, keys [][]byte) {
	counters.Times.Add(duration, 1)
	if duration >= SlowThreshold {
		r.SlowLog.Add(SlowEntry{Duration: duration, Arguments: AppendTruncated([]string{counters.Name}, keys)})
	}
}
