// Package server accepts RESP connections and performs their I/O. It has no
// command logic: it passes each connection's requests to a [Session] in batches.
//
// Each connection has one goroutine that reads, executes and writes in turn, and
// holds pooled buffers only while it has work.
package server

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v7"

	"tlcache/internal/util/process"
	"tlcache/protocol"
)

// A Session executes the requests of one connection. Its methods are called only
// from that connection's goroutine.
type Session interface {
	// Execute runs a prefix of requests, appends the replies to out, and returns
	// the prefix's length once the replies may be sent. It should stop when
	// out.Buf exceeds FlushBytes, and must run a request or append a reply. The
	// server sends out and calls again with the remaining requests; after an error
	// it sends out and closes the connection. After [Conn.Wake] it is called with
	// no requests.
	//
	// requests and out.Buf are valid only during the call; out.RESP3 persists. ctx
	// is canceled when the connection is closed or the server starts to drain.
	// Requests still arrive during a drain, so ctx should cancel only unbounded
	// waits.
	Execute(ctx context.Context, requests []protocol.Request, out *protocol.Writer) (done int, err error)

	// Close is called once, after the last Execute.
	Close()
}

// ErrQuit is returned by a Session to close its connection without logging.
var ErrQuit = errors.New("client quit")

// Defaults for the fields of Config that are left zero.
const (
	DefaultMaxConnections = 10_000
	DefaultBufferBytes    = 512 << 20
)

const (
	// At most maxConnections/10 connections, or minRejectionSlots if that is more, are
	// in rejectConnection at once.
	minRejectionSlots = 16
	// reservedDescriptors are kept for rejected connections, files and other
	// listeners.
	reservedDescriptors = 4000

	minAcceptDelay = 5 * time.Millisecond
	maxAcceptDelay = 250 * time.Millisecond
)

// ConnectionLimit returns DefaultMaxConnections, or fewer if the process has too
// few file descriptors, or if the connections' unbudgeted buffers (exemptBytes each)
// would exceed memoryBytes.
func ConnectionLimit(memoryBytes int64) int {
	descriptors := process.MaxDescriptors()
	descriptors -= min(descriptors/2, reservedDescriptors)
	return int(min(DefaultMaxConnections, int64(descriptors), memoryBytes/exemptBytes))
}

// Config configures a Server. Only Open is required.
type Config struct {
	// Open starts the session of a new connection, on its goroutine.
	Open func(*Conn) Session
	// MaxConnections is the maximum number of concurrent connections.
	MaxConnections int
	// BufferBytes limits the total request and reply buffers of all connections,
	// beyond 64 KiB each. One connection may use half of it for requests that it
	// sends while not reading its replies. When it is exhausted, connections that
	// have held buffers for a second without executing a request are closed.
	BufferBytes int64
	Log         *slog.Logger
}

// Stats is a snapshot of a Server's counters.
type Stats struct {
	Connected     int64 // currently open
	Accepted      int64 // cumulative, excluding Rejected
	Rejected      int64 // because MaxConnections was reached
	Evicted       int64 // closed to free buffer memory or a connection slot
	BytesIn       int64
	BytesOut      int64
	BufferedBytes int64 // currently charged against BufferBytes
}

// A Server serves any number of listeners.
type Server struct {
	open           func(*Conn) Session
	maxConnections int
	log            *slog.Logger
	budget         budget

	ctx            context.Context // canceled when draining starts
	cancel         context.CancelFunc
	draining       atomic.Bool // set under mu
	running        sync.WaitGroup
	rejectionSlots chan struct{}
	sweepOnce      sync.Once

	mu              sync.Mutex
	conns           map[*Conn]struct{}
	unauthenticated list.List // conns awaiting a TLS handshake or authentication, oldest first
	stats           Stats     // BytesIn and BytesOut cover only closed connections
}

