package rows

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"sync/atomic"

	"tlcache/internal/storage/arena"
)

// A Policy selects which rows of a table are cached.
type Policy uint8

// The policies.
const (
	// WriteBack keeps a row until it is evicted.
	WriteBack Policy = iota
	// WriteAround evicts a row once it is saved, unless it has been read.
	WriteAround
)

// rowOverheadBytes is the approximate size of a row, excluding its value.
const rowOverheadBytes = 64

// A Table holds the rows of one TableID. Keys are shorter than 64 KiB.
type Table struct {
	cache    *Cache
	id       TableID
	policy   Policy
	rowCount int64
	// nonResident counts the rows that are not in a shard's index. While it is
	// zero, an index miss means that the row does not exist.
	nonResident atomic.Int64
}

// OpenTable returns the table id and sets its policy.
func (c *Cache) OpenTable(id TableID, policy Policy) *Table {
	c.tables[id].policy = policy
	return &c.tables[id]
}

// EncodeKey encodes n as a big-endian key, so that keys sort numerically on disk.
func EncodeKey(n uint64) []byte { return binary.BigEndian.AppendUint64(make([]byte, 0, 8), n) }

// Len returns the number of rows, resident or not.
func (t *Table) Len() int64 { return t.rowCount }

// Get returns the value of key, which is empty if there is none.
func (t *Table) Get(key []byte) []byte { return t.Find(key).Value() }

// Find returns the row of key. If key does not exist, the row is nil or empty.
func (t *Table) Find(key []byte) *Row {
	s, hash := t.cache.locate(t.id, key)
	if r := t.findInIndex(&s.index, hash, key); r != nil {
		r.markUsed()
		return r
	}
	if t.nonResident.Load() == 0 {
		return nil
	}
	return t.findNonIndexed(s, hash, key)
}

// FindResident is Find without a disk read or a Miss. isKnown is false if it would need one.
func (t *Table) FindResident(key []byte) (r *Row, isKnown bool) {
	s, hash := t.cache.locate(t.id, key)
	if r = t.findInIndex(&s.index, hash, key); r == nil {
		r = t.findPending(s, hash, key)
	}
	return r, r != nil || t.nonResident.Load() == 0
}

// Create returns an empty row for key without reading the disk. key must not have
// a value.
func (t *Table) Create(key []byte) *Row {
	s, hash := t.cache.locate(t.id, key)
	if r := t.findInIndex(&s.index, hash, key); r != nil {
		return r
	}
	return t.insert(s, hash, key)
}

// Splice marks r dirty, resizes the bytes from offset from to offset to of its value to n bytes,
// and returns them. Added bytes are uninitialized. The caller may modify no other bytes. An empty
// value deletes the row.
func (t *Table) Splice(r *Row, from, to, n int) []byte {
	c := t.cache
	if c.HasReadViews() {
		c.history.preserve(r, c.HistoryBytes)
	}
	dirtyIndex := c.dirty.MarkDirty(r, &r.stamp, r.value.Len()+n-(to-from)+rowOverheadBytes)
	if u := &c.undo; u.isActive {
		u.changes = append(u.changes, rowChange{r, uint32(from), uint32(n), uint32(to - from), int32(dirtyIndex)})
		u.savedBytes = append(u.savedBytes, r.Value()[from:to]...)
	}
	if n == to-from {
		return r.Value()[from:to]
	}
	return t.splice(r, from, to, n)
}

func (t *Table) splice(r *Row, from, to, n int) []byte {
	before := r.value.Len()
	after := before - (to - from) + n
	t.rowCount += int64(min(after, 1) - min(before, 1))
	if after > before {
		r.value.Resize(t.cache.Arena, after)
	}
	if after != before {
		copy(r.Value()[from+n:], r.Value()[to:before])
	}
	if after < before {
		r.value.Resize(t.cache.Arena, after)
	}
	return r.Value()[from : from+n]
}

// Resize is Splice for the whole value, which it copies to the undo log.
func (t *Table) Resize(r *Row, n int) []byte { return t.Splice(r, 0, r.value.Len(), n) }

// Edit marks r dirty and returns the T at offset in its value, for modification in place. T must
// not contain pointers.
func Edit[T any](t *Table, r *Row, offset int) *T {
	size := arena.SizeOf[T]()
	return &arena.View[T](t.Splice(r, offset, offset+size, size))[0]
}

// Put sets the value of key to a copy of value, which must not alias that row.
func (t *Table) Put(key, value []byte) {
	r := t.Find(key)
	if r == nil {
		r = t.Create(key)
	}
	copy(t.Resize(r, len(value)), value)
}

