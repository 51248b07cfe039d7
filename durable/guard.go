package durable

import (
	"errors"
	"os"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A Halter terminates the process after a storage failure. If the filesystem given to
// Open implements it, it replaces os.Exit. If Halt returns, the failed operation is
// retried.
type Halter interface{ Halt() }

type processHalter struct{}

func (processHalter) Halt() { os.Exit(1) }

func findHalter(filesystem vfs.FS) Halter {
	if halter, ok := filesystem.(Halter); ok {
		return halter
	}
	return processHalter{}
}

// halt exits without cleanup. The next startup recovers as after a crash.
func (f *Directory) halt(cause error) {
	f.Log.Error("stopping after a storage failure", "error", cause)
	f.halter.Halt()
}

// runOrHalt runs op and halts if it fails. A sync must not be retried: after a failure
// the kernel may have dropped the data, and a retry would report success.
func (f *Directory) runOrHalt(op func() error) {
	for err := op(); err != nil; err = op() {
		f.halt(err)
	}
}

// writeOrHalt is runOrHalt for an op that may wait for free disk space.
func (f *Directory) writeOrHalt(op func() error) {
	f.runOrHalt(func() error { return f.Space.retryWithBallast(op) })
}

// guardedFS hides write errors from Pebble, which would panic, exit or retry forever,
// depending on the file. On a full disk a write waits for free space, and any other
// error halts. Only a compaction's writes return errors.
type guardedFS struct {
	vfs.FS
	directory *Directory
}

func (g guardedFS) Unwrap() vfs.FS { return g.FS }

func (g guardedFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if category == "pebble-compaction" {
		return g.directory.Space.createForCompaction(name, category)
	}
	return g.openGuarded(func() (vfs.File, error) { return g.FS.Create(name, category) }), nil
}

func (g guardedFS) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return g.openGuarded(func() (vfs.File, error) { return g.FS.ReuseForWrite(old, name, category) }), nil
}

// Rename and List never fail, because pebble.Open calls them after starting
// compactions, and panics on an error at that point.
func (g guardedFS) Rename(old, name string) error {
	g.directory.writeOrHalt(func() error { return g.FS.Rename(old, name) })
	return nil
}

func (g guardedFS) List(dir string) (names []string, err error) {
	g.directory.runOrHalt(func() error {
		if names, err = g.FS.List(dir); errors.Is(err, os.ErrNotExist) {
			return nil
		}
		return err
	})
	return names, err
}

func (g guardedFS) OpenDir(name string) (vfs.File, error) {
	dir, err := g.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return guardedFile{dir, g.directory}, nil
}

// GetDiskUsage maps every error to vfs.ErrUnsupported, the only one that Pebble
// ignores.
func (g guardedFS) GetDiskUsage(path string) (vfs.DiskUsage, error) {
	usage, err := g.FS.GetDiskUsage(path)
	if err != nil {
		err = vfs.ErrUnsupported
	}
	return usage, err
}

func (g guardedFS) openGuarded(open func() (vfs.File, error)) vfs.File {
	file := guardedFile{directory: g.directory}
	g.directory.writeOrHalt(func() (err error) {
		file.File, err = open()
		return err
	})
	return file
}

type guardedFile struct {
	vfs.File
	directory *Directory
}

func (f guardedFile) Write(p []byte) (int, error) {
	rest := p
	f.directory.writeOrHalt(func() error { return writePartial(f.File, &rest) })
	return len(p), nil
}

func (f guardedFile) Sync() error     { f.directory.runOrHalt(f.File.Sync); return nil }
func (f guardedFile) SyncData() error { f.directory.runOrHalt(f.File.SyncData); return nil }

func (f guardedFile) SyncTo(length int64) (fullSync bool, _ error) {
	f.directory.runOrHalt(func() (err error) {
		fullSync, err = f.File.SyncTo(length)
		return err
	})
	return fullSync, nil
}

// Stat is guarded because Pebble calls it when recycling a WAL.
func (f guardedFile) Stat() (info vfs.FileInfo, _ error) {
	f.directory.runOrHalt(func() (err error) {
		info, err = f.File.Stat()
		return err
	})
	return info, nil
}

// Close halts on error, because a network filesystem may report a failed write here.
func (f guardedFile) Close() error {
	if err := f.File.Close(); err != nil {
		f.directory.halt(err)
	}
	return nil
}

// Preallocate fails on a nearly full disk, so that one file cannot reserve the
// remaining space.
func (f guardedFile) Preallocate(offset, length int64) error {
	if f.directory.Space.IsFull() {
		return syscall.ENOSPC // Pebble ignores this error
	}
	return f.File.Preallocate(offset, length)
}

// writePartial writes *rest to file, and leaves the unwritten bytes in *rest.
func writePartial(file vfs.File, rest *[]byte) error {
	n, err := file.Write(*rest)
	*rest = (*rest)[n:]
	return err
}
