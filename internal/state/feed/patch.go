package feed

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"sort"

	"github.com/cockroachdb/pebble/v2"

	"tlcache/timelinecache"
)

// A patch is a change to a timeline's pushed entries: keep the entries with ids in [keepFrom,
// keepBelow), then append the encoded entries. A checkpoint writes only the patch, and Pebble
// merges patches during compactions and reads.
//
//	keepFrom 8 | keepBelow 8 | caps 4 | encoded entries, oldest first     all big-endian
type patch struct {
	keepFrom, keepBelow uint64
	capCount            uint32 // len(Feed.caps) when the patch was written
	encoded             []byte
}

const patchHeaderBytes = 20

// Merger is the Pebble merge operator for patches. The store must be opened with it.
var Merger = &pebble.Merger{
	Name: "tlcache.pushed.v1",
	Merge: func(_, value []byte) (pebble.ValueMerger, error) {
		m := new(patchMerger)
		return m, m.MergeNewer(value)
	},
}

func parsePatch(value []byte) (patch, error) {
	if len(value) < patchHeaderBytes || (len(value)-patchHeaderBytes)%timelinecache.EncodedEntryBytes != 0 {
		return patch{}, fmt.Errorf("corrupt patch: length is %d bytes, expected %d plus a multiple of %d",
			len(value), patchHeaderBytes, timelinecache.EncodedEntryBytes)
	}
	return patch{
		binary.BigEndian.Uint64(value), binary.BigEndian.Uint64(value[8:]), binary.BigEndian.Uint32(value[16:]),
		value[patchHeaderBytes:],
	}, nil
}

func (p patch) appendHeader(dst []byte) []byte {
	dst = binary.BigEndian.AppendUint64(dst, p.keepFrom)
	dst = binary.BigEndian.AppendUint64(dst, p.keepBelow)
	return binary.BigEndian.AppendUint32(dst, p.capCount)
}

func (p patch) len() int { return len(p.encoded) / timelinecache.EncodedEntryBytes }

// offset returns the byte offset in p.encoded of the first entry whose id is at least id.
func (p patch) offset(id uint64) int {
	return timelinecache.EncodedEntryBytes * sort.Search(p.len(), func(i int) bool {
		return binary.BigEndian.Uint64(p.encoded[i*timelinecache.EncodedEntryBytes:]) >= id
	})
}

// A patchMerger accumulates the merge of its operands. It keeps the entries in chunks so that each
// is copied only twice.
type patchMerger struct {
	sum    patch    // the merged header; encoded is unused
	chunks [][]byte // newest first
}

func (m *patchMerger) MergeOlder(value []byte) error {
	older, err := parsePatch(value)
	if err != nil {
		return err
	}
	m.chunks = append(m.chunks, bytes.Clone(m.sum.selectKept(older)))
	m.sum.intersectRange(older)
	return nil
}

func (m *patchMerger) MergeNewer(value []byte) error {
	newer, err := parsePatch(value)
	if err != nil {
		return err
	}
	if m.chunks == nil {
		m.sum = patch{keepFrom: newer.keepFrom, keepBelow: newer.keepBelow}
	}
	for i, chunk := range m.chunks {
		m.chunks[i] = newer.selectKept(patch{encoded: chunk})
	}
	m.chunks = slices.Insert(m.chunks, 0, bytes.Clone(newer.encoded))
	m.sum.intersectRange(newer)
	m.sum.capCount = newer.capCount
	return nil
}

func (m *patchMerger) Finish(bool) ([]byte, io.Closer, error) {
	m.chunks = append(m.chunks, m.sum.appendHeader(nil))
	slices.Reverse(m.chunks)
	return bytes.Join(m.chunks, nil), nil, nil
}

// selectKept returns the encoded entries of older that p keeps.
func (p patch) selectKept(older patch) []byte {
	from := older.offset(p.keepFrom)
	return older.encoded[from:max(from, older.offset(p.keepBelow))]
}

func (p *patch) intersectRange(other patch) {
	p.keepFrom, p.keepBelow = max(p.keepFrom, other.keepFrom), min(p.keepBelow, other.keepBelow)
}
