package rawclient

import "tlcache/protocol"

// ReplyError is an error reply from the server.
type ReplyError = protocol.ReplyError

// ReadInt reads an integer reply.
func (c *Conn) ReadInt() (int, error) { return c.replies.ReadInt() }

// ReadArrayLength reads an array's header and returns its length, or -1 for a null array. The caller
// then reads each element as a reply.
func (c *Conn) ReadArrayLength() (int, error) { return c.replies.ReadArrayLength() }

// ReadBulk reads a bulk string, or returns nil for a null. The result is valid until the next read.
func (c *Conn) ReadBulk() ([]byte, error) { return c.replies.ReadBulk() }

// SkipReplies discards count replies of any type, with their elements, and reports whether any
// reply or element was null. It stops after the first error reply.
func (c *Conn) SkipReplies(count int) (hasNull bool, err error) { return c.replies.SkipReplies(count) }
