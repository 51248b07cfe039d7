package rows

import (
	"bytes"
	"errors"
	"slices"
	"sync"

	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/checkpoint"
)

// ErrReadViewExpired is the panic value of a lookup in a ReadView whose old row versions have been
// discarded, because they exceeded Config.HistoryBytes or because of [Cache.DisableRollback].
var ErrReadViewExpired = errors.New("the read view has expired")

// A ReadView is the rows of a Cache as of one moment, while writes continue. It holds the engine's
// lock only to copy one row, and reads the disk without it. It is not safe for concurrent use.
type ReadView struct {
	live      *Cache
	sequence  uint64
	rowCounts [tableCount]int64
	// These are guarded by the engine's lock.
	isExpired, isRetained bool

	lock  sync.Locker
	pause func()

	copies    map[string]*Row // recently read, by disk key
	copyBytes int
}

// maxCopyBytes holds the inner nodes of the sets that a read visits repeatedly.
const maxCopyBytes = 1 << 20

// A history holds the versions of rows that were replaced while a ReadView was open. Writers
// access it under the exclusive lock. Readers read versions under the shared lock.
type history struct {
	mu           sync.Mutex  // orders changes to views under the shared lock
	views        []*ReadView // open and not expired, oldest first
	lastSequence uint64

	versions map[string][]version // by disk key, oldest first
	queue    []string             // the disk key of each version, oldest first
	bytes    int64
}

// A version is the value of a row for the views up to sequence that have no earlier version.
type version struct {
	sequence uint64
	value    []byte
}

const versionOverheadBytes = 128

// OpenReadView returns a view of the current rows. The caller must hold the engine's lock.
func (c *Cache) OpenReadView() *ReadView {
	v, h := &ReadView{live: c}, &c.history
	for id := range c.tables {
		v.rowCounts[id] = c.tables[id].rowCount
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lastSequence++
	v.sequence, h.views = h.lastSequence, append(h.views, v)
	return v
}

// Retain exempts v from Config.HistoryBytes, for a read that cannot start again. The caller must
// hold the engine's exclusive lock.
func (v *ReadView) Retain() { v.isRetained = true }

// Close closes v. The caller must hold the engine's lock.
func (v *ReadView) Close() {
	h := &v.live.history
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.views = slices.DeleteFunc(h.views, func(open *ReadView) bool { return open == v }); len(h.views) == 0 {
		h.versions, h.queue, h.bytes = nil, nil, 0
	}
}

// NewCache returns a read-only Cache of the rows of v. Its lookups take lock, which must be the
// engine's shared lock, and call pause while they do not hold it.
func (v *ReadView) NewCache(lock sync.Locker, pause func()) *Cache {
	v.lock, v.pause = lock, pause
	c := newCache(v.live.Config, checkpoint.NewDirtySet())
	c.view = v
	for id, rowCount := range v.rowCounts {
		c.tables[id].rowCount = rowCount
		c.tables[id].nonResident.Store(rowCount)
	}
	return c
}

// RunLocked calls step under the engine's shared lock, unless v has expired.
func (v *ReadView) RunLocked(step func()) {
	v.lock.Lock()
	defer v.lock.Unlock()
	if v.isExpired {
		panic(ErrReadViewExpired)
	}
	step()
}

// ReadValue returns a value that writers preserve before they change it. findInMemory is called
// under the lock, and returns a copy of the value, or else the Miss of its row.
func (v *ReadView) ReadValue(findInMemory func() ([]byte, *Miss)) (value []byte) {
	v.pause()
	var miss *Miss
	if v.RunLocked(func() { value, miss = findInMemory() }); miss == nil {
		return value
	}
	if err := v.live.ReadMissed(miss, func() {}); err != nil {
		v.live.ReportFailure(err)
		return nil
	}
	v.RunLocked(func() {
		// A writer may have changed the row, and a checkpoint saved it, before the disk read.
		var stillMissing *Miss
		if value, stillMissing = findInMemory(); stillMissing == nil {
			return
		}
		if value = miss.loads[0].value; !v.live.IsFull() {
			v.live.InstallMissed(miss, NoPin)
		}
	})
	return value
}

func (v *ReadView) find(table TableID, key []byte) *Row {
	diskKey := AppendDiskKey(make([]byte, 0, 64), table, key)
	if r := v.copies[string(diskKey)]; r != nil {
		return r
	}
	value := v.ReadValue(func() ([]byte, *Miss) {
		for _, old := range v.live.history.versions[string(diskKey)] {
			if old.sequence >= v.sequence {
				return old.value, nil
			}
		}
		if r, isKnown := v.live.tables[table].FindResident(key); isKnown {
			return bytes.Clone(r.Value()), nil
		}
		return nil, v.live.NewMiss(table, key, nil)
	})
	if v.copyBytes += len(value) + rowOverheadBytes; v.copies == nil || v.copyBytes > maxCopyBytes {
		v.copies, v.copyBytes = map[string]*Row{}, 0
	}
	r := &Row{value: arena.WrapSlice(value)}
	v.copies[string(diskKey)] = r
	return r
}

// HasReadViews reports whether a ReadView is open. It requires exclusive access.
func (c *Cache) HasReadViews() bool { return len(c.history.views) > 0 }

// preserve saves the value of r, which is about to change, unless every open view has a version.
// Beyond limitBytes it expires the oldest views, up to the first that is retained.
func (h *history) preserve(r *Row, limitBytes int64) {
	newest, diskKey := h.views[len(h.views)-1].sequence, AppendDiskKey(make([]byte, 0, 64), r.table(), r.key())
	versions := h.versions[string(diskKey)]
	if len(versions) > 0 && versions[len(versions)-1].sequence >= newest {
		return
	}
	if h.versions == nil {
		h.versions = map[string][]version{}
	}
	key := string(diskKey)
	h.versions[key], h.queue = append(versions, version{newest, bytes.Clone(r.Value())}), append(h.queue, key)
	h.bytes += int64(r.value.Len() + versionOverheadBytes)
	// Dropping more versions than are added spreads the cost of closing a view over many writes.
	for dropped := 0; dropped < 2 || h.bytes > limitBytes; dropped++ {
		if h.dropObsoleteVersion() {
			continue
		}
		if h.bytes <= limitBytes || h.views[0].isRetained {
			return
		}
		if len(h.views) == 1 {
			h.expireAll()
			return
		}
		h.views[0].isExpired, h.views = true, h.views[1:]
	}
}

// dropObsoleteVersion drops the oldest version if no open view can read it.
func (h *history) dropObsoleteVersion() bool {
	if len(h.queue) == 0 {
		return false
	}
	key := h.queue[0]
	versions := h.versions[key]
	if versions[0].sequence >= h.views[0].sequence {
		return false
	}
	h.bytes -= int64(len(versions[0].value) + versionOverheadBytes)
	if versions[0].value, h.queue = nil, h.queue[1:]; len(versions) == 1 {
		delete(h.versions, key)
	} else {
		h.versions[key] = versions[1:]
	}
	return true
}

func (h *history) expireAll() {
	for _, v := range h.views {
		v.isExpired = true
	}
	h.views, h.versions, h.queue, h.bytes = nil, nil, nil, 0
}
