package command

import (
	"tlcache/internal/service"
	"tlcache/internal/state/tweets"
	"tlcache/protocol"
)

// TweetCommands returns the commands for tweets and users.
func TweetCommands() []Spec {
	return []Spec{
		{
			Name:   "TWEET.POST",
			Syntax: "author text [ID id|TOKEN token] [TO source]... [FLAGS n] [CREATED ms] [REPLYTO id author|RETWEET id]",
			Arity:  -3, Access: service.Write, Flags: Grows,
			Summary: "Posts a tweet to its author's followers, or with TO to exactly the sources named. Repeating a post under the same ID, or the same TOKEN within a day, changes nothing; a different post gives CONFLICT. A user's second retweet of a tweet returns the id of the first, or CONFLICT if it adds sources or has other flags.",
			Reply:   "The tweet's id; DELETED, CONFLICT, NOTFOUND or PRIVATE if it is rejected.",
			Run:     postTweet, Prefetch: prefetchPosts,
		},
		{
			Name:   "TWEET.IMPORT",
			Syntax: "author text ID id [GENERATED] [TO source]... [FLAGS n] [CREATED ms] [REPLYTO id author|RETWEET id]",
			Arity:  -5, Access: service.Write, Flags: Grows,
			Summary: "Stores a past tweet, as TWEET.POST does. It may retweet one that has been hidden or deleted since. Subscribers do not receive it. GENERATED marks an id that tlcache generated, and advances the id generator past it.",
			Reply:   "1 if it is new, 0 if it or the same retweet exists already; DELETED, CONFLICT, NOTFOUND or PRIVATE if it is rejected.",
			Run:     importTweet, Prefetch: prefetchPosts,
		},
		{
			Name: "TWEET.GET", Syntax: "id [VIEWER user]", Arity: -2, Access: service.Read,
			Summary: "Fetches a tweet, even a hidden one.",
			Reply:   "A map of id, author, text, flags, sources, created, retweet_of, reply_to, hidden, likes, retweets, liked and viewer_retweet; nil if it is unknown or deleted. hidden is 1 if the tweet or its author is hidden.",
			Run:     getTweet,
		},
		{
			Name: "TWEET.MGET", Syntax: "id... [VIEWER user]", Arity: -2, Access: service.Read,
			Summary: "Fetches several tweets.",
			Reply:   "An array of the replies of TWEET.GET.",
			Run:     getTweets,
		},
		{
			Name: "TWEET.LIST", Syntax: "source " + boundsSyntax + " " + filtersSyntax + " " + formSyntax, Arity: -2, Access: service.Read,
			Summary: "Reads a page of one source's tweets, such as a profile, including replies and ignoring --retention.",
			Reply:   "Rows, newest first.",
			Run:     listTweets,
		},
		{
			Name: "TWEET.EDIT", Syntax: "id text", Arity: 3, Access: service.Write, Flags: Grows,
			Summary: "Replaces a tweet's text.",
			Reply:   "OK, or NOTFOUND.",
			Run:     editTweet,
		},
		{
			Name: "TWEET.HIDE", Syntax: "id...", Arity: -2, Access: service.Write,
			Summary: "Hides tweets, and retweets of them, in every timeline. They can still be fetched, edited and liked.",
			Reply:   "How many changed.",
			Run:     newTweetStatusHandler(tweets.Hidden),
		},
		{
			Name: "TWEET.UNHIDE", Syntax: "id...", Arity: -2, Access: service.Write,
			Summary: "Undoes TWEET.HIDE.",
			Reply:   "How many changed.",
			Run:     newTweetStatusHandler(tweets.Visible),
		},
		{
			Name: "TWEET.DEL", Syntax: "id...", Arity: -2, Access: service.Write,
			Summary: "Deletes tweets permanently, with their text and likes.",
			Reply:   "How many were newly deleted.",
			Run:     newTweetStatusHandler(tweets.Deleted),
		},
		{
			Name: "USER.HIDE", Syntax: "user", Arity: 2, Access: service.Write,
			Summary: "Hides a user's tweets, and retweets of them, in every timeline.",
			Reply:   "1 if it changed, else 0.",
			Run:     newUserStatusHandler(tweets.Hidden),
		},
		{
			Name: "USER.UNHIDE", Syntax: "user", Arity: 2, Access: service.Write,
			Summary: "Undoes USER.HIDE.",
			Reply:   "1 if it changed, else 0.",
			Run:     newUserStatusHandler(tweets.Visible),
		},
		{
			Name: "USER.DEL", Syntax: "user", Arity: 2, Access: service.Write,
			Summary: "Deletes a user permanently. New posts, likes and follows by or of the user give DELETED. The home timeline is dropped. The user's tweets, likes and followers are erased in the background; until then, follow lists and counts may include them.",
			Reply:   "1 if it changed, else 0.",
			Run:     newUserStatusHandler(tweets.Deleted),
		},
	}
}

