package archiver_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"tlcache/internal/daemon"
	"tlcache/internal/testutil/testenv"
)

const serverName = "cassandra.test"

// writeIdentity writes a key and its self-signed certificate to one file, and
// the certificate alone to another.
func writeIdentity(t *testing.T) (identity, certificate string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{DNSNames: []string{serverName}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	template.Subject.CommonName = serverName
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(certErr, keyErr); err != nil {
		t.Fatal(err)
	}
	certPEM := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}))
	return writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))+certPEM), writeFile(t, certPEM)
}

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// TestTLSAndCredentials starts a Cassandra of its own that requires both.
func TestTLSAndCredentials(t *testing.T) {
	skipUnlessLong(t)
	identity, certificate := writeIdentity(t)
	_, otherCertificate := writeIdentity(t)
	addr := testenv.StartCassandra(t, "authenticator: PasswordAuthenticator", fmt.Sprintf(
		"client_encryption_options: {enabled: true, optional: false, require_client_auth: true, keystore: %q, truststore: %q, "+
			"ssl_context_factory: {class_name: org.apache.cassandra.security.PEMBasedSslContextFactory}}", identity, certificate))

	settings := daemon.ArchiveConfig{
		Hosts: []string{addr}, User: "cassandra", PasswordFile: writeFile(t, "cassandra\n"),
		TLSCA: certificate, TLSCert: certificate, TLSKey: identity, TLSServerName: serverName,
	}
	s := newServer(t, settings)
	s.retryStartEmpty()
	s.sendAndArchive("TWEET.POST 1 guarded ID 1")
	s.check(s.startEmpty())
	if tweet := s.client.Do(t.Context(), "TWEET.GET", 1).String(); !strings.Contains(tweet, "guarded") {
		t.Errorf("after a restore: %s", tweet)
	}

	const wrongPassword = "not-the-one"
	for expected, invalidate := range map[string]func(*daemon.ArchiveConfig){
		"password are incorrect":  func(c *daemon.ArchiveConfig) { c.PasswordFile = writeFile(t, wrongPassword) },
		"authentication required": func(c *daemon.ArchiveConfig) { c.User, c.PasswordFile = "", "" },
		"unknown authority":       func(c *daemon.ArchiveConfig) { c.TLSCA = otherCertificate },
		"not other.test":          func(c *daemon.ArchiveConfig) { c.TLSServerName = "other.test" },
		"IP SANs":                 func(c *daemon.ArchiveConfig) { c.TLSServerName = "" },
	} {
		invalid := settings
		invalidate(&invalid)
		err := newServer(t, invalid).startEmpty()
		if err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), wrongPassword) {
			t.Errorf("got %v, expected an error with %q", err, expected)
		}
	}
}
