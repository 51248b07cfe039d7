package bench

import (
	"context"

	"tlcache/internal/ctl/rawclient"
)

// newColdReadRound returns a round that repeatedly evicts a timeline and reads its first page.
// It uses one connection, because a second could reload the timeline between the two commands.
func newColdReadRound(sb *sandbox, timelines keyRange, rows int) roundFunc {
	return sb.newRound(closedLoop{
		depth: min(32, timelines.count), serial: true,
		send: func(b *rawclient.Batch, n int) {
			timeline := permuteIndex(n) % timelines.count
			timelines.startCommand(b, "TL.EVICT", timeline).EndCommand()
			timelines.startCommand(b, "TL.RANGE", timeline).AddString("PACKED").EndCommand()
		},
		receive: receiveOneUnit(expectSequence(expectInt(1), expectPackedPage(rows))),
	})
}

// setUpColdPushed measures reads of timelines whose pushed entries are only on disk.
func setUpColdPushed(ctx context.Context, sb *sandbox) (roundFunc, error) {
	timelines, err := fillTimelines(ctx, sb, pushedTimelines)
	if err != nil {
		return nil, err
	}
	return newColdReadRound(sb, timelines, defaultPageSize), sb.server.forceCheckpoint(ctx)
}

// setUpColdFollows measures rebuilds of a timeline that follows 100,000 authors.
func setUpColdFollows(ctx context.Context, sb *sandbox) (roundFunc, error) {
	timeline, authors := sb.reserveTimelines(1), sb.scaleCount(100_000)
	if err := sb.postTweets(ctx, 2*authors, authors); err != nil {
		return nil, err
	}
	if err := sb.followAuthors(ctx, timeline, authors); err != nil {
		return nil, err
	}
	return newColdReadRound(sb, timeline, min(defaultPageSize, 2*authors)), sb.makeResident(ctx, timeline, expectPackedPage(1))
}

// forceCheckpoint makes tlcache write a checkpoint, because dirty state cannot be evicted.
// SNAPSHOT.OPEN triggers the checkpoint, and closing the connection releases the snapshot.
func (s *server) forceCheckpoint(ctx context.Context) error {
	conn, err := s.dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SendCommand("SNAPSHOT.OPEN", "BACKUP"); err != nil {
		return err
	}
	return expectSuccess(1)(conn)
}
