package rows

import (
	"slices"

	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/checkpoint"
	"tlcache/internal/util/reuse"
)

// An undoLog holds what is needed to roll back the changes since [Cache.Begin]. It never outlives
// one critical section, so no row is saved, evicted or moved while it refers to it.
type undoLog struct {
	isActive       bool
	isIrreversible bool // see Cache.DisableRollback
	isDoomed       bool // see Cache.MarkDoomed

	startDirtyBytes int64
	changes         []rowChange
	savedBytes      []byte // the removed bytes of changes, in order
	variables       []savedVariable
	hooks           []hook
}

// MaxRetainedChanges is the capacity that an undo log keeps between writes.
const MaxRetainedChanges = 1 << 14

// A rowChange replaced removedBytes at offset in row by insertedBytes.
type rowChange struct {
	row                                 *Row
	offset, insertedBytes, removedBytes uint32
	// dirtyIndex is the row's index in the dirty list if it was clean before, and otherwise
	// wasDirty or wasNonResident.
	dirtyIndex int32
}

const (
	wasDirty       = checkpoint.WasDirty
	wasNonResident = -2 // inserted by Table.DeleteExisting
)

type savedVariable struct {
	variable []byte
	value    [32]byte
}

// A hook has one of its functions set.
type hook struct{ onRollback, onCommit func() }

// A Savepoint is a point in the undo log.
type Savepoint struct {
	changeCount, variableCount, hookCount int
	dirtyBytes                            int64 // added since Begin
}

// Begin starts to record changes, until Commit. It requires exclusive access.
func (c *Cache) Begin() {
	c.undo.isActive, c.undo.isDoomed, c.undo.startDirtyBytes = true, false, c.DirtySet.DirtyBytes
}

// CanRollBack reports whether changes are being recorded.
func (c *Cache) CanRollBack() bool { return c.undo.isActive }

// HasUncommittedChanges reports whether a rollback would change a row.
func (c *Cache) HasUncommittedChanges() bool { return len(c.undo.changes) > 0 }

// Savepoint returns the current point in the undo log.
func (c *Cache) Savepoint() Savepoint {
	u := &c.undo
	return Savepoint{len(u.changes), len(u.variables), len(u.hooks), c.DirtySet.DirtyBytes - u.startDirtyBytes}
}

// RollBack undoes the changes after p.
func (c *Cache) RollBack(p Savepoint) {
	u := &c.undo
	for _, change := range slices.Backward(u.changes[p.changeCount:]) {
		c.undoChange(change)
	}
	for _, saved := range slices.Backward(u.variables[p.variableCount:]) {
		copy(saved.variable, saved.value[:])
	}
	for _, h := range slices.Backward(u.hooks[p.hookCount:]) {
		if h.onRollback != nil {
			h.onRollback()
		}
	}
	clear(u.hooks[p.hookCount:])
	u.changes, u.variables, u.hooks = u.changes[:p.changeCount], u.variables[:p.variableCount], u.hooks[:p.hookCount]
	c.DirtySet.DirtyBytes = u.startDirtyBytes + p.dirtyBytes
}

func (c *Cache) undoChange(change rowChange) {
	r, u := change.row, &c.undo
	t := &c.tables[r.table()]
	if change.dirtyIndex == wasNonResident {
		s, hash := c.locate(t.id, r.key())
		s.index.Delete(hash, r)
		c.free(r)
		t.rowCount++
		t.nonResident.Add(1)
		return
	}
	end := len(u.savedBytes) - int(change.removedBytes)
	copy(t.splice(r, int(change.offset), int(change.offset+change.insertedBytes), int(change.removedBytes)), u.savedBytes[end:])
	if u.savedBytes = u.savedBytes[:end]; change.dirtyIndex != wasDirty {
		c.dirty.MarkClean(int(change.dirtyIndex))
	}
}

// Commit makes the changes since Begin permanent, and stops recording.
func (c *Cache) Commit() {
	u := &c.undo
	u.isActive, u.isIrreversible = false, false
	if len(u.changes) > 0 {
		u.changes, u.savedBytes = reuse.Reset(u.changes, MaxRetainedChanges), reuse.Reset(u.savedBytes, reuse.MaxBytes)
	}
	if len(u.variables) > 0 {
		u.variables = reuse.Reset(u.variables, MaxRetainedChanges)
	}
	if len(u.hooks) == 0 {
		return
	}
	for _, h := range u.hooks {
		if h.onCommit != nil {
			h.onCommit()
		}
	}
	clear(u.hooks)
	u.hooks = reuse.Reset(u.hooks, MaxRetainedChanges)
}

// MarkDoomed declares that all changes since Begin will be rolled back. They continue only to
// find more missing rows.
func (c *Cache) MarkDoomed() { c.undo.isDoomed = true }

// IsDoomed reports whether MarkDoomed was called since Begin.
func (c *Cache) IsDoomed() bool { return c.undo.isActive && c.undo.isDoomed }

// DisableRollback must precede a change that cannot be undone, and that no ReadView can survive.
// It commits the earlier changes. Until the next Commit, lookups read the disk under the lock.
func (c *Cache) DisableRollback() {
	if c.IsDoomed() {
		panic(new(Miss))
	}
	if c.undo.isActive {
		c.Commit()
		c.undo.isIrreversible = true
	}
	c.history.expireAll()
}

// OnRollback registers undo to be called if the current change is rolled back. It must not look
// up a row.
func (c *Cache) OnRollback(undo func()) {
	if c.undo.isActive {
		c.undo.hooks = append(c.undo.hooks, hook{onRollback: undo})
	}
}

// OnCommit calls effect once the current change can no longer be rolled back, still under the
// lock. It must not look up a row.
func (c *Cache) OnCommit(effect func()) {
	if c.undo.isActive {
		c.undo.hooks = append(c.undo.hooks, hook{onCommit: effect})
	} else {
		effect()
	}
}

// SaveVariable must precede a change to *variable, which caches part of a row of t. A rollback then
// restores it. T has no pointers and at most 32 bytes.
func SaveVariable[T any](t *Table, variable *T) {
	if u := &t.cache.undo; u.isActive {
		saved := savedVariable{variable: arena.Bytes(variable)}
		copy(saved.value[:len(saved.variable)], saved.variable)
		u.variables = append(u.variables, saved)
	}
}
