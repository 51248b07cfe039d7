package stream

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"
)

const (
	fetchMessages = 1024
	fetchBytes    = 2 << 20
)

// A Head is the end of the log as seen by one reader.
type Head struct {
	// Writer made the last append; 0 means that there is no writer.
	Writer   uint64
	Position uint64
	seq      uint64 // of the last part
}

// A cursor assembles messages into appends.
type cursor struct {
	stream   *Stream
	next     uint64 // sequence number
	position uint64 // data before it is skipped
	head     Head
	partial  []byte
	// visit is called with each append and the resulting head.
	visit func(head Head, data []byte) error
}

// processMessage must be called with every message, in order.
func (c *cursor) processMessage(subject string, seq uint64, message []byte) error {
	c.next = seq + 1
	if subject != c.stream.subject(partSubject) {
		return nil
	}
	p, err := decodePart(seq, message)
	if err != nil {
		return err
	}
	if p.Offset == 0 {
		c.partial = nil // a failed writer may have left an incomplete append
	}
	if p.Position > c.position || p.Offset != uint64(len(c.partial)) {
		return ErrTrimmed
	}
	c.head.seq = seq
	data := p.data
	if uint64(len(data)) < p.Total {
		if c.partial = append(c.partial, data...); uint64(len(c.partial)) < p.Total {
			return nil
		}
		data, c.partial = c.partial, nil
	}
	c.head = Head{p.Writer, p.Position + p.Total, seq}
	data = data[min(c.position-p.Position, p.Total):]
	c.position += uint64(len(data))
	return c.visit(c.head, data)
}

// fetch processes one batch of stored messages, and reports whether more remain.
func (c *cursor) fetch(ctx context.Context) (more bool, err error) {
	batch, err := c.stream.fetch(ctx, c.next)
	for _, message := range batch {
		if err := c.processMessage(message.Subject, message.Sequence, message.Data); err != nil {
			return false, err
		}
		more = message.Header.Get("Nats-Num-Pending") != "0"
	}
	return more, err
}

// fetch returns the messages received so far even if it returns an error.
func (s *Stream) fetch(ctx context.Context, seq uint64) (batch []*jetstream.RawStreamMsg, err error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	messages, err := jetstreamext.GetBatch(ctx, s.js, s.name, fetchMessages,
		jetstreamext.GetBatchSeq(seq), jetstreamext.GetBatchMaxBytes(fetchBytes))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrReadFailed, err)
	}
	previous := uint64(0)
	for message, err := range messages {
		if errors.Is(err, jetstreamext.ErrNoMessages) {
			return nil, nil
		}
		if err == nil && message.Header.Get(jetstream.LastSequenceHeader) != strconv.FormatUint(previous, 10) {
			err = errors.New("a message of the batch was dropped")
		}
		if err != nil {
			return batch, fmt.Errorf("%w: %w", ErrReadFailed, err)
		}
		batch, previous = append(batch, message), message.Sequence
	}
	if len(batch) == 0 {
		return nil, fmt.Errorf("%w: no reply for sequence %d", ErrReadFailed, seq)
	}
	return batch, nil
}

// A readOffset records that the log after position starts at sequence number seq.
type readOffset struct{ position, seq uint64 }

// ReadFrom passes the log from position on to visit, an append at a time. It may
// stop short of the newest appends.
func (s *Stream) ReadFrom(ctx context.Context, position uint64, visit func(data []byte) error) (err error) {
	c := cursor{stream: s, position: position}
	if c.next, err = s.seekCached(ctx, position); err != nil {
		return err
	}
	reached := readOffset{position, c.next}
	defer func() { s.cacheOffset(reached) }()
	c.visit = func(head Head, data []byte) error {
		if len(data) > 0 {
			if err := visit(data); err != nil {
				return err
			}
		}
		reached = readOffset{c.position, head.seq + 1}
		return nil
	}
	for more := true; more && err == nil; {
		more, err = c.fetch(ctx)
	}
	return err
}

// seekCached is seek with a cache, so that sequential reads need no binary search.
func (s *Stream) seekCached(ctx context.Context, position uint64) (seq uint64, err error) {
	s.mu.Lock()
	offsets := s.offsets
	s.mu.Unlock()
	for _, m := range offsets {
		if m.seq != 0 && m.position == position {
			return m.seq, nil
		}
	}
	return s.seek(ctx, position)
}

func (s *Stream) cacheOffset(m readOffset) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := 0
	for i < len(s.offsets)-1 && s.offsets[i].position != m.position {
		i++
	}
	copy(s.offsets[1:], s.offsets[:i])
	s.offsets[0] = m
}
