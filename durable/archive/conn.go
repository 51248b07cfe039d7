package archive

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"strconv"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

const (
	defaultPort    = 9042
	connectTimeout = 3 * time.Second
	requestTimeout = 11 * time.Second // just above Cassandra's server-side timeout
	schemaTimeout  = 2 * time.Minute  // schema changes are serialized, and each needs several syncs
	// pageRows keeps a page of maximum-size tweets below the frame size limit.
	pageRows = 256
)

// A Conn is a session in the keyspace. It is replaced after an error, because a new
// session recovers sooner than the driver does when all hosts were down.
type Conn struct {
	*Config
	session *gocql.Session
	serial  gocql.Consistency
	// datacenter is the local one, also when Config.Datacenter is empty.
	datacenter string
}

// Connect creates any missing schema, and returns a connection to the keyspace.
func (c *Client) Connect(ctx context.Context) (*Conn, error) {
	schemaConn, err := c.dial("", schemaTimeout)
	if err != nil {
		return nil, err
	}
	defer schemaConn.Close()
	if err := schemaConn.prepareSchema(ctx); err != nil {
		return nil, err
	}
	conn, err := c.dial(c.cfg.Keyspace, requestTimeout)
	if err == nil {
		conn.datacenter = schemaConn.datacenter
	}
	return conn, err
}

func (c *Client) dial(keyspace string, timeout time.Duration) (*Conn, error) {
	cfg := &c.cfg
	cluster := gocql.NewCluster(cfg.Hosts...)
	cluster.Port, _ = findNativePort(cfg.Hosts) // NewClient has validated Hosts
	cluster.Keyspace = keyspace
	cluster.ProtoVersion = 4 // with version 5, Cassandra logs warnings about how the driver sets the keyspace
	cluster.Consistency, cluster.SerialConsistency = c.consistency, gocql.Serial
	if c.consistency == gocql.LocalQuorum {
		cluster.SerialConsistency = gocql.LocalSerial
	}
	cluster.Timeout, cluster.ConnectTimeout, cluster.ReconnectInterval = timeout, connectTimeout, 5*time.Second
	cluster.DefaultIdempotence, cluster.RetryPolicy = true, &gocql.SimpleRetryPolicy{NumRetries: 1}
	cluster.PageSize = pageRows
	cluster.Metadata.CacheMode = gocql.KeyspaceOnly
	cluster.PoolConfig.HostSelectionPolicy = gocql.TokenAwareHostPolicy(gocql.RoundRobinHostPolicy())
	if cfg.Datacenter != "" {
		cluster.HostFilter = gocql.DataCenterHostFilter(cfg.Datacenter)
	}
	if cfg.User != "" {
		cluster.Authenticator = gocql.PasswordAuthenticator{Username: cfg.User, Password: cfg.Password}
	}
	if cfg.TLS != nil {
		cluster.SslOpts = &gocql.SslOptions{Config: cfg.TLS}
	}
	session, err := cluster.CreateSession()
	if err != nil {
		return nil, err
	}
	return &Conn{Config: cfg, session: session, serial: cluster.SerialConsistency}, nil
}

// findNativePort returns the first port in hosts, or defaultPort. The driver uses it for
// hosts without a port, including those that it discovers.
func findNativePort(hosts []string) (int, error) {
	if len(hosts) == 0 || slices.Contains(hosts, "") {
		return 0, fmt.Errorf("hosts %q are not a list of host or host:port", hosts)
	}
	native := uint64(defaultPort)
	for _, host := range slices.Backward(hosts) {
		if _, port, err := net.SplitHostPort(host); err == nil {
			if native, err = strconv.ParseUint(port, 10, 16); err != nil {
				return 0, fmt.Errorf("host %q has a bad port", host)
			}
		}
	}
	return int(native), nil
}

// Close closes the session.
func (c *Conn) Close() { c.session.Close() }

func (c *Conn) exec(ctx context.Context, cql string, args ...any) error {
	return c.session.Query(cql, args...).ExecContext(ctx)
}

// execIf runs a conditional statement, and reports whether it was applied.
func (c *Conn) execIf(ctx context.Context, cql string, args ...any) (bool, error) {
	return c.session.Query(cql, args...).Idempotent(false).MapScanCASContext(ctx, map[string]any{})
}

// forEachRow scans each row of query into dest, and calls visit.
func forEachRow(ctx context.Context, query *gocql.Query, dest []any, visit func() error) (err error) {
	rows := query.IterContext(ctx)
	for err == nil && rows.Scan(dest...) {
		err = visit()
	}
	return errors.Join(err, rows.Close())
}

// A span is a query whose last two parameters bound a range of ids or tokens.
type span struct {
	cql   string
	args  []any
	bound func(uint64) any // maps 0 to the minimum bound and MaxUint64 to the maximum
}

func overIDs(cql string, args ...any) span {
	return span{cql, args, func(n uint64) any { return n }}
}

// overTable returns a span over all tokens of table, whose partition key is key.
func overTable(selection, table, key string) span {
	cql := fmt.Sprintf("SELECT %s FROM %s WHERE token(%[3]s) >= ? AND token(%[3]s) <= ?", selection, table, key)
	return span{cql, nil, func(n uint64) any { return int64(n ^ 1<<63) }}
}

// scan is forEachRow for a span. Cassandra aborts a read that encounters too many
// tombstones, so scan splits such a range in half and reads it again. Rows may therefore
// be visited more than once.
func (c *Conn) scan(ctx context.Context, s span, dest []any, visit func() error) error {
	var scanRange func(low, high uint64) error
	scanRange = func(low, high uint64) error {
		var visitErr error
		query := c.session.Query(s.cql, append(slices.Clip(s.args), s.bound(low), s.bound(high))...)
		err := forEachRow(ctx, query, dest, func() error { visitErr = visit(); return visitErr })
		aborted := errors.As(err, new(*gocql.RequestErrReadFailure)) || errors.As(err, new(*gocql.RequestErrReadTimeout))
		if !aborted || visitErr != nil || low == high {
			return err
		}
		middle := low + (high-low)/2
		if err := scanRange(low, middle); err != nil {
			return err
		}
		return scanRange(middle+1, high)
	}
	return scanRange(0, math.MaxUint64)
}
