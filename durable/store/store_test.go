package store_test

import (
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"tlcache/durable"
	"tlcache/durable/store"
)

// Each checkpoint's position is its index, and expected holds the rows a to d after
// it. Pebble's default merger concatenates.
var history = []struct {
	eraseFirst bool
	rows       []store.Row
	expected   [4]string
}{
	{},
	{false, []store.Row{makeRow(store.Set, "a", "1"), makeRow(store.Set, "b", "1"), makeRow(store.Merge, "c", "1")}, [4]string{"1", "1", "1", ""}},
	{false, []store.Row{makeRow(store.Delete, "a", ""), makeRow(store.Merge, "b", "2"), makeRow(store.Set, "d", "2")}, [4]string{"", "12", "1", "2"}},
	{true, []store.Row{makeRow(store.Set, "a", "3"), makeRow(store.Merge, "b", "3")}, [4]string{"3", "3", "", ""}},
	{false, nil, [4]string{"3", "3", "", ""}},
}

func makeRow(op store.Op, key, value string) store.Row {
	return store.Row{Op: op, Key: []byte(key), Value: []byte(value)}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openStore(t *testing.T, fs vfs.FS) *store.Store {
	t.Helper()
	directory, err := durable.Open(fs, "data", slog.New(slog.DiscardHandler))
	must(t, err)
	s, err := store.Open(directory, store.Config{CacheBytes: 1 << 20})
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(s.Close(), directory.Close())) })
	must(t, directory.Commit())
	return s
}

func commitHistory(t *testing.T, s *store.Store, position uint64) error {
	h := history[position]
	return s.Commit(t.Context(), store.Checkpoint{Position: position, EraseFirst: h.eraseFirst, Rows: slices.Values(h.rows)})
}

// checkRows checks that the rows match the store's position, and returns that
// position.
func checkRows(t *testing.T, s *store.Store) uint64 {
	t.Helper()
	position, err := s.Position()
	must(t, err)
	var got [4]string
	for i := range got {
		must(t, s.Get([]byte{byte('a' + i)}, func(value []byte) { got[i] = string(value) }))
	}
	if expected := history[position].expected; got != expected {
		t.Fatalf("at position %d the rows are %q, expected %q", position, got, expected)
	}
	return position
}

func TestCommitIsAtomicAfterAPowerCutAtAnyPoint(t *testing.T) {
	fs, rng := vfs.NewCrashableMem(), rand.New(rand.NewPCG(1, 0))
	var mu sync.Mutex // Pebble also writes in the background
	var crashes []vfs.FS
	takeCrashes := func() (taken []vfs.FS) {
		mu.Lock()
		defer mu.Unlock()
		taken, crashes = crashes, nil
		return taken
	}
	s := openStore(t, errorfs.Wrap(fs, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
			mu.Lock()
			defer mu.Unlock()
			crashes = append(crashes, fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * rng.IntN(3), RNG: rng}))
		}
		return nil
	})))
	for position := uint64(1); position < uint64(len(history)); position++ {
		takeCrashes()
		must(t, commitHistory(t, s, position))
		for i, crash := range takeCrashes() {
			recovered := openStore(t, crash)
			if checkRows(t, recovered) < position { // leftover files must not break the retry
				must(t, commitHistory(t, recovered, position))
			}
			if got := checkRows(t, recovered); got != position {
				t.Fatalf("crash %d in commit %d: the position is %d after a retry", i, position, got)
			}
		}
		if got := checkRows(t, openStore(t, fs.CrashClone(vfs.CrashCloneCfg{}))); got != position {
			t.Fatalf("a crash after commit %d left position %d", position, got)
		}
	}
}

func TestFailedCommitChangesNothing(t *testing.T) {
	fault := &errorfs.Toggle{Injector: errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileWrite && strings.HasPrefix(op.Path, "data/staging/") {
			return errorfs.ErrInjected
		}
		return nil
	})}
	s := openStore(t, errorfs.Wrap(vfs.NewMem(), fault))
	must(t, commitHistory(t, s, 1))
	fault.On()
	if err := commitHistory(t, s, 2); !errors.Is(err, errorfs.ErrInjected) {
		t.Errorf("a commit that cannot write returned error %v, expected %v", err, errorfs.ErrInjected)
	}
	if got := checkRows(t, s); got != 1 {
		t.Errorf("a failed commit moved the position from 1 to %d", got)
	}
}
