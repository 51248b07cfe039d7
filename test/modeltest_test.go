package test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tlcache/internal/testutil/model"
)

// A modelTest sends the same commands to a server and to the model, and fails at the first
// reply or message that differs.
type modelTest struct {
	*server
	model      *model.Model
	gen        *generator
	subscriber *client // nil until the first subscription
	history    []any   // commands, and the strings of logStep
	// hasLargeSets means that USER.DEL may leave follows to the background tasks. The model
	// removes them at once, so the test runs those tasks before its next command.
	hasLargeSets bool
}

func newModelTest(s *server, rng RNG) *modelTest {
	mt := &modelTest{server: s, model: model.New(s.modelConfig()), gen: newGenerator(rng, s.modelConfig())}
	s.t.Cleanup(func() {
		if s.t.Failed() {
			const shown = 40
			var steps strings.Builder
			for _, step := range mt.history[max(len(mt.history)-shown, 0):] {
				fmt.Fprintln(&steps, step)
			}
			s.t.Logf("%s\nthe last of %d steps:\n%s", s.describeConfig(), len(mt.history), &steps)
		}
	})
	return mt
}

func (s *server) modelConfig() model.Config {
	stored := s.settings()
	return model.Config{
		TimelineCap: stored.TimelineCap,
		Retention:   stored.Retention,
		IDEpoch:     stored.IDs.Epoch,
		IDTimeShift: stored.IDs.TimeShift,
		Now:         s.clock.now,
	}
}

func (s *server) describeConfig() string {
	return fmt.Sprintf("%v, pull threshold %d, chunk %d, cache %d, fsync %s, RESP3 %t",
		s.settings(), s.cfg.PullThreshold, s.cfg.FanoutChunk, s.cfg.CacheBytes, s.cfg.Fsync, s.resp3)
}

func (mt *modelTest) logStep(format string, args ...any) {
	mt.history = append(mt.history, "# "+fmt.Sprintf(format, args...))
}

// check runs one command and returns the model's reply.
func (mt *modelTest) check(c command) any {
	mt.t.Helper()
	run := mt.do
	if isScan(c) {
		run = mt.scanSorted
	}
	expected := mt.checkReply(c, run(c))
	mt.checkMessages()
	if mt.mayLeaveFollows(c) {
		mt.finishErasure()
	}
	return expected
}

func (mt *modelTest) mayLeaveFollows(c command) bool {
	return mt.hasLargeSets && strings.EqualFold(c[0], "USER.DEL")
}

// checkAll runs commands as one pipeline. None of them may be a scan.
func (mt *modelTest) checkAll(commands []command) {
	mt.t.Helper()
	for i, got := range mt.pipeline(commands) {
		mt.checkReply(commands[i], got)
	}
	mt.checkMessages()
}

func (mt *modelTest) checkReply(c command, got any) (expected any) {
	mt.t.Helper()
	mt.history = append(mt.history, c)
	expected = mt.model.Do(c...)
	mt.compare(c, expected, got)
	if _, posted := expected.(string); posted && strings.EqualFold(c[0], "TWEET.POST") {
		mt.gen.ids = append(mt.gen.ids, parseID(mt.t, expected))
	}
	return expected
}

// subscribe sends SUBSCRIBE or UNSUBSCRIBE.
func (mt *modelTest) subscribe(key string, on bool) {
	mt.t.Helper()
	if mt.subscriber == nil {
		mt.subscriber = mt.connect(mt.t)
	}
	name, change := "unsubscribe", mt.model.Unsubscribe
	if on {
		name, change = "subscribe", mt.model.Subscribe
	}
	c := cmd(name, key)
	mt.logStep("%v", c)
	left := change(key)
	mt.subscriber.send(c)
	mt.subscriber.compare(c, []any{name, key, left}, mt.subscriber.receiveEvent())
	if left == 0 {
		mt.subscriber.expect(model.Status("PONG"), cmd("PING"))
		mt.subscriber = nil
	}
}

// checkMessages compares the subscriber's messages with the model's. Their order matters only
// within one timeline.
func (mt *modelTest) checkMessages() {
	mt.t.Helper()
	if mt.subscriber == nil {
		return
	}
	var expected []any
	for _, m := range mt.model.TakeMessages() {
		expected = append(expected, []any{"message", m.Key, m.Payload})
	}
	got := mt.subscriber.receiveMessages()
	byKey := func(a, b any) int { return cmp.Compare(formatReply(mt.asArray(a)[1]), formatReply(mt.asArray(b)[1])) }
	slices.SortStableFunc(expected, byKey)
	slices.SortStableFunc(got, byKey)
	mt.subscriber.compare(cmd("SUBSCRIBE"), expected, got)
}

// checkAllData reads and checks all data that the generator can have written.
func (mt *modelTest) checkAllData() {
	mt.t.Helper()
	mt.finishErasure()
	mt.check(cmd("DBSIZE"))
	for _, key := range mt.gen.allKeys() {
		if mt.check(cmd("PTTL", key)); slices.Contains(hashKeys, key) {
			mt.check(cmd("HLEN", key))
			continue
		}
		if slices.Contains(filterKeys, key) {
			mt.check(cmd("BF.CARD", key))
			for _, item := range filterItems {
				mt.check(cmd("BF.EXISTS", key, item))
			}
			continue
		}
		mt.checkPages(cmd("TL.RANGE", key))
		mt.check(cmd("TL.FOLLOWING", key, 0, "COUNT", 100))
		mt.check(cmd("TL.FOLLOWINGCOUNT", key))
		mt.check(cmd("TL.MUTED", key, 0, "COUNT", 100))
	}
	for _, source := range cmd(mt.gen.users, command(groups)) {
		mt.checkPages(cmd("TWEET.LIST", source))
		mt.check(cmd("TL.FOLLOWERS", source, 0, "COUNT", 100))
		mt.check(cmd("TL.FOLLOWERCOUNT", source))
	}
	for ids := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(mt.gen.ids))), 200) {
		mt.check(cmd("TWEET.MGET", ids))
		mt.check(cmd("LIKE.COUNT", ids))
	}
}

// checkPages checks every page of read.
func (mt *modelTest) checkPages(read command) {
	mt.t.Helper()
	read = cmd(read, "COUNT", pick(mt.gen.RNG, 70, 1000))
	for page := mt.parseIDs(mt.check(read)); len(page) > 0; {
		page = mt.parseIDs(mt.check(cmd(read, "MAXID", page[len(page)-1])))
	}
}

// finishErasure finishes erasing deleted users, after which all counts are exact.
func (mt *modelTest) finishErasure() {
	mt.t.Helper()
	mt.logStep("background tasks")
	mt.runBackgroundTasks()
	mt.model.FinishErasure()
}

func isPageRead(c command) bool {
	return strings.EqualFold(c[0], "TL.RANGE") || strings.EqualFold(c[0], "TL.LEN")
}
