// Package protocol parses RESP requests and encodes RESP replies.
//
// It has no sockets and no command logic. The caller owns the buffers: a [Parser]
// returns slices of its input, and a [Writer] appends to a slice that the caller
// sends.
package protocol