// Delete removes the row of key, and reports whether there was one.
func (t *Table) Delete(key []byte) bool {
	r := t.Find(key)
	if len(r.Value()) == 0 {
		return false
	}
	t.Resize(r, 0)
	return true
}

// DeleteExisting deletes the row of key, which must exist. It loads the row only if a ReadView
// may need its value.
func (t *Table) DeleteExisting(key []byte) {
	if t.cache.HasReadViews() {
		t.Delete(key)
		return
	}
	s, hash := t.cache.locate(t.id, key)
	r := t.findInIndex(&s.index, hash, key)
	if r == nil {
		r = t.insert(s, hash, key)
		t.rowCount--
		t.nonResident.Add(-1)
		if u := &t.cache.undo; u.isActive {
			u.changes = append(u.changes, rowChange{row: r, dirtyIndex: wasNonResident})
		}
	}
	t.Resize(r, 0)
}

// MarkAbsent declares that key has no value, which saves its next lookup a disk read. It requires
// exclusive access.
func (t *Table) MarkAbsent(key []byte) {
	if t.nonResident.Load() > 0 {
		t.Create(key)
	}
}

// EvictIfClean evicts the row of key if it is clean.
func (t *Table) EvictIfClean(key []byte) {
	s, hash := t.cache.locate(t.id, key)
	if r := t.findInIndex(&s.index, hash, key); r != nil && t.cache.DirtySet.IsClean(r.stamp) && !t.cache.IsPinActive(r.pin()) {
		s.index.Delete(hash, r)
		t.cache.evict(r)
	}
}

// Load returns the T at the start of the value of key, or false if there is none.
// T must not contain pointers.
func Load[T any](t *Table, key []byte) (value T, ok bool) {
	if stored := arena.View[T](t.Get(key)); len(stored) > 0 {
		return stored[0], true
	}
	return value, false
}

// Meta returns the table whose keys are settings.
func (c *Cache) Meta() *Table { return c.OpenTable(Meta, WriteBack) }

// Key returns the setting's key in the Meta table.
func (s Setting) Key() []byte { return []byte{byte(s)} }

func (t *Table) findInIndex(index *arena.Index[*Row], hash uint32, key []byte) *Row {
	for r := range index.Candidates(hash) {
		if r.matches(t.id, key) {
			return r
		}
	}
	return nil
}

func (t *Table) newRow(key []byte) *Row {
	r := arena.Alloc[Row](t.cache.Arena, key)
	r.meta.Store(uint32(len(key))<<16 | uint32(t.id)<<8)
	return r
}

func (t *Table) insert(s *shard, hash uint32, key []byte) *Row {
	r := t.newRow(key)
	s.index.Insert(t.cache.Arena, hash, r)
	return r
}

// findNonIndexed is Find for a key that is not in the index of its shard s.
func (t *Table) findNonIndexed(s *shard, hash uint32, key []byte) *Row {
	c := t.cache
	if c.view != nil {
		return c.view.find(t.id, key)
	}
	if r := t.findPending(s, hash, key); r != nil {
		return r
	}
	if c.IsNonBlocking() {
		panic(c.NewMiss(t.id, key, nil))
	}
	var value []byte
	if !c.ReadFromDisk(t.id, key, func(stored []byte) { value = bytes.Clone(stored) }) {
		return nil
	}
	if !c.exclusive && c.IsFull() {
		return &Row{value: arena.WrapSlice(value)}
	}
	r := t.install(key, value)
	r.markLoaded(NoPin)
	return r
}

func (t *Table) findPending(s *shard, hash uint32, key []byte) *Row {
	if !t.cache.hasPending.Load() {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return t.findInIndex(&s.pending, hash, key)
}

// install makes the row of key resident with value, as read from disk, unless it is resident
// already. An empty value is cached too. It returns the row, or nil if the disk has no valid rows.
func (t *Table) install(key, value []byte) *Row {
	c := t.cache
	s, hash := c.locate(t.id, key)
	s.mu.Lock()
	defer s.mu.Unlock()
	r := cmp.Or(t.findInIndex(&s.index, hash, key), t.findInIndex(&s.pending, hash, key))
	if r != nil || t.nonResident.Load() == 0 {
		return r
	}
	r = t.newRow(key)
	r.value.Resize(c.Arena, len(value))
	if copy(r.Value(), value); c.exclusive {
		c.addToIndex(r)
	} else {
		s.pending.Insert(c.Arena, hash, r)
		c.hasPending.Store(true)
	}
	return r
}
