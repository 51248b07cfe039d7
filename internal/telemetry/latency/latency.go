// Package latency records durations in a histogram that is cheap enough for hot
// paths: two atomic adds, to the calling processor's shard, record any number of
// equal durations.
package latency

import (
	"math"
	"math/bits"
	"sync/atomic"
	"time"

	"tlcache/internal/util/cpushard"
)

// Each power of two nanoseconds has eight buckets, so a bucket's upper bound is at
// most 12.5% above any of its values. The last bucket also counts all longer
// durations.
const (
	stepBits    = 3
	maxBits     = 36 // 69 seconds
	bucketCount = (maxBits - stepBits + 1) << stepBits
)

// A Histogram is safe for concurrent use. Its zero value is empty.
type Histogram struct {
	shards [cpushard.MaxCount]atomic.Pointer[shard] // allocated on first use
}

type shard struct {
	total  atomic.Int64
	counts [bucketCount]atomic.Uint64
}

// Add records n events that took d each.
func (h *Histogram) Add(d time.Duration, n int64) { h.AddToShard(cpushard.GetIndex(), d, n) }

// AddToShard is Add for a caller that has an index from cpushard.GetIndex.
func (h *Histogram) AddToShard(index int, d time.Duration, n int64) {
	s := h.shards[index].Load()
	if s == nil {
		h.shards[index].CompareAndSwap(nil, new(shard))
		s = h.shards[index].Load()
	}
	if d != 0 {
		s.total.Add(int64(d) * n)
	}
	s.counts[findBucket(d)].Add(uint64(n))
}

func findBucket(d time.Duration) int {
	nanos := uint64(min(max(d-1, 0), 1<<maxBits-1)) // upper bounds are inclusive
	shift := max(bits.Len64(nanos)-stepBits-1, 0)
	return shift<<stepBits + int(nanos>>shift)
}

func upperBound(bucket int) time.Duration {
	shift := max(bucket>>stepBits-1, 0)
	return time.Duration(bucket-shift<<stepBits+1) << shift
}

// Count returns how many events were recorded.
func (h *Histogram) Count() uint64 { return h.Snapshot().Count }

// A Snapshot is a copy of a Histogram.
type Snapshot struct {
	Count uint64
	Total time.Duration

	cumulative [bucketCount]uint64
}

// Snapshot returns a copy of h. It may include only part of a concurrent Add.
func (h *Histogram) Snapshot() *Snapshot {
	s := new(Snapshot)
	for index := range cpushard.Count {
		if part := h.shards[index].Load(); part != nil {
			s.add(part)
		}
	}
	return s
}

func (s *Snapshot) add(part *shard) {
	var count uint64
	for i := range part.counts {
		count += part.counts[i].Load()
		s.cumulative[i] += count
	}
	s.Count += count
	s.Total += time.Duration(part.total.Load())
}

// CountAtMost returns the number of events that took at most d. It is exact if d is a
// power of two nanoseconds below one minute.
func (s *Snapshot) CountAtMost(d time.Duration) uint64 { return s.cumulative[findBucket(d)] }

// Percentile returns a duration that p percent of the events did not exceed, or 0
// if there are no events.
func (s *Snapshot) Percentile(p float64) time.Duration {
	rank := max(uint64(math.Ceil(p*float64(s.Count)/100)), 1)
	for i, n := range s.cumulative {
		if n >= rank {
			return upperBound(i)
		}
	}
	return 0
}
