package timelinecache

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/checkpoint"
	"tlcache/internal/util/slot"
	"tlcache/internal/util/steps"
)

// A fixture is a cache that hides the ids in hidden, and retweets of them.
type fixture struct {
	*Cache
	memory      *arena.Arena
	hidden      map[uint64]bool
	evaluations int
	added       uint32
}

func newFixture(t *testing.T, limit int) *fixture {
	r := &fixture{memory: arena.New(), hidden: map[uint64]bool{}}
	t.Cleanup(r.memory.Close)
	r.Cache = New(r.memory, limit, func(e Entry) bool {
		r.evaluations++
		return r.isHidden(e)
	})
	return r
}

func (r *fixture) isHidden(e Entry) bool {
	return r.hidden[e.ID] || e.RetweetOf != 0 && r.hidden[e.RetweetOf]
}

func (r *fixture) add(key string, pushed ...Entry) (*Partition, *Timeline) {
	r.added++
	p := r.Partition([]byte(key))
	return p, p.Add([]byte(key), uint32(slot.Partition([]byte(key)))<<slot.NumberBits|r.added, pushed)
}

func (r *fixture) find(key string) (*Partition, *Timeline) {
	p := r.Partition([]byte(key))
	return p, p.Find([]byte(key))
}

func (r *fixture) deliver(post Post, reaches bool, timelines ...uint32) int {
	var b Batch
	b.AddPost(post)
	b.AddTimelines(slices.Sorted(slices.Values(timelines)))
	return r.Deliver(&b, func(uint32, int) bool { return reaches })
}

func (r *fixture) compact(betweenSteps func()) {
	r.memory.StartCompaction()
	for i := range slot.PartitionCount {
		r.Compact(i, checkpoint.NewDirtySet(), steps.NewLimiter(8, betweenSteps))
		betweenSteps()
	}
	r.memory.FinishCompaction()
}

// reserveEntrySlots makes an empty entry table allocate from index slotCount.
func (r *fixture) reserveEntrySlots(slotCount int) {
	t, blocks := &r.entries, make(entryView, slotCount/blockEntries+1)
	t.used, t.marked = make(bitmap, len(blocks)*blockEntries/64), make(bitmap, len(blocks)*blockEntries/64)
	t.blocks.Store(&blocks)
	t.firstFreeWord = slotCount / 64
}

func (r *fixture) collect() { r.CollectGarbage(nil) }

func makeConsecutiveEntries(first, n int) (entries []Entry) {
	for id := range uint64(n) {
		entries = append(entries, Entry{ID: uint64(first) + id})
	}
	return entries
}

// A modelRing is the model of a ring: entries sorted by id.
type modelRing struct {
	entries    []Entry
	overflowed bool
}

func (m *modelRing) search(id uint64) (int, bool) {
	return slices.BinarySearchFunc(m.entries, id, func(e Entry, id uint64) int { return cmp.Compare(e.ID, id) })
}

func (m *modelRing) add(e Entry, limit int) (kept bool) {
	i, found := m.search(e.ID)
	if found {
		return false
	}
	if m.entries = slices.Insert(m.entries, i, e); len(m.entries) <= limit {
		return true
	}
	m.entries, m.overflowed = m.entries[1:], true
	return i > 0
}

type modelTimeline struct {
	pushed modelRing
	window *modelRing
}

// A modelTest applies the same random operations to a cache and to its model.
type modelTest struct {
	*fixture
	t        *testing.T
	rng      *rand.Rand
	keys     []string
	expected map[string]*modelTimeline
	steps    uint64
}

// randomID returns an id that is usually recent, like real ids, but may have any
// age.
func (mt *modelTest) randomID() uint64 {
	switch mt.rng.IntN(400) {
	case 0:
		return 0
	case 1:
		return math.MaxUint64
	}
	return mt.steps + 1 - mt.rng.Uint64N(min(mt.steps+1, 1<<mt.rng.IntN(14)))
}

func (mt *modelTest) randomEntry() Entry {
	return Entry{ID: mt.randomID(), Author: mt.rng.Uint64N(2), Flags: mt.rng.Uint32N(2), RetweetOf: mt.rng.Uint64N(2) * mt.randomID()}
}

