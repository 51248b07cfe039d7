package resp

import (
	"time"

	"tlcache/internal/api/resp/command"
	"tlcache/internal/telemetry/commandstats"
	"tlcache/protocol"
)

// Reading the clock, or adding to a shared counter, would be a tenth of the cost of a cheap
// command. So a batch is timed in intervals of several commands, and counted locally until it ends.
const (
	commandsPerInterval = 32
	// After a slow interval, this many of the connection's next commands are timed individually,
	// so that the slow log can identify the slow one if it recurs.
	individuallyTimedCommands = 10_000
)

// A meter times and counts the commands of one batch.
type meter struct {
	intervalStart               time.Duration // as uptime
	intervalFirst, intervalLast int           // indexes of requests
	busyTime                    time.Duration // of finished intervals

	totalCalls int64
	calls      []int64         // by Spec.Index
	called     []*command.Spec // those whose calls are not 0
}

func (h *Handler) uptime() time.Duration { return time.Since(h.startedAt) }

func (s *Session) startMeter() {
	if s.meter.calls == nil {
		s.meter.calls = make([]int64, len(s.table.Specs))
	}
	s.startInterval(0, s.uptime())
}

func (s *Session) startInterval(first int, now time.Duration) {
	m := &s.meter
	m.intervalStart, m.intervalFirst, m.intervalLast = now, first, first
	if s.client.calls >= s.client.timeIndividuallyUntil {
		m.intervalLast += commandsPerInterval - 1
	}
}

// endInterval ends the current interval. done holds all requests of the batch that have run.
func (s *Session) endInterval(done []protocol.Request) {
	m, now := &s.meter, s.uptime()
	switch requests, duration := done[m.intervalFirst:], now-m.intervalStart; {
	case duration < commandstats.SlowThreshold:
		m.busyTime += duration
	case !s.mayBlock(requests[0]): // a blocking command is always the first of its batch
		m.busyTime += duration
		s.logSlowRequests(requests, duration)
		s.client.timeIndividuallyUntil = s.client.calls + individuallyTimedCommands
	}
	s.startInterval(len(done), now)
}

func (s *Session) mayBlock(request protocol.Request) bool {
	spec := s.table.Resolve(request)
	return spec != nil && spec.Flags&command.Blocks != 0
}

func (s *Session) countCall(spec *command.Spec) {
	m := &s.meter
	if m.calls[spec.Index]++; m.calls[spec.Index] == 1 {
		m.called = append(m.called, spec)
	}
	m.totalCalls++
	s.client.calls++
	s.client.lastSpecIndex = spec.Index
}

// stopMeter ends the last interval and publishes the counts. The batch's time is divided equally
// among its commands.
func (s *Session) stopMeter(done []protocol.Request) {
	m := &s.meter
	if len(done) > m.intervalFirst {
		s.endInterval(done)
	}
	for _, spec := range m.called {
		calls := m.calls[spec.Index]
		m.calls[spec.Index] = 0
		spec.Counters.Times.Add(m.busyTime/time.Duration(m.totalCalls), calls)
	}
	m.busyTime, m.totalCalls, m.called = 0, 0, m.called[:0]
	s.publishStatus(m.intervalStart)
}
