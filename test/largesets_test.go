package test

import (
	"fmt"
	"slices"
	"testing"

	"tlcache/internal/daemon"
	"tlcache/internal/state/keyspace"
	"tlcache/internal/testutil/testenv"
)

// TestModelWithLargeSets makes each kind of set span many storage pages, then grows and
// shrinks it between ordinary random commands.
func TestModelWithLargeSets(t *testing.T) {
	forEachSeed(t, 3, func(t *testing.T, seed uint64) {
		rng := newRNG(seed)
		s := startServer(t, func(cfg *daemon.Config) {
			cfg.PullThreshold = []int{allPushed.pullThreshold, allPulled.pullThreshold, largeSetSize / 2}[seed%3]
			cfg.Overrides.TimelineCap = new(pick(rng, 100, 800, largeSetSize*2/3))
			cfg.FanoutChunk = pick(rng, 64, 700)
			cfg.CacheBytes = tinyCacheBytes
		})
		s.reconnect(seed%2 == 0)
		mt := newModelTest(s, rng)
		mt.hasLargeSets = true
		mt.check(cmdf("TL.FOLLOW home:0 1 group:a"))
		for round := range testenv.ChooseSize(t, 1, 3) {
			mt.dropSubscriptions()
			mt.growSets(rng, round == 0)
			mt.checkFollowers()
			mt.runRandomSteps(150)
			mt.dropSubscriptions()
			mt.evictAll()
			mt.shrinkSets(rng)
			mt.checkFollowers()
			pick(rng, mt.checkpoint, mt.evictAll, mt.restartRandomly)()
			mt.checkAllData()
			mt.dropLargeKeys(rng)
		}
	})
}

// The members of each large set are numbered from firstMember.
const (
	largeSetSize = 3000
	firstMember  = 1000
	likedTweet   = 1
)

func formatFollowerKey(n uint64) string { return fmt.Sprint("follower:", n) }

// dropSubscriptions unsubscribes from every timeline. Otherwise the model would compute a
// large timeline twice for each of thousands of writes.
func (mt *modelTest) dropSubscriptions() {
	for _, key := range timelineKeys {
		mt.subscribe(key, false)
	}
}

// pickMembers returns all member numbers, a contiguous range that empties or fills whole
// pages, or a random subset that touches every page. The order is ascending, descending or
// random.
func pickMembers(rng RNG, all bool) []uint64 {
	numbers := slices.Collect(inclusiveRange(firstMember, firstMember+largeSetSize-1))
	if !all {
		if rng.isChosen(40) {
			numbers = shuffle(rng, numbers)
		}
		n := largeSetSize/4 + rng.IntN(largeSetSize/2)
		numbers = numbers[pick(rng, 0, rng.IntN(largeSetSize-n), largeSetSize-n):][:n]
	}
	switch rng.IntN(3) {
	case 0:
		slices.Reverse(numbers)
	case 1:
		shuffle(rng, numbers)
	}
	return numbers
}

// checkEach checks the command that build returns for each of numbers.
func (mt *modelTest) checkEach(numbers []uint64, build func(n uint64) command) {
	mt.t.Helper()
	var commands []command
	for _, n := range numbers {
		commands = append(commands, build(n))
	}
	mt.checkAll(commands)
}

func (mt *modelTest) growSets(rng RNG, all bool) {
	mt.check(cmd("TL.FOLLOW", "home:0", pickMembers(rng, all)))
	mt.check(cmd("TL.MUTE", "home:1", pickMembers(rng, all)))
	for _, build := range []func(n uint64) command{
		func(n uint64) command { return cmd("TL.FOLLOW", formatFollowerKey(n), "tag:b") },
		func(n uint64) command { return cmd("TWEET.POST", 1, "prolific", "ID", 3*n, "FLAGS", n%4) },
		func(n uint64) command { return cmd("TWEET.POST", n, "one each", "ID", 3*n+1, "TO", n, "TO", "group:a") },
		func(n uint64) command { return cmd("TL.PUSH", "home:1", 3*n+2, n+largeSetSize/2) },
		func(n uint64) command { return cmd("LIKE.ADD", likedTweet, n) },
	} {
		mt.checkEach(pickMembers(rng, all), build)
	}
}