func (mt *modelTest) step() {
	mt.steps++
	key, e := mt.keys[mt.rng.IntN(len(mt.keys))], mt.randomEntry()
	p, timeline := mt.find(key)
	expected := mt.expected[key]
	switch choice := mt.rng.IntN(1000); {
	case choice < 400:
		kept := expected.pushed.add(e, mt.Limit())
		if got := mt.CanPush(timeline, e.ID); got != kept {
			mt.t.Fatalf("step %d: CanPush(%s, %d) = %t, expected %t", mt.steps, key, e.ID, got, kept)
		}
		if kept {
			p.Push(timeline, e)
		}
	case choice < 750:
		mt.post(e)
	case choice < 850 && len(expected.pushed.entries) > 0:
		i := mt.rng.IntN(len(expected.pushed.entries))
		p.Remove(timeline, expected.pushed.entries[i].ID)
		expected.pushed.entries = slices.Delete(expected.pushed.entries, i, i+1)
	case choice < 900:
		timeline.SavedBelow = math.MaxUint64
		mt.PackTimelines(p.index, checkpoint.NewDirtySet(), nil, math.MaxUint32, func([]byte) {})
	case choice < 980:
		mt.hidden[e.ID] = !mt.hidden[e.ID]
		mt.InvalidateVisibility(e.ID)
	case choice < 990:
		// Reuse another ring's entries, so that they are shared.
		other := mt.expected[mt.keys[0]].pushed.entries
		expected.window = &modelRing{slices.Clone(other), len(other) == mt.Limit()}
		p.SetWindow(timeline, WindowContents{OldestFirst: other})
	case choice < 995:
		p.DropWindow(timeline)
		expected.window = nil
	default:
		p.Unlink(timeline)
		mt.Free(timeline)
		mt.add(key, expected.pushed.entries...)
		expected.window = nil
	}
	mt.check(key)
}

func (mt *modelTest) post(e Entry) {
	var numbers []uint32
	expected := 0
	for _, key := range mt.keys[mt.rng.IntN(len(mt.keys)):] {
		_, timeline := mt.find(key)
		numbers = append(numbers, timeline.Number)
		if w := mt.expected[key].window; w != nil && w.add(e, mt.Limit()) {
			expected++
		}
	}
	if got := mt.deliver(Post{Entry: e, Position: mt.steps}, true, numbers...); got != expected {
		mt.t.Fatalf("step %d: delivering %+v added %d entries, expected %d", mt.steps, e, got, expected)
	}
}

func (mt *modelTest) check(key string) {
	span := Span{Min: mt.randomID(), Max: mt.randomID(), OldestFirst: mt.rng.IntN(2) == 0}
	if mt.rng.IntN(2) == 0 {
		span.Min, span.Max = 0, math.MaxUint64
	}
	p, timeline := mt.find(key)
	expected, w := mt.expected[key], p.Window(timeline)
	mt.checkRing("pushed entries of "+key, span, newPushedCursor(mt.Cache, timeline, span), &expected.pushed)
	if (w == nil) != (expected.window == nil) || w != nil && w.IsPartial() != expected.window.overflowed {
		mt.t.Fatalf("step %d: the window of %s is %+v, expected %+v", mt.steps, key, w, expected.window)
	}
	if w != nil {
		mt.checkRing("window of "+key, span, newWindowCursor(mt.Cache, w, span), expected.window)
	}
}

func (mt *modelTest) checkRing(name string, span Span, cursor Cursor, model *modelRing) {
	var got []Entry
	for !cursor.IsDone() {
		got = cursor.Next(got, 1+mt.rng.IntN(30))
	}
	expected := slices.DeleteFunc(slices.Clone(model.entries), func(e Entry) bool { return e.ID < span.Min || e.ID > span.Max })
	if !span.OldestFirst {
		slices.Reverse(expected)
	}
	if !slices.EqualFunc(got, expected, func(g, w Entry) bool { return g.withoutVisibility() == w && g.IsHidden() == mt.isHidden(w) }) {
		mt.t.Fatalf("step %d: %s in %+v:\n got %+v\nexpected %+v", mt.steps, name, span, got, expected)
	}
}

