//go:build !race

package test

import (
	"bufio"
	"fmt"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"tlcache/internal/testutil/model"
)

// A reconnectingClient is a connection that is reopened by the first request after a failure.
type reconnectingClient struct {
	addr string
	conn net.Conn
	decoder
}

// tryPipeline returns UNKNOWN errors if the connection broke, and CLUSTERDOWN errors if it
// could not be opened.
func (r *reconnectingClient) tryPipeline(commands ...command) (replies []any) {
	failed := func(code string) []any { return slices.Repeat([]any{model.Error(code + " no reply")}, len(commands)) }
	if r.conn == nil {
		conn, err := net.Dial("tcp", r.addr)
		if err != nil {
			return failed("CLUSTERDOWN")
		}
		r.conn, r.decoder = conn, decoder{bufio.NewReader(conn), false}
	}
	err := (&client{conn: r.conn}).write(commands...)
	for err == nil && len(replies) < len(commands) {
		var reply any
		reply, err = r.decode()
		replies = append(replies, reply)
	}
	if err != nil {
		r.disconnect()
		return failed("UNKNOWN")
	}
	return replies
}

func (r *reconnectingClient) disconnect() {
	if r.conn != nil {
		r.conn.Close()
		r.conn = nil
	}
}

// A counterLoad reads and increments a few counters through every node. Each counter is stored
// three times: as a hash field, a timeline's length and a tweet's likes.
type counterLoad struct {
	t            testing.TB
	firstCounter int // of counterCount consecutive counters
	startTime    time.Time
	stopped      atomic.Bool
	running      sync.WaitGroup

	mu           sync.Mutex
	operations   []porcupine.Operation
	unknownCount int
	served       map[*member]*[2][]time.Duration // times of the successful reads and writes
}

const counterCount = 8

type counterInput struct {
	counter int
	add     bool
}

func startCounterLoad(t testing.TB, nodes []*member, round int) *counterLoad {
	l := &counterLoad{t: t, firstCounter: 1 + round*counterCount, startTime: time.Now(), served: map[*member]*[2][]time.Duration{}}
	c := dial(t, nodes[0].addr, false)
	for i := range counterCount {
		waitUntil(t, "a follow", func() bool { _, ok := c.do(cmdf("TL.FOLLOW home:%d %[1]d", l.firstCounter+i)).(int); return ok })
	}
	for _, node := range nodes {
		l.served[node] = new([2][]time.Duration)
	}
	for i := range 4 * len(nodes) {
		l.running.Go(func() { l.run(i, nodes[i/4], i%2 == 1) })
	}
	t.Cleanup(func() { l.stopped.Store(true) })
	return l
}

func (l *counterLoad) run(id int, node *member, add bool) {
	rng, c := newRNG(uint64(id)), reconnectingClient{addr: node.addr}
	defer c.disconnect()
	for n := 0; !l.stopped.Load(); n++ {
		counter := l.firstCounter + rng.IntN(counterCount)
		requests := []command{cmdf(pick(rng, "HGET count:%d n", "TL.LEN home:%d", "LIKE.COUNT %d"), counter)}
		if add {
			requests = []command{
				cmdf("MULTI"), cmdf("TWEET.POST %d text", counter), cmdf("LIKE.ADD %d %d", counter, n*100+id),
				cmdf("HINCRBY count:%d n 1", counter), cmdf("EXEC"),
			}
		}
		call := time.Since(l.startTime)
		reply := c.tryPipeline(requests...)[len(requests)-1]
		if !l.record(node, porcupine.Operation{ClientId: id, Input: counterInput{counter, add}, Call: int64(call)}, reply) {
			time.Sleep(20 * time.Millisecond)
		}
		time.Sleep(2 * time.Millisecond)
	}
}

func (l *counterLoad) record(node *member, op porcupine.Operation, reply any) (served bool) {
	now, add := time.Since(l.startTime), op.Input.(counterInput).add
	l.mu.Lock()
	defer l.mu.Unlock()
	if items, ok := reply.([]any); ok {
		reply = items[len(items)-1]
	}
	switch op.Return = int64(now); reply := reply.(type) {
	case nil:
		op.Output = 0
	case int:
		op.Output = reply
	case string:
		op.Output, _ = strconv.Atoi(reply)
	case model.Error:
		// A rejection guarantees that nothing was changed.
		if unknown := strings.HasPrefix(string(reply), "UNKNOWN "); unknown && add {
			op.Return = math.MaxInt64
			l.operations, l.unknownCount = append(l.operations, op), l.unknownCount+1
		} else if !unknown && !strings.Contains(string(reply), "CLUSTERDOWN ") {
			l.t.Errorf("%s replied %v", node.name, reply)
		}
		return false
	}
	kind := 0
	if add {
		kind = 1
	}
	l.operations, l.served[node][kind] = append(l.operations, op), append(l.served[node][kind], now)
	return true
}

// waitForService waits until every node other than except has served 20 more reads and writes.
func (l *counterLoad) waitForService(except *member) {
	l.t.Helper()
	since := time.Since(l.startTime)
	waitUntil(l.t, "reads and writes", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		for node, kinds := range l.served {
			for _, times := range kinds {
				if i, _ := slices.BinarySearch(times, since); node != except && len(times)-i < 20 {
					return false
				}
			}
		}
		return true
	})
}

func (l *counterLoad) measureLongestOutage(except *member) (longest time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for node, kinds := range l.served {
		for _, times := range kinds {
			for i := 1; i < len(times) && node != except; i++ {
				longest = max(longest, times[i]-times[i-1])
			}
		}
	}
	return longest
}

// check stops the load, and fails unless the history is linearizable.
func (l *counterLoad) check() {
	l.stopped.Store(true)
	l.running.Wait()
	spec := porcupine.Model{
		Init: func() any { return 0 },
		Step: func(state, input, output any) (bool, any) {
			if input.(counterInput).add {
				state = state.(int) + 1
			}
			return output == nil || output == state, state
		},
	}
	for counter := l.firstCounter; counter < l.firstCounter+counterCount; counter++ {
		history := slices.DeleteFunc(slices.Clone(l.operations), func(op porcupine.Operation) bool { return op.Input.(counterInput).counter != counter })
		if result := porcupine.CheckOperationsTimeout(spec, history, testTimeout); result != porcupine.Ok {
			l.t.Fatalf("the history of counter %d is %s:\n%s", counter, result, fmt.Sprint(history))
		}
	}
}
