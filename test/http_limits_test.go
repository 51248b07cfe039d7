package test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"tlcache/internal/daemon"
	"tlcache/internal/state/tweets"
)

// The limits of the HTTP port at the minimum --maxmemory.
const (
	httpMaxConnections = 160
	httpMaxRequests    = 120
	httpBufferBytes    = 5 << 20
	httpMaxBodyBytes   = 512 << 10
)

func startSmallHTTPServer(t testing.TB) *server {
	return startServer(t, withHTTP, func(cfg *daemon.Config) { cfg.MaxMemory, cfg.CacheBytes = daemon.MinMemory, 32<<20 })
}

// A rawHTTPConn is a connection that sends arbitrary bytes to the HTTP port.
type rawHTTPConn struct {
	*client
	responses *bufio.Reader
}

func (s *server) sendRaw(text string) rawHTTPConn {
	s.t.Helper()
	c := dial(s.t, s.daemon.HTTPAddr(), false)
	socket := rawHTTPConn{c, bufio.NewReader(c.conn)}
	socket.sendText(text)
	return socket
}

func (w rawHTTPConn) sendText(text string) {
	w.t.Helper()
	err := w.conn.SetDeadline(time.Now().Add(testTimeout))
	if err == nil {
		_, err = io.WriteString(w.conn, text)
	}
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w rawHTTPConn) readResponse() *http.Response {
	w.t.Helper()
	response, err := http.ReadResponse(w.responses, nil)
	if err != nil {
		w.t.Fatal(err)
	}
	return response
}

func (w rawHTTPConn) expectStatus(expected int) {
	w.t.Helper()
	if got := w.readResponse().StatusCode; got != expected {
		w.t.Errorf("got status %d, expected %d", got, expected)
	}
}

const postHeaders = "POST /tweets HTTP/1.1\r\nHost: localhost\r\nTweet-User-Id: 1\r\n"

func makePaddedBody(size int) string {
	const body = `{"content": "a"}`
	return body + strings.Repeat(" ", size-len(body))
}

func TestHTTPBoundsOneRequest(t *testing.T) {
	t.Parallel()
	s := startServer(t, withHTTP)
	for size, status := range map[int]int{httpMaxBodyBytes: 201, httpMaxBodyBytes + 1: 413} {
		s.sendRaw(fmt.Sprintf(postHeaders+"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", size, makePaddedBody(size))).expectStatus(status)
	}
	s.newHTTPClient().post("1", makePaddedBody(httpMaxBodyBytes)).expectContains(201)
	s.sendRaw(fmt.Sprintf(postHeaders+"Content-Length: %d\r\n\r\n", httpMaxBodyBytes+1)).expectStatus(413)
	for size, status := range map[int]int{16_000: 200, 21_000: 431} {
		s.sendRaw("GET /healthz HTTP/1.1\r\nHost: localhost\r\nPadding: " + strings.Repeat("a", size) + "\r\n\r\n").expectStatus(status)
	}

	cut := s.sendRaw(postHeaders + "Content-Length: 100\r\n\r\n" + makePaddedBody(99))
	s.requireNoError("stop writing to", cut.conn.(*net.TCPConn).CloseWrite())
	cut.expectStatus(400)
	s.expectInfo("tweets", 2)
}

func TestHTTPSlowClientsAreEvicted(t *testing.T) {
	t.Parallel()
	s := startSmallHTTPServer(t)
	stalls := []string{"", "GET /hea", postHeaders + "Content-Length: 100\r\n\r\n{"}
	for i := range 2 * httpMaxConnections {
		s.sendRaw(stalls[i%len(stalls)])
	}
	api := s.newHTTPClient()
	api.post("1", `{"content": "a"}`).expectContains(201)
	if open := api.get("/metrics").getMetric("tlcache_http_connections"); open > httpMaxConnections {
		t.Errorf("%v connections are open, expected at most %d", open, httpMaxConnections)
	}
}

func TestHTTPLargeRequestsTakeBuffersFromStalledOnes(t *testing.T) {
	t.Parallel()
	s := startSmallHTTPServer(t)
	api := s.newHTTPClient()
	head := fmt.Sprintf(postHeaders+"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n", httpMaxBodyBytes)
	for range httpBufferBytes / httpMaxBodyBytes {
		s.sendRaw(head).expectStatus(100) // the body is never sent
	}
	api.post("1", `{"content": "small requests need no shared buffer"}`).expectContains(201)

	// A large request is rejected only until the stalled requests' grace period ends.
	waitUntil(t, "a stalled client to lose its buffer", func() bool {
		socket := s.sendRaw(head)
		defer socket.conn.Close()
		return socket.readResponse().StatusCode == 100
	})
	if cut := api.get("/metrics").getMetric("tlcache_http_connections_cut_total"); cut != 1 {
		t.Errorf("%v connections were closed for one request, expected 1", cut)
	}
}

func TestHTTPRejectsRequestsOverLimit(t *testing.T) {
	t.Parallel()
	s := startSmallHTTPServer(t)
	api := s.newHTTPClient()
	stall := s.daemon.Begin()
	stall.Write()
	defer stall.Release()

	const running = httpBufferBytes / tweets.MaxTextBytes
	statuses := make(chan string, httpMaxRequests+1)
	for range httpMaxRequests + 1 {
		socket := s.sendRaw(postHeaders + "Content-Length: 16\r\n\r\n" + makePaddedBody(16))
		go func() {
			line, _ := socket.responses.ReadString('\n') // after an error, line has no status
			statuses <- line
		}()
	}
	expect := func(n int, status string) {
		t.Helper()
		for range n {
			if line := <-statuses; !strings.Contains(line, status) {
				t.Fatalf("got %q, expected status %s", line, status)
			}
		}
	}
	expect(httpMaxRequests+1-running, "503")
	api.get("/healthz").expectContains(200)
	api.get("/readyz").expectContains(503)
	stall.Release()
	expect(running, "201")
	api.get("/readyz").expectContains(200)
	s.expectInfo("tweets", running)
}

func TestHTTPStopsBeingReadyAndThenDrains(t *testing.T) {
	t.Parallel()
	s := startServer(t, withHTTP)
	api := s.newHTTPClient()
	s.sendRaw("")
	inFlight := s.sendRaw(postHeaders + "Expect: 100-continue\r\nContent-Length: 16\r\n\r\n")
	inFlight.expectStatus(100)

	closed := make(chan error, 1)
	go func() { closed <- s.daemon.Close() }()
	waitUntil(t, "/readyz to fail", func() bool { return !api.isOK("/readyz") })
	inFlight.sendText(makePaddedBody(16))
	inFlight.expectStatus(201)
	s.requireNoError("close", <-closed)
	s.restart()
	s.expectInfo("tweets", 1)
}