func TestRingsAgreeWithSortedSlices(t *testing.T) {
	for seed, limit := range []int{1, 2, 5, 100, 5, 100} {
		t.Run(fmt.Sprintf("seed %d limit %d", seed, limit), func(t *testing.T) {
			mt := &modelTest{fixture: newFixture(t, limit), t: t, rng: rand.New(rand.NewPCG(uint64(seed), 0)), expected: map[string]*modelTimeline{}}
			mt.keys = []string{"a", "b", "c", "d", "{e}1", "{e}2", "{e}3", ""}
			for _, key := range mt.keys {
				mt.add(key)
				mt.expected[key] = new(modelTimeline)
			}
			if seed >= 4 { // references exceed three bytes until collections relocate them
				mt.reserveEntrySlots(1<<24 - 64)
				for range 2000 {
					mt.step()
				}
			}
			for range 5 {
				mt.CollectGarbage(steps.NewLimiter(1+seed*seed*4, func() {
					mt.step()
					mt.step()
				}))
				mt.compact(mt.step)
			}

			expected, distinct := Stats{Timelines: int64(len(mt.keys))}, map[Entry]bool{}
			for m := range maps.Values(mt.expected) {
				for _, e := range slices.Concat(m.pushed.entries, cmp.Or(m.window, new(modelRing)).entries) {
					expected.Entries++
					distinct[e] = true
				}
			}
			if got := mt.Stats(); got.Timelines != expected.Timelines || got.Entries != expected.Entries {
				t.Errorf("Stats() = %+v, expected %d timelines and %d entries", got, expected.Timelines, expected.Entries)
			}
			if mt.collect(); mt.EntryBytes() != int64(len(distinct))*bytesPerEntry {
				t.Errorf("the table has %d entries, expected the %d distinct ones", mt.EntryBytes()/bytesPerEntry, len(distinct))
			}
			mt.Clear()
			mt.collect()
			if mt.compact(func() {}); mt.memory.MappedBytes() != 0 {
				t.Errorf("a cleared cache has %d bytes live and %d mapped", mt.memory.LiveBytes(), mt.memory.MappedBytes())
			}
		})
	}
}

func TestCollectionCompactsSparseEntries(t *testing.T) {
	const n = 100_000
	r := newFixture(t, n)
	all := makeConsecutiveEntries(1, n)
	p, large := r.add("large", all...)
	var survivors []Entry
	for i := 0; i < n; i += 100 {
		survivors = append(survivors, all[i])
	}
	_, small := r.add("small", survivors...)
	before := r.memory.LiveBytes()
	p.Unlink(large)
	r.collect()
	r.collect()
	if after := r.memory.LiveBytes(); after > before/20 {
		t.Errorf("keeping one entry in 100 reduced memory from %d bytes to %d", before, after)
	}
	if got, _ := r.AppendPushed(nil, small, 0); !slices.Equal(got, survivors) {
		t.Errorf("the survivors are %v, expected %v", got, survivors)
	}
}

func TestDeliveryFiltering(t *testing.T) {
	for _, c := range []struct {
		name     string
		post     Post
		reaches  bool
		expected int
	}{
		{"that needs no reach check", Post{Entry: Entry{ID: 51}, Position: 11}, false, 1},
		{"already pulled", Post{Entry: Entry{ID: 51}, Position: 10}, true, 0},
		{"within the bounded range that does not reach", Post{Entry: Entry{ID: 50}, Position: 11}, false, 0},
		{"within the bounded range that reaches", Post{Entry: Entry{ID: 50}, Position: 11}, true, 1},
		{"conditional and rejected", Post{Entry: Entry{ID: 51}, Position: 11, Conditional: true}, false, 0},
		{"conditional and accepted", Post{Entry: Entry{ID: 51}, Position: 11, Conditional: true}, true, 1},
	} {
		r := newFixture(t, 10)
		p, timeline := r.add("home")
		p.SetWindow(timeline, WindowContents{SyncedAt: 10, BoundedUpTo: 50})
		// The adjacent timeline numbers are not resident.
		if got := r.deliver(c.post, c.reaches, timeline.Number-1, timeline.Number, timeline.Number+1); got != c.expected {
			t.Errorf("a post %s added %d entries, expected %d", c.name, got, c.expected)
		}
	}
}

