package test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"tlcache/internal/daemon"
	"tlcache/internal/testutil/testenv"
)

// burst returns a long run of posts by one author, which pages must skip if they do not show it.
func (g *generator) burst() (posts []command) {
	author, id := pick(g.RNG, g.users[:activeUsers]...), 1000+g.Uint64N(20_000)
	destination := pick(g.RNG, nil, nil, cmd("TO", author, "TO", groups[0]), cmd("TO", groups[1]))
	replyPercent, step := pick(g.RNG, 0, 95, 100), pick[uint64](g.RNG, 1, 3, 1<<64-1)
	for range pick(g.RNG, 40, 300, 600) {
		post := cmd("TWEET.POST", author, "burst", "ID", id, destination, g.maybeArgs(1, "FLAGS", g.flags()))
		if g.isChosen(replyPercent) {
			answeredUser := fmt.Sprint(100 + g.IntN(50))
			if g.isChosen(3) {
				answeredUser = g.user()
			}
			post = cmd(post, "REPLYTO", 1, answeredUser)
		} else if g.isChosen(3) {
			post = cmd(post[:2], "", post[3:], "RETWEET", g.target())
		}
		if posts = append(posts, post); g.isChosen(2) {
			g.ids = append(g.ids, id)
		}
		id += step
	}
	return posts
}

// exclusionChange returns a command that adds or removes a reason to skip an author.
func (g *generator) exclusionChange() command {
	return pick(g.RNG,
		cmd("USER.HIDE", g.user()), cmd("USER.UNHIDE", g.user()), cmd("USER.UNHIDE", g.user()),
		cmd("TL.MUTE", g.key(), g.user()), cmd("TL.UNMUTE", g.key(), g.user(), g.user()),
		cmd("TL.FOLLOW", g.key(), g.source(), g.user(), 100+g.IntN(50)),
	)
}

// TestModelWithBursts fills windows and sources with tweets of hidden and muted authors, and with
// replies to other users.
func TestModelWithBursts(t *testing.T) {
	forEachSeed(t, 3, func(t *testing.T, seed uint64) {
		rng := newRNG(seed)
		s := startServer(t, deliveries[seed%3].apply, withTimelineCap(pick(rng, 10, 100, 800)), func(cfg *daemon.Config) {
			cfg.CacheBytes = pick[int64](rng, 0, tinyCacheBytes)
		})
		mt := newModelTest(s, rng)
		for range testenv.ChooseSize(t, 12, 30) {
			mt.dropSubscriptions()
			mt.checkAll(mt.gen.burst())
			for range 10 {
				mt.check(mt.gen.exclusionChange())
				mt.checkAll([]command{mt.gen.post(), mt.gen.timelineRange(), cmd("TL.RANGE", mt.gen.key()), cmd("TL.RANGE", mt.gen.key(), "COUNT", 3)})
			}
			mt.runRandomSteps(25)
		}
		mt.checkAllData()
	})
}

func listPosts(author int, firstID, lastID uint64, options ...any) (posts []command) {
	for id := range inclusiveRange(firstID, lastID) {
		posts = append(posts, cmd("TWEET.POST", author, "text", "ID", id, cmd(options...)))
	}
	return posts
}

func TestPostsOfExcludedAuthorDoNotFillWindow(t *testing.T) {
	for _, c := range []struct{ exclude, include string }{
		{"USER.HIDE 2", "USER.UNHIDE 2"},
		{"TL.MUTE home:9 2", "TL.UNMUTE home:9 2"},
	} {
		t.Run(c.exclude, func(t *testing.T) {
			forEachDelivery(t, func(_ *testing.T, s *server) {
				s.mustDo("TL.FOLLOW home:9 1 2")
				s.mustPipeline(slices.Concat(listPosts(1, 1, 10), listPosts(2, 11, 1000)))
				s.expectIDs([]uint64{1000, 999}, "TL.RANGE home:9 COUNT 2")
				rebuildCount := s.getInfo("timeline_rebuilds")
				s.mustDo("%s", c.exclude)
				for id := uint64(1001); id < 2000; id += 500 {
					s.expectIDs([]uint64{10, 9}, "TL.RANGE home:9 COUNT 2")
					s.mustPipeline(listPosts(2, id, id+499))
					s.mustDo("FANOUT.WAIT")
				}
				s.expectIDs([]uint64{10, 9}, "TL.RANGE home:9 COUNT 2")
				s.expectInfo("timeline_rebuilds", rebuildCount+1)
				s.mustDo("%s", c.include)
				s.expectIDs([]uint64{2000, 1999}, "TL.RANGE home:9 COUNT 2")
			})
		})
	}
}

