package archiver

import (
	"context"
	"errors"
	"hash/crc32"
	"time"

	"tlcache/durable"
	"tlcache/durable/archive"
	"tlcache/internal/state"
	"tlcache/internal/state/record"
	"tlcache/internal/util/sleep"
)

const (
	// A segment ends with the first append that makes it at least segmentBytes long.
	segmentBytes = 1 << 20
	// roundInterval is the delay between rounds while the archive is up to date. It lets
	// writes accumulate.
	roundInterval = 100 * time.Millisecond
)

// A segment is a range of the log that contains only complete transactions.
type segment struct {
	start uint64
	data  []byte
}

func (s segment) end() uint64 { return s.start + uint64(len(s.data)) }

// forEachRecord calls visit with every record and its end position.
func (s segment) forEachRecord(visit func(r *record.Record, end uint64) error) error {
	return record.ForEach(s.data, s.start, visit)
}

// blank zeroes tweet text in place, which preserves all positions.
func (s segment) blank() error {
	return s.forEachRecord(func(r *record.Record, _ uint64) error {
		if hasTweetText(r) {
			clear(r.Text)
		}
		return nil
	})
}

func hasTweetText(r *record.Record) bool { return state.GetRecordType(r.Op).HasTweetText }

// readLog returns the log between from and to, stopping after the append that reaches
// limitBytes. last is the offset of the last append in data.
func readLog(ctx context.Context, log Log, from, to, limitBytes uint64) (data []byte, last int, err error) {
	if from == to {
		return nil, 0, nil
	}
	errLimitReached := errors.New("limit reached")
	err = log.ReadFrom(ctx, from, func(appended []byte) error {
		if uint64(len(data)) >= min(limitBytes, to-from) {
			return errLimitReached
		}
		last = len(data)
		data = append(data, appended[:min(uint64(len(appended)), to-from-uint64(last))]...)
		return nil
	})
	if errors.Is(err, errLimitReached) {
		err = nil
	}
	return data, last, err
}

func (w *writer) archiveRounds(ctx context.Context) error {
	for {
		size, err := w.archiveNextSegment(ctx)
		if err == nil && size < segmentBytes {
			err = sleep.For(ctx, roundInterval)
		}
		if err != nil {
			return err
		}
	}
}

// archiveNextSegment runs one round if the log has new data, and returns the segment's size.
func (w *writer) archiveNextSegment(ctx context.Context) (size int, _ error) {
	w.tablesMu.Lock()
	defer w.tablesMu.Unlock()
	settled := w.Head().Settled
	w.archiver.archived.Store(settled)
	data, last, err := readLog(ctx, w.log, settled, w.engine.DurablePosition(), segmentBytes)
	switch {
	case errors.Is(err, durable.ErrTrimmed):
		err = w.upload(ctx)
	case err == nil && len(data) > 0:
		err = w.archiveSegment(ctx, segment{settled, data}, last)
	}
	if err == nil {
		w.archiver.reportProgress(w.Head().Settled)
	}
	return len(data), err
}

// resume completes the work that the previous writer left unfinished.
func (w *writer) resume(ctx context.Context) error {
	w.tablesMu.Lock()
	defer w.tablesMu.Unlock()
	h := w.Head()
	if h.Uploading {
		return w.upload(ctx)
	}
	if err := w.DropUploads(ctx); err != nil {
		return err
	}
	if h.Settled == h.Committed {
		return w.DropPending(ctx)
	}
	pending, err := readPending(ctx, w.Conn, h)
	if errors.Is(err, archive.ErrChunkMissing) { // Cassandra has lost it
		return w.upload(ctx)
	} else if err != nil {
		return err
	}
	return w.settle(ctx, pending)
}

// archiveSegment runs a round for s, whose last append starts at offset last.
func (w *writer) archiveSegment(ctx context.Context, s segment, last int) error {
	id, err := w.WritePending(ctx, s.data)
	if err != nil {
		return err
	}
	if err := w.UpdateHead(ctx, func(h *archive.Head) {
		h.Committed, h.PendingID = s.end(), id
		h.TailStart, h.TailCRC = s.start+uint64(last), crc32.ChecksumIEEE(s.data[last:])
	}); err != nil {
		return err
	}
	return w.settle(ctx, s)
}

// settle applies the committed segment s to the plain tables and the log stream. It
// blanks s in place.
func (w *writer) settle(ctx context.Context, s segment) error {
	if err := w.project(ctx, s); err != nil {
		return err
	}
	if err := s.blank(); err != nil {
		return err
	}
	if err := w.WriteLog(ctx, s.start, s.data); err != nil {
		return err
	}
	if err := w.UpdateHead(ctx, func(h *archive.Head) { h.Settled = s.end() }); err != nil {
		return err
	}
	w.archiver.rounds.Add(1)
	return w.DropPending(ctx)
}

func readPending(ctx context.Context, conn *archive.Conn, h archive.Head) (segment, error) {
	data, err := conn.ReadPending(ctx, h)
	return segment{h.Settled, data}, err
}
