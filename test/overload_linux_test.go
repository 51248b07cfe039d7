//go:build !race

package test

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"tlcache/internal/daemon"
	"tlcache/internal/testutil/model"
	"tlcache/internal/testutil/testenv"
	"tlcache/internal/util/process"
	"tlcache/protocol"
)

const (
	outOfMemory    = model.Error("OOM")
	tooManyClients = model.Error("ERR max number of clients reached")
)

// dialUntilRejected opens connections until one is rejected, and returns the accepted ones.
func dialUntilRejected(t testing.TB, addr string) (served []*client) {
	t.Helper()
	for {
		c := dial(t, addr, false)
		if c.do(cmd("PING")) == tooManyClients {
			return served
		}
		served = append(served, c)
	}
}

// runLargeRequests posts and reads tweets that are large enough to need the shared buffers.
func runLargeRequests(c *client, rounds int) {
	c.t.Helper()
	text := makeRandomText(1, 64<<10)
	for range rounds {
		c.expect(model.Unspecified{}, cmd("TWEET.POST", 2, text))
		c.compare(cmd("TWEET.LIST"), text, c.asArray(c.asArray(c.mustDo("TWEET.LIST 2 COUNT 5 WITHTWEETS"))[0])[6])
	}
}

func TestTenThousandConnections(t *testing.T) {
	testenv.SkipUnlessFull(t)
	t.Parallel()
	if process.MaxDescriptors() < 15_000 {
		t.Skip("this test needs a limit of 15,000 descriptors")
	}
	s := startDaemonProcess(t, t.TempDir(), "--maxmemory", "625mb")
	others := dialUntilRejected(t, s.addr)
	if len(others) != 10_000-1 {
		t.Fatalf("%d connections were served beside the first", len(others))
	}
	for _, slow := range others {
		slow.sendIncomplete(cmd("PING"))
	}
	runLargeRequests(s.client, 20)
	s.expectPeakWithinBudget()
}

func TestConnectionsLeaveDescriptorsForTheData(t *testing.T) {
	testenv.SkipUnlessFull(t)
	t.Parallel()
	s := startInShell(t, "ulimit -n 400", t.TempDir(), "--maxmemory", "128mb")
	s.expectInfo("maxclients", 1+len(dialUntilRejected(t, s.addr)))
	for range 400 {
		dial(t, s.addr, false) // waits in the accept queue to be rejected
	}
	for s.getInfo("checkpoints") < 8 { // enough to trigger a compaction
		runLargeRequests(s.client, 10)
	}
}

func TestStalledClientsDoNotBlockOthers(t *testing.T) {
	testenv.SkipUnlessFull(t)
	t.Parallel()
	page := cmdf("TWEET.LIST 1 COUNT 100 WITHTWEETS")
	for name, stall := range map[string]func(*client){
		"sending":       func(c *client) { c.sendIncomplete(cmd("ECHO", strings.Repeat("x", 500_000))) },
		"reading pages": func(c *client) { c.send(page, page, page) },
		"reading echoes": func(c *client) {
			_ = c.write(slices.Repeat([]command{cmd("ECHO", strings.Repeat("x", 1000))}, 6000)...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := startDaemonProcess(t, t.TempDir(), "--maxmemory", "256mb")
			for id := range inclusiveRange(1, 100) {
				s.do(cmd("TWEET.POST", 1, makeRandomText(id, 64<<10)))
			}
			var stalling sync.WaitGroup
			for range 150 {
				c := dial(t, s.addr, false)
				stalling.Go(func() { stall(c) })
			}
			stalling.Wait()
			// Until the clients count as stalled, their buffers may cause a large request to be
			// rejected.
			large := cmd("ECHO", strings.Repeat("x", 7<<20))
			waitUntil(t, "a large request to be served", func() bool {
				c := dial(t, s.addr, false)
				defer c.conn.Close()
				_ = c.write(large) // the server may reject it and close the connection
				reply, _ := c.decode()
				time.Sleep(100 * time.Millisecond)
				return reply == large[1]
			})
			s.mustDo("TL.PUSH home 1 7")
			t.Logf("%d clients were evicted", s.getInfo("evicted_clients"))
			s.expectPeakWithinBudget()
		})
	}
}

// expectLimit checks that reply is an error that contains limit.
func (c *client) expectLimit(limit string, reply any) {
	c.t.Helper()
	if rejection, _ := reply.(model.Error); !strings.Contains(string(rejection), limit) {
		c.t.Errorf("got %s, expected an error with %q", formatReply(reply), limit)
	}
}

