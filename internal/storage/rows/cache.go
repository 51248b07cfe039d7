// Package rows is a write-back cache of the rows in the store. A row has the same
// bytes in memory as on disk, so this package loads, checkpoints and evicts the
// rows of every data type: keys, follows, tweets, likes.
//
// Reads may run concurrently. Every other operation requires exclusive access,
// which the engine's exclusive lock provides, and invalidates the slices that
// earlier reads returned.
//
// A lookup of a row that is only on disk reads it during recovery. While the engine serves
// clients, it aborts the operation with a [Miss] instead, and the undo log rolls back its
// changes. Long reads use a [ReadView].
//
// A failed disk read is returned as a missing row and reported to [Config.ReportFailure].
// The engine then discards the work in progress and stops, so callers need not
// propagate an error from every lookup.
package rows

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"tlcache/durable/store"
	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/checkpoint"
	"tlcache/internal/util/keyhash"
	"tlcache/internal/util/slot"
)

// ShardCount is the number of shards, each locked and swept separately.
const ShardCount = slot.PartitionCount

// Disk holds the rows as of the last checkpoint.
type Disk interface {
	// Get calls found with the value of key, if key exists.
	Get(key []byte, found func(value []byte)) error
}

// Config holds the dependencies of a Cache.
type Config struct {
	Arena    *arena.Arena
	DirtySet *checkpoint.DirtySet
	Disk     Disk
	// ReportFailure is called when a disk read fails or returns corrupt data.
	ReportFailure func(error)
	// IsFull reports whether the cache is at its memory limit, in which case readers
	// do not cache the rows that they load.
	IsFull func() bool
	// HistoryBytes limits the old row versions that are kept for read views.
	HistoryBytes int64
}

// A Cache holds the rows of all tables.
type Cache struct {
	Config
	hasher     keyhash.Hasher
	dirty      *checkpoint.Tracker[Row]
	exclusive  bool
	hasPending atomic.Bool // some shard's pending index is not empty
	tables     [tableCount]Table
	shards     [ShardCount]shard

	isNonBlocking bool
	undo          undoLog
	activePins    pinTable
	history       history
	view          *ReadView // if not nil, the cache is empty and reads all rows from it
}

// A shard's index is modified only under the exclusive lock, so a read hit takes
// no lock and writes no shared memory. Readers insert the rows that they load into
// pending, under mu, and the next writer moves them to index.
type shard struct {
	index arena.Index[*Row]

	mu      sync.Mutex
	pending arena.Index[*Row]
}

// A Row is a value header followed in memory by the row's key. An empty value
// means that the row does not exist.
type Row struct {
	value arena.Vec[byte]
	stamp checkpoint.Stamp
	meta  atomic.Uint32 // key length<<16 | table<<8 | Pin<<1 | usedBit
}

const (
	// usedBit is the CLOCK reference bit: the row was read since the last sweep.
	usedBit = 1
	pinMask = uint32(MaxPin) << 1
)

// Value returns the row's bytes, aligned for any type, or nil if r is nil.
func (r *Row) Value() []byte {
	if r == nil {
		return nil
	}
	return r.value.Slice()
}

func (r *Row) key() []byte    { return arena.Tail(r, int(r.meta.Load()>>16)) }
func (r *Row) table() TableID { return TableID(r.meta.Load() >> 8) }
func (r *Row) isUsed() bool   { return r.meta.Load()&usedBit != 0 }
func (r *Row) pin() Pin       { return Pin(r.meta.Load() & pinMask >> 1) }

// matches reports whether r is the row of key in table.
func (r *Row) matches(table TableID, key []byte) bool {
	n := len(key)
	if r.meta.Load()>>8 != uint32(n)<<8|uint32(table) {
		return false
	}
	rowKey, le := arena.Tail(r, n), binary.LittleEndian
	if 8 <= n && n <= 16 {
		return le.Uint64(rowKey) == le.Uint64(key) && le.Uint64(rowKey[n-8:]) == le.Uint64(key[n-8:])
	}
	return bytes.Equal(rowKey, key)
}

func (r *Row) markUsed() {
	if !r.isUsed() {
		r.meta.Or(usedBit)
	}
}

// markLoaded sets the reference bit of r, which may be nil, and its pin unless that is NoPin.
func (r *Row) markLoaded(pin Pin) {
	if r == nil {
		return
	}
	if r.markUsed(); pin != NoPin {
		r.meta.Store(r.meta.Load()&^pinMask | uint32(pin)<<1)
	}
}

func newCache(cfg Config, dirtySet *checkpoint.DirtySet) *Cache {
	cfg.DirtySet = dirtySet
	c := &Cache{Config: cfg, hasher: keyhash.New()}
	c.dirty = checkpoint.NewTracker(dirtySet, (*owner)(c))
	for id := range c.tables {
		c.tables[id].cache, c.tables[id].id = c, TableID(id)
	}
	return c
}

// Open returns a cache of the rows on cfg.Disk.
func Open(cfg Config) *Cache {
	c := newCache(cfg, cfg.DirtySet)
	c.ReadFromDisk(Meta, []byte{byte(tableSizes)}, func(value []byte) {
		sizes := arena.View[int64](bytes.Clone(value))
		if len(sizes) > len(c.tables) {
			cfg.ReportFailure(errors.New("the store has tables written by a newer tlcache version"))
			return
		}
		for id, rowCount := range sizes {
			c.tables[id].rowCount = rowCount
			c.tables[id].nonResident.Store(rowCount)
		}
	})
	return c
}

