package bench

import (
	"bytes"
	"context"
	"fmt"
	"strconv"

	"tlcache/internal/ctl/rawclient"
)

// The cases in this file run one large command on data that is only on disk.

const (
	largeTimelineFollows = 250_000
	largeHashFields      = 2_000_000
	manyTimelines        = 1_000_000
	scanCount            = 100_000
)

// reserveLargeKey returns the key of the large timeline or hash.
func reserveLargeKey(sb *sandbox) keyRange { return sb.reserveKeys("large", 1) }

// newRequestLoad returns a load that sends request once.
func newRequestLoad(sb *sandbox, request *rawclient.Batch, check replyCheck) loadFunc {
	return func(run *caseRun) error { return run.measureRequest(sb.server.conn, request, check) }
}

// loadLargeTimeline loads one timeline whose sources have one tweet each.
func loadLargeTimeline(ctx context.Context, sb *sandbox) error {
	authorCount := sb.scaleTweetCount(largeTimelineFollows)
	if err := sb.postNumberedTweets(ctx, authorCount, authorCount); err != nil {
		return err
	}
	return sb.followAuthors(ctx, reserveLargeKey(sb), authorCount)
}

func setUpLargePage(_ context.Context, sb *sandbox) (loadFunc, error) {
	var request rawclient.Batch
	reserveLargeKey(sb).startCommand(&request, "TL.RANGE", 0).EndCommand()
	return newRequestLoad(sb, &request, expectNumberedPage(sb.scaleTweetCount(largeTimelineFollows))), nil
}

// newDeletionSetup returns a case that deletes the large key with command.
func newDeletionSetup(command string) caseSetupFunc {
	return func(_ context.Context, sb *sandbox) (loadFunc, error) {
		var request rawclient.Batch
		reserveLargeKey(sb).startCommand(&request, command, 0).EndCommand()
		reserveLargeKey(sb).startCommand(&request, "EXISTS", 0).EndCommand()
		return newRequestLoad(sb, &request, expectSequence(expectInt(1), expectInt(0))), nil
	}
}

const hashFieldPrefix = "f"

// loadLargeHash loads one hash in which field hashFieldPrefix+n has the value n.
func loadLargeHash(ctx context.Context, sb *sandbox) error {
	hash := reserveLargeKey(sb)
	return sb.runChunked(ctx, sb.scaleCount(largeHashFields), func(b *rawclient.Batch, from, to int) {
		hash.startCommand(b, "HSET", 0)
		for n := from; n < to; n++ {
			b.AddKey(hashFieldPrefix, uint64(n)).AddUint(uint64(n))
		}
		b.EndCommand()
	}, expectSuccess(1))
}

func setUpHGetAll(_ context.Context, sb *sandbox) (loadFunc, error) {
	var request rawclient.Batch
	reserveLargeKey(sb).startCommand(&request, "HGETALL", 0).EndCommand()
	fieldCount := sb.scaleCount(largeHashFields)
	fields := newNameChecker(hashFieldPrefix, fieldCount)
	return newRequestLoad(sb, &request, expectArray(2*fieldCount, func(c *rawclient.Conn) error {
		for range fieldCount {
			field, err := c.ReadBulk()
			if err != nil {
				return err
			}
			n, err := fields.recordName(field)
			if err != nil {
				return err
			}
			if err := readExpectedUint(c, uint64(n)); err != nil {
				return fmt.Errorf("field %s%d: %w", hashFieldPrefix, n, err)
			}
		}
		return nil
	})), nil
}

// addMPush adds a TL.MPUSH of one tweet to timelines [from, to).
func addMPush(b *rawclient.Batch, sb *sandbox, timelines keyRange, from, to, tweet int) {
	b.StartCommand("TL.MPUSH").AddUint(uint64(to - from))
	for n := from; n < to; n++ {
		timelines.addKey(b, n)
	}
	b.AddUint(getSnowflakeID(tweet)).AddUint(sb.getUserID(0)).EndCommand()
}

// loadManyTimelines loads timelines that each hold tweet 0.
func loadManyTimelines(ctx context.Context, sb *sandbox) error {
	timelines := sb.reserveTimelines(sb.scaleCount(manyTimelines))
	return sb.runChunked(ctx, timelines.count, func(b *rawclient.Batch, from, to int) {
		addMPush(b, sb, timelines, from, to, 0)
	}, expectSuccess(1))
}

func setUpMPush(_ context.Context, sb *sandbox) (loadFunc, error) {
	var request rawclient.Batch
	timelines := sb.reserveTimelines(sb.scaleCount(manyTimelines))
	addMPush(&request, sb, timelines, 0, timelines.count, 1)
	timelines.startCommand(&request, "TL.RANGE", timelines.count-1).EndCommand()
	lastPage := expectPageIDs([]uint64{getSnowflakeID(1), getSnowflakeID(0)})
	return newRequestLoad(sb, &request, expectSequence(expectInt(timelines.count), lastPage)), nil
}

// setUpScan returns a load that repeats SCAN until it has listed COUNT timelines, because one
// reply may hold fewer.
func setUpScan(_ context.Context, sb *sandbox) (loadFunc, error) {
	timelines, count := sb.reserveTimelines(sb.scaleCount(manyTimelines)), sb.scaleCount(scanCount)
	keys, cursor := newNameChecker(timelines.prefix, timelines.count), "0"
	readScanReply := expectArray(2, func(c *rawclient.Conn) error {
		nextCursor, err := c.ReadBulk()
		if err != nil {
			return err
		}
		cursor = string(nextCursor)
		keyCount, err := c.ReadArrayLength()
		for ; err == nil && keyCount > 0; keyCount-- {
			var key []byte
			if key, err = c.ReadBulk(); err == nil && !bytes.HasPrefix(key, []byte(bystanderKeyPrefix)) {
				_, err = keys.recordName(key)
			}
		}
		if err == nil && cursor == "0" && keys.seenCount < timelines.count {
			return fmt.Errorf("SCAN ended after %d keys, expected %d", keys.seenCount, timelines.count)
		}
		return err
	})
	return func(run *caseRun) error {
		var request rawclient.Batch
		for keys.seenCount < count && run.result.Timeouts == 0 {
			request.StartCommand("SCAN").AddString(cursor).AddString("COUNT").AddUint(uint64(count)).EndCommand()
			if err := run.measureRequest(sb.server.conn, &request, readScanReply); err != nil {
				return err
			}
		}
		return nil
	}, nil
}

// A nameChecker verifies that a listing holds only the names prefix0 to prefix(len(isSeen)-1),
// each at most once.
type nameChecker struct {
	prefix    []byte
	isSeen    []bool
	seenCount int
}

func newNameChecker(prefix string, count int) *nameChecker {
	return &nameChecker{prefix: []byte(prefix), isSeen: make([]bool, count)}
}

// recordName marks name as seen and returns its number.
func (c *nameChecker) recordName(name []byte) (int, error) {
	digits, hasPrefix := bytes.CutPrefix(name, c.prefix)
	n, err := strconv.Atoi(string(digits))
	if !hasPrefix || err != nil || n < 0 || n >= len(c.isSeen) {
		return 0, fmt.Errorf("got the name %q, which was not loaded", name)
	}
	if c.isSeen[n] {
		return 0, fmt.Errorf("got the name %q twice", name)
	}
	c.isSeen[n] = true
	c.seenCount++
	return n, nil
}
