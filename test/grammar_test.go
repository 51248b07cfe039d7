package test

import (
	"slices"
	"strings"

	"tlcache/internal/service"
)

// The weights keep timelines full: what hides entries is rarer than what shows
// them again.
func (g *generator) writeKinds() []weighted[func() command] {
	keys := func() command { return pickSeveral(g.RNG, g.key) }
	ids := func() command { return pickSeveral(g.RNG, g.id) }
	return []weighted[func() command]{
		{140, g.post},
		{25, g.retry},
		{10, g.importTweet},
		{45, g.push},
		{15, func() command { to := keys(); return cmd("TL.MPUSH", len(to), to, g.entry()) }},
		{20, func() command { return cmd("TL.REM", pickRecent(g.RNG, g.pushes, 15), g.maybeArgs(40, ids())) }},
		{45, g.follow},
		{25, func() command { return cmd("TL.UNFOLLOW", g.key(), pickSeveral(g.RNG, g.source)) }},
		{8, func() command { return cmd("TL.MUTE", g.key(), pickSeveral(g.RNG, g.user)) }},
		{20, func() command { return cmd("TL.UNMUTE", g.key(), pickSeveral(g.RNG, g.user), g.user()) }},
		{10, func() command { return cmd("TL.EVICT", keys()) }},
		{3, func() command { return cmd("TL.DROP", keys()) }},
		{5, func() command { return cmd("DEL", keys()) }},
		{12, func() command { return cmd("TWEET.EDIT", g.id(), g.text()) }},
		{15, g.hide},
		{15, func() command { return cmd("TWEET.UNHIDE", pickRecent(g.RNG, g.hidden, 5), ids()) }},
		{12, func() command { return cmd("TWEET.DEL", ids()) }},
		{4, func() command { return cmd("USER.HIDE", g.user()) }},
		{25, func() command { return cmd("USER.UNHIDE", g.user()) }},
		{2, g.deleteUser},
		{35, func() command { return cmd("LIKE.ADD", g.target(), g.user()) }},
		{25, func() command { return cmd("LIKE.REM", g.target(), g.user()) }},
	}
}

func (g *generator) readKinds() []weighted[func() command] {
	return []weighted[func() command]{
		{170, g.timelineRange},
		{80, g.repeatRead},
		{30, g.indexRange},
		{40, func() command {
			return cmd("TL.LEN", g.key(), g.options(append(g.filters(), g.maybeArgs(50, "SINCEID", g.id()), g.maybeArgs(20, "MAXID", g.id()))...))
		}},
		{50, func() command { return cmd("TWEET.LIST", g.source(), g.page()) }},
		{35, func() command { return cmd("TWEET.GET", g.target(), g.options(g.maybeArgs(60, "VIEWER", g.user()))) }},
		{10, func() command { return cmd("TWEET.MGET", pickSeveral(g.RNG, g.id)) }},
		{8, func() command { return cmd("TL.FOLLOWS", g.key(), pickSeveral(g.RNG, g.source)) }},
		{5, func() command { return cmd("TL.FOLLOWINGCOUNT", g.key()) }},
		{5, func() command { return cmd("TL.FOLLOWERCOUNT", g.source()) }},
		{5, func() command { return g.scan("TL.FOLLOWING", g.key()) }},
		{5, func() command { return g.scan("TL.MUTED", g.key()) }},
		{5, func() command { return g.scan("TL.FOLLOWERS", g.source()) }},
		{5, func() command { return g.scan("LIKE.USERS", g.target()) }},
		{10, func() command { return cmd("LIKE.COUNT", pickSeveral(g.RNG, g.target)) }},
		{10, func() command { return cmd("LIKE.HAS", g.user(), pickSeveral(g.RNG, g.target)) }},
		{4, func() command { return cmd("EXISTS", pickSeveral(g.RNG, g.key)) }},
		{4, func() command { return cmd("TYPE", g.key()) }},
		{4, func() command { return cmd("DBSIZE") }},
	}
}

