package cluster

import (
	"bufio"
	"context"
	"errors"
	"math"
	"net"
	"os"
	"time"

	"tlcache/protocol"
)

const linkBufferBytes = 16 << 10

// A ReplyTimeout is how long a peer may send nothing, in quarters of Config.Timeout.
type ReplyTimeout int

// The waits.
const (
	// ShortTimeout is for requests that can be run elsewhere instead.
	ShortTimeout ReplyTimeout = 1
	// LongTimeout is for relayed writes. It is finite because a peer may keep its lease while
	// it is unreachable from this node.
	LongTimeout ReplyTimeout = 20
	// LeaseTimeout is for requests that block.
	LeaseTimeout ReplyTimeout = math.MaxInt
)

// A Link carries one batch of requests at a time to a peer, which runs them without
// relaying its reads. It belongs to one goroutine until Release.
type Link struct {
	peer           *Peer
	conn           net.Conn
	resp3          bool
	in             *bufio.Reader
	out            protocol.Writer
	pendingReplies int // number of unread replies
	err            error

	ctx  context.Context
	wait ReplyTimeout
}

// Queue adds a request to the batch.
func (l *Link) Queue(request protocol.Request) {
	l.out.WriteArrayHeader(len(request))
	for _, arg := range request {
		l.out.WriteBulk(arg)
	}
	l.pendingReplies++
}

// Send sends the batch. ctx and wait limit how long [Link.ReadReply] blocks, and that
// method returns any error of Send.
func (l *Link) Send(ctx context.Context, wait ReplyTimeout) {
	l.ctx, l.wait = ctx, wait
	// The deadline allows for a slow peer, because TLS cannot resume a write that has
	// timed out.
	const slowestBytesPerSecond = 1 << 20
	allowed := l.peer.node.Timeout + time.Duration(len(l.out.Buf))*time.Second/slowestBytesPerSecond
	if l.err = l.conn.SetWriteDeadline(time.Now().Add(allowed)); l.err == nil {
		_, l.err = l.conn.Write(l.out.Buf)
	}
	if l.out.Buf = l.out.Buf[:0]; cap(l.out.Buf) > linkBufferBytes {
		l.out.Buf = nil
	}
}

// ReadReply appends the next reply to dst. After one error, every call fails.
func (l *Link) ReadReply(dst []byte) ([]byte, error) {
	if l.err == nil {
		var reply []byte
		if reply, l.err = protocol.CopyReply(dst, l.in); l.err == nil {
			l.pendingReplies--
			return reply, nil
		}
	}
	return dst, l.err
}

// Release returns the link to the idle pool if all replies were read, and otherwise
// closes it.
func (l *Link) Release() {
	if l.err != nil && l.ctx.Err() == nil {
		l.peer.recordFailure()
	}
	if l.ctx = nil; l.err != nil || l.pendingReplies > 0 || !l.peer.keepIdle(l) {
		l.conn.Close()
	}
}

// timeoutReader reads a Link's socket with the limits passed to Send.
type timeoutReader Link

func (r *timeoutReader) Read(b []byte) (int, error) {
	for waited := ReplyTimeout(1); ; waited++ {
		if err := r.conn.SetReadDeadline(time.Now().Add(r.peer.node.Timeout / 4)); err != nil {
			return 0, err
		}
		n, err := r.conn.Read(b)
		if n > 0 || !errors.Is(err, os.ErrDeadlineExceeded) || waited == r.wait || r.ctx.Err() != nil || !r.peer.isAlive() {
			return n, err
		}
	}
}
