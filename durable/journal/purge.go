package journal

import (
	"context"
	"encoding/binary"
	"math"

	"github.com/cockroachdb/pebble/v2"
)

// Purge removes from the disk every append that finished before the call. Trim
// alone leaves them in WAL files and in sstables that also hold later appends.
//
// release must return nil only once the log up to position may be discarded.
// Calls of Purge must not overlap.
func (j *Journal) Purge(ctx context.Context, release func(position uint64) error) error {
	lastSeqNum := pebble.SeqNum(math.MaxUint64) // of the appends to remove; known after the first flush
	// A second iteration trims only if a compaction has merged those appends with later ones.
	for {
		if err := j.db.FlushMemtables(ctx); err != nil {
			return err
		}
		tables, err := j.db.ListTables()
		if err != nil {
			return err
		}
		var end uint64
		var largestSeqNum pebble.SeqNum
		for _, table := range tables {
			if table.SmallestSeqNum <= lastSeqNum {
				end = max(end, binary.BigEndian.Uint64(table.Largest.UserKey))
				largestSeqNum = max(largestSeqNum, table.LargestSeqNum)
			}
		}
		if end == 0 {
			break
		}
		lastSeqNum = min(lastSeqNum, largestSeqNum)
		if err := release(end); err != nil {
			return err
		}
		if err := j.Trim(end); err != nil {
			return err
		}
	}
	if err := j.db.ReplaceWALs(ctx); err != nil {
		return err
	}
	return j.db.WaitForObsoleteTables(ctx)
}
