package archiver

import (
	"context"
	"errors"

	"tlcache/durable/archive"
	"tlcache/durable/store"
	"tlcache/internal/state/tweets"
	"tlcache/internal/storage/rows"
	"tlcache/internal/util/sleep"
)

// baseCompression is the approximate ratio of row bytes to compressed base bytes.
const baseCompression = 4

// renewBases writes a new base whenever the stored log outgrows the current one, so that
// storage and restore time depend on the size of the data, not its age.
func (w *writer) renewBases(ctx context.Context) (err error) {
	for err == nil {
		if h := w.Head(); !h.Uploading && h.Settled-h.Base.Position > max(baseCompression*h.Base.Bytes, w.archiver.cfg.RebaseBytes) {
			err = w.rebase(ctx)
		} else {
			err = sleep.For(ctx, roundInterval)
		}
	}
	return err
}

func (w *writer) rebase(ctx context.Context) error {
	view, err := w.engine.Snapshot()
	if err != nil {
		return err
	}
	b, err := w.writeBlankedBase(ctx, view)
	err = errors.Join(err, view.Close())
	// A restore from b needs its text in the tweets table, so wait until b.Position is
	// settled.
	for err == nil && w.Head().Settled < b.Position {
		err = sleep.For(ctx, roundInterval)
	}
	if err != nil {
		return err
	}
	if err := w.UpdateHead(ctx, func(h *archive.Head) {
		if b.Position > h.Base.Position { // an upload may have stored a newer base
			h.Base = b
		}
	}); err != nil {
		return err
	}
	return w.finishBase(ctx)
}

// writeBlankedBase stores view as a base, with tweet text blanked.
func (w *writer) writeBlankedBase(ctx context.Context, view *store.View) (archive.Base, error) {
	var blanked []byte
	return w.WriteBase(ctx, view, func(key, value []byte) []byte {
		if key[0] != byte(rows.Tweets) {
			return value
		}
		blanked = append(blanked[:0], value...)
		tweets.RedactText(blanked)
		return blanked
	})
}

// finishBase deletes the data that the head's new base replaces, and counts that base.
func (w *writer) finishBase(ctx context.Context) error {
	err := w.DropBeforeBase(ctx)
	if err == nil {
		w.archiver.bases.Add(1)
	}
	return err
}
