package main

import (
	"bytes"
	"fmt"
	"log/slog"
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kong"
	"github.com/dustin/go-humanize"

	"tlcache/internal/daemon"
	"tlcache/internal/state/settings"
)

const day = 24 * time.Hour

type flags struct {
	Listen        string    `default:"${listen}" help:"Address to serve RESP on."`
	Dir           string    `default:"${dir}" help:"Data directory."`
	Fsync         string    `default:"${fsync}" enum:"always,everysec" help:"When the log is synced to disk. always: before any reply that depends on the write. everysec: in the background, so a crash may lose the last second of writes. In a cluster, everysec leaves syncing to NATS's sync_interval."`
	PullThreshold threshold `default:"${threshold}" help:"Follower count above which a source's posts are merged at read time instead of fanned out, or off."`
	FanoutChunk   int       `default:"${chunk}" help:"Number of followers in one fan-out chunk (one NATS message)."`
	Maxmemory     size      `placeholder:"SIZE" help:"Memory limit for the whole process, such as 512mb or 4GiB. The default is three quarters of the machine's memory or the cgroup's limit."`
	IdleTimeline  period    `default:"${idle}" help:"Time without a read after which a timeline is evicted from memory and skipped by fan-out, or off."`
	NATSURL       string    `name:"nats-url" placeholder:"URL" help:"External NATS server with JetStream. A single server uses it for fan-out instead of the embedded one. A cluster stores its log there."`
	AllowFlush    bool      `help:"Allow FLUSHALL and FLUSHDB, which delete all data."`

	TimelineCap *int    `placeholder:"N" group:"Stored with the data (an omitted flag keeps the stored value):" help:"Maximum number of pushed entries that a timeline stores, and of followed tweets that it caches. Initially ${cap}. Lowering it deletes pushed entries permanently."`
	Retention   *period `placeholder:"PERIOD" group:"Stored with the data (an omitted flag keeps the stored value):" help:"Timelines omit entries whose ids are older than this, such as 100d. Initially off."`
	IDEpoch     *int64  `name:"id-epoch" placeholder:"MS" group:"Stored with the data (an omitted flag keeps the stored value):" help:"Epoch of the timestamp in an id, in Unix milliseconds. Initially ${epoch}."`
	IDTimeShift *uint   `name:"id-time-shift" placeholder:"BITS" group:"Stored with the data (an omitted flag keeps the stored value):" help:"Number of low bits in an id below its timestamp. Initially ${shift}."`

	PasswordFile string `placeholder:"FILE" help:"File with one line: the password that clients must authenticate with."`
	TLSCert      string `name:"tls-cert" placeholder:"FILE" help:"PEM certificate chain. If set, every port accepts only TLS."`
	TLSKey       string `name:"tls-key" placeholder:"FILE" help:"PEM private key for --tls-cert."`

	Cluster   string `placeholder:"NAME" help:"Name of the cluster to join. Requires --nats-url and --cassandra."`
	Advertise string `placeholder:"HOST:PORT" help:"Address at which clients and other nodes reach this node. The default is --listen."`

	HTTP    httpFlags    `embed:""`
	Log     logFlags     `embed:""`
	Archive archiveFlags `embed:""`

	CPUProfile string           `name:"cpu-profile" hidden:"" help:"File to write a CPU profile of the whole run to."`
	Version    kong.VersionFlag `env:"-" help:"Print the version."`
}

func buildDefaultVars(cfg *daemon.Config) kong.Vars {
	return kong.Vars{
		"listen":    cfg.Listen,
		"dir":       cfg.Dir,
		"fsync":     cfg.Fsync,
		"threshold": fmt.Sprint(cfg.PullThreshold),
		"cap":       fmt.Sprint(settings.Default().TimelineCap),
		"epoch":     fmt.Sprint(settings.Default().IDs.Epoch),
		"shift":     fmt.Sprint(settings.Default().IDs.TimeShift),
		"chunk":     fmt.Sprint(cfg.FanoutChunk),
		"idle":      fmt.Sprintf("%dd", cfg.IdleTimeline/day),
		"version":   "tlcache " + cfg.Version,
	}
}

func (f *flags) apply(cfg *daemon.Config) {
	cfg.Listen, cfg.Dir, cfg.Fsync = f.Listen, f.Dir, f.Fsync
	cfg.PullThreshold, cfg.FanoutChunk = int(f.PullThreshold), f.FanoutChunk
	cfg.IdleTimeline = time.Duration(f.IdleTimeline)
	cfg.Overrides = settings.Overrides{
		TimelineCap: f.TimelineCap, IDEpoch: f.IDEpoch, IDTimeShift: f.IDTimeShift, Retention: (*time.Duration)(f.Retention),
	}
	cfg.NATSURL, cfg.AllowFlush = f.NATSURL, f.AllowFlush
	cfg.PasswordFile, cfg.TLSCert, cfg.TLSKey = f.PasswordFile, f.TLSCert, f.TLSKey
	cfg.Cluster.Name, cfg.Cluster.Advertise = f.Cluster, f.Advertise
	f.HTTP.apply(cfg)
	f.Archive.apply(cfg)
	if f.Maxmemory != 0 {
		cfg.MaxMemory = int64(f.Maxmemory)
	}
}

type logFlags struct {
	LogFormat string     `default:"text" enum:"text,json" help:"Log format: text or json."`
	LogLevel  slog.Level `default:"info" help:"Minimum log level: debug, info, warn or error."`
}

func (f *logFlags) newLogger() *slog.Logger {
	options := &slog.HandlerOptions{Level: f.LogLevel}
	if f.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

// A threshold is a count, or "off" for math.MaxInt.
type threshold int

func (t *threshold) UnmarshalText(text []byte) error {
	n, err := strconv.Atoi(string(text))
	if string(text) == "off" {
		n = math.MaxInt
	} else if err != nil {
		return fmt.Errorf("%q is not a number or off", text)
	}
	*t = threshold(n)
	return nil
}

// A size is a byte count with an optional unit. As in Redis, kb, mb and gb are powers of 1024.
type size int64

var binaryUnits = strings.NewReplacer("kb", "kib", "mb", "mib", "gb", "gib", "tb", "tib")

func (s *size) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(binaryUnits.Replace(strings.ToLower(string(text))))
	if err != nil || n > math.MaxInt64 || bytes.ContainsRune(text, ',') { // ParseBytes would read 1,5gb as 15gb
		return fmt.Errorf("%q is not a size such as 512mb or 4GiB", text)
	}
	*s = size(n)
	return nil
}

// A period is a duration that may also be given in days, or "off" for 0.
type period time.Duration

func (p *period) UnmarshalText(text []byte) error {
	d, err := parsePeriod(string(text))
	if err != nil {
		return fmt.Errorf("%q is not a period such as 90s, 12h or 30d, or off", text)
	}
	*p = period(d)
	return nil
}

func parsePeriod(text string) (time.Duration, error) {
	if text == "off" {
		return 0, nil
	}
	days, ok := strings.CutSuffix(text, "d")
	if !ok {
		return time.ParseDuration(text)
	}
	n, err := strconv.ParseUint(days, 10, 16)
	return time.Duration(n) * day, err
}
