package daemon

import (
	"runtime"
	"sync/atomic"
	"testing"

	"tlcache/protocol"
)

// These benchmarks measure how wall-clock time scales with cores. Run them with -cpu 1,2.

func BenchmarkParallelPage(b *testing.B) {
	r := newBenchClient(b, nil)
	r.follow(timelines, 40, 0, authors)
	r.post(authors, 5)
	for _, form := range []struct {
		name  string
		reads []protocol.Request
	}{
		{"packed", r.prepareReads(timelines, "TL.RANGE home:%d PACKED")},
		{"default", r.prepareReads(timelines, "TL.RANGE home:%d")},
	} {
		r.runSubBenchmark(form.name, func() {
			var started atomic.Int64
			r.RunParallel(func(pb *testing.PB) {
				own, at := r.newSession(), int(started.Add(1))*1000*pipelineDepth
				for i := 0; pb.Next(); i++ {
					if i%pipelineDepth == 0 {
						own.send(form.reads[(at+i)%(timelines-pipelineDepth):][:pipelineDepth]...)
					}
				}
			})
		})
	}
}

// One operation is one delivery.
func BenchmarkParallelFanout(b *testing.B) {
	const followers, posts = 200_000, 10
	clients := map[int]*benchClient{} // by core count, which a daemon reads at startup
	b.Run("large", func(sub *testing.B) {
		cores := runtime.GOMAXPROCS(0)
		if clients[cores] == nil {
			r := newBenchClient(b, nil)
			r.follow(followers, 1, 0, 1)
			r.post(1, 100)
			r.prepareReads(followers, "TL.LEN home:%d")
			clients[cores] = r
		}
		r, sent := clients[cores], 0
		r.B = sub
		sub.ResetTimer()
		for ; sent < sub.N; sent += followers * posts {
			r.post(1, posts)
			r.sendCommand("FANOUT.WAIT")
		}
		sub.ReportMetric(float64(sub.Elapsed())/float64(sent), "ns/op")
	})
}
