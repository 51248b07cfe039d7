package checkpoint_test

import (
	"bytes"
	"encoding/binary"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"tlcache/durable/store"
	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/checkpoint"
)

const counterCount = 50

type counter struct {
	name  byte
	value uint64
	stamp checkpoint.Stamp
}

// An owner records the values on disk, to verify each OnSaved call.
type owner struct {
	t    *testing.T
	disk [counterCount]uint64
}

func (*owner) Stamp(c *counter) *checkpoint.Stamp { return &c.stamp }

func (*owner) Prefetch([]*counter) {}

func (*owner) Save(c *counter, b *checkpoint.Batch) {
	binary.BigEndian.PutUint64(b.Add(store.Set, []byte{c.name}, 8), c.value)
}

func (o *owner) OnSaved(c *counter) {
	if o.disk[c.name] != c.value {
		o.t.Fatalf("counter %d is reported saved with value %d, but the disk has %d", c.name, c.value, o.disk[c.name])
	}
}

func newBatch(t *testing.T) *checkpoint.Batch {
	a := arena.New()
	b := checkpoint.NewBatch(a)
	t.Cleanup(func() {
		if b.Free(); a.LiveBytes() != 0 {
			t.Errorf("a freed batch holds %d bytes", a.LiveBytes())
		}
		a.Close()
	})
	return b
}

func TestCheckpointCapturesStateAtItsStart(t *testing.T) {
	rng, dirtySet, o := rand.New(rand.NewPCG(1, 0)), checkpoint.NewDirtySet(), &owner{t: t}
	trackers := []*checkpoint.Tracker[counter]{checkpoint.NewTracker(dirtySet, o), checkpoint.NewTracker(dirtySet, o)}
	var counters [counterCount]counter
	write := func(maxWrites int) {
		for range rng.IntN(maxWrites) {
			i := rng.IntN(counterCount)
			c := &counters[i]
			if dirtySet.IsClean(c.stamp) && c.value != o.disk[i] {
				t.Fatalf("counter %d is clean with value %d, but the disk has %d", i, c.value, o.disk[i])
			}
			trackers[i%len(trackers)].MarkDirty(c, &c.stamp, 8)
			c.name, c.value = byte(i), c.value+1
		}
	}
	save := func(round, writesPerStep int) {
		var expected [counterCount]uint64
		for i, c := range counters {
			expected[i] = c.value
		}
		batch := newBatch(t)
		dirtySet.StartCheckpoint(batch)
		for write(writesPerStep); !dirtySet.Capture(3); {
			write(writesPerStep)
		}
		for row := range batch.Sorted(func() { write(writesPerStep) }) {
			o.disk[row.Key[0]] = binary.BigEndian.Uint64(row.Value)
		}
		if o.disk != expected {
			t.Fatalf("round %d: the disk has %v, expected %v", round, o.disk, expected)
		}
		for write(writesPerStep); !dirtySet.Release(3); {
			write(writesPerStep)
		}
	}
	const rounds = 30
	for round := range rounds {
		write(60)
		save(round, 5)
	}
	save(rounds, 1)
	for i, c := range counters {
		if !dirtySet.IsClean(c.stamp) {
			t.Errorf("counter %d is not clean after a checkpoint with no write", i)
		}
	}
}

func TestBatchSortsAndKeepsTheLastOfEachKey(t *testing.T) {
	rng, batch, expected := rand.New(rand.NewPCG(1, 0)), newBatch(t), map[string]store.Row{}
	for i := range 3000 {
		// Keys that differ only in trailing zeros, or only far from their start.
		key := strings.Repeat("\x00", rng.IntN(24)) + strings.Repeat("k", rng.IntN(20))
		row := store.Row{Op: store.Op(i % 3), Key: []byte(key), Value: bytes.Repeat([]byte{byte(i)}, rng.IntN(1<<rng.IntN(18))/(1+i%4))}
		copy(batch.Add(row.Op, row.Key, len(row.Value)), row.Value)
		expected[key] = row
	}
	var keys []string
	for got := range batch.Sorted(func() {}) {
		keys = append(keys, string(got.Key))
		if row := expected[string(got.Key)]; got.Op != row.Op || !bytes.Equal(got.Value, row.Value) {
			t.Errorf("key %q has op %d and value %.8x, expected %d and %.8x", got.Key, got.Op, got.Value, row.Op, row.Value)
		}
	}
	if sorted := slices.Sorted(maps.Keys(expected)); !slices.Equal(keys, sorted) {
		t.Errorf("keys are %q, expected %q", keys, sorted)
	}
}
