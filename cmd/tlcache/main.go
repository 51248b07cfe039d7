// Command tlcache serves home timelines to Redis clients.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"tlcache/internal/daemon"
	"tlcache/internal/util/version"
)

func main() {
	cfg := daemon.DefaultConfig()
	cfg.Version = version.String()
	var f flags
	kong.Parse(&f,
		kong.Name("tlcache"),
		kong.Description("Serves Twitter-style home timelines to any Redis client."),
		kong.DefaultEnvars("TLCACHE"),
		buildDefaultVars(&cfg),
	)
	cfg.OwnsProcess, cfg.Log = true, f.Log.newLogger()
	f.apply(&cfg)
	if err := runProfiled(cfg, f.CPUProfile); err != nil {
		cfg.Log.Error(err.Error())
		os.Exit(1)
	}
}

func runProfiled(cfg daemon.Config, path string) error {
	if path == "" {
		return run(cfg)
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	if err = pprof.StartCPUProfile(file); err == nil {
		err = run(cfg)
		pprof.StopCPUProfile()
	}
	return errors.Join(err, file.Close())
}

func run(cfg daemon.Config) error {
	// Signals are caught before recovery starts, so that an early signal also causes a clean shutdown.
	stopped, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(stopped, stop) // a second signal terminates the process
	for {
		err := serve(stopped, cfg)
		if !daemon.MustRejoin(err) || stopped.Err() != nil {
			return err
		}
		cfg.Log.Warn("rejoining the cluster", "reason", err)
		time.Sleep(100 * time.Millisecond)
	}
}

func serve(stopped context.Context, cfg daemon.Config) error {
	d, err := daemon.Start(cfg)
	if err != nil {
		return err
	}
	cfg.Log.Info("ready", "addr", d.Addr(), "dir", cfg.Dir, "fsync", cfg.Fsync, "version", cfg.Version)
	select {
	case <-stopped.Done():
	case <-d.Failed():
	}
	cfg.Log.Info("stopping")
	return d.Close()
}
