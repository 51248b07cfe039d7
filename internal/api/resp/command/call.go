package command

import (
	"context"
	"net"
	"sync"

	"tlcache/internal/service"
	"tlcache/protocol"
)

// A Conn is a client's connection. *server.Conn implements it.
type Conn interface {
	service.Listener
	Close()
	ID() uint64
	RemoteAddr() net.Addr
	LocalAddr() net.Addr
	LimitRequestBytes(bytes int)
}

// Env is what the commands of one batch run with.
type Env struct {
	Context context.Context
	Service *service.Session
	Conn    Conn
	Out     *protocol.Writer
	// Client is the state that package resp keeps for Conn, for its own commands.
	Client any
}

// A Call is the input of a command's handler. One Call serves all commands of a batch, and keeps
// its buffers from one to the next.
type Call struct {
	Env
	Args

	ids       []uint64
	values    [][]byte
	lastRange parsedRange
}

var callPool = sync.Pool{New: func() any { return new(Call) }}

// AcquireCall returns a Call from a pool, so that idle connections hold no buffers.
func AcquireCall(env Env) *Call {
	c := callPool.Get().(*Call)
	c.Env = env
	return c
}

// Release returns c to the pool, unless a huge request has grown its buffers.
func (c *Call) Release() {
	if c.Env = (Env{}); cap(c.ids)+cap(c.values)+cap(c.lastRange.cacheKey) < 1<<16 {
		callPool.Put(c)
	}
}

// parseIDs parses all remaining arguments as ids. The result is valid until the next command.
func (c *Call) parseIDs(name string) []uint64 {
	c.ids = c.AppendIDs(c.ids[:0], name)
	return c.ids
}
