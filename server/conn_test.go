package server

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
)

// stallBytes exceeds the combined socket buffers of client and server.
const stallBytes = 48 << 20

func TestRequestReplySequences(t *testing.T) {
	for name, c := range map[string]struct{ requests, replies, log string }{
		"pipeline":      {"PING\r\n\r\n" + encodeEcho("a") + "QUIT\r\nPING\r\n", "+PONG\r\n" + encodeBulk("a") + "+OK\r\n", ""},
		"many batches":  {strings.Repeat("PING\n", 5000) + "QUIT\n", strings.Repeat("+PONG\r\n", 5000) + "+OK\r\n", ""},
		"partial batch": {strings.Repeat("ZEROS 40000\n", 9) + "QUIT\n", strings.Repeat(encodeBulk(makeZeros(40000)), 9) + "+OK\r\n", ""},
		"bad frame":     {"PING\r\n*1\r\n$-2\r\nPING\r\n", "+PONG\r\n-ERR Protocol error: invalid bulk length\r\n", ""},
		"unread input":  {"*x\r\n" + makeZeros(4<<20), "-ERR Protocol error: invalid multibulk length\r\n", ""},
		"POST":          {"POST / HTTP/1.1\r\n\r\nPING\r\n", "", "HTTP"},
		"Host":          {"PUT / HTTP/1.1\r\nHost: a\r\n\r\nPING\r\n", "+PONG\r\n", "HTTP"},
		"failure":       {"PING\nFAIL\nPING\n", "+PONG\r\n-ERR failed\r\n", "injected failure"},
		"no progress":   {"PING\nSTUCK\n", "+PONG\r\n", "no progress"},
		"panic":         {"PANIC\nPING\n", "", "injected panic"},
	} {
		t.Run(name, func(t *testing.T) {
			runOnBothPaths(t, Config{}, func(_ *testing.T, h *harness) {
				other, client := h.dial(), h.dial()
				client.sendRejected(c.requests)
				client.expectLast(c.replies)
				h.expectLog(c.log)
				other.ping()
			})
		})
	}
}

func TestRequestArrivingByteByByte(t *testing.T) {
	runOnBothPaths(t, Config{}, func(_ *testing.T, h *harness) {
		c := h.dial()
		for i, b := range encodeEcho("slow") + "ECHO 'a b'\r\n" {
			c.send(string(b))
			h.waitUntil("the byte read", func() bool { return h.Stats().BytesIn == int64(i+1) })
		}
		c.expect(encodeBulk("slow") + encodeBulk("a b"))
	})
}

func TestProtocolVersionIsPerConnection(t *testing.T) {
	runOnBothPaths(t, Config{}, func(_ *testing.T, h *harness) {
		resp3Client, resp2Client := h.dial(), h.dial()
		resp3Client.send("RESP3\n")
		resp3Client.expect("+OK\r\n")
		resp2Client.send("NULL\n")
		resp2Client.expect("$-1\r\n")
		resp3Client.send("NULL\n")
		resp3Client.expect("_\r\n")
	})
}

func TestLimitRequests(t *testing.T) {
	runOnBothPaths(t, Config{}, func(_ *testing.T, h *harness) {
		c, text := h.dial(), makeZeros(200)
		limit := fmt.Sprintln("LIMIT", len(encodeEcho(text)))
		c.send(limit)
		c.expect("+OK\r\n")
		c.send(encodeEcho(text) + "LIMIT 0\n" + encodeEcho(text+"!") + limit)
		c.expect(encodeBulk(text) + "+OK\r\n" + encodeBulk(text+"!") + "+OK\r\n")
		c.send(encodeEcho(text + "!"))
		c.expectLast("-ERR Protocol error: invalid bulk length: the limit is 222 bytes a request\r\n")
	})
}

