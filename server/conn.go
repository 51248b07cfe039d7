package server

import (
	"container/list"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"runtime/debug"
	"sync/atomic"
	"time"

	"tlcache/protocol"
)

const (
	// idleReadBytes is the read buffer size of an idle connection on the portable
	// path (Conn.socket is nil).
	idleReadBytes = 4 << 10
	// wakeReadTimeout is how long a portable read may delay a pending wake-up.
	wakeReadTimeout = 200 * time.Microsecond

	handshakeTimeout = 10 * time.Second
)

// A Conn is the client connection that a Session serves.
type Conn struct {
	server  *Server
	id      uint64
	netConn net.Conn
	ctx     context.Context
	cancel  context.CancelFunc

	woken, closed     atomic.Bool
	disconnectReason  atomic.Pointer[error]
	bytesIn, bytesOut atomic.Int64
	lastHeldBytes     atomic.Int64 // buffer bytes at the last tryChargeBudget
	idleSweeps        atomic.Int32 // sweeps since the last Execute, or the constant executing

	// Guarded by server.mu.
	unauthenticatedElement *list.Element // in server.unauthenticated, or nil
	unauthenticatedSince   time.Time

	// The remaining fields are owned by the connection's goroutine, and by the
	// spooler goroutine during a stalled write.
	session        Session
	socket         *socket // nil on the portable path, which uses only netConn
	idleReadBuffer []byte  // used only on the portable path
	requestBytes   int
	buffers
	spooler  spooler
	batch    []protocol.Request // parsed and not yet executed
	closeErr error              // closes the connection after out is sent
}

// ID returns the connection's id, which is unique within the Server and starts at
// 1.
func (c *Conn) ID() uint64 { return c.id }

// RemoteAddr returns the client's address.
func (c *Conn) RemoteAddr() net.Addr { return c.netConn.RemoteAddr() }

// LocalAddr returns the address that the client connected to.
func (c *Conn) LocalAddr() net.Addr { return c.netConn.LocalAddr() }

// LimitRequestBytes lowers the size limit of requests not yet parsed to bytes; 0
// restores the default. While a limit is set, the connection counts as
// unauthenticated and may be evicted for a new one. Call it from Open or Execute.
func (c *Conn) LimitRequestBytes(bytes int) {
	c.requestBytes = bytes
	c.server.setUnauthenticated(c, bytes > 0)
}

// Wake schedules a call of Execute with no requests, which starts after Wake was
// called. Several wake-ups may be coalesced into one call. Any goroutine may call
// Wake, and it never blocks.
func (c *Conn) Wake() {
	if !c.woken.Load() && !c.woken.Swap(true) {
		c.interrupt()
	}
}

// Close closes the connection immediately, dropping unsent replies. Any goroutine
// may call it, and it never blocks.
func (c *Conn) Close() {
	if !c.closed.Swap(true) {
		c.cancel()
		go c.netConn.Close() // blocks until reads and writes return
	}
}

// Disconnect is like Close, and makes the connection's goroutine log reason.
func (c *Conn) Disconnect(reason error) {
	c.disconnectReason.CompareAndSwap(nil, &reason)
	c.Close()
}

// interrupt makes the current or next read fail with a deadline error. The caller
// first sets the flag for its reason (woken, draining or written), and the reader
// checks the flags after clearing the deadline. In any interleaving, the reader
// sees the flag or its next read fails too.
func (c *Conn) interrupt() { _ = c.netConn.SetReadDeadline(time.Unix(0, 1)) }

// ignoreInterrupt returns the read error err, unless it is a deadline error. In
// that case it clears the deadline and returns nil.
func (c *Conn) ignoreInterrupt(err error) error {
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	_ = c.netConn.SetReadDeadline(time.Time{}) // the next read reports a closed connection
	return nil
}

