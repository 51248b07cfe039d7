package server

import (
	"sync"

	"tlcache/protocol"
)

// FlushBytes is the reply buffer size at which Execute should return. This keeps
// the buffer reusable and in the CPU cache.
const FlushBytes = 64 << 10

const (
	inputBytes            = 16 << 10       // initial size of an input buffer
	maxRetainedReplyBytes = 4 * FlushBytes // the largest reply buffer that is reused
)

var (
	inputPool  = sync.Pool{New: func() any { return &input{buf: make([]byte, 0, inputBytes)} }}
	outputPool = sync.Pool{New: func() any { return new([]byte) }}
)

// buffers is the memory that a connection holds while it has work.
type buffers struct {
	in           *input // nil when all received bytes have been processed
	spool        spool
	out          protocol.Writer
	outPoolItem  *[]byte // used to return out.Buf to outputPool
	sentBytes    int     // bytes of out.Buf already written
	chargedBytes int64   // currently charged to the server's budget
}

// input holds the received bytes and their parser.
type input struct {
	buf    []byte
	parsed int
	parser protocol.Parser
}

func (in *input) unparsed() []byte  { return in.buf[in.parsed:] }
func (in *input) freeSpace() []byte { return in.buf[len(in.buf):cap(in.buf)] }
func (in *input) extend(n int)      { in.buf = in.buf[:len(in.buf)+n] }

// resize moves the unparsed bytes to a new buffer of size bytes. It also resets
// the parser, whose slices would keep the old buffer alive. Rescanning costs no
// more than the copy.
func (in *input) resize(size int) {
	*in = input{buf: append(make([]byte, 0, size), in.unparsed()...)}
}

func (b *buffers) acquireInput() *input {
	if b.in == nil {
		b.in = inputPool.Get().(*input)
	}
	return b.in
}

func (b *buffers) acquireOutput() *protocol.Writer {
	if b.outPoolItem == nil {
		b.outPoolItem = outputPool.Get().(*[]byte)
		b.out.Buf = *b.outPoolItem
	}
	return &b.out
}

func (b *buffers) resetOutput() {
	if cap(b.out.Buf) > maxRetainedReplyBytes {
		b.out.Buf = nil
	}
	b.out.Buf, b.sentBytes = b.out.Buf[:0], 0
}

// reserveInput returns free space for more input. The buffer grows only when
// received bytes fill it, never because of a length that a request declares.
func (c *Conn) reserveInput() ([]byte, error) {
	in := c.acquireInput()
	if size := cap(in.buf); len(in.buf) == size {
		growth := min(size, protocol.MaxRequestBytes-size)
		if err := c.chargeBudget(growth); err != nil {
			return nil, err
		}
		in.resize(size + growth)
	}
	return in.freeSpace(), nil
}

// releaseBuffers releases the buffer memory that an incomplete request does not
// need. Every complete request must have been processed.
func (c *Conn) releaseBuffers() error {
	if c.outPoolItem != nil {
		*c.outPoolItem = c.out.Buf
		outputPool.Put(c.outPoolItem)
		c.outPoolItem, c.out.Buf = nil, nil
	}
	if in := c.in; in != nil {
		rest, grown := in.unparsed(), cap(in.buf) > inputBytes
		if grown && len(rest) > 0 && len(rest) < cap(in.buf)/4 {
			in.resize(max(inputBytes, 2*len(rest)))
		} else if in.parsed > 0 {
			in.buf, in.parsed = in.buf[:copy(in.buf, rest)], 0
		}
		if len(rest) == 0 {
			c.in = nil
			if !grown {
				inputPool.Put(in)
			}
		}
	}
	c.batch = nil
	return c.chargeBudget(0)
}

// dropBuffers discards unprocessed requests and unsent replies.
func (c *Conn) dropBuffers() {
	c.server.budget.add(-c.chargedBytes)
	c.lastHeldBytes.Store(0)
	c.buffers, c.batch = buffers{}, nil
}
