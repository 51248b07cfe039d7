package bench

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"tlcache/internal/ctl/rawclient"
)

// A fanoutSpec describes a workload that delivers posts to the timelines that follow their
// authors.
type fanoutSpec struct {
	newGraph func(sb *sandbox) followGraph
	depth    int
	// serial waits for each post's delivery before sending the next, so that latency is the
	// time to reach every follower and no work is shared between posts.
	serial bool
	// countsPosts measures acknowledged posts instead of deliveries, and makes the Redis
	// variants store the posts too.
	countsPosts bool
}

func newSingleAuthorFanout(followers int) fanoutSpec {
	return fanoutSpec{depth: 1, serial: true, newGraph: func(sb *sandbox) followGraph {
		return newSingleAuthorGraph(sb.scaleCount(followers))
	}}
}

func newPowerLawFanout() fanoutSpec {
	return fanoutSpec{depth: 8, newGraph: func(sb *sandbox) followGraph {
		return newPowerLawGraph(sb.scaleCount(100_000), sb.scaleCount(20_000), meanFollowers)
	}}
}

// newPostFanout returns a workload of posts that have few followers.
func newPostFanout() fanoutSpec {
	return fanoutSpec{depth: 32, countsPosts: true, newGraph: func(sb *sandbox) followGraph {
		return newPowerLawGraph(sb.scaleCount(20_000), sb.scaleCount(20_000), 2)
	}}
}

// countWork returns the units of work that post n represents.
func (f fanoutSpec) countWork(graph followGraph, n int) int {
	if f.countsPosts {
		return 1
	}
	return len(graph.getFollowers(n))
}

// setUpPosts is the tlcache variant. Each author posts to a separate group.
func (f fanoutSpec) setUpPosts(ctx context.Context, sb *sandbox) (roundFunc, error) {
	graph, group := f.newGraph(sb), sb.prefix+"g"
	timelines, err := graph.loadFollows(ctx, sb, func(b *rawclient.Batch, author int) { b.AddKey(group, uint64(author)) })
	if err != nil {
		return nil, err
	}
	if err := sb.makeResident(ctx, timelines, expectPackedPage(0)); err != nil {
		return nil, err
	}

	checkReplies := replyCheck(sb.recordPostReply)
	if f.serial {
		checkReplies = expectSequence(sb.recordPostReply, expectSuccess(1))
	}
	loop := closedLoop{
		depth: f.depth, serial: f.serial,
		send: func(b *rawclient.Batch, n int) {
			author := graph.getAuthor(n)
			b.StartCommand("TWEET.POST").AddUint(sb.getUserID(author)).AddBytes(getTweetText(n)).AddString("TO").AddKey(group, uint64(author)).EndCommand()
			if f.serial {
				b.StartCommand("FANOUT.WAIT").AddString(fanoutTimeoutMillis).EndCommand()
			}
		},
		receive: func(c *rawclient.Conn, n int) (int, error) { return f.countWork(graph, n), checkReplies(c) },
	}
	if !f.countsPosts { // a cluster node counts only its own deliveries
		loop.finish, err = sb.newDeliveryCheck()
	}
	return sb.newRound(loop), err
}

// setUpListPushes is a Redis variant that sends LPUSH and LTRIM for each follower.
func (f fanoutSpec) setUpListPushes(_ context.Context, sb *sandbox) (roundFunc, error) {
	return f.newListRound(sb, func(b *rawclient.Batch, lists keyRange, followers []int, entry [listEntryBytes]byte) {
		for _, list := range followers {
			addPushAndTrim(b, lists, list, entry)
		}
	}, func(followers int) int { return 2 * followers }), nil
}

// setUpScriptedPushes is a Redis variant that calls a script for up to keysPerCommand
// followers at a time.
func (f fanoutSpec) setUpScriptedPushes(_ context.Context, sb *sandbox) (roundFunc, error) {
	push, err := sb.server.loadScript(pushScript)
	return f.newListRound(sb, func(b *rawclient.Batch, lists keyRange, followers []int, entry [listEntryBytes]byte) {
		for chunk := range slices.Chunk(followers, keysPerCommand) {
			push.startCall(b, len(chunk))
			for _, list := range chunk {
				lists.addKey(b, list)
			}
			b.AddBytes(entry[:]).EndCommand()
		}
	}, countCommands), err
}

// newListRound returns a round of client-side fan-out to Redis lists. deliver adds the
// commands for one post, and countReplies returns their number.
func (f fanoutSpec) newListRound(sb *sandbox, deliver func(*rawclient.Batch, keyRange, []int, [listEntryBytes]byte), countReplies func(followers int) int) roundFunc {
	graph := f.newGraph(sb)
	lists, texts := sb.reserveTimelines(graph.timelineCount), sb.reserveKeys("t", 1)
	return sb.newRound(closedLoop{
		depth: f.depth, serial: f.serial,
		send: func(b *rawclient.Batch, n int) {
			if f.countsPosts {
				texts.startCommand(b, "HSET", 0).AddUint(getSnowflakeID(n)).AddBytes(getTweetText(n)).EndCommand()
			}
			deliver(b, lists, graph.getFollowers(n), encodeListEntry(getSnowflakeID(n), sb.getUserID(graph.getAuthor(n))))
		},
		receive: func(c *rawclient.Conn, n int) (int, error) {
			count := countReplies(len(graph.getFollowers(n)))
			if f.countsPosts {
				count++
			}
			_, err := c.SkipReplies(count)
			return f.countWork(graph, n), err
		},
	})
}

// fanoutTimeoutMillis is the timeout of FANOUT.WAIT. It expires before
// [rawclient.ReplyTimeout].
var fanoutTimeoutMillis = strconv.FormatInt(rawclient.ReplyTimeout.Milliseconds()/2, 10)

func (s *sandbox) waitForFanout() error {
	if err := s.server.conn.SendCommand("FANOUT.WAIT", fanoutTimeoutMillis); err != nil {
		return err
	}
	return expectSuccess(1)(s.server.conn)
}

// newDeliveryCheck returns a function that waits for fan-out, and fails unless the server has
// made at least expected deliveries since the previous call. Without this check, a post that
// is merged at read time would count as delivered at no cost.
func (s *sandbox) newDeliveryCheck() (func(expected int) error, error) {
	const field = "fanout_deliveries"
	previousTotal, err := s.server.fetchCounter(field)
	return func(expected int) error {
		if err := s.waitForFanout(); err != nil {
			return err
		}
		total, err := s.server.fetchCounter(field)
		if err != nil {
			return err
		}
		delivered := total - previousTotal
		previousTotal = total
		if delivered < expected {
			return fmt.Errorf("the server made %d of %d deliveries and left the rest to be pulled at read time: "+
				"start it with --pull-threshold off and enough --maxmemory", delivered, expected)
		}
		return nil
	}, err
}
