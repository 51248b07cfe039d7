package test

import (
	"slices"
	"testing"
	"time"

	"tlcache/internal/daemon"
)

func TestIdleTimelinesAreEvictedWithoutLoss(t *testing.T) {
	t.Parallel()
	const readers = 10_000
	s := startServer(t, allPushed.apply)
	var follows, reads []command
	for n := range readers {
		follows = append(follows, cmdf("TL.FOLLOW home:%d 1 2", n))
		reads = append(reads, cmdf("TL.RANGE home:%d", n))
	}
	s.mustPipeline(follows)
	s.mustDo("TWEET.POST 1 before ID 1")
	s.mustDo("FANOUT.WAIT")
	s.mustPipeline(reads)
	s.expectInfo("timelines_resident", readers)

	s.clock.advance(s.cfg.IdleTimeline * 3 / 4)
	s.runBackgroundTasks()
	s.expectInfo("timelines_resident", readers)
	s.mustDo("TL.RANGE home:0")
	s.clock.advance(s.cfg.IdleTimeline / 2)
	s.runBackgroundTasks()
	s.expectInfo("timelines_resident", 1)

	delivered := s.getInfo("fanout_deliveries")
	s.mustDo("TWEET.POST 2 after ID 2")
	s.mustDo("FANOUT.WAIT")
	s.expectInfo("timelines_resident", 1)
	s.expectInfo("fanout_deliveries", delivered+1)

	expected := []any{[]any{"2", "2", 0, nil}, []any{"1", "1", 0, nil}}
	for i, page := range s.pipeline(reads) {
		s.compare(reads[i], expected, page)
	}
	s.expectInfo("timelines_resident", readers)
}

func TestEvictDropsOnlyTheWindow(t *testing.T) {
	t.Parallel()
	s := startServer(t, allPushed.apply)
	s.createResidentHome()
	s.mustDo("TWEET.POST 1 text ID 2")
	s.mustDo("TL.PUSH home 1 9")
	s.expectIDs([]uint64{2, 1}, "TL.RANGE home")
	s.expectIDs(nil, "TL.RANGE missing")
	s.expectInfo("timelines_resident", 1)

	s.expect(1, cmdf("TL.EVICT home missing"))
	s.expect(0, cmdf("TL.EVICT home"))
	s.expectInfo("timelines_resident", 0)
	s.expectIDs([]uint64{2, 1}, "TL.RANGE home")
}

// Each kind of write that can change a page immediately follows a burst of reads.
func TestHotTimelineIsNeverStale(t *testing.T) {
	forEachDelivery(t, func(t *testing.T, s *server) {
		mt := newModelTest(s, newRNG(1))
		burst := slices.Repeat([]command{
			cmdf("TL.RANGE home"),
			cmdf("TL.RANGE home MUTES blocks"),
			cmdf("TL.RANGE home WITHTWEETS VIEWER 7"),
		}, 200)
		id := func(n uint64) uint64 {
			return uint64(s.clock.now().UnixMilli()-s.settings().IDs.Epoch)<<s.settings().IDs.TimeShift + n
		}
		for _, write := range []command{
			cmd("TL.FOLLOW", "home", 1),
			cmd("TWEET.POST", 1, "first", "ID", id(1)),
			cmd("TL.PUSH", "home", id(3), 3, "RETWEET", id(2)),
			cmd("TWEET.POST", 2, "the original, late", "ID", id(2)),
			cmd("TL.MUTE", "blocks", 2),
			cmd("TL.DROP", "blocks"),
			cmd("TWEET.EDIT", id(1), "edited"),
			cmd("LIKE.ADD", id(1), 7),
			cmd("LIKE.REM", id(1), 7),
			cmd("TWEET.HIDE", id(2)),
			cmd("TWEET.UNHIDE", id(2)),
			cmd("USER.HIDE", 2),
			cmd("USER.UNHIDE", 2),
			cmd("TL.MUTE", "home", 1),
			cmd("TL.UNMUTE", "home", 1),
			cmd("TL.FOLLOW", "home", 2),
			cmd("TL.REM", "home", id(3)),
			cmd("TL.UNFOLLOW", "home", 2),
			cmd("TWEET.DEL", id(1)),
			cmd("TWEET.POST", 1, "soon expired"),
		} {
			mt.check(write)
			mt.checkAll(burst)
		}
		if s.getInfo("hotkey_hits") == 0 {
			t.Error("no read was served by the hot-key cache")
		}
		mt.moveClock(s.settings().Retention + time.Millisecond)
		mt.checkAll(burst)
	}, func(cfg *daemon.Config) { cfg.Overrides.Retention = new(10 * time.Millisecond) })
}

func TestHotKeysAreRankedAndDecay(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	s.mustDo("TL.MPUSH 3 hot warm cold 1 1")
	for range 4 {
		s.mustPipeline(slices.Repeat([]command{cmdf("TL.RANGE hot"), cmdf("TL.RANGE warm"), cmdf("TL.RANGE hot")}, 2000))
		s.clock.advance(500 * time.Millisecond)
	}
	var keys []any
	for _, pair := range s.asArray(s.mustDo("TL.HOTKEYS COUNT 2")) {
		keys = append(keys, s.asArray(pair)[0])
	}
	s.compare(cmdf("TL.HOTKEYS COUNT 2"), []any{"hot", "warm"}, keys)

	s.clock.advance(time.Hour)
	s.runBackgroundTasks()
	s.expect([]any{}, cmdf("TL.HOTKEYS"))
}
