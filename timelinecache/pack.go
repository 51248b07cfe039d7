package timelinecache

import (
	"bytes"
	"encoding/binary"
	"math"

	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/checkpoint"
	"tlcache/internal/util/steps"
)

// A short timeline's header, ring and entries take several times the size of its
// data. A timeline that is idle, is clean and has only pushed entries is therefore
// packed into one byte record. It still counts as resident, and the next Find
// unpacks it.
const (
	// Above maxPackedEntries, references to shared entries take less memory.
	maxPackedEntries = 16
	packedChunkBytes = 16 << 10
)

// A packedTable holds the packed timelines of a partition.
type packedTable struct {
	chunks []arena.Vec[byte]
	byKey  arena.Index[uint32] // record location: chunk index * packedChunkBytes + offset
	stored int                 // records in chunks, including those already unpacked

	freeChunks []int // the indexes of the empty chunks
	openChunk  int   // the index of the chunk that store appends to, if that exists and is not empty
}

// A packedRecord has this layout (field sizes in bytes, little-endian):
//
//	size 2 | key size 2 | number 4 | read at 4 | entry count 1 | key | entries, oldest first
//
// An entry is four uvarints: id delta from the previous entry, author, flags,
// retweet-of.
type packedRecord []byte

const packedHeaderBytes = 13

func (r packedRecord) number() uint32 { return binary.LittleEndian.Uint32(r[4:]) }
func (r packedRecord) readAt() uint32 { return binary.LittleEndian.Uint32(r[8:]) }
func (r packedRecord) len() int       { return int(r[12]) }
func (r packedRecord) key() []byte    { return r[packedHeaderBytes:][:binary.LittleEndian.Uint16(r[2:])] }

func (c *Cache) encodePacked(r packedRecord, t *Timeline) packedRecord {
	le := binary.LittleEndian
	r = le.AppendUint32(le.AppendUint32(le.AppendUint16(append(r[:0], 0, 0), t.keyBytes), t.Number), t.readAt)
	r = append(append(r, byte(t.PushedLen())), t.Key()...)
	last := uint64(0)
	for i := range t.PushedLen() {
		e := c.entries.view().at(t.pushed.at(i))
		for _, field := range [...]uint64{e.ID - last, e.Author, uint64(e.Flags), e.RetweetOf} {
			r = binary.AppendUvarint(r, field)
		}
		last = e.ID
	}
	le.PutUint16(r, uint16(len(r)))
	return r
}

func (r packedRecord) appendEntries(dst []Entry) []Entry {
	rest, id := r[packedHeaderBytes+len(r.key()):], uint64(0)
	next := func() uint64 {
		field, size := binary.Uvarint(rest)
		rest = rest[size:]
		return field
	}
	for range r.len() {
		id += next()
		dst = append(dst, Entry{ID: id, Author: next(), Flags: uint32(next()), RetweetOf: next()})
	}
	return dst
}

// PackTimelines packs the packable, clean timelines of partition that were last read before
// idleSince, in Unix seconds, and calls onPacked with each key. Exclusive, except while limiter
// pauses.
func (c *Cache) PackTimelines(partition int, dirtySet *checkpoint.DirtySet, limiter *steps.Limiter, idleSince uint32, onPacked func(key []byte)) {
	p := &c.partitions[partition]
	if p.packed.stored > p.packed.byKey.Len()*9/8 {
		p.sweepPacked(limiter, func(packedRecord) bool { return true })
	}
	var record packedRecord
	p.byKey.Sweep(c.arena, limiter, func(slot **Timeline) bool {
		t := *slot
		if !t.isPackable() || c.isPinned(t) || t.readAt >= idleSince || !dirtySet.IsClean(t.Stamp) || p.packed.isFull() {
			return true
		}
		if t.readAt == 0 { // never read: idle time is measured from idleSince
			t.readAt = idleSince
		}
		record = c.encodePacked(record, t)
		p.packed.byKey.Insert(c.arena, c.hashKey(t.Key()), p.packed.store(c.arena, record))
		c.entries.survivorCount = max(c.entries.survivorCount-t.PushedLen(), 0) // its entries may have become garbage
		p.stats.PackedEntries += int64(t.PushedLen())
		limiter.AddItems(evictionItems + t.PushedLen())
		onPacked(t.Key())
		t.pushed.free(c.arena)
		c.Free(t)
		return false
	})
}

// isPackable reports whether a packedRecord can represent all the state of t.
func (t *Timeline) isPackable() bool {
	return t.resident && !t.hot && !t.hasWindow && !t.HasFollows && !t.HasMutes && t.ExpiresAt == 0 &&
		t.SavedBelow == math.MaxUint64 && t.PushedLen() <= maxPackedEntries
}

