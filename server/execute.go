package server

import (
	"errors"
	"fmt"
	"net"

	"tlcache/protocol"
)

// errWouldBlock is returned by a non-blocking write when the socket buffer is full.
var errWouldBlock = errors.New("write would block")

// processInput executes every complete request in the input and any pending
// wake-up, and sends the replies with write. Its progress is stored in c, so after
// errWouldBlock it can be called again with a blocking write.
func (c *Conn) processInput(write func([]byte) (int, error)) error {
	// Wake-ups and batches alternate, so that neither can starve the other.
	for justWoke := false; ; {
		if c.closed.Load() {
			return net.ErrClosed
		}
		if err := c.flush(write); err != nil {
			return err
		}
		if c.closeErr != nil {
			return c.closeErr
		}
		if justWoke = !justWoke && c.woken.Load(); justWoke {
			c.woken.Store(false)
			_, c.closeErr = c.callSession(nil)
		} else {
			if err := c.parseBatch(); err != nil {
				return err
			}
			if len(c.batch) == 0 {
				return c.releaseBuffers()
			}
			c.executeBatch()
		}
		// A smaller reply is charged to the budget only if its write blocks.
		if len(c.out.Buf) > maxRetainedReplyBytes {
			if err := c.chargeBudget(0); err != nil {
				return fmt.Errorf("requests ran, but their replies were dropped: %w", err)
			}
		}
	}
}

// parseBatch parses the next batch of requests if c.batch is empty.
func (c *Conn) parseBatch() error {
	if len(c.batch) > 0 || c.in == nil {
		return nil
	}
	c.in.parser.RequestLimitBytes = c.requestBytes
	batch, n, err := c.in.parser.Parse(c.in.unparsed())
	c.batch, c.in.parsed = batch, c.in.parsed+n
	if err != nil || len(batch) == 0 {
		return err
	}
	return c.chargeBudget(0)
}

func (c *Conn) executeBatch() {
	done, err := c.callSession(c.batch)
	if err == nil && done == 0 && len(c.out.Buf) == 0 {
		err = errors.New("session made no progress")
	}
	c.batch, c.closeErr = c.batch[done:], err
}

func (c *Conn) callSession(requests []protocol.Request) (done int, err error) {
	c.idleSweeps.Store(executing)
	done, err = c.session.Execute(c.ctx, requests, c.acquireOutput())
	c.idleSweeps.Store(0)
	return done, err
}

func (c *Conn) flush(write func([]byte) (int, error)) error {
	for c.sentBytes < len(c.out.Buf) {
		n, err := write(c.out.Buf[c.sentBytes:])
		c.sentBytes += n
		c.bytesOut.Add(int64(n))
		if err != nil {
			return err
		}
	}
	c.resetOutput()
	return nil
}
