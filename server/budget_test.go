package server

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"tlcache/protocol"
)

const testBudget = 1 << 20

var budgetErrorReply = "-ERR " + budgetError(testBudget).Error() + "\r\n"

func (h *harness) waitForBuffersReleased() {
	h.t.Helper()
	h.waitUntil("buffers returned", func() bool { return h.Stats().BufferedBytes == 0 })
}

// buildPing returns a PING request of exactly size bytes. size must not be near a
// power of ten.
func buildPing(size int) string {
	const name = "*2\r\n$4\r\nPING\r\n"
	return name + encodeBulk(makeZeros(size-len(name+"$\r\n\r\n"+fmt.Sprint(size))))
}

func TestLargestRequest(t *testing.T) {
	largest := buildPing(protocol.MaxRequestBytes) + "PI"
	oversizedHeader := buildPing(protocol.MaxRequestBytes + 1)[:100]
	runOnBothPaths(t, Config{}, func(_ *testing.T, h *harness) {
		c := h.dial()
		c.send(largest)
		c.expect("+PONG\r\n")
		h.waitForBuffersReleased()
		c.send("NG\n" + oversizedHeader)
		c.expectLast("+PONG\r\n-ERR Protocol error: invalid bulk length: the limit is 67108864 bytes a request\r\n")
	})
}

func TestRequestAtTheBudget(t *testing.T) {
	runOnBothPaths(t, Config{BufferBytes: testBudget}, func(_ *testing.T, h *harness) {
		c := h.dial()
		c.send(buildPing(testBudget))
		c.expect("+PONG\r\n")
		h.waitForBuffersReleased()
		c.sendRejected(buildPing(testBudget + 1))
		c.expectLast(budgetErrorReply)
		h.expectLog("buffer limit")
	})
}

func TestReplyAtTheBudget(t *testing.T) {
	runOnBothPaths(t, Config{BufferBytes: testBudget}, func(t *testing.T, h *harness) {
		c := h.dial()
		c.send(fmt.Sprintln("ZEROS", testBudget))
		c.expect(encodeBulk(makeZeros(testBudget)))
		c.send(fmt.Sprintln("ZEROS", testBudget+exemptBytes))
		if got := c.readToEOF(); !strings.HasPrefix(got, "-ERR requests ran") || !strings.HasSuffix(got, budgetErrorReply[4:]) {
			t.Errorf("got %.200q, expected the error for dropped replies", got)
		}
	})
}

func TestArgumentTablesAreCharged(t *testing.T) {
	runOnBothPaths(t, Config{BufferBytes: testBudget}, func(_ *testing.T, h *harness) {
		c := h.dial()
		c.sendRejected("*50000\r\n" + strings.Repeat(encodeBulk(""), 50000))
		c.expectLast(budgetErrorReply)
	})
}

func TestBudgetIsSharedAndExemptsSmallClients(t *testing.T) {
	runOnBothPaths(t, Config{BufferBytes: testBudget}, func(_ *testing.T, h *harness) {
		large, late, small := h.dial(), h.dial(), h.dial()
		request := buildPing(testBudget)
		h.waitForSession(large).conn.idleSweeps.Store(executing) // so that it never counts as stalled
		large.send(request[:testBudget-1])
		h.waitUntil("the request read", func() bool { return h.Stats().BytesIn == testBudget-1 })
		late.sendRejected(buildPing(testBudget / 4))
		late.expectLast(budgetErrorReply)
		small.ping()
		large.send(request[testBudget-1:])
		large.expect("+PONG\r\n")
		h.waitForBuffersReleased()
	})
}

func TestPipelineWrittenBeforeAnyReplyIsRead(t *testing.T) {
	requests, replies := getLargePipeline()
	runOnBothPaths(t, Config{}, func(t *testing.T, h *harness) {
		c := h.dial()
		c.send(requests)
		c.expect(replies)
		h.waitForBuffersReleased()
		c.ping()

		c.send(requests)
		requireNoError(t, c.CloseWrite())
		c.expectLast(replies)
	})
}

func TestPipelineOverBudget(t *testing.T) {
	requests, replies := getLargePipeline()
	runOnBothPaths(t, Config{BufferBytes: testBudget}, func(t *testing.T, h *harness) {
		c := h.dial()
		c.send(requests)
		got, rejected := strings.CutSuffix(c.readToEOF(), budgetErrorReply)
		if !rejected || !strings.HasPrefix(replies, got) || int64(strings.Count(got, "$")) != h.executed.Load() {
			t.Errorf("ran %d requests; got %d bytes, rejected: %t", h.executed.Load(), len(got), rejected)
		}
	})
}

func TestPipelineOverBudgetFromReadingClient(t *testing.T) {
	requests, replies := getLargePipeline()
	runOnBothPaths(t, Config{BufferBytes: testBudget}, func(t *testing.T, h *harness) {
		c := h.dial()
		got := make([]byte, len(replies)) // allocate before writing: fullSpoolTimeout is short
		written := make(chan error)
		go func() {
			_, err := io.WriteString(c, requests)
			written <- err
		}()
		h.waitUntil("a full spool", func() bool { return h.Stats().BufferedBytes >= testBudget/2-exemptBytes })
		if n, err := io.ReadFull(c, got); string(got) != replies {
			t.Fatalf("got %d bytes, %v; expected the %d of the replies", n, err, len(replies))
		}
		requireNoError(t, <-written)
	})
}

func TestSpoolIsLimitedUntilAuthentication(t *testing.T) {
	const budget = 4 * stallBytes
	requests, replies := getLargePipeline()
	runOnBothPaths(t, Config{BufferBytes: budget}, func(t *testing.T, h *harness) {
		unauthenticated, authenticated := h.dial(), h.dial()
		for _, c := range []*client{unauthenticated, authenticated} {
			c.send("LIMIT 16384\r\n")
			c.expect("+OK\r\n")
		}
		unauthenticated.send(requests)
		if stats := h.Stats(); stats.BufferedBytes > stallBytes/16 {
			t.Fatalf("an unauthenticated client buffers more than %d bytes: %+v", stallBytes/16, stats)
		}
		if got := unauthenticated.readToEOF(); !strings.HasSuffix(got, budgetError(budget).Error()+"\r\n") {
			t.Errorf("got %d bytes, expected a budget error at the end", len(got))
		}
		authenticated.send("LIMIT 0\r\n" + requests)
		authenticated.expect("+OK\r\n" + replies)
	})
}
