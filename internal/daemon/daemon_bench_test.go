package daemon

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"testing"

	"tlcache/internal/api/resp"
	"tlcache/internal/util/process"
	"tlcache/protocol"
)

// These benchmarks run commands without a socket, in pipelines of pipelineDepth requests.
const (
	pipelineDepth = 32
	firstTweet    = 1 << 60
)

type stubConn struct{}

func (stubConn) ID() uint64            { return 1 }
func (stubConn) RemoteAddr() net.Addr  { return &net.TCPAddr{} }
func (stubConn) LocalAddr() net.Addr   { return &net.TCPAddr{} }
func (stubConn) Wake()                 {}
func (stubConn) LimitRequestBytes(int) {}
func (stubConn) Disconnect(error)      {}
func (stubConn) Close()                {}

type benchClient struct {
	*testing.B
	daemon  *Daemon
	session *resp.Session
	out     protocol.Writer
	tweets  int
}

// startUnsynced starts a daemon whose replies do not wait for the disk.
func startUnsynced(tb testing.TB, adjust func(*Config)) *Daemon {
	cfg := DefaultConfig()
	cfg.Listen, cfg.Dir, cfg.Fsync = "127.0.0.1:0", tb.TempDir(), "everysec"
	if adjust != nil {
		adjust(&cfg)
	}
	d, err := Start(cfg)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { d.Close() })
	return d
}

func newBenchClient(b *testing.B, adjust func(*Config)) *benchClient {
	return (&benchClient{B: b, daemon: startUnsynced(b, adjust)}).newSession()
}

// newSession returns a client with a new session on the same daemon.
func (r *benchClient) newSession() *benchClient {
	return &benchClient{B: r.B, daemon: r.daemon, session: r.daemon.respHandler.Open(stubConn{})}
}

func formatRequest(format string, a ...any) protocol.Request {
	return bytes.Fields(fmt.Appendf(nil, format, a...))
}

func (r *benchClient) sendCommand(format string, a ...any) { r.send(formatRequest(format, a...)) }

func (r *benchClient) send(requests ...protocol.Request) {
	for len(requests) > 0 {
		r.out.Buf = r.out.Buf[:0]
		done, err := r.session.Execute(r.Context(), requests, &r.out)
		if err != nil || r.out.Buf[0] == '-' {
			r.Fatalf("%q: %q, %v", requests[0], r.out.Buf, err)
		}
		requests = requests[done:]
	}
}

// follow makes every timeline follow followCount random authors from [first, end).
func (r *benchClient) follow(timelines, followCount, first, end int) {
	random := rand.New(rand.NewPCG(1, uint64(first)))
	for timeline := range timelines {
		var sources strings.Builder
		for i := range followCount {
			share := (end - first) / followCount
			fmt.Fprint(&sources, " ", first+i*share+random.IntN(share))
		}
		r.sendCommand("TL.FOLLOW home:%d%s", timeline, &sources)
	}
}

// post posts times tweets for every author in [0, end), in random order.
func (r *benchClient) post(end, times int) {
	for range times {
		for _, author := range rand.Perm(end) {
			r.postBy(author)
		}
	}
}

func (r *benchClient) postBy(author int) {
	r.tweets++
	r.sendCommand("TWEET.POST %d %s ID %d", author, strings.Repeat("x", 100), firstTweet+r.tweets)
}

// prepareReads returns one request for each timeline, in random order, after sending them once to
// build the windows.
func (r *benchClient) prepareReads(timelines int, format string) (requests []protocol.Request) {
	r.sendCommand("FANOUT.WAIT")
	for _, timeline := range rand.Perm(timelines) {
		requests = append(requests, formatRequest(format, timeline))
	}
	r.send(requests...)
	return requests
}

// measure sends requests in a loop, and calls between before each pipeline. It also reports the CPU
// time of the whole process.
func (r *benchClient) measure(requests []protocol.Request, between func()) {
	if err := r.daemon.Checkpoint(); err != nil {
		r.Fatal(err)
	}
	pipelines := slices.Collect(slices.Chunk(requests, pipelineDepth))
	r.ReportAllocs()
	r.ResetTimer()
	user, system := process.CPUTime()
	for i, sent := 0, 0; sent < r.N; i++ {
		if between != nil {
			between()
		}
		next := pipelines[i%len(pipelines)]
		r.send(next...)
		sent += len(next)
	}
	userAfter, systemAfter := process.CPUTime()
	r.ReportMetric(float64(userAfter-user+systemAfter-system)/float64(r.N), "cpu-ns/op")
}

// runSubBenchmark runs a sub-benchmark that reuses r's data, which is too slow to load for each b.N.
func (r *benchClient) runSubBenchmark(name string, run func()) {
	parent := r.B
	parent.Run(name, func(b *testing.B) {
		r.B = b
		run()
	})
	r.B = parent
}

// There are enough timelines that none is read often enough to become hot.
const timelines, authors = 50_000, 20_000

