package durable

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const markerSuffix = ".seal"

// The files that Pebble appends to, and the patterns of their names.
const (
	wal = iota
	manifest
)

var appendedNames = [...]string{wal: "%06d.log", manifest: "MANIFEST-%06d"}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A syncMarker distinguishes corruption from a write torn by a crash. Pebble cannot:
// it reads its newest WAL and its MANIFEST up to the first invalid record, and
// silently continues from that older state.
//
// A small file beside each database records how many bytes of those two files were
// synced. It is rewritten after each sync and before any acknowledgement, but is not
// synced itself. It is therefore exact after a process crash, may lag after a power
// failure, and is never ahead. If the file is missing, the check is skipped.
type syncMarker struct {
	directory *Directory
	file      vfs.File

	mu      sync.Mutex
	content markerContent
	buffer  []byte
}

// markerContent is the content of a marker file: these fields, big-endian, then their
// CRC-32C.
type markerContent struct {
	Position uint64
	Synced   [len(appendedNames)]prefix
}

// A prefix describes the first Bytes bytes of the file with Number. Sum is their
// CRC-32C.
type prefix struct {
	Number uint64
	Bytes  int64
	Sum    uint32
}

// openSyncMarker opens a database's marker and checks the database's files against it.
func openSyncMarker(f *Directory, database string) (*syncMarker, error) {
	s, name := &syncMarker{directory: f}, database+markerSuffix
	err := s.readContent(f.Path(name))
	switch {
	case f.ReadOnly && errors.Is(err, fs.ErrNotExist):
		return s, nil
	case err == nil && f.IsFresh && s.content.Position > 0 && !f.IsPartiallyRestored():
		err = fmt.Errorf("%s is missing, although the directory has data", f.Path(formatFile))
	case errors.Is(err, fs.ErrNotExist), err == nil && f.IsFresh: // Pebble may also create a new database
		s.content = markerContent{}
		err = f.Space.retryWithBallast(func() error { return f.writeFileAtomically(name, s.encode()) })
	case err == nil:
		err = cmp.Or(s.checkFile(database, manifest), s.checkFile(database, wal))
	}
	if err == nil && !f.ReadOnly {
		s.file, err = f.FS.OpenReadWrite(f.Path(name), vfs.WriteCategoryUnspecified)
	}
	return s, err
}

// SetEndPosition records the position at which the database's content ends. It is
// saved with the next sync, and reveals the loss of files older than the newest.
func (s *syncMarker) SetEndPosition(position uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.content.Position = position
}

// EndPosition returns the last saved or set position, possibly from an earlier
// process.
func (s *syncMarker) EndPosition() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.content.Position
}

func (s *syncMarker) readContent(path string) error {
	file, err := s.directory.FS.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, 1<<10))
	if err != nil {
		return err
	}
	if _, err := binary.Decode(content, binary.BigEndian, &s.content); err != nil || !slices.Equal(content, s.encode()) {
		return fmt.Errorf("%s is damaged; it is only used to detect corruption of other files, and may be deleted", path)
	}
	return nil
}

func (s *syncMarker) encode() []byte {
	b, _ := binary.Append(s.buffer[:0], binary.BigEndian, &s.content) // fails only for types of no fixed size
	s.buffer = binary.BigEndian.AppendUint32(b, crc32.Checksum(b, castagnoli))
	return s.buffer
}

func (s *syncMarker) checkFile(database string, kind int) error {
	expected, filesystem, dir := s.content.Synced[kind], s.directory.FS, s.directory.Path(database)
	if expected.Bytes == 0 {
		return nil
	}
	path := filesystem.PathJoin(dir, fmt.Sprintf(appendedNames[kind], expected.Number))
	file, err := filesystem.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		// Pebble deletes a file once a later one of its kind, or a later MANIFEST, exists.
		names, _ := filesystem.List(dir) // after an error, the file is reported missing
		for _, name := range names {
			if other, number, ok := parseAppendedName(name); ok && other >= kind && number > expected.Number {
				return nil
			}
		}
		return fmt.Errorf("%s is missing", path)
	} else if err != nil {
		return err
	}
	defer file.Close()
	sum := crc32.New(castagnoli)
	switch n, err := io.CopyN(sum, file, expected.Bytes); {
	case errors.Is(err, io.EOF):
		return fmt.Errorf("%s is damaged: it has %d of the %d bytes that were synced", path, n, expected.Bytes)
	case err != nil:
		return err
	case sum.Sum32() != expected.Sum:
		return fmt.Errorf("%s is damaged: checksum mismatch in its first %d bytes", path, expected.Bytes)
	}
	return nil
}

func parseAppendedName(name string) (kind int, number uint64, ok bool) {
	for kind, pattern := range [...]string{wal: "%d.log", manifest: "MANIFEST-%d"} {
		if _, err := fmt.Sscanf(name, pattern, &number); err == nil {
			return kind, number, true
		}
	}
	return 0, 0, false
}

func (s *syncMarker) recordSync(kind int, synced prefix) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.content.Synced[kind] = synced
	s.directory.writeOrHalt(s.writeContent)
}

func (s *syncMarker) writeContent() error {
	_, err := s.file.WriteAt(s.encode(), 0)
	return err
}

func (s *syncMarker) close() error {
	if s.directory.ReadOnly {
		return nil
	}
	return errors.Join(s.writeContent(), s.file.Sync(), s.file.Close())
}

// closeWithoutWrite is close for a database that failed to open, whose marker must not
// change.
func (s *syncMarker) closeWithoutWrite() error {
	if s.directory.ReadOnly {
		return nil
	}
	return s.file.Close()
}

// markedFS reports each sync of a WAL or a MANIFEST to a syncMarker.
type markedFS struct {
	vfs.FS
	marker *syncMarker
}

func (s markedFS) Unwrap() vfs.FS { return s.FS }

func (s markedFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := s.FS.Create(name, category)
	return s.wrapFile(name, file), err
}

func (s markedFS) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := s.FS.ReuseForWrite(old, name, category)
	return s.wrapFile(name, file), err
}

func (s markedFS) wrapFile(name string, file vfs.File) vfs.File {
	kind, number, ok := parseAppendedName(s.PathBase(name))
	if !ok || file == nil {
		return file
	}
	if kind == manifest {
		// The directory entry must be durable before the marker names the file. Pebble ensures
		// that only for a WAL.
		s.marker.directory.runOrHalt(func() error { return s.marker.directory.syncDir(s.PathDir(name)) })
	}
	return &markedFile{file, s.marker, kind, prefix{Number: number}}
}

// A markedFile wraps a guardedFile, so its writes do not fail.
type markedFile struct {
	vfs.File
	marker  *syncMarker
	kind    int
	written prefix
}

func (f *markedFile) Write(p []byte) (int, error) {
	f.written.Bytes += int64(len(p))
	f.written.Sum = crc32.Update(f.written.Sum, castagnoli, p)
	return f.File.Write(p)
}

func (f *markedFile) Sync() error     { return f.recordAfterSync(f.File.Sync()) }
func (f *markedFile) SyncData() error { return f.recordAfterSync(f.File.SyncData()) }

func (f *markedFile) recordAfterSync(syncErr error) error {
	if syncErr == nil {
		f.marker.recordSync(f.kind, f.written)
	}
	return syncErr
}
