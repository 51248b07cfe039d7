package durable

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A directory can be incomplete in two ways. After an interrupted restore from the
// archive, a daemon must open it and restart the restore. After an interrupted restore
// from a backup there is no source to restart from, so every version must reject it.

const fillingFile = "FILLING"

// ErrIncompleteRestore means that MarkIncomplete was called and Commit was not.
var ErrIncompleteRestore = errors.New("a restore into it did not finish: empty the directory and restore again")

// Populate calls fill to populate a fresh directory's databases, then commits it. The file
// FILLING exists until then, and remains after a crash.
func (f *Directory) Populate(fill func() error) error {
	marker, err := f.FS.Create(f.Path(fillingFile), vfs.WriteCategoryUnspecified)
	if err == nil {
		err = errors.Join(marker.Close(), f.syncDir(f.dir))
	}
	if err != nil {
		return fmt.Errorf("create %s: %w", f.Path(fillingFile), err)
	}
	if err := fill(); err != nil {
		return err
	}
	if err := f.Commit(); err != nil {
		return err
	}
	return f.FS.Remove(f.Path(fillingFile))
}

// IsPartiallyRestored reports whether the databases hold data from an interrupted restore from
// the archive.
func (f *Directory) IsPartiallyRestored() bool {
	_, err := f.FS.Stat(f.Path(fillingFile))
	return f.IsFresh && !errors.Is(err, fs.ErrNotExist)
}

// Uncommit removes the format file. Call it inside a restore that replaces the
// directory's data.
func (f *Directory) Uncommit() error {
	if f.IsFresh {
		return nil
	}
	if err := f.FS.Remove(f.Path(formatFile)); err != nil {
		return err
	}
	f.IsFresh = true
	return f.syncDir(f.dir)
}

// MarkIncomplete makes Open reject a fresh directory until Commit. A daemon would
// otherwise serve partially restored data.
func (f *Directory) MarkIncomplete() error { return f.writeFormat(format{IsIncomplete: true}) }
