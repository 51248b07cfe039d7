// Package backup encodes a store's rows as one byte stream, and decodes it. It does
// not interpret the rows.
//
//	stream  "tlcache backup\n" | version 1 | header block | row blocks | empty block
//	block   length 4 | payload | CRC-32C 4 of the whole stream so far, excluding earlier CRCs
//	header  the data's format version 4 | position 8 | Unix milliseconds 8
//	rows    a zstd frame of: uvarint length | key | uvarint length | value | ...
//
// Numbers are big-endian. A block is verified before any of its rows is used. The
// checksums are chained, so a missing or reordered block is detected too.
package backup

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"time"
)

const (
	magic   = "tlcache backup\n"
	version = 1

	headerBytes = 20
	// A block ends with the first row that makes it reach blockBytes.
	blockBytes = 256 << 10
	// maxBlockBytes is well above the largest row, which the request size limit bounds.
	maxBlockBytes = 256 << 20
)

// Errors for an invalid stream. Any other error comes from the underlying reader, or
// is durable.ErrNewerFormat.
var (
	ErrNotBackup = errors.New("not a tlcache backup")
	ErrTruncated = errors.New("the backup is cut short")
	ErrDamaged   = errors.New("the backup is damaged")
)

// A Header identifies the point in time of a backup.
type Header struct {
	Position  uint64 // in the log
	CreatedAt time.Time
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// keyValidator checks that keys have a valid table id and strictly increase.
type keyValidator struct{ last []byte }

func (v *keyValidator) validate(key []byte) error {
	switch {
	case len(key) == 0 || key[0] == 0 || key[0] == 255:
		return fmt.Errorf("row %.32x has an invalid table id", key)
	case bytes.Compare(key, v.last) <= 0:
		return fmt.Errorf("row %.32x is out of order", key)
	}
	v.last = append(v.last[:0], key...)
	return nil
}
