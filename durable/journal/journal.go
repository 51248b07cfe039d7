// Package journal stores the log in its own Pebble database, so that checkpoints and
// compactions of the state do not delay the sync of a write.
//
// The log is a byte stream, and a position is an offset in it. Each append is one
// value, whose key is the big-endian position of its end.
package journal

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"tlcache/durable"
)

const databaseName = "log"

// A Journal is safe for concurrent use, with one Append at a time.
type Journal struct {
	directory *durable.Directory
	db        *durable.DB
}

// Open opens the journal in a data directory.
func Open(directory *durable.Directory) (*Journal, error) {
	opts := &pebble.Options{
		CacheSize:                   1 << 20,
		MemTableSize:                2 << 20,
		MemTableStopWritesThreshold: 4,
		// Keys only increase, so sstables never overlap and need no compaction.
		L0CompactionThreshold: 64,
		L0StopWritesThreshold: 1 << 20,
	}
	opts.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	db, err := directory.OpenPebble(databaseName, opts)
	if err != nil {
		return nil, err
	}
	return &Journal{directory, db}, nil
}

// Close closes the journal.
func (j *Journal) Close() error { return j.db.Close() }

// DiskBytes is the size of the journal's files.
func (j *Journal) DiskBytes() uint64 { return j.db.Metrics().DiskSpaceUsage() }

// Append durably and atomically adds data at position, which must be the end of the
// log.
func (j *Journal) Append(position uint64, data []byte) error {
	end := position + uint64(len(data))
	if err := j.db.Set(encodeKey(end), data, pebble.Sync); err != nil {
		return fmt.Errorf("append to the log at %d: %w", position, err)
	}
	j.db.SetEndPosition(end)
	j.directory.Space.MeasureIfLow()
	return nil
}

// Start returns the first position in the journal. ok is false if the journal is
// empty.
func (j *Journal) Start() (position uint64, ok bool, err error) {
	it, err := j.db.NewIter(nil)
	if err == nil {
		if ok = it.First(); ok {
			value := it.LazyValue()
			position = binary.BigEndian.Uint64(it.Key()) - uint64(value.Len())
		}
		err = errors.Join(it.Error(), it.Close())
	}
	if err != nil {
		return 0, false, fmt.Errorf("read the log: %w", err)
	}
	return position, ok, nil
}

// ReadFrom calls visit with each append from position onwards. It fails if any data
// after position is missing.
func (j *Journal) ReadFrom(position uint64, visit func(data []byte) error) (err error) {
	endPosition := j.db.EndPosition()
	it, err := j.db.NewIter(&pebble.IterOptions{LowerBound: encodeKey(position + 1)})
	if err != nil {
		return fmt.Errorf("read the log: %w", err)
	}
	defer func() { err = errors.Join(err, it.Close()) }()
	for it.First(); it.Valid(); it.Next() {
		data, err := it.ValueAndErr()
		if err != nil {
			return fmt.Errorf("read the log at %d: %w", position, err)
		}
		end := binary.BigEndian.Uint64(it.Key())
		start := end - uint64(len(data))
		if start > position {
			return j.newGapError(position, start)
		}
		if err := visit(data[position-start:]); err != nil {
			return err
		}
		position = end
	}
	if position < endPosition && it.Error() == nil {
		return j.newGapError(position, endPosition)
	}
	return nil
}

func (j *Journal) newGapError(from, to uint64) error {
	return fmt.Errorf("%s is missing positions %d to %d: a log file was lost, or the store was replaced by an older copy",
		j.directory.Path(databaseName), from, to)
}

// Trim discards the appends that end at or before position.
func (j *Journal) Trim(position uint64) error {
	if err := j.db.Excise(context.Background(), pebble.KeyRange{Start: encodeKey(0), End: encodeKey(position + 1)}); err != nil {
		return fmt.Errorf("trim the log to %d: %w", position, err)
	}
	return nil
}

func encodeKey(position uint64) []byte { return binary.BigEndian.AppendUint64(nil, position) }
