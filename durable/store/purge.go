package store

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// maxCompactionBytes bounds the estimate of one compaction's output.
const maxCompactionBytes = 1 << 30

// Purge removes from the disk the values of the given tables that checkpoints
// before the call have deleted or replaced. It waits for older Views to close.
//
// The store takes no Pebble snapshots, so an sstable has one version of each key,
// and a stale value can exist only where two sstables overlap. Purge compacts
// those key ranges, about one sstable wide at a time, and no others.
func (s *Store) Purge(ctx context.Context, tables ...byte) error {
	for _, table := range tables {
		if err := s.purgeTable(ctx, table); err != nil {
			return fmt.Errorf("compact table %d: %w", table, err)
		}
	}
	return s.db.WaitForObsoleteTables(ctx)
}

func (s *Store) purgeTable(ctx context.Context, table byte) error {
	var lastKey []byte // at the start, so that later checkpoints cannot prolong the loop
	for cursor := []byte{table}; ctx.Err() == nil; {
		files, err := s.db.ListTables(pebble.WithKeyRangeFilter(cursor, []byte{table + 1}))
		if err != nil {
			return err
		}
		if lastKey == nil {
			lastKey = computeBounds(files).end
		}
		overlap, found := findOverlap(files, cursor)
		if !found || bytes.Compare(overlap.start, lastKey) > 0 {
			return nil
		}
		cursor = append(bytes.Clone(overlap.end), 0) // the next possible key
		if err := s.compactToBottom(ctx, keyRange{overlap.start, cursor}, estimateOutputBytes(files, overlap)); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// compactToBottom merges all versions of the keys in r. Pebble compacts only to
// the level below the deepest one in use at the call, and a concurrent automatic
// compaction can move a stale value further, so this repeats until that level is the last.
func (s *Store) compactToBottom(ctx context.Context, r keyRange, outputBytes int64) error {
	for {
		levels, err := s.db.SSTables(pebble.WithKeyRangeFilter(r.start, r.end))
		if err != nil {
			return err
		}
		deepest := len(levels) - 1
		for deepest >= 0 && len(levels[deepest]) == 0 {
			deepest--
		}
		if deepest < 0 {
			return nil
		}
		if err := s.db.CompactRange(ctx, r.start, r.end, outputBytes); err != nil || deepest >= len(levels)-2 {
			return err
		}
	}
}

// A keyRange includes both of its bounds.
type keyRange struct{ start, end []byte }

// findOverlap returns the first range at or after cursor in which two files
// overlap. It ends at the nearest upper bound of any file. No file may end
// before cursor. It sorts files.
func findOverlap(files []pebble.SSTableInfo, cursor []byte) (overlap keyRange, found bool) {
	slices.SortFunc(files, func(a, b pebble.SSTableInfo) int { return bytes.Compare(a.Smallest.UserKey, b.Smallest.UserKey) })
	for i := 1; i < len(files); i++ {
		if start := files[i].Smallest.UserKey; bytes.Compare(start, files[i-1].Largest.UserKey) <= 0 {
			overlap = keyRange{maxKey(start, cursor), files[i-1].Largest.UserKey}
			for _, file := range files[i:] {
				overlap.end = minKey(overlap.end, file.Largest.UserKey)
			}
			return overlap, true
		}
	}
	return keyRange{}, false
}

// estimateOutputBytes returns the size of the files that a compaction of r may
// rewrite: those in r, and those that overlap them.
func estimateOutputBytes(files []pebble.SSTableInfo, r keyRange) (total int64) {
	for _, file := range filterFiles(files, computeBounds(filterFiles(files, r))) {
		total += int64(file.Size)
	}
	return min(total, maxCompactionBytes)
}

func filterFiles(files []pebble.SSTableInfo, r keyRange) []pebble.SSTableInfo {
	return slices.DeleteFunc(slices.Clone(files), func(file pebble.SSTableInfo) bool {
		return bytes.Compare(file.Largest.UserKey, r.start) < 0 || bytes.Compare(file.Smallest.UserKey, r.end) > 0
	})
}

func computeBounds(files []pebble.SSTableInfo) keyRange {
	bounds := keyRange{keysEnd, positionKey}
	for _, file := range files {
		bounds = keyRange{minKey(bounds.start, file.Smallest.UserKey), maxKey(bounds.end, file.Largest.UserKey)}
	}
	return bounds
}

func minKey(keys ...[]byte) []byte { return slices.MinFunc(keys, bytes.Compare) }
func maxKey(keys ...[]byte) []byte { return slices.MaxFunc(keys, bytes.Compare) }

// IsNew reports whether the data directory was uncommitted when the store opened.
func (s *Store) IsNew() bool { return s.isNew }

// ReadPurgeDeadline returns the stored deadline of the next purge, or the zero time.
func (s *Store) ReadPurgeDeadline() time.Time { return s.directory.ReadPurgeDeadline() }

// WritePurgeDeadline durably stores the deadline of the next purge.
func (s *Store) WritePurgeDeadline(deadline time.Time) error {
	return s.directory.WritePurgeDeadline(deadline)
}

// CheckHeadroom returns durable.ErrDiskFull if the disk is below its reserve.
func (s *Store) CheckHeadroom() error { return s.directory.Space.CheckHeadroom(0) }

// Logger returns the data directory's logger.
func (s *Store) Logger() *slog.Logger { return s.directory.Log }
