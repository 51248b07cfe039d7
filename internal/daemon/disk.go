package daemon

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"tlcache/durable"
	"tlcache/internal/service"
	"tlcache/internal/telemetry/metrics"
	"tlcache/internal/util/sleep"
)

const errDiskFull = service.Error("DISKFULL writes are rejected until the data directory's disk has more free space; reads still work")

// openDirectory opens d.directory, and adds the check that rejects writes while its disk is nearly full.
func (d *Daemon) openDirectory() (err error) {
	if d.directory, err = durable.Open(d.cfg.FS, d.cfg.Dir, d.cfg.Log); err != nil {
		return err
	}
	d.onClose(d.directory.Close)
	space := d.directory.Space
	d.writeChecks = append(d.writeChecks, func() error {
		if space.IsFull() {
			return errDiskFull
		}
		return nil
	})
	d.respConfig.Info = append(d.respConfig.Info, metrics.Section{
		Name:      "Disk",
		GetFields: func() []metrics.Field { return diskFields(space.LastUsage()) },
	})
	return nil
}

func diskFields(u durable.Usage) []metrics.Field {
	full := 0
	if u.IsFull {
		full = 1
	}
	return []metrics.Field{
		{Name: "disk_free_bytes", Value: u.FreeBytes},
		{Name: "disk_total_bytes", Value: u.TotalBytes},
		{Name: "disk_reserve_bytes", Value: u.ReserveBytes},
		{Name: "disk_full", Value: full},
	}
}

// sampleDiskBytes measures the data directory once a second. INFO reports the last sample, because
// it holds the state lock, and Pebble's metrics wait for any write of the MANIFEST.
func (d *Daemon) sampleDiskBytes() error {
	var diskBytes atomic.Uint64
	measure := d.respConfig.DiskBytes
	diskBytes.Store(measure())
	d.respConfig.DiskBytes = diskBytes.Load
	ctx, cancel := context.WithCancel(context.Background())
	var sampling sync.WaitGroup
	sampling.Go(func() {
		for sleep.For(ctx, time.Second) == nil {
			diskBytes.Store(measure())
		}
	})
	d.onClose(func() error {
		cancel()
		sampling.Wait()
		return nil
	})
	return nil
}

// watchDisk starts monitoring free space. It is the last step of Start, so that Close first cancels
// the waits for free space, which may be blocking clients.
func (d *Daemon) watchDisk() error {
	stop := d.directory.Space.Watch(d.UnsavedBytes)
	d.onClose(func() error {
		stop()
		return nil
	})
	return nil
}
