package server

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"tlcache/protocol"
)

// hangTimeout turns a hang into a failure. No test depends on its value.
const hangTimeout = time.Minute

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// testSession implements a few test commands.
type testSession struct {
	h         *harness
	conn      *Conn
	published atomic.Int64 // sent on a wake-up if it differs from reported
	reported  int64
}

func (s *testSession) Close() { s.h.closed.Add(1) }

func (s *testSession) Execute(ctx context.Context, requests []protocol.Request, out *protocol.Writer) (int, error) {
	if s.h.rewake.Load() {
		s.conn.Wake()
	}
	if n := s.published.Load(); len(requests) == 0 && n != s.reported {
		s.reported = n
		out.WriteInt(n)
	}
	for i, request := range requests {
		if len(out.Buf) > FlushBytes {
			return i, nil
		}
		s.h.executed.Add(1)
		last := request[len(request)-1]
		n, _ := protocol.ParseInt(last)
		switch string(request[0]) {
		case "ECHO":
			out.WriteBulk(last)
		case "ZEROS":
			clear(out.ReserveBulk(int(n)))
		case "LIMIT":
			s.conn.LimitRequestBytes(int(n))
			out.WriteOK()
		case "RESP3":
			out.RESP3 = true
			out.WriteOK()
		case "NULL":
			out.WriteNull()
		case "HOLD":
			<-s.h.release
			out.WriteOK()
		case "WAIT":
			<-ctx.Done()
			out.WriteSimpleString("cancelled")
		case "QUIT":
			out.WriteOK()
			return i + 1, ErrQuit
		case "FAIL":
			out.WriteError("ERR failed")
			return i + 1, errors.New("injected failure")
		case "STUCK":
			return i, nil
		case "PANIC":
			out.WriteSimpleString("unfinished")
			panic("injected panic")
		default:
			out.WriteSimpleString("PONG")
		}
	}
	return len(requests), nil
}

// harness is a Server on a loopback port.
type harness struct {
	*Server
	t                testing.TB
	addr             string
	release          chan struct{}
	executed, closed atomic.Int64
	rewake           atomic.Bool // makes every Execute call Wake

	mu       sync.Mutex
	logs     bytes.Buffer
	sessions map[string]*testSession // by client address
}

// listenerWrapper wraps the listener that a harness serves.
type listenerWrapper func(net.Listener) net.Listener

var paths = map[string]listenerWrapper{"direct": wrapDirect, "portable": wrapPortable}

func wrapDirect(l net.Listener) net.Listener   { return l }
func wrapPortable(l net.Listener) net.Listener { return opaqueListener{l} }

// opaqueListener hides the type of its connections from the fast path.
type opaqueListener struct{ net.Listener }

func (l opaqueListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return struct{ *net.TCPConn }{c.(*net.TCPConn)}, nil
}

// runOnBothPaths runs test against the fast path and the portable path.
func runOnBothPaths(t *testing.T, config Config, test func(*testing.T, *harness)) {
	for name, wrap := range paths {
		t.Run(name, func(t *testing.T) { test(t, startServer(t, config, wrap)) })
	}
}

// startServer starts a Server. Its cleanup checks that the server released every
// connection, buffer and session.
func startServer(t testing.TB, config Config, wrap listenerWrapper) *harness {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	requireNoError(t, err)
	h := &harness{t: t, addr: listener.Addr().String(), release: make(chan struct{}), sessions: map[string]*testSession{}}
	config.Log = slog.New(slog.NewTextHandler(h, nil))
	config.Open = func(c *Conn) Session {
		h.mu.Lock()
		defer h.mu.Unlock()
		s := &testSession{h: h, conn: c}
		h.sessions[c.RemoteAddr().String()] = s
		return s
	}
	h.Server = New(config)
	served := make(chan error, 1)
	go func() { served <- h.Serve(wrap(listener)) }()
	t.Cleanup(func() {
		requireNoError(t, <-h.startShutdown())
		requireNoError(t, <-served)
		if s := h.Stats(); s.Connected != 0 || s.BufferedBytes != 0 || h.closed.Load() != s.Accepted {
			t.Errorf("after Shutdown: %+v with %d sessions closed", s, h.closed.Load())
		}
	})
	return h
}

func (h *harness) startShutdown() <-chan error {
	result := make(chan error, 1)
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), hangTimeout)
		defer cancel()
		result <- h.Shutdown(ctx)
	}()
	return result
}

func (h *harness) Write(line []byte) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.logs.Write(line)
}

