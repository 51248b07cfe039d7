//go:build !race

package server

import (
	"runtime"
	"testing"
)

// The race detector makes pools drop buffers and stacks grow, so these tests
// run without it.

func TestRequestsDoNotAllocate(t *testing.T) {
	for name, wrap := range paths {
		if allocs := testing.AllocsPerRun(1000, newRoundTripFunc(t, wrap, 8)); allocs != 0 {
			t.Errorf("%s: %v allocations per batch, expected none", name, allocs)
		}
	}
}

func TestIdleConnectionMemory(t *testing.T) {
	const connections, maxBytesPerConnection = 200, 24 << 10 // client and server side together
	measureBytesInUse := func() int64 {
		runtime.GC()
		runtime.GC() // sync.Pool is emptied by the second cycle
		var m runtime.MemStats
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc + m.StackInuse)
	}
	text := makeZeros(200 << 10)
	request, reply := encodeEcho(text), encodeBulk(text)
	runOnBothPaths(t, Config{}, func(t *testing.T, h *harness) {
		before := measureBytesInUse()
		for range connections {
			c := h.dial()
			c.send(request)
			c.expect(reply)
		}
		bytesPerConnection := (measureBytesInUse() - before) / connections
		if t.Logf("%d bytes per connection", bytesPerConnection); bytesPerConnection > maxBytesPerConnection {
			t.Errorf("expected at most %d", maxBytesPerConnection)
		}
	})
}
