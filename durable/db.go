package durable

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"syscall"

	detailed "github.com/cockroachdb/errors"
	"github.com/cockroachdb/pebble/v2"

	"tlcache/internal/util/process"
)

// maxManifestBytes replaces Pebble's default of 128 MiB, because startup reads the
// whole MANIFEST.
const maxManifestBytes = 1 << 20

// A DB is one Pebble database in a data directory.
type DB struct {
	*pebble.DB
	*syncMarker
	path                string
	isRecyclingDisabled *atomic.Bool // see ReplaceWALs
}

// OpenPebble opens the database in the subdirectory name. In a committed directory the
// database must exist and contain all synced data, or it would serve wrong results. A
// database that fails this check is not modified.
func (f *Directory) OpenPebble(name string, opts *pebble.Options) (*DB, error) {
	marker, err := openSyncMarker(f, name)
	if err != nil {
		return nil, err
	}
	isRecyclingDisabled := new(atomic.Bool)
	opts.FS = recyclingFS{bufferedFS{markedFS{guardedFS{f.FS, f}, marker}}, f, isRecyclingDisabled}
	opts.FormatMajorVersion = pebble.FormatTableFormatV6
	opts.Logger = pebbleLogger{f, f.Log.With("part", name)}
	opts.ErrorIfNotExists, opts.ReadOnly = !f.IsFresh, f.ReadOnly
	opts.MaxManifestFileSize = maxManifestBytes
	opts.MaxOpenFiles = min(process.MaxDescriptors()/8, 1000)
	opts.EventListener = &pebble.EventListener{
		// Reads return corruption errors to their callers, which stop the daemon cleanly.
		DataCorruption: func(info pebble.DataCorruptionInfo) {
			f.Log.Error("damaged file", "path", info.Path, "error", info.Details)
		},
		BackgroundError: f.handleBackgroundError,
		CompactionBegin: func(pebble.CompactionInfo) { f.Space.compactedBytes.Store(0) },
	}
	opts.EnsureDefaults()
	db, err := pebble.Open(f.Path(name), opts)
	if err != nil {
		if details := detailed.FlattenDetails(err); details != "" { // the details name a corrupt WAL
			err = fmt.Errorf("%w (%s)", err, details)
		}
		return nil, errors.Join(fmt.Errorf("open %s: %w", f.Path(name), err), marker.closeWithoutWrite())
	}
	if f.ReadOnly {
		if err := f.checkTables(name, db, opts); err != nil {
			return nil, errors.Join(err, db.Close())
		}
	}
	return &DB{db, marker, f.Path(name), isRecyclingDisabled}, nil
}

// Close closes the database.
func (db *DB) Close() error { return cmp.Or(db.DB.Close(), db.close()) }

// handleBackgroundError halts on errors that Pebble would otherwise retry in a busy
// loop, blocking checkpoints and then writers.
func (f *Directory) handleBackgroundError(err error) {
	switch {
	case isNoSpaceError(err): // Pebble retries the compaction
	case f.ReadOnly: // checkTables reports the same error with its path
	case pebble.IsCorruptionError(err), errors.As(err, new(syscall.Errno)):
		f.halt(err)
	default:
		f.Log.Error("background work failed", "error", err)
	}
}

type pebbleLogger struct {
	directory *Directory
	log       *slog.Logger
}

func (l pebbleLogger) Infof(format string, args ...any)  { l.log.Debug(fmt.Sprintf(format, args...)) }
func (l pebbleLogger) Errorf(format string, args ...any) { l.log.Error(fmt.Sprintf(format, args...)) }

// Fatalf must not return: Pebble would report a failed commit as a success. guardedFS
// handles failed writes, so only Pebble's invariant violations reach it.
func (l pebbleLogger) Fatalf(format string, args ...any) {
	err := fmt.Errorf(format, args...)
	l.directory.halt(err)
	panic(err)
}
