package server

import (
	"crypto/tls"
	"fmt"
	"net"
	"testing"

	"tlcache/internal/util/process"
)

// markStalled runs stalledSweeps sweeps, which would otherwise take one second.
func (h *harness) markStalled() {
	for range stalledSweeps {
		h.sweepStalled()
	}
}

func (h *harness) waitForHeldBytes(c *client, bytes int64) {
	h.t.Helper()
	conn := h.waitForSession(c).conn
	h.waitUntil("buffers held", func() bool { return conn.lastHeldBytes.Load() >= bytes })
}

func TestStalledClientIsEvictedOnlyWhenBudgetIsExhausted(t *testing.T) {
	request := buildPing(testBudget)
	for name, stall := range map[string]string{
		"half a request": request[:testBudget-1],
		"unread replies": fmt.Sprintf("ZEROS %d\n", testBudget-exemptBytes),
	} {
		t.Run(name, func(t *testing.T) {
			runOnBothPaths(t, Config{BufferBytes: testBudget}, func(t *testing.T, h *harness) {
				stalled, idle, other := h.dial(), h.dial(), h.dial()
				requireNoError(t, stalled.SetReadBuffer(4<<10))
				requireNoError(t, h.waitForSession(stalled).conn.netConn.(interface{ SetWriteBuffer(int) error }).SetWriteBuffer(4<<10))
				stalled.send(stall)
				h.waitForHeldBytes(stalled, testBudget-exemptBytes)
				h.markStalled()
				other.ping()
				if s := h.Stats(); s.Evicted != 0 {
					t.Fatalf("evicted a connection before the budget was exhausted: %+v", s)
				}
				other.send(buildPing(testBudget / 2))
				other.expect("+PONG\r\n")
				h.waitForConnected(2)
				h.expectLog("closed stalled connections")
				idle.ping()
			})
		})
	}
}

func TestTotalBuffersOfSmallStalledClientsAreBounded(t *testing.T) {
	runOnBothPaths(t, Config{BufferBytes: testBudget}, func(_ *testing.T, h *harness) {
		const connectionsInBudget = (testBudget + exemptBytes) / inputBytes
		waiting := h.dial()
		waiting.send("HOLD\n")
		h.waitForExecuted(1)
		for range connectionsInBudget + 10 {
			c := h.dial()
			c.send("PI")
			h.waitForHeldBytes(c, inputBytes)
		}
		h.markStalled()
		h.waitForConnected(connectionsInBudget + 1)
		close(h.release)
		waiting.expect("+OK\r\n")
	})
}

func (h *harness) expireAuthGracePeriod(n int) {
	h.t.Helper()
	h.waitUntil("unauthenticated connections", func() bool {
		h.Server.mu.Lock()
		defer h.Server.mu.Unlock()
		for c := range h.conns {
			c.unauthenticatedSince = c.unauthenticatedSince.Add(-authGracePeriod)
		}
		return h.unauthenticated.Len() == n
	})
}

func TestUnauthenticatedClientIsEvictedForNewClient(t *testing.T) {
	h := startServer(t, Config{MaxConnections: 2}, wrapDirect)
	authenticated, unauthenticated := h.dial(), h.dial()
	authenticated.send("LIMIT 100\nLIMIT 0\n")
	authenticated.expect("+OK\r\n+OK\r\n")
	unauthenticated.send("LIMIT 100\n")
	unauthenticated.expect("+OK\r\n")
	h.expireAuthGracePeriod(1)
	h.dial().ping()
	unauthenticated.expectLast("")
	h.dial().expectLast("-ERR max number of clients reached\r\n")
	authenticated.ping()
}

func TestStalledHandshakeIsEvictedForNewClient(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	requireNoError(t, err)
	h := &harness{t: t, addr: listener.Addr().String(), Server: New(Config{MaxConnections: 1})}
	go func() { _ = h.Serve(tls.NewListener(listener, new(tls.Config))) }()
	stalled := h.dial()
	h.expireAuthGracePeriod(1)
	h.dial()
	stalled.expectLast("")
	requireNoError(t, <-h.startShutdown()) // with the second handshake still open
}

func TestConnectionLimit(t *testing.T) {
	if got := ConnectionLimit(100 * exemptBytes); got != 100 {
		t.Errorf("ConnectionLimit(100 * exemptBytes) = %d, expected 100", got)
	}
	if got := ConnectionLimit(1 << 40); got > DefaultMaxConnections || got >= process.MaxDescriptors() {
		t.Errorf("got %d connections with %d descriptors", got, process.MaxDescriptors())
	}
}
