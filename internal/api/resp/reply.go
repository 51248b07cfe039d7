package resp

import "tlcache/protocol"

func writeStrings(out *protocol.Writer, items []string) {
	out.WriteArrayHeader(len(items))
	for _, item := range items {
		out.WriteBulkString(item)
	}
}

// writeSet writes a set of simple strings. redis-cli aborts on flags of any other type.
func writeSet(out *protocol.Writer, members ...string) {
	out.WriteSetHeader(len(members))
	for _, member := range members {
		out.WriteSimpleString(member)
	}
}
