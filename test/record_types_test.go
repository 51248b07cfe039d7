package test

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tlcache/durable"
	"tlcache/durable/journal"
	"tlcache/internal/state"
	"tlcache/internal/state/keyspace"
	"tlcache/internal/state/likes"
	"tlcache/internal/state/record"
)

// A record type that the generator never causes is not covered by the model, crash, backup
// or archive tests.
func TestGeneratorCausesEveryRecordType(t *testing.T) {
	t.Parallel()
	mt := newModelTest(startServer(t, withFlushAllowed), newRNG(1))
	fieldsByOp := map[record.Op]record.Fields{}
	findMissing := func() (names []string) {
		for recordType := range state.AllRecordTypes() {
			isForFormat1 := recordType.Op == likes.OpEraseLikes || recordType.Op == likes.OpIndexLikes
			if _, isLogged := fieldsByOp[recordType.Op]; !isLogged && !isForFormat1 {
				names = append(names, recordType.Name)
			}
		}
		return names
	}
	// A day's step of the clock expires tokens. It also starts a purge, which may trim records
	// before they are read, so the number of rounds is not fixed.
	for round := 0; round < 20 && len(findMissing()) > 0; round++ {
		for range 150 {
			mt.checkRandomPipeline()
			mt.moveClock(5 * time.Millisecond)
		}
		mt.check(cmd("TL.FOLLOW", "large", pickMembers(mt.gen.RNG, true)[:2*keyspace.ReclaimStepItems]))
		mt.check(cmd("TL.DROP", "large"))                            // the generator's keys are too small to be retired
		mt.checkAll(listPosts(77, 10_001, 10_300, "REPLYTO", 1, 78)) // enough replies for a reply index
		mt.collectLoggedFields(fieldsByOp)
		mt.moveClock(25 * time.Hour)
		mt.finishErasure()
		mt.collectLoggedFields(fieldsByOp)
		mt.checkAllData()
		mt.check(cmd("FLUSHALL")) // not in the generator, because it needs --allow-flush
		mt.collectLoggedFields(fieldsByOp)
		mt.checkAllData()
	}
	if missing := findMissing(); len(missing) > 0 {
		t.Errorf("the log has no record of the types %v: add their commands to the model and the generator", missing)
	}
	for recordType := range state.AllRecordTypes() {
		if undeclared := fieldsByOp[recordType.Op] &^ recordType.Fields; undeclared != 0 {
			t.Errorf("%s records use the fields %#x, which their type does not declare", recordType.Name, undeclared)
		}
	}
}

// collectLoggedFields adds the nonzero fields of each record in the log to fieldsByOp.
func (s *server) collectLoggedFields(fieldsByOp map[record.Op]record.Fields) {
	s.t.Helper()
	directory, err := durable.Inspect(s.disk.CrashClone(vfs.CrashCloneCfg{}), s.cfg.Dir, s.cfg.Log)
	s.requireNoError("inspect the data directory of", err)
	defer directory.Close()
	log, err := journal.Open(directory)
	s.requireNoError("open the log of", err)
	defer log.Close()
	start, hasRecords, err := log.Start()
	if s.requireNoError("find the log start of", err); !hasRecords {
		return
	}
	s.requireNoError("read the log of", log.ReadFrom(start, func(data []byte) error {
		return record.ForEach(data, 0, func(r *record.Record, _ uint64) error {
			fieldsByOp[r.Op] |= record.Fields(binary.LittleEndian.Uint16(r.Append(nil)[1:]))
			return nil
		})
	}))
}
