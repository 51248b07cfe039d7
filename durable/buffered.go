package durable

import (
	"bufio"
	"errors"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// tableBufferBytes replaces Pebble's 4 KiB, at which a third of the cost of
// writing an sstable is system calls.
const tableBufferBytes = 128 << 10

// bufferedFS buffers writes to sstables. This is safe because Pebble reads an sstable
// only after syncing and closing it.
type bufferedFS struct{ vfs.FS }

func (b bufferedFS) Unwrap() vfs.FS { return b.FS }

func (b bufferedFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := b.FS.Create(name, category)
	if err != nil || !strings.HasSuffix(name, ".sst") {
		return file, err
	}
	return newBufferedFile(file), nil
}

func newBufferedFile(file vfs.File) vfs.File {
	return bufferedFile{file, bufio.NewWriterSize(file, tableBufferBytes)}
}

type bufferedFile struct {
	vfs.File
	buffer *bufio.Writer
}

func (f bufferedFile) Write(p []byte) (int, error) { return f.buffer.Write(p) }
func (f bufferedFile) Sync() error                 { return errors.Join(f.buffer.Flush(), f.File.Sync()) }
func (f bufferedFile) SyncData() error             { return errors.Join(f.buffer.Flush(), f.File.SyncData()) }
func (f bufferedFile) Close() error                { return errors.Join(f.buffer.Flush(), f.File.Close()) }

func (f bufferedFile) SyncTo(length int64) (fullSync bool, err error) {
	if err := f.buffer.Flush(); err != nil {
		return false, err
	}
	return f.File.SyncTo(length)
}
