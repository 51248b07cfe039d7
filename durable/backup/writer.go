package backup

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/klauspost/compress/zstd"

	"tlcache/durable"
)

// A Writer writes a backup, with one Write for each block. After an error it
// must not be used.
type Writer struct {
	w       io.Writer
	encoder *zstd.Encoder
	keys    keyValidator
	rows    []byte // of the open block
	block   []byte
	sum     uint32
}

// NewWriter starts a backup, which is complete only after Close.
func NewWriter(w io.Writer, h Header) (*Writer, error) {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(blockBytes), zstd.WithEncoderCRC(false))
	if err != nil {
		return nil, err
	}
	b := &Writer{w: w, encoder: encoder}
	if err := b.write(append([]byte(magic), version)); err != nil {
		return nil, err
	}
	header := binary.BigEndian.AppendUint32(b.startBlock(), durable.FormatVersion)
	header = binary.BigEndian.AppendUint64(header, h.Position)
	return b, b.endBlock(binary.BigEndian.AppendUint64(header, uint64(h.CreatedAt.UnixMilli())))
}

// Add copies a row. key must be greater than the previous key.
func (b *Writer) Add(key, value []byte) error {
	if err := b.keys.validate(key); err != nil {
		return err
	}
	if len(key)+len(value) > maxBlockBytes-2*blockBytes {
		return fmt.Errorf("row %.32x has %d bytes, which exceeds the limit of a backup block", key, len(value))
	}
	b.rows = append(binary.AppendUvarint(b.rows, uint64(len(key))), key...)
	b.rows = append(binary.AppendUvarint(b.rows, uint64(len(value))), value...)
	if len(b.rows) < blockBytes {
		return nil
	}
	return b.flush()
}

// Close ends the backup. It does not close the underlying writer.
func (b *Writer) Close() error {
	if len(b.rows) > 0 {
		if err := b.flush(); err != nil {
			return err
		}
	}
	return b.endBlock(b.startBlock())
}

func (b *Writer) flush() error {
	block := b.encoder.EncodeAll(b.rows, b.startBlock())
	b.rows = b.rows[:0]
	return b.endBlock(block)
}

// startBlock returns a buffer with a placeholder for the length. The caller appends
// the payload.
func (b *Writer) startBlock() []byte { return append(b.block[:0], 0, 0, 0, 0) }

func (b *Writer) endBlock(block []byte) error {
	binary.BigEndian.PutUint32(block, uint32(len(block)-4))
	b.sum = crc32.Update(b.sum, castagnoli, block)
	b.block = binary.BigEndian.AppendUint32(block, b.sum)
	_, err := b.w.Write(b.block)
	return err
}

func (b *Writer) write(data []byte) error {
	b.sum = crc32.Update(b.sum, castagnoli, data)
	_, err := b.w.Write(data)
	return err
}
