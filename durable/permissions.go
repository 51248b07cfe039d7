package durable

import (
	"cmp"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	fileMode fs.FileMode = 0o600
	dirMode  fs.FileMode = 0o700
)

// LostAndFound is the only entry of a newly created filesystem.
const LostAndFound = "lost+found"

// ownNames are the entries that tlcache creates in a data directory, without suffixes.
var ownNames = []string{lockFile, formatFile, ballastFile, fillingFile, purgeFile, "log", "state", "staging", "nats"}

// privateFS restricts new files to their owner; Pebble relies on the umask. The parent
// directory's mode protects a file until its own mode is set.
type privateFS struct{ vfs.FS }

func (p privateFS) Unwrap() vfs.FS { return p.FS }

func (p privateFS) MkdirAll(dir string, _ fs.FileMode) error { return p.FS.MkdirAll(dir, dirMode) }

func (p privateFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	defer restrictFile(name)
	return p.FS.Create(name, category)
}

func (p privateFS) Lock(name string) (io.Closer, error) {
	defer restrictFile(name)
	return p.FS.Lock(name)
}

// restrictFile ignores errors: makePrivate reports a filesystem that does not support
// modes.
func restrictFile(name string) { _ = os.Chmod(name, fileMode) }

// makePrivate restricts tlcache's existing entries in dir to their owner. It does not
// change other entries, nor dir itself if it has any, because dir may be /tmp.
func makePrivate(dir string) error {
	entries, err := os.ReadDir(dir)
	shared := err != nil
	for _, entry := range entries {
		name := entry.Name()
		if slices.Contains(ownNames, strings.TrimSuffix(strings.TrimSuffix(name, tempSuffix), markerSuffix)) {
			err = cmp.Or(err, filepath.WalkDir(filepath.Join(dir, name), setMode))
		} else if name != LostAndFound {
			shared = true
		}
	}
	if !shared {
		err = cmp.Or(err, os.Chmod(dir, dirMode))
	}
	return err
}

func setMode(path string, entry fs.DirEntry, err error) error {
	switch {
	case err != nil:
		return err
	case entry.IsDir():
		return os.Chmod(path, dirMode)
	case entry.Type().IsRegular():
		return os.Chmod(path, fileMode)
	}
	return nil
}