func (mt *modelTest) shrinkSets(rng RNG) {
	pickIDs := func(offset uint64) (ids []uint64) {
		for _, n := range pickMembers(rng, false) {
			ids = append(ids, 3*n+offset)
		}
		return ids
	}
	mt.check(cmd("TL.UNFOLLOW", "home:0", "group:a", pickMembers(rng, false)))
	mt.check(cmd("TL.UNMUTE", "home:1", pickMembers(rng, false)))
	mt.check(cmd(pick(rng, "TWEET.DEL", "TWEET.HIDE"), pickIDs(0)))
	mt.check(cmd("TWEET.UNHIDE", pickIDs(0)))
	mt.check(cmd("TL.REM", "home:1", pickIDs(2)))
	for _, build := range []func(n uint64) command{
		func(n uint64) command {
			return pick(rng, cmd("TL.UNFOLLOW", formatFollowerKey(n), "tag:b"), cmd("TL.DROP", formatFollowerKey(n)))
		},
		func(n uint64) command { return cmd("LIKE.REM", likedTweet, n) },
	} {
		mt.checkEach(pickMembers(rng, false), build)
	}
	mt.checkEach(pickMembers(rng, false)[:100], func(n uint64) command { return cmd("USER.DEL", n) })
}

// dropLargeKeys drops keys that are too large to reclaim at once, creates them again, and compares
// the replies while their rows are being reclaimed.
func (mt *modelTest) dropLargeKeys(rng RNG) {
	const firstSource = firstMember + largeSetSize // no such user is deleted
	sources := slices.Collect(inclusiveRange(firstSource, firstSource+10*keyspace.ReclaimStepItems))
	mt.dropSubscriptions()
	mt.checkAll([]command{
		cmd("TL.FOLLOW", "large follows", "tag:b", "group:a", sources), cmd("TL.FOLLOW", "shared follows", sources[:100]),
		cmd("TL.MUTE", "large mutes", pickMembers(rng, true)),
	})
	mt.checkEach(pickMembers(rng, true), func(n uint64) command { return cmd("HSET", "large hash", n, n) })
	drops := []command{cmd("DEL", "large hash"), cmd("TL.DROP", "home:0", "large follows", "large mutes")}
	for _, event := range []func(){func() {}, mt.restartRandomly, mt.checkpoint, mt.restartRandomly} {
		event()
		commands := append(slices.Clone(drops), cmd("DBSIZE"), cmd("TL.FOLLOWERCOUNT", "tag:b"), cmd("HSET", "large hash", firstMember, 1), cmd("HLEN", "large hash"),
			cmd("TL.FOLLOW", "large follows", pick(rng, sources...)), cmd("TL.MUTE", "large mutes", firstMember))
		for range 200 {
			commands = append(commands, cmd("TL.FOLLOWERCOUNT", pick(rng, sources...)))
		}
		mt.checkAll(commands)
		mt.check(cmd("TL.FOLLOWERS", "group:a", 0))
		mt.check(cmd("TL.MUTED", "large mutes", 0))
		drops = nil
	}
	mt.runRandomSteps(20)
	mt.finishErasure()
	if count := mt.getInfo("keys_pending_reclaim"); count != 0 {
		mt.t.Errorf("keys_pending_reclaim is %d after the background tasks, expected 0", count)
	}
}

// checkFollowers posts to the source with many followers. It reads their timelines during the
// fan-out, and again after it, when a skipped follower would lack the post.
func (mt *modelTest) checkFollowers() {
	followers := pickMembers(mt.gen.RNG, true)
	read := func(n uint64) command { return cmd("TL.RANGE", formatFollowerKey(n), "COUNT", 2) }
	for range 2 {
		mt.check(cmd("TWEET.POST", firstMember-1, "to every follower", "TO", "tag:b"))
		mt.checkEach(followers[:largeSetSize/2], read)
		mt.drainFanout()
	}
	mt.checkEach(followers, read)
	mt.finishErasure()
	mt.check(cmd("LIKE.USERS", likedTweet, 0, "COUNT", 100))
}
