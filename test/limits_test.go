package test

import (
	"strings"
	"testing"

	"tlcache/internal/testutil/model"
)

func TestLimits(t *testing.T) {
	t.Parallel()
	checkLimits(startServer(t).client)
}

// checkLimits tests each limit on a single argument, at the limit and one above it.
func checkLimits(s *client) {
	s.mustDo("TWEET.POST 1 first ID 1")
	name := func(size int) string { return ":" + strings.Repeat("x", size-1) }
	toGroups := func(n int) (c command) {
		for i := range n {
			c = cmd(c, "TO", name(i+1))
		}
		return c
	}
	for _, limit := range []struct {
		highest int
		command func(n int) command
	}{
		{512, func(n int) command { return cmd("TL.PUSH", name(n), 1, 1) }},
		{512, func(n int) command { return cmd("TL.MPUSH", 2, "k", name(n), 1, 1) }},
		{512, func(n int) command { return cmd("TL.MUTE", name(n), 1) }},
		{512, func(n int) command { return cmd("TL.FOLLOW", name(n), 1) }},
		{512, func(n int) command { return cmd("TL.FOLLOW", "k", name(n)) }},
		{512, func(n int) command { return cmd("TWEET.POST", 1, "", "TO", name(n)) }},
		{512, func(n int) command { return cmd("TWEET.POST", 1, "", "TOKEN", name(n)) }},
		{64 << 10, func(n int) command { return cmd("TWEET.POST", 1, name(n)) }},
		{64 << 10, func(n int) command { return cmd("TWEET.EDIT", 1, name(n)) }},
		{64, func(n int) command { return cmd("TWEET.POST", 1, "", toGroups(n)) }},
		{1000, func(n int) command { return cmd("TL.RANGE", "k", "COUNT", n) }},
		{1000, func(n int) command { return cmd("TL.RANGE", "k", "COLLAPSE", n) }},
		{1<<32 - 1, func(n int) command { return cmd("TL.PUSH", "k", 2, 1, n) }},
		{1<<32 - 1, func(n int) command { return cmd("TWEET.POST", 1, "", "FLAGS", n) }},
	} {
		s.expect(model.ErrInvalid, limit.command(limit.highest+1))
		s.expect(model.Unspecified{}, limit.command(limit.highest))
	}
}

func TestContradictoryOptions(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	s.mustDo("TWEET.POST 1 first ID 1")
	for _, c := range []command{
		cmdf("TL.RANGE k COUNT 0"),
		cmdf("TL.RANGE k SINCEID 1 MINID 1"),
		cmdf("TL.RANGE k PACKED WITHTWEETS"),
		cmdf("TL.RANGE k VIEWER 1"),
		cmdf("TL.RANGE k NORETWEETS noretweets"),
		cmdf("TL.RANGE k 0 -1 COUNT 1"),
		cmdf("TL.LEN k MINID 1"),
		cmdf("TL.PUSH k 1 1 RETWEET 0"),
		cmdf("TL.MPUSH 0 1 1"),
		cmdf("TL.FOLLOW k alice"),
		cmdf("TL.FOLLOW k SINCEID NOW"),
		cmdf("TL.MUTE k tag:a"),
		cmdf("TWEET.POST 2 text ID 2 TOKEN t"),
		cmdf("TWEET.POST 2 text TO 3"),
		cmdf("TWEET.POST 2 text RETWEET 1"),
		cmd("TWEET.POST", 2, "", cmdf("RETWEET 1 REPLYTO 1 1")),
	} {
		s.expect(model.ErrInvalid, c)
	}
	s.expect(0, cmd("DBSIZE"))
	s.expectIDs(nil, "TWEET.LIST 2")
}
