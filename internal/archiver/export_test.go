package archiver

import (
	"context"

	"tlcache/durable/archive"
	"tlcache/internal/engine"
)

// Reproject applies a log segment to the plain tables again, as an archiver does that
// was paused during a round.
func (a *Archiver) Reproject(ctx context.Context, e *engine.Engine, start uint64, data []byte) error {
	c, err := a.client.Connect(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	return (&writer{Claim: &archive.Claim{Conn: c}, engine: e}).project(ctx, segment{start, data})
}
