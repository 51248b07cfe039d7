package archive

import (
	"context"
	"errors"
	"fmt"
	"strings"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

// A Head describes the contents of the keyspace. It changes only by compare-and-set on
// Revision, which fences former writers and serves as the owner's heartbeat.
type Head struct {
	version  int // of the schema
	Owner    string
	Revision int64
	Running  bool // false after a clean stop

	Base Base
	// The plain tables and the log stream end at Settled. The pending segment covers Settled
	// to Committed.
	Settled, Committed uint64
	PendingID          int64
	// Uploading is set while an upload rewrites the plain tables. Base is then in
	// the upload stream, if IsRestorable.
	Uploading bool
	// TailStart and TailCRC identify the last append before Committed.
	TailStart uint64
	TailCRC   uint32
}

// A Base is a backup of the store. The zero base is the empty store.
type Base struct {
	ID              int64
	Position, Bytes uint64
}

const headColumns = "version, owner, revision, running, base_id, base_position, base_bytes, settled, committed, pending_id, uploading, tail_start, tail_crc"

func (h *Head) getFields() []any {
	return []any{
		&h.version, &h.Owner, &h.Revision, &h.Running, &h.Base.ID, &h.Base.Position, &h.Base.Bytes,
		&h.Settled, &h.Committed, &h.PendingID, &h.Uploading, &h.TailStart, &h.TailCRC,
	}
}

// IsRestorable is false until a keyspace's first upload is committed, and during
// any upload of schema version 1.
func (h *Head) IsRestorable() bool { return !h.Uploading || h.Base.Position == h.Committed }

// ErrHeadChanged means that a compare-and-set on the head has failed.
var ErrHeadChanged = errors.New("another server has changed the head")

// ReadHead returns the head. If there is none, it first creates one for c.Owner.
func (c *Conn) ReadHead(ctx context.Context) (h Head, err error) {
	read := c.session.Query("SELECT " + headColumns + " FROM archive WHERE name = 'head'").Consistency(c.serial)
	if err = read.ScanContext(ctx, h.getFields()...); errors.Is(err, gocql.ErrNotFound) {
		_, err = c.execIf(ctx, "INSERT INTO archive (name, version, owner, revision) VALUES ('head', ?, ?, 0) IF NOT EXISTS", schemaVersion, c.Owner)
		if err == nil {
			err = read.ScanContext(ctx, h.getFields()...)
		}
	}
	if err != nil {
		return Head{}, fmt.Errorf("read the head: %w", err)
	}
	return h, checkSchemaVersion(h.version)
}

// swapHead stores h with a new revision, if the stored revision is still
// h.Revision, and returns the new head.
func (c *Conn) swapHead(ctx context.Context, h Head, revision int64) (Head, error) {
	assignments := strings.ReplaceAll(headColumns, ",", " = ?,") + " = ?"
	expected := h.Revision
	h.Revision = revision
	applied, err := c.execIf(ctx, "UPDATE archive SET "+assignments+" WHERE name = 'head' IF revision = ?", append(h.getFields(), expected)...)
	switch {
	case err != nil:
		return Head{}, fmt.Errorf("write the head: %w", err)
	case !applied:
		return Head{}, ErrHeadChanged
	}
	return h, nil
}

// TakeOver makes Config.Owner the keyspace's owner. It returns ErrHeadChanged unless h is
// still the stored head.
func (c *Conn) TakeOver(ctx context.Context, h Head) error {
	h.Owner, h.Running = c.Owner, true
	_, err := c.swapHead(ctx, h, h.Revision+1)
	return err
}
