package command

import (
	"tlcache/internal/service"
	"tlcache/protocol"
	"tlcache/server"
)

// WriteError writes err as an error reply.
func WriteError(out *protocol.Writer, err error) { out.WriteError(string(service.ToError(err))) }

// WriteField writes one field of a map.
func WriteField(out *protocol.Writer, name, value string) {
	out.WriteBulkString(name)
	out.WriteBulkString(value)
}

// WriteIntField is WriteField for an integer.
func WriteIntField(out *protocol.Writer, name string, value int64) {
	out.WriteBulkString(name)
	out.WriteInt(value)
}

func writeIDField(out *protocol.Writer, name string, id service.OptionalID) {
	out.WriteBulkString(name)
	out.WriteOptionalUint(id.ID, id.IsSet)
}

// BoolToInt returns 1 for true and 0 for false.
func BoolToInt(value bool) int64 {
	if value {
		return 1
	}
	return 0
}

// The reply methods take the results of a service call, write the value and return the error.

func (c *Call) replyCount(count int, err error) error {
	c.Out.WriteInt(int64(count))
	return err
}

// replyBit writes 1 or 0, which unlike a boolean is an integer in RESP3 too.
func (c *Call) replyBit(value bool, err error) error {
	c.Out.WriteInt(BoolToInt(value))
	return err
}

// ReplyOK writes OK and returns err.
func (c *Call) ReplyOK(err error) error {
	c.Out.WriteOK()
	return err
}

// CheckReplySize returns an error if the output exceeds the limit on one reply, or on the buffers
// of all connections.
func (c *Call) CheckReplySize() error {
	if err := c.Service.CheckReplySize(len(c.Out.Buf)); err != nil {
		return err
	}
	if conn, ok := c.Conn.(*server.Conn); ok && len(c.Out.Buf) > server.FlushBytes {
		if err := conn.ChargeReply(); err != nil {
			return service.Invalidf("%v", err)
		}
	}
	return nil
}
