package daemon

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strconv"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/cockroachdb/pebble/v2/vfs"

	"tlcache/fanout"
	"tlcache/internal/state/settings"
	"tlcache/server"
)

// MinMemory is the smallest valid MaxMemory. Below it, the libraries' own usage leaves too little
// for the cache.
const MinMemory = 80 << 20

// Config holds a daemon's settings and dependencies. Start from DefaultConfig.
type Config struct {
	Listen, Dir   string
	Fsync         string // "always" or "everysec"
	PullThreshold int    // math.MaxInt fans out every post
	FanoutChunk   int
	MaxMemory     int64
	IdleTimeline  time.Duration
	NATSURL       string
	AllowFlush    bool

	// Overrides replace the settings that are stored with the data.
	Overrides settings.Overrides

	PasswordFile, TLSCert, TLSKey string

	HTTP    HTTPConfig
	Archive ArchiveConfig
	Cluster ClusterConfig

	// OwnsProcess means that the daemon is the only user of this process, so it may set the Go memory limit.
	OwnsProcess bool
	Version     string
	Log         *slog.Logger

	// FS holds Dir.
	FS vfs.FS
	// Now is the clock for generated ids, expiry, retention and idle timelines.
	Now func() time.Time
	// WrapFanoutTarget, if not nil, decorates the target that fan-out delivers to.
	WrapFanoutTarget func(fanout.Target) fanout.Target

	// Tunables that have no flag. Zero selects the default.

	// CacheBytes is a fixed budget for rows and timelines. By default they get the part of
	// MaxMemory that the rest of the process does not use.
	CacheBytes int64
	// FanoutBackoff is the delay before the first retry of a failed chunk.
	FanoutBackoff time.Duration
	// ScanTimeout is how long one read may spend merging sources.
	ScanTimeout time.Duration
}

// DefaultConfig returns the settings of a daemon started with no flag.
func DefaultConfig() Config {
	return Config{
		Listen:        "127.0.0.1:6380",
		Dir:           "tlcache-data",
		Fsync:         "always",
		PullThreshold: 250_000,
		FanoutChunk:   fanout.DefaultChunkFollowers,
		MaxMemory:     getAvailableMemory() / 4 * 3,
		IdleTimeline:  30 * 24 * time.Hour,
		Version:       "devel",
		Log:           slog.New(slog.DiscardHandler),
		FS:            vfs.Default,
		Now:           time.Now,
	}
}

// getAvailableMemory returns the smaller of the machine's memory and the cgroup's limit, in bytes.
func getAvailableMemory() int64 {
	machine, err := memlimit.FromSystem()
	if err != nil {
		return 0 // validate then asks for --maxmemory
	}
	if cgroup, err := memlimit.FromCgroup(); err == nil {
		machine = min(machine, cgroup)
	}
	return int64(machine)
}

func (c *Config) validate() error {
	var errs []error
	check := func(ok bool, format string, a ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf(format, a...))
		}
	}
	check(c.Dir != "", "--dir must not be empty")
	check(c.Fsync == "always" || c.Fsync == "everysec", "--fsync must be always or everysec, not %q", c.Fsync)
	check(c.PullThreshold >= 0, "--pull-threshold must be 0 or more, or off, and is %d", c.PullThreshold)
	check(c.FanoutChunk >= 1, "--fanout-chunk must be at least 1, and is %d", c.FanoutChunk)
	check(c.MaxMemory >= MinMemory, "--maxmemory must be at least %dmb, and is %d bytes", MinMemory>>20, c.MaxMemory)
	check(c.IdleTimeline >= 0, "--idle-timeline must not be negative, and is %v", c.IdleTimeline)
	// The engine validates the overrides again with the stored settings. A shift of 0 is valid with any epoch.
	unstored := settings.Default()
	unstored.IDs.TimeShift = 0
	errs = append(errs, c.Overrides.ApplyTo(unstored).Validate(c.Now()))
	check((c.TLSCert == "") == (c.TLSKey == ""), "--tls-cert and --tls-key must be given together")
	check(c.Cluster.Advertise == "" || c.Cluster.Name != "", "--advertise needs --cluster")
	return errors.Join(errs...)
}

// listSettings returns the CONFIG GET parameters other than the stored settings: the remaining
// flags, and the parameters that Redis tools query.
func (c *Config) listSettings() map[string]string {
	threshold := "off"
	if c.PullThreshold != math.MaxInt {
		threshold = strconv.Itoa(c.PullThreshold)
	}
	return map[string]string{
		"appendonly":       "yes",
		"appendfsync":      c.Fsync,
		"save":             "",
		"databases":        "1",
		"maxclients":       strconv.Itoa(server.ConnectionLimit(c.MaxMemory)),
		"maxmemory":        strconv.FormatInt(c.MaxMemory, 10),
		"maxmemory-policy": "noeviction",
		"fsync":            c.Fsync,
		"pull-threshold":   threshold,
		"fanout-chunk":     strconv.Itoa(c.FanoutChunk),
		"idle-timeline":    c.IdleTimeline.String(),
	}
}
