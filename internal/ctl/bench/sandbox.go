package bench

import (
	"context"
	cryptorand "crypto/rand"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"tlcache/internal/ctl/rawclient"
)

const (
	// User ids come from a random block of userIDBlockSize ids above minUserID. They exceed
	// every snowflake id generated before 2063, and still fit in the signed integers that
	// Redis stores compactly.
	minUserID       = 3 << 61
	userIDBlockSize = 1 << 32

	// loadBatchBytes is large enough to amortize one fsync per batch.
	loadBatchBytes = 256 << 10

	// keysPerCommand limits the arguments of a variadic command.
	keysPerCommand = 500
)

// A sandbox is the data that one workload may modify on one server: keys and groups under a
// random prefix, a random block of user ids, and tweets with server-assigned ids. It tracks
// them so that cleanUp can delete them.
type sandbox struct {
	server         *server
	cfg            Config
	prefix         string
	firstUserID    uint64
	keyRanges      map[string]keyRange // by prefix
	loaded         map[string]bool     // the prefixes that loadOnce has filled
	operationCount atomic.Int64        // the number of the next closed-loop operation

	mu       sync.Mutex
	tweetIDs []uint64 // guarded by mu during a round
}

// A keyRange is the keys prefix0 to prefix(count-1).
type keyRange struct {
	prefix        string
	count         int
	deleteCommand string                            // deletes keys of this range
	appendSuffix  func(prefix []byte, n int) []byte // if set, replaces the decimal encoding of n
}

func newSandbox(srv *server, cfg Config) *sandbox {
	return &sandbox{
		server:      srv,
		cfg:         cfg,
		prefix:      strings.ToLower(cryptorand.Text()[:7]) + ":",
		keyRanges:   map[string]keyRange{},
		loaded:      map[string]bool{},
		firstUserID: minUserID + rand.Uint64N((1<<63-minUserID)/userIDBlockSize)*userIDBlockSize,
	}
}

// scaleCount returns n multiplied by cfg.Scale, and at least 1.
func (s *sandbox) scaleCount(n int) int { return max(1, int(float64(n)*s.cfg.Scale)) }

// getUserID returns the id of the sandbox's nth user.
func (s *sandbox) getUserID(n int) uint64 { return s.firstUserID + uint64(n)%userIDBlockSize }

// reserveKeys reserves a range of count keys.
func (s *sandbox) reserveKeys(name string, count int) keyRange {
	return s.reserveKeysWithSuffix(name, count, nil)
}

func (s *sandbox) reserveKeysWithSuffix(name string, count int, suffix func([]byte, int) []byte) keyRange {
	return s.reserveRange(keyRange{prefix: s.prefix + name, count: count, deleteCommand: "DEL", appendSuffix: suffix})
}

// reserveTimelines reserves a range of count timelines, which are ordinary keys on Redis.
func (s *sandbox) reserveTimelines(count int) keyRange {
	if s.server.isTlcache {
		return s.reserveRange(keyRange{prefix: s.prefix, count: count, deleteCommand: "TL.DROP"})
	}
	return s.reserveKeys("", count)
}

func (s *sandbox) reserveRange(keys keyRange) keyRange {
	s.keyRanges[keys.prefix] = keys
	return keys
}

// startCommand starts a command whose first argument is key n of the range.
func (keys keyRange) startCommand(b *rawclient.Batch, name string, n int) *rawclient.Batch {
	return keys.addKey(b.StartCommand(name), n)
}

// addKey adds key n of the range to the current command.
func (keys keyRange) addKey(b *rawclient.Batch, n int) *rawclient.Batch {
	if keys.appendSuffix != nil {
		return b.AddBytes(keys.appendSuffix([]byte(keys.prefix), n))
	}
	return b.AddKey(keys.prefix, uint64(n))
}

// recordPostReply reads the reply to TWEET.POST and appends the id to s.tweetIDs.
func (s *sandbox) recordPostReply(c *rawclient.Conn) error {
	reply, err := c.ReadBulk()
	if err != nil {
		return err
	}
	id, err := strconv.ParseUint(string(reply), 10, 64)
	if err != nil {
		return fmt.Errorf("TWEET.POST replied %q, expected an id", reply)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tweetIDs = append(s.tweetIDs, id)
	return nil
}

// runPipeline runs n steps in batches: send adds a step's commands and check reads their
// replies. On cancellation it finishes the batch in flight, whose replies may contain the ids
// of tweets to delete.
func (s *sandbox) runPipeline(ctx context.Context, n int, send func(b *rawclient.Batch, step int), check replyCheck) error {
	var batch rawclient.Batch
	for sent, checked := 0, 0; sent < n; {
		if err := ctx.Err(); err != nil {
			return err
		}
		for ; sent < n && batch.Size() < loadBatchBytes; sent++ {
			send(&batch, sent)
		}
		if err := s.server.conn.SendBatch(&batch); err != nil {
			return err
		}
		for ; checked < sent; checked++ {
			if err := check(s.server.conn); err != nil {
				return err
			}
		}
	}
	return nil
}

// loadOnce calls runPipeline with one step per key, unless another variant has already loaded
// keys.
func (s *sandbox) loadOnce(ctx context.Context, keys keyRange, send func(b *rawclient.Batch, n int), check replyCheck) error {
	if s.loaded[keys.prefix] {
		return nil
	}
	s.loaded[keys.prefix] = true
	return s.runPipeline(ctx, keys.count, send, check)
}

// countCommands returns the number of commands needed for n items, at keysPerCommand each.
func countCommands(n int) int { return (n + keysPerCommand - 1) / keysPerCommand }

// runChunked calls runPipeline with one step per chunk [from, to) of up to keysPerCommand of
// the n items.
func (s *sandbox) runChunked(ctx context.Context, n int, send func(b *rawclient.Batch, from, to int), check replyCheck) error {
	return s.runPipeline(ctx, countCommands(n), func(b *rawclient.Batch, step int) {
		from := step * keysPerCommand
		send(b, from, min(from+keysPerCommand, n))
	}, check)
}

// cleanUp deletes the sandbox's data unless cfg.Keep is set. A failure does not invalidate the
// measurements, so it is only reported to cfg.Progress.
func (s *sandbox) cleanUp(ctx context.Context) {
	if s.cfg.Keep || len(s.keyRanges)+len(s.tweetIDs) == 0 {
		return
	}
	s.cfg.Progress("deleting %s* from %s", s.prefix, s.server)
	if err := s.deleteData(ctx); err != nil {
		s.cfg.Progress("warning: data under %s may remain on %s: %v", s.prefix, s.server, err)
	}
}

func (s *sandbox) deleteData(ctx context.Context) error {
	// After a failed load, the existing connection may have unread replies.
	conn, err := s.server.dial(ctx)
	if err != nil {
		return err
	}
	s.server.close()
	s.server.conn = conn

	for _, keys := range s.keyRanges {
		if err := s.deleteChunked(ctx, keys.deleteCommand, keys.count, keys.addKey); err != nil {
			return err
		}
	}
	return s.deleteChunked(ctx, "TWEET.DEL", len(s.tweetIDs), func(b *rawclient.Batch, n int) *rawclient.Batch {
		return b.AddUint(s.tweetIDs[n])
	})
}

func (s *sandbox) deleteChunked(ctx context.Context, deleteCommand string, count int, add func(*rawclient.Batch, int) *rawclient.Batch) error {
	return s.runChunked(ctx, count, func(b *rawclient.Batch, from, to int) {
		b.StartCommand(deleteCommand)
		for n := from; n < to; n++ {
			add(b, n)
		}
		b.EndCommand()
	}, expectSuccess(1))
}
