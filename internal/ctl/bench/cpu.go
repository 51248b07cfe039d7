package bench

import (
	"context"
	"errors"
	"strconv"
	"time"

	"tlcache/internal/util/sleep"
)

const (
	// A server is idle once it uses less than idleCPUFraction of a core during one
	// idlePollInterval.
	idlePollInterval = 50 * time.Millisecond
	idleCPUFraction  = 0.1

	// aofRewriteTimeout bounds the wait for an AOF rewrite.
	aofRewriteTimeout = time.Minute
)

// A cpuMeter measures all of a server's CPU time between consecutive readings, so that work
// deferred until after a round is counted.
type cpuMeter struct {
	server           *server
	lastTotalSeconds float64 // cumulative CPU time at the previous reading
}

// readWhenIdle waits up to timeout for the server to become idle, and returns the CPU seconds
// used since the previous reading. Waiting also keeps one server's background work from
// overlapping the next server's round.
func (m *cpuMeter) readWhenIdle(ctx context.Context, timeout time.Duration) (float64, error) {
	start, previous := time.Now(), m.lastTotalSeconds
	for polls := 0; ; polls++ {
		info, err := m.server.fetchInfo()
		if err != nil {
			return 0, err
		}
		total, err := info.getCPUSeconds()
		if err != nil {
			return 0, err
		}
		waited := time.Since(start)
		done := waited >= timeout || polls > 0 && total-previous < idleCPUFraction*idlePollInterval.Seconds()
		// INFO includes a child process's CPU time only after the child has exited.
		if info["aof_rewrite_in_progress"] == "1" {
			done = waited >= aofRewriteTimeout
		}
		if done {
			used := total - m.lastTotalSeconds
			m.lastTotalSeconds = total
			return used, nil
		}
		previous = total
		if err := sleep.For(ctx, min(idlePollInterval, timeout)); err != nil {
			return 0, err
		}
	}
}

// measureCPUCores returns the server's CPU seconds per elapsed second over the next interval.
func (s *server) measureCPUCores(ctx context.Context, interval time.Duration) (float64, error) {
	if _, err := s.cpu.readWhenIdle(ctx, 0); err != nil {
		return 0, err
	}
	start := time.Now()
	if err := sleep.For(ctx, interval); err != nil {
		return 0, err
	}
	cpuSeconds, err := s.cpu.readWhenIdle(ctx, 0)
	return cpuSeconds / time.Since(start).Seconds(), err
}

// getCPUSeconds returns the CPU time of the process and its exited children.
func (i infoFields) getCPUSeconds() (float64, error) {
	var total float64
	for _, field := range []string{"used_cpu_user", "used_cpu_sys"} {
		own, err := strconv.ParseFloat(i[field], 64)
		if err != nil {
			return 0, errors.New("INFO has no numeric field " + field)
		}
		children, _ := strconv.ParseFloat(i[field+"_children"], 64) // a server that never forks may omit it
		total += own + children
	}
	return total, nil
}
