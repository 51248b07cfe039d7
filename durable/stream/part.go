package stream

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	maxPartBytes = 512 << 10
	// HeaderAllowanceBytes is the part of a server's max_payload that is left for
	// headers, including those that the server adds.
	HeaderAllowanceBytes = 1 << 10
)

// getMaxPartBytes returns the most data that one message can carry to the
// currently connected server.
func (s *Stream) getMaxPartBytes() int {
	return int(min(maxPartBytes, max(s.js.Conn().MaxPayload(), 2*HeaderAllowanceBytes)-HeaderAllowanceBytes))
}

// A part is one message: an append, or a chunk of a large one. An append is
// committed once its last part is stored. An empty append only identifies the
// writer.
//
//	writer 8 | position 8 | after 8 | offset 8 | total 8 | data      all big-endian
type part struct {
	partHeader
	data     []byte
	seq      uint64
	storedAt time.Time // set only by fetchPartFrom and fetchLastPart
}

type partHeader struct {
	Writer   uint64
	Position uint64 // where the append starts
	After    uint64 // the sequence number of the last part before the append
	Offset   uint64 // of data in the append
	Total    uint64 // the append's length
}

func (p part) encode() []byte {
	message, _ := binary.Append(nil, binary.BigEndian, p.partHeader) // fails only for other types
	return append(message, p.data...)
}

func decodePart(seq uint64, message []byte) (part, error) {
	p := part{seq: seq}
	n, err := binary.Decode(message, binary.BigEndian, &p.partHeader)
	if p.data = message[n:]; err != nil || p.Offset > p.Total || uint64(len(p.data)) > p.Total-p.Offset {
		return p, fmt.Errorf("message %d of the cluster's log is corrupt", seq)
	}
	return p, nil
}

// fetchPartFrom returns the first part at or after seq. Any replica may reply, so the
// newest parts may not be found.
func (s *Stream) fetchPartFrom(ctx context.Context, seq uint64) (part, bool, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	return decodeGetResult(s.stream.GetMsg(ctx, seq, jetstream.WithGetMsgSubject(s.subject(partSubject))))
}

func (s *Stream) fetchLastPart(ctx context.Context) (part, bool, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	return decodeGetResult(s.stream.GetLastMsgForSubject(ctx, s.subject(partSubject)))
}

func decodeGetResult(message *jetstream.RawStreamMsg, err error) (part, bool, error) {
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return part{}, false, nil
	} else if err != nil {
		return part{}, false, fmt.Errorf("%w: %w", ErrReadFailed, err)
	}
	p, err := decodePart(message.Sequence, message.Data)
	p.storedAt = message.Time
	return p, err == nil, err
}

// Start returns the first position that the log contains.
func (s *Stream) Start(ctx context.Context) (uint64, error) {
	first, _, err := s.fetchPartFrom(ctx, 1)
	return first.Position, err
}

// seek returns the sequence number from which to read the log after position.
func (s *Stream) seek(ctx context.Context, position uint64) (seq uint64, err error) {
	return s.searchParts(ctx, func(p part) bool { return p.Position <= position })
}

// searchParts returns the sequence number to read from to get the last append
// that matches. isMatch must be true for a prefix of the log; if that prefix is
// empty, the error is ErrTrimmed.
func (s *Stream) searchParts(ctx context.Context, isMatch func(part) bool) (seq uint64, err error) {
	best, found, err := s.fetchPartFrom(ctx, 1)
	if !found {
		return 1, err
	}
	if !isMatch(best) {
		return 0, ErrTrimmed
	}
	last, _, err := s.fetchLastPart(ctx)
	for high := last.seq; err == nil && best.seq < high; {
		middle := high - (high-best.seq)/2
		var p part
		if p, found, err = s.fetchPartFrom(ctx, middle); found && isMatch(p) {
			best = p
		} else {
			high = middle - 1
		}
	}
	return best.After + 1, err
}
