package archiver

import (
	"context"
	"errors"

	"tlcache/durable/archive"
	"tlcache/durable/store"
	"tlcache/internal/state/record"
	"tlcache/internal/state/snapshot"
	"tlcache/internal/state/tweets"
)

// upload replaces the contents of the keyspace with the engine's current state.
// The keyspace is restorable after every request:
//
//  1. Write a backup that includes tweet text to the upload stream. A restore
//     still reads the old base, the old log and the tweets table.
//  2. Commit that backup in the head. A restore reads only the upload stream.
//  3. Rewrite the plain tables, and write a blanked base.
//  4. Switch the head to the blanked base, and delete the upload stream.
//
// After a failure the next writer starts again at step 1. The caller holds w.tablesMu.
func (w *writer) upload(ctx context.Context) (err error) {
	view, err := w.engine.Snapshot()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, view.Close()) }()
	position := view.Position
	if position == 0 {
		return nil // nothing has ever been written
	}
	w.Log.Info("uploading all data to the archive", "position", position)
	w.archiver.archived.Store(min(w.archiver.Archived(), position-1)) // the backlog is not 0 until the end

	isFirst := w.Head().Settled == 0
	if err := w.commitUpload(ctx, view); err != nil {
		return err
	}
	if err := w.replaceTables(ctx, view, isFirst); err != nil {
		return err
	}
	blanked, err := w.writeBlankedBase(ctx, view)
	if err != nil {
		return err
	}
	if err := w.UpdateHead(ctx, func(h *archive.Head) { h.Uploading, h.Settled, h.Base = false, position, blanked }); err != nil {
		return err
	}
	if err := errors.Join(w.DropUploads(ctx), w.DropPending(ctx)); err != nil {
		return err
	}
	w.Log.Info("uploaded all data to the archive", "position", position)
	return w.finishBase(ctx)
}

// commitUpload performs steps 1 and 2 of upload.
func (w *writer) commitUpload(ctx context.Context, view *store.View) error {
	begin := func(h *archive.Head) {
		h.Uploading, h.Committed, h.TailStart, h.TailCRC = true, view.Position, view.Position, 0
	}
	// An empty archive has nothing to preserve. Make it unrestorable, so that an
	// empty data directory cannot restore nothing and take over the keyspace.
	if w.Head().Committed == 0 {
		if err := w.UpdateHead(ctx, begin); err != nil {
			return err
		}
	}
	if err := w.DropUploads(ctx); err != nil {
		return err
	}
	full, err := w.WriteUpload(ctx, view)
	if err != nil {
		return err
	}
	return w.UpdateHead(ctx, func(h *archive.Head) { begin(h); h.Base = full })
}

// replaceTables makes the plain tables match view. It writes the new rows before
// it deletes the older ones, so a reader does not miss a row that both versions
// have. In a first upload it deletes first, which avoids a tombstone per partition.
func (w *writer) replaceTables(ctx context.Context, view *store.View, isFirst bool) error {
	if !isFirst {
		if err := w.fillTables(ctx, view); err != nil {
			return err
		}
	}
	truncated, err := w.DeleteRows(ctx, view.Position-1)
	if err == nil && (isFirst || truncated) {
		err = w.fillTables(ctx, view)
	}
	return err
}

// fillTables writes the rows of view to the plain tables.
func (w *writer) fillTables(ctx context.Context, view *store.View) error {
	walked, stored := snapshot.Open(view), snapshot.Open(view)
	defer walked.Close()
	defer stored.Close()
	p := w.newProjection(ctx, view.Position)
	err := walked.Walk(ctx, 0, func(r *record.Record) error {
		switch {
		case r.Op == tweets.OpPost:
			if t, ok := stored.State().Tweets.Get(r.ID); ok {
				p.insertTweet(r, t.PostedDigest(), view.Position)
			}
		case r.Op == tweets.OpSetTweetStatus && stored.State().Tweets.IsDeleted(r.ID):
		case r.Op == tweets.OpSetUserStatus && tweets.Status(r.Count) == tweets.Deleted:
		default:
			if err := p.apply(r, view.Position); err != nil {
				return err
			}
		}
		return errors.Join(stored.Err(), p.batcher.Err())
	})
	return errors.Join(err, p.finish())
}
