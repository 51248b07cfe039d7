package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"time"

	"tlcache/durable"
	"tlcache/durable/stream"
	"tlcache/internal/cluster"
	"tlcache/internal/engine"
	"tlcache/internal/service"
)

// ClusterConfig configures a cluster node. The daemon is a node if Name is set.
type ClusterConfig struct {
	Name, Advertise string

	// Timeout, Lease and LogAge tune the fields of cluster.Config with the same names. Zero selects
	// the default.
	Timeout, Lease, LogAge time.Duration
}

// MustRejoin reports whether a restart resolves err: the node was replaced as the
// writer during a write, fell behind the trimmed log, lost NATS while catching up,
// applied a write that NATS could not store, or had its NATS connection closed
// permanently.
func MustRejoin(err error) bool {
	return slices.ContainsFunc([]error{
		engine.ErrDiverged, stream.ErrFenced, stream.ErrTrimmed, stream.ErrReadFailed, stream.ErrFull, cluster.ErrConnectionClosed,
	}, func(cause error) bool { return errors.Is(err, cause) })
}

// minLogBytes is the least NATS storage that a node requests for the log.
const minLogBytes = 4 << 30

var clusterName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

func (d *Daemon) checkCluster() error {
	cfg := &d.cfg
	host, port, err := net.SplitHostPort(cfg.Cluster.Advertise)
	number, _ := strconv.ParseUint(port, 10, 16)
	switch {
	case !clusterName.MatchString(cfg.Cluster.Name):
		return fmt.Errorf("--cluster must be up to 64 letters, digits, hyphens and underscores, not %q", cfg.Cluster.Name)
	case cfg.NATSURL == "" || len(cfg.Archive.Hosts) == 0:
		return errors.New("--cluster needs --nats-url and --cassandra")
	case cfg.Cluster.Advertise == "" && (d.address.IP == nil || d.address.IP.IsUnspecified()):
		return fmt.Errorf("--listen %s needs --advertise, the address at which others reach this node", cfg.Listen)
	case cfg.Cluster.Advertise != "" && (err != nil || number == 0 || host == "" || net.ParseIP(host).IsUnspecified()):
		return fmt.Errorf("--advertise %q is not a host and port such as 10.0.0.5:6380", cfg.Cluster.Advertise)
	}
	return nil
}

// joinCluster joins the cluster and sets its log as the engine's log.
func (d *Daemon) joinCluster() (err error) {
	cfg := &d.cfg
	settings := cluster.Config{
		Name: cfg.Cluster.Name, NATSURL: cfg.NATSURL, Password: d.access.password, Log: cfg.Log,
		Settings: fmt.Sprintf("--allow-flush=%t", cfg.AllowFlush), Overrides: cfg.Overrides,
		Timeout: cmp.Or(cfg.Cluster.Timeout, cluster.DefaultTimeout),
		Lease:   cmp.Or(cfg.Cluster.Lease, cluster.DefaultLease),
		LogAge:  cmp.Or(cfg.Cluster.LogAge, cluster.DefaultLogAge),
	}
	settings.RequireSync = cfg.Fsync == "always"
	maxBacklogBytes := min(cmp.Or(cfg.Archive.MaxBacklogBytes, defaultArchive.MaxBacklogBytes), 1<<50)
	settings.LogBytes = max(minLogBytes, 2*int64(maxBacklogBytes))
	if d.access.tls != nil {
		settings.Certificate = d.access.tls.Certificates[0].Certificate[0]
	}
	node, err := cluster.Join(settings)
	if err != nil {
		return err
	}
	d.onClose(func() error { node.Close(); return nil })
	d.serviceConfig.Cluster = node
	d.engine.Log, d.engine.StartAsFollower, d.engine.AppendTimeout = node, true, settings.Timeout
	d.engine.Fanout.NATSURL = "" // a node fans out only to its own windows
	d.engine.LazySync = false    // a reply always waits for NATS to acknowledge the append
	d.writeChecks = append(d.writeChecks, d.admitClusterWrite)
	return nil
}