func TestBatchDeliveryToManyWindows(t *testing.T) {
	r, rng := newFixture(t, 1000), rand.New(rand.NewPCG(1, 0))
	var keys []string
	var numbers []uint32
	for i := range 300 {
		keys = append(keys, fmt.Sprintf("{%d}%d", i/150, i))
		_, timeline := r.add(keys[i])
		numbers = append(numbers, timeline.Number)
	}
	expected := map[int][]uint64{} // the ids in each window that exists
	var batch Batch
	for id := uint64(1); id < 200; id++ {
		if id%4 == 1 { // between batches
			for range 40 {
				i := rng.IntN(len(keys))
				if p, timeline := r.find(keys[i]); rng.IntN(3) > 0 {
					p.SetWindow(timeline, WindowContents{})
					expected[i] = nil
				} else {
					p.DropWindow(timeline)
					delete(expected, i)
				}
			}
		}
		first := rng.IntN(len(keys))
		batch.AddPost(Post{Entry: Entry{ID: id}, Position: id})
		batch.AddTimelines(slices.Sorted(slices.Values(numbers[first:])))
		for i, ids := range expected {
			if i >= first {
				expected[i] = slices.Insert(ids, 0, id)
			}
		}
		if id%4 == 0 {
			r.Deliver(&batch, nil)
		}
	}
	r.Deliver(&batch, nil)
	for i, key := range keys {
		var got []uint64
		p, timeline := r.find(key)
		w := p.Window(timeline)
		if w != nil {
			cursor := newWindowCursor(r.Cache, w, FullSpan)
			for _, e := range cursor.Next(nil, r.Limit()) {
				got = append(got, e.ID)
			}
		}
		if ids, exists := expected[i]; exists != (w != nil) || !slices.Equal(got, ids) {
			t.Errorf("%s has a window: %t, with %v; expected %t, with %v", key, w != nil, got, exists, ids)
		}
	}
}

func TestVisibilityIsCachedUntilInvalidated(t *testing.T) {
	r := newFixture(t, 100)
	_, timeline := r.add("list", append(makeConsecutiveEntries(1, 50), Entry{ID: 51, RetweetOf: 7})...)
	expect := func(stage string, evaluations int, hidden ...uint64) {
		t.Helper()
		r.evaluations = 0
		var got []uint64
		cursor := newPushedCursor(r.Cache, timeline, FullSpan)
		for _, e := range cursor.Next(nil, 100) {
			if e.IsHidden() {
				got = append(got, e.ID)
			}
		}
		if !slices.Equal(got, hidden) || r.evaluations != evaluations {
			t.Errorf("%s: hidden ids are %v after %d evaluations, expected %v after %d", stage, got, r.evaluations, hidden, evaluations)
		}
	}
	expect("at first", 51)
	expect("with no change", 0)
	r.hidden[7] = true
	r.InvalidateVisibility(7)
	expect("after hiding one", 2, 51, 7)
	r.visibility.generation = maxGeneration - 1
	r.hidden[8] = true
	r.InvalidateAllVisibility()
	expect("in the last generation", 51, 51, 8, 7)
	r.hidden[7] = false
	r.InvalidateVisibility(7)
	expect("with the generations exhausted", 51, 8)
	if !r.NeedsVisibilityReset() {
		t.Fatal("NeedsVisibilityReset is false in the last generation")
	}
	r.ResetVisibility(steps.NewLimiter(1, func() { expect("during the reset", 51, 8) }))
	expect("after the reset", 51, 8)
	expect("with no change after the reset", 0, 8)
}

func TestEviction(t *testing.T) {
	r, dirtySet := newFixture(t, 10), checkpoint.NewDirtySet()
	expect := func(stage string, inMemory, resident string) {
		t.Helper()
		var gotInMemory, gotResident string
		for _, key := range []string{"r", "u", "x"} {
			if _, timeline := r.find(key); timeline != nil {
				if gotInMemory += key; timeline.IsResident() {
					gotResident += key
				}
			}
		}
		if gotInMemory != inMemory || gotResident != resident {
			t.Errorf("%s: %q are in memory and %q resident, expected %q and %q", stage, gotInMemory, gotResident, inMemory, resident)
		}
	}
	p, read := r.add("r")
	_, unsaved := r.add("u", Entry{ID: 1})
	unsaved.Stamp = math.MaxUint32 - 1
	r.add("x")
	for _, expected := range [][2]string{{"rux", "rux"}, {"ru", "r"}} {
		p.RecordRead(read, 1000)
		for i := range slot.PartitionCount {
			r.Evict(i, dirtySet, nil)
		}
		expect("after a sweep", expected[0], expected[1])
	}
	r.EvictIdle(slot.PartitionOfNumber(read.Number), dirtySet, nil, 1060, 60)
	expect("at the idle limit", "ru", "r")
	r.EvictIdle(slot.PartitionOfNumber(read.Number), dirtySet, nil, 1061, 60)
	expect("past the idle limit", "u", "")
}

