package archive

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"tlcache/durable/backup"
	"tlcache/durable/store"
)

// WriteBase stores view in a new base stream, passing each value through transform.
func (c *Conn) WriteBase(ctx context.Context, view *store.View, transform func(key, value []byte) []byte) (Base, error) {
	return writeBackup(&streamWriter{ctx, c, baseStream(rand.Int64()), 0, view.Position}, view, transform)
}

// WriteUpload stores view unchanged in a new upload stream.
func (c *Claim) WriteUpload(ctx context.Context, view *store.View) (Base, error) {
	chunks := &streamWriter{ctx, c.Conn, uploadStream(rand.Int64()), 0, uint64(c.Head().Revision)}
	return writeBackup(chunks, view, func(_, value []byte) []byte { return value })
}

// writeBackup writes the rows of view to chunks, passing each value through transform.
func writeBackup(chunks *streamWriter, view *store.View, transform func(key, value []byte) []byte) (Base, error) {
	out, err := backup.NewWriter(chunks, backup.Header{Position: view.Position, CreatedAt: time.Now()})
	if err != nil {
		return Base{}, err
	}
	if err = view.ScanRows(func(key, value []byte) error { return out.Add(key, transform(key, value)) }); err == nil {
		err = out.Close()
	}
	return Base{chunks.stream.id, view.Position, chunks.offset}, err
}

// LoadBase replaces the contents of target with h.Base.
func (c *Conn) LoadBase(ctx context.Context, h Head, target *store.Store) error {
	source := baseStream(h.Base.ID)
	if h.Uploading {
		source = uploadStream(h.Base.ID)
	}
	err := target.Commit(ctx, store.Checkpoint{EraseFirst: true, Rows: slices.Values([]store.Row{})})
	if err == nil && h.Base.Bytes > 0 {
		chunks, sink := io.Pipe()
		defer chunks.Close()
		go func() { sink.CloseWithError(c.copyStream(ctx, sink, source, 0, h.Base.Bytes)) }()
		var reader *backup.Reader
		if reader, err = backup.NewReader(chunks); err == nil {
			err = reader.Load(ctx, target)
		}
	}
	if err != nil {
		return fmt.Errorf("load the base: %w", err)
	}
	return nil
}

// DropBeforeBase deletes earlier bases, and the log before the current base.
func (c *Claim) DropBeforeBase(ctx context.Context) error {
	position := c.Head().Base.Position
	var name string
	var bucket uint64
	return c.scan(ctx, chunksTable.selectPartitions(), []any{&name, &bucket}, func() error {
		if name == baseStream(0).name || name == logStream.name && bucket < position/logStream.bucketBytes {
			return c.dropBucket(ctx, name, bucket, position-1)
		}
		return nil
	})
}

// DropUploads deletes every upload stream except the one that the head refers to.
// Like pending segments, upload streams use the head's revision as their timestamp.
func (c *Claim) DropUploads(ctx context.Context) error {
	h := c.Head()
	var name string
	var bucket uint64
	return c.scan(ctx, chunksTable.selectPartitions(), []any{&name, &bucket}, func() error {
		if name != uploadStream(0).name {
			return nil
		}
		if !h.Uploading {
			return c.dropBucket(ctx, name, bucket, uint64(h.Revision-1))
		}
		for _, others := range []string{"id < ?", "id > ?"} {
			cql := "DELETE FROM archive_chunks USING TIMESTAMP ? WHERE stream = ? AND bucket = ? AND " + others
			if err := c.exec(ctx, cql, h.Revision-1, name, bucket, h.Base.ID); err != nil {
				return fmt.Errorf("delete from the %s stream: %w", name, err)
			}
		}
		return nil
	})
}
