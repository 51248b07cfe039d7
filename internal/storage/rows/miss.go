package rows

import (
	"bytes"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// A Miss aborts an operation that cannot continue under the engine's lock. After
// [Cache.StopBlocking], a lookup of a row that is only on disk panics with a *Miss. The
// engine recovers it with [Try], rolls back, releases the lock, loads the rows and
// runs the operation again. So any code that looks up a row must release its own locks
// when it is unwound.
//
// A Miss without rows only restarts the operation.
type Miss struct {
	// NeedsReadView means that the operation takes too long to run under the lock.
	NeedsReadView bool

	generation uint64 // DirtySet.Generation when the first row was missed
	loads      []load
}

type load struct {
	diskKey []byte
	value   []byte
	install Installer // nil for a row that the Cache holds
}

// An Installer makes a value resident outside the Cache, and protects it with pin. It is called
// under the engine's lock, and only if no checkpoint has completed since the miss.
type Installer func(value []byte, pin Pin)

// Try calls operation, and returns the Miss that aborted it, or nil.
func Try(operation func()) (miss *Miss) {
	defer Recover(&miss)
	operation()
	return nil
}

// Recover stores in miss the Miss that has aborted its caller, which must defer it.
func Recover(miss **Miss) {
	if cause := recover(); cause != nil {
		*miss = ToMiss(cause)
	}
}

// ToMiss returns the Miss that recover has returned. It panics again with any other cause.
func ToMiss(cause any) *Miss {
	miss, ok := cause.(*Miss)
	if !ok && cause != nil {
		panic(cause)
	}
	return miss
}

// Gather calls read with each index below count, even after one call is aborted, and then
// aborts with the misses of all calls. Their rows are then loaded in one round. read must not
// modify the state.
func Gather(count int, read func(index int)) {
	var misses *Miss
	for next := 0; next < count; {
		misses = misses.Merge(readUntilMiss(&next, count, read))
	}
	if misses != nil {
		panic(misses)
	}
}

func readUntilMiss(next *int, count int, read func(int)) (miss *Miss) {
	defer Recover(&miss)
	for *next < count {
		*next++
		read(*next - 1)
	}
	return nil
}

// Merge returns the union of m and other, either of which may be nil. It may modify m.
func (m *Miss) Merge(other *Miss) *Miss {
	if m == nil {
		return other
	}
	if other != nil {
		if len(m.loads) == 0 {
			m.generation = other.generation
		}
		m.NeedsReadView = m.NeedsReadView || other.NeedsReadView
		m.loads = append(m.loads, other.loads...)
	}
	return m
}

// Split returns the distinct rows of m in key order, as misses of up to rowCount rows. It returns
// at least one.
func (m *Miss) Split(rowCount int) []*Miss {
	slices.SortFunc(m.loads, func(a, b load) int { return bytes.Compare(a.diskKey, b.diskKey) })
	m.loads = slices.CompactFunc(m.loads, func(a, b load) bool { return bytes.Equal(a.diskKey, b.diskKey) })
	if len(m.loads) <= rowCount {
		return []*Miss{m}
	}
	var parts []*Miss
	for loads := range slices.Chunk(m.loads, rowCount) {
		parts = append(parts, &Miss{generation: m.generation, loads: loads})
	}
	return parts
}

// StopBlocking makes lookups abort with a [Miss] instead of reading the disk.
func (c *Cache) StopBlocking() { c.isNonBlocking = true }

// IsNonBlocking reports whether operations on c may be aborted with a [Miss]. It is false for
// the cache of a [ReadView].
func (c *Cache) IsNonBlocking() bool { return c.isNonBlocking && !c.undo.isIrreversible }

// RequireReadView aborts a read that holds the engine's lock, so that it runs again on a
// [ReadView]. Otherwise it does nothing.
func (c *Cache) RequireReadView() {
	if c.IsNonBlocking() {
		panic(&Miss{NeedsReadView: true})
	}
}

// MaxLockedItems is the number of items that a read may visit under the engine's lock.
const MaxLockedItems = 1024

// RequireReadViewFor is RequireReadView for a read that is about to visit itemCount items, if
// that exceeds MaxLockedItems.
func (c *Cache) RequireReadViewFor(itemCount int) {
	if itemCount > MaxLockedItems {
		c.RequireReadView()
	}
}

// RequireMemory aborts a read that holds the engine's lock while the cache is full. The read runs
// again after an eviction.
func (c *Cache) RequireMemory() {
	if c.IsNonBlocking() && c.IsFull() {
		panic(new(Miss))
	}
}

// NewMiss returns the Miss of one row. If install is nil, the row is loaded into c.
func (c *Cache) NewMiss(table TableID, key []byte, install Installer) *Miss {
	diskKey := AppendDiskKey(make([]byte, 0, 1+len(key)), table, key)
	return &Miss{generation: c.DirtySet.Generation, loads: []load{{diskKey: diskKey, install: install}}}
}

const (
	// A read that takes longer than slowReadTime has probably waited for the device. Faster reads
	// only use the CPU, and gain nothing from concurrency.
	slowReadTime       = 250 * time.Microsecond
	maxConcurrentReads = 32
)

// ReadMissed reads the rows of m from disk, and calls pause between reads. The caller must not hold
// the engine's lock.
func (c *Cache) ReadMissed(m *Miss, pause func()) error {
	read := func(l *load) error {
		return c.Disk.Get(l.diskKey, func(value []byte) { l.value = bytes.Clone(value) })
	}
	next := 0
	for isSlow := false; next < len(m.loads) && !isSlow; next++ {
		pause()
		startedAt := time.Now()
		if err := read(&m.loads[next]); err != nil {
			return err
		}
		isSlow = time.Since(startedAt) > slowReadTime
	}
	var readers errgroup.Group
	readers.SetLimit(maxConcurrentReads)
	for i := next; i < len(m.loads); i++ {
		readers.Go(func() error { return read(&m.loads[i]) })
	}
	return readers.Wait()
}

// InstallMissed makes the rows that ReadMissed has read resident, and protects them with pin. It
// returns false, and does nothing, if the disk has changed since the miss.
func (c *Cache) InstallMissed(m *Miss, pin Pin) bool {
	if len(m.loads) > 0 && m.generation != c.DirtySet.Generation {
		return false
	}
	for _, l := range m.loads {
		if l.install != nil {
			l.install(l.value, pin)
		} else {
			c.tables[l.diskKey[0]].install(l.diskKey[1:], l.value).markLoaded(pin)
		}
	}
	m.loads = nil
	return true
}
