package archive

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/s2"
)

// A stream is a byte sequence stored as compressed chunks in archive_chunks. Streams
// with the same name share partitions, so one partition tombstone deletes all older
// ones, including abandoned streams that the head does not refer to.
type stream struct {
	name string
	id   int64
	// bucketBytes is the range of offsets in one partition.
	bucketBytes uint64
}

const (
	chunkBytes  = 256 << 10
	bucketBytes = 4 << 20
)

// logStream's offsets are positions in the log.
var logStream = stream{"log", 0, bucketBytes}

func baseStream(id int64) stream    { return stream{"base", id, bucketBytes} }
func uploadStream(id int64) stream  { return stream{"upload", id, bucketBytes} }
func pendingStream(id int64) stream { return stream{"pending", id, 1 << 62} }

// ErrChunkMissing means that a stream does not have all the requested bytes.
var ErrChunkMissing = errors.New("a chunk is missing")

// A streamWriter appends to a stream, with one timestamp for all chunks.
type streamWriter struct {
	ctx               context.Context
	conn              *Conn
	stream            stream
	offset, timestamp uint64
}

func (w *streamWriter) Write(data []byte) (written int, err error) {
	s := w.stream
	for written < len(data) {
		chunk := data[written:]
		chunk = chunk[:min(uint64(len(chunk)), chunkBytes, s.bucketBytes-w.offset%s.bucketBytes)]
		err := w.conn.exec(w.ctx, "INSERT INTO archive_chunks (stream, bucket, id, offset, data) VALUES (?, ?, ?, ?, ?) USING TIMESTAMP ?",
			s.name, w.offset/s.bucketBytes, s.id, w.offset, s2.Encode(nil, chunk), w.timestamp)
		if err != nil {
			return written, fmt.Errorf("write the %s stream at %d: %w", s.name, w.offset, err)
		}
		written += len(chunk)
		w.offset += uint64(len(chunk))
	}
	return written, nil
}

// copyStream writes the bytes of s between offsets from and to, to w. Chunks may
// overlap, and may extend beyond either offset.
func (c *Conn) copyStream(ctx context.Context, w io.Writer, s stream, from, to uint64) error {
	var offset uint64
	var compressed, chunk []byte
	for from < to {
		start := from
		query := c.session.Query("SELECT offset, data FROM archive_chunks WHERE stream = ? AND bucket = ? AND id = ? AND offset > ? AND offset < ?",
			s.name, from/s.bucketBytes, s.id, int64(from)-chunkBytes, to).PageSize(32)
		err := forEachRow(ctx, query, []any{&offset, &compressed}, func() (err error) {
			if offset > from {
				return ErrChunkMissing
			}
			if chunk, err = s2.Decode(chunk, compressed); err != nil {
				return err
			}
			if end := min(offset+uint64(len(chunk)), to); end > from {
				_, err = w.Write(chunk[from-offset : end-offset])
				from = end
			}
			return err
		})
		if err == nil && from == start {
			err = ErrChunkMissing
		}
		if err != nil {
			return fmt.Errorf("read the %s stream at %d: %w", s.name, from, err)
		}
	}
	return nil
}

// dropBucket deletes a partition's chunks up to and including timestamp.
func (c *Conn) dropBucket(ctx context.Context, name string, bucket, timestamp uint64) error {
	if err := c.exec(ctx, "DELETE FROM archive_chunks USING TIMESTAMP ? WHERE stream = ? AND bucket = ?", timestamp, name, bucket); err != nil {
		return fmt.Errorf("delete from the %s stream: %w", name, err)
	}
	return nil
}