const errLogFull = service.Error("BACKLOG writes are rejected until NATS has free storage for the cluster's log; reads still work")

func (d *Daemon) admitClusterWrite() error {
	switch err := d.serviceConfig.Cluster.CheckWritable(); {
	case err == nil:
		return nil
	case errors.Is(err, stream.ErrFull):
		return errLogFull
	default:
		return service.Error("CLUSTERDOWN nothing was changed: " + err.Error())
	}
}

// seedNode restores the data directory from the archive, unless the log can bring it
// up to date.
func (d *Daemon) seedNode() error {
	node := d.serviceConfig.Cluster
	owner := durable.NodePrefix + node.Identity()
	if err := d.configureArchive(owner); err != nil {
		return err
	}
	d.engine.RetainedPosition = nil // the writer retains the log for the archive
	d.archive.elsewhere = func() (uint64, string) {
		if writer := node.Writer(); writer != nil {
			return writer.Archived, writer.ArchiveProblem
		}
		return 0, "the cluster has no writer"
	}
	saved, err := d.engine.Store.Position()
	if err != nil {
		return err
	}
	if d.directory.IsFresh && (saved == 0 || d.directory.IsPartiallyRestored()) {
		d.directory.Instance = owner
	} else if d.directory.Instance != owner {
		return fmt.Errorf("data directory %s is not from this cluster's log: a node starts with an empty directory", d.cfg.Dir)
	} else if isInLog, err := node.ContainsPosition(saved); isInLog || err != nil {
		return err
	}
	err = d.directory.Populate(func() error {
		if err := d.directory.Uncommit(); err != nil {
			return err
		}
		return d.archive.Restore(context.Background(), d.engine)
	})
	if err != nil {
		return fmt.Errorf("--cassandra: this node must first be restored: %w", err)
	}
	return nil
}

// followCluster applies the cluster's log until the engine is up to date.
func (d *Daemon) followCluster() error {
	node := d.serviceConfig.Cluster
	d.onClose(func() error {
		defer node.Close()
		defer node.Leave()
		tx := d.Begin()
		if tx.Read(); tx.Finish() != nil {
			return nil // a checkpoint would block on the log indefinitely
		}
		return d.drainArchive() // if this is the last node
	})
	return node.Follow(d.Engine, clusterArchive{d})
}

// announceNode publishes this node's address to the other nodes and to clients.
func (d *Daemon) announceNode() error {
	node := d.serviceConfig.Cluster
	node.Serve(cmp.Or(d.cfg.Cluster.Advertise, d.Addr()), d.measureUsage)
	d.onClose(func() error {
		if len(node.Peers()) > 0 {
			node.Leave()
		}
		return nil
	})
	return nil
}

func (d *Daemon) measureUsage() cluster.Usage {
	tx := d.Begin()
	defer tx.Release()
	cache := tx.Read().Feed.Cache.Stats()
	usage := cluster.Usage{
		Position: d.Position(), Timelines: cache.Timelines, Entries: cache.Entries,
		Deliveries: int64(d.Dispatcher.Stats().Deliveries),
	}
	if d.archive.engine.Load() != nil {
		usage.CassandraBacklog = int64(d.archive.backlog(usage.Position))
		usage.Archived, usage.ArchiveProblem = d.archive.progress()
	}
	return usage
}

// clusterArchive adapts the daemon's archive to cluster.Archive.
type clusterArchive struct{ d *Daemon }

func (a clusterArchive) Position() uint64 { return a.d.archive.Archived() }

func (a clusterArchive) Run(ctx context.Context, log *stream.Stream) {
	// Until Cassandra replies, the whole log counts as backlog.
	if start, err := log.Start(ctx); err == nil {
		tx := a.d.Begin()
		tx.Write()
		a.d.archive.logStart = start
		tx.Release()
	}
	a.d.runArchive(ctx, log, nil)
}
