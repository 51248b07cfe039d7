package archiver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v7"

	"tlcache/durable/archive"
	"tlcache/durable/store"
	"tlcache/internal/engine"
	"tlcache/internal/state"
	"tlcache/internal/state/record"
	"tlcache/internal/state/snapshot"
	"tlcache/internal/state/tweets"
	"tlcache/internal/storage/rows"
	"tlcache/internal/util/sleep"
)

const (
	// An owner that sends no heartbeat for heartbeatTimeout is considered stopped.
	heartbeatTimeout = 3 * heartbeatInterval
	restoreAttempts  = 5
	// positionGap exceeds the log bytes that can be archived between two syncs of
	// Cassandra's commit log.
	positionGap = 1 << 40
)

// Restore replaces the contents of cfg.Store with the archive, up to the end of a
// transaction, and takes over the keyspace. It fails if another owner is running. After
// an error the store must not be served.
//
// Another node of the same owner may be archiving concurrently. The store may then have
// text from beyond its position, and is consistent once it has replayed the log.
func (a *Archiver) Restore(ctx context.Context, cfg engine.Config) error {
	c, err := a.client.Connect(ctx)
	if err != nil {
		return a.client.WrapError(err)
	}
	defer c.Close()
	_, err = backoff.Retry(ctx, func() (struct{}, error) {
		err := a.tryRestore(ctx, c, cfg)
		if !errors.Is(err, archive.ErrHeadChanged) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(&backoff.ZeroBackOff{}), backoff.WithMaxTries(restoreAttempts), backoff.WithMaxElapsedTime(0))
	if err != nil {
		return a.client.WrapError(backoff.AsRetryError(err).LastErr)
	}
	return nil
}

// tryRestore makes one attempt. The takeover is its last step, so a failure does not
// change the owner.
func (a *Archiver) tryRestore(ctx context.Context, c *archive.Conn, cfg engine.Config) error {
	h, err := waitForOwnerToStop(ctx, c)
	if err != nil {
		return err
	}
	if !h.IsRestorable() {
		return errors.New("its owner has not finished uploading, so there is no complete archive to restore")
	}
	if h.Committed > 0 {
		c.Log.Info("restoring from the archive", "position", h.Committed)
	}
	r := restorer{ctx: ctx, conn: c, head: h, zeroTextIDs: map[uint64]bool{}}
	if err := r.restore(cfg); err != nil {
		latest, headErr := c.ReadHead(ctx)
		switch {
		case headErr != nil:
			return err
		case latest.Base != h.Base:
			return archive.ErrHeadChanged
		case errors.Is(err, errNoText) && latest.Committed != h.Committed: // the tweet may have been deleted concurrently
		default:
			return err
		}
	}
	// A cluster's positions are those of its shared log, so one node cannot change them.
	if a.cfg.Directory != nil && h.Committed > 0 {
		if err := skipLostPositions(ctx, c, h, cfg.Store); err != nil {
			return err
		}
	}
	if h.Owner != c.Owner {
		err = c.TakeOver(ctx, h)
	}
	return err
}

// skipLostPositions advances target's position by positionGap if Cassandra may have lost
// the latest revisions of the head. Rows, tombstones and log chunks of the lost rounds may
// have survived, and would shadow writes that reuse their positions as timestamps. The gap
// in the log makes Run upload, which deletes them.
func skipLostPositions(ctx context.Context, c *archive.Conn, h archive.Head, target *store.Store) error {
	canBeStale, err := c.CanHeadBeStale(ctx, h)
	if err != nil || !canBeStale {
		return err
	}
	position := h.Committed + positionGap
	c.Log.Warn("Cassandra restarted and may have lost the last writes; skipping their log positions", "position", position)
	return target.Commit(ctx, store.Checkpoint{Position: position, Rows: slices.Values([]store.Row{})})
}

// waitForOwnerToStop returns the head once no other owner can be running.
func waitForOwnerToStop(ctx context.Context, c *archive.Conn) (archive.Head, error) {
	first, err := c.ReadHead(ctx)
	h := first
	for start := time.Now(); err == nil && h.Owner != c.Owner && h.Running; {
		if h.Revision != first.Revision {
			return h, archive.NewRejection("another tlcache (%q) is running on it: stop that one, or choose another keyspace", h.Owner)
		}
		if time.Since(start) > heartbeatTimeout {
			break
		}
		if err = sleep.For(ctx, heartbeatInterval/4); err == nil {
			h, err = c.ReadHead(ctx)
		}
	}
	return h, err
}

type restorer struct {
	ctx  context.Context
	conn *archive.Conn
	head archive.Head
	// zeroTextIDs has the tweets whose actual text is all zero bytes, like blanked text.
	zeroTextIDs map[uint64]bool
}

var errNoText = errors.New("the tweets table lacks its text: repair the keyspace")

func (r *restorer) restore(cfg engine.Config) error {
	h := r.head
	if h.Uploading { // the upload stream includes tweet text, and no log follows it
		if err := r.conn.LoadBase(r.ctx, h, cfg.Store); err != nil {
			return err
		}
		return r.reconcile(cfg.Store)
	}
	pending, err := readPending(r.ctx, r.conn, h)
	if errors.Is(err, archive.ErrChunkMissing) { // the segment has been settled concurrently
		pending, err = segment{start: h.Committed}, nil
	}
	if err != nil {
		return err
	}
	if err := r.conn.LoadBase(r.ctx, h, cfg.Store); err != nil {
		return err
	}
	if err := engine.Rebuild(cfg, func(b *engine.Rebuilder) error {
		log := replayer{rebuilder: b}
		if err := r.conn.CopyLog(r.ctx, &log, h.Base.Position, pending.start); err != nil {
			return err
		}
		if b.Position() != pending.start {
			return fmt.Errorf("read the log stream at %d: %w", b.Position(), record.ErrMalformed)
		}
		if err := r.refill(b); err != nil {
			return err
		}
		return errors.Join(b.Replay(pending.data), pending.forEachRecord(func(written *record.Record, _ uint64) error {
			if hasTweetText(written) {
				r.recordZeroText(written.ID, written.Text)
			}
			return nil
		}))
	}); err != nil {
		return err
	}
	return r.reconcile(cfg.Store)
}

// reconcile verifies the restored text, and on a takeover rewrites like_counts.
func (r *restorer) reconcile(target *store.Store) error {
	view, err := target.View()
	if err != nil {
		return err
	}
	restored := snapshot.Open(view)
	defer restored.Close()
	if !r.head.Uploading {
		err = r.checkText(view, restored)
	}
	if err == nil && r.head.Owner != r.conn.Owner {
		// A record is longer than one byte, so committed+1 precedes the next record's timestamp.
		err = rewriteLikeCounts(r.ctx, r.conn, restored, r.head.Committed+1)
	}
	return errors.Join(err, view.Close())
}

// A replayer applies log bytes that arrive in chunks of any size.
type replayer struct {
	rebuilder *engine.Rebuilder
	partial   []byte
}

func (p *replayer) Write(data []byte) (int, error) {
	p.partial = append(p.partial, data...)
	var completeBytes uint64
	_ = segment{data: p.partial}.forEachRecord(func(_ *record.Record, end uint64) error { completeBytes = end; return nil }) // the last record may be incomplete
	err := p.rebuilder.Replay(p.partial[:completeBytes])
	if completeBytes > 0 {
		p.partial = slices.Delete(p.partial, 0, int(completeBytes))
	}
	return len(data), err
}

// refill copies text from the tweets table into the blanked tweets.
func (r *restorer) refill(b *engine.Rebuilder) error {
	return r.conn.ScanTweetText(r.ctx, func(id uint64, text []byte, postedDigest uint64) error {
		r.recordZeroText(id, text)
		return b.ModifyState(func(s *state.State) { s.Tweets.RestoreText(id, text, postedDigest) })
	})
}

func isAllZero(text []byte) bool { return len(text) > 0 && len(bytes.TrimLeft(text, "\x00")) == 0 }

func (r *restorer) recordZeroText(id uint64, text []byte) {
	if isAllZero(text) {
		r.zeroTextIDs[id] = true
	}
}

// checkText returns errNoText if a tweet is still blank, as when a replica lacks its
// row.
func (r *restorer) checkText(view *store.View, restored *snapshot.Snapshot) error {
	var aligned []byte
	err := view.ScanTable(byte(rows.Tweets), func(key, value []byte) error {
		aligned = append(aligned[:0], value...)
		if id, t := tweets.DecodeRow(key[1:], aligned); isAllZero(t.Text) && !r.zeroTextIDs[id] && !restored.State().Tweets.IsDeleted(id) {
			return fmt.Errorf("restore tweet %d: %w", id, errNoText)
		}
		return nil
	})
	return errors.Join(err, restored.Err())
}
