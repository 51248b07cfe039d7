package server

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestMaxConnections(t *testing.T) {
	runOnBothPaths(t, Config{MaxConnections: 2}, func(t *testing.T, h *harness) {
		first, second := h.dial(), h.dial()
		first.ping()
		second.ping()
		third := h.dial()
		third.send("PING\r\n")
		third.expectLast("-ERR max number of clients reached\r\n")

		first.Close()
		h.waitForConnected(1)
		fourth := h.dial()
		fourth.ping()
		expected := Stats{Connected: 2, Accepted: 3, Rejected: 1, BytesIn: 18, BytesOut: 21}
		h.waitUntil(fmt.Sprintf("%+v", expected), func() bool { return h.Stats() == expected })
		if conn := h.waitForSession(fourth).conn; conn.ID() != 3 || conn.LocalAddr().String() != h.addr {
			t.Errorf("connection %d to %s, expected 3 to %s", conn.ID(), conn.LocalAddr(), h.addr)
		}
	})
}

type failingListener struct {
	net.Listener
	failures int
}

func (l *failingListener) Accept() (net.Conn, error) {
	if l.failures > 0 {
		l.failures--
		return nil, syscall.EMFILE
	}
	return l.Listener.Accept()
}

func TestServeRetriesAcceptErrors(t *testing.T) {
	h := startServer(t, Config{}, func(l net.Listener) net.Listener { return &failingListener{l, 3} })
	h.dial().ping()
	h.expectLog("too many open files")
}

func TestServeOnAClosedListener(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	requireNoError(t, err)
	requireNoError(t, listener.Close())
	s := New(Config{})
	if err := s.Serve(listener); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Serve = %v, expected net.ErrClosed", err)
	}
	requireNoError(t, s.Shutdown(t.Context()))
	requireNoError(t, s.Serve(listener))
}

func TestShutdownRepliesToReceivedRequests(t *testing.T) {
	runOnBothPaths(t, Config{}, func(t *testing.T, h *harness) {
		idle, busy := h.dial(), h.dial()
		idle.ping()
		busy.send("WAIT\n")
		h.waitForExecuted(2)
		busy.send(strings.Repeat("PING\n", 5000) + "PI") // stays in the kernel

		done := h.startShutdown()
		busy.expectLast("+cancelled\r\n" + strings.Repeat("+PONG\r\n", 5000))
		requireNoError(t, <-done) // though idle never closes its end
		idle.expectLast("")
	})
}

// The replies are still in the server's send buffer when the session ends, so a
// reset triggered by the late requests would discard them.
func TestShutdownLosesNoReplyToAReset(t *testing.T) {
	const size = 512 << 10
	runOnBothPaths(t, Config{}, func(t *testing.T, h *harness) {
		c := h.dial()
		c.send("WAIT\n" + fmt.Sprintln("ZEROS", size))
		h.waitForExecuted(1)
		done := h.startShutdown()
		c.expect("+cancelled\r\n")
		for range size / 8192 {
			_, _ = io.WriteString(c, "\n") // once all replies have arrived, a pause lets the server close
			_, err := c.replies.Discard(8192)
			requireNoError(t, err)
			time.Sleep(2 * time.Millisecond)
		}
		c.expectLast(encodeBulk(makeZeros(size))[size:])
		requireNoError(t, <-done)
	})
}

func TestShutdownClosesContinuouslyWritingClient(t *testing.T) {
	runOnBothPaths(t, Config{BufferBytes: testBudget}, func(t *testing.T, h *harness) {
		c := h.dial()
		stopped := make(chan struct{})
		go func() {
			defer close(stopped)
			for err := error(nil); err == nil; {
				_, err = io.WriteString(c, strings.Repeat("PING\n", 100))
			}
		}()
		h.waitForExecuted(1)
		done := h.startShutdown()
		if got := c.readToEOF(); got != strings.Repeat("+PONG\r\n", int(h.executed.Load())) {
			t.Errorf("ran %d requests and sent %d bytes", h.executed.Load(), len(got))
		}
		requireNoError(t, <-done)
		<-stopped
	})
}

func TestShutdownIsForcedWhenItsContextEnds(t *testing.T) {
	runOnBothPaths(t, Config{}, func(t *testing.T, h *harness) {
		h.dialStalledClient()
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if err := h.Shutdown(ctx); !errors.Is(err, context.Canceled) || h.closed.Load() != 1 {
			t.Errorf("Shutdown = %v with %d sessions closed", err, h.closed.Load())
		}
	})
}

func TestTLS(t *testing.T) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	requireNoError(t, err)
	template := &x509.Certificate{DNSNames: []string{"localhost"}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	requireNoError(t, err)
	certificate, err := x509.ParseCertificate(der)
	requireNoError(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(certificate)

	h := startServer(t, Config{}, func(l net.Listener) net.Listener {
		return tls.NewListener(l, &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}})
	})
	c := h.dial()
	tlsConn := tls.Client(c.TCPConn, &tls.Config{RootCAs: roots, ServerName: "localhost"})
	c.replies.Reset(tlsConn)
	requests, replies := getLargePipeline()
	_, err = io.WriteString(tlsConn, requests)
	requireNoError(t, err)
	c.expect(replies)

	s := h.waitForSession(c)
	s.published.Add(1)
	s.conn.Wake()
	c.expect(":1\r\n")
	_, err = io.WriteString(tlsConn, "QUIT\n")
	requireNoError(t, err)
	c.expectLast("+OK\r\n")
}
