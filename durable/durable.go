// Package durable manages the data directory: its lock, its format version, its disk
// space, and the filesystem wrappers that handle disk faults for Pebble. The journal
// subpackage stores the log of recent writes, and store the state as of the last
// checkpoint.
package durable

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/go-json-experiment/json"
)

// FormatVersion covers the directory's layout, the records and the rows. Those of
// version 1 are a subset of version 2's, so an upgrade converts no data.
const FormatVersion = 2

// NodePrefix is the prefix of a cluster node's Instance. A node's directory has no
// log.
const NodePrefix = "cluster-"

const (
	lockFile   = "LOCK"
	formatFile = "FORMAT"
	tempSuffix = ".tmp"
)

// ErrNewerFormat means that the data's format version is above FormatVersion.
var ErrNewerFormat = errors.New("written in a newer format")

// ErrTrimmed means that the requested position is before the start of the log.
var ErrTrimmed = errors.New("the log has been trimmed")

// A Directory is a data directory that this process has locked.
type Directory struct {
	FS    vfs.FS
	Log   *slog.Logger
	Space *Space
	// Instance is a random identifier of this directory's data.
	Instance string
	// IsFresh is true until Commit has written the format file.
	IsFresh bool
	// ReadOnly is true if Inspect opened the directory.
	ReadOnly bool

	dir     string
	version int // in the format file; 0 if there is none
	lock    io.Closer
	halter  Halter
}

type format struct {
	Version      int    `json:"version"`
	Instance     string `json:"instance"`
	IsIncomplete bool   `json:"withheld,omitzero"`
}

// Open locks dir, creating it if necessary, and checks its format version.
func Open(filesystem vfs.FS, dir string, log *slog.Logger) (*Directory, error) {
	f := &Directory{FS: filesystem, Log: log, dir: dir, halter: findHalter(filesystem)}
	onDisk := vfs.Root(filesystem) == vfs.Default
	if onDisk {
		f.FS = privateFS{filesystem}
	}
	if err := f.createDirectory(dir); err != nil {
		return nil, fmt.Errorf("create data directory %s: %w", dir, err)
	}
	var err error
	if f.lock, err = f.FS.Lock(f.Path(lockFile)); err != nil {
		if errors.As(err, new(*fs.PathError)) { // the lock file could not be opened
			return nil, fmt.Errorf("lock data directory %s: %w", dir, err)
		}
		return nil, fmt.Errorf("data directory %s is in use by another tlcache: %w", dir, err)
	}
	if err := f.readFormat(); err != nil {
		return nil, errors.Join(fmt.Errorf("data directory %s: %w", dir, err), f.Close())
	}
	if onDisk {
		if err := makePrivate(dir); err != nil {
			log.Warn("cannot restrict the data directory to its owner", "error", err)
		}
	}
	f.Space = newSpace(f)
	return f, nil
}

// Path returns the path of the entry name in the directory.
func (f *Directory) Path(name string) string { return f.FS.PathJoin(f.dir, name) }

// Close releases the directory's lock.
func (f *Directory) Close() error {
	if f.Space != nil {
		f.Space.ballast.restoreOnClose(f.Space.readUsage())
	}
	return f.lock.Close()
}

// Commit durably writes the format file of a fresh directory, once its databases
// exist, or raises an older directory's version to FormatVersion. It must precede
// any write that an older version cannot read.
func (f *Directory) Commit() error {
	if f.ReadOnly || !f.IsFresh && f.version == FormatVersion {
		return nil
	}
	err := f.Space.retryWithBallast(func() error { return f.writeFormat(format{Version: FormatVersion, Instance: f.Instance}) })
	if err == nil {
		f.IsFresh, f.version = false, FormatVersion
	}
	return err
}

// writeFileAtomically replaces the file name with content, durably and atomically.
func (f *Directory) writeFileAtomically(name string, content []byte) error {
	temp := f.Path(name + tempSuffix)
	file, err := f.FS.Create(temp, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return fmt.Errorf("write %s: %w", temp, err)
	}
	if err := f.FS.Rename(temp, f.Path(name)); err != nil {
		return err
	}
	return f.syncDir(f.dir)
}

func (f *Directory) writeFormat(content format) error {
	line, err := json.Marshal(content)
	if err != nil {
		return err
	}
	return f.writeFileAtomically(formatFile, append(line, '\n'))
}

func (f *Directory) readFormat() error {
	file, err := f.FS.Open(f.Path(formatFile))
	if errors.Is(err, fs.ErrNotExist) {
		f.IsFresh, f.Instance = true, fmt.Sprintf("%016x", rand.Uint64())
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	var found format
	if err := json.UnmarshalRead(file, &found); err != nil {
		return fmt.Errorf("%s is damaged: %w", formatFile, err)
	}
	switch {
	case found.IsIncomplete:
		return ErrIncompleteRestore
	case found.Version > FormatVersion:
		return fmt.Errorf("%w (%s has version %d; this tlcache reads up to %d): upgrade tlcache",
			ErrNewerFormat, formatFile, found.Version, FormatVersion)
	case found.Version < 1 || found.Instance == "":
		return fmt.Errorf("%s is damaged: version or instance is missing", formatFile)
	}
	f.Instance, f.version = found.Instance, found.Version
	return nil
}

// createDirectory creates dir and its parents durably.
func (f *Directory) createDirectory(dir string) error {
	var missing []string
	for path := dir; !slices.Contains(missing, path); path = f.FS.PathDir(path) {
		if _, err := f.FS.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		missing = append(missing, path)
	}
	err := f.FS.MkdirAll(dir, dirMode)
	for _, path := range missing {
		if err == nil {
			err = f.syncDir(f.FS.PathDir(path))
		}
	}
	return err
}

func (f *Directory) syncDir(path string) error {
	dir, err := f.FS.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
