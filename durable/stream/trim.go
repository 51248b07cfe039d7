package stream

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// paddingBytes exceeds compactMinimum in nats-server's file store.
const paddingBytes = 2<<20 + 1

// Trim discards everything before the last append that starts at or before
// position and was stored at or before cutoff, by the server's clock.
func (s *Stream) Trim(ctx context.Context, position uint64, cutoff time.Time) error {
	seq, err := s.searchParts(ctx, func(p part) bool { return p.Position <= position && !p.storedAt.After(cutoff) })
	if errors.Is(err, ErrTrimmed) {
		return nil
	} else if err != nil {
		return err
	}
	// The first remaining message must be a part. Otherwise a reader that has
	// missed the discarded appends would pass a barrier before it detects the gap.
	first, found, err := s.fetchPartFrom(ctx, seq)
	if !found {
		return err
	}
	return s.stream.Purge(ctx, jetstream.WithPurgeSequence(first.seq))
}

// PurgeBarriers discards all barriers but the last, which releases any reader
// that waits for an earlier one.
func (s *Stream) PurgeBarriers(ctx context.Context) error {
	last, err := s.fetchLastMessage(ctx, barrierSubject)
	if last == nil {
		return err
	}
	return s.stream.Purge(ctx, jetstream.WithPurgeSubject(last.Subject), jetstream.WithPurgeSequence(last.Sequence))
}

// fetchLastMessage returns nil if the subject has no message.
func (s *Stream) fetchLastMessage(ctx context.Context, subject string) (*jetstream.RawStreamMsg, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	message, err := s.stream.GetLastMsgForSubject(ctx, s.subject(subject))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	return message, err
}

// AppendTrimPoint adds an empty append, unless the last of the stream's lastSeq
// messages is one or the last append was stored after cutoff. Trim always keeps
// the last append and the messages that follow it.
func (w *Writer) AppendTrimPoint(ctx context.Context, lastSeq uint64, cutoff time.Time) error {
	last, found, err := w.stream.fetchLastPart(ctx)
	if !found || last.storedAt.After(cutoff) || last.Total == 0 && last.seq >= lastSeq {
		return err
	}
	return w.Append(ctx, nil)
}

// Pad publishes paddingBytes of random data, unless no data has been appended
// since the last padding or that was stored after cutoff. end is the log's end.
//
// A purge leaves the bytes of discarded messages in the server's first block file,
// unless that exceeds 2 MiB and is mostly discarded. On an idle log they would stay
// there for months. Once Trim passes the padding, the server has removed or
// rewritten every file that held an earlier message.
func (s *Stream) Pad(ctx context.Context, end uint64, cutoff time.Time) error {
	// The last message of a padding holds the log position that it follows.
	padded, err := s.Start(ctx)
	if err != nil {
		return err
	}
	last, err := s.fetchLastMessage(ctx, paddingSubject)
	if last != nil && len(last.Data) == binary.Size(end) {
		if padded = binary.BigEndian.Uint64(last.Data); last.Time.After(cutoff) {
			return nil
		}
	}
	if err != nil || padded >= end {
		return err
	}
	return s.PublishPadding(ctx, end)
}

// PublishPadding is Pad without its conditions.
func (s *Stream) PublishPadding(ctx context.Context, end uint64) error {
	chunk := make([]byte, min(s.getMaxPartBytes(), paddingBytes/16+1))
	rand.Read(chunk) // the server may compress the stream and its Raft log
	for size := 0; size < paddingBytes; size += len(chunk) {
		if _, err := s.publish(ctx, paddingSubject, chunk); err != nil {
			return err
		}
	}
	_, err := s.publish(ctx, paddingSubject, binary.BigEndian.AppendUint64(nil, end))
	return err
}
