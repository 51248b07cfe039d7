package test

import (
	"fmt"
	"strings"
	"testing"

	"tlcache/internal/daemon"
	"tlcache/internal/testutil/model"
)

// A delayed delivery must not undo the commands that ran during the delay.
func TestLateDeliveryRestoresNoEntry(t *testing.T) {
	t.Parallel()
	delays := map[string]func(*server){
		"paused": func(s *server) {
			s.mustDo("FANOUT.PAUSE")
			s.mustDo("TWEET.POST 1 late ID 5")
		},
		"dead-lettered": func(s *server) {
			s.faultPercent.Store(100)
			s.mustDo("TWEET.POST 1 late ID 5")
			s.mustDo("FANOUT.WAIT")
			s.faultPercent.Store(0)
		},
	}
	for _, concurrentCommands := range []string{
		"TL.UNFOLLOW home 1",
		"TL.UNFOLLOW home 1; TL.FOLLOW home 1 SINCEID NOW",
		"TL.DROP home; TL.FOLLOW home 2",
		"TL.MUTE home 1",
		"TWEET.DEL 5",
		"USER.DEL 1",
	} {
		for name, delay := range delays {
			t.Run(name+", "+concurrentCommands, func(t *testing.T) {
				t.Parallel()
				s := startServer(t, allPushed.apply)
				s.mustDo("TL.FOLLOW home 2")
				s.mustDo("TL.FOLLOW other 1")
				s.createResidentHome()
				delay(s)
				s.expectIDs([]uint64{5}, "TL.RANGE home")

				for step := range strings.SplitSeq(concurrentCommands, ";") {
					s.mustDo("%s", step)
				}
				s.expectIDs(nil, "TL.RANGE home")
				s.mustDo("FANOUT.RESUME")
				s.mustDo("FANOUT.RETRY")
				s.mustDo("FANOUT.WAIT")
				s.expectIDs(nil, "TL.RANGE home")
			})
		}
	}
}

func TestWaitTimesOutWhilePaused(t *testing.T) {
	t.Parallel()
	s := startServer(t, allPushed.apply)
	s.createResidentHome()
	s.expect(model.OK, cmdf("FANOUT.PAUSE"))
	s.mustDo("TWEET.POST 1 text")
	s.expect(model.Error("TIMEOUT"), cmdf("FANOUT.WAIT 20"))
	s.expectInfo("fanout_deliveries", 0)

	s.expect(model.OK, cmdf("FANOUT.RESUME"))
	s.expect(model.OK, cmdf("FANOUT.WAIT"))
	s.expectInfo("fanout_deliveries", 1)
	s.expectInfo("fanout_pending", 0)
}

func TestFailingChunkIsDeadLetteredAndRequeued(t *testing.T) {
	t.Parallel()
	s := startServer(t, allPushed.apply)
	s.createResidentHome()
	s.faultPercent.Store(100)
	s.mustDo("TWEET.POST 1 text ID 5")
	s.expect(model.OK, cmdf("FANOUT.WAIT"))
	if got := s.faultCount.Load(); got != 4 {
		t.Errorf("the chunk was attempted %d times, expected once and three retries", got)
	}
	if dead := s.asArray(s.mustDo("FANOUT.DEAD")); len(dead) != 1 || !strings.Contains(formatReply(dead), errInjected.Error()) {
		t.Errorf("FANOUT.DEAD = %s, expected one chunk with the error %q", formatReply(dead), errInjected)
	}
	s.expectInfo("fanout_dead", 1)
	s.expectIDs([]uint64{5}, "TL.RANGE home")

	s.faultPercent.Store(0)
	s.expect(1, cmdf("FANOUT.RETRY"))
	s.expect(model.OK, cmdf("FANOUT.WAIT"))
	s.expect([]any{}, cmdf("FANOUT.DEAD"))
	s.expectInfo("fanout_dead", 0)
	s.expectIDs([]uint64{5}, "TL.RANGE home")
}

// Correct replies do not prove delivery, because reads pull whatever fan-out has not
// delivered.
func TestOnlyPushedSourcesAreDelivered(t *testing.T) {
	const followers = 10
	forEachDelivery(t, func(_ *testing.T, s *server) {
		s.createResidentHome()
		for i := range followers {
			key := fmt.Sprint("home:", i)
			s.mustDo("TL.FOLLOW %s 2", key)
			s.expectIDs(nil, "TL.RANGE %s", key)
		}
		s.mustDo("TWEET.POST 1 text")
		s.mustDo("TWEET.POST 2 text")
		s.mustDo("FANOUT.WAIT")
		expected := map[int]int{allPushed.pullThreshold: 1 + followers, mixed.pullThreshold: 1, allPulled.pullThreshold: 0}
		s.expectInfo("fanout_deliveries", expected[s.cfg.PullThreshold])
	}, func(cfg *daemon.Config) { cfg.FanoutChunk = 3 })
}
