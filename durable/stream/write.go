package stream

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/nats-io/nats.go/jetstream"
)

// Claim makes one attempt to become the writer, which succeeds only if the log still
// ends at head. The node learns the outcome from its Tail.
func (s *Stream) Claim(ctx context.Context, head Head, writer uint64) error {
	claim := part{partHeader: partHeader{Writer: writer, Position: head.Position, After: head.seq}}
	_, err := s.publish(ctx, partSubject, claim.encode(), jetstream.WithExpectLastSequencePerSubject(head.seq))
	return err
}

// A Writer appends to the log until another node claims it.
type Writer struct {
	stream *Stream
	mu     sync.Mutex
	head   Head
	report func(error)
}

// Writer returns the writer whose claim is head. It calls report with the error
// of each attempt once an append has failed for RequestTimeout, and with nil when
// that append succeeds.
func (s *Stream) Writer(head Head, report func(error)) *Writer {
	return &Writer{stream: s, head: head, report: report}
}

// Append adds data at the end, whole or not at all. It keeps trying until the
// stream has it, ctx ends, another node has written (ErrFenced), or NATS has had
// no storage for RequestTimeout (ErrFull). After an error the outcome is unknown.
func (w *Writer) Append(ctx context.Context, data []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.appendLocked(ctx, data)
}

// Resign records that the log has no writer, so that another node can claim it
// without waiting for the lease to expire.
func (w *Writer) Resign(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.head.Writer = 0
	return w.appendLocked(ctx, nil)
}

func (w *Writer) appendLocked(ctx context.Context, data []byte) error {
	p := part{partHeader: partHeader{w.head.Writer, w.head.Position, w.head.seq, 0, uint64(len(data))}}
	for first := true; first || p.Offset < p.Total; first = false {
		p.data = data[p.Offset:]
		size, err := w.appendPart(ctx, p)
		if err != nil {
			return err
		}
		p.Offset += uint64(size)
	}
	w.head.Position += p.Total
	return nil
}

// appendPart stores a prefix of p.data in one message, and returns its size.
func (w *Writer) appendPart(ctx context.Context, p part) (size int, err error) {
	startedAt, isReported := time.Now(), false
	size, err = retry(ctx, func() (int, error) {
		size, err := w.tryAppendPart(ctx, p)
		if err == nil || errors.Is(err, backoff.ErrPermanent) || ctx.Err() != nil || time.Since(startedAt) < RequestTimeout {
			return size, err
		}
		err = fmt.Errorf("append %d bytes at position %d: %w", p.Total, p.Position, err)
		if errors.Is(err, ErrFull) {
			return 0, backoff.Permanent(err)
		}
		isReported = true
		w.report(err)
		return 0, err
	})
	if isReported {
		w.report(nil)
	}
	return size, err
}

func (w *Writer) tryAppendPart(ctx context.Context, p part) (size int, err error) {
	s := w.stream
	if err = ErrFull; p.Offset > 0 || p.Total == 0 || !s.usage.isAbove(appendLimit, len(p.data)) {
		p.data = p.data[:min(len(p.data), s.getMaxPartBytes())] // the limit may change at a reconnect
		var seq uint64
		if seq, err = s.publish(ctx, partSubject, p.encode(), jetstream.WithExpectLastSequencePerSubject(w.head.seq)); err == nil {
			w.head.seq = seq
			return len(p.data), nil
		}
	}
	// This attempt or an earlier one may have been stored but not acknowledged.
	switch next, found, _ := s.fetchPartFrom(ctx, w.head.seq+1); {
	case found && next.partHeader == p.partHeader:
		w.head.seq = next.seq
		return len(next.data), nil
	case found:
		return 0, backoff.Permanent(ErrFenced)
	case IsStorageFull(err):
		return 0, fmt.Errorf("%w: %w", ErrFull, err)
	}
	return 0, err
}

// retry calls operation until it succeeds, its error is permanent or ctx ends.
func retry[T any](ctx context.Context, operation backoff.Operation[T]) (T, error) {
	result, err := backoff.Retry(ctx, operation, backoff.WithBackOff(backoff.NewConstantBackOff(retryDelay)), backoff.WithMaxElapsedTime(0))
	if err != nil {
		err = errors.Join(ctx.Err(), backoff.AsRetryError(err).LastErr)
	}
	return result, err
}

func (s *Stream) publish(ctx context.Context, subject string, message []byte, options ...jetstream.PublishOpt) (seq uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	ack, err := s.js.Publish(ctx, s.subject(subject), message, append(options, jetstream.WithRetryAttempts(0))...)
	if err != nil {
		return 0, err
	}
	s.usage.publishedBytes.Add(int64(len(message)))
	return ack.Sequence, nil
}
