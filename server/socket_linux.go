package server

import (
	"errors"
	"io"
	"net"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxTransferBytes keeps each system call short. RawSyscall is cheaper because it
// does not notify the scheduler, but the garbage collector has to wait for it.
const maxTransferBytes = 256 << 10

// socket is the fast path for TCP. It serves a request with two system calls where
// net.Conn needs three, and waits for input without holding a buffer.
//
// The third call is the read that ends in EAGAIN. Go's poller is edge-triggered,
// so skipping that read has these constraints:
//
//   - RawConn.Read discards earlier edges when it starts, so the connection is
//     served from inside one long call of it.
//   - Data and a FIN can share an edge, so a short read does not prove that the
//     socket is drained. TCP_INQ makes each read report the unread bytes, and
//     counts a FIN as one byte.
//   - Data and a reset can also share an edge, and TCP_INQ does not report it. A
//     write does, so the read is skipped only after a reply has been sent.
type socket struct {
	raw syscall.RawConn
	fd  uintptr // valid inside raw.Read

	message unix.Msghdr
	vector  unix.Iovec
	control struct {
		unix.Cmsghdr
		unread int32
	}
}

// newSocket returns nil if netConn does not support the fast path.
func newSocket(netConn net.Conn) *socket {
	tcp, ok := netConn.(*net.TCPConn)
	if !ok {
		return nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil
	}
	var optionErr error
	err = raw.Control(func(fd uintptr) {
		optionErr = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_INQ, 1)
	})
	if err != nil || optionErr != nil {
		return nil
	}
	s := &socket{raw: raw}
	s.message.Iov, s.message.Iovlen = &s.vector, 1
	s.message.Control = (*byte)(unsafe.Pointer(&s.control))
	return s
}

// serve reads and processes requests until the connection ends. It returns nil
// when a write would block or the server is draining; Conn.serve handles both.
func (s *socket) serve(c *Conn) error {
	var result error
	onReadable := func(fd uintptr) (done bool) {
		s.fd = fd
		for more := true; more; {
			if more, result = s.receiveAndProcess(c); result != nil || c.server.draining.Load() {
				return true
			}
		}
		return false
	}
	for result == nil && !c.server.draining.Load() {
		if err := c.ignoreInterrupt(s.raw.Read(onReadable)); err != nil {
			return err
		}
	}
	if errors.Is(result, errWouldBlock) {
		return nil
	}
	return result
}

// receiveAndProcess reads once and processes the input. more reports whether the
// socket must be read again before it is safe to wait for an edge.
func (s *socket) receiveAndProcess(c *Conn) (more bool, err error) {
	free, err := c.reserveInput()
	if err != nil {
		return false, err
	}
	n, drained, err := s.receive(free)
	if err != nil {
		return false, err
	}
	c.in.extend(n)
	c.bytesIn.Add(int64(n))
	before := c.bytesOut.Load()
	err = c.processInput(s.send)
	replied := c.bytesOut.Load() > before
	return n > 0 && (!drained || !replied), err
}

// receive reads into b without blocking. n is 0 if no input is available.
func (s *socket) receive(b []byte) (n int, drained bool, err error) {
	s.vector.Base = &b[0]
	s.vector.SetLen(min(len(b), maxTransferBytes))
	s.message.SetControllen(int(unsafe.Sizeof(s.control)))
	s.control.unread = -1
	size, _, errno := unix.RawSyscall(unix.SYS_RECVMSG, s.fd, uintptr(unsafe.Pointer(&s.message)), 0)
	s.vector.Base = nil
	switch {
	case errno == unix.EAGAIN:
		return 0, true, nil
	case errno != 0:
		return 0, false, errno
	case size == 0:
		return 0, false, io.EOF
	}
	return int(size), s.control.unread == 0, nil
}

// send writes as much of b as possible without blocking.
func (s *socket) send(b []byte) (int, error) {
	size, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, s.fd,
		uintptr(unsafe.Pointer(&b[0])), uintptr(min(len(b), maxTransferBytes)), unix.MSG_NOSIGNAL, 0, 0)
	switch errno {
	case 0:
		return int(size), nil
	case unix.EAGAIN:
		return 0, errWouldBlock
	default:
		return 0, errno
	}
}

// isSendQueueEmpty reports whether the client has acknowledged all sent data. It
// also returns true on an error, after which waiting is pointless.
func (s *socket) isSendQueueEmpty() bool {
	var unacknowledged int
	var ioctlErr error
	err := s.raw.Control(func(fd uintptr) {
		unacknowledged, ioctlErr = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ)
	})
	const fin = 1 // counts as a byte, and its acknowledgement may be delayed
	return err != nil || ioctlErr != nil || unacknowledged <= fin
}
