package fanout

import (
	"encoding/binary"
	"fmt"
)

// A message is a chunk as it travels through NATS, in little-endian bytes:
//
//	| run 8 | chunk 8 | position 8 | source 4 | from 4 | to 4 | ...
//	                  '------------- for each part -----------'
//
// It needs no version, since only the run that wrote it acts on it. If the
// server's max_payload is too low for all parts, it carries only the first ones.
type message struct {
	run   uint64 // random for each Dispatcher
	chunk uint64
	parts []Part
}

const (
	headerBytes = 16
	partBytes   = 20

	// maxParts keeps a message near 10 KiB, which fits even a server whose
	// payload limit is far below the default 1 MiB.
	maxParts = 512
)

func countFittingParts(maxPayloadBytes int) int {
	return max(1, (maxPayloadBytes-headerBytes)/partBytes)
}

func (m *message) appendTo(b []byte) []byte {
	b = binary.LittleEndian.AppendUint64(b, m.run)
	b = binary.LittleEndian.AppendUint64(b, m.chunk)
	for _, p := range m.parts {
		b = binary.LittleEndian.AppendUint64(b, p.Position)
		b = binary.LittleEndian.AppendUint32(b, p.Source)
		b = binary.LittleEndian.AppendUint32(b, p.From)
		b = binary.LittleEndian.AppendUint32(b, p.To)
	}
	return b
}

func decodeMessage(b []byte) (message, error) {
	n := (len(b) - headerBytes) / partBytes
	if n < 1 || n > maxParts || len(b) != headerBytes+n*partBytes {
		return message{}, fmt.Errorf("no chunk is %d bytes long", len(b))
	}
	m := message{
		run:   binary.LittleEndian.Uint64(b),
		chunk: binary.LittleEndian.Uint64(b[8:]),
		parts: make([]Part, n),
	}
	for i := range m.parts {
		p := b[headerBytes+i*partBytes:]
		m.parts[i] = Part{
			Position: binary.LittleEndian.Uint64(p),
			Source:   binary.LittleEndian.Uint32(p[8:]),
			From:     binary.LittleEndian.Uint32(p[12:]),
			To:       binary.LittleEndian.Uint32(p[16:]),
		}
	}
	return m, nil
}
