package durable

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/go-json-experiment/json"
)

const archiveStateFile = "ARCHIVE"

// ArchiveState is what a data directory records about its Cassandra archive. The
// zero value means that the directory has never been archived.
type ArchiveState struct {
	// Claimed is set once the directory has claimed a keyspace.
	Claimed bool `json:"claimed"`
	// DetachedAt is the log position at which the directory first started without
	// the archive after its last claim, or nil.
	DetachedAt *uint64 `json:"detached_at,omitzero"`
}

// ReadArchiveState returns the stored ArchiveState.
func (f *Directory) ReadArchiveState() (state ArchiveState, _ error) {
	file, err := f.FS.Open(f.Path(archiveStateFile))
	if errors.Is(err, fs.ErrNotExist) {
		return state, nil
	} else if err != nil {
		return state, err
	}
	defer file.Close()
	if err := json.UnmarshalRead(file, &state); err != nil {
		return state, fmt.Errorf("read %s: %w", f.Path(archiveStateFile), err)
	}
	return state, nil
}

// WriteArchiveState replaces the stored ArchiveState atomically and durably.
func (f *Directory) WriteArchiveState(state ArchiveState) error {
	line, err := json.Marshal(state)
	if err != nil {
		return err
	}
	return f.writeFileAtomically(archiveStateFile, append(line, '\n'))
}