// expiryKinds use times that the tests' clock soon passes.
func (g *generator) expiryKinds() []weighted[func() command] {
	hashKey := func() string { return pick(g.RNG, hashKeys...) }
	anyKey := func() string { return pick(g.RNG, g.key(), hashKey()) }
	field := func() string { return pick(g.RNG, "a", "b", "") }
	return []weighted[func() command]{
		{20, func() command { return cmd("HSET", hashKey(), field(), g.text()) }},
		{5, func() command { return cmd("HDEL", hashKey(), pickSeveral(g.RNG, field)) }},
		{10, func() command { return cmd("HGET", hashKey(), field()) }},
		{5, func() command { return cmd("HLEN", hashKey()) }},
		{20, func() command {
			return cmd("PEXPIRE", anyKey(), pick(g.RNG, 0, 1, 3, 10, 2000), g.maybeArgs(20, pick(g.RNG, "NX", "XX", "GT", "LT")))
		}},
		{2, func() command { return cmd("PERSIST", anyKey()) }},
		{15, func() command { return cmd(pick(g.RNG, "PTTL", "EXISTS", "TYPE"), anyKey()) }},
	}
}

// filterKinds use only filters with the default parameters, and only the chunks that the
// model supports.
func (g *generator) filterKinds() []weighted[func() command] {
	key := func() string { return pick(g.RNG, filterKeys...) }
	header := service.EncodeFilterHeaderOrNil(&service.DefaultFilter)
	const filterBytes = 144
	return []weighted[func() command]{
		{10, func() command { return cmd("BF.ADD", key(), pick(g.RNG, filterItems...)) }},
		{6, func() command { return cmd("BF.EXISTS", key(), pick(g.RNG, filterItems...)) }},
		{3, func() command { return cmd(pick(g.RNG, "BF.CARD", "TYPE", "PTTL"), key()) }},
		{2, func() command { return cmd("BF.LOADCHUNK", key(), 1, string(header)) }},
		{2, func() command {
			return cmd("BF.LOADCHUNK", key(), 1+filterBytes, strings.Repeat(pick(g.RNG, "\x00", "\xff"), filterBytes))
		}},
		{3, func() command { return cmd("PEXPIRE", key(), pick(g.RNG, 0, 10, 2000)) }},
	}
}

// hasRedisGrammar reports whether other tests compare a command's errors with Redis.
func hasRedisGrammar(c command) bool {
	return c[0][0] == 'H' || strings.HasPrefix(c[0], "BF.") || c[0] == "PEXPIRE"
}

// importTweet imports a past tweet, which is rarely one whose id was generated elsewhere.
func (g *generator) importTweet() command {
	c := cmd("TWEET.IMPORT", g.post()[1:])
	if !slices.ContainsFunc(c[3:], func(arg string) bool { return strings.EqualFold(arg, "ID") }) {
		id := g.Uint64N(300)
		g.ids = append(g.ids, id)
		c = cmd(c, "ID", id, g.maybeArgs(50, "GENERATED"))
	}
	return c
}

func (g *generator) entry() command {
	return cmd(g.newID(), g.user(), g.maybeArgs(50, g.flags()), g.options(g.maybeArgs(25, "RETWEET", g.target())))
}

func (g *generator) push() command {
	key, entry := g.key(), g.entry()
	g.pushes = append(g.pushes, cmd(key, entry[0]))
	return cmd("TL.PUSH", key, entry)
}

func (g *generator) post() command {
	author, text := g.user(), g.text()
	options := []command{g.maybeArgs(40, "FLAGS", g.flags()), g.maybeArgs(15, "CREATED", g.IntN(3))}
	switch n := g.IntN(100); {
	case n < 25:
		options = append(options, cmd("REPLYTO", g.id(), g.user()))
	case n < 55:
		options, text = append(options, cmd("RETWEET", g.target())), ""
	}
	switch n := g.IntN(100); {
	case n < 55:
		id := g.newID()
		options = append(options, cmd("ID", id))
		if g.isChosen(10) {
			g.popular = id
		}
	case n < 75:
		options = append(options, cmd("TOKEN", g.IntN(10)))
	}
	for range pick(g.RNG, 0, 0, 0, 0, 1, 2, 3) {
		options = append(options, cmd("TO", pick(g.RNG, author, author, pick(g.RNG, groups...), g.source())))
	}
	g.posts = append(g.posts, cmd("TWEET.POST", author, text, g.options(options...)))
	return g.posts[len(g.posts)-1]
}

