package resp

import (
	"slices"
	"testing"

	"tlcache/internal/service"
	"tlcache/protocol"
)

// newMeteredPipeline returns a function that meters n commands as executeBatch
// does, and runs none.
func newMeteredPipeline(n int) func() {
	backend := service.New(service.Config{})
	s := &Session{Handler: NewHandler(Config{Service: backend}), backend: backend.NewSession(), scratch: new(scratch), out: new(protocol.Writer)}
	// A command that may block is never logged as slow, even if the test stalls.
	request := protocol.Request{[]byte("FANOUT.WAIT")}
	requests, spec := slices.Repeat([]protocol.Request{request}, n), s.table.Resolve(request)
	return func() {
		s.startMeter()
		for i := range requests {
			if s.countCall(spec); i >= s.meter.intervalLast {
				s.endInterval(requests[:i+1])
			}
		}
		s.stopMeter(requests)
	}
}

func TestMeterDoesNotAllocate(t *testing.T) {
	if n := testing.AllocsPerRun(100, newMeteredPipeline(commandsPerInterval)); n != 0 {
		t.Errorf("metering a pipeline allocates %v times", n)
	}
}

func BenchmarkMeter(b *testing.B) {
	const depth = 32
	meter := newMeteredPipeline(depth)
	for b.Loop() {
		meter()
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N)/depth, "ns/command")
}
