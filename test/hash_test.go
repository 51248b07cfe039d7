package test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"tlcache/internal/testutil/model"
)

const wrongType model.Error = "WRONGTYPE"

func TestIncrementsCountOnce(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	total := 0
	for _, disrupt := range []func(){s.cutPower, s.checkpoint, s.cutPower, s.cutPower, s.evictAll, s.restart, s.cutPower} {
		runConcurrently(t, 4, func(t *testing.T, _ int) {
			c := s.connect(t)
			for range 25 {
				c.mustPipeline([]command{cmdf("HINCRBY post:1 likes 1"), cmdf("HINCRBYFLOAT post:1 score 1.0")})
			}
		})
		total += 100
		disrupt()
		s.expect(model.Map{"likes": fmt.Sprint(total), "score": fmt.Sprint(total)}, cmdf("HGETALL post:1"))
	}
}

func TestLargeHashSurvives(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	expected, fill := model.Map{}, cmdf("HSET big")
	for i := range 5000 {
		expected[fmt.Sprint("f", i)] = fmt.Sprint(i)
		fill = append(fill, fmt.Sprint("f", i), fmt.Sprint(i))
	}
	long := strings.Repeat("x", 1<<16+1) // too long for a row's key
	expected[long] = long
	s.expect(len(expected), cmd(fill, long, long))
	s.evictAll()
	s.expect(8, cmdf("HINCRBY big f7 1"))
	s.expect(1, cmdf("HDEL big f8 absent"))
	expected["f7"] = "8"
	delete(expected, "f8")
	s.checkInEachState(func() {
		s.expect(len(expected), cmdf("HLEN big"))
		s.expect([]any{"8", nil, long}, cmd("HMGET", "big", "f7", "f8", long))
		s.expect(expected, cmdf("HGETALL big"))
		if got := pairsToMap(s.scanAll(cmdf("HSCAN big"), cmdf("COUNT 500"), func() {})); !maps.Equal(got, expected) {
			t.Fatalf("HSCAN gives %d fields that are not the %d expected", len(got), len(expected))
		}
	})
	s.evictAll()
	s.expect(1, cmdf("UNLINK big"))
	s.expect(1, cmdf("HINCRBY big f7 1"))
	s.checkInEachState(func() { s.expect(model.Map{"f7": "1"}, cmdf("HGETALL big")) })
}

func TestRejectedHashCommandsChangeNothing(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	longest := strings.Repeat("k", 512)
	s.mustDo("TL.PUSH home:1 1 1")
	s.mustDo("HSET %s f 1", longest)
	for _, format := range []string{
		"HINCRBY %s f 1", "HINCRBYFLOAT %s f 1.5", "HSET %s f 1 g 2", "HSETNX %s f 1", "HMSET %s f 1", "HGET %s f", "HMGET %s f g",
		"HGETALL %s", "HKEYS %s", "HVALS %s", "HDEL %s f", "HLEN %s", "HEXISTS %s f", "HSCAN %s 0",
	} {
		s.expect(wrongType, cmdf(format, "home:1"))
		s.expect(model.ErrInvalid, cmdf(format, longest+"k"))
	}
	for _, format := range []string{"EXPIRE %s 1", "TTL %s", "PERSIST %s", "UNLINK home:1 %s"} {
		s.expect(model.ErrInvalid, cmdf(format, longest+"k"))
	}
	s.expect(wrongType, cmdf("TL.PUSH %s 1 1", longest))
	s.expect(model.ErrInvalid, cmdf("HINCRBYFLOAT new f inf"))
	s.checkInEachState(func() {
		s.expect(2, cmdf("DBSIZE"))
		s.expectIDs([]uint64{1}, "TL.RANGE home:1")
		s.expect(model.Map{"f": "1"}, cmd("HGETALL", longest))
	})
}

func TestHashRepliesAreBounded(t *testing.T) {
	if testing.Short() {
		t.Skip("builds a reply of 128 MiB")
	}
	s := startServer(t)
	s.expect(1, cmd("HSET", "h", "f", strings.Repeat("v", 1<<20)))
	s.expect(model.ErrInvalid, cmdf("HMGET h %s", strings.Repeat("f ", 129)))
	s.expect(1, cmdf("HLEN h"))
}
