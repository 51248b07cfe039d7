package test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"tlcache/internal/daemon"
	"tlcache/internal/testutil/model"
)

func TestSubscriberReceivesEachEntryOnce(t *testing.T) {
	forEachDelivery(t, func(t *testing.T, s *server) {
		s.mustDo("TL.FOLLOW home 1 tag:a") // Never read, so never resident.
		subscribers := []*client{dial(t, s.daemon.Addr(), false), dial(t, s.daemon.Addr(), true)}
		for _, c := range subscribers {
			c.mustDo("SUBSCRIBE home")
		}
		s.faultPercent.Store(50)
		s.mustDo("TWEET.POST 1 text ID 5 FLAGS 3 TO 1 TO tag:a")
		s.mustDo("TWEET.POST 1 text ID 5 FLAGS 3 TO 1 TO tag:a")
		s.mustDo("TL.PUSH home 5 1")
		s.mustDo("TL.MPUSH 2 home home 6 2 RETWEET 5")
		s.mustDo("FANOUT.WAIT")
		expected := []any{[]any{"message", "home", "5 1 3 0"}, []any{"message", "home", "6 2 0 5"}}
		for _, c := range subscribers {
			c.compare(cmdf("SUBSCRIBE home"), expected, c.receiveMessages())
		}
	})
}

// withMinMemory sets the limits that derive from --maxmemory to their minimum. The cache has a fixed
// budget, because the test's own memory would exhaust a measured one.
func withMinMemory(cfg *daemon.Config) { cfg.MaxMemory, cfg.CacheBytes = daemon.MinMemory, 32<<20 }

// buildPosts returns posts by author 1 with the ids from first to last.
func buildPosts(first, last uint64) (posts []command) {
	for id := range inclusiveRange(first, last) {
		posts = append(posts, cmdf("TWEET.POST 1 text ID %d", id))
	}
	return posts
}

func wrapInTransaction(commands ...command) []command {
	return slices.Concat([]command{cmd("MULTI")}, commands, []command{cmd("EXEC")})
}

// readPostMessages reads the messages of buildPosts(1, last) from a RESP2 subscriber of key.
func readPostMessages(subscriber *client, key string, last uint64) error {
	var expected []byte
	for id := range inclusiveRange(1, last) {
		payload := strconv.FormatUint(id, 10) + " 1 0 0"
		expected = append(expected, encodeCommands([]command{{"message", key, payload}})...)
	}
	actual := make([]byte, len(expected))
	if n, err := io.ReadFull(subscriber.conn, actual); err != nil {
		return fmt.Errorf("subscriber of %s received %d of %d bytes: %w", key, n, len(expected), err)
	}
	if !bytes.Equal(actual, expected) {
		return fmt.Errorf("subscriber of %s received other messages than those of the ids 1 to %d in order", key, last)
	}
	return nil
}

func TestReadingSubscribersReceiveEveryMessage(t *testing.T) {
	t.Parallel()
	// The transaction alone has ten times the messages that all queues may hold, and the pipeline is
	// long enough to be throttled.
	const subscriberCount, transactionPosts, postCount = 200, 2100, 5000
	s := startServer(t, withMinMemory)
	var readers errgroup.Group
	for i := range subscriberCount {
		key := fmt.Sprint("home:", min(i, subscriberCount/2)) // half of them share one key
		s.mustDo("TL.FOLLOW %s 1", key)
		subscriber := s.connect(t)
		subscriber.mustDo("SUBSCRIBE %s", key)
		readers.Go(func() error { return readPostMessages(subscriber, key, postCount) })
	}
	s.evictAll()
	s.mustPipeline(append(wrapInTransaction(buildPosts(1, transactionPosts)...), buildPosts(transactionPosts+1, postCount)...))
	if err := readers.Wait(); err != nil {
		t.Fatal(err)
	}
	s.expectInfo("disconnected_subscribers", 0)
	waitUntil(t, "an empty backlog", func() bool { return s.getInfo("pubsub_backlog_bytes") == 0 })
}