func BenchmarkPage(b *testing.B) {
	r := newBenchClient(b, func(cfg *Config) { cfg.PullThreshold = timelines / 2 })
	r.follow(timelines, 40, 0, authors)
	r.post(authors, 5)
	packed, rows := r.prepareReads(timelines, "TL.RANGE home:%d PACKED"), r.prepareReads(timelines, "TL.RANGE home:%d")
	long := r.prepareReads(timelines, "TL.RANGE home:%d COUNT 200 PACKED")
	withTweets := r.prepareReads(timelines, "TL.RANGE home:%d WITHTWEETS VIEWER 1")
	r.runSubBenchmark("packed", func() { r.measure(packed, nil) })
	r.runSubBenchmark("packed-200", func() { r.measure(long, nil) })
	r.runSubBenchmark("default", func() { r.measure(rows, nil) })
	r.runSubBenchmark("withtweets", func() { r.measure(withTweets, nil) })
	r.runSubBenchmark("default-hot", func() { r.measure(slices.Repeat(rows[:1], pipelineDepth), nil) })
	// MUTES with a missing key does not change the reply, but bypasses the hot reply cache.
	r.runSubBenchmark("default-hot-uncached", func() {
		r.measure(slices.Repeat([]protocol.Request{formatRequest("TL.RANGE home:0 MUTES none")}, pipelineDepth), nil)
	})

	for tweet := range r.tweets {
		if rand.IntN(100) < 30 {
			r.sendCommand("TWEET.DEL %d", firstTweet+1+tweet)
		}
	}
	r.runSubBenchmark("default-30%-deleted", func() { r.measure(rows, nil) })
	r.runSubBenchmark("packed-30%-deleted", func() { r.measure(packed, nil) })
}

// Every timeline follows the same 20 celebrities, and between two reads of a
// timeline about two of them post.
func BenchmarkCelebrities(b *testing.B) {
	const celebrities = 20
	r := newBenchClient(b, func(cfg *Config) { cfg.PullThreshold = timelines / 2 })
	r.follow(timelines, 40, 0, authors)
	r.follow(timelines, celebrities, authors, authors+celebrities)
	r.post(authors, 5)
	for i := range 10 * celebrities {
		r.postBy(authors + i%celebrities)
	}
	r.post(authors, 1)
	rows := r.prepareReads(timelines, "TL.RANGE home:%d")
	r.runSubBenchmark("quiet", func() { r.measure(rows, nil) })
	pipelines := 0
	r.runSubBenchmark("posting", func() {
		r.measure(rows, func() {
			if pipelines++; pipelines%(timelines/pipelineDepth/2) == 0 {
				r.postBy(authors + r.tweets%celebrities)
			}
		})
	})
}

// One operation evicts a timeline of 200 follows and reads it again, which
// rebuilds its whole window of 800.
func BenchmarkRebuild(b *testing.B) {
	const timelines = 2000
	r := newBenchClient(b, nil)
	r.follow(timelines, 200, 0, authors)
	r.post(authors, 20)
	reads, evictions := r.prepareReads(timelines, "TL.RANGE home:%d"), r.prepareReads(timelines, "TL.EVICT home:%d")
	r.send(reads...)
	for i := 0; b.Loop(); i++ {
		if i%timelines == 0 {
			r.send(evictions...)
		}
		r.send(reads[i%timelines])
	}
}

func BenchmarkWrite(b *testing.B) {
	const keys, distinct = 10_000, 1 << 20
	r := newBenchClient(b, nil)
	r.sendCommand("BF.RESERVE seen 0.01 %d", distinct)
	popular := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.01, 1, 5*keys)
	for _, w := range []struct {
		name    string
		request func(i int) protocol.Request
	}{
		{"push", func(i int) protocol.Request {
			return formatRequest("TL.PUSH list:%d %d 7", i*7919%keys, firstTweet+i/70)
		}},
		{"like", func(int) protocol.Request {
			return formatRequest("LIKE.ADD %d %d", firstTweet+popular.Uint64(), firstTweet+uint64(rand.Uint32()))
		}},
		{"follow", func(i int) protocol.Request { return formatRequest("TL.FOLLOW home:%d %d", i/100, rand.IntN(10*keys)) }},
		{"post", func(int) protocol.Request { return formatRequest("TWEET.POST %d %0100d", rand.IntN(10*keys), 0) }},
		{"increment", func(int) protocol.Request { return formatRequest("HINCRBY post:%d views 1", rand.IntN(5*keys)) }},
		{"bloom-add", func(i int) protocol.Request { return formatRequest("BF.ADD seen %d", i%distinct) }},
		{"bloom-exists", func(int) protocol.Request { return formatRequest("BF.EXISTS seen %d", rand.IntN(2*distinct)) }},
	} {
		requestCount := 0
		r.runSubBenchmark(w.name, func() {
			requests := make([]protocol.Request, r.N)
			for i := range requests {
				requests[i] = w.request(requestCount + i)
			}
			requestCount += r.N
			r.measure(requests, nil)
		})
	}
}
