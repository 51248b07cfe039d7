package test

import (
	"io/fs"
	"math"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A smallDisk is a disk of limited size, on which a simulated other program can use space.
type smallDisk struct {
	*vfs.MemFS
	size int64

	mu           sync.Mutex
	foreignBytes int64
	isAlwaysFull bool // the other program takes all space that is freed

	failedWrites atomic.Int64 // writes that got ENOSPC
	haltCount    atomic.Int64
}

func (d *smallDisk) getSize(path string) (total int64) {
	info, err := d.Stat(path)
	if err != nil {
		return 0 // the file has just been removed
	} else if !info.IsDir() {
		return info.Size()
	}
	names, _ := d.List(path)
	for _, name := range names {
		total += d.getSize(d.PathJoin(path, name))
	}
	return total
}

func (d *smallDisk) getFreeBytesLocked() int64 {
	if d.isAlwaysFull {
		return 0
	}
	return max(d.size-d.foreignBytes-d.getSize("/"), 0)
}

// setFreeBytes makes the other program use all space except bytes. A negative value sets
// isAlwaysFull.
func (d *smallDisk) setFreeBytes(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.foreignBytes, d.isAlwaysFull = max(d.size-d.getSize("/")-bytes, 0), bytes < 0
}

func (d *smallDisk) releaseForeignBytes() { d.setFreeBytes(math.MaxInt64 / 2) }

func (d *smallDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return vfs.DiskUsage{AvailBytes: uint64(d.getFreeBytesLocked()), TotalBytes: uint64(d.size)}, nil
}

// Link renames the file, so that its bytes count once. A checkpoint removes the old name after
// linking.
func (d *smallDisk) Link(old, name string) error { return d.Rename(old, name) }

func (d *smallDisk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := d.MemFS.Create(name, category)
	return &smallFile{File: file, disk: d, name: name}, err
}

func (d *smallDisk) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	reused := d.getSize(old)
	file, err := d.MemFS.ReuseForWrite(old, name, category)
	return &smallFile{file, d, name, reused}, err
}

// Halt implements durable.Halter, and frees space so that the daemon can close.
func (d *smallDisk) Halt() {
	d.haltCount.Add(1)
	d.releaseForeignBytes()
}

type smallFile struct {
	vfs.File
	disk          *smallDisk
	name          string
	reusableBytes int64 // bytes that can be overwritten
}

func (f *smallFile) Write(p []byte) (int, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	n, err := f.File.Write(p[:min(int64(len(p)), f.reusableBytes+f.disk.getFreeBytesLocked())])
	if f.reusableBytes = max(f.reusableBytes-int64(n), 0); err == nil && n < len(p) {
		f.disk.failedWrites.Add(1)
		err = &fs.PathError{Op: "write", Path: f.name, Err: syscall.ENOSPC}
	}
	return n, err
}