// run serves the connection until it ends, then closes it.
func (c *Conn) run() {
	defer c.netConn.Close()
	defer c.cancel()
	if err := c.runHandshake(); err != nil {
		c.server.log.Debug("TLS handshake failed", "client", c.RemoteAddr(), "error", err)
		return
	}
	c.socket = newSocket(c.netConn)
	c.runSession()
	c.cancel()
	c.dropBuffers()
	c.woken.Store(true) // prevents late Wake calls from interrupting linger
	linger(c.netConn, c.socket)
}

// runHandshake runs the TLS handshake with handshakeTimeout. The implicit
// handshake in the first read would have no timeout.
func (c *Conn) runHandshake() error {
	tlsConn, ok := c.netConn.(*tls.Conn)
	if !ok {
		return nil
	}
	c.server.setUnauthenticated(c, true)
	defer c.server.setUnauthenticated(c, false)
	ctx, cancel := context.WithTimeout(c.ctx, handshakeTimeout)
	defer cancel()
	return tlsConn.HandshakeContext(ctx)
}

func (c *Conn) runSession() {
	defer c.recoverPanic()
	c.session = c.server.open(c)
	defer c.session.Close()
	defer c.recoverPanic() // so that a panic in Close cannot hide this one
	c.reportCloseReason(c.serve())
}

func (c *Conn) recoverPanic() {
	if cause := recover(); cause != nil {
		c.server.log.Error("panic while serving a connection",
			"client", c.RemoteAddr(), "panic", cause, "stack", string(debug.Stack()))
	}
}

// serve alternates between reading input and processing it.
func (c *Conn) serve() error {
	for {
		var err error
		switch {
		case c.spool.hasPending():
			err = c.unspoolInput()
		case c.server.draining.Load():
			c.spoolReceivedInput()
		case c.socket != nil:
			err = c.socket.serve(c)
		default:
			err = c.read()
		}
		if err == nil {
			err = c.processInput(c.write)
		}
		if err != nil {
			return err
		}
	}
}

// read blocks until input arrives or it is interrupted. It is the portable path.
func (c *Conn) read() error {
	if c.woken.Load() {
		// Without a new deadline, continuous wake-ups would interrupt every read.
		_ = c.netConn.SetReadDeadline(time.Now().Add(wakeReadTimeout))
	}
	if c.idleReadBuffer == nil {
		c.idleReadBuffer = make([]byte, idleReadBytes)
	}
	free, idle := c.idleReadBuffer, c.in == nil
	if !idle {
		var err error
		if free, err = c.reserveInput(); err != nil {
			return err
		}
	}
	n, err := c.netConn.Read(free)
	if n == 0 {
		return c.ignoreInterrupt(err)
	}
	if idle {
		copy(c.acquireInput().freeSpace(), free[:n])
	}
	c.in.extend(n)
	c.bytesIn.Add(int64(n))
	return nil // an error returned with data recurs on the next read
}

// reportCloseReason sends err to the client, logs it, or both, depending on its
// type. A client that quits or disconnects is not reported.
func (c *Conn) reportCloseReason(err error) {
	switch reason := c.disconnectReason.Load(); {
	case reason != nil:
		c.server.log.Warn("closing a connection", "client", c.RemoteAddr(), "error", *reason)
	case errors.Is(err, ErrQuit), errors.Is(err, context.Canceled):
	case errors.As(err, new(protocol.Error)):
		c.sendFinalError(err)
	case errors.As(err, new(budgetError)):
		c.server.log.Warn("closing a connection", "client", c.RemoteAddr(), "error", err)
		c.sendFinalError(err)
	case errors.Is(err, protocol.ErrHTTP), errors.Is(err, c.closeErr):
		c.server.log.Warn("closing a connection", "client", c.RemoteAddr(), "error", err)
	}
}

func (c *Conn) sendFinalError(err error) {
	c.dropBuffers()
	c.spool.end = err
	c.out.WriteError("ERR " + err.Error())
	_ = c.netConn.SetWriteDeadline(time.Now().Add(closeTimeout))
	_ = c.flush(c.write) // the connection is closing either way
}
