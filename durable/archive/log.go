package archive

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
)

// WriteLog stores data, which starts at log position start, in the log stream.
func (c *Conn) WriteLog(ctx context.Context, start uint64, data []byte) error {
	_, err := (&streamWriter{ctx, c, logStream, start, start + 1}).Write(data)
	return err
}

// CopyLog writes the log stream between positions from and to, to w.
func (c *Conn) CopyLog(ctx context.Context, w io.Writer, from, to uint64) error {
	return c.copyStream(ctx, w, logStream, from, to)
}

// WritePending stores a log segment in a new pending stream, and returns the value for
// Head.PendingID.
func (c *Claim) WritePending(ctx context.Context, data []byte) (id int64, err error) {
	id = rand.Int64()
	_, err = (&streamWriter{ctx, c.Conn, pendingStream(id), 0, uint64(c.Head().Revision)}).Write(data)
	return id, err
}

// ReadPending returns the log between h.Settled and h.Committed.
func (c *Conn) ReadPending(ctx context.Context, h Head) ([]byte, error) {
	var data bytes.Buffer
	err := c.copyStream(ctx, &data, pendingStream(h.PendingID), 0, h.Committed-h.Settled)
	return data.Bytes(), err
}

// DropPending deletes all pending segments written so far. Their timestamps are head
// revisions, because an uncommitted segment has no log position.
func (c *Claim) DropPending(ctx context.Context) error {
	return c.dropBucket(ctx, pendingStream(0).name, 0, uint64(c.Head().Revision-1))
}
