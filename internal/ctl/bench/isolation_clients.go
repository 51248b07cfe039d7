package bench

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"tlcache/internal/ctl/rawclient"
)

// The cases in this file connect thousands of clients to a server with a small memory budget.

const (
	subscriberCount = 5_000
	subscriberPosts = 300

	coldClients   = 1_500
	coldTimelines = 30_000
)

// setUpSubscribers subscribes each client to its own timeline. All follow one author.
func setUpSubscribers(ctx context.Context, sb *sandbox) (loadFunc, error) {
	timelines := sb.reserveTimelines(sb.scaleCount(subscriberCount))
	if err := sb.followAuthors(ctx, timelines, 1); err != nil {
		return nil, err
	}
	conns, err := sb.server.dialClients(ctx, timelines.count)
	if err != nil {
		return nil, err
	}
	var request rawclient.Batch
	for n, conn := range conns {
		timelines.startCommand(&request, "SUBSCRIBE", n).EndCommand()
		if err := conn.SendBatch(&request); err != nil {
			return nil, err
		}
		if err := expectArray(3, expectSuccess(3))(conn); err != nil {
			return nil, err
		}
	}
	messageChecks := make([]replyCheck, subscriberPosts)
	for tweet := range messageChecks {
		messageChecks[tweet] = expectMessage(getSnowflakeID(tweet))
	}

	return func(run *caseRun) error {
		var receivedCount atomic.Int64
		group, groupCtx := errgroup.WithContext(ctx)
		group.Go(func() error { return sb.postNumberedTweets(groupCtx, subscriberPosts, 1) })
		group.Go(func() error {
			return run.runClients(groupCtx, conns, func(conn *rawclient.Conn, index int) error {
				for tweet, check := range messageChecks {
					if err := check(conn); err != nil {
						return fmt.Errorf("subscriber %d, message %d of %d: %w", index, tweet+1, subscriberPosts, err)
					}
					receivedCount.Add(1)
				}
				return nil
			})
		})
		err := group.Wait()
		run.result.MessagesReceived, run.result.MessagesExpected = int(receivedCount.Load()), subscriberPosts*len(conns)
		return err
	}, nil
}

// expectMessage accepts a Pub/Sub message for the tweet with the given id.
func expectMessage(id uint64) replyCheck {
	prefix := []byte(strconv.FormatUint(id, 10) + " ")
	return expectArray(3, func(c *rawclient.Conn) error {
		if _, err := c.SkipReplies(2); err != nil { // "message" and the key
			return err
		}
		payload, err := c.ReadBulk()
		if err == nil && !bytes.HasPrefix(payload, prefix) {
			return fmt.Errorf("got the message %q, expected tweet %d", payload, id)
		}
		return err
	})
}

func loadColdTimelines(ctx context.Context, sb *sandbox) error {
	return newDataset(sb, coldTimelines, timelineCap).loadTimelines(ctx)
}

// setUpColdClients returns a load that reads every timeline once, so each read builds a window
// from disk. Each client has one request in flight.
func setUpColdClients(ctx context.Context, sb *sandbox) (loadFunc, error) {
	data := newDataset(sb, coldTimelines, timelineCap)
	pageChecks := make([]replyCheck, data.timelines.count)
	for timeline := range pageChecks {
		var ids []uint64
		for tweet := range data.iterateNewest(timeline, defaultPageSize) {
			ids = append(ids, sb.tweetIDs[tweet])
		}
		slices.Reverse(ids)
		pageChecks[timeline] = expectPageIDs(ids)
	}
	conns, err := sb.server.dialClients(ctx, sb.scaleCount(coldClients))
	return func(run *caseRun) error {
		return run.runClients(ctx, conns, func(conn *rawclient.Conn, index int) error {
			var request rawclient.Batch
			for timeline := index; timeline < data.timelines.count; timeline += len(conns) {
				data.timelines.startCommand(&request, "TL.RANGE", timeline).EndCommand()
				if err := run.measureRequest(conn, &request, pageChecks[timeline]); err != nil {
					return err
				}
			}
			return nil
		})
	}, err
}
