package bench

import (
	"context"
	"fmt"

	"tlcache/internal/ctl/rawclient"
)

// setUpIncrements measures increments of the view counters of random posts.
func setUpIncrements(_ context.Context, sb *sandbox) (roundFunc, error) {
	posts := sb.reserveKeys("", sb.scaleCount(50_000))
	return sb.newRound(closedLoop{
		depth: 32,
		send: newReplaySender(posts.count, func(b *rawclient.Batch, post int) {
			posts.startCommand(b, "HINCRBY", post).AddString("views").AddUint(1).EndCommand()
		}),
		receive: receiveOneUnit(func(c *rawclient.Conn) error {
			views, err := c.ReadInt()
			if err == nil && views < 1 {
				return fmt.Errorf("got the count %d after adding 1", views)
			}
			return err
		}),
	}), nil
}