// New returns a Server that is ready to [Server.Serve].
func New(config Config) *Server {
	ctx, cancel := context.WithCancel(context.Background())
	maxConnections := cmp.Or(config.MaxConnections, DefaultMaxConnections)
	return &Server{
		open:           config.Open,
		maxConnections: maxConnections,
		log:            cmp.Or(config.Log, slog.Default()),
		budget:         budget{limit: cmp.Or(config.BufferBytes, DefaultBufferBytes)},
		ctx:            ctx,
		cancel:         cancel,
		rejectionSlots: make(chan struct{}, max(maxConnections/10, minRejectionSlots)),
		conns:          make(map[*Conn]struct{}),
	}
}

// Serve accepts connections from listener, which it closes before returning. It
// returns nil after [Server.Shutdown], or an error if something else closes
// listener. Other failures, such as running out of descriptors, are retried.
func (s *Server) Serve(listener net.Listener) error {
	s.mu.Lock()
	if s.draining.Load() {
		s.mu.Unlock()
		listener.Close()
		return nil
	}
	s.running.Add(1)
	s.sweepOnce.Do(func() { s.running.Go(s.runSweeps) })
	s.mu.Unlock()
	defer s.running.Done()
	defer listener.Close()
	defer context.AfterFunc(s.ctx, func() { listener.Close() })()

	retry := backoff.ExponentialBackOff{InitialInterval: minAcceptDelay, MaxInterval: maxAcceptDelay, Multiplier: 2}
	for {
		netConn, err := listener.Accept()
		switch {
		case err == nil:
			retry.Reset()
			s.startConn(netConn)
		case s.draining.Load():
			return nil
		case errors.Is(err, net.ErrClosed):
			return fmt.Errorf("serve %s: %w", listener.Addr(), err)
		default:
			delay := retry.NextBackOff()
			if delay == minAcceptDelay {
				s.log.Warn("cannot accept connections; retrying", "error", err)
			}
			time.Sleep(delay)
		}
	}
}

func (s *Server) startConn(netConn net.Conn) {
	c, rejection := s.registerConn(netConn)
	if c != nil {
		s.running.Go(func() {
			defer s.unregisterConn(c)
			c.run()
		})
		return
	}
	s.rejectionSlots <- struct{}{}
	s.running.Go(func() {
		rejectConnection(netConn, rejection)
		<-s.rejectionSlots
	})
}

// registerConn adds a Conn for netConn, or returns the error reply to send.
func (s *Server) registerConn(netConn net.Conn) (c *Conn, rejection string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.draining.Load() {
		return nil, "ERR the server is shutting down"
	}
	if len(s.conns) >= s.maxConnections && !s.evictUnauthenticatedLocked() {
		s.stats.Rejected++
		return nil, "ERR max number of clients reached"
	}
	s.stats.Accepted++
	c = &Conn{server: s, id: uint64(s.stats.Accepted), netConn: netConn}
	c.ctx, c.cancel = context.WithCancel(s.ctx)
	s.conns[c] = struct{}{}
	return c, ""
}

func (s *Server) unregisterConn(c *Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
	s.setUnauthenticatedLocked(c, false)
	s.stats.addTraffic(c)
}

// Shutdown stops accepting connections, replies to the requests already received
// and closes every connection. If ctx is done first, it closes the remaining
// connections immediately and returns ctx.Err(). In both cases it waits until
// every Session is closed.
func (s *Server) Shutdown(ctx context.Context) error {
	s.mu.Lock()
	s.draining.Store(true)
	s.mu.Unlock()
	s.cancel()
	s.forEachConn((*Conn).interrupt)

	stopForcedClose := context.AfterFunc(ctx, func() { s.forEachConn((*Conn).Close) })
	s.running.Wait()
	if !stopForcedClose() {
		return ctx.Err()
	}
	return nil
}

func (s *Server) forEachConn(visit func(*Conn)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		visit(c)
	}
}

// Stats returns the current counters. It sums the traffic of every connection, so
// that requests do not contend on a shared counter.
func (s *Server) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.stats
	stats.Connected = int64(len(s.conns))
	stats.BufferedBytes = s.budget.used.Load()
	for c := range s.conns {
		stats.addTraffic(c)
	}
	return stats
}

func (s *Stats) addTraffic(c *Conn) {
	s.BytesIn += c.bytesIn.Load()
	s.BytesOut += c.bytesOut.Load()
}
