// Package walk supports the functions with which each subject converts its stored
// data back to records, for an export or an upload to the archive.
//
// A walk runs in bounded memory by discarding its row cache. Each function therefore
// receives a getter instead of a store. A store, and every value read from it, is
// valid only until the next call of any getter.
package walk

import (
	"cmp"
	"context"
	"slices"

	"tlcache/internal/state/record"
	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/sets"
)

// A Walker receives the records of one walk, and retains its first error.
type Walker struct {
	Context context.Context
	// Now is the Unix millisecond at which expiries are evaluated.
	Now int64
	// Visit receives each record, which is valid during the call.
	Visit func(*record.Record) error
	// ScanTable visits the rows of a table in key order, bypassing the row cache.
	ScanTable func(table byte, visit func(key, value []byte) error) error
	// ReadErr returns the first error of a read through the row cache.
	ReadErr func() error

	current record.Record // reused, so that Emit does not allocate
	err     error
}

// Err returns the error that stopped the walk, or nil.
func (w *Walker) Err() error { return cmp.Or(w.ReadErr(), w.err) }

// Check stops the walk if err is not nil, and reports whether the walk continues.
func (w *Walker) Check(err error) bool {
	w.err = cmp.Or(w.err, err)
	return w.Err() == nil
}

// Emit passes r to Visit, unless the walk has stopped: after a failed read, r may be wrong.
func (w *Walker) Emit(r record.Record) {
	if w.current = r; w.Err() == nil {
		w.err = w.Visit(&w.current)
	}
}

// ForEach visits the items of a set until the walk stops. It calls getSet for each
// leaf and copies the leaf, so visit may call a getter.
func ForEach[T any](w *Walker, getSet func() sets.Set[T], visit func(T)) {
	for from := uint64(0); w.Check(w.Context.Err()); {
		items := slices.Clone(getSet().LeafItemsFrom(from))
		for i := 0; i < len(items) && w.Err() == nil; i++ {
			visit(items[i])
		}
		if len(items) == 0 {
			return
		}
		if from = arena.LoadSortKey(&items[len(items)-1]) + 1; from == 0 {
			return
		}
	}
}