func TestStalledSubscriberIsDisconnectedLoggedAndCounted(t *testing.T) {
	t.Parallel()
	// 100 MB of messages exceeds the socket buffers and the subscriber's queue.
	const keyCount, postCount = 200, 1000
	var logs logBuffer
	s := startServer(t, withHTTP, func(cfg *daemon.Config) { cfg.Log = slog.New(slog.NewTextHandler(&logs, nil)) })
	stalled, reading := s.connect(t), s.connect(t)
	for i := range keyCount {
		key := fmt.Sprint(strings.Repeat("k", 500), i)
		s.mustDo("TL.FOLLOW %s 1", key)
		stalled.mustDo("SUBSCRIBE %s", key)
	}
	s.mustDo("TL.FOLLOW home 1")
	reading.mustDo("SUBSCRIBE home")
	s.mustPipeline(buildPosts(1, postCount))
	if err := readPostMessages(reading, "home", postCount); err != nil {
		t.Fatal(err)
	}
	logLine := fmt.Sprintf(`client=%s error="subscriber has read none of its`, stalled.conn.LocalAddr())
	waitUntil(t, "a log line with "+logLine, func() bool { return logs.contains(logLine) })
	if _, err := io.Copy(io.Discard, stalled.conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the subscriber is still connected")
	}
	s.expectInfo("disconnected_subscribers", 1)
	s.newHTTPClient().get("/metrics").expectContains(200, "tlcache_disconnected_subscribers_total 1")
	waitUntil(t, "the subscriptions to end", func() bool { return s.getInfo("pubsub_channels") == 1 })
}

// A write takes the lock again for each round of loads, so that count shows what it has looked up.
func TestPostDoesNotLoadRowsOfSubscribers(t *testing.T) {
	t.Parallel()
	const keyCount = 2000
	s := startServer(t)
	var writes []command
	subscribe := cmd("SUBSCRIBE")
	for i := range keyCount {
		key := fmt.Sprint("list:", i)
		writes = append(writes, cmd("TL.FOLLOW", key, 1), cmd("TL.MUTE", key, 2), cmd("TL.PUSH", key, 1, 3))
		subscribe = append(subscribe, key)
	}
	s.mustPipeline(writes)
	subscriber := s.connect(t)
	s.evictAll()
	subscriber.send(subscribe)
	for _, key := range subscribe[1:] {
		subscriber.compare(cmd("SUBSCRIBE"), key, subscriber.receiveEvent()[1])
	}
	s.evictAll()
	countWriteLocks := func() uint64 {
		text, _ := s.mustDo("INFO lockstats").(string)
		_, rest, _ := strings.Cut(text, "lock_hold_usec_write:count=")
		count, _, _ := strings.Cut(rest, ",")
		return parseID(t, count)
	}
	before := countWriteLocks()
	s.mustDo("TWEET.POST 1 text ID 2")
	if count := countWriteLocks() - before; count > 50 {
		t.Errorf("a post to %d cold timelines took the exclusive lock %d times, expected at most 50", keyCount, count)
	}
	if count := len(subscriber.receiveMessages()); count != keyCount {
		t.Errorf("the subscriber received %d messages, expected %d", count, keyCount)
	}
	subscriber.send(cmd("UNSUBSCRIBE"))
	for i := range keyCount {
		subscriber.compare(cmd("UNSUBSCRIBE"), keyCount-1-i, subscriber.receiveEvent()[2])
	}
	s.expectInfo("pubsub_channels", 0)
}