func TestUnhideRestoresTweets(t *testing.T) {
	forEachDelivery(t, func(_ *testing.T, s *server) {
		hideAndRead := func() {
			s.mustDo("USER.HIDE 2")
			s.mustDo("TL.EVICT home:9 list")
			s.expectIDs([]uint64{1}, "TL.RANGE home:9")
			s.expectIDs([]uint64{1}, "TL.RANGE list")
		}
		s.mustPipeline([]command{
			cmdf("TL.FOLLOW home:9 1 2"), cmdf("TL.FOLLOW list 1 group:a"), cmdf("TL.FOLLOW unrelated 1"),
			cmdf("TWEET.POST 1 text ID 1"), cmdf("TWEET.POST 2 text ID 2 TO 2 TO group:a"),
		})
		hideAndRead()
		s.expectIDs([]uint64{1}, "TL.RANGE unrelated")
		s.mustDo("USER.UNHIDE 2")
		s.expectIDs([]uint64{2, 1}, "TL.RANGE home:9")
		s.expectIDs([]uint64{2, 1}, "TL.RANGE list")
		rebuildCount := s.getInfo("timeline_rebuilds")
		s.expectIDs([]uint64{1}, "TL.RANGE unrelated")
		s.expectInfo("timeline_rebuilds", rebuildCount)

		hideAndRead()
		replies := s.mustPipeline([]command{cmd("MULTI"), cmdf("TL.LEN home:9"), cmdf("USER.UNHIDE 2"), cmdf("TL.LEN home:9"), cmd("EXEC")})
		s.compare(cmd("EXEC"), []any{1, 1, 2}, replies[4])

		// The uncommitted unhide of user 3 moves the first read to a read view, which builds the window
		// and publishes it after the unhide of user 2.
		hideAndRead()
		s.mustPipeline([]command{cmdf("USER.HIDE 3"), cmdf("TL.EVICT home:9")})
		viewCount := s.getInfo("read_views")
		replies = s.mustPipeline([]command{
			cmd("MULTI"), cmdf("USER.UNHIDE 3"), cmdf("TL.LEN home:9"), cmdf("USER.UNHIDE 2"), cmd("EXEC"), cmdf("TL.LEN home:9"),
		})
		s.compare(cmd("EXEC"), []any{[]any{1, 1, 1}, 2}, replies[4:])
		if s.getInfo("read_views") == viewCount {
			s.t.Error("the read in the transaction used no read view")
		}

		hideAndRead()
		s.mustDo("USER.UNHIDE 2")
		var others []command
		for user := range 2000 { // more than the server keeps
			others = append(others, cmd("USER.HIDE", 100+user), cmd("USER.UNHIDE", 100+user))
		}
		s.mustPipeline(others)
		s.expectIDs([]uint64{2, 1}, "TL.RANGE home:9")
	})
}

// A new window has at most 4,096 tweets, so with a larger cap it is partial but not full.
func TestPagesCrossTheFloorOfAWindow(t *testing.T) {
	forEachDelivery(t, func(_ *testing.T, s *server) {
		mt := newModelTest(s, newRNG(1))
		mt.check(cmdf("TL.FOLLOW home:9 1"))
		post := func(id uint64) command { return cmd("TWEET.POST", 1, "text", "ID", id) }
		mt.checkEach(slices.Collect(inclusiveRange(1, 4200)), func(n uint64) command { return post(10 * n) })
		// The window starts at id 1050. The later posts fill it, and then drop its floor.
		for _, id := range []uint64{5, 1049, 1048, 1051, 50_000, 1052, 50_001, 1053, 50_002} {
			mt.checkAll([]command{
				post(id), cmdf("TL.RANGE home:9 MAXID 1100"), cmdf("TL.RANGE home:9 MINID 1000"), cmdf("TL.RANGE home:9 MINID 0 COUNT 2"),
			})
		}
	}, withTimelineCap(4100))
}

// The follows span several leaves, and a few sources exceed the skip limit of a merge at different ids.
func TestFilteredPagesOfManyFollows(t *testing.T) {
	forEachSeed(t, 2, func(t *testing.T, seed uint64) {
		rng := newRNG(seed)
		mt := newModelTest(startServer(t, withTimelineCap(50)), rng)
		authors := pickMembers(rng, true)[:1500]
		mt.check(cmd("TL.FOLLOW", "home:9", authors))
		mt.checkEach(slices.Collect(inclusiveRange(1, 8000)), func(id uint64) command {
			if rng.isChosen(10) {
				return cmd("TWEET.POST", pick(rng, authors...), "text", "ID", id, "FLAGS", rng.IntN(4))
			}
			return cmd("TWEET.POST", pick(rng, authors[:6]...), "text", "ID", id)
		})
		for range 20 {
			mt.check(cmd("TL.RANGE", "home:9", "WITHFLAGS", 1+rng.IntN(3), "COUNT", pick(rng, 20, 200, 1000), pick(rng, "MAXID", "MINID"), rng.IntN(8000)))
		}
	})
}

// With a scan timeout of microseconds, every read that checks the clock twice moves to a read view.
func TestLongScansOfRingsLeaveTheLock(t *testing.T) {
	t.Parallel()
	const entryCount = 20_000 // a read view copies them in several chunks
	s := startServer(t, withTimelineCap(entryCount), func(cfg *daemon.Config) { cfg.ScanTimeout = 2 * time.Microsecond })
	commands := []command{cmdf("TL.MUTE muting 5")}
	for id := range inclusiveRange(1, entryCount) {
		commands = append(commands, cmd("TL.PUSH", "muting", id, 5+id%2), cmd("TL.PUSH", "retweets", id, 5, "RETWEET", entryCount+id))
	}
	s.mustPipeline(commands)
	for _, c := range []struct {
		request  command
		expected int
	}{{cmdf("TL.LEN muting"), entryCount / 2}, {cmdf("TL.LEN retweets"), entryCount}, {cmdf("TL.LEN retweets SINCEID 19500 COLLAPSE 500"), 500}} {
		viewCount := s.getInfo("read_views")
		if count, _ := s.countAcrossTimeouts(c.request); count != c.expected || s.getInfo("read_views") == viewCount {
			t.Errorf("%v = %d with %d read views, expected %d with at least 1", c.request, count, s.getInfo("read_views")-viewCount, c.expected)
		}
	}
}