// SetExclusive declares whether the caller has exclusive access to the cache. If
// exclusive is true, it moves pending rows to their shards' indexes.
func (c *Cache) SetExclusive(exclusive bool) {
	if c.exclusive = exclusive; !exclusive || !c.hasPending.Load() {
		return
	}
	c.hasPending.Store(false)
	for i := range c.shards {
		if s := &c.shards[i]; s.pending.Len() > 0 {
			s.mu.Lock() // for HasManyPendingRows
			s.pending.Sweep(c.Arena, nil, func(r **Row) bool {
				c.addToIndex(*r)
				return false
			})
			s.mu.Unlock()
		}
	}
}

// HasPendingRows reports whether readers have loaded rows that remain pending, and
// slower to find, until the next SetExclusive(true).
func (c *Cache) HasPendingRows() bool { return c.hasPending.Load() }

// maxPendingPerShard limits the rows that one SetExclusive moves to a few thousand.
const maxPendingPerShard = 8

// HasManyPendingRows reports whether SetExclusive is due before more rows are loaded. Rows are
// distributed uniformly, so it samples one shard, and readers need no shared counter. It needs
// no access.
func (c *Cache) HasManyPendingRows() bool {
	if !c.hasPending.Load() {
		return false
	}
	s := &c.shards[rand.IntN(ShardCount)]
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pending.Len() >= maxPendingPerShard
}

// IsExclusive returns the last argument of SetExclusive. It requires shared or exclusive access.
func (c *Cache) IsExclusive() bool { return c.exclusive }

// CountNonResidentRows returns the number of rows that are only on disk.
func (c *Cache) CountNonResidentRows() (n int64) {
	for id := range c.tables {
		n += c.tables[id].nonResident.Load()
	}
	return n
}

// ReadFromDisk reads a row from disk, bypassing the cache, and calls found if it exists.
// It returns false if the read failed. IsNonBlocking must be false.
func (c *Cache) ReadFromDisk(table TableID, key []byte, found func(value []byte)) bool {
	if c.IsNonBlocking() {
		panic("rows: disk read under the engine's lock")
	}
	err := c.Disk.Get(AppendDiskKey(make([]byte, 0, 1+len(key)), table, key), found)
	if err != nil {
		c.ReportFailure(err)
	}
	return err == nil
}

// AppendDiskKey appends to dst the store key of a row: table, then key.
func AppendDiskKey(dst []byte, table TableID, key []byte) []byte {
	return append(append(dst, byte(table)), key...)
}

// SaveTableSizes adds the tables' row counts to b, the batch of a checkpoint that is
// starting.
func (c *Cache) SaveTableSizes(b *checkpoint.Batch) {
	var sizes [tableCount]int64
	for id := range c.tables {
		sizes[id] = c.tables[id].rowCount
	}
	value := arena.Bytes(&sizes)
	copy(b.Add(store.Set, []byte{byte(Meta), byte(tableSizes)}, len(value)), value)
}

// Clear removes every row, and must follow DisableRollback. The next checkpoint must erase
// the disk; until then nothing is read from it, because every table's nonResident count is 0.
func (c *Cache) Clear() {
	c.dirty.MarkAllSaved()
	for i := range c.shards {
		c.shards[i].index.Sweep(c.Arena, nil, func(r **Row) bool {
			c.free(*r)
			return false
		})
	}
	for id := range c.tables {
		c.tables[id].rowCount = 0
		c.tables[id].nonResident.Store(0)
	}
}

func (c *Cache) locate(table TableID, key []byte) (*shard, uint32) {
	hash := c.hasher.HashBytes(key) + uint64(table)*0x9e3779b97f4a7c15
	return &c.shards[hash>>32%ShardCount], uint32(hash)
}

// addToIndex inserts a row that is new or was loaded from disk into its shard.
func (c *Cache) addToIndex(r *Row) {
	s, hash := c.locate(r.table(), r.key())
	s.index.Insert(c.Arena, hash, r)
	if r.value.Len() > 0 {
		c.tables[r.table()].nonResident.Add(-1)
	}
}

func (c *Cache) evict(r *Row) {
	if r.value.Len() > 0 {
		c.tables[r.table()].nonResident.Add(1)
	}
	c.free(r)
}

func (c *Cache) free(r *Row) {
	r.value.Free(c.Arena)
	arena.Free(c.Arena, r)
}

// owner implements checkpoint.Owner for a Cache.
type owner Cache

func (*owner) Stamp(r *Row) *checkpoint.Stamp { return &r.stamp }

func (*owner) Prefetch(rows []*Row) { prefetchRows(rows, 256) }

func (*owner) Save(r *Row, b *checkpoint.Batch) {
	op := store.Set
	if r.value.Len() == 0 {
		op = store.Delete
	}
	var key [64]byte
	copy(b.Add(op, AppendDiskKey(key[:0], r.table(), r.key()), r.value.Len()), r.Value())
}

func (o *owner) OnSaved(r *Row) {
	c := (*Cache)(o)
	unread := c.tables[r.table()].policy == WriteAround && !r.isUsed()
	if unread || r.value.Len() == 0 {
		s, hash := c.locate(r.table(), r.key())
		s.index.Delete(hash, r)
		c.evict(r)
	}
}
