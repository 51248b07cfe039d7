package test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"tlcache/internal/testutil/testenv"
)

// Redis's clock runs and the test server's clock is stopped. So expiry times are multiples of
// expiryGapSeconds, which is longer than any test.
const expiryGapSeconds = 1000

// A redisComparison sends the same commands to tlcache and to Redis.
type redisComparison struct {
	RNG
	tlcache, redis *client
	expiries       []int // multiples of expiryGapSeconds, each used once
}

func newRedisComparison(t testing.TB, seed uint64) *redisComparison {
	rng, resp3 := newRNG(seed), seed%2 == 0
	redis, s := dial(t, testenv.Redis(t), resp3), startServer(t)
	s.reconnect(resp3)
	return &redisComparison{RNG: rng, tlcache: s.client, redis: redis, expiries: rng.Perm(100_000)}
}

func (w *redisComparison) check(commands ...command) {
	w.tlcache.t.Helper()
	expectedReplies := w.redis.pipeline(commands)
	for i, got := range w.tlcache.pipeline(commands) {
		if expected := expectedReplies[i]; !isSameAsRedis(commands[i], expected, got) {
			w.tlcache.t.Fatalf("%v\nafter %v\n got %s\nexpected %s", commands[i], commands[max(i-8, 0):i], formatReply(got), formatReply(expected))
		}
	}
}

func isSameAsRedis(c command, expected, got any) bool {
	switch c[0] {
	case "TTL", "PTTL":
		gap := map[string]int{"TTL": expiryGapSeconds, "PTTL": expiryGapSeconds * 1000}[c[0]]
		if left, _ := expected.(int); left > 0 {
			expected = (left + gap - 1) / gap * gap
		}
	case "SCAN":
		for _, reply := range []any{expected, got} {
			if page, ok := reply.([]any); ok {
				keys, _ := page[1].([]any)
				slices.SortFunc(keys, func(a, b any) int { return strings.Compare(formatReply(a), formatReply(b)) })
			}
		}
	}
	return reflect.DeepEqual(expected, got)
}

func (w *redisComparison) key() string   { return pick(w.RNG, "a", "b", "c", "post:1", "") }
func (w *redisComparison) field() string { return pick(w.RNG, "likes", "views", "7", "007", "a b", "") }

func (w *redisComparison) value() string {
	if w.isChosen(50) {
		return fmt.Sprint(w.IntN(2000) - 1000)
	}
	return pick(w.RNG, "", "x", "0", "-0", "+1", "01", " 1", "1.5", "-0.1", "1e3", "0x1f", "inf", "nan",
		"9223372036854775807", "-9223372036854775808", "9223372036854775808")
}

func (w *redisComparison) pairs() (c command) {
	for range 1 + w.IntN(3) {
		c = append(c, w.field(), w.value())
	}
	return c
}

func (w *redisComparison) expiry(name string, perSecond int) command {
	duration := fmt.Sprint((w.expiries[0] + 1) * expiryGapSeconds * perSecond)
	w.expiries = w.expiries[1:]
	if w.isChosen(15) {
		duration = pick(w.RNG, "0", "-1", "x", "1.5", "9223372036854775807", "-9223372036854775808")
	}
	option := func() string { return pick(w.RNG, "NX", "XX", "GT", "LT", "gt", "lt", "xx", "soon") }
	return cmd(name, w.key(), duration, w.maybeArgs(50, pickSeveral(w.RNG, option)))
}

func (w *redisComparison) scanOptions() (c command) {
	for range w.IntN(3) {
		c = append(c, pick(w.RNG,
			cmd("MATCH", pick(w.RNG, "*", "", "?", "*s", "[a-b]*", "post:*")), cmd("count", 1000), cmd("NOVALUES"),
			cmd("TYPE", pick(w.RNG, "hash", "HASH", "none", "")), cmd("COUNT", pick(w.RNG, "0", "x")), cmd("BAD"))...)
	}
	return c
}

