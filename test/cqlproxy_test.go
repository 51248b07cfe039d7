package test

import (
	"bytes"
	"encoding/binary"
	"regexp"
	"runtime"
	"sync"

	"tlcache/internal/testutil/testenv"
)

// A crashPoint is a position in the archiver's sequence of CQL requests: the first
// request that matches before, once a request has matched after. The patterns
// see the request's statements followed by its bound values.
type crashPoint struct{ name, after, before string }

const (
	updateHead    = `UPDATE archive SET`
	insertChunk   = `INSERT INTO archive_chunks .*\x00\x00\x00.`
	deleteChunks  = `DELETE FROM archive_chunks .*\x00\x00\x00.`
	insertPending = insertChunk + "pending"
	insertLog     = insertChunk + "log"
	insertBase    = insertChunk + "base"
)

var (
	beforeCommit      = crashPoint{"the commit of a segment", insertPending, updateHead}
	beforeTables      = crashPoint{"the writes to the tables", "", `INSERT INTO tweets `}
	beforeErase       = crashPoint{"the deletion of tweets", "", `DELETE FROM tweets USING`}
	beforeSettle      = crashPoint{"the head update after a segment is logged", insertLog, updateHead}
	beforeDropPending = crashPoint{"the deletion of a pending segment", insertLog, deleteChunks + "pending"}
	beforeBaseSwitch  = crashPoint{"the switch to a new base", insertBase, updateHead}
	beforeRefill      = crashPoint{"the read of tweet text", "", `posted_digest FROM tweets`}
)

// A cqlProxy inspects the native protocol (version 4) frames that pass through a
// relay. From its crash point on it drops every request, so Cassandra is left as
// if the client had crashed there.
type cqlProxy struct {
	mu            sync.Mutex
	statements    map[string]string // by prepared statement id
	after, before *regexp.Regexp    // nil if there is no crash point
	armed         bool              // a request has matched after
	crashed       bool
}

func (p *cqlProxy) setCrashPoint(point crashPoint) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.after, p.before = regexp.MustCompile("(?s)"+point.after), regexp.MustCompile("(?s)"+point.before)
	p.armed, p.crashed = point.after == "", false
}

func (p *cqlProxy) clearCrashPoint() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.after, p.before, p.crashed = nil, nil, false
}

func (p *cqlProxy) hasCrashed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.crashed
}

func (p *cqlProxy) newGate() testenv.Gate {
	const (
		warningFlag                = 0x08
		headerBytes                = 9
		opResult, opPrepare        = 0x08, 0x09
		resultPrepared      string = "\x00\x00\x00\x04"
	)
	buffers := map[bool]*bytes.Buffer{true: {}, false: {}}
	preparing := map[uint16]string{} // by stream id
	return func(chunk []byte, fromClient bool) {
		p.mu.Lock()
		defer p.mu.Unlock()
		buffer := buffers[fromClient]
		for buffer.Write(chunk); buffer.Len() >= headerBytes; {
			size := headerBytes + int(binary.BigEndian.Uint32(buffer.Bytes()[5:]))
			if buffer.Len() < size {
				break
			}
			frame := buffer.Next(size)
			stream, opcode, body := binary.BigEndian.Uint16(frame[2:]), frame[4], frame[headerBytes:]
			if frame[1]&warningFlag != 0 {
				body = skipWarnings(body)
			}
			switch {
			case opcode == opPrepare:
				preparing[stream] = string(body)
			case opcode == opResult && bytes.HasPrefix(body, []byte(resultPrepared)):
				p.statements[string(body[6:6+binary.BigEndian.Uint16(body[4:])])] = preparing[stream]
			case fromClient && p.before != nil:
				p.matchRequestLocked(body)
			}
		}
		if p.crashed && fromClient {
			runtime.Goexit() // the relay closes the connection and does not forward chunk
		}
	}
}

// skipWarnings returns a response body without its leading list of warnings.
func skipWarnings(body []byte) []byte {
	count, rest := binary.BigEndian.Uint16(body), body[2:]
	for range count {
		rest = rest[2+int(binary.BigEndian.Uint16(rest)):]
	}
	return rest
}

func (p *cqlProxy) matchRequestLocked(body []byte) {
	var request []byte
	for id, statement := range p.statements {
		if bytes.Contains(body, []byte(id)) {
			request = append(request, statement...)
		}
	}
	request = append(request, body[:min(len(body), 128)]...)
	p.crashed = p.crashed || p.armed && p.before.Match(request)
	p.armed = p.armed || p.after.Match(request)
}
