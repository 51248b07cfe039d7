package bench

import (
	"context"
	"math/rand/v2"
	"time"

	"tlcache/internal/ctl/rawclient"
	"tlcache/internal/util/process"
)

// Twitter's 2012 load, applied to a million users. Only follows of users who post are loaded,
// because the others would cause no work.
const (
	twitterUsers     = 1_000_000
	twitterAuthors   = 150_000
	twitterFollowers = 60 // on average
	twitterHistory   = 3  // initial tweets per author, enough to fill a first page

	readsPerSecond = 200_000
	postsPerSecond = 5_000

	// Each cycle of writes is cyclePosts posts, then cycleLikes likes, then one delete.
	cyclePosts  = 20
	cycleLikes  = 8
	cycleWrites = cyclePosts + cycleLikes + 1

	// twitterDuration lets every author post four times.
	twitterDuration = 2 * time.Minute

	// loadIdleTimeout limits the wait for the checkpoint that loading triggers.
	loadIdleTimeout = 30 * time.Second
)

const mixedUnit = "reads"

// A mixedLoad runs reads, posts, likes and deletes concurrently at fixed rates.
type mixedLoad struct {
	sandbox       *sandbox
	authors       int
	reads, writes openLoop

	// Likes target the newest recentCount tweets in sandbox.tweetIDs. Tweets whose index is a
	// multiple of cyclePosts are reserved for deletion and never liked. nextDelete is the
	// index of the next one to delete.
	recentCount int
	nextDelete  int
}

// newTwitterSetup returns the variant whose reads use format.
func newTwitterSetup(format pageFormat) setupFunc {
	return func(ctx context.Context, sb *sandbox) (roundFunc, error) {
		graph := newPowerLawGraph(sb.scaleCount(twitterUsers), max(100, sb.scaleCount(twitterAuthors)), twitterFollowers)
		m := &mixedLoad{sandbox: sb, authors: len(graph.followers), recentCount: max(cyclePosts, sb.scaleCount(postsPerSecond))}
		history := m.authors * twitterHistory
		m.nextDelete = (history/cyclePosts + 1) * cyclePosts

		// Tweets posted before the follows exist need no fan-out.
		if err := sb.postTweets(ctx, history+m.recentCount, m.authors); err != nil {
			return nil, err
		}
		timelines, err := graph.loadFollows(ctx, sb, func(b *rawclient.Batch, author int) { b.AddUint(sb.getUserID(author)) })
		if err != nil {
			return nil, err
		}
		if err := sb.makeResident(ctx, timelines, expectPackedPage(1)); err != nil {
			return nil, err
		}

		checkPage := format.newCheck(defaultPageSize)
		m.reads = openLoop{
			perSecond: readsPerSecond * sb.cfg.Rate, connections: sb.cfg.Connections,
			send: func(b *rawclient.Batch, _ int) {
				format.endCommand(timelines.startCommand(b, "TL.RANGE", rand.IntN(timelines.count)))
			},
			receive: func(c *rawclient.Conn, _ int) error { return checkPage(c) },
		}
		m.writes = openLoop{
			perSecond: postsPerSecond * sb.cfg.Rate * cycleWrites / cyclePosts, connections: sb.cfg.Connections,
			send: m.addWrite, receive: m.readWriteReply,
		}
		_, err = sb.server.cpu.readWhenIdle(ctx, loadIdleTimeout)
		return m.runRound, err
	}
}

// countPosts returns the number of posts among the first n writes.
func countPosts(n int) int { return n/cycleWrites*cyclePosts + min(n%cycleWrites, cyclePosts) }

func isPost(n int) bool { return n%cycleWrites < cyclePosts }

func (m *mixedLoad) addWrite(b *rawclient.Batch, n int) {
	if isPost(n) {
		b.StartCommand("TWEET.POST").AddUint(m.sandbox.getUserID(countPosts(n) % m.authors)).AddBytes(getTweetText(n)).EndCommand()
		return
	}
	m.sandbox.mu.Lock()
	defer m.sandbox.mu.Unlock()
	tweets := m.sandbox.tweetIDs
	if n%cycleWrites == cycleWrites-1 && m.nextDelete < len(tweets) {
		b.StartCommand("TWEET.DEL").AddUint(tweets[m.nextDelete]).EndCommand()
		m.nextDelete += cyclePosts
		return
	}
	liked := len(tweets) - 1 - rand.IntN(m.recentCount)
	if liked%cyclePosts == 0 {
		liked--
	}
	b.StartCommand("LIKE.ADD").AddUint(tweets[liked]).AddUint(m.sandbox.getUserID(permuteIndex(n))).EndCommand()
}

func (m *mixedLoad) readWriteReply(c *rawclient.Conn, n int) error {
	if isPost(n) {
		return m.sandbox.recordPostReply(c)
	}
	return expectInt(1)(c)
}

// counters holds cumulative totals. A round reports their increase.
type counters struct {
	at                      time.Time
	reads, posts            int
	deliveries, checkpoints int
	serverCPU, clientCPU    float64 // seconds
}

func (m *mixedLoad) readCounters() (c counters, err error) {
	if err := m.sandbox.waitForFanout(); err != nil {
		return c, err
	}
	user, system := process.CPUTime()
	c = counters{at: time.Now(), reads: m.reads.requestCount, posts: countPosts(m.writes.requestCount), clientCPU: (user + system).Seconds()}
	info, err := m.sandbox.server.fetchInfo()
	if err != nil {
		return c, err
	}
	if c.deliveries, err = info.getCounter("fanout_deliveries"); err != nil {
		return c, err
	}
	if c.checkpoints, err = info.getCounter("checkpoints"); err != nil {
		return c, err
	}
	c.serverCPU, err = info.getCPUSeconds()
	return c, err
}

func (m *mixedLoad) runRound(ctx context.Context, duration time.Duration) (Metrics, error) {
	before, err := m.readCounters()
	if err != nil {
		return Metrics{}, err
	}
	latencies, err := runOpenLoops(ctx, m.sandbox.server, duration, &m.reads, &m.writes)
	if err != nil {
		return Metrics{}, err
	}
	after, err := m.readCounters()
	if err != nil {
		return Metrics{}, err
	}

	elapsed := after.at.Sub(before.at)
	metrics := computeSpeedMetrics(after.reads-before.reads, elapsed, after.serverCPU-before.serverCPU, latencies[0])
	metrics.Mixed = MixedMetrics{
		PostsPerSecond:      float64(after.posts-before.posts) / elapsed.Seconds(),
		DeliveriesPerSecond: float64(after.deliveries-before.deliveries) / elapsed.Seconds(),
		WritesPerSecond:     float64(latencies[1].TotalCount()) / elapsed.Seconds(),
		WriteLatency:        computeLatency(latencies[1]),
		Checkpoints:         float64(after.checkpoints - before.checkpoints),
		ClientCores:         (after.clientCPU - before.clientCPU) / elapsed.Seconds(),
	}
	return metrics, nil
}
