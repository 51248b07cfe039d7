package server

import (
	"fmt"
	"sync/atomic"
	"time"
)

// exemptBytes is the buffer memory per connection that is not charged to the budget,
// so that ordinary clients are served even when it is exhausted.
const exemptBytes = 64 << 10

// budget is the buffer memory that all connections share.
type budget struct {
	limit int64
	used  atomic.Int64
}

// add adds delta, which may be negative, to b.used. It returns false and changes
// nothing if the result would exceed b.limit.
func (b *budget) add(delta int64) bool {
	for {
		used := b.used.Load()
		if used+delta > b.limit {
			return false
		}
		if b.used.CompareAndSwap(used, used+delta) {
			return true
		}
	}
}

// budgetError reports that the budget is exhausted. Its value is the limit in
// bytes.
type budgetError int64

func (e budgetError) Error() string {
	return fmt.Sprintf("client buffer limit reached: connections share %d bytes; "+
		"send smaller requests, or read replies sooner", int64(e))
}

// chargeBudget updates the connection's charge to match its buffers plus the extra
// bytes that it is about to allocate. If the budget is exhausted, it evicts
// stalled connections and retries for up to evictionTimeout.
func (c *Conn) chargeBudget(extra int) error {
	err := c.tryChargeBudget(extra)
	if err == nil || !c.server.evictFor(c, c.chargeableBytes(extra)-c.chargedBytes) {
		return err
	}
	for start := time.Now(); err != nil && time.Since(start) < evictionTimeout; err = c.tryChargeBudget(extra) {
		time.Sleep(time.Millisecond)
	}
	return err
}

// tryChargeBudget is chargeBudget without eviction or waiting.
func (c *Conn) tryChargeBudget(extra int) error {
	chargeable := c.chargeableBytes(extra)
	if chargeable != c.chargedBytes && !c.server.budget.add(chargeable-c.chargedBytes) {
		return budgetError(c.server.budget.limit)
	}
	c.chargedBytes = chargeable
	if held := c.heldBytes() + int64(extra); held != c.lastHeldBytes.Load() {
		c.lastHeldBytes.Store(held)
	}
	return nil
}

// ChargeReply charges the replies that Execute has appended so far to the budget,
// and returns an error if they exceed it. Without it, many large replies could be
// built concurrently before any was charged. Call it from Execute; it never waits.
func (c *Conn) ChargeReply() error {
	if c.chargeableBytes(0) <= c.chargedBytes {
		return nil
	}
	err := c.tryChargeBudget(0)
	if err != nil {
		c.server.evictFor(c, c.server.budget.limit/2) // so that the client's retry can succeed
	}
	return err
}

func (c *Conn) chargeableBytes(extra int) int64 {
	return max(0, c.heldBytes()+int64(extra)-exemptBytes)
}

func (b *buffers) heldBytes() int64 {
	held := len(b.out.Buf) + b.spool.heldBytes()
	if b.in != nil {
		held += cap(b.in.buf) + b.in.parser.HeldBytes()
	}
	return int64(held)
}
