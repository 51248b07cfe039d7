package bench

import (
	"context"
	"fmt"

	"tlcache/internal/ctl/rawclient"
)

const (
	pushedTimelines = 10_000
	pushDepth       = 32

	// pushedIDBit is the sign bit, which no snowflake id has. Setting it prevents collisions
	// with real tweets and keeps the gaps between pushed ids realistic.
	pushedIDBit = 1 << 63
)

// A pushSpec describes a workload that pushes entries to full timelines, so that each push
// also trims one entry.
type pushSpec struct {
	timelineCount int
	copies        int // number of timelines that receive each tweet
	// shuffled reorders each timeline's entries by up to 255 positions.
	shuffled bool
}

// getPushedEntry returns the id and author of a pushed tweet. Tweets below timelineCap are the
// timelines' initial contents.
func getPushedEntry(sb *sandbox, tweet int) (id, author uint64) {
	const authors = 100_000
	return getSnowflakeID(tweet) | pushedIDBit, sb.getUserID(permuteIndex(tweet) % authors)
}

// newSchedule returns a function that maps push number n to its timeline and entry. It cycles
// through a random permutation of the timelines.
func (p pushSpec) newSchedule(sb *sandbox, timelines keyRange) func(n int) (timeline int, id, author uint64) {
	order := newSeededRand(0).Perm(timelines.count)
	copies := min(p.copies, timelines.count)
	return func(n int) (timeline int, id, author uint64) {
		pass, index := n/len(order), n%len(order)
		if p.shuffled {
			pass = pass&^0xff | permuteIndex(pass)&0xff
		}
		id, author = getPushedEntry(sb, timelineCap+(pass*len(order)+index)/copies)
		return order[index], id, author
	}
}

// fillTimelines creates full, resident timelines of pushed entries in tlcache.
func fillTimelines(ctx context.Context, sb *sandbox, count int) (keyRange, error) {
	timelines := sb.reserveTimelines(sb.scaleCount(count))
	err := sb.runChunked(ctx, timelines.count, func(b *rawclient.Batch, from, to int) {
		for tweet := range timelineCap {
			b.StartCommand("TL.MPUSH").AddUint(uint64(to - from))
			for timeline := from; timeline < to; timeline++ {
				timelines.addKey(b, timeline)
			}
			id, author := getPushedEntry(sb, tweet)
			b.AddUint(id).AddUint(author).EndCommand()
		}
	}, expectSuccess(timelineCap))
	if err != nil {
		return timelines, err
	}
	// Only a full timeline rejects an entry that is older than all of its entries.
	err = sb.runPipeline(ctx, timelines.count, func(b *rawclient.Batch, timeline int) {
		timelines.startCommand(b, "TL.PUSH", timeline).AddUint(pushedIDBit).AddUint(sb.getUserID(0)).EndCommand()
	}, expectInt(0))
	if err != nil {
		return timelines, fmt.Errorf("check that %d entries fill a timeline, as --timeline-cap must allow: %w", timelineCap, err)
	}
	return timelines, sb.makeResident(ctx, timelines, expectPackedPage(1))
}

func (p pushSpec) setUpTimelines(ctx context.Context, sb *sandbox) (roundFunc, error) {
	timelines, err := fillTimelines(ctx, sb, p.timelineCount)
	schedule := p.newSchedule(sb, timelines)
	return sb.newRound(closedLoop{
		depth: pushDepth,
		send: func(b *rawclient.Batch, n int) {
			timeline, id, author := schedule(n)
			timelines.startCommand(b, "TL.PUSH", timeline).AddUint(id).AddUint(author).EndCommand()
		},
		// The reply is 1 if the entry was stored. Only stored entries count as work.
		receive: func(c *rawclient.Conn, _ int) (int, error) { return c.ReadInt() },
	}), err
}

// fillKeys creates full timelines in Redis, each with one command. add adds the arguments for
// one entry.
func (p pushSpec) fillKeys(ctx context.Context, sb *sandbox, command string, add func(b *rawclient.Batch, id, author uint64)) (keyRange, error) {
	keys := sb.reserveTimelines(sb.scaleCount(p.timelineCount))
	return keys, sb.loadOnce(ctx, keys, func(b *rawclient.Batch, key int) {
		keys.startCommand(b, command, key)
		for tweet := range timelineCap {
			id, author := getPushedEntry(sb, tweet)
			add(b, id, author)
		}
		b.EndCommand()
	}, expectInt(timelineCap))
}

func addEntry(b *rawclient.Batch, id, author uint64) {
	entry := encodeListEntry(id, author)
	b.AddBytes(entry[:])
}

// addScoredEntry uses the id's millisecond timestamp as the score, because a float64 cannot
// hold a 64-bit id. Entries with equal scores sort by their bytes, and therefore by id.
func addScoredEntry(b *rawclient.Batch, id, author uint64) { addEntry(b.AddUint(id>>22), id, author) }

func (p pushSpec) setUpLists(ctx context.Context, sb *sandbox) (roundFunc, error) {
	lists, err := p.fillKeys(ctx, sb, "LPUSH", addEntry)
	schedule := p.newSchedule(sb, lists)
	return sb.newRound(closedLoop{
		depth: pushDepth,
		send: func(b *rawclient.Batch, n int) {
			list, id, author := schedule(n)
			addPushAndTrim(b, lists, list, encodeListEntry(id, author))
		},
		receive: receiveOneUnit(expectSuccess(2)),
	}), err
}

// setUpScriptedLists performs pushDepth pushes in each script call.
func (p pushSpec) setUpScriptedLists(ctx context.Context, sb *sandbox) (roundFunc, error) {
	lists, err := p.fillKeys(ctx, sb, "LPUSH", addEntry)
	if err != nil {
		return nil, err
	}
	push, err := sb.server.loadScript(pushScript)
	schedule := p.newSchedule(sb, lists)
	return sb.newRound(closedLoop{
		depth: 1,
		send: func(b *rawclient.Batch, n int) {
			push.startCall(b, pushDepth)
			for i := range pushDepth {
				list, _, _ := schedule(n*pushDepth + i)
				lists.addKey(b, list)
			}
			for i := range pushDepth {
				_, id, author := schedule(n*pushDepth + i)
				addEntry(b, id, author)
			}
			b.EndCommand()
		},
		receive: func(c *rawclient.Conn, _ int) (int, error) { return pushDepth, expectInt(pushDepth)(c) },
	}), err
}

func (p pushSpec) setUpSortedSets(ctx context.Context, sb *sandbox) (roundFunc, error) {
	sets, err := p.fillKeys(ctx, sb, "ZADD", addScoredEntry)
	schedule, lastDropped := p.newSchedule(sb, sets), fmt.Sprint(-timelineCap-1)
	return sb.newRound(closedLoop{
		depth: pushDepth,
		send: func(b *rawclient.Batch, n int) {
			set, id, author := schedule(n)
			addScoredEntry(sets.startCommand(b, "ZADD", set), id, author)
			b.EndCommand()
			sets.startCommand(b, "ZREMRANGEBYRANK", set).AddUint(0).AddString(lastDropped).EndCommand()
		},
		receive: receiveOneUnit(expectSequence(expectInt(1), expectSuccess(1))),
	}), err
}
