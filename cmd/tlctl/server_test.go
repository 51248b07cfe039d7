package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"tlcache/internal/daemon"
	"tlcache/internal/testutil/testenv"
)

func writeFile(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func writeSelfSignedCertificate(t *testing.T) (certFile, keyFile string) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	if err := errors.Join(err, certErr, keyErr); err != nil {
		t.Fatal(err)
	}
	return writeFile(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})),
		writeFile(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
}

func TestPasswordAndTLSWorkWithBothClients(t *testing.T) {
	cert, key := writeSelfSignedCertificate(t)
	secret := writeFile(t, []byte("open sesame\r\n"))
	startDaemonWithConfig(t, func(cfg *daemon.Config) { cfg.PasswordFile, cfg.TLSCert, cfg.TLSKey = secret, cert, key })
	for _, command := range [][]string{makeArgs("status"), makeArgs("export", "-"), importStdin} {
		checkCommand := func(status int, expected string, flags ...string) {
			t.Helper()
			runTlctl(t, "1 2\n", append(flags, command...), status, expected)
		}
		t.Setenv(passwordVariable, "")
		checkCommand(exitFailed, "pass --tls")
		checkCommand(exitFailed, "see --tls-ca", "--tls")
		checkCommand(exitFailed, "has no PEM certificate", "--tls-ca", secret)
		checkCommand(exitFailed, "pass --password-file", "--tls-ca", cert)
		t.Setenv(passwordVariable, "wrong")
		checkCommand(exitFailed, "WRONGPASS", "--tls-ca", cert)
		checkCommand(exitOK, "", "--tls-ca", cert, "--password-file", secret)
		t.Setenv(passwordVariable, "open sesame")
		checkCommand(exitOK, "", "--tls-ca", cert)
	}

	// The peer has the same password, so NOAUTH shows that tlctl did not send it.
	bench := strings.Fields("bench like --scale 0.001 --duration 10ms --rounds 1 --connections 2 --tls-ca")
	runTlctl(t, "", append(bench, cert, "--peer", testenv.Redis(t, "--requirepass", "open sesame")), exitFailed, "NOAUTH")
	runTlctl(t, "", append(bench, cert), exitOK)
}
