package test

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tlcache/internal/daemon"
	"tlcache/internal/testutil/model"
)

const testPassword = "correct horse"

func writeTempFile(t testing.TB, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func withPassword(t testing.TB, content string) option {
	return func(cfg *daemon.Config) { cfg.PasswordFile = writeTempFile(t, []byte(content)) }
}

// withTLS returns an option that configures a certificate for 127.0.0.1, and a client
// configuration that trusts it.
func withTLS(t testing.TB) (tlsOption option, clientTLS *tls.Config) {
	certificateSource := httptest.NewTLSServer(nil)
	certificateSource.Close()
	key, err := x509.MarshalPKCS8PrivateKey(certificateSource.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	clientTLS = &tls.Config{RootCAs: x509.NewCertPool()}
	clientTLS.RootCAs.AddCert(certificateSource.Certificate())
	return func(cfg *daemon.Config) {
		cfg.TLSCert = writeTempFile(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificateSource.Certificate().Raw}))
		cfg.TLSKey = writeTempFile(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	}, clientTLS
}

func dialTLS(t testing.TB, addr string, clientTLS *tls.Config) *client {
	t.Helper()
	conn, err := tls.Dial("tcp", addr, clientTLS)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return &client{t, conn, decoder{bufio.NewReader(conn), false}}
}

func TestPassword(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	s := startServer(t, withPassword(t, testPassword+"\r\n"), func(cfg *daemon.Config) {
		cfg.Log = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	})
	noAuth, wrong := model.Error("NOAUTH"), model.Error("WRONGPASS")
	for _, request := range []string{"PING", "TL.PUSH home 1 1", "INFO", "COMMAND", "MULTI", "SUBSCRIBE home", "HELLO 3", "NOSUCH", "SNAPSHOT.OPEN BACKUP"} {
		s.expect(noAuth, cmdf("%s", request))
	}
	for _, request := range []command{
		cmd("AUTH", ""), cmd("AUTH", testPassword[1:]), cmd("AUTH", testPassword+"\n"), cmd("AUTH", "other", testPassword), cmd("HELLO", 3, "AUTH", "default", "x"),
	} {
		s.expect(wrong, request)
		s.expect(noAuth, cmdf("DBSIZE"))
	}

	// AUTH lifts the size limit on unauthenticated requests within the same pipeline.
	large := strings.Repeat("x", 1<<20)
	requests := []command{cmd("AUTH", testPassword), cmd("ECHO", large), cmdf("DBSIZE"), cmdf("RESET"), cmdf("DBSIZE")}
	s.compare(requests[0], []any{model.OK, large, 0, model.Status("RESET"), noAuth}, s.pipeline(requests))
	s.mustPipeline([]command{cmd("HELLO", 2, "AUTH", "default", testPassword)})
	for _, request := range []string{"CONFIG GET *", "INFO all", "SLOWLOG GET", "CLIENT LIST"} {
		if reply := fmt.Sprint(s.mustDo("%s", request)); strings.Contains(reply, testPassword) {
			t.Errorf("%s reveals the password", request)
		}
	}

	unauthenticated := s.connect(t)
	if _, err := fmt.Fprintf(unauthenticated.conn, "*2\r\n$4\r\nAUTH\r\n$%d\r\n", 17<<10); err != nil {
		t.Fatal(err)
	}
	if reply, _ := io.ReadAll(unauthenticated.conn); !bytes.HasPrefix(reply, []byte("-ERR Protocol error")) {
		t.Errorf("an unauthenticated client's large request got %q, expected an error and a closed connection", reply)
	}
	if s.stop(); strings.Contains(log.String(), testPassword) {
		t.Errorf("the log reveals the password:\n%s", &log)
	}
}

func TestTLS(t *testing.T) {
	t.Parallel()
	tlsOption, clientTLS := withTLS(t)
	s := startServer(t, tlsOption)
	if err := s.write(cmdf("TL.PUSH plain 1 1")); err != nil {
		t.Fatal(err)
	}
	_, _ = io.ReadAll(s.conn) // until the server closes or resets the connection

	c, subscriber := dialTLS(t, s.daemon.Addr(), clientTLS), dialTLS(t, s.daemon.Addr(), clientTLS)
	c.expect(0, cmdf("DBSIZE"))
	subscriber.mustDo("SUBSCRIBE home")
	var requests []command
	for id := range inclusiveRange(1, 500) {
		requests = append(requests, cmdf("TL.PUSH home %d 1", id), cmd("ECHO", strings.Repeat("x", 20_000)))
	}
	c.mustPipeline(requests)
	if got := len(subscriber.receiveMessages()); got != 500 {
		t.Errorf("the subscriber got %d messages, expected 500", got)
	}
}

func TestUnsafeSettingsAreRejected(t *testing.T) {
	t.Parallel()
	for cause, change := range map[string]option{
		"is not a loopback address, so it needs --password-file": func(cfg *daemon.Config) { cfg.Listen = "0.0.0.0:0" },
		"is empty":               withPassword(t, "\n"),
		"more than one line":     withPassword(t, "a\nb\n"),
		"no such file":           func(cfg *daemon.Config) { cfg.PasswordFile = filepath.Join(t.TempDir(), "absent") },
		"must be given together": func(cfg *daemon.Config) { cfg.TLSCert = "cert.pem" },
		"--tls-cert and --tls-key: tls": func(cfg *daemon.Config) {
			cfg.TLSCert, cfg.TLSKey = writeTempFile(t, []byte("x")), writeTempFile(t, []byte("x"))
		},
	} {
		cfg := daemon.DefaultConfig()
		cfg.Listen, cfg.Dir, cfg.FS = "127.0.0.1:0", t.TempDir(), vfs.NewMem()
		change(&cfg)
		expectStartError(t, cfg, cause)
	}
}

func expectStartError(t testing.TB, cfg daemon.Config, cause string) {
	t.Helper()
	if d, err := daemon.Start(cfg); err == nil {
		t.Errorf("the daemon started, expected %q; %v", cause, d.Close())
	} else if !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, expected %q", err, cause)
	}
}
