package archive

import (
	"context"
	"sync"
	"time"
)

// A Claim is the connection of the keyspace's owner. It is valid until its first error.
type Claim struct {
	*Conn

	// These belong to CheckCluster. candidate becomes the sync point once it is
	// syncDelay old.
	synced      syncPoint
	candidate   observation
	alterFailed bool

	mu           sync.Mutex // held while the head is written
	head         Head
	lastRevision int64 // of the last attempted write
}

// Claim marks the keyspace as running at the current schema version, and fences its
// former writer. h is the result of ReadHead; the caller has checked that it owns h.
func (c *Conn) Claim(ctx context.Context, h Head) (*Claim, error) {
	claim := &Claim{Conn: c, head: h}
	if err := claim.loadSyncPoint(ctx); err != nil {
		return nil, err
	}
	if err := claim.UpdateHead(ctx, func(h *Head) { h.version, h.Running = schemaVersion, true }); err != nil {
		return nil, err
	}
	return claim, nil
}

// Head returns the head as last written.
func (c *Claim) Head() Head {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.head
}

// UpdateHead applies edit to the head. It returns ErrHeadChanged if another writer has
// changed the head.
func (c *Claim) UpdateHead(ctx context.Context, edit func(*Head)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	h := c.head
	edit(&h)
	// Revisions are also timestamps. The clock keeps them above existing tombstones
	// even if Cassandra has lost the latest revisions of the head.
	c.lastRevision = max(h.Revision+1, time.Now().UnixMicro())
	h, err := c.swapHead(ctx, h, c.lastRevision)
	if err == nil {
		c.head = h
	}
	return err
}

// Release clears Head.Running, so that the next owner need not wait for a heartbeat. No
// other call may be in progress.
func (c *Claim) Release(ctx context.Context) error {
	// The write of lastRevision may have been canceled before it was applied.
	_, err := c.execIf(ctx, "UPDATE archive SET running = false, revision = ? WHERE name = 'head' IF owner = ? AND revision <= ?",
		c.lastRevision+1, c.Owner, c.lastRevision)
	return err
}
