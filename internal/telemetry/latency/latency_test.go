package latency

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestBucketsAreContiguous(t *testing.T) {
	for i := range bucketCount {
		end := upperBound(i)
		if got, next := findBucket(end), findBucket(end+1); got != i || next != min(i+1, bucketCount-1) {
			t.Fatalf("bucket %d ends at %d, which maps to bucket %d; the next duration maps to bucket %d", i, end, got, next)
		}
	}
	if first, last := findBucket(0), findBucket(math.MaxInt64); first != 0 || last != bucketCount-1 {
		t.Errorf("the minimum and maximum durations map to buckets %d and %d", first, last)
	}
}

func TestAgreesWithSortedDurations(t *testing.T) {
	var (
		h     Histogram
		all   []time.Duration
		total time.Duration
	)
	if got := h.Snapshot().Percentile(50); got != 0 {
		t.Errorf("the median of an empty histogram is %v, expected 0", got)
	}
	rng := rand.New(rand.NewPCG(1, 2))
	for range 2500 {
		d := time.Duration(math.Exp2(rng.Float64() * 35))
		h.Add(d, 4)
		all, total = append(all, d, d, d, d), total+4*d
	}
	slices.Sort(all)

	s := h.Snapshot()
	if s.Count != 10_000 || h.Count() != s.Count || s.Total != total {
		t.Errorf("counted %d and %d events in %v, expected 10000 in %v", s.Count, h.Count(), s.Total, total)
	}
	for _, p := range []float64{1, 50, 99, 99.9, 100} {
		if got, exact := s.Percentile(p), all[int(math.Round(p*100))-1]; got < exact || got > exact+exact/8 {
			t.Errorf("p%v is %v, expected at most an eighth above %v", p, got, exact)
		}
	}
	for d := time.Duration(1); d < time.Minute; d *= 2 {
		if expected, _ := slices.BinarySearch(all, d+1); s.CountAtMost(d) != uint64(expected) {
			t.Errorf("%d events are within %v, expected %d", s.CountAtMost(d), d, expected)
		}
	}
}
