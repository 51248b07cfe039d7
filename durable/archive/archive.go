// Package archive reads and writes a tlcache keyspace in Cassandra. It does not interpret
// log records: internal/archiver decides what to write, and in which order.
//
// A keyspace has three parts:
//
//   - The [Head], one row that records the keyspace's owner and log positions.
//   - Streams of chunks with the data for a restore: a [Base], the log after it, and the
//     pending log segment.
//   - The plain tables, for queries. A [Batcher] writes them.
//
// Every write to a stream or a plain table has an explicit timestamp, so it can be
// repeated.
package archive

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

// ErrRejected is wrapped by errors that a retry cannot fix: this server must not write to
// the keyspace.
var ErrRejected = errors.New("keyspace rejected")

// NewRejection returns an error that wraps ErrRejected.
func NewRejection(format string, a ...any) error {
	return fmt.Errorf("%w: %s", ErrRejected, fmt.Sprintf(format, a...))
}

// Config configures a Client.
type Config struct {
	// Hosts are contact points, each a host or host:port.
	Hosts       []string
	Keyspace    string
	Consistency string
	// Datacenter is the local datacenter. It is required if there are several.
	Datacenter string
	// Replication is the replication factor in each datacenter of a new keyspace. Zero means
	// three, or the node count if that is lower.
	Replication    int
	User, Password string
	TLS            *tls.Config // nil for none

	// Owner identifies the data directory or cluster that the log belongs to.
	Owner string
	Log   *slog.Logger
}

// A Client opens connections to one keyspace.
type Client struct {
	cfg         Config
	consistency gocql.Consistency
}

var keyspaceName = regexp.MustCompile(`^[a-z][a-z0-9_]{0,47}$`)

// NewClient validates cfg and returns a Client. It does not connect.
func NewClient(cfg Config) (*Client, error) {
	cfg.Keyspace = strings.ToLower(cfg.Keyspace) // as CQL does
	consistency, err := gocql.ParseConsistencyWrapper(cfg.Consistency)
	switch {
	case err != nil || !slices.Contains([]gocql.Consistency{gocql.LocalQuorum, gocql.Quorum, gocql.EachQuorum, gocql.All}, consistency):
		return nil, fmt.Errorf("consistency %q is not LOCAL_QUORUM, QUORUM, EACH_QUORUM or ALL: below a quorum, deletions and restores miss rows", cfg.Consistency)
	case !keyspaceName.MatchString(cfg.Keyspace):
		return nil, fmt.Errorf("keyspace %q must be a letter followed by up to 47 letters, digits and underscores", cfg.Keyspace)
	case cfg.Replication < 0:
		return nil, errors.New("replication must not be negative")
	}
	if _, err := findNativePort(cfg.Hosts); err != nil {
		return nil, err
	}
	return &Client{cfg: cfg, consistency: consistency}, nil
}

// WrapError adds the keyspace and its hosts to err, which may be nil.
func (c *Client) WrapError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("keyspace %s at %s: %w", c.cfg.Keyspace, strings.Join(c.cfg.Hosts, ","), err)
}
