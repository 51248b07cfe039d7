package state_test

import (
	"bytes"
	"sync"
	"testing"
	"time"

	"tlcache/durable/store"
	"tlcache/internal/state"
	"tlcache/internal/state/feed"
	"tlcache/internal/state/record"
	"tlcache/internal/state/settings"
	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/checkpoint"
	"tlcache/internal/storage/rows"
)

// A coldState runs writes as the engine does, over a disk that is a map, and counts their work. It
// does not support pushed entries.
type coldState struct {
	*state.State
	t    *testing.T
	disk map[string][]byte
	mu   sync.Mutex // orders concurrent disk reads
	work work
}

type work struct{ loadRounds, diskReads, rowChanges int }

// newColdState returns an empty state of format 2.
func newColdState(t *testing.T) *coldState {
	s := newFormat1State(t)
	s.load(state.ConfigureRecord(settings.Default()))
	return s
}

func newFormat1State(t *testing.T) *coldState {
	s := &coldState{t: t, disk: map[string][]byte{}}
	s.open()
	t.Cleanup(func() { s.Rows.Arena.Close() })
	return s
}

func (s *coldState) Get(key []byte, found func([]byte)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.work.diskReads++
	if value, ok := s.disk[string(key)]; ok {
		found(value)
	}
	return nil
}

func (s *coldState) open() {
	s.State = state.Open(rows.Config{
		Arena: arena.New(), DirtySet: checkpoint.NewDirtySet(), Disk: s,
		IsFull: func() bool { return false },
	}, feed.Config{Now: time.Now})
	s.Rows.SetExclusive(true)
}

// load applies records with blocking disk reads, as recovery does. It must precede restart.
func (s *coldState) load(records ...record.Record) {
	s.t.Helper()
	mustApply(s.t, s.State, records...)
}

// restart takes a checkpoint and opens it with an empty cache.
func (s *coldState) restart() {
	batch := checkpoint.NewBatch(s.Rows.Arena)
	s.Rows.DirtySet.StartCheckpoint(batch)
	s.Rows.SaveTableSizes(batch)
	s.Rows.DirtySet.Capture(1 << 30)
	for row := range batch.Sorted(func() {}) {
		if row.Op == store.Delete {
			delete(s.disk, string(row.Key))
		} else {
			s.disk[string(row.Key)] = bytes.Clone(row.Value)
		}
	}
	batch.Free()
	s.Rows.Arena.Close()
	s.open()
	s.Rows.StopBlocking()
}

// run calls operation until it is not aborted, and returns its work.
func (s *coldState) run(operation func()) work {
	s.t.Helper()
	for s.work = (work{}); ; s.work.loadRounds++ {
		s.Begin()
		start, changeCount := s.Savepoint(), s.Rows.DirtySet.ChangeCount
		miss := rows.Try(operation)
		if miss == nil {
			s.Commit()
			s.work.rowChanges = int(s.Rows.DirtySet.ChangeCount - changeCount)
			return s.work
		}
		s.RollBack(start)
		if s.Commit(); miss.NeedsReadView {
			s.t.Fatal("a write requires a read view")
		}
		miss = miss.Split(1 << 30)[0]
		if err := s.Rows.ReadMissed(miss, func() {}); err != nil || !s.Rows.InstallMissed(miss, rows.NoPin) {
			s.t.Fatalf("the missed rows were not installed: error %v", err)
		}
	}
}

// applyAll gathers the misses of records, like engine.Tx.ApplyAll.
func (s *coldState) applyAll(records ...record.Record) error {
	var misses *rows.Miss
	for i := range records {
		before := s.Savepoint()
		if miss := rows.Try(func() { _, _ = s.Apply(&records[i], 0) }); miss != nil {
			s.RollBack(before)
			misses = misses.Merge(miss)
		}
	}
	if misses != nil {
		panic(misses)
	}
	return nil
}

func (s *coldState) write(records ...record.Record) work {
	s.t.Helper()
	return s.run(func() { _ = s.applyAll(records...) })
}

// The limits on one step with a cold cache. They do not depend on the size of the data.
const (
	maxLoadRounds = 32
	maxDiskReads  = 1000
	maxRowChanges = 2500
)

func (s *coldState) expectBounded(name string, actual work) {
	s.t.Helper()
	if limit := (work{maxLoadRounds, maxDiskReads, maxRowChanges}); actual.loadRounds > limit.loadRounds ||
		actual.diskReads > limit.diskReads || actual.rowChanges > limit.rowChanges {
		s.t.Fatalf("%s took %+v, expected at most %+v", name, actual, limit)
	}
}

// runTasks runs the tasks that are due at now, restarts before every step, and checks that each is bounded.
func (s *coldState) runTasks(now int64) (stepCount int) {
	s.t.Helper()
	for hasTask := false; ; stepCount++ {
		s.restart()
		if w := s.run(func() { hasTask = s.HasTask(now) }); w.diskReads > 10 {
			s.t.Fatalf("HasTask read %d rows, expected at most 10", w.diskReads)
		}
		if !hasTask {
			return stepCount
		}
		w := s.run(func() { _ = s.RunTask(now, s.applyAll) })
		if s.expectBounded("a step", w); w.rowChanges == 0 {
			s.t.Fatalf("step %d changed no row", stepCount)
		}
	}
}

// countRows counts the rows of the last checkpoint by table.
func (s *coldState) countRows() map[rows.TableID]int {
	counts := map[rows.TableID]int{}
	for key := range s.disk {
		counts[rows.TableID(key[0])]++
	}
	delete(counts, rows.Meta)
	return counts
}

// expectNoRows checks the given tables, or all except Meta if there are none.
func (s *coldState) expectNoRows(tables ...rows.TableID) {
	s.t.Helper()
	counts := s.countRows()
	if len(tables) == 0 && len(counts) > 0 {
		s.t.Errorf("the row counts by table are %v, expected no rows", counts)
	}
	for _, table := range tables {
		if counts[table] > 0 {
			s.t.Errorf("table %d has %d rows, expected none", table, counts[table])
		}
	}
}
