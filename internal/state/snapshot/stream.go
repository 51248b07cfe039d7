package snapshot

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"tlcache/durable/backup"
	"tlcache/durable/store"
	"tlcache/internal/state/record"
)

const (
	// Each stream uses several megabytes of memory, and retains obsolete sstables on disk.
	maxStreams   = 2
	chunkBytes   = 256 << 10
	stallTimeout = 2 * time.Minute
)

// ErrBusy means that no more streams may be open.
var ErrBusy = fmt.Errorf("%d backups or exports are in progress, which is the limit", maxStreams)

// ErrStalled means that the client stopped reading a stream.
var ErrStalled = fmt.Errorf("the snapshot was released because it was not read for %v", stallTimeout)

// A Form is the encoding of a stream.
type Form uint8

const (
	// Backup is the rows, in the format of package backup.
	Backup Form = iota
	// Records is the records of Walk, each prefixed with its length as a big-endian uint32.
	Records
)

// Streams limits the open streams of one server. The zero value is ready to use.
type Streams struct{ openCount atomic.Int32 }

// A Stream is an encoded snapshot, produced at the rate at which it is read.
type Stream struct {
	Position uint64 // in the log

	chunks chan []byte
	cancel context.CancelFunc
	err    error // set before chunks is closed
}

// Open starts a stream of the view that openView returns. The stream closes the
// view at its end, on Close, or after stallTimeout without a read. The Records form
// is fastest if all source names, which it reads in random order, fit in cacheBytes.
func (streams *Streams) Open(openView func() (*store.View, error), form Form, now time.Time, cacheBytes int64) (*Stream, error) {
	if streams.openCount.Add(1) > maxStreams {
		streams.openCount.Add(-1)
		return nil, ErrBusy
	}
	view, err := openView()
	if err != nil {
		streams.openCount.Add(-1)
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	s := &Stream{Position: view.Position, chunks: make(chan []byte), cancel: cancel}
	go func() {
		defer close(s.chunks)
		defer streams.openCount.Add(-1)
		out := bufio.NewWriterSize(chunkWriter{ctx, s.chunks}, chunkBytes)
		if form == Records {
			s.err = writeRecords(ctx, out, &Snapshot{view: view, cacheBytes: cacheBytes}, now)
		} else {
			s.err = writeBackup(out, view, now)
		}
		if s.err == nil {
			s.err = out.Flush()
		}
		s.err = cmp.Or(s.err, view.Close())
	}()
	return s, nil
}

// Chunks returns the channel of the encoded data. After it is closed, check Err.
func (s *Stream) Chunks() <-chan []byte { return s.chunks }

// Err returns the error that ended the stream early, or nil.
func (s *Stream) Err() error { return s.err }

// Close stops the stream and waits until its view is closed.
func (s *Stream) Close() {
	s.cancel()
	for range s.chunks { //nolint:revive // drains
	}
}

type chunkWriter struct {
	ctx    context.Context
	chunks chan<- []byte
}

func (c chunkWriter) Write(data []byte) (n int, err error) {
	for chunk := range slices.Chunk(data, chunkBytes) {
		if err := c.ctx.Err(); err != nil {
			return n, err
		}
		select {
		case c.chunks <- bytes.Clone(chunk):
			n += len(chunk)
		case <-time.After(stallTimeout):
			return n, ErrStalled
		}
	}
	return n, nil
}

func writeBackup(w io.Writer, view *store.View, now time.Time) error {
	b, err := backup.NewWriter(w, backup.Header{Position: view.Position, CreatedAt: now})
	if err != nil {
		return err
	}
	if err := view.ScanRows(b.Add); err != nil {
		return err
	}
	return b.Close()
}

func writeRecords(ctx context.Context, w io.Writer, s *Snapshot, now time.Time) error {
	defer s.Close()
	var frame []byte
	return s.Walk(ctx, now.UnixMilli(), func(r *record.Record) error {
		frame = r.Append(append(frame[:0], 0, 0, 0, 0))
		binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
		_, err := w.Write(frame)
		return err
	})
}

// ReadRecords calls visit with each record of stream. A record is valid during the call.
func ReadRecords(stream io.Reader, visit func(*record.Record) error) error {
	var (
		length [4]byte
		frame  bytes.Buffer
		r      record.Record
	)
	for {
		if _, err := io.ReadFull(stream, length[:]); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		frame.Reset()
		if _, err := io.CopyN(&frame, stream, int64(binary.BigEndian.Uint32(length[:]))); err != nil {
			return err
		}
		if _, err := r.Decode(frame.Bytes()); err != nil {
			return fmt.Errorf("%w: the server may be newer than this program", err)
		}
		if err := visit(&r); err != nil {
			return err
		}
	}
}
