package test

import (
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"tlcache/internal/daemon"
)

func (c *testCluster) expectEvents(expected ...string) {
	c.t.Helper()
	if actual := c.readEvents(len(expected)); !slices.Equal(actual, expected) {
		c.t.Errorf("the events are\n%.200q, expected\n%.200q", actual, expected)
	}
}

func TestClusterEventsOmitRestrictedText(t *testing.T) {
	t.Parallel()
	c := startSingleNode(t, startSingleNATS(t))
	c.findWriter().mustPipeline([]command{
		cmdf("TWEET.POST 701 secret ID 1 TO dm:702"), cmdf("TWEET.EDIT 1 secret2"),
		cmdf("TWEET.POST 701 public ID 2 TO tag:x TO 701"), cmdf("TWEET.EDIT 2 public2"),
	})
	c.expectEvents("author:701 id:1 sources:[dm:702] type:post", "id:1 type:edit",
		"author:701 id:2 sources:[tag:x 701] text:public type:post", "id:2 text:public2 type:edit")
}

func TestClusterFlushClearsEvents(t *testing.T) {
	t.Parallel()
	c := startSingleNode(t, startSingleNATS(t), func(cfg *daemon.Config) { cfg.AllowFlush = true })
	c.findWriter().mustDo("TWEET.POST 1 flushed-text ID 1")
	c.waitForTextOnDisk(eventsStreamName, "flushed-text")
	c.findWriter().mustPipeline([]command{cmdf("TWEET.POST 1 flushed-text ID 2"), cmdf("FLUSHALL"), cmdf("TWEET.POST 1 kept-text ID 3")})
	c.waitForTextOnDisk(eventsStreamName, "kept-text")
	c.expectEvents("type:flush", "author:1 id:3 sources:[1] text:kept-text type:post")
	waitUntil(t, "the flushed text to leave the disk", func() bool { return !c.isTextOnDisk(eventsStreamName, "flushed-text") })
}

func TestClusterErasesExpiredEventsFromDisk(t *testing.T) {
	t.Parallel()
	c := startSingleNode(t, startSingleNATS(t), withLogAge(time.Second))
	c.findWriter().mustDo("TWEET.POST 1 expired-text")
	c.waitForTextOnDisk(eventsStreamName, "expired-text")
	c.updateStream(eventsStreamName, func(cfg *jetstream.StreamConfig) { cfg.MaxAge, cfg.Duplicates = 4*time.Second, time.Second })
	waitUntil(t, "the text to leave the disk", func() bool {
		c.findWriter().mustDo("TWEET.POST 1 later") // keeps the block file in use
		time.Sleep(100 * time.Millisecond)
		return !c.isTextOnDisk(eventsStreamName, "expired-text")
	})
}
