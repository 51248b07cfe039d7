package test

import (
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tlcache/internal/daemon"
	"tlcache/internal/state/settings"
	"tlcache/internal/testutil/testenv"
)

// TestModel sends one seed's commands to an all-pushed, an all-pulled and a mixed server,
// interleaved with every kind of event that must not change a reply.
func TestModel(t *testing.T) {
	forEachSeed(t, 12, func(t *testing.T, seed uint64) {
		for _, delivery := range deliveries {
			t.Run(delivery.name, func(t *testing.T) {
				rng := newRNG(seed)
				s := startServer(t, delivery.apply, withRandomSettings(rng))
				s.reconnect(seed%2 == 0)
				mt := newModelTest(s, rng)
				mt.runRandomSteps(testenv.ChooseSize(t, 800, 2500))
				mt.checkAllData()
				mt.restartRandomly()
				mt.checkAllData()
			})
		}
	})
}

func pickTimelineCap(rng RNG) int { return pick(rng, 1, 2, 3, 5, 10, 40, 800) }

func withRandomSettings(rng RNG) option {
	return func(cfg *daemon.Config) {
		cfg.Overrides.TimelineCap = new(pickTimelineCap(rng))
		cfg.FanoutChunk = pick(rng, 1, 2, cfg.FanoutChunk)
		cfg.Overrides.Retention = new(pick(rng, 0, 0, 0, 200*time.Millisecond, 20*time.Hour))
		cfg.IdleTimeline = pick(rng, time.Hour, cfg.IdleTimeline)
		cfg.CacheBytes = pick[int64](rng, 0, tinyCacheBytes)
		cfg.Fsync = pick(rng, "always", "always", "always", "everysec")
		if rng.isChosen(25) {
			cfg.Overrides.IDEpoch, cfg.Overrides.IDTimeShift = new(int64(0)), new(uint(16))
		}
	}
}

// runRandomSteps runs the given number of random steps. Most steps are single commands.
func (mt *modelTest) runRandomSteps(steps int) {
	mt.t.Helper()
	g := mt.gen
	logged := func(name string, f func()) func() {
		return func() { mt.logStep("%s", name); f() }
	}
	choices := []weighted[func()]{
		{1800, func() { mt.check(g.next()) }},
		{20, mt.checkRandomPipeline},
		{8, mt.checkRandomTransaction},
		{20, mt.checkWritesAfterPosts},
		{6, func() { mt.checkAll(slices.Repeat([]command{g.repeatRead()}, 150)) }},
		{20, func() { mt.subscribe(g.key(), g.isChosen(70)) }},
		{40, func() { mt.moveClock(time.Duration(g.IntN(30)-10) * time.Millisecond) }},
		// No multiple of seven hours is close to a token's 24-hour lifetime, so the small backward
		// steps cannot make an erased token valid again.
		{4, func() { mt.moveClock(7 * time.Hour) }},
		{12, mt.disruptFanout},
		{15, mt.drainFanout},
		{15, mt.finishErasure},
		{8, logged("checkpoint", mt.checkpoint)},
		{6, logged("evict", mt.evictAll)},
		{12, logged("pack", func() { mt.requireNoError("pack the timelines of", mt.daemon.PackTimelines()) })},
		{2, mt.restartRandomly},
	}
	for range steps {
		pickWeighted(g.RNG, choices)()
	}
}

func (mt *modelTest) checkRandomPipeline() {
	var commands []command
	for range 20 {
		if c := mt.gen.next(); mt.mayLeaveFollows(c) {
			mt.checkAll(commands)
			mt.check(c)
			commands = nil
		} else if !isScan(c) {
			commands = append(commands, c)
		}
	}
	mt.checkAll(commands)
}

func (mt *modelTest) moveClock(d time.Duration) {
	mt.prepareClockMove(d)
	mt.clock.advance(d)
}

// prepareClockMove makes the writer delete the expired keys if d is negative. Otherwise the
// server and the model could disagree on which of them become live again.
func (mt *modelTest) prepareClockMove(d time.Duration) {
	if d < 0 {
		var noOps []command
		for _, key := range mt.gen.allKeys() {
			noOps = append(noOps, cmd("PEXPIRE", key, 1_000_000, "XX", "LT"))
		}
		mt.checkAll(noOps)
	}
	mt.logStep("clock %v", d)
}

func (mt *modelTest) disruptFanout() {
	if percent := pick[int64](mt.gen.RNG, 0, 0, 50, 100); percent > 0 {
		mt.logStep("fail %d%% of chunks", percent)
		mt.faultPercent.Store(percent)
	} else {
		mt.logStep("pause fan-out")
		mt.mustDo("FANOUT.PAUSE")
	}
}

// drainFanout resumes fan-out and waits for it. It sometimes leaves the dead letters, to be
// delivered much later.
func (mt *modelTest) drainFanout() {
	mt.logStep("resume fan-out")
	mt.faultPercent.Store(0)
	mt.mustDo("FANOUT.RESUME")
	if mt.gen.isChosen(70) {
		mt.logStep("retry dead letters")
		mt.mustDo("FANOUT.RETRY")
	}
	mt.mustDo("FANOUT.WAIT")
}

// restartRandomly restarts the server, cleanly or by a crash. It sometimes changes the
// timeline cap, and otherwise passes no flag for the stored settings.
func (mt *modelTest) restartRandomly() {
	mt.t.Helper()
	rng := mt.gen.RNG
	overrides, limit := mt.cfg.Overrides, mt.settings().TimelineCap
	if mt.cfg.Overrides = (settings.Overrides{}); rng.isChosen(40) {
		limit = pick(rng, pickTimelineCap(rng), limit/2+1, limit*2)
		mt.cfg.Overrides.TimelineCap, overrides.TimelineCap = &limit, &limit
	}
	// The disk has its own RNG, because its number of draws depends on timing.
	loss := vfs.CrashCloneCfg{UnsyncedDataPercent: pick(rng, 0, 0, 50), RNG: newRNG(rng.Uint64()).Rand}
	if rng.isChosen(60) && mt.cfg.Fsync == "always" {
		mt.logStep("power cut, then cap %d", limit)
		mt.crash(loss)
	} else {
		mt.logStep("restart with cap %d", limit)
		mt.restart()
	}
	mt.cfg.Overrides = overrides
	mt.model.Restart(limit)
	mt.subscriber = nil
}
