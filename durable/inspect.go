package durable

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Errors that prevent inspection and do not indicate corruption.
var (
	ErrNotDataDirectory = errors.New("not a tlcache data directory: it has no " + formatFile + " file")
	ErrInUse            = errors.New("in use by a running tlcache: stop it, or take a backup and verify that")
)

// Inspect opens dir without modifying it. Its databases open read-only, and verify
// every checksum when opened.
func Inspect(filesystem vfs.FS, dir string, log *slog.Logger) (*Directory, error) {
	f := &Directory{FS: unlockedFS{filesystem}, Log: log, ReadOnly: true, dir: dir, lock: noLock{}, halter: findHalter(filesystem)}
	if _, err := filesystem.Stat(f.Path(lockFile)); err == nil {
		switch lock, err := filesystem.Lock(f.Path(lockFile)); {
		case err == nil:
			f.lock = lock
		case errors.Is(err, syscall.EROFS): // no daemon can run on a read-only filesystem
		case errors.As(err, new(*fs.PathError)):
			return nil, err
		default:
			return nil, ErrInUse
		}
	}
	err := f.readFormat()
	if f.IsFresh {
		err = ErrNotDataDirectory
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	f.Space = newSpace(f)
	return f, nil
}

// unlockedFS prevents Pebble from creating lock files. The directory's lock covers its
// databases.
type unlockedFS struct{ vfs.FS }

func (u unlockedFS) Unwrap() vfs.FS               { return u.FS }
func (unlockedFS) Lock(string) (io.Closer, error) { return noLock{}, nil }

type noLock struct{}

func (noLock) Close() error { return nil }

// checkTables verifies every block of a database's sstables, including blocks with no
// live rows.
func (f *Directory) checkTables(database string, db *pebble.DB, opts *pebble.Options) error {
	levels, err := db.SSTables()
	for _, tables := range levels {
		for _, table := range tables {
			path := f.FS.PathJoin(f.Path(database), table.BackingSSTNum.String()+".sst")
			if checkErr := f.checkTable(path, opts); checkErr != nil {
				err = errors.Join(err, fmt.Errorf("%s is damaged: %w", path, checkErr))
			}
		}
	}
	return err
}

func (f *Directory) checkTable(path string, opts *pebble.Options) error {
	file, err := f.FS.Open(path)
	if err != nil {
		return err
	}
	readable, err := sstable.NewSimpleReadable(file)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	table, err := sstable.NewReader(context.Background(), readable, opts.MakeReaderOptions())
	if err != nil {
		return errors.Join(err, readable.Close())
	}
	return errors.Join(table.ValidateBlockChecksums(), table.Close())
}
