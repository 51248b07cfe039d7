package test

import (
	"testing"

	"tlcache/internal/testutil/testenv"
)

// TestModelWithPendingPosts checks the messages of posts that the announcer resolves only after later
// writes have changed the timelines.
func TestModelWithPendingPosts(t *testing.T) {
	forEachSeed(t, 12, func(t *testing.T, seed uint64) {
		rng := newRNG(seed)
		s := startServer(t, withRandomSettings(rng), withTimelineCap(pick(rng, 1, 2, 3)))
		s.reconnect(seed%2 == 0)
		mt := newModelTest(s, rng)
		for _, key := range timelineKeys {
			mt.subscribe(key, true)
		}
		steps := []weighted[func()]{
			{100, mt.checkWritesAfterPosts},
			{100, func() { mt.check(mt.gen.next()) }},
			{15, func() { mt.subscribe(mt.gen.key(), rng.isChosen(85)) }},
			{5, func() { mt.logStep("evict"); mt.evictAll() }}, // the next writes are rolled back and retried
		}
		for range testenv.ChooseSize(t, 600, 2500) {
			pickWeighted(rng, steps)()
		}
	})
}

// checkWritesAfterPosts sends posts among writes that change who receives them, in one pipeline or
// one transaction. The announcer cannot run during a transaction.
func (mt *modelTest) checkWritesAfterPosts() {
	mt.t.Helper()
	g := mt.gen
	id, author, key := g.anyID(), g.user(), g.key()
	g.ids = append(g.ids, id)
	// Most writes concern the same tweet, author and timeline.
	kinds := []weighted[func() command]{
		{6, g.post},
		{3, func() command { return cmd("TWEET.POST", author, "text", "ID", id) }},
		{2, func() command { return cmd("TWEET.POST", g.user(), "", "RETWEET", id) }},
		{2, func() command { return cmd("TWEET.POST", g.user(), "text", "REPLYTO", id, author) }},
		{2, g.follow},
		{3, func() command { return cmd("TL.FOLLOW", key, author) }},
		{2, func() command { return cmd("TL.UNFOLLOW", key, author) }},
		{1, func() command { return cmd("TL.MUTE", key, author) }},
		{3, func() command { return cmd("TL.UNMUTE", key, author) }},
		{3, func() command { return cmd("TL.PUSH", key, id, author) }},
		{2, func() command { return cmd("TL.PUSH", key, g.entry()) }},
		{2, func() command { return cmd("TL.REM", key, id) }},
		{1, func() command { return cmd("TL.DROP", key) }},
		{1, func() command { return cmd(pick(g.RNG, "TWEET.HIDE", "TWEET.UNHIDE", "TWEET.DEL"), id) }},
		{1, func() command {
			return cmd(pick(g.RNG, "USER.HIDE", "USER.UNHIDE", "USER.UNHIDE", "USER.UNHIDE"), author)
		}},
	}
	var commands []command
	for range 2 + g.IntN(14) {
		commands = append(commands, pickWeighted(g.RNG, kinds)())
	}
	if g.isChosen(30) {
		mt.checkAll(commands)
		return
	}
	mt.logStep("EXEC of %d commands", len(commands))
	replies := mt.mustPipeline(wrapInTransaction(commands...))
	results := mt.asArray(replies[len(replies)-1])
	for i, c := range commands {
		mt.checkReply(c, results[i])
	}
	mt.checkMessages()
}