// HOLD blocks the server's reads, so the last bytes and the end of the stream
// arrive in one poll event.
func TestDataAndCloseInOneEvent(t *testing.T) {
	for name, c := range map[string]struct {
		last, replies string
		reset         bool
	}{
		"half close":             {last: "PING\n", replies: "+PONG\r\n"},
		"half close mid-request": {last: "PIN"},
		"reset":                  {last: "PING\n", reset: true},
		"reset mid-request":      {last: "PIN", reset: true},
	} {
		t.Run(name, func(t *testing.T) {
			runOnBothPaths(t, Config{}, func(t *testing.T, h *harness) {
				for i := range 100 {
					client, held := h.dial(), i%2 == 0
					client.ping()
					replies := c.replies
					if held {
						before := h.executed.Load()
						client.send("HOLD\n")
						h.waitForExecuted(before + 1)
						replies = "+OK\r\n" + replies
					}
					client.send(c.last)
					if c.reset {
						requireNoError(t, client.SetLinger(0))
						requireNoError(t, client.Close())
					} else {
						requireNoError(t, client.CloseWrite())
					}
					if held {
						h.release <- struct{}{}
					}
					if !c.reset {
						client.expectLast(replies)
					}
					h.waitForConnected(0)
				}
			})
		})
	}
}

func TestNoWakeUpIsLost(t *testing.T) {
	runOnBothPaths(t, Config{}, func(_ *testing.T, h *harness) {
		c := h.dial()
		s := h.waitForSession(c)
		for i := range 3000 {
			s.published.Add(1)
			s.conn.Wake()
			c.expect(fmt.Sprintf(":%d\r\n", i+1))
			if i%3 == 0 {
				c.ping()
			}
		}
	})
}

func TestWakeUpDuringAStalledWrite(t *testing.T) {
	runOnBothPaths(t, Config{}, func(_ *testing.T, h *harness) {
		c := h.dialStalledClient()
		s := h.waitForSession(c)
		s.published.Add(1)
		s.conn.Wake()
		before := h.Stats().BytesIn
		c.send("PI")
		h.waitUntil("input spooled", func() bool { return h.Stats().BytesIn == before+2 })
		c.expect(encodeBulk(makeZeros(stallBytes)) + ":1\r\n")
		c.send("NG\n")
		c.expect("+PONG\r\n")
	})
}

func TestWakeUpsDoNotStarveRequests(t *testing.T) {
	runOnBothPaths(t, Config{}, func(_ *testing.T, h *harness) {
		c := h.dial()
		conn := h.waitForSession(c).conn
		h.rewake.Store(true)
		conn.Wake()
		for range 20 {
			c.ping()
		}
		h.rewake.Store(false)
	})
}

// dialStalledClient returns a client for which the server is blocked in a write.
func (h *harness) dialStalledClient() *client {
	c := h.dial()
	c.send(fmt.Sprintln("ZEROS", stallBytes))
	_, err := c.replies.Peek(1)
	requireNoError(h.t, err)
	return c
}

func TestClose(t *testing.T) {
	runOnBothPaths(t, Config{}, func(t *testing.T, h *harness) {
		waiting := h.dial()
		waiting.send("WAIT\n")
		h.waitForExecuted(1)
		idle, stalled := h.dial(), h.dialStalledClient()

		var closers sync.WaitGroup
		for _, c := range []*client{waiting, idle, stalled} {
			conn := h.waitForSession(c).conn
			closers.Go(conn.Close)
			closers.Go(conn.Close)
			closers.Go(conn.Wake)
		}
		closers.Wait()
		h.waitForConnected(0)
		idle.expectLast("")
		if n, _ := io.Copy(io.Discard, stalled); n >= stallBytes {
			t.Errorf("the stalled write sent %d bytes after Close", n)
		}
		h.expectLog("")
	})
}

func newRoundTripFunc(t testing.TB, wrap listenerWrapper, depth int) func() {
	c := startServer(t, Config{}, wrap).dial()
	requests := []byte(strings.Repeat(encodeEcho("hello"), depth))
	replies := make([]byte, depth*len(encodeBulk("hello")))
	return func() {
		if _, err := c.Write(requests); err != nil {
			t.Fatal(err)
		}
		if _, err := io.ReadFull(c, replies); err != nil {
			t.Fatal(err)
		}
	}
}

func BenchmarkRoundTrip(b *testing.B) {
	for name, wrap := range paths {
		for _, depth := range []int{1, 32} {
			b.Run(fmt.Sprintf("%s/pipeline=%d", name, depth), func(b *testing.B) {
				roundTrip := newRoundTripFunc(b, wrap, depth)
				b.ReportAllocs()
				for b.Loop() {
					roundTrip()
				}
			})
		}
	}
}
