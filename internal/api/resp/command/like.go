package command

import (
	"tlcache/internal/service"
)

// LikeCommands returns the commands for likes.
func LikeCommands() []Spec {
	return []Spec{
		{
			Name: "LIKE.ADD", Syntax: "id user", Arity: 3, Access: service.Write, Flags: Grows,
			Summary: "Likes a tweet, which need not be stored. Like every LIKE command, on a posted retweet it acts on the original.",
			Reply:   "1 if it changed, else 0; DELETED if the tweet or the user is.",
			Run:     addLike, Prefetch: prefetchLikes,
		},
		{
			Name: "LIKE.REM", Syntax: "id user", Arity: 3, Access: service.Write,
			Summary: "Removes a like.",
			Reply:   "1 if it changed, else 0.",
			Run:     removeLike, Prefetch: prefetchLikes,
		},
		{
			Name: "LIKE.COUNT", Syntax: "id...", Arity: -2, Access: service.Read,
			Summary: "Counts the likes of tweets.",
			Reply:   "An array of exact counts.",
			Run:     countLikes,
		},
		{
			Name: "LIKE.HAS", Syntax: "user id...", Arity: -3, Access: service.Read,
			Summary: "Tests whether a user likes each tweet.",
			Reply:   "An array of 1 or 0.",
			Run:     testLikes,
		},
		{
			Name: "LIKE.USERS", Syntax: "id " + scanSyntax, Arity: -3, Access: service.Read,
			Summary: "Lists the users who like a tweet.",
			Reply:   scanReply,
			Run:     scanLikers,
		},
	}
}

func addLike(c *Call) error {
	id, user := c.ParseID("id"), c.ParseID("user")
	if c.Err != nil {
		return c.Err
	}
	return c.replyBit(c.Service.AddLike(id, user))
}

func removeLike(c *Call) error {
	id, user := c.ParseID("id"), c.ParseID("user")
	if c.Err != nil {
		return c.Err
	}
	return c.replyBit(c.Service.RemoveLike(id, user))
}

func countLikes(c *Call) error {
	c.Out.WriteArrayHeader(len(c.Rest))
	for c.HasNext() {
		c.Out.WriteInt(int64(c.Service.CountLikes(c.ParseID("id"))))
	}
	return c.Err
}

func testLikes(c *Call) error {
	user := c.ParseID("user")
	c.Out.WriteArrayHeader(len(c.Rest))
	for c.HasNext() {
		c.Out.WriteInt(BoolToInt(c.Service.HasLiked(c.ParseID("id"), user)))
	}
	return c.Err
}

func scanLikers(c *Call) error {
	id, request := c.ParseID("id"), c.parseScan()
	if c.Err != nil {
		return c.Err
	}
	return c.replyScan(c.Service.ScanLikers(id, request), nil)
}
