package durable

import (
	"crypto/rand"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	ballastFile = "BALLAST"
	// maxBallastBytes covers the log's memtables, which startup must flush.
	maxBallastBytes = 16 << 20
	// ballastBackoff is the delay after a failed write, which a disk quota can cause
	// although Usage reports free bytes.
	ballastBackoff = 2 * time.Second
)

// A ballast is a file that reserves disk space. It is deleted when another program
// fills the disk.
type ballast struct {
	fs   vfs.FS
	path string

	isPresent atomic.Bool // as of the last restore
	isDropped atomic.Bool // since the last restore
	failedAt  time.Time
}

func ballastBytes(u Usage) int64 { return min(u.marginBytes()/2, maxBallastBytes) }

// missingBytes returns the number of bytes that restore would write.
func (b *ballast) missingBytes(u Usage) int64 {
	if b.isPresent.Load() || b.isComplete(u) {
		return 0
	}
	return ballastBytes(u)
}

func (b *ballast) isComplete(u Usage) bool {
	info, err := b.fs.Stat(b.path)
	return ballastBytes(u) == 0 || err == nil && info.Size() >= ballastBytes(u)
}

func (b *ballast) drop() {
	b.isDropped.Store(true)
	b.isPresent.Store(false)
	_ = b.fs.Remove(b.path) // it may not exist
}

// restore writes the file unless it is complete. Only one goroutine may call it.
func (b *ballast) restore(u Usage) {
	if !b.isComplete(u) && time.Since(b.failedAt) > ballastBackoff {
		if err := b.write(ballastBytes(u)); err != nil {
			b.failedAt = time.Now()
			_ = b.fs.Remove(b.path) // it may not have been created
		}
	}
	complete := b.isComplete(u)
	if b.isPresent.Store(complete); complete {
		b.isDropped.Store(false)
	}
}

// restoreOnClose rewrites as much of a dropped ballast as fits, for the next startup.
// Even a small write during shutdown can drop it.
func (b *ballast) restoreOnClose(u Usage) {
	if b.isDropped.Load() {
		_ = b.write(min(ballastBytes(u), u.FreeBytes)) // a partial file is still useful
	}
}

func (b *ballast) write(size int64) error {
	file, err := b.fs.Create(b.path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = io.CopyN(file, rand.Reader, size) // zeros occupy no space on a compressing filesystem
	return errors.Join(err, file.Close())
}