var (
	postOptions   = []string{"ID", "TOKEN", "TO", "FLAGS", "CREATED", "REPLYTO", "RETWEET"}
	importOptions = []string{"ID", "GENERATED", "TO", "FLAGS", "CREATED", "REPLYTO", "RETWEET"}
)

func postTweet(c *Call) error {
	var p service.Post
	if err := c.parsePost(&p, postOptions); err != nil {
		return err
	}
	id, err := c.Service.PostTweet(&p)
	c.Out.WriteBulkUint(id)
	return err
}

func importTweet(c *Call) error {
	var p service.Post
	if err := c.parsePost(&p, importOptions); err != nil {
		return err
	}
	return c.replyBit(c.Service.ImportTweet(&p, c.hasSeen("GENERATED")))
}

func (c *Call) parsePost(p *service.Post, options []string) error {
	p.Author, p.Text, p.Sources = c.ParseID("author"), c.Next("text"), c.values[:0]
	for c.HasNext() {
		if c.AcceptKeyword("TO") { // the only option that may be repeated
			c.check(p.SetOption("TO", c.Next("source")))
			continue
		}
		switch option := c.ParseOption(options...); option {
		case "GENERATED":
		case "REPLYTO":
			c.check(p.SetReply(c.Next("REPLYTO's id"), c.Next("REPLYTO's author")))
		default:
			c.check(p.SetOption(option, c.Next(option)))
		}
	}
	c.values = p.Sources
	return c.Err
}

func getTweet(c *Call) error {
	id, viewer := c.ParseID("id"), c.parseViewer()
	if c.Finish() == nil {
		writeTweet(c.Out, c.Service.GetTweet(id, viewer))
	}
	return c.Err
}

func getTweets(c *Call) error {
	c.ids = append(c.ids[:0], c.ParseID("id"))
	for c.HasNext() && !c.isNext("VIEWER") {
		c.ids = append(c.ids, c.ParseID("id"))
	}
	viewer := c.parseViewer()
	if err := c.Finish(); err != nil {
		return err
	}
	c.Out.WriteArrayHeader(len(c.ids))
	for _, id := range c.ids {
		writeTweet(c.Out, c.Service.GetTweet(id, viewer))
		if err := c.CheckReplySize(); err != nil {
			return err
		}
	}
	return nil
}

// parseViewer parses [VIEWER user].
func (a *Args) parseViewer() service.OptionalID {
	if a.HasNext() && a.ParseOption("VIEWER") != "" {
		return service.SomeID(a.ParseID("VIEWER"))
	}
	return service.OptionalID{}
}

func writeTweet(out *protocol.Writer, t *service.Tweet) {
	if t == nil {
		out.WriteNull()
		return
	}
	out.WriteMapHeader(13)
	writeIDField(out, "id", service.SomeID(t.ID))
	writeIDField(out, "author", service.SomeID(t.Author))
	out.WriteBulkString("text")
	out.WriteBulk(t.Text)
	WriteIntField(out, "flags", int64(t.Flags))
	out.WriteBulkString("sources")
	out.WriteArrayHeader(len(t.Sources))
	for _, source := range t.Sources {
		out.WriteBulk(source)
	}
	WriteIntField(out, "created", t.Created)
	writeIDField(out, "retweet_of", t.RetweetOf)
	writeIDField(out, "reply_to", t.ReplyTo)
	WriteIntField(out, "hidden", BoolToInt(t.IsHidden))
	WriteIntField(out, "likes", int64(t.Likes))
	WriteIntField(out, "retweets", int64(t.Retweets))
	WriteIntField(out, "liked", BoolToInt(t.IsLiked))
	writeIDField(out, "viewer_retweet", t.ViewerRetweet)
}

func editTweet(c *Call) error {
	id, text := c.ParseID("id"), c.Next("text")
	if c.Err != nil {
		return c.Err
	}
	return c.ReplyOK(c.Service.EditTweet(id, text))
}

func newTweetStatusHandler(status tweets.Status) func(*Call) error {
	return func(c *Call) error {
		ids := c.parseIDs("id")
		if c.Err != nil {
			return c.Err
		}
		return c.replyCount(c.Service.SetTweetStatus(ids, status))
	}
}

func newUserStatusHandler(status tweets.Status) func(*Call) error {
	return func(c *Call) error {
		user := c.ParseID("user")
		if c.Err != nil {
			return c.Err
		}
		return c.replyBit(c.Service.SetUserStatus(user, status))
	}
}
