package durable

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v7"

	"tlcache/internal/util/sleep"
)

const (
	// The margin is an eighth of the disk, up to maxMarginBytes. Writes are rejected when
	// at most the margin would be free after a checkpoint. Checkpoints and compactions may
	// use half of it; the other half is reserved for the log.
	maxMarginBytes = 256 << 20
	// Within lowSpaceBytes of the reserve, polling is too slow, so each append measures
	// the disk.
	lowSpaceBytes = 1 << 30

	pollInterval  = 250 * time.Millisecond
	retryInterval = 20 * time.Millisecond
)

// ErrDiskFull means that an operation needs more disk space than is available.
var ErrDiskFull = errors.New("the disk is full")

func isNoSpaceError(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// Space allocates the free space of a data directory's disk. As it runs out, first new
// writes are rejected, then checkpoints wait and compactions fail, and last the
// ballast is deleted so that the log can store the writes already admitted.
type Space struct {
	directory *Directory
	ballast   ballast

	full, isLow   atomic.Bool
	blockedWrites atomic.Int32 // writes that are waiting for free space
	watcher       atomic.Pointer[watcher]
	lastUsage     atomic.Pointer[Usage]

	compactedBytes  atomic.Int64 // written by the latest compaction
	compactionBytes atomic.Int64 // free space required to retry a failed compaction

	measuring sync.Mutex
}

type watcher struct {
	ctx          context.Context
	unsavedBytes func() int64
}

// Usage describes the disk. Its sizes are 0 if the filesystem does not report them.
type Usage struct {
	FreeBytes, TotalBytes int64
	// ReserveBytes is the minimum of FreeBytes at which writes are admitted.
	ReserveBytes int64
	IsFull       bool
}

func (u Usage) marginBytes() int64 { return min(u.TotalBytes/8, maxMarginBytes) }

// spareBytes returns the space that checkpoints and compactions may use.
func (u Usage) spareBytes() int64 {
	if u.TotalBytes == 0 {
		return math.MaxInt64
	}
	return u.FreeBytes - u.marginBytes()/2
}

func newSpace(f *Directory) *Space {
	s := &Space{directory: f, ballast: ballast{fs: f.FS, path: f.Path(ballastFile)}}
	s.Measure()
	return s
}

// IsFull reports whether new writes must be rejected. It is one atomic load.
func (s *Space) IsFull() bool { return s.full.Load() }

// LastUsage returns the last result of Measure. It is one atomic load.
func (s *Space) LastUsage() Usage { return *s.lastUsage.Load() }

// CanFit reports whether a checkpoint of checkpointBytes can be written without waiting.
func (s *Space) CanFit(checkpointBytes int64) bool {
	const indexBytes = 64 << 10 // minimum overhead of an sstable
	return checkpointBytes == 0 || s.blockedWrites.Load() == 0 && s.readUsage().spareBytes() >= checkpointBytes+indexBytes
}

// CheckHeadroom returns ErrDiskFull unless size bytes can be written without
// reaching the reserve.
func (s *Space) CheckHeadroom(size int64) error {
	if u := s.Measure(); u.IsFull || u.TotalBytes > 0 && u.FreeBytes < u.ReserveBytes+size {
		return fmt.Errorf("%w: %d bytes are free and %d are required", ErrDiskFull, u.FreeBytes, u.ReserveBytes+size)
	}
	return nil
}

// Watch polls the disk and restores the ballast until stop is called. unsavedBytes
// returns the size of the next checkpoint. Writes wait for free space only between
// Watch and stop, so a full disk cannot block startup or shutdown.
func (s *Space) Watch(unsavedBytes func() int64) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	s.watcher.Store(&watcher{ctx, unsavedBytes})
	var polling sync.WaitGroup
	polling.Go(func() {
		for {
			if u := s.Measure(); u.FreeBytes >= u.ReserveBytes && s.blockedWrites.Load() == 0 {
				s.ballast.restore(u)
			}
			if sleep.For(ctx, pollInterval) != nil {
				return
			}
		}
	})
	return func() {
		cancel()
		polling.Wait()
	}
}

// MeasureIfLow measures the disk if free space is near the reserve. Call it after a
// write.
func (s *Space) MeasureIfLow() {
	if s.isLow.Load() {
		s.Measure()
	}
}

// Measure returns the disk's current usage, and updates whether writes are rejected.
func (s *Space) Measure() Usage {
	s.measuring.Lock()
	defer s.measuring.Unlock()
	u, wasFull := s.readUsage(), s.IsFull()
	if margin := u.marginBytes(); margin > 0 {
		u.ReserveBytes = max(margin, margin/2+s.compactionBytes.Load()) + s.ballast.missingBytes(u)
		if w := s.watcher.Load(); w != nil {
			u.ReserveBytes += w.unsavedBytes()
		}
		if wasFull {
			u.ReserveBytes += margin / 4 // hysteresis, so that the state does not flip with each write
		}
	}
	u.IsFull = u.FreeBytes < u.ReserveBytes || s.blockedWrites.Load() > 0 || s.ballast.isDropped.Load()
	s.lastUsage.Store(new(u))
	s.full.Store(u.IsFull)
	s.isLow.Store(u.TotalBytes > 0 && u.FreeBytes < u.ReserveBytes+lowSpaceBytes)
	if u.IsFull && !wasFull {
		s.directory.Log.Warn("the disk is nearly full; rejecting writes", "free_bytes", u.FreeBytes, "reserve_bytes", u.ReserveBytes)
	} else if wasFull && !u.IsFull {
		s.directory.Log.Info("the disk has free space again; accepting writes", "free_bytes", u.FreeBytes)
	}
	return u
}

func (s *Space) readUsage() Usage {
	disk, err := s.directory.FS.GetDiskUsage(s.directory.dir)
	if err != nil || disk.TotalBytes > math.MaxInt64 {
		return Usage{}
	}
	return Usage{FreeBytes: int64(min(disk.AvailBytes, disk.TotalBytes)), TotalBytes: int64(disk.TotalBytes)}
}

// retryWithBallast is retryWhileFull, but drops the ballast before it waits.
func (s *Space) retryWithBallast(op func() error) error {
	err := op()
	if !isNoSpaceError(err) {
		return err
	}
	s.ballast.drop()
	s.Measure()
	return s.retryWhileFull(op)
}

// retryWhileFull retries op while it fails for lack of disk space. It returns
// ErrDiskFull unless Watch is running.
func (s *Space) retryWhileFull(op func() error) error {
	err := op()
	if !isNoSpaceError(err) {
		return err
	}
	s.blockedWrites.Add(1)
	defer s.blockedWrites.Add(-1)
	s.Measure()
	if w := s.watcher.Load(); w != nil {
		// Only lack of space is retried, and err holds the last attempt's result.
		_, _ = backoff.Retry(w.ctx, func() (_ struct{}, retryErr error) {
			if err = op(); isNoSpaceError(err) {
				retryErr = err
			}
			return struct{}{}, retryErr
		}, backoff.WithBackOff(backoff.NewConstantBackOff(retryInterval)), backoff.WithMaxElapsedTime(0))
	}
	if isNoSpaceError(err) {
		return fmt.Errorf("%w: %w", ErrDiskFull, err)
	}
	return err
}
