package test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"tlcache/internal/testutil/model"
)

// The names are few so that commands collide.
var (
	timelineKeys     = []string{"home:0", "home:01", "list:2", "{list}:3", "odd \x00\xff\r\nkey"}
	hashKeys         = []string{"hash:0", "hash:1"}
	filterKeys       = []string{"filter:0", "filter:1"}
	filterItems      = []string{"", "a", "b", "\x00\xff"}
	groups           = []string{"group:a", "tag:b", "007:"}
	edgeIDs          = []uint64{0, 1 << 32, 1<<53 + 1, 1<<63 - 1, 1 << 63, math.MaxUint64 - 1, math.MaxUint64}
	flagSets         = []uint32{0, 0, 1, 2, 3, 1 << 31, math.MaxUint32}
	texts            = []string{"", "hello", "héllo\r\n\x00", "ID", strings.Repeat("long ", 100)}
	invalidArguments = []string{"x", "-1", "+", "1.5", "1001", "4294967296", "18446744073709551616"}
)

// A generator makes random commands that are likely to meet each other.
type generator struct {
	RNG
	cfg   model.Config
	kinds []weighted[func() command]

	users   []uint64 // the first six are active; the rest were deleted
	ids     []uint64 // every id that was given an entry
	hidden  []uint64
	popular uint64
	pushes  []command // key and id
	posts   []command
	reads   []command
}

const activeUsers = 6

func newGenerator(rng RNG, cfg model.Config) *generator {
	g := &generator{
		RNG:    rng,
		cfg:    cfg,
		users:  []uint64{0, 1, 2, 3, 1 << 63, math.MaxUint64},
		ids:    []uint64{1},
		hidden: []uint64{1},
		pushes: []command{cmdf("home:0 1")},
		posts:  []command{cmdf("TWEET.POST 1 first ID 1")},
		reads:  []command{cmdf("TL.RANGE home:0")},
	}
	g.kinds = slices.Concat(g.writeKinds(), g.readKinds(), g.expiryKinds(), g.filterKinds())
	return g
}

// next returns a command, now and then a broken one.
func (g *generator) next() command {
	c := slices.Clone(pickWeighted(g.RNG, g.kinds)())
	if len(c) > 1 && !isScan(c) && !hasRedisGrammar(c) && g.isChosen(4) {
		c = g.mutateCommand(c)
	}
	c[0] = g.randomizeCase(c[0])
	return c
}

// mutateCommand makes a mistake that a caller might. The model decides whether the
// result is still valid.
func (g *generator) mutateCommand(c command) command {
	switch i := 1 + g.IntN(len(c)-1); g.IntN(4) {
	case 0:
		return c[:i]
	case 1:
		return append(c, c[i:]...)
	case 2:
		return append(c, pick(g.RNG, invalidArguments...))
	default:
		c[i] = pick(g.RNG, invalidArguments...)
		return c
	}
}

func (g *generator) randomizeCase(arg string) string {
	if g.isChosen(10) {
		return strings.ToLower(arg)
	}
	return arg
}

// options joins the non-empty options, in any order and letter case.
func (g *generator) options(options ...command) command {
	var c command
	for _, option := range shuffle(g.RNG, options) {
		if len(option) > 0 {
			c = cmd(c, g.randomizeCase(option[0]), option[1:])
		}
	}
	return c
}

// key returns a timeline's key. Some are the homes of users who are active now.
func (g *generator) key() string {
	if g.isChosen(15) {
		return fmt.Sprint("home:", g.users[g.IntN(3)])
	}
	return pick(g.RNG, timelineKeys...)
}

// allKeys returns every key that the generator has used on purpose.
func (g *generator) allKeys() []string {
	keys := slices.Concat(timelineKeys, hashKeys, filterKeys)
	for _, user := range g.users {
		keys = append(keys, fmt.Sprint("home:", user))
	}
	return slices.Compact(slices.Sorted(slices.Values(keys)))
}

func (g *generator) flags() uint32 { return pick(g.RNG, flagSets...) }
func (g *generator) text() string  { return pick(g.RNG, texts...) }

func (g *generator) user() string {
	user := pick(g.RNG, g.users[:activeUsers]...)
	if g.isChosen(10) {
		user = pick(g.RNG, g.users...)
	}
	return pick(g.RNG, "", "", "", "", "00") + fmt.Sprint(user)
}

// replaceUser replaces an active user, so that deletions do not empty the world.
func (g *generator) replaceUser() uint64 {
	i := g.IntN(activeUsers)
	retired := g.users[i]
	g.users = append(g.users, retired)
	g.users[i] = uint64(len(g.users))
	return retired
}

func (g *generator) source() string {
	if g.isChosen(25) {
		return pick(g.RNG, groups...)
	}
	return g.user()
}

// id returns an id that is probably in use.
func (g *generator) id() uint64 {
	switch n := g.IntN(100); {
	case n < 65:
		return pickRecent(g.RNG, g.ids, 12)
	case n < 90:
		return pick(g.RNG, g.ids...)
	default:
		return g.anyID()
	}
}

// target returns an id to like or retweet, often the same as others do.
func (g *generator) target() uint64 { return pick(g.RNG, g.popular, g.id()) }

// newID returns an id for an entry, which is probably not in use yet.
func (g *generator) newID() uint64 {
	if g.isChosen(20) {
		return g.id()
	}
	g.ids = append(g.ids, g.anyID())
	return g.ids[len(g.ids)-1]
}

// anyID favours the ids that the server is about to generate, and those at the
// edge of retention.
func (g *generator) anyID() uint64 {
	var age time.Duration
	switch n := g.IntN(100); {
	case n < 4:
		return pick(g.RNG, edgeIDs...)
	case n < 10, n < 60 && g.cfg.Retention == 0:
		return g.Uint64N(300)
	case n < 60:
		age = g.cfg.Retention - time.Duration(g.IntN(40)-2)*time.Millisecond
	case n < 85:
		age = time.Duration(g.IntN(60)-20) * time.Millisecond
	}
	millis := g.cfg.Now().Add(-age).UnixMilli() - g.cfg.IDEpoch
	return uint64(millis)<<g.cfg.IDTimeShift + g.Uint64N(12)
}
