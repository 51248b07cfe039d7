package command

import (
	"tlcache/internal/service"
	"tlcache/internal/state/graph"
)

// FollowCommands returns the commands for follows and mutes.
func FollowCommands() []Spec {
	return []Spec{
		{
			Name: "TL.FOLLOW", Syntax: "key source... [SINCEID (id [GENERATED id]|NOW)]", Arity: -3, Access: service.Write, Flags: Grows, Keys: OneKey,
			Summary: "Makes a timeline follow sources. Their earlier tweets appear too, unless SINCEID limits them to larger ids. NOW is the largest id among the source's tweets that are not deleted, and a later post with a generated id always appears. GENERATED, which tlctl import uses, is a lower bound for generated ids. An existing follow keeps its bounds.",
			Reply:   "How many follows are new; DELETED if a source, or the user whose home the key is, is a deleted user.",
			Run:     follow, Prefetch: prefetchFollows,
		},
		{
			Name: "TL.UNFOLLOW", Syntax: "key source...", Arity: -3, Access: service.Write, Keys: OneKey,
			Summary: "Removes follows. The sources' tweets leave the timeline at once.",
			Reply:   "How many were removed.",
			Run:     unfollow,
		},
		{
			Name: "TL.MUTE", Syntax: "key author...", Arity: -3, Access: service.Write, Flags: Grows, Keys: OneKey,
			Summary: "Hides authors' entries, replies to them, and retweets of either in a timeline.",
			Reply:   "How many changed.",
			Run:     mute,
		},
		{
			Name: "TL.UNMUTE", Syntax: "key author...", Arity: -3, Access: service.Write, Keys: OneKey,
			Summary: "Undoes TL.MUTE.",
			Reply:   "How many changed.",
			Run:     unmute,
		},
		{
			Name: "TL.FOLLOWING", Syntax: "key " + scanSyntax, Arity: -3, Access: service.Read, Keys: OneKey,
			Summary: "Lists the sources that a timeline follows.",
			Reply:   scanReply,
			Run:     scanFollows,
		},
		{
			Name: "TL.MUTED", Syntax: "key " + scanSyntax, Arity: -3, Access: service.Read, Keys: OneKey,
			Summary: "Lists the authors that a timeline mutes.",
			Reply:   scanReply,
			Run:     scanMutes,
		},
		{
			Name: "TL.FOLLOWERS", Syntax: "source " + scanSyntax, Arity: -3, Access: service.Read,
			Summary: "Lists the keys of the timelines that follow a source.",
			Reply:   scanReply,
			Run:     scanFollowers,
		},
		{
			Name: "TL.FOLLOWS", Syntax: "key source...", Arity: -3, Access: service.Read, Keys: OneKey,
			Summary: "Tests whether a timeline follows each source.",
			Reply:   "An array of 1 or 0.",
			Run:     testFollows,
		},
		{
			Name: "TL.FOLLOWINGCOUNT", Syntax: "key", Arity: 2, Access: service.Read, Keys: OneKey,
			Summary: "Counts the sources that a timeline follows.",
			Reply:   "The count.",
			Run:     countFollows,
		},
		{
			Name: "TL.FOLLOWERCOUNT", Syntax: "source", Arity: 2, Access: service.Read,
			Summary: "Counts the timelines that follow a source.",
			Reply:   "The count.",
			Run:     countFollowers,
		},
	}
}

func follow(c *Call) error {
	key, sources := c.ParseKey(), c.parseSources("SINCEID")
	var options service.FollowOptions
	if c.AcceptKeyword("SINCEID") {
		if options.SinceNow = c.AcceptKeyword("NOW"); !options.SinceNow {
			since := c.ParseID("SINCEID")
			options.Bounds = graph.FollowBounds{Bounded: true, Since: since, GeneratedSince: since}
			if c.AcceptKeyword("GENERATED") {
				options.Bounds.GeneratedSince = c.ParseNumber("GENERATED", 0, since)
			}
		}
	}
	if len(sources) == 0 {
		c.Failf("syntax error: a source must come before SINCEID")
	}
	if err := c.Finish(); err != nil {
		return err
	}
	return c.replyCount(c.Service.Follow(key, sources, options))
}

// parseSources parses sources up to endKeyword, or to the end if that is empty.
func (c *Call) parseSources(endKeyword string) [][]byte {
	c.values = c.values[:0]
	for c.HasNext() && (endKeyword == "" || !c.isNext(endKeyword)) {
		c.values = append(c.values, c.parseSource())
	}
	return c.values
}

func unfollow(c *Call) error {
	key, sources := c.ParseKey(), c.parseSources("")
	if c.Err != nil {
		return c.Err
	}
	return c.replyCount(c.Service.Unfollow(key, sources))
}

func mute(c *Call) error { return c.runWithKeyAndIDs("author", (*service.Session).Mute) }

func unmute(c *Call) error { return c.runWithKeyAndIDs("author", (*service.Session).Unmute) }

func scanFollows(c *Call) error {
	key, request := c.ParseKey(), c.parseScan()
	if c.Err != nil {
		return c.Err
	}
	return c.replyScan(c.Service.ScanFollows(key, request))
}

func scanMutes(c *Call) error {
	key, request := c.ParseKey(), c.parseScan()
	if c.Err != nil {
		return c.Err
	}
	return c.replyScan(c.Service.ScanMutes(key, request))
}

func scanFollowers(c *Call) error {
	source, request := c.parseSource(), c.parseScan()
	if c.Err != nil {
		return c.Err
	}
	return c.replyScan(c.Service.ScanFollowers(source, request), nil)
}

func testFollows(c *Call) error {
	key, sources := c.ParseKey(), c.parseSources("")
	if c.Err != nil {
		return c.Err
	}
	follows, err := c.Service.GetFollows(key)
	c.Out.WriteArrayHeader(len(sources))
	for _, source := range sources {
		c.Out.WriteInt(BoolToInt(follows.Has(source)))
	}
	return err
}

func countFollows(c *Call) error {
	key := c.ParseKey()
	if c.Err != nil {
		return c.Err
	}
	follows, err := c.Service.GetFollows(key)
	return c.replyCount(follows.Len(), err)
}

func countFollowers(c *Call) error {
	count := c.Service.CountFollowers(c.parseSource())
	return c.replyCount(count, c.Err)
}
