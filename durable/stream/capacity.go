package stream

import (
	"context"
	"sync/atomic"

	"github.com/nats-io/nats.go/jetstream"
)

// Thresholds, as fractions of the stream's max_bytes. The space above
// appendLimit is for barriers and claims, so that reads and failover still work.
const (
	trimWatermark   = 0.5
	resumeWatermark = 0.625
	writeWatermark  = 0.75
	appendLimit     = 0.9375
)

// usage estimates the size of the stream between two calls of Refresh.
type usage struct {
	maxBytes       atomic.Int64 // 0 or less if there is no limit
	publishedBytes atomic.Int64 // by this process
	offsetBytes    atomic.Int64 // the stream's size minus publishedBytes, at the last Refresh
	isFull         atomic.Bool
}

func (u *usage) isAbove(fraction float64, extraBytes int) bool {
	maxBytes := u.maxBytes.Load()
	return maxBytes > 0 && float64(u.offsetBytes.Load()+u.publishedBytes.Load()+int64(extraBytes)) > fraction*float64(maxBytes)
}

// Refresh returns the stream's info, and updates the estimate of its size.
func (s *Stream) Refresh(ctx context.Context) (*jetstream.StreamInfo, error) {
	publishedBytes := s.usage.publishedBytes.Load()
	info, err := FetchInfo(ctx, s.js, s.name)
	if err == nil {
		s.usage.offsetBytes.Store(int64(info.State.Bytes) - publishedBytes)
		s.usage.maxBytes.Store(info.Config.MaxBytes)
	}
	return info, err
}

// IsHalfFull reports whether the log should be trimmed regardless of its age.
func (s *Stream) IsHalfFull() bool { return s.usage.isAbove(trimWatermark, 0) }

// IsFull reports whether new writes must be rejected. It becomes true above
// writeWatermark, and stays true until the size is at most resumeWatermark, so that
// barriers and errors in the estimate do not make it alternate.
func (s *Stream) IsFull() bool {
	u := &s.usage
	if u.isAbove(writeWatermark, 0) {
		u.isFull.Store(true)
	} else if u.isFull.Load() && !u.isAbove(resumeWatermark, 0) {
		u.isFull.Store(false)
	}
	return u.isFull.Load()
}
