package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"tlcache/internal/ctl/rawclient"
	"tlcache/internal/util/password"
)

// passwordVariable has no equivalent flag, because other users can read a process's arguments.
const passwordVariable = "TLCACHE_PASSWORD"

const replyTimeout = 30 * time.Second

type serverFlags struct {
	Addr         string `default:"127.0.0.1:6380" env:"TLCACHE_ADDR" placeholder:"HOST:PORT" help:"The server's address. The default is ${default}."`
	PasswordFile string `env:"TLCACHE_PASSWORD_FILE" placeholder:"FILE" help:"File that contains the password on one line. Overrides TLCACHE_PASSWORD."`
	TLS          bool   `name:"tls" env:"TLCACHE_TLS" help:"Connect with TLS."`
	TLSCA        string `name:"tls-ca" env:"TLCACHE_TLS_CA" placeholder:"FILE" help:"PEM certificates to trust instead of the system's. Implies --tls."`
}

func init() { logging.Disable() } // go-redis logs errors that it also returns

func (f serverFlags) loadAccess() (a rawclient.DialOptions, err error) {
	if a.Password = os.Getenv(passwordVariable); f.PasswordFile != "" {
		if a.Password, err = password.Read(f.PasswordFile); err != nil {
			return a, fmt.Errorf("--password-file: %w", err)
		}
	}
	if f.TLS || f.TLSCA != "" {
		a.TLS = new(tls.Config)
	}
	if f.TLSCA != "" {
		certificates, err := os.ReadFile(f.TLSCA)
		if err != nil {
			return a, fmt.Errorf("--tls-ca: %w", err)
		}
		if a.TLS.RootCAs = x509.NewCertPool(); !a.TLS.RootCAs.AppendCertsFromPEM(certificates) {
			return a, fmt.Errorf("--tls-ca: %s has no PEM certificate", f.TLSCA)
		}
	}
	return a, nil
}

// dial opens a connection for bulk traffic.
func (f serverFlags) dial(ctx context.Context) (*rawclient.Conn, error) {
	access, err := f.loadAccess()
	if err != nil {
		return nil, err
	}
	return access.Dial(ctx, f.Addr)
}

// A client sends individual commands, as opposed to bulk traffic.
type client struct{ *redis.Client }

// withClient connects and authenticates to the server, and passes the client to consume.
func (f serverFlags) withClient(ctx context.Context, consume func(client) error) error {
	access, err := f.loadAccess()
	if err != nil {
		return err
	}
	c := client{redis.NewClient(&redis.Options{
		Addr: f.Addr, Password: access.Password, TLSConfig: access.TLS,
		Protocol: 2, DisableIdentity: true, MaxRetries: -1, DialerRetries: 1, ReadTimeout: replyTimeout,
	})}
	defer c.Close()
	if err := c.Ping(ctx).Err(); err != nil {
		return access.AddErrorHint(f.Addr, err)
	}
	return consume(c)
}

// fetchInfo returns the fields of the given INFO sections.
func (c client) fetchInfo(ctx context.Context, sections ...string) (replyFields, error) {
	text, err := c.Info(ctx, sections...).Result()
	if err != nil {
		return nil, err
	}
	all := replyFields{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			all[name] = value
		}
	}
	return all, nil
}
