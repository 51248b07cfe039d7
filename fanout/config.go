package fanout

import (
	"cmp"
	"errors"
	"log/slog"
	"runtime"
	"time"
)

// Defaults for the zero fields of a [Config].
const (
	DefaultChunkFollowers = 8192
	DefaultMaxPending     = 1 << 16
	DefaultBackoff        = 100 * time.Millisecond
)

// Config configures a [Dispatcher].
type Config struct {
	// NATSURL names a NATS server, or several of one cluster with commas
	// between them. If it is empty, a server with no open port is embedded.
	NATSURL string

	// StoreDir is the directory that the embedded server requires, although chunks stay
	// in memory. It is unused with NATSURL.
	StoreDir string

	// Instance names the stream, and is required with NATSURL. It must differ
	// between daemons that share a server, and stay the same across restarts
	// so that a daemon replaces the stream it left behind in a crash.
	Instance string

	ChunkFollowers int           // about how many followers one chunk reaches
	Workers        int           // parallel calls of Deliver; GOMAXPROCS if zero
	MaxPending     int           // posts held, dead-lettered ones included
	Backoff        time.Duration // before the first retry; it doubles for each further one
	Log            *slog.Logger  // nil discards
}

func (c Config) withDefaults() (Config, error) {
	if min(c.ChunkFollowers, c.Workers, c.MaxPending) < 0 || c.Backoff < 0 {
		return c, errors.New("chunk size, workers, pending limit and backoff must not be negative")
	}
	c.ChunkFollowers = cmp.Or(c.ChunkFollowers, DefaultChunkFollowers)
	c.Workers = cmp.Or(c.Workers, runtime.GOMAXPROCS(0))
	c.MaxPending = cmp.Or(c.MaxPending, DefaultMaxPending)
	c.Backoff = cmp.Or(c.Backoff, DefaultBackoff)
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	return c, nil
}

// maxInFlight returns how many chunks may be in NATS or with the workers. A higher
// limit amortizes writes and wake-ups, but a new small post waits behind every chunk
// in flight.
func (c Config) maxInFlight() int {
	return min(max(8, 2*c.Workers), 256)
}
