package durable

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"tlcache/internal/util/sleep"
)

// purgeFile holds the deadline of the next automatic purge, as one RFC 3339 line.
const purgeFile = "PURGE"

// ReadPurgeDeadline returns the time last given to WritePurgeDeadline. If the
// file is missing or unreadable it returns the zero time, so a purge is due.
func (f *Directory) ReadPurgeDeadline() time.Time {
	file, err := f.FS.Open(f.Path(purgeFile))
	if err != nil {
		return time.Time{}
	}
	defer file.Close()
	line, _ := io.ReadAll(io.LimitReader(file, 64))                        // a partial line does not parse
	deadline, _ := time.Parse(time.RFC3339, string(bytes.TrimSpace(line))) // zero on error
	return deadline
}

// WritePurgeDeadline durably stores the deadline of the next automatic purge.
func (f *Directory) WritePurgeDeadline(deadline time.Time) error {
	return f.writeFileAtomically(purgeFile, []byte(deadline.UTC().Format(time.RFC3339)+"\n"))
}

// ListTables returns the live sstables of all levels.
func (db *DB) ListTables(opts ...pebble.SSTablesOption) ([]pebble.SSTableInfo, error) {
	levels, err := db.SSTables(opts...)
	return slices.Concat(levels...), err
}

// FlushMemtables is pebble.DB.Flush, but stops waiting when ctx ends.
func (db *DB) FlushMemtables(ctx context.Context) error {
	flushed, err := db.AsyncFlush()
	if err != nil {
		return err
	}
	select {
	case <-flushed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// CompactRange compacts the keys from start to end, inclusive. It returns
// ErrDiskFull if outputBytes do not fit above the disk reserve.
func (db *DB) CompactRange(ctx context.Context, start, end []byte, outputBytes int64) error {
	space := db.directory.Space
	if err := space.CheckHeadroom(outputBytes); err != nil {
		return err
	}
	err := db.Compact(ctx, start, end, false)
	if isNoSpaceError(err) {
		// Pebble does not retry a manual compaction, so the reserve must not include it.
		space.compactionBytes.Store(0)
		return fmt.Errorf("%w: %w", ErrDiskFull, err)
	}
	return err
}

// ReplaceWALs deletes every existing WAL file, including those that Pebble keeps
// for recycling. A recycled file retains old records beyond its write offset.
// Calls must not overlap.
func (db *DB) ReplaceWALs(ctx context.Context) error {
	db.isRecyclingDisabled.Store(true)
	defer db.isRecyclingDisabled.Store(false)
	// This flush waits for any WAL rotation that began with recycling enabled.
	if err := db.FlushMemtables(ctx); err != nil {
		return err
	}
	old, err := db.listFiles(".log")
	for err == nil {
		// Each flush rotates the WAL, which consumes the oldest recyclable file.
		if err = db.FlushMemtables(ctx); err != nil {
			break
		}
		var present []uint64
		if present, err = db.listFiles(".log"); err != nil {
			break
		}
		if old = intersectNumbers(old, present); len(old) == 0 {
			return db.directory.syncDir(db.path)
		}
		err = ctx.Err()
	}
	return err
}

// WaitForObsoleteTables returns once the sstables that are obsolete at the call
// are deleted. Pebble deletes one in the background when no iterator uses it.
func (db *DB) WaitForObsoleteTables(ctx context.Context) error {
	// A cancelled compaction can create an output after the first listing. It
	// references its inputs until it ends, so the second listing has that output.
	for range 2 {
		pending, err := db.listObsoleteTables()
		for err == nil && len(pending) > 0 {
			var obsolete []uint64
			if err = sleep.For(ctx, retryInterval); err == nil {
				obsolete, err = db.listObsoleteTables()
			}
			pending = intersectNumbers(pending, obsolete)
		}
		if err != nil {
			return err
		}
	}
	return db.directory.syncDir(db.path)
}

// listObsoleteTables returns the sorted numbers of the sstable files that are not
// live, which include the outputs of running compactions.
func (db *DB) listObsoleteTables() ([]uint64, error) {
	numbers, err := db.listFiles(".sst")
	if err != nil {
		return nil, err
	}
	tables, err := db.ListTables()
	isLive := make(map[uint64]bool, len(tables))
	for _, table := range tables {
		isLive[uint64(table.BackingSSTNum)] = true
	}
	return slices.DeleteFunc(numbers, func(number uint64) bool { return isLive[number] }), err
}

// listFiles returns the sorted numbers of the database's files that end in suffix.
func (db *DB) listFiles(suffix string) (numbers []uint64, err error) {
	names, err := db.directory.FS.List(db.path)
	for _, name := range names {
		digits, hasSuffix := strings.CutSuffix(name, suffix)
		if number, err := strconv.ParseUint(digits, 10, 64); hasSuffix && err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

// intersectNumbers removes from numbers those that sorted lacks.
func intersectNumbers(numbers, sorted []uint64) []uint64 {
	return slices.DeleteFunc(numbers, func(number uint64) bool {
		_, found := slices.BinarySearch(sorted, number)
		return !found
	})
}

// recyclingFS replaces a WAL file instead of recycling it while isDisabled is set.
type recyclingFS struct {
	vfs.FS
	directory  *Directory
	isDisabled *atomic.Bool
}

func (r recyclingFS) Unwrap() vfs.FS { return r.FS }

func (r recyclingFS) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if !r.isDisabled.Load() {
		return r.FS.ReuseForWrite(old, name, category)
	}
	r.directory.runOrHalt(func() error { return r.RemoveAll(old) })
	return r.Create(name, category)
}
