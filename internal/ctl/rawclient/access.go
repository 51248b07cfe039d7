package rawclient

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"time"
)

// DialOptions holds the credentials and TLS settings for a server. The zero value connects without
// a password or TLS.
type DialOptions struct {
	Password string
	TLS      *tls.Config
}

// Dial connects to addr (host:port) and returns after the server has accepted AUTH or PING.
// ctx applies only until Dial returns.
func (a DialOptions) Dial(ctx context.Context, addr string) (*Conn, error) {
	dial := (&net.Dialer{Timeout: dialTimeout}).DialContext
	if a.TLS != nil {
		dial = (&tls.Dialer{NetDialer: &net.Dialer{Timeout: dialTimeout}, Config: a.TLS}).DialContext
	}
	socket, err := dial(ctx, "tcp", addr)
	if err != nil {
		return nil, a.AddErrorHint(addr, err)
	}
	c := newConn(socket)
	defer context.AfterFunc(ctx, func() { c.Close() })()
	if err := a.authenticate(c); err != nil {
		c.Close()
		return nil, a.AddErrorHint(addr, err)
	}
	return c, nil
}

// authenticate sends AUTH, or PING if a.Password is empty, and reads the reply.
func (a DialOptions) authenticate(c *Conn) (err error) {
	if a.Password == "" {
		err = c.SendCommand("PING")
	} else {
		err = c.SendCommand("AUTH", "default", a.Password)
	}
	if err == nil {
		err = c.socket.SetDeadline(time.Now().Add(dialTimeout))
	}
	if err == nil {
		_, err = c.SkipReplies(1)
	}
	return err
}

// AddErrorHint wraps err, an error from connecting or authenticating to addr, with the flag that is
// likely to fix it.
func (a DialOptions) AddErrorHint(addr string, err error) error {
	var hint string
	switch isClosedByPeer := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET); {
	case strings.HasPrefix(err.Error(), "NOAUTH"):
		hint = " (pass --password-file)"
	case a.TLS == nil && isClosedByPeer:
		hint = " (if the server uses TLS, pass --tls)"
	case a.TLS != nil && errors.As(err, new(*tls.CertificateVerificationError)):
		hint = " (see --tls-ca, and the name in --addr)"
	case a.TLS != nil && (isClosedByPeer || errors.As(err, new(tls.RecordHeaderError)) || errors.Is(err, context.DeadlineExceeded)):
		hint = " (does the server use TLS?)"
	}
	return fmt.Errorf("connect to %s: %w%s", addr, err, hint)
}