// expectLog checks that the log contains expected, or is empty if expected is "".
func (h *harness) expectLog(expected string) {
	h.t.Helper()
	h.mu.Lock()
	defer h.mu.Unlock()
	if got := h.logs.String(); !strings.Contains(got, expected) || expected == "" && got != "" {
		h.t.Errorf("log is %q, expected %q", got, expected)
	}
}

func (h *harness) waitUntil(description string, condition func() bool) {
	h.t.Helper()
	for startTime := time.Now(); !condition(); time.Sleep(time.Millisecond) {
		if time.Since(startTime) > hangTimeout {
			h.t.Fatalf("timed out after %v waiting for %s: %+v", hangTimeout, description, h.Stats())
		}
	}
}

func (h *harness) waitForExecuted(n int64) {
	h.t.Helper()
	h.waitUntil(fmt.Sprint(n, " requests run"), func() bool { return h.executed.Load() >= n })
}

func (h *harness) waitForConnected(n int64) {
	h.t.Helper()
	h.waitUntil(fmt.Sprint(n, " connections"), func() bool { return h.Stats().Connected == n })
}

func (h *harness) waitForSession(c *client) (s *testSession) {
	h.waitUntil("a session", func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		s = h.sessions[c.LocalAddr().String()]
		return s != nil
	})
	return s
}

type client struct {
	*net.TCPConn
	t       testing.TB
	replies *bufio.Reader
}

func (h *harness) dial() *client {
	conn, err := net.Dial("tcp", h.addr)
	requireNoError(h.t, err)
	h.t.Cleanup(func() { conn.Close() })
	requireNoError(h.t, conn.SetDeadline(time.Now().Add(hangTimeout)))
	return &client{conn.(*net.TCPConn), h.t, bufio.NewReaderSize(conn, 64)}
}

func (c *client) send(requests string) {
	c.t.Helper()
	_, err := io.WriteString(c, requests)
	requireNoError(c.t, err)
}

// sendRejected sends requests that make the server close the connection before it
// has read them all. The write must succeed, unless it took longer than
// lingerIdleTimeout, which can happen on a loaded machine.
func (c *client) sendRejected(requests string) {
	c.t.Helper()
	startTime := time.Now()
	if _, err := io.WriteString(c, requests); time.Since(startTime) < lingerIdleTimeout {
		requireNoError(c.t, err)
	}
}

// expect reads len(expected) bytes and compares them, a chunk at a time to avoid
// allocating a buffer for a large reply.
func (c *client) expect(expected string) {
	c.t.Helper()
	buffer := make([]byte, min(len(expected), 256<<10))
	for offset := 0; offset < len(expected); offset += len(buffer) {
		chunk := expected[offset:min(offset+len(buffer), len(expected))]
		if n, err := io.ReadFull(c.replies, buffer[:len(chunk)]); string(buffer[:n]) != chunk {
			c.t.Fatalf("at offset %d of %d: got %d bytes %.200q, %v; expected %d bytes %.200q",
				offset, len(expected), n, buffer[:n], err, len(chunk), chunk)
		}
	}
}

func (c *client) ping() {
	c.t.Helper()
	c.send("PING\r\n")
	c.expect("+PONG\r\n")
}

// readToEOF returns the rest of the stream, which must not end in a reset.
func (c *client) readToEOF() string {
	c.t.Helper()
	got, err := io.ReadAll(c.replies)
	requireNoError(c.t, err)
	c.Close()
	return string(got)
}

func (c *client) expectLast(expected string) {
	c.t.Helper()
	c.expect(expected)
	if got := c.readToEOF(); got != "" {
		c.t.Fatalf("got %.200q after the last reply", got)
	}
}

func encodeBulk(s string) string { return "$" + strconv.Itoa(len(s)) + "\r\n" + s + "\r\n" }
func encodeEcho(s string) string { return "*2\r\n" + encodeBulk("ECHO") + encodeBulk(s) }
func makeZeros(n int) string     { return strings.Repeat("\x00", n) }

// getLargePipeline returns stallBytes of distinct requests, and their replies.
var getLargePipeline = sync.OnceValues(func() (requests, replies string) {
	const maxPaddingBytes = 2000
	var in, out strings.Builder
	in.Grow(stallBytes + 2*maxPaddingBytes)
	out.Grow(stallBytes)
	for i := 0; in.Len() < stallBytes; i++ {
		text := fmt.Sprint(i, makeZeros(i%maxPaddingBytes))
		in.WriteString(encodeEcho(text))
		out.WriteString(encodeBulk(text))
	}
	return in.String(), out.String()
})

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
