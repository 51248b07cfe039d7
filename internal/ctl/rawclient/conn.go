// Package rawclient is a RESP2 client for bulk traffic, where a general-purpose client would
// use more CPU than the server. Commands are encoded directly into a reusable [Batch] and
// replies are decoded in the read buffer, so neither allocates.
//
// Connection pooling, retries and matching replies to commands are left to the caller.
package rawclient

import (
	"net"
	"time"

	"tlcache/protocol"
)

const (
	dialTimeout = 5 * time.Second

	// ReplyTimeout limits the time from sending a batch to reading its last reply.
	ReplyTimeout = 2 * time.Minute
)

// Conn is a connection to a server. One goroutine may send while another reads. After any
// error other than an [ReplyError], the position in the reply stream is undefined and the caller
// must close the connection.
type Conn struct {
	socket  net.Conn
	replies *protocol.ReplyReader
}

func newConn(socket net.Conn) *Conn {
	return &Conn{socket: socket, replies: protocol.NewReplyReader(socket)}
}

// Close closes the connection.
func (c *Conn) Close() error { return c.socket.Close() }

// SendBatch writes b and resets it. If both the commands and their replies can exceed the socket
// buffers, read the replies concurrently: a server may stop reading from a client that does
// not read its replies.
func (c *Conn) SendBatch(b *Batch) error {
	defer b.reset()
	if err := c.socket.SetDeadline(time.Now().Add(ReplyTimeout)); err != nil {
		return err
	}
	_, err := c.socket.Write(b.encoded)
	return err
}

// SendCommand sends one command. The caller must read the reply.
func (c *Conn) SendCommand(name string, args ...string) error {
	var b Batch
	b.StartCommand(name)
	for _, arg := range args {
		b.AddString(arg)
	}
	b.EndCommand()
	return c.SendBatch(&b)
}
