package backup

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"

	"tlcache/durable"
	"tlcache/durable/store"
)

// A Reader reads a backup once, holding one block at a time.
type Reader struct {
	Header
	// RowCount is the number of rows read so far, and Bytes the number of stream bytes.
	RowCount, Bytes int64

	r          io.Reader
	buffer     bytes.Buffer
	blockStart int64
	sum        uint32
}

// NewReader reads a backup's header.
func NewReader(r io.Reader) (*Reader, error) {
	b := &Reader{r: r}
	start, err := b.readBytes(len(magic) + 1)
	switch {
	case !strings.HasPrefix(magic, string(start[:min(len(start), len(magic))])):
		return nil, ErrNotBackup
	case err != nil:
		return nil, err
	case start[len(magic)] > version:
		return nil, newVersionError(uint32(start[len(magic)]), version)
	}
	b.sum = crc32.Update(0, castagnoli, start)
	header, err := b.readBlock()
	if err != nil {
		return nil, err
	}
	if len(header) != headerBytes {
		return nil, b.newDamageError(fmt.Errorf("the header has %d bytes, expected %d", len(header), headerBytes))
	}
	if format := binary.BigEndian.Uint32(header); format > durable.FormatVersion {
		return nil, newVersionError(format, durable.FormatVersion)
	}
	b.Position = binary.BigEndian.Uint64(header[4:])
	b.CreatedAt = time.UnixMilli(int64(binary.BigEndian.Uint64(header[12:])))
	return b, nil
}

// ScanRows calls visit with each row in key order; key and value are valid only during the
// call. It returns nil only if the backup is complete and has no trailing bytes.
func (b *Reader) ScanRows(visit func(key, value []byte) error) error {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxBlockBytes))
	if err != nil {
		return err
	}
	defer decoder.Close()
	var rows []byte
	var keys keyValidator
	for {
		block, err := b.readBlock()
		if err != nil {
			return err
		} else if len(block) == 0 {
			return b.expectEOF()
		}
		if rows, err = decoder.DecodeAll(block, rows[:0]); err != nil {
			return b.newDamageError(err)
		}
		for rest := rows; len(rest) > 0; b.RowCount++ {
			var key, value []byte
			if key, value, rest, err = cutRow(rest); err == nil {
				err = keys.validate(key)
			}
			if err != nil {
				return b.newDamageError(err)
			}
			if err := visit(key, value); err != nil {
				return err
			}
		}
	}
}

// Verify reads and validates the rest of the backup.
func (b *Reader) Verify() error { return b.ScanRows(func(_, _ []byte) error { return nil }) }

// Load writes the backup's rows and position to an empty store. After an error the
// store may hold some of the rows, and must be discarded.
func (b *Reader) Load(ctx context.Context, into *store.Store) error {
	errStopped := errors.New("the store stopped reading rows")
	var readErr error
	err := into.Commit(ctx, store.Checkpoint{Position: b.Position, Rows: func(yield func(store.Row) bool) {
		readErr = b.ScanRows(func(key, value []byte) error {
			if !yield(store.Row{Op: store.Set, Key: key, Value: value}) {
				return errStopped
			}
			return ctx.Err()
		})
	}})
	return cmp.Or(err, readErr)
}

// readBlock returns the next block's payload, which is valid until the next read.
func (b *Reader) readBlock() ([]byte, error) {
	b.blockStart = b.Bytes
	prefix, err := b.readBytes(4)
	if err != nil {
		return nil, err
	}
	b.sum = crc32.Update(b.sum, castagnoli, prefix)
	length := binary.BigEndian.Uint32(prefix)
	if length > maxBlockBytes {
		return nil, b.newDamageError(fmt.Errorf("block length %d exceeds %d", length, maxBlockBytes))
	}
	block, err := b.readBytes(int(length) + 4)
	if err != nil {
		return nil, err
	}
	if b.sum = crc32.Update(b.sum, castagnoli, block[:length]); b.sum != binary.BigEndian.Uint32(block[length:]) {
		return nil, b.newDamageError(errors.New("checksum mismatch"))
	}
	return block[:length], nil
}

// readBytes reads n bytes. It grows its buffer as they arrive, because n may be
// corrupt.
func (b *Reader) readBytes(n int) ([]byte, error) {
	b.buffer.Reset()
	copied, err := io.CopyN(&b.buffer, b.r, int64(n))
	if b.Bytes += copied; errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w at byte %d", ErrTruncated, b.Bytes)
	}
	return b.buffer.Bytes(), err
}

func (b *Reader) expectEOF() error {
	switch _, err := b.readBytes(1); {
	case err == nil:
		return b.newDamageError(errors.New("trailing bytes after the last block"))
	case errors.Is(err, ErrTruncated):
		return nil
	default:
		return err
	}
}

func (b *Reader) newDamageError(cause error) error {
	return fmt.Errorf("%w in the block at byte %d: %w", ErrDamaged, b.blockStart, cause)
}

func newVersionError(found, known uint32) error {
	return fmt.Errorf("%w (version %d; this tlcache reads up to %d): upgrade tlcache", durable.ErrNewerFormat, found, known)
}

func cutRow(data []byte) (key, value, rest []byte, err error) {
	var fields [2][]byte
	for i := range fields {
		length, n := binary.Uvarint(data)
		if n <= 0 || length > uint64(len(data)-n) {
			return nil, nil, nil, errors.New("a row extends past the end of its block")
		}
		fields[i], data = data[n:][:length], data[n:][length:]
	}
	return fields[0], fields[1], data, nil
}
