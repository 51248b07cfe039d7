package bench

import (
	"context"

	"tlcache/internal/ctl/rawclient"
)

// setUpBloomProbes loads a Bloom filter with the even-numbered users, and probes it for all
// users.
func setUpBloomProbes(ctx context.Context, sb *sandbox) (roundFunc, error) {
	filter, readers := sb.reserveKeys("", 1), sb.scaleCount(600_000)
	err := sb.runPipeline(ctx, 1, func(b *rawclient.Batch, _ int) {
		filter.startCommand(b, "BF.RESERVE", 0).AddString("0.01").AddUint(uint64(readers)).EndCommand()
	}, expectSuccess(1))
	if err != nil {
		return nil, err
	}
	err = sb.runChunked(ctx, readers, func(b *rawclient.Batch, from, to int) {
		filter.startCommand(b, "BF.MADD", 0)
		for reader := from; reader < to; reader++ {
			b.AddUint(sb.getUserID(2 * reader))
		}
		b.EndCommand()
	}, expectSuccess(1))

	// A Bloom filter may return false positives, but never false negatives.
	checks := [2]replyCheck{expectInt(1), expectSuccess(1)}
	return sb.newRound(closedLoop{
		depth: 64,
		send: func(b *rawclient.Batch, n int) {
			filter.startCommand(b, "BF.EXISTS", 0).AddUint(sb.getUserID(n % (2 * readers))).EndCommand()
		},
		receive: func(c *rawclient.Conn, n int) (int, error) { return 1, checks[n%2](c) },
	}), err
}
