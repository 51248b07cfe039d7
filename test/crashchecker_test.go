package test

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"tlcache/internal/testutil/model"
)

// A crashChecker writes a mixed load from several connections and records the replies, so that
// it can verify the state after a crash.
//
// Each writer has its own keys, and the log preserves the order of a connection. So a writer's
// keys must show exactly the effect of its first n writes, for some n that covers every write
// that was acknowledged or observed by a reader. No such n exists if a write was lost,
// repeated or torn.
type crashChecker struct {
	t       testing.TB
	writers []*loadWriter
	// crashed is set just before a simulated crash. Later replies are ignored.
	crashed        atomic.Bool
	rejectedWrites atomic.Int64 // writes that got DISKFULL
}

// checkerTimelineCap is a --timeline-cap that keeps all of a crashChecker's pushes.
const checkerTimelineCap = 1_000_000

var (
	errLost = errors.New("lost a write")
	errTorn = errors.New("repeated or tore a write")
)

// An observedState maps each item in a writer's keys to its count. No count is zero.
type observedState map[string]int

func (f observedState) add(name string, n int) {
	if f[name] += n; f[name] == 0 {
		delete(f, name)
	}
}

// A change is one command or one transaction.
type change struct {
	commands []command
	effect   func(observedState)
	undo     *change
	hasToken bool // the change is a post that can be retried
}

type loadWriter struct {
	RNG
	user         int
	history      []change
	acknowledged atomic.Int64 // length of the prefix of history that was acknowledged
	observed     atomic.Int64 // length of the prefix of history that a reader has observed
}

func newCrashChecker(t testing.TB, seed uint64) *crashChecker {
	w := &crashChecker{t: t}
	for user := 1; user <= 4; user++ {
		w.writers = append(w.writers, &loadWriter{RNG: newRNG(seed<<8 | uint64(user)), user: user})
	}
	return w
}

func newChange(item string, c command) change {
	return change{commands: []command{c}, effect: func(f observedState) { f.add(item, 1) }}
}

func (c change) withUndo(item string, undo command) change {
	c.undo = &change{commands: []command{undo}, effect: func(f observedState) { delete(f, item) }}
	return c
}

func newTransaction(parts ...change) change {
	whole := change{commands: []command{cmd("MULTI")}, effect: func(f observedState) {
		for _, part := range parts {
			part.effect(f)
		}
	}}
	for _, part := range parts {
		whole.commands = append(whole.commands, part.commands...)
	}
	whole.commands = append(whole.commands, cmd("EXEC"))
	return whole
}

// nextChange generates the writer's next change. The data includes the change's sequence
// number.
func (w *loadWriter) nextChange() change {
	u, n := w.user, len(w.history)+1
	item := func(kind string) string { return fmt.Sprint(kind, " ", n) }
	increment := func(key string) change { return newChange(key, cmdf("HINCRBY %s:%d n 1", key, u)) }
	if n == 1 {
		// In a small filter, RedisBloom's hashing gives false positives at any error rate.
		return newTransaction(newChange("ready", cmdf("TL.FOLLOW home:%d %d", u, u)),
			change{commands: []command{cmdf("BF.RESERVE seen:%d 1e-12 10000", u)}, effect: func(observedState) {}})
	}
	text := fmt.Sprint(n, " ", strings.Repeat("x", pick(w.RNG, 0, 100, 100, 2000, 20_000)))
	push := newChange(item("pushed"), cmdf("TL.PUSH list:%d %d 9", u, u<<32+n)).withUndo(item("pushed"), cmdf("TL.REM list:%d %d", u, u<<32+n))
	like := newChange(item("like"), cmdf("LIKE.ADD %d %d", u, n)).withUndo(item("like"), cmdf("LIKE.REM %d %d", u, n))
	switch w.IntN(12) {
	case 0:
		return newChange(item("tweet"), cmd("TWEET.POST", u, text))
	case 1:
		post := newChange(item("tweet"), cmd("TWEET.POST", u, text, "TOKEN", n))
		post.hasToken = true
		return post
	case 2:
		return newChange(item("tweet"), cmd("TWEET.POST", u, text, "ID", u<<32+n)).withUndo(item("tweet"), cmd("TWEET.DEL", u<<32+n))
	case 3:
		return push
	case 4:
		return newChange(item("follow"), cmdf("TL.FOLLOW follows:%d %d", u, n)).withUndo(item("follow"), cmdf("TL.UNFOLLOW follows:%d %d", u, n))
	case 5:
		return like
	case 6:
		return newChange(item("seen"), cmdf("BF.ADD seen:%d %d", u, n))
	case 7:
		return increment("brief").withUndo("brief", cmdf("DEL brief:%d", u))
	case 8, 9:
		return newTransaction(increment("left"), push, like, increment("right"))
	case 10:
		if undo := pick(w.RNG, w.history...).undo; undo != nil {
			return *undo
		}
	}
	return increment("count")
}

