package fanout

import (
	"os"
	"testing"
	"time"
)

// The time is how long a reader takes to detect bytes that have arrived. Run
// it with GOMAXPROCS=1 in the environment, where it is 20 ms without yielding.
func BenchmarkPollDuringBacklog(b *testing.B) {
	d := startBench(b, spinner{perFollower: 20 * time.Nanosecond})
	r, w, err := os.Pipe()
	must(b, err)
	defer r.Close()
	defer w.Close()
	for b.Loop() {
		keepLargePostsPending(b, d)
		go func() { _, _ = w.Write([]byte{0}) }()
		_, err := r.Read(make([]byte, 1))
		must(b, err)
	}
}
