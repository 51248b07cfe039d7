package server

import (
	"cmp"
	"slices"
	"time"
)

// Buffer memory and connection slots are limited, so stalled clients could deny
// service to others. They are evicted, but only when the resource runs out.
const (
	sweepInterval = 250 * time.Millisecond
	// A connection is stalled once stalledSweeps sweeps have found it waiting for
	// its client to complete a request or to read replies.
	stalledSweeps = 4
	// executing is the value of Conn.idleSweeps while Execute is running.
	executing = -1
	// evictionTimeout is how long to wait for evicted connections to release their
	// buffers.
	evictionTimeout = 250 * time.Millisecond

	// authGracePeriod is how long a client has for the TLS handshake and
	// authentication before it can be evicted.
	authGracePeriod = time.Second
)

func (s *Server) runSweeps() {
	for tick := time.Tick(sweepInterval); ; {
		select {
		case <-tick:
			s.sweepStalled()
		case <-s.ctx.Done():
			return
		}
	}
}

// sweepStalled increments idleSweeps of each connection that holds buffers. It
// evicts stalled connections while their total buffer size, including their
// exemptBytes, exceeds the budget.
func (s *Server) sweepStalled() {
	s.mu.Lock()
	defer s.mu.Unlock()
	var stalledBytes int64
	for c := range s.conns {
		if age := c.idleSweeps.Load(); age != executing && age < stalledSweeps && c.lastHeldBytes.Load() > 0 {
			c.idleSweeps.CompareAndSwap(age, age+1)
		}
		if c.hasStalled() && !c.closed.Load() {
			stalledBytes += c.lastHeldBytes.Load()
		}
	}
	if excess := stalledBytes - s.budget.limit - exemptBytes; excess > 0 {
		s.evictStalledLocked(nil, excess, 0)
	}
}

func (c *Conn) hasStalled() bool { return c.idleSweeps.Load() >= stalledSweeps }

// evictFor evicts stalled connections other than c to free bytes of the budget. It
// reports whether any memory is about to be released.
func (s *Server) evictFor(c *Conn, bytes int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.evictStalledLocked(c, bytes, exemptBytes)
}

// evictStalledLocked closes stalled connections other than requester, largest
// first, until their buffers add up to bytes. The first exemptPerConn bytes of
// each connection are not counted.
func (s *Server) evictStalledLocked(requester *Conn, bytes, exemptPerConn int64) (found bool) {
	type holder struct {
		conn  *Conn
		bytes int64
	}
	var holders []holder
	for c := range s.conns {
		if held := c.lastHeldBytes.Load() - exemptPerConn; held > 0 && c != requester && c.hasStalled() {
			holders = append(holders, holder{c, held})
		}
	}
	slices.SortFunc(holders, func(a, b holder) int { return cmp.Compare(b.bytes, a.bytes) })
	before := s.stats.Evicted
	for _, h := range holders {
		if bytes > 0 {
			s.evictLocked(h.conn)
		}
		bytes -= h.bytes
	}
	if closed := s.stats.Evicted - before; closed > 0 {
		s.log.Warn("closed stalled connections with an incomplete request or unread replies",
			"count", closed, "largest", holders[0].conn.RemoteAddr(), "error", budgetError(s.budget.limit))
	}
	return len(holders) > 0
}

// evictUnauthenticatedLocked closes the oldest unauthenticated connection if it is older
// than authGracePeriod, and reports whether it did.
func (s *Server) evictUnauthenticatedLocked() bool {
	oldest := s.unauthenticated.Front()
	if oldest == nil {
		return false
	}
	c := oldest.Value.(*Conn)
	if time.Since(c.unauthenticatedSince) < authGracePeriod {
		return false
	}
	s.setUnauthenticatedLocked(c, false)
	s.evictLocked(c)
	return true
}

func (s *Server) evictLocked(c *Conn) {
	if !c.closed.Load() {
		s.stats.Evicted++
		c.Close()
	}
}

func (s *Server) setUnauthenticated(c *Conn, unauthenticated bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setUnauthenticatedLocked(c, unauthenticated)
}

func (s *Server) setUnauthenticatedLocked(c *Conn, unauthenticated bool) {
	switch {
	case unauthenticated && c.unauthenticatedElement == nil:
		c.unauthenticatedElement, c.unauthenticatedSince = s.unauthenticated.PushBack(c), time.Now()
	case !unauthenticated && c.unauthenticatedElement != nil:
		s.unauthenticated.Remove(c.unauthenticatedElement)
		c.unauthenticatedElement = nil
	}
}
