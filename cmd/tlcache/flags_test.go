package main

import (
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"

	"tlcache/internal/daemon"
)

// baseConfig returns the default configuration without the dependencies, which cannot be compared.
func baseConfig() daemon.Config {
	cfg := daemon.DefaultConfig()
	cfg.Log, cfg.FS, cfg.Now = nil, nil, nil
	return cfg
}

func parseLine(t *testing.T, line string) (daemon.Config, error) {
	var f flags
	cfg := baseConfig()
	parser, err := kong.New(&f, buildDefaultVars(&cfg))
	if err != nil {
		t.Fatal(err)
	}
	_, err = parser.Parse(strings.Fields(line))
	f.apply(&cfg)
	return cfg, err
}

func TestFlags(t *testing.T) {
	type config = daemon.Config
	for line, change := range map[string]func(*config){
		"":                                  func(*config) {},
		"--listen 127.0.0.1:1 --dir d":      func(c *config) { c.Listen, c.Dir = "127.0.0.1:1", "d" },
		"--fsync everysec --allow-flush":    func(c *config) { c.Fsync, c.AllowFlush = "everysec", true },
		"--timeline-cap 3 --fanout-chunk 4": func(c *config) { c.Overrides.TimelineCap, c.FanoutChunk = new(3), 4 },
		"--id-epoch 0 --id-time-shift 16":   func(c *config) { c.Overrides.IDEpoch, c.Overrides.IDTimeShift = new(int64(0)), new(uint(16)) },
		"--nats-url nats://localhost":       func(c *config) { c.NATSURL = "nats://localhost" },
		"--pull-threshold 0":                func(c *config) { c.PullThreshold = 0 },
		"--pull-threshold off":              func(c *config) { c.PullThreshold = math.MaxInt },
		"--maxmemory 100000000":             func(c *config) { c.MaxMemory = 100_000_000 },
		"--maxmemory 512mb":                 func(c *config) { c.MaxMemory = 512 << 20 },
		"--maxmemory 1.5GB":                 func(c *config) { c.MaxMemory = 3 << 29 },
		"--maxmemory 4GiB":                  func(c *config) { c.MaxMemory = 4 << 30 },
		"--retention 100d":                  func(c *config) { c.Overrides.Retention = new(2400 * time.Hour) },
		"--retention off":                   func(c *config) { c.Overrides.Retention = new(time.Duration(0)) },
		"--idle-timeline 1h30m":             func(c *config) { c.IdleTimeline = 90 * time.Minute },
		"--idle-timeline off":               func(c *config) { c.IdleTimeline = 0 },
	} {
		expected := baseConfig()
		change(&expected)
		if actual, err := parseLine(t, line); err != nil || !reflect.DeepEqual(actual, expected) {
			t.Errorf("%q parsed to %+v, %v; expected %+v", line, actual, err, expected)
		}
	}
}

func TestBadValueNamesItsFlag(t *testing.T) {
	for _, line := range []string{
		"--fsync=never", "--pull-threshold=many", "--id-time-shift=-1",
		"--maxmemory=lots", "--maxmemory=-1gb", "--maxmemory=9eib", "--maxmemory=1,5gb",
		"--retention=100", "--retention=d", "--retention=-1d", "--idle-timeline=999999d",
	} {
		flag, _, _ := strings.Cut(line, "=")
		if _, err := parseLine(t, line); err == nil || !strings.Contains(err.Error(), flag) {
			t.Errorf("%q returned error %v, expected one that names %s", line, err, flag)
		}
	}
}