// The budget is the smallest --maxmemory that admits the largest request.
func TestLargeLimitsWithMemoryCapped(t *testing.T) {
	testenv.SkipUnlessFull(t)
	t.Parallel()
	const budget = 384 << 20
	s := startDaemonProcess(t, t.TempDir(), "--maxmemory", fmt.Sprint(budget))
	raw := func(request string) any {
		c := dial(t, s.addr, false)
		defer c.conn.Close()
		_, _ = io.WriteString(c.conn, request) // the server may reject it and close the connection
		return c.receive()
	}
	inline := func(size int) string { return "ECHO " + strings.Repeat("x", size-5) + "\r\n" }
	s.compare(cmd("an inline request"), model.Unspecified{}, raw(inline(protocol.MaxInlineBytes)))
	s.expectLimit("65536", raw(inline(protocol.MaxInlineBytes+1)))

	sized := func(size int) string {
		return string(encodeCommands([]command{cmd("BF.EXISTS", "k", strings.Repeat("x", size-39))}))
	}
	s.compare(cmd("the largest request"), 0, raw(sized(protocol.MaxRequestBytes)))
	s.expectLimit("67108864", raw(sized(protocol.MaxRequestBytes+1)))

	wide := func(n int) string {
		return fmt.Sprintf("*%d\r\n$6\r\nEXISTS\r\n%s", n, strings.Repeat("$1\r\nk\r\n", n-1))
	}
	s.compare(cmd("the widest request"), 0, raw(wide(protocol.MaxArguments)))
	s.expectLimit("1048576", raw(wide(protocol.MaxArguments+1)))

	s.do(cmd("HSET", "h", "f", makeRandomText(1, 64<<10-16)))
	fields := func(n int) command { return cmd("HMGET", "h", slices.Repeat(command{"f"}, n)) }
	s.expect(model.Unspecified{}, fields(budget/8>>16))
	s.expectLimit("48 MiB", s.do(fields(budget/8>>16+1)))

	// These capacities need a few bytes less and a few bytes more than 512 MiB.
	s.mustDo("BF.RESERVE under 0.01 448089840 NONSCALING")
	s.expect(1, cmdf("BF.ADD under item"))
	s.expectLimit("512 MiB", s.do(cmdf("BF.RESERVE over 0.01 448089850 NONSCALING")))

	s.expect(250_000, cmd("TL.FOLLOW", "home", slices.Collect(inclusiveRange(1, 250_000))))
	s.expectLimit("250", s.do(cmdf("TL.FOLLOW home 0")))

	subscriber, fit := dial(t, s.addr, true), (budget/8+4<<10)/(512+384)
	for key := 0; key < fit; {
		var requests []command
		for end := min(key+1000, fit); key < end; key++ {
			requests = append(requests, cmdf("SUBSCRIBE %0512d", key))
		}
		subscriber.mustPipeline(requests)
	}
	s.expectLimit("an eighth of --maxmemory", subscriber.do(cmdf("SUBSCRIBE %0512d", fit)))
	subscriber.mustDo("SUBSCRIBE %0512d", 0)
	subscriber.mustDo("UNSUBSCRIBE %0512d", 0)
	subscriber.mustDo("SUBSCRIBE %0512d", fit)
	dial(t, s.addr, true).mustDo("SUBSCRIBE home")
	s.expectPeakWithinBudget()
}

func TestSmallLimitsWithMemoryCapped(t *testing.T) {
	t.Parallel()
	s := startDaemonProcess(t, t.TempDir(), "--maxmemory", "80mb")
	checkLimits(s.client)
	s.expectPeakWithinBudget()
}

// Each rejected write is a small request that needs far more memory than --maxmemory.
func TestLargeWritesStayWithinBudget(t *testing.T) {
	t.Parallel()
	s := startDaemonProcess(t, t.TempDir(), "--maxmemory", "128mb")
	transaction := func(commands ...command) any {
		s.mustPipeline(append([]command{cmd("MULTI")}, commands...))
		return s.do(cmd("EXEC"))
	}
	reserve := cmdf("BF.RESERVE huge 0.01 300000000")
	var adds []command
	for item := range 20_000 {
		adds = append(adds, cmd("BF.ADD", "huge", item))
	}
	s.expectLimit("OOM", transaction(append([]command{reserve}, adds...)...))
	s.expect(outOfMemory, cmd("BF.INSERT", "huge", "CAPACITY", 300_000_000, "ITEMS", slices.Collect(inclusiveRange(1, 20_000))))
	s.expect(0, cmdf("EXISTS huge"))
	s.expect(model.OK, reserve)
	s.expectLimit("OOM", transaction(adds...))
	s.expect(outOfMemory, cmd("BF.MADD", "huge", slices.Collect(inclusiveRange(1, 20_000))))
	s.expect(0, cmdf("BF.CARD huge"))
	for part := range uint64(10) {
		s.expect(model.Unspecified{}, cmd("BF.MADD", "huge", slices.Collect(inclusiveRange(part*400+1, part*400+400))))
	}
	s.expect(4000, cmdf("BF.CARD huge"))

	s.expectPeakWithinBudget()
}

func TestTransactionOnColdTimelinesIsRejectedAtomically(t *testing.T) {
	testenv.SkipUnlessFull(t)
	t.Parallel()
	const lists, entries = 500, 800 // 13 MB, since they share no entry
	s := startServer(t, func(cfg *daemon.Config) { cfg.CacheBytes = tinyCacheBytes })
	pushes := []command{cmd("MULTI")}
	for list := range lists {
		var fill []command
		for id := range entries {
			fill = append(fill, command{"TL.PUSH", fmt.Sprint("list:", list), fmt.Sprint(list*entries + id), "1"})
		}
		s.pipeline(fill)
		pushes = append(pushes, cmdf("TL.PUSH list:%d %d 1", list, 1<<40))
	}
	s.evictAll()
	s.mustPipeline(pushes)
	s.expectLimit("OOM", s.do(cmd("EXEC")))
	s.expectIDs(nil, "TL.RANGE list:0 SINCEID %d", 1<<39)
	s.mustPipeline(pushes[:101])
	s.expect(slices.Repeat([]any{1}, 100), cmd("EXEC"))
}
