package test

import (
	"testing"
	"time"

	"tlcache/internal/testutil/model"
)

func (c *client) createExpiringKeys() {
	c.t.Helper()
	c.mustDo("HSET hash field value")
	c.mustDo("TL.PUSH timeline 1 1")
	c.mustDo("BF.ADD filter item")
	for _, key := range []string{"hash", "timeline", "filter"} {
		c.expect(1, cmd("PEXPIRE", key, 100))
	}
}

func (c *client) expectKeysExpired() {
	c.t.Helper()
	for request, expected := range map[string]any{
		"HGET hash field": nil, "HLEN hash": 0, "HGETALL hash": []any{}, "HSCAN hash 0": []any{"0", []any{}},
		"PTTL hash": -2, "TTL timeline": -2, "EXISTS hash timeline filter": 0, "TL.RANGE timeline": []any{},
		"BF.EXISTS filter item": 0, "HLEN timeline": 0, "SCAN 0": []any{"0", []any{}},
	} {
		c.expect(expected, cmdf("%s", request))
	}
}

func TestKeysExpireOnAFullDisk(t *testing.T) {
	s, disk, _ := startOnSmallDisk(t, 64<<20)
	s.cfg.AllowFlush = true
	s.restart()
	s.mustDo("FLUSHALL")
	s.createExpiringKeys()
	disk.setFreeBytes(6 << 20)
	waitUntil(t, "DISKFULL", func() bool { return isMatch(diskFull, s.do(cmdf("DEL nothing")), false) })
	for _, step := range []time.Duration{100 * time.Millisecond, time.Minute} {
		s.clock.advance(step)
		s.expect(0, cmdf("DBSIZE"))
		s.expectKeysExpired()
	}
	disk.releaseForeignBytes()
}

func TestKeysExpireOnAFollowerNode(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	c.findReader().createExpiringKeys()
	c.nodes[0].clock.advance(100 * time.Millisecond)
	c.findReader().expect(0, cmdf("DBSIZE"))
	c.findReader().expectKeysExpired()
}

func TestKeysExpireOnTime(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	s.mustPipeline([]command{
		cmdf("HINCRBY h n 5"), cmdf("TL.PUSH t 1 1"), cmdf("HSET kept f 1"),
		cmdf("EXPIRE h 10"), cmdf("PEXPIRE t 10000"), cmdf("EXPIRE kept 10"), cmdf("PERSIST kept"),
	})
	s.clock.advance(8500 * time.Millisecond)
	s.expect(6, cmdf("HINCRBY h n 1"))
	s.checkInEachState(func() {
		s.expect(2, cmdf("TTL h"))
		s.expect(1500, cmdf("PTTL t"))
	})
	s.clock.advance(1499 * time.Millisecond)
	s.expect(0, cmdf("TTL h"))
	s.expect(2, cmdf("EXISTS h t"))
	s.clock.advance(time.Millisecond)
	s.expect(1, cmdf("HSET h other 1"))
	s.checkInEachState(func() {
		s.expectIDs(nil, "TL.RANGE t")
		s.expect(-2, cmdf("TTL t"))
		s.expect(model.Map{"other": "1"}, cmdf("HGETALL h"))
		s.expect(-1, cmdf("TTL h"))
		s.expect(-1, cmdf("TTL kept"))
	})
}

func TestKeyObservedExpiredStaysExpired(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	for request, expected := range map[string]any{
		"HGET k f": nil, "HLEN k": 0, "HDEL k f": 0, "HSCAN k 0": []any{"0", []any{}}, "SCAN 0": []any{"0", []any{}},
		"EXISTS k": 0, "TYPE k": model.Status("none"), "TTL k": -2, "PERSIST k": 0, "EXPIRE k 9": 0, "DEL k": 0,
	} {
		t.Log(request)
		s.mustPipeline([]command{cmdf("HSET k f 1"), cmdf("PEXPIRE k 1")})
		s.clock.advance(time.Millisecond) // too short to trigger the background deletion
		s.expect(expected, cmdf("%s", request))
		s.clock.advance(-time.Hour)
		s.cutPower()
		s.expect(0, cmdf("EXISTS k"))
	}
}

func TestExpiryAcrossClockSteps(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	s.mustPipeline([]command{cmdf("HSET unread f 1"), cmdf("EXPIRE unread 1")})
	s.clock.advance(time.Hour)
	s.runBackgroundTasks()
	s.clock.advance(-2 * time.Hour)
	// This key's expiry time is before the time of the last background deletion.
	s.mustPipeline([]command{cmdf("HINCRBY h n 1"), cmdf("EXPIRE h 60"), cmdf("HINCRBY h n 1")})
	s.checkInEachState(func() {
		s.expect(1, cmdf("DBSIZE"))
		s.expect("2", cmdf("HGET h n"))
	})

	s.expect(3, cmdf("HINCRBY h n 1"))
	s.expect(1, cmdf("PERSIST h"))
	s.clock.advance(time.Hour)
	s.cutPower() // a replay that used the current time would delete h between two increments
	s.expect("3", cmdf("HGET h n"))
}

func TestFollowsAndMutesCannotExpireOrBeUnlinked(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	s.mustPipeline([]command{cmdf("HSET h f 1"), cmdf("TL.FOLLOW follows 1"), cmdf("TL.MUTE mutes 1")})
	for _, format := range []string{"UNLINK h %s", "EXPIRE %s 10", "PEXPIRE %s 0"} {
		s.expect(model.ErrInvalid, cmdf(format, "follows"))
		s.expect(model.ErrInvalid, cmdf(format, "mutes"))
	}
	s.clock.advance(time.Minute)
	s.expect(3, cmdf("EXISTS h follows mutes"))
}
