package bench

import (
	"testing"
	"time"

	"tlcache/internal/ctl/rawclient"
	"tlcache/internal/testutil/testenv"
)

// Load on the machine can only increase latencies, so the test checks only lower bounds.
func TestStallIncreasesLatencyOfEveryScheduledRequest(t *testing.T) {
	srv, err := connectServer(t.Context(), testenv.Redis(t), rawclient.DialOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer srv.close()
	latencies, err := runOpenLoops(t.Context(), srv, 100*time.Millisecond, &openLoop{
		perSecond: 1000, connections: 1,
		send: func(b *rawclient.Batch, n int) {
			if n == 0 {
				b.StartCommand("BLPOP").AddString("empty").AddString("0.2").EndCommand()
			} else {
				b.StartCommand("PING").EndCommand()
			}
		},
		receive: func(c *rawclient.Conn, _ int) error { return expectSuccess(1)(c) },
	})
	if err != nil {
		t.Fatal(err)
	}
	if h := latencies[0]; h.TotalCount() != 101 || h.Min() < 95_000 || h.Max() < 195_000 {
		t.Errorf("got %d latencies from %d to %d µs, expected 101 from 100 to 200 ms", h.TotalCount(), h.Min(), h.Max())
	}
}
