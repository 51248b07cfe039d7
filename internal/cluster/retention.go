package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"tlcache/durable/stream"
)

// Retention depends only on the timestamps in NATS and not on the age of a term,
// so it progresses however often the writer changes.

// getLogRetention is the age at which a message is trimmed. It exceeds LogAge by
// the default interval between checkpoints, since a node restarts from its last.
func (n *Node) getLogRetention() time.Duration { return n.LogAge * 3 / 2 }

// getMaxLogRetention is the age at which a message is trimmed even if a member
// needs it: 6 hours by default. That member then restores from the archive.
func (n *Node) getMaxLogRetention() time.Duration { return 36 * n.LogAge }

func (n *Node) getRetentionInterval() time.Duration {
	return min(n.LogAge/10, n.getHeartbeatInterval())
}

// A logTrimmer is the writer's task that discards the start of the log.
type logTrimmer struct {
	*Node
	writer *stream.Writer

	// Of the last trim by age, which is repeated every LogAge/10.
	trimmedAt        time.Time
	requiredPosition uint64
	needsPadding     bool // a trim for capacity has discarded data that no padding followed
}

func (n *Node) trimLog(ctx context.Context, writer *stream.Writer) {
	t := logTrimmer{Node: n, writer: writer}
	defer n.health.clear(checkCapacity)
	runPeriodically(ctx, n.getRetentionInterval(), func() {
		info, err := n.log.Refresh(ctx)
		if err != nil {
			return // the heartbeat reports an outage
		}
		if n.log.IsFull() {
			err = fmt.Errorf("writes are rejected: stream %s uses %d of its %d max_bytes", info.Config.Name, info.State.Bytes, info.Config.MaxBytes)
		}
		n.health.report(checkCapacity, err)
		if n.log.IsHalfFull() || n.health.getFailure(checkStorage) != nil {
			err = t.trimForCapacity(ctx, info)
		} else {
			err = t.trimByAge(ctx, info)
		}
		if age := info.TimeStamp.Sub(info.State.FirstTime); err == nil && age > 2*n.getMaxLogRetention() {
			err = fmt.Errorf("the log holds writes from %v ago, with any deleted text; the archive is at position %d and the events at %d",
				age.Round(time.Second), n.archive.Position(), n.events.published.Load())
		}
		if ctx.Err() == nil {
			n.health.report(checkTrim, err)
		}
	})
}

// getRequiredPosition returns the position from which the archive or the events
// need the log. Trimming past it would lose acknowledged writes.
func (t *logTrimmer) getRequiredPosition() uint64 {
	return min(t.archive.Position(), t.events.published.Load())
}

func (t *logTrimmer) trimByAge(ctx context.Context, info *jetstream.StreamInfo) (err error) {
	now, step := info.TimeStamp, t.LogAge/10
	required := t.getRequiredPosition()
	saved := required
	for _, m := range t.View().Members {
		saved = min(saved, m.Saved)
	}
	// required is 0 at the start of a term, until both tasks have read their positions.
	if now.Sub(t.trimmedAt) < step && (t.requiredPosition > 0 || required == 0) {
		return nil
	}
	if end := t.engine.DurablePosition(); t.needsPadding {
		err = t.log.PublishPadding(ctx, end)
	} else if now.Sub(info.State.FirstTime) > t.LogAge {
		err = t.log.Pad(ctx, end, now.Add(-t.LogAge))
	}
	if err != nil {
		return err
	}
	t.needsPadding = false
	err = errors.Join(t.writer.AppendTrimPoint(ctx, info.State.LastSeq, now.Add(-step)), t.log.Trim(ctx, saved, now.Add(-t.getLogRetention())))
	if cutoff := now.Add(-t.getMaxLogRetention()); err == nil && info.State.FirstTime.Before(cutoff) {
		err = t.log.Trim(ctx, required, cutoff)
	}
	if err == nil {
		t.trimmedAt, t.requiredPosition = now, required
	}
	return err
}

// trimForCapacity discards what no running node needs, regardless of its age.
func (t *logTrimmer) trimForCapacity(ctx context.Context, info *jetstream.StreamInfo) error {
	position := t.getRequiredPosition()
	// A full store rejects heartbeats, so the positions in a stale view never advance.
	if v := t.View(); time.Since(v.updatedAt) < t.Lease && info.TimeStamp.Sub(info.State.FirstTime) < t.getMaxLogRetention() {
		for _, m := range v.Members {
			position = min(position, max(m.Saved, m.Position))
		}
	}
	t.needsPadding = true
	var err error
	if position >= t.engine.DurablePosition() && t.health.getFailure(checkStorage) == nil {
		err = t.writer.AppendTrimPoint(ctx, info.State.LastSeq, info.TimeStamp)
	}
	return errors.Join(err, t.log.Trim(ctx, position, info.TimeStamp), t.log.PurgeBarriers(ctx))
}

// expireEvents is the writer's task that erases each event message up to an hour
// before the stream's max_age. Expiry in NATS would leave its bytes in a block
// file until every message of that block had expired.
func (n *Node) expireEvents(ctx context.Context) {
	runPeriodically(ctx, min(n.LogAge/10, n.Lease), func() {
		info, err := stream.FetchInfo(ctx, n.js, n.events.name)
		for ; err == nil && isFirstEventExpiring(info); info, err = stream.FetchInfo(ctx, n.js, n.events.name) {
			if err = n.events.stream.SecureDeleteMsg(ctx, info.State.FirstSeq); err != nil {
				break
			}
		}
		if ctx.Err() == nil {
			n.health.report(checkEventExpiry, err)
		}
	})
}

func isFirstEventExpiring(info *jetstream.StreamInfo) bool {
	maxAge := info.Config.MaxAge
	return maxAge > 0 && info.State.Msgs > 0 && info.TimeStamp.Sub(info.State.FirstTime) > maxAge-min(time.Hour, maxAge/2)
}
