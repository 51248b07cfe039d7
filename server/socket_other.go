//go:build !linux

package server

import (
	"errors"
	"net"
)

// socket is the fast path, which only Linux has.
type socket struct{}

func newSocket(net.Conn) *socket       { return nil }
func (*socket) serve(*Conn) error      { return errors.ErrUnsupported }
func (*socket) isSendQueueEmpty() bool { return false }