// runLoad returns when each writer has made about n changes, stop is closed, or the daemon has
// crashed.
func (checker *crashChecker) runLoad(addr string, n int, stop <-chan struct{}) {
	var writing, reading sync.WaitGroup
	var written atomic.Bool
	for _, writer := range checker.writers {
		if c := tryDial(checker.t, addr); c != nil {
			writing.Go(func() {
				defer c.conn.Close()
				for end := len(writer.history) + n; len(writer.history) < end && !isClosed(stop); {
					if !checker.writePipeline(c, writer) {
						return
					}
				}
			})
		}
	}
	if c := tryDial(checker.t, addr); c != nil {
		reading.Go(func() {
			defer c.conn.Close()
			for i := 0; !written.Load(); i++ {
				if !checker.readNewestPush(c, checker.writers[i%len(checker.writers)]) {
					return
				}
			}
		})
	}
	writing.Wait()
	written.Store(true)
	reading.Wait()
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// receiveReply returns the next reply. ok is false if the daemon has crashed or is stopping.
func (checker *crashChecker) receiveReply(c *client) (reply any, ok bool) {
	reply, err := c.decode()
	failure, _ := reply.(model.Error)
	return reply, err == nil && !checker.crashed.Load() && !strings.Contains(string(failure), "the server is stopping")
}

// writePipeline sends one pipeline, and reports whether every reply arrived.
func (checker *crashChecker) writePipeline(c *client, writer *loadWriter) bool {
	first := len(writer.history)
	var commands []command
	for range pick(writer.RNG, 1, 1, 3, 10) {
		next := writer.nextChange()
		writer.history, commands = append(writer.history, next), append(commands, next.commands...)
	}
	if c.write(commands...) != nil {
		return false
	}
	for i := first; i < len(writer.history); i++ {
		for _, request := range writer.history[i].commands {
			reply, ok := checker.receiveReply(c)
			if !ok {
				return false
			}
			if failure, failed := reply.(model.Error); strings.Contains(string(failure), "DISKFULL") {
				writer.history[i] = change{effect: func(observedState) {}}
				checker.rejectedWrites.Add(1)
			} else if failed {
				checker.t.Errorf("%v: %s", request, failure)
			}
		}
		writer.acknowledged.Store(int64(i + 1))
	}
	return true
}

// readNewestPush reads the writer's newest push and updates writer.observed.
func (checker *crashChecker) readNewestPush(c *client, writer *loadWriter) bool {
	if c.write(cmdf("TL.RANGE list:%d COUNT 1", writer.user)) != nil {
		return false
	}
	reply, ok := checker.receiveReply(c)
	if page, _ := reply.([]any); ok && len(page) > 0 {
		id, _ := strconv.ParseInt(page[0].([]any)[0].(string), 10, 64)
		writer.observed.Store(max(writer.observed.Load(), id%(1<<32)))
	}
	return ok
}

// verify checks a recovered daemon, and removes from each history the changes that were not
// applied.
func (checker *crashChecker) verify(c *client) (err error) {
	for _, writer := range checker.writers {
		err = errors.Join(err, writer.verify(c))
	}
	return err
}

func (checker *crashChecker) mustVerify(c *client) {
	checker.t.Helper()
	if err := checker.verify(c); err != nil {
		checker.t.Fatal(err)
	}
}

func (w *loadWriter) verify(c *client) error {
	found, ids := w.readState(c)
	acknowledged, shown := int(w.acknowledged.Load()), int(w.observed.Load())
	expected, matched := observedState{}, -1
	for n := 0; n <= len(w.history); n++ {
		if maps.Equal(expected, found) {
			matched = n
		}
		if n < len(w.history) {
			w.history[n].effect(expected)
		}
	}
	switch {
	case matched < 0:
		maps.DeleteFunc(found, func(item string, n int) bool { expected.add(item, -n); return true })
		return fmt.Errorf("%w: user %d has %d of %d changes acknowledged; the state differs from that after all changes by %s",
			errTorn, w.user, acknowledged, len(w.history), truncateText(fmt.Sprint(expected)))
	case matched < max(acknowledged, shown):
		return fmt.Errorf("%w: user %d has %d changes, with %d acknowledged and %d observed", errLost, w.user, matched, acknowledged, shown)
	}
	w.history = w.history[:matched]
	w.acknowledged.Store(int64(matched))
	for i := max(matched-50, 0); i < matched; i++ {
		if retry := w.history[i]; retry.hasToken {
			if reply := c.do(retry.commands[0]); reply != ids[i+1] && !isMatch(model.Error("DISKFULL"), reply, false) {
				return fmt.Errorf("%w: user %d's token %d gave %v, and now %v", errTorn, w.user, i+1, ids[i+1], reply)
			}
		}
	}
	return nil
}

// readState reads all of a writer's keys. It also returns the id of each post.
func (w *loadWriter) readState(c *client) (found observedState, ids map[int]any) {
	found, ids = observedState{}, map[int]any{}
	forEachRow := func(key, form string, visit func(row []any)) {
		for bound := ""; ; {
			page := c.asArray(c.mustDo("TL.RANGE %s:%d COUNT 200 %s %s", key, w.user, form, bound))
			if len(page) == 0 {
				return
			}
			for _, row := range page {
				visit(c.asArray(row))
				bound = fmt.Sprint("MAXID ", c.asArray(row)[0])
			}
		}
	}
	forEachRow("home", "WITHTWEETS", func(row []any) {
		number, _, _ := strings.Cut(fmt.Sprint(row[6]), " ")
		n, _ := strconv.Atoi(number)
		found.add("tweet "+number, 1)
		ids[n] = row[0]
	})
	forEachRow("list", "", func(row []any) { found.add(fmt.Sprint("pushed ", parseID(c.t, row[0])%(1<<32)), 1) })
	for kind, scan := range map[string]command{
		"follow": cmdf("TL.FOLLOWING follows:%d 0 COUNT 1000", w.user),
		"like":   cmdf("LIKE.USERS %d 0 COUNT 1000", w.user),
	} {
		for _, member := range c.asArray(c.asArray(c.scanSorted(scan))[1]) {
			found.add(fmt.Sprint(kind, " ", member), 1)
		}
	}
	for _, key := range []string{"count", "left", "right", "brief"} {
		if value := c.mustDo("HGET %s:%d n", key, w.user); value != nil {
			found.add(key, int(parseID(c.t, value)))
		}
	}
	found.add("ready", c.mustDo("TL.FOLLOWINGCOUNT home:%d", w.user).(int))
	for n, seen := range c.asArray(c.do(cmd(cmdf("BF.MEXISTS seen:%d", w.user), slices.Collect(inclusiveRange(0, uint64(len(w.history))))))) {
		found.add(fmt.Sprint("seen ", n), seen.(int))
	}
	return found, ids
}

func TestCrashCheckerDetectsEachViolation(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		corrupt  func(*server, *crashChecker)
		expected error
	}{
		"nothing":          {func(*server, *crashChecker) {}, nil},
		"a repeated write": {func(s *server, _ *crashChecker) { s.mustDo("HINCRBY count:1 n 1") }, errTorn},
		"a torn transaction": {func(s *server, checker *crashChecker) {
			first, second := cmdf("HINCRBY left:1 n 1"), cmdf("HINCRBY right:1 n 1")
			checker.writers[0].history = append(checker.writers[0].history, newTransaction(newChange("left", first), newChange("right", second)))
			s.do(first)
		}, errTorn},
		"an observed write that is lost": {func(s *server, checker *crashChecker) {
			writer := checker.writers[0]
			n := len(writer.history) + 1
			writer.history = append(writer.history, newChange(fmt.Sprint("pushed ", n), nil))
			s.mustDo("TL.PUSH list:1 %d 9", 1<<32+n)
			checker.readNewestPush(s.client, writer)
			s.mustDo("TL.REM list:1 %d", 1<<32+n)
		}, errLost},
	} {
		t.Run(name, func(t *testing.T) {
			s, checker := startServer(t, withTimelineCap(checkerTimelineCap)), newCrashChecker(t, 1)
			checker.runLoad(s.daemon.Addr(), 30, nil)
			c.corrupt(s, checker)
			if err := checker.verify(s.client); !errors.Is(err, c.expected) {
				t.Errorf("got %v, expected %v", err, c.expected)
			}
		})
	}
}

// startLoad runs checker's load until stop is called.
func startLoad(checker *crashChecker, addr string) (stop func()) {
	var loading sync.WaitGroup
	stopped := make(chan struct{})
	loading.Go(func() { checker.runLoad(addr, math.MaxInt32, stopped) })
	return func() {
		close(stopped)
		loading.Wait()
	}
}
