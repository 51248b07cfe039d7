package durable

import (
	"fmt"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// errLogReserve fails an sstable write that would use the space reserved for the log.
var errLogReserve = fmt.Errorf("%w outside the reserve for the log", syscall.ENOSPC)

// CreateTable creates an sstable file for a checkpoint. While Space.Watch is running,
// its writes wait for free space.
func (f *Directory) CreateTable(path string) (vfs.File, error) {
	table := checkpointFile{space: f.Space}
	err := f.Space.retryWhileFull(func() (err error) {
		table.File, err = f.FS.Create(path, vfs.WriteCategoryUnspecified)
		return err
	})
	if err != nil {
		return nil, err
	}
	return newBufferedFile(table), nil
}

type checkpointFile struct {
	vfs.File
	space *Space
}

func (f checkpointFile) Write(p []byte) (int, error) {
	rest := p
	err := f.space.retryWhileFull(func() error { return f.space.writeIfSpare(f.File, &rest) })
	return len(p) - len(rest), err
}

// createForCompaction creates a file whose writes fail instead of waiting, because a
// failed compaction frees the space that it has used.
func (s *Space) createForCompaction(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if needed := s.compactionBytes.Load(); needed > 0 {
		time.Sleep(pollInterval) // Pebble retries without a delay
		if s.readUsage().spareBytes() < needed {
			return nil, errLogReserve
		}
		s.compactionBytes.Store(0)
	}
	file, err := s.directory.FS.Create(path, category)
	if err != nil {
		return nil, s.recordCompactionError(err)
	}
	return compactionFile{file, s}, nil
}

type compactionFile struct {
	vfs.File
	space *Space
}

func (f compactionFile) Write(p []byte) (int, error) {
	rest := p
	f.space.compactedBytes.Add(int64(len(p)))
	err := f.space.recordCompactionError(f.space.writeIfSpare(f.File, &rest))
	return len(p) - len(rest), err
}

// recordCompactionError makes a compaction that ran out of space wait for more than it
// wrote. That amount is added to the reserve, or checkpoints would accumulate
// uncompacted.
func (s *Space) recordCompactionError(err error) error {
	if isNoSpaceError(err) {
		s.compactionBytes.Store(s.compactedBytes.Load()*5/4 + tableBufferBytes)
	}
	return err
}

func (s *Space) writeIfSpare(file vfs.File, rest *[]byte) error {
	if s.readUsage().spareBytes() < int64(len(*rest)) {
		return errLogReserve
	}
	return writePartial(file, rest)
}
