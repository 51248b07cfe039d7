// Package store stores rows in Pebble as of one log position. It changes only by
// atomic checkpoints, and does not interpret the rows.
package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"

	"tlcache/durable"
)

// An Op is what a checkpoint does to a row.
type Op uint8

const (
	// Set replaces the row.
	Set Op = iota
	// Delete removes it.
	Delete
	// Merge combines the value with the stored one, through Config.Merger.
	Merge
)

// A Row is one change. The first byte of its key, from 1 to 254, is its table.
type Row struct {
	Op         Op
	Key, Value []byte
}

// A Checkpoint advances the store to a later position.
type Checkpoint struct {
	Position uint64
	// EraseFirst removes every earlier row.
	EraseFirst bool
	// Rows are in key order, with no duplicate keys.
	Rows iter.Seq[Row]
}

// Config configures a Store.
type Config struct {
	CacheBytes int64
	// CheckpointBytes is the approximate size of a checkpoint under load.
	CheckpointBytes int64
	Merger          *pebble.Merger
}

const (
	// A read consults each uncompacted checkpoint, but compacting several at once reduces
	// write amplification.
	compactAtCheckpoints = 6
	stallAtCheckpoints   = 24

	fileBytes = 8 << 20
)

var positionKey, keysEnd = []byte{0}, []byte{255}

// A Store is safe for concurrent use, with one Commit at a time.
type Store struct {
	directory *durable.Directory
	opts      *pebble.Options
	db        *durable.DB
	isNew     bool
}

// Open opens the store in a data directory.
func Open(directory *durable.Directory, cfg Config) (*Store, error) {
	opts := &pebble.Options{
		CacheSize:             cfg.CacheBytes,
		Merger:                cfg.Merger,
		MemTableSize:          256 << 10, // never written: checkpoints arrive as tables
		L0CompactionThreshold: compactAtCheckpoints,
		L0StopWritesThreshold: stallAtCheckpoints,
		LBaseMaxBytes:         cfg.CheckpointBytes * compactAtCheckpoints,
	}
	opts.TargetFileSizes[0] = fileBytes
	// No sstable spans two tables, so each table is compacted independently.
	opts.Experimental.SpanPolicyFunc = func(start []byte) (pebble.SpanPolicy, []byte, error) {
		if len(start) == 0 || start[0] == keysEnd[0] {
			return pebble.SpanPolicy{}, nil, nil
		}
		return pebble.SpanPolicy{}, []byte{start[0] + 1}, nil
	}
	opts.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	opts.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionFastest })
	db, err := directory.OpenPebble("state", opts)
	if err != nil {
		return nil, err
	}
	s := &Store{directory, opts, db, directory.IsFresh}
	if directory.ReadOnly {
		return s, nil
	}
	if err := s.clearStaging(); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

// Close closes the store.
func (s *Store) Close() error { return s.db.Close() }

// DiskBytes is the size of the store's files.
func (s *Store) DiskBytes() uint64 { return s.db.Metrics().DiskSpaceUsage() }

// CanFit reports whether the disk has free space for a checkpoint of checkpointBytes.
func (s *Store) CanFit(checkpointBytes int64) bool { return s.directory.Space.CanFit(checkpointBytes) }

// Position returns the log position that the rows reflect.
func (s *Store) Position() (position uint64, err error) {
	err = s.Get(positionKey, func(value []byte) { position = binary.BigEndian.Uint64(value) })
	return position, err
}

// Get calls found with the value of key, if it has one. The value is valid
// only during the call.
func (s *Store) Get(key []byte, found func(value []byte)) error {
	value, closer, err := s.db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil
	} else if err != nil {
		return fmt.Errorf("read row %x: %w", key, err)
	}
	found(value)
	return closer.Close()
}