// unpack restores and returns the packed timeline of key, or nil if there is none.
func (p *Partition) unpack(key []byte, hash uint32) *Timeline {
	for location := range p.packed.byKey.Candidates(hash) {
		if r := p.packed.at(location); bytes.Equal(r.key(), key) {
			p.packed.byKey.Delete(hash, location)
			p.subtractFromStats(r)
			t := p.Add(key, r.number(), r.appendEntries(make([]Entry, 0, maxPackedEntries)))
			t.SavedBelow, t.readAt = math.MaxUint64, r.readAt()
			return t
		}
	}
	return nil
}

// sweepPacked evicts the packed timelines for which keep returns false, and copies
// the rest into new chunks. It may call keep more than once for a timeline.
func (p *Partition) sweepPacked(limiter *steps.Limiter, keep func(packedRecord) bool) {
	f := &p.packed
	for i, end := 0, len(f.chunks); i < min(end, len(f.chunks)); i++ {
		limiter.AddItems(1 + 2*p.sweepChunk(i, keep))
		limiter.PauseIfDue()
	}
	if f.stored == 0 {
		f.chunks, f.freeChunks = nil, nil
	}
	f.byKey.Compact(p.cache.arena, limiter)
}

// sweepChunk is sweepPacked for the chunk at index.
func (p *Partition) sweepChunk(index int, keep func(packedRecord) bool) (recordCount int) {
	a, f := p.cache.arena, &p.packed
	chunk := f.chunks[index]
	if chunk.Len() == 0 {
		return 0
	}
	f.chunks[index] = arena.Vec[byte]{}
	for offset := 0; offset < chunk.Len(); recordCount++ {
		r := getFirstRecord(chunk.Slice()[offset:])
		hash := p.cache.hashKey(r.key())
		switch {
		case !f.byKey.DeleteIfPresent(hash, uint32(index*packedChunkBytes+offset)): // already unpacked
		case keep(r):
			f.byKey.Insert(a, hash, f.store(a, r))
		default:
			p.subtractFromStats(r)
		}
		offset += len(r)
	}
	chunk.Free(a)
	f.stored, f.freeChunks = f.stored-recordCount, append(f.freeChunks, index)
	return recordCount
}

func (p *Partition) evictPacked(limiter *steps.Limiter) {
	p.sweepPacked(limiter, func(packedRecord) bool { return false })
}

func (p *Partition) subtractFromStats(r packedRecord) {
	p.stats.Timelines--
	p.stats.Entries -= int64(r.len())
	p.stats.PackedEntries -= int64(r.len())
}

func getFirstRecord(records []byte) packedRecord {
	return records[:binary.LittleEndian.Uint16(records)]
}

func (f *packedTable) at(location uint32) packedRecord {
	return getFirstRecord(f.chunks[location/packedChunkBytes].Slice()[location%packedChunkBytes:])
}

// isFull reports whether half of the 32-bit location space is used. The other half
// is reserved because sweepPacked may fill the chunks less densely.
func (f *packedTable) isFull() bool {
	return len(f.chunks)-len(f.freeChunks) >= math.MaxUint32/packedChunkBytes/2
}

func (f *packedTable) store(a *arena.Arena, r packedRecord) (location uint32) {
	if f.openChunk >= len(f.chunks) || f.chunks[f.openChunk].Len() == 0 || f.chunks[f.openChunk].Len()+len(r) > packedChunkBytes {
		f.openChunk = f.takeEmptyChunk()
	}
	chunk := &f.chunks[f.openChunk]
	offset := chunk.Len()
	if end := offset + len(r); end > chunk.Cap() {
		chunk.Reserve(a, min(2*end, packedChunkBytes))
	}
	chunk.Resize(a, offset+len(r))
	copy(chunk.Slice()[offset:], r)
	f.stored++
	return uint32(f.openChunk*packedChunkBytes + offset)
}

func (f *packedTable) takeEmptyChunk() (index int) {
	if last := len(f.freeChunks) - 1; last >= 0 {
		index, f.freeChunks = f.freeChunks[last], f.freeChunks[:last]
		return index
	}
	f.chunks = append(f.chunks, arena.Vec[byte]{})
	return len(f.chunks) - 1
}

func (f *packedTable) compact(a *arena.Arena, limiter *steps.Limiter) {
	f.byKey.Compact(a, limiter)
	for i := 0; i < len(f.chunks); i++ { //nolint:intrange // the length may change during a pause
		limiter.AddItems(1)
		limiter.AddBytes(f.chunks[i].Compact(a))
		limiter.PauseIfDue()
	}
}
