package snapshot

import (
	"errors"
	"log/slog"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tlcache/durable"
	"tlcache/durable/store"
	"tlcache/internal/state/feed"
	"tlcache/internal/state/hashes"
	"tlcache/internal/state/record"
	"tlcache/internal/storage/checkpoint"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// createHashStore returns a store with n hashes of one field each.
func createHashStore(t *testing.T, n, valueBytes int) *store.Store {
	t.Helper()
	rows := must(store.Open(must(durable.Open(vfs.NewMem(), "data", slog.New(slog.DiscardHandler))), store.Config{Merger: feed.Merger}))
	t.Cleanup(func() {
		if err := rows.Close(); err != nil { // Close fails if a view is still open
			t.Error(err)
		}
	})
	empty := must(rows.View())
	defer empty.Close()
	s := Open(empty)
	defer s.Close()
	st := s.State()
	for i := range n {
		must(st.Apply(&record.Record{Op: hashes.OpSetField, Key: []byte(strconv.Itoa(i)), Text: make([]byte, valueBytes)}, 0))
	}
	batch := checkpoint.NewBatch(s.arena)
	defer batch.Free()
	st.Rows.DirtySet.StartCheckpoint(batch)
	st.Rows.SaveTableSizes(batch)
	st.Rows.DirtySet.Capture(1 << 30)
	if err := rows.Commit(t.Context(), store.Checkpoint{Position: 1, Rows: batch.Sorted(func() {})}); err != nil {
		t.Fatal(err)
	}
	return rows
}

func TestWalkUsesBoundedMemory(t *testing.T) {
	const hashCount, valueBytes = 1000, 32 << 10
	view := must(createHashStore(t, hashCount, valueBytes).View())
	defer view.Close()
	s := Open(view)
	defer s.Close()
	seen, peak := map[string]int{}, int64(0)
	err := s.Walk(t.Context(), 0, func(r *record.Record) error {
		if peak = max(peak, s.arena.MappedBytes()); r.Op == hashes.OpSetField && len(r.Text) == valueBytes {
			seen[string(r.Key)]++
		}
		return nil
	})
	if err != nil || len(seen) != hashCount || peak > 2*minCacheBytes {
		t.Errorf("saw %d of %d hashes with up to %d bytes mapped: %v", len(seen), hashCount, peak, err)
	}
}

func TestUnreadStreamIsReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rows := createHashStore(t, 1, 1)
		var streams Streams
		first := must(streams.Open(rows.View, Backup, time.Now(), 0))
		must(streams.Open(rows.View, Records, time.Now(), 0))
		time.Sleep(stallTimeout - time.Second)
		if _, err := streams.Open(rows.View, Backup, time.Now(), 0); !errors.Is(err, ErrBusy) {
			t.Fatalf("a third stream returned %v", err)
		}
		time.Sleep(2 * time.Second)
		must(streams.Open(rows.View, Backup, time.Now(), 0)).Close()
		if _, more := <-first.Chunks(); more || !errors.Is(first.Err(), ErrStalled) {
			t.Errorf("the unread stream returned %v, %v", more, first.Err())
		}
	})
}