// retry repeats a post, exactly or with one difference.
func (g *generator) retry() command {
	c := slices.Clone(pickRecent(g.RNG, g.posts, pick(g.RNG, 3, 30, 300)))
	switch g.IntN(12) {
	case 0:
		c[1] = g.user()
	case 1:
		c[2] = g.text()
	case 2:
		c = cmd(c, "TO", pick(g.RNG, c[1], groups[0]))
	case 3:
		c = cmd(c, pick(g.RNG, "FLAGS", "CREATED"), g.IntN(3))
	case 4:
		c[len(c)-1] = g.user()
	}
	return c
}

func (g *generator) follow() command {
	since := pick(g.RNG, cmd(g.id(), g.maybeArgs(20, "GENERATED", g.id())), cmd(g.randomizeCase("NOW")))
	return cmd("TL.FOLLOW", g.key(), pickSeveral(g.RNG, g.source), g.options(g.maybeArgs(35, "SINCEID", since)))
}

func (g *generator) hide() command {
	g.hidden = append(g.hidden, g.id())
	return cmd("TWEET.HIDE", g.hidden[len(g.hidden)-1], g.maybeArgs(20, g.id()))
}

func (g *generator) deleteUser() command {
	if len(g.users) > activeUsers && g.isChosen(20) {
		return cmd("USER.DEL", pick(g.RNG, g.users[activeUsers:]...))
	}
	return cmd("USER.DEL", g.replaceUser())
}

func (g *generator) timelineRange() command {
	c := cmd("TL.RANGE", g.key(), g.page())
	if g.isChosen(10) {
		g.reads = append(g.reads, c)
	}
	return c
}

// repeatRead sends an earlier read byte for byte, which is how a cache of
// replies would be caught serving a stale one.
func (g *generator) repeatRead() command { return pickRecent(g.RNG, g.reads, 4) }

func (g *generator) indexRange() command {
	index := func() int { return pick(g.RNG, 0, -1, g.IntN(9)-4, g.IntN(41)-20, 1000, -1000) }
	return cmd("TL.RANGE", g.key(), index(), index(), g.options(g.form()))
}

func (g *generator) page() command {
	return g.options(append(g.filters(),
		g.maybeArgs(70, "COUNT", pick(g.RNG, 1, 2, 3, 5, 10, 50, 1000)),
		g.maybeArgs(35, "MAXID", g.id()),
		g.maybeArgs(40, pick(g.RNG, "SINCEID", "MINID"), g.id()),
		g.form(),
	)...)
}

func (g *generator) filters() []command {
	if g.isChosen(40) {
		return nil
	}
	return []command{
		g.maybeArgs(20, "WITHFLAGS", g.flags()),
		g.maybeArgs(20, "WITHOUTFLAGS", g.flags()),
		g.maybeArgs(15, "NORETWEETS"),
		g.maybeArgs(30, "MUTES", g.key()),
		g.maybeArgs(50, "COLLAPSE", pick(g.RNG, 1, 2, 5, 40, 1000)),
	}
}

func (g *generator) form() command {
	return pick(g.RNG, nil, nil, cmd("PACKED"), cmd("WITHTWEETS", g.maybeArgs(70, "VIEWER", g.user())))
}

func (g *generator) scan(name string, subject any) command {
	return cmd(name, subject, 0, g.options(
		g.maybeArgs(30, "MATCH", pick(g.RNG, "*", "*:*", "?", "*[12]*", "home:*")),
		g.maybeArgs(50, "COUNT", pick(g.RNG, 1, 3, 1000)),
	))
}

func isScan(c command) bool {
	return slices.Contains([]string{"TL.FOLLOWING", "TL.MUTED", "TL.FOLLOWERS", "LIKE.USERS"}, strings.ToUpper(c[0]))
}
