package server

import (
	"cmp"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"
)

const (
	spoolChunkBytes = 16 << 10

	// stallDelay is how long a write may block before input is spooled.
	stallDelay = 5 * time.Millisecond
	// fullSpoolTimeout is how long a write may stay blocked once the spool is
	// full. It distinguishes a slow reader, which only needs backpressure, from a
	// client that does not read until it has written all its requests.
	fullSpoolTimeout = 500 * time.Millisecond

	// A drain reads drainRounds times, because a concurrent interrupt may end one
	// round early. maxDrainBytes is larger than a socket buffer.
	drainRounds      = 3
	drainReadTimeout = 10 * time.Millisecond
	maxDrainBytes    = 32 << 20
)

// spool buffers input that was read while it could not be processed.
type spool struct {
	chunks net.Buffers
	end    error // returned after the chunks; nil if more input may follow
}

func (s *spool) hasPending() bool { return len(s.chunks) > 0 || s.end != nil }
func (s *spool) heldBytes() int   { return len(s.chunks) * spoolChunkBytes }

// isUnauthenticated reports whether the client has yet to authenticate, which limits its
// spool to exemptBytes.
func (c *Conn) isUnauthenticated() bool { return c.requestBytes > 0 }

// unspoolInput moves the oldest spooled bytes to the input.
func (c *Conn) unspoolInput() error {
	if len(c.spool.chunks) == 0 {
		return c.spool.end
	}
	free, err := c.reserveInput()
	if err != nil {
		return err
	}
	n, _ := c.spool.chunks.Read(free) // the only error is io.EOF, when the chunks are consumed
	c.in.extend(n)
	if len(c.spool.chunks) == 0 {
		c.spool.chunks = nil
	}
	return nil
}

// readIntoSpool reads once into the spool, or discards input if spool.end is set.
func (c *Conn) readIntoSpool() error {
	s := &c.spool
	last := len(s.chunks) - 1
	extra := cap(c.out.Buf) - len(c.out.Buf)
	needsChunk := s.end == nil && (last < 0 || len(s.chunks[last]) == cap(s.chunks[last]))
	if needsChunk {
		if limit := c.server.budget.limit; int64(s.heldBytes()) > limit/2 || c.isUnauthenticated() && s.heldBytes() >= exemptBytes {
			return budgetError(limit)
		}
		extra += spoolChunkBytes
	}
	if err := c.tryChargeBudget(extra); err != nil {
		return err
	}
	if s.end != nil {
		_, err := discardInput(c.netConn)
		return err
	}
	if needsChunk {
		s.chunks = append(s.chunks, make([]byte, 0, spoolChunkBytes))
		last++
	}
	chunk := s.chunks[last]
	n, err := c.netConn.Read(chunk[len(chunk):cap(chunk)])
	s.chunks[last] = chunk[:len(chunk)+n]
	c.bytesIn.Add(int64(n))
	return err
}

// spoolReceivedInput spools what the client has sent so far and sets spool.end to
// io.EOF.
func (c *Conn) spoolReceivedInput() {
	c.woken.Store(true) // prevents Wake from interrupting the reads
	for range drainRounds {
		err := c.netConn.SetReadDeadline(time.Now().Add(drainReadTimeout))
		for err == nil && c.spool.heldBytes() < maxDrainBytes {
			err = c.readIntoSpool()
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
	}
	c.spool.end = io.EOF
}

// spooler runs a second goroutine that reads while a write is stalled. Many
// clients write a whole pipeline before reading any reply; without the spooler,
// client and server would deadlock, both blocked in a write.
type spooler struct {
	timer   *time.Timer
	written atomic.Bool
	done    chan struct{}
}

// write is the blocking write. It spools input if it blocks for stallDelay.
func (c *Conn) write(b []byte) (int, error) {
	s := &c.spooler
	s.written.Store(false)
	if s.timer == nil {
		s.done = make(chan struct{})
		s.timer = time.AfterFunc(stallDelay, func() {
			c.spoolUntilWritten()
			s.done <- struct{}{}
		})
	} else {
		s.timer.Reset(stallDelay)
	}
	n, err := c.netConn.Write(b)
	if !s.timer.Stop() {
		s.written.Store(true)
		c.interrupt()
		<-s.done
	}
	if rejection := c.spool.end; err != nil && errors.As(rejection, new(budgetError)) {
		err = rejection
		c.netConn.Close() // nothing may be sent after a partial reply
	}
	return n, err
}

func (c *Conn) spoolUntilWritten() {
	for remaining := fullSpoolTimeout; !c.spooler.written.Load(); {
		err := c.ignoreInterrupt(c.readIntoSpool())
		switch {
		case err == nil:
		case !errors.As(err, new(budgetError)):
			c.spool.end = cmp.Or(c.spool.end, err)
			return
		case remaining > 0:
			if budget := &c.server.budget; remaining == fullSpoolTimeout && !c.isUnauthenticated() && budget.used.Load()+exemptBytes > budget.limit {
				c.server.evictFor(c, budget.limit/2)
			}
			time.Sleep(stallDelay)
			remaining -= stallDelay
		default:
			c.discardSpool(err)
			return
		}
	}
}

// discardSpool discards the spool and all further input, so that the client can
// finish writing and then read the error reason.
func (c *Conn) discardSpool(reason error) {
	c.spool = spool{end: reason}
	_ = c.tryChargeBudget(0) // releases the spool's charge; reason is reported either way
	_ = c.netConn.SetWriteDeadline(time.Now().Add(closeTimeout))
	for !c.spooler.written.Load() {
		if _, err := discardInput(c.netConn); c.ignoreInterrupt(err) != nil {
			return
		}
	}
}
