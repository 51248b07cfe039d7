package test

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"tlcache/internal/testutil/model"
)

// scanAll iterates a scan until its cursor is 0, and returns the items of all pages. Unlike
// scanSorted, it keeps duplicates, and calls between after each page.
func (s *server) scanAll(start, options command, between func()) (items []any) {
	s.t.Helper()
	for cursor := any("0"); ; between() {
		page := s.asArray(s.expect(model.Unspecified{}, cmd(start, cursor, options)))
		items = append(items, s.asArray(page[1])...)
		if cursor = page[0]; cursor == "0" {
			return items
		}
	}
}

func TestScanListsStableKeysOnce(t *testing.T) {
	forEachSeed(t, 1, func(t *testing.T, seed uint64) {
		const stableKeys = 300
		s, rng := startServer(t), newRNG(seed)
		var setup []command
		for i := range stableKeys {
			setup = append(setup, cmdf("HSET stay:%d f 1", i), cmdf("TL.PUSH home:%d 1 1", i))
		}
		s.mustPipeline(setup)
		churn := func() {
			var commands []command
			for range 20 {
				commands = append(commands, cmdf("HSET churn:%d f 1", rng.IntN(200)), cmdf("DEL churn:%d", rng.IntN(200)),
					cmdf("PEXPIRE churn:%d 500", rng.IntN(200)), cmdf("HINCRBY stay:%d f 1", rng.IntN(stableKeys)))
			}
			s.mustPipeline(commands)
			s.clock.advance(300 * time.Millisecond)
			if rng.isChosen(10) {
				pick(rng, s.evictAll, s.cutPower)()
			}
		}
		for _, c := range []struct {
			options        string
			hashes, others int
		}{{"", 1, 1}, {"MATCH stay:*", 1, 0}, {"TYPE timeline", 0, 1}} {
			listed := map[any]int{}
			for _, key := range s.scanAll(cmd("SCAN"), cmdf("COUNT 50 %s", c.options), churn) {
				listed[key]++
			}
			for i := range stableKeys {
				if h, o := listed[fmt.Sprint("stay:", i)], listed[fmt.Sprint("home:", i)]; h != c.hashes || o != c.others {
					t.Fatalf("SCAN %s lists stay:%d %d times and home:%[2]d %[4]d times", c.options, i, h, o)
				}
			}
		}
	})
}

// scanWithDoubles iterates like a client that parses cursors as doubles, and returns the items
// in the order received.
func (c *client) scanWithDoubles(request command) (items []string) {
	c.t.Helper()
	for cursor, steps := 0.0, 0; cursor != 0 || steps == 0; steps++ {
		if steps > 100_000 {
			c.t.Fatalf("%v does not end", request)
		}
		page := c.asArray(c.do(cmd(request, strconv.FormatFloat(cursor, 'f', 0, 64), "COUNT", 3)))
		cursor = float64(parseID(c.t, page[0]))
		for _, item := range c.asArray(page[1]) {
			items = append(items, item.(string))
		}
	}
	return items
}

func TestCursorsSurviveADouble(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	var ids, fieldsAndValues []string
	var writes []command
	for _, base := range []uint64{0, 1<<52 - 5, 1<<53 - 5, 1 << 60, 1_900_000_000_000_000_001, math.MaxUint64 - 200*1111} {
		for i := range uint64(201) {
			id := strconv.FormatUint(base+i*1111, 10)
			ids, fieldsAndValues = append(ids, id), append(fieldsAndValues, id, "v")
			writes = append(writes, cmd("LIKE.ADD", 1, id), cmd("TL.MUTE", "k", id), cmd("TL.FOLLOW", "k", id), cmd("HSET", "h", id, "v"))
		}
	}
	s.mustPipeline(writes)
	for request, expected := range map[string][]string{
		"LIKE.USERS 1": ids, "TL.MUTED k": ids, "TL.FOLLOWING k": ids, "HSCAN h": fieldsAndValues,
	} {
		actual := s.scanWithDoubles(cmdf("%s", request))
		if !slices.Equal(slices.Sorted(slices.Values(actual)), slices.Sorted(slices.Values(expected))) {
			t.Errorf("%s listed %d items, expected each of %d once", request, len(actual), len(expected))
		}
	}
}