func TestPackedTimelineSizeAndRoundTrip(t *testing.T) {
	const timelines, idleSince = 20_000, 1000
	r, dirtySet := newFixture(t, 100), checkpoint.NewDirtySet()
	key := func(i int) string { return fmt.Sprint("{tag}", i) } // one partition, so it has many chunks
	entries := func(i int) []Entry {
		return []Entry{{ID: uint64(i)}, {ID: 1<<60 + uint64(i), Author: 7, Flags: 9}, {ID: math.MaxUint64, RetweetOf: uint64(i)}}
	}
	p := r.Partition([]byte(key(0)))
	packBlockers := []func(*Timeline){
		func(t *Timeline) { t.Stamp = math.MaxUint32 - 1 },
		func(t *Timeline) { t.HasFollows = true },
		func(t *Timeline) { t.HasMutes = true },
		func(t *Timeline) { t.ExpiresAt = 1 },
		func(t *Timeline) { p.RecordRead(t, idleSince) },
	}
	for i := range timelines {
		_, timeline := r.add(key(i), entries(i)...)
		if timeline.SavedBelow = math.MaxUint64; i < len(packBlockers) {
			packBlockers[i](timeline)
		}
	}
	before, packedCount := r.Stats(), 0
	r.PackTimelines(p.index, dirtySet, nil, idleSince, func([]byte) { packedCount++ })
	r.collect()
	r.compact(func() {})
	before.PackedEntries = 3 * int64(packedCount)
	if bytesPerTimeline := r.memory.LiveBytes() / timelines; packedCount != timelines-len(packBlockers) || bytesPerTimeline > 80 || r.Stats() != before {
		t.Errorf("packed %d timelines to %d bytes each, and Stats changed from %+v to %+v", packedCount, bytesPerTimeline, before, r.Stats())
	}

	for _, stride := range []int{3, 1} { // the second round reads records that the first round compacted
		for i := 0; i < timelines; i += stride {
			_, timeline := r.find(key(i))
			if got, _ := r.AppendPushed(nil, timeline, 0); !slices.Equal(got, entries(i)) || timeline.Number%(1<<slot.NumberBits) != uint32(i+1) {
				t.Fatalf("%s has number %#x and %+v, expected %+v", key(i), timeline.Number, got, entries(i))
			}
		}
		r.PackTimelines(p.index, dirtySet, nil, idleSince+1, func([]byte) {})
	}
	before.PackedEntries += 3 // the timeline read at idleSince
	if r.EvictIdle(p.index, dirtySet, nil, idleSince+60, 60); r.Stats() != before {
		t.Errorf("at the idle limit, Stats() = %+v, expected %+v", r.Stats(), before)
	}
	if r.EvictIdle(p.index, dirtySet, nil, idleSince+61, 60); r.Stats().Timelines != 4 {
		t.Errorf("past the idle limit, Stats() = %+v, expected only the four that are neither packed nor ever read", r.Stats())
	}
}

func TestSizes(t *testing.T) {
	got := [3]int{arena.SizeOf[Entry](), arena.SizeOf[Window](), arena.SizeOf[Timeline]()}
	if limits := [3]int{32, 64, 80}; got[0] > limits[0] || got[1] > limits[1] || got[2] > limits[2] {
		t.Errorf("an entry, a window and a timeline take %v bytes, expected at most %v", got, limits)
	}
}

func newPushedCursor(cache *Cache, t *Timeline, s Span) (c Cursor) {
	c.SeekPushed(cache, t, s)
	return c
}

func newWindowCursor(cache *Cache, w *Window, s Span) (c Cursor) {
	c.SeekWindow(cache, w, s)
	return c
}
