package daemon

import (
	"crypto/tls"
	"fmt"
	"net"

	"tlcache/internal/util/password"
)

// accessControl holds the password and TLS configuration of the daemon's ports.
type accessControl struct {
	password string
	tls      *tls.Config // nil for plain TCP
}

func loadAccessControl(cfg *Config) (a accessControl, err error) {
	if cfg.PasswordFile != "" {
		if a.password, err = password.Read(cfg.PasswordFile); err != nil {
			return a, fmt.Errorf("--password-file: %w", err)
		}
	}
	if cfg.TLSCert != "" {
		certificate, err := tls.LoadX509KeyPair(cfg.TLSCert, cfg.TLSKey)
		if err != nil {
			return a, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		a.tls = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	return a, nil
}

// resolve resolves address, the value of flag. Without a password any client can run any command,
// so only loopback addresses are accepted.
func (a accessControl) resolve(flag, address string) (*net.TCPAddr, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	if !resolved.IP.IsLoopback() && a.password == "" {
		return nil, fmt.Errorf("%s %s is not a loopback address, so it needs --password-file", flag, address)
	}
	return resolved, nil
}

// listen listens on address, which must come from resolve.
func (a accessControl) listen(address *net.TCPAddr) (net.Listener, error) {
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, err
	}
	if a.tls != nil {
		return tls.NewListener(listener, a.tls), nil
	}
	return listener, nil
}
