package httpapi

import (
	"container/list"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"tlcache/internal/service"
)

// freeBytes of each connection are exempt from connTable.maxBytes, so that ordinary requests
// never compete with huge ones.
const freeBytes = 16 << 10

// A connTable limits the number of connections and the bytes that they retain. At either limit it
// closes the connection that has been waiting longest for its client, so that idle and slow
// clients cannot lock out the others.
type connTable struct {
	maxCount int
	maxBytes int64
	// gracePeriod is how long a waiting connection may retain bytes that another one needs.
	gracePeriod  time.Duration
	evictedCount prometheus.Counter
	closed       sync.WaitGroup

	mu           sync.Mutex // guards the following fields
	open         map[net.Conn]*conn
	waiting      list.List // of the connections that wait for their clients, longest first
	runningCount int       // the other connections, except evicted ones
	bytes        int64
}

// A conn is one HTTP connection.
type conn struct {
	socket  net.Conn         // beneath any TLS, whose Close may block
	session *service.Session // nil until the first operation; used only by the connection's goroutine

	// connTable.mu guards the following fields.
	element      *list.Element // in waiting; nil while running, and after eviction
	waitingSince time.Time
	bytes        int64
	hasRequested bool
}

type connKey struct{}

func getConn(ctx context.Context) *conn { return ctx.Value(connKey{}).(*conn) }

// add is an [http.Server.ConnContext].
func (t *connTable) add(ctx context.Context, socket net.Conn) context.Context {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := &conn{socket: socket}
	if secure, ok := socket.(*tls.Conn); ok {
		c.socket = secure.NetConn()
	}
	t.closed.Add(1)
	t.open[socket] = c
	t.markWaitingLocked(c)
	if t.waiting.Len()+t.runningCount > t.maxCount {
		t.evictLocked(t.waiting.Front().Value.(*conn))
	}
	return context.WithValue(ctx, connKey{}, c)
}

// handleStateChange is an [http.Server.ConnState].
func (t *connTable) handleStateChange(socket net.Conn, state http.ConnState) {
	t.mu.Lock()
	c := t.open[socket]
	c.hasRequested = state != http.StateNew
	wasWaiting := t.releaseLocked(c)
	if state != http.StateClosed {
		if wasWaiting {
			t.markWaitingLocked(c)
		}
		t.mu.Unlock()
		return
	}
	delete(t.open, socket)
	t.mu.Unlock()
	if c.session != nil {
		c.session.Close()
	}
	t.closed.Done()
}

// startRunning protects c from eviction until finishRunning. A quarter of the connections
// stay evictable, so that a new connection always gets a response.
func (t *connTable) startRunning(c *conn) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if limit := t.maxCount * 3 / 4; t.runningCount >= limit || c.element == nil {
		return newBusyError("the limit of %d HTTP requests at once is reached", limit)
	}
	t.waiting.Remove(c.element)
	c.element = nil
	t.runningCount++
	return nil
}

func (t *connTable) finishRunning(c *conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.runningCount--
	t.markWaitingLocked(c)
}

// retainBytes charges c for n bytes, replacing its earlier charge, until its request ends.
func (t *connTable) retainBytes(c *conn, n int64) error {
	if n <= freeBytes {
		return nil
	}
	n = min(n, t.maxBytes)
	t.mu.Lock()
	defer t.mu.Unlock()
	fits := func() bool { return t.bytes-c.bytes+n <= t.maxBytes }
	for e := t.waiting.Front(); e != nil && !fits(); {
		other := e.Value.(*conn)
		if e = e.Next(); other != c && other.bytes > 0 && time.Since(other.waitingSince) >= t.gracePeriod {
			t.evictLocked(other)
		}
	}
	if !fits() {
		return newBusyError("large HTTP bodies and replies fill their limit of %d bytes", t.maxBytes)
	}
	t.bytes += n - c.bytes
	c.bytes = n
	return nil
}

// closeUnused closes the connections that have sent no request, for which a shutdown would
// otherwise wait.
func (t *connTable) closeUnused() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, c := range t.open {
		if !c.hasRequested {
			c.socket.Close()
		}
	}
}

func (t *connTable) count() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.waiting.Len() + t.runningCount
}

func (t *connTable) markWaitingLocked(c *conn) {
	c.element, c.waitingSince = t.waiting.PushBack(c), time.Now()
}

func (t *connTable) evictLocked(c *conn) {
	t.releaseLocked(c)
	c.socket.Close()
	t.evictedCount.Inc()
}

// releaseLocked releases c's bytes and removes it from waiting, and reports whether it was there.
func (t *connTable) releaseLocked(c *conn) bool {
	t.bytes -= c.bytes
	c.bytes = 0
	if c.element == nil {
		return false
	}
	t.waiting.Remove(c.element)
	c.element = nil
	return true
}
