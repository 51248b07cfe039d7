package daemon

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"tlcache/internal/util/password"
)

// ArchiveConfig configures the Cassandra archive, which is disabled if Hosts is empty.
// Zero fields take their values from defaultArchive.
type ArchiveConfig struct {
	Hosts                             []string
	Keyspace, Consistency, Datacenter string
	Replication                       int
	MaxBacklogBytes                   uint64

	User, PasswordFile string
	// Setting any TLS file or TLSServerName also enables TLS.
	TLS                                   bool
	TLSCA, TLSCert, TLSKey, TLSServerName string

	// RebaseBytes is the minimum size of the stored log at which a new base
	// replaces it. It has no flag.
	RebaseBytes uint64
}

// defaultArchive has the archive's defaults.
var defaultArchive = ArchiveConfig{Keyspace: "tlcache", Consistency: "LOCAL_QUORUM", MaxBacklogBytes: 8 << 30, RebaseBytes: 64 << 20}

func (c *ArchiveConfig) readPassword() (string, error) {
	if (c.User == "") != (c.PasswordFile == "") {
		return "", errors.New("--cassandra-user and --cassandra-password-file must be given together")
	}
	if c.User == "" {
		return "", nil
	}
	secret, err := password.Read(c.PasswordFile)
	if err != nil {
		return "", fmt.Errorf("--cassandra-password-file: %w", err)
	}
	return secret, nil
}

func (c *ArchiveConfig) loadTLSConfig() (*tls.Config, error) {
	if !c.TLS && c.TLSCA+c.TLSCert+c.TLSKey+c.TLSServerName == "" {
		return nil, nil
	}
	cfg := &tls.Config{ServerName: c.TLSServerName}
	if c.TLSCA != "" {
		pem, err := os.ReadFile(c.TLSCA)
		if err != nil {
			return nil, fmt.Errorf("--cassandra-tls-ca: %w", err)
		}
		if cfg.RootCAs = x509.NewCertPool(); !cfg.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--cassandra-tls-ca: %s has no PEM certificate", c.TLSCA)
		}
	}
	if c.TLSCert+c.TLSKey != "" {
		pair, err := tls.LoadX509KeyPair(c.TLSCert, c.TLSKey)
		if err != nil {
			return nil, fmt.Errorf("--cassandra-tls-cert and --cassandra-tls-key: %w", err)
		}
		cfg.Certificates = []tls.Certificate{pair}
	}
	return cfg, nil
}