func TestMessagesReflectStateAtTimeOfPost(t *testing.T) {
	t.Parallel()
	s := startServer(t, withTimelineCap(1), func(cfg *daemon.Config) { cfg.AllowFlush = true })
	subscriber := s.connect(t)
	subscriber.mustDo("SUBSCRIBE home")
	const post = "TWEET.POST 1 text ID 5"
	for script, expected := range map[string][]string{
		"TL.FOLLOW home 1; " + post + "; TL.UNFOLLOW home 1":                         {"5 1 0 0"},
		"TL.FOLLOW home 1; " + post + "; TL.MUTE home 1":                             {"5 1 0 0"},
		"TL.FOLLOW home 1; " + post + "; TL.DROP home":                               {"5 1 0 0"},
		"TL.FOLLOW home 1; " + post + "; USER.DEL 1":                                 {"5 1 0 0"},
		"TL.FOLLOW home 1; " + post + "; FLUSHALL; TL.FOLLOW home 1; " + post:        {"5 1 0 0", "5 1 0 0"},
		"TL.FOLLOW home 1; " + post + "; TL.PUSH home 5 1; TL.PUSH home 6 2":         {"5 1 0 0", "6 2 0 0"},
		"TL.FOLLOW home 1; TL.PUSH home 5 2; " + post + "; TL.REM home 5":            {"5 2 0 0"},
		"TL.FOLLOW home 1; TL.PUSH home 5 2; " + post + "; TL.PUSH home 6 2":         {"5 2 0 0", "6 2 0 0"},
		"TL.FOLLOW home 1; TL.MUTE home 1; " + post + "; TL.UNMUTE home 1":           {},
		"TL.FOLLOW home 1; USER.HIDE 1; " + post + "; USER.UNHIDE 1":                 {},
		"TL.FOLLOW home 1 2; TL.UNFOLLOW home 1; " + post + "; TL.FOLLOW home 1":     {},
		"TL.FOLLOW home 1; TWEET.POST 1 text ID 5 REPLYTO 4 2; TL.FOLLOW home 2":     {},
		"TL.FOLLOW home 1 2; TWEET.POST 1 text ID 5 REPLYTO 4 2; TL.UNFOLLOW home 2": {"5 1 0 0"},
	} {
		var commands []command
		for line := range strings.SplitSeq(script, "; ") {
			commands = append(commands, strings.Fields(line))
		}
		s.mustPipeline(wrapInTransaction(commands...))
		messages := []any{}
		for _, payload := range expected {
			messages = append(messages, []any{"message", "home", payload})
		}
		subscriber.compare(cmd(script), messages, subscriber.receiveMessages())
		s.mustDo("FLUSHALL")
	}
}

func TestSubscriberReceivesItsOwnPostsBeforeUnsubscribing(t *testing.T) {
	t.Parallel()
	const postCount = 5000 // enough to be throttled
	s := startServer(t)
	s.mustDo("TL.FOLLOW home 1")
	c := dial(t, s.daemon.Addr(), true)
	requests := slices.Concat([]command{cmd("SUBSCRIBE", "home")}, buildPosts(1, postCount),
		[]command{cmd("UNSUBSCRIBE"), cmdf("TWEET.POST 1 text ID %d", postCount+1), cmd("PING")})
	c.send(requests...)
	expected := []any{[]any{"subscribe", "home", 1}}
	for id := range inclusiveRange(1, postCount) {
		expected = append(expected, []any{"message", "home", fmt.Sprint(id, " 1 0 0")})
	}
	var actual []any
	for reply := c.receive(); reply != model.Status("PONG"); reply = c.receive() {
		if items, isPush := reply.(push); isPush {
			actual = append(actual, []any(items))
		}
	}
	c.compare(cmd("SUBSCRIBE"), append(expected, []any{"unsubscribe", "home", 0}), actual)
}

func TestShutdownSendsMessagesOfAcknowledgedPosts(t *testing.T) {
	t.Parallel()
	const postCount = 2000
	s := startServer(t)
	s.mustDo("TL.FOLLOW home 1")
	subscriber := s.connect(t)
	subscriber.mustDo("SUBSCRIBE home")
	var reader errgroup.Group
	reader.Go(func() error { return readPostMessages(subscriber, "home", postCount) })
	s.mustPipeline(wrapInTransaction(buildPosts(1, postCount)...))
	s.stop()
	if err := reader.Wait(); err != nil {
		t.Fatal(err)
	}
}

func TestImportedTweetsAreNotSentToSubscribers(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	s.mustDo("TL.FOLLOW home:1 2")
	subscriber := s.connect(t)
	subscriber.mustDo("SUBSCRIBE home:1")
	s.mustDo("TWEET.IMPORT 2 old ID 10")
	s.mustDo("TWEET.POST 2 new ID 11")
	subscriber.compare(cmd("SUBSCRIBE"), []any{[]any{"message", "home:1", "11 2 0 0"}}, subscriber.receiveMessages())
	s.expectIDs([]uint64{11, 10}, "TL.RANGE home:1")
}
