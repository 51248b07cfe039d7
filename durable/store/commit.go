package store

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

const stagingDir = "staging"

// Commit applies a checkpoint durably and atomically. It ingests sstables, bypassing
// Pebble's WAL and memtable. Each table has its own files, so a table whose keys only
// increase, such as the tweets, is never rewritten.
func (s *Store) Commit(ctx context.Context, c Checkpoint) error {
	for s.db.Metrics().Levels[0].Sublevels >= stallAtCheckpoints && ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond) // Pebble stalls writes for compaction, but not ingestion
	}
	files := staging{store: s}
	err := files.addRow(Row{Set, positionKey, binary.BigEndian.AppendUint64(nil, c.Position)})
	for row := range c.Rows {
		if err != nil {
			break
		}
		err = files.addRow(row)
	}
	if err = errors.Join(err, files.finishFile()); err != nil {
		return fmt.Errorf("write in %s: %w", s.directory.Path(stagingDir), errors.Join(err, s.clearStaging()))
	}
	if ctx = context.WithoutCancel(ctx); c.EraseFirst {
		_, err = s.db.IngestAndExcise(ctx, files.paths, nil, nil, pebble.KeyRange{Start: positionKey, End: keysEnd})
	} else {
		err = s.db.Ingest(ctx, files.paths)
	}
	if err != nil {
		return fmt.Errorf("ingest from %s: %w", s.directory.Path(stagingDir), err)
	}
	return nil
}

// clearStaging removes the files of an unfinished checkpoint.
func (s *Store) clearStaging() error {
	dir := s.directory.Path(stagingDir)
	// The directory itself is kept, because creating it again could fail on a full disk.
	if err := s.directory.FS.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	names, err := s.directory.FS.List(dir)
	for _, name := range names {
		err = errors.Join(err, s.directory.FS.RemoveAll(s.directory.FS.PathJoin(dir, name)))
	}
	return err
}

// staging writes the files of one checkpoint.
type staging struct {
	store  *Store
	paths  []string
	writer *sstable.Writer // of the last path, until finishFile
	table  byte
	bytes  int
}

func (f *staging) addRow(row Row) error {
	if f.writer == nil || row.Key[0] != f.table || f.bytes >= fileBytes {
		if err := f.startFile(); err != nil {
			return err
		}
		f.table, f.bytes = row.Key[0], 0
	}
	f.bytes += len(row.Key) + len(row.Value)
	switch row.Op {
	case Delete:
		return f.writer.Delete(row.Key)
	case Merge:
		return f.writer.Merge(row.Key, row.Value)
	default:
		return f.writer.Set(row.Key, row.Value)
	}
}

func (f *staging) startFile() error {
	if err := f.finishFile(); err != nil {
		return err
	}
	s := f.store
	path := s.directory.FS.PathJoin(s.directory.Path(stagingDir), fmt.Sprintf("%d.sst", len(f.paths)))
	file, err := s.directory.CreateTable(path)
	if err != nil {
		return err
	}
	// Incremental syncs keep the log's syncs from queueing behind one large sync.
	file = vfs.NewSyncingFile(file, vfs.SyncingFileOptions{BytesPerSync: s.opts.BytesPerSync})
	f.writer = sstable.NewWriter(objstorageprovider.NewFileWritable(file), s.opts.MakeWriterOptions(0, s.db.TableFormat()))
	f.paths = append(f.paths, path)
	return nil
}

func (f *staging) finishFile() (err error) {
	if f.writer != nil {
		err, f.writer = f.writer.Close(), nil
	}
	return err
}