// pickQueueableCommand returns a command whose reply must equal Redis's exactly, and so can be
// compared as part of EXEC's reply.
func (w *redisComparison) pickQueueableCommand() command {
	c := pickWeighted(w.RNG, []weighted[command]{
		{6, cmd(pick(w.RNG, "HINCRBY", "HINCRBYFLOAT"), w.key(), w.field(), w.value())},
		{4, cmd(pick(w.RNG, "HSET", "HMSET"), w.key(), w.pairs())},
		{1, cmd("HSETNX", w.key(), w.field(), w.value())},
		{2, cmd(pick(w.RNG, "HGET", "HEXISTS"), w.key(), w.field())},
		{4, cmd(pick(w.RNG, "HMGET", "HDEL"), w.key(), pickSeveral(w.RNG, w.field))},
		{5, cmd(pick(w.RNG, "HGETALL", "HKEYS", "HVALS", "HLEN", "TYPE", "PERSIST"), w.key())},
		{2, cmd("HSCAN", w.key(), pick(w.RNG, "0", "0", "17", "-1", "x"), w.scanOptions())},
		{1, cmd(pick(w.RNG, "DEL", "UNLINK", "EXISTS"), pickSeveral(w.RNG, w.key))},
		{2, w.expiry("EXPIRE", 1)},
		{2, w.expiry("PEXPIRE", 1000)},
		{1, cmd(pick(w.RNG, "DBSIZE", "PING"))},
	})
	if w.isChosen(4) {
		return c[:1+w.IntN(len(c))]
	}
	return c
}

// pickStep returns one command, or a whole transaction.
func (w *redisComparison) pickStep() []command {
	switch percentile := w.IntN(100); {
	case percentile < 70:
		return []command{w.pickQueueableCommand()}
	case percentile < 82:
		return []command{cmd(pick(w.RNG, "TTL", "PTTL"), w.key())}
	case percentile < 89:
		return []command{cmd("SCAN", pick(w.RNG, "0", "0", "0", "x"), "COUNT", 1000, w.scanOptions(), w.maybeArgs(5, "MATCH"))}
	}
	commands := []command{cmd("MULTI")}
	for range w.IntN(6) {
		commands = append(commands, w.pickQueueableCommand())
		if w.isChosen(10) {
			commands = append(commands, cmdf("%s", pick(w.RNG, "MULTI", "MULTI x", "EXEC x", "DISCARD x", "DISCARD")))
		}
	}
	return append(commands, cmd(pick(w.RNG, "EXEC", "EXEC", "EXEC", "DISCARD")))
}

func TestHashesKeysAndTransactionsMatchRedis(t *testing.T) {
	forEachSeed(t, 2, func(t *testing.T, seed uint64) {
		w := newRedisComparison(t, seed)
		var commands []command
		for range 4000 {
			commands = append(commands, w.pickStep()...)
		}
		w.check(commands...)
	})
}

func TestFloatSumsMatchRedis(t *testing.T) {
	forEachSeed(t, 1, func(t *testing.T, seed uint64) {
		w := newRedisComparison(t, seed)
		number := func() string {
			exponent := pickWeighted(w.RNG, []weighted[int]{{30, w.IntN(60) - 40}, {1, 4905 + w.IntN(20)}, {1, -4960 - w.IntN(20)}})
			return pick(w.RNG, "", "-", "+") + pick(w.RNG,
				fmt.Sprint(w.IntN(1000), ".", w.IntN(1000)),
				fmt.Sprint(w.Uint64()>>w.IntN(3)),
				fmt.Sprintf("%d.%de%d", w.Uint64(), w.Uint64(), exponent),
				fmt.Sprintf("0x%x.%xp%d", w.Uint64(), w.IntN(32), w.IntN(100)-100),
				fmt.Sprintf("0x%x", w.Uint32()))
		}
		var commands []command
		for field := range 1000 {
			commands = append(commands, cmd("HSET", "h", field, number()),
				cmd("HINCRBYFLOAT", "h", field, number()), cmd("HINCRBYFLOAT", "h", field, number()))
		}
		w.check(commands...)
	})
}
