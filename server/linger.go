package server

import (
	"cmp"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"tlcache/protocol"
)

const (
	// closeTimeout bounds each step of closing a connection: sending the last
	// replies after an error, and waiting for their delivery.
	closeTimeout = 5 * time.Second

	// How long a client must send nothing before linger returns. The portable
	// timeout is longer because that path cannot query the kernel's send queue.
	lingerIdleTimeout         = 20 * time.Millisecond
	portableLingerIdleTimeout = 500 * time.Millisecond
)

// rejectConnection sends message as an error reply and closes netConn.
func rejectConnection(netConn net.Conn, message string) {
	defer netConn.Close()
	var out protocol.Writer
	out.WriteError(message)
	_ = netConn.SetDeadline(time.Now().Add(portableLingerIdleTimeout)) // the write reports a closed connection
	if _, err := netConn.Write(out.Buf); err == nil {
		linger(netConn, newSocket(netConn))
	}
}

// linger shuts down the write side of netConn and waits until closing is safe. TCP
// responds to input on a closed socket with a reset, which discards the replies
// still in flight.
func linger(netConn net.Conn, socket *socket) {
	halfCloser, ok := netConn.(interface{ CloseWrite() error })
	if !ok || halfCloser.CloseWrite() != nil {
		return
	}
	idleTimeout := portableLingerIdleTimeout
	if socket != nil {
		idleTimeout = lingerIdleTimeout
	}
	for start := time.Now(); time.Since(start) < closeTimeout; {
		deadline := time.Now().Add(idleTimeout)
		_ = netConn.SetReadDeadline(deadline) // the read reports a closed connection
		n, err := discardInput(netConn)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
		idle := n == 0 && !time.Now().Before(deadline)
		if idle && (socket == nil || socket.isSendQueueEmpty()) {
			return
		}
	}
}

// discardInput reads r until an error, which it returns even if it is io.EOF.
func discardInput(r io.Reader) (int64, error) {
	n, err := io.Copy(io.Discard, r)
	return n, cmp.Or(err, io.EOF)
}
