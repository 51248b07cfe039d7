package offline

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tlcache/durable"
	"tlcache/durable/backup"
	"tlcache/durable/journal"
	"tlcache/durable/store"
	"tlcache/internal/state/snapshot"
)

// Restore creates a data directory with a new instance id in dir from a backup, and
// returns the backup's timeline cap. dir must be missing or empty. If the restore
// fails or is interrupted, daemons reject dir until it is emptied.
func Restore(ctx context.Context, filesystem vfs.FS, dir string, from *backup.Reader, log *slog.Logger) (timelineCap int, err error) {
	names, err := filesystem.List(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	if names = slices.DeleteFunc(names, func(name string) bool { return name == durable.LostAndFound }); len(names) > 0 {
		return 0, fmt.Errorf("%s is not empty (it has %s), and a restore does not overwrite files", dir, slices.Min(names))
	}
	directory, err := durable.Open(filesystem, dir, log)
	if err != nil {
		return 0, err
	}
	defer directory.Close()
	if !directory.IsFresh {
		return 0, fmt.Errorf("%s was initialized as a data directory by another process", dir)
	}
	if err := directory.MarkIncomplete(); err != nil {
		return 0, err
	}
	err = withStore(directory, func(rows *store.Store) (err error) {
		if err = from.Load(ctx, rows); err == nil {
			timelineCap, err = readTimelineCap(rows)
		}
		return err
	})
	if err == nil {
		err = withLog(directory, func(*journal.Journal) error { return nil }) // creates an empty log
	}
	if err != nil {
		return 0, fmt.Errorf("%w; no server will open %s until you empty it", err, dir)
	}
	return timelineCap, directory.Commit()
}

func readTimelineCap(rows *store.Store) (int, error) {
	view, err := rows.View()
	if err != nil {
		return 0, err
	}
	defer view.Close()
	saved := snapshot.Open(view)
	defer saved.Close()
	limit := saved.State().Feed.Cache.Limit()
	return limit, saved.Err()
}
