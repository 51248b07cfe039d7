// Package daemon assembles a tlcache server from the data directory, the engine, the service and the listeners.
package daemon

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"tlcache/durable"
	"tlcache/durable/journal"
	"tlcache/durable/store"
	"tlcache/fanout"
	"tlcache/internal/api/resp"
	"tlcache/internal/engine"
	"tlcache/internal/service"
	"tlcache/internal/state/feed"
	"tlcache/server"
)

// drainTimeout is how long Close waits for clients to read their last replies.
const drainTimeout = 5 * time.Second

// A Daemon is a running tlcache.
type Daemon struct {
	*engine.Engine
	cfg         Config
	access      accessControl
	address     *net.TCPAddr // as configured
	addr        net.Addr     // as bound
	directory   *durable.Directory
	service     *service.Service
	respHandler *resp.Handler
	archive     *archiving // nil without Cassandra
	http        httpPort

	// Earlier steps of Start fill in these fields for later steps.
	engine        engine.Config
	serviceConfig service.Config
	respConfig    resp.Config
	writeChecks   []func() error // an error rejects writes; each runs under the engine's lock

	closers []func() error
	close   func() error
}

// Start recovers the state from the data directory and returns once the daemon is serving.
func Start(cfg Config) (*Daemon, error) {
	d := &Daemon{cfg: cfg}
	d.close = sync.OnceValue(func() (err error) {
		for _, closer := range slices.Backward(d.closers) {
			err = errors.Join(err, closer())
		}
		return err
	})
	for _, step := range d.listStartSteps() {
		if err := step(); err != nil {
			return nil, errors.Join(err, d.Close())
		}
	}
	return d, nil
}

func (d *Daemon) listStartSteps() []func() error {
	if d.cfg.Cluster.Name == "" {
		return []func() error{
			d.configure, d.startTelemetry, d.openDirectory, d.openStore, d.openJournal, d.openArchive,
			d.openEngine, d.startArchive, d.sampleDiskBytes, d.serveRESP, d.serveHTTP, d.watchDisk,
		}
	}
	return []func() error{
		d.configure, d.checkCluster, d.startTelemetry, d.openDirectory, d.openStore, d.joinCluster, d.seedNode,
		d.openEngine, d.followCluster, d.sampleDiskBytes, d.serveRESP, d.announceNode, d.serveHTTP, d.watchDisk,
	}
}

// Addr returns the address that the daemon serves RESP on.
func (d *Daemon) Addr() string { return d.addr.String() }

// Close replies to the requests already received, takes a checkpoint and stops the daemon.
func (d *Daemon) Close() error { return d.close() }

// onClose registers undo to be called by Close, in reverse order of registration.
func (d *Daemon) onClose(undo func() error) { d.closers = append(d.closers, undo) }

func (d *Daemon) configure() (err error) {
	cfg := &d.cfg
	if err := cfg.validate(); err != nil {
		return err
	}
	if d.access, err = loadAccessControl(cfg); err != nil {
		return err
	}
	backlogPosts := int(min(cfg.MaxMemory/8192, 1<<20))
	d.engine = engine.Config{
		LazySync:    cfg.Fsync == "everysec",
		Overrides:   cfg.Overrides,
		AdmitWrites: d.admitWrites,
		Feed: feed.Config{
			PullThreshold: cfg.PullThreshold, BacklogPosts: backlogPosts, ScanTimeout: cfg.ScanTimeout,
			Now: cfg.Now,
		},
		Fanout: fanout.Config{
			NATSURL: cfg.NATSURL, ChunkFollowers: cfg.FanoutChunk, MaxPending: backlogPosts / 4,
			Backoff: cfg.FanoutBackoff, Log: cfg.Log,
		},
		WrapFanoutTarget: cfg.WrapFanoutTarget,
		Memory: engine.MemoryConfig{
			MaxBytes: cfg.MaxMemory, CacheBytes: cfg.CacheBytes, IdleTimeline: cfg.IdleTimeline, OwnsProcess: cfg.OwnsProcess,
		},
	}
	d.serviceConfig = service.Config{AllowFlush: cfg.AllowFlush}
	d.respConfig = resp.Config{Password: d.access.password, Version: cfg.Version, Settings: cfg.listSettings()}
	d.address, err = d.access.resolve("--listen", cfg.Listen)
	return err
}

func (d *Daemon) admitWrites() error {
	for _, check := range d.writeChecks {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

func (d *Daemon) openStore() error {
	rows, err := store.Open(d.directory, store.Config{
		CacheBytes: min(d.cfg.MaxMemory/32, 16<<20), CheckpointBytes: min(d.cfg.MaxMemory/16, 64<<20), Merger: feed.Merger,
	})
	if err != nil {
		return err
	}
	d.onClose(rows.Close)
	d.engine.Store, d.respConfig.DiskBytes = rows, rows.DiskBytes
	return nil
}

func (d *Daemon) openJournal() error {
	log, err := journal.Open(d.directory)
	if err != nil {
		return err
	}
	d.onClose(log.Close)
	d.engine.Log = log
	d.respConfig.DiskBytes = func() uint64 { return d.engine.Store.DiskBytes() + log.DiskBytes() }
	return nil
}

func (d *Daemon) openEngine() (err error) {
	if err := d.directory.Commit(); err != nil {
		return err
	}
	d.engine.Fanout.StoreDir, d.engine.Fanout.Instance = d.directory.Path("nats"), d.directory.Instance
	if d.Engine, err = engine.Open(d.engine); err != nil {
		return err
	}
	d.onClose(d.Engine.Close)
	return nil
}

func (d *Daemon) serveRESP() error {
	listener, err := d.access.listen(d.address)
	if err != nil {
		return err
	}
	d.addr = listener.Addr()
	connections := server.New(server.Config{
		Open:           func(c *server.Conn) server.Session { return d.respHandler.Open(c) },
		MaxConnections: server.ConnectionLimit(d.cfg.MaxMemory),
		BufferBytes:    min(d.cfg.MaxMemory/4, server.DefaultBufferBytes),
		Log:            d.cfg.Log,
	})
	d.serviceConfig.Engine = d.Engine
	d.service = service.New(d.serviceConfig)
	d.respConfig.Service, d.respConfig.Addr, d.respConfig.Connections = d.service, d.addr, connections.Stats
	d.respHandler = resp.NewHandler(d.respConfig)
	d.servePort(connections, listener, "closed connections that did not read their replies before the shutdown timeout")
	return nil
}

// A portServer is a RESP or HTTP server.
type portServer interface {
	Serve(net.Listener) error
	Shutdown(context.Context) error
}

// servePort runs s on listener until Close, which logs timeoutMessage if the shutdown exceeds drainTimeout.
func (d *Daemon) servePort(s portServer, listener net.Listener, timeoutMessage string) {
	served := make(chan error, 1)
	go func() { served <- s.Serve(listener) }()
	d.onClose(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
		defer cancel()
		if err := s.Shutdown(ctx); err != nil {
			d.cfg.Log.Warn(timeoutMessage, "timeout", drainTimeout)
		}
		return <-served
	})
}
