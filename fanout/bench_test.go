package fanout

import (
	"slices"
	"testing"
	"time"
)

const largeFollowerCount = 1_000_000

// A spinner is a Target that only uses up time.
type spinner struct {
	perFollower time.Duration
	single      chan time.Time // if set, gets the time of each delivery to one follower
}

func (spinner) Split(source, from uint32, n int) uint32 { return split(source, from, n) }

func (spinner) Delivered([]Post) {}

func (s spinner) Deliver(parts []Part) (int, error) {
	n, began := countFollowers(parts), time.Now()
	if n == 1 && s.single != nil {
		s.single <- began
	}
	for time.Since(began) < time.Duration(n)*s.perFollower {
		continue
	}
	return n, nil
}

func startBench(b *testing.B, target spinner) *Dispatcher {
	b.ReportAllocs()
	return start(b, Config{ChunkFollowers: DefaultChunkFollowers}, target)
}

func keepLargePostsPending(b *testing.B, d *Dispatcher) {
	for d.Stats().Pending < 10 {
		offer(b, d, post(1, largeFollowerCount))
	}
}

// Deliveries are free here, so all the time is overhead.
func BenchmarkChunkOverhead(b *testing.B) {
	for name, posts := range map[string][]Post{
		"alone":   {post(1, 1)},
		"giant":   {post(1, 10*largeFollowerCount)},
		"batched": slices.Repeat([]Post{post(1, 200)}, 10_000),
	} {
		b.Run(name, func(b *testing.B) {
			d := startBench(b, spinner{})
			for b.Loop() {
				for _, p := range posts {
					d.Offer(p)
				}
				wait(b, d)
			}
			elapsed, stats := float64(b.Elapsed()), d.Stats()
			b.ReportMetric(elapsed/float64(stats.Chunks), "ns/chunk")
			b.ReportMetric(elapsed/float64(stats.Deliveries), "ns/follower")
		})
	}
}

func BenchmarkGiantPost(b *testing.B) {
	d := startBench(b, spinner{perFollower: 20 * time.Nanosecond})
	for b.Loop() {
		offer(b, d, post(1, largeFollowerCount))
		wait(b, d)
	}
}

func BenchmarkSmallPostBehindGiants(b *testing.B) {
	target := spinner{perFollower: 20 * time.Nanosecond, single: make(chan time.Time, 1)}
	d := startBench(b, target)
	var waits []time.Duration
	for b.Loop() {
		keepLargePostsPending(b, d)
		time.Sleep(batchGap) // arrive at some point during the large posts' delivery
		offered := time.Now()
		offer(b, d, post(2, 1))
		waits = append(waits, (<-target.single).Sub(offered))
	}
	slices.Sort(waits)
	b.ReportMetric(float64(waits[len(waits)/2].Microseconds()), "p50-wait-µs")
	b.ReportMetric(float64(waits[len(waits)*99/100].Microseconds()), "p99-wait-µs")
}

func BenchmarkStartAndClose(b *testing.B) {
	b.ReportAllocs()
	cfg := Config{StoreDir: b.TempDir()}
	for b.Loop() {
		d, err := Start(cfg, spinner{})
		must(b, err)
		must(b, d.Close())
	}
}
