package bloom

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"tlcache/internal/state/keyspace"
	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/checkpoint"
	"tlcache/internal/storage/rows"
)

type emptyDisk struct{}

func (emptyDisk) Get([]byte, func([]byte)) error { return nil }

// A fixture is a store with at most one filter.
type fixture struct {
	testing.TB
	*Store
	cache *rows.Cache
}

var key = []byte("filter")

func newFixture(t testing.TB) fixture {
	a := arena.New()
	t.Cleanup(a.Close)
	c := rows.Open(rows.Config{Arena: a, DirtySet: checkpoint.NewDirtySet(), Disk: emptyDisk{}})
	return fixture{t, Open(c, keyspace.Open(c)), c}
}

func newFixtureWithFilter(t testing.TB, p Params) fixture {
	x := newFixture(t)
	x.requireNoError(x.Create(key, buildHeader(t, p)))
	return x
}

func buildHeader(t testing.TB, p Params) []byte {
	t.Helper()
	header, err := p.EncodeHeader()
	if err != nil {
		t.Fatalf("size %+v: %v", p, err)
	}
	return header
}

func (x fixture) requireNoError(err error) {
	x.Helper()
	if err != nil {
		x.Fatal(err)
	}
}

func (x fixture) filter() *Filter {
	f, err := x.Find(key, 0)
	x.requireNoError(err)
	return &f
}

func makeItem(i int) []byte { return strconv.AppendInt(nil, int64(i), 10) }

// addItems adds n items and stops at the first error, which must not modify a row.
func (x fixture) addItems(n int) error {
	for i := range n {
		before := x.cache.DirtySet.ChangeCount
		if _, err := x.Add(key, makeItem(i)); err != nil {
			if x.cache.DirtySet.ChangeCount != before {
				x.Errorf("item %d was rejected with %q, but a row was modified", i, err)
			}
			return err
		}
	}
	return nil
}

func (x fixture) bits() (all []byte) {
	for f := x.filter(); ; {
		offset := uint64(len(all))
		chunk := make([]byte, f.ChunkBytes(offset))
		if len(chunk) == 0 {
			return all
		}
		f.ReadChunk(offset, chunk)
		all = append(all, chunk...)
	}
}

func TestPagesAgreeWithFlatArray(t *testing.T) {
	for name, capacity := range map[string]uint64{"one page": 100, "coarse": 600_000, "fine": 2_000_000} {
		t.Run(name, func(t *testing.T) {
			x := newFixtureWithFilter(t, Params{ErrorRate: 0.01, Capacity: capacity, NonScaling: true})
			l, rng := *x.filter().newestLayer(), rand.NewChaCha8([32]byte{})
			expected := make([]byte, l.bytes())
			for i := range 50 {
				start := rng.Uint64() % l.bytes()
				chunk := expected[start:][:rng.Uint64()%min(l.bytes()-start, 20_000)]
				if clear(chunk); i%2 == 0 {
					_, _ = rng.Read(chunk)
				}
				x.requireNoError(x.LoadChunk(key, start, chunk))

				present := true
				for j := range uint64(l.hashes) {
					h := HashItem(makeItem(i))
					index := (h.start + j*h.step) % l.bits
					present = present && expected[index/8]>>(index%8)&1 == 1
					expected[index/8] |= 1 << (index % 8)
				}
				if added, err := x.Add(key, makeItem(i)); added == present || err != nil {
					t.Fatalf("Add(%d) = %v, %v; expected %v", i, added, err, !present)
				}
			}
			if !bytes.Equal(x.bits(), expected) {
				t.Error("the dump differs from the flat array")
			}
		})
	}
}

func TestZeroPagesUseNoMemory(t *testing.T) {
	x := newFixtureWithFilter(t, Params{ErrorRate: 0.01, Capacity: 389_000_000, Expansion: 2})
	x.requireNoError(x.LoadChunk(key, 0, make([]byte, 1<<20)))
	x.requireNoError(x.addItems(1))
	if size, live := x.filter().Totals().Bytes, x.cache.Arena.LiveBytes(); size < 511<<20 || live > 128<<10 {
		t.Errorf("one item in a filter of %d bytes takes %d, expected over 511 MiB in under 128 KiB", size, live)
	}
	k, _ := x.keys.FindStored(key)
	x.Drop(key, k)
	x.Reclaim(k.Number, keyspace.ReclaimStepItems)
	if left := x.keys.Len() + x.headers.Len() + x.pages.Len(); left != 0 {
		t.Errorf("Drop left %d rows", left)
	}
}

func TestGrowthStopsAtTheLimits(t *testing.T) {
	for _, c := range []struct {
		params   Params
		expected error
	}{
		{Params{ErrorRate: 0.01, Capacity: 10, NonScaling: true}, errFull},
		{Params{ErrorRate: 0.01, Capacity: 1, Expansion: 1 << 15}, errTooLarge},
		{Params{ErrorRate: 1e-100, Capacity: 1, Expansion: 1}, errTooManyLayers},
	} {
		x := newFixtureWithFilter(t, c.params)
		if err := x.addItems(40_000); !errors.Is(err, c.expected) {
			t.Errorf("%+v stopped with %v, expected %v", c.params, err, c.expected)
		}
		if _, err := CheckHeader(x.filter().EncodeHeader()); err != nil {
			t.Errorf("%+v grew into a filter whose dump is rejected: %v", c.params, err)
		}
	}
}

func TestInvalidHeadersAreRejectedWithoutAllocating(t *testing.T) {
	valid, err := newLayer(100, 0.005)
	if err != nil {
		t.Fatal(err)
	}
	build := func(layers int, change func(*layer)) []byte {
		l := valid
		change(&l)
		return encodeHeader(settings{options: currentLayout, expansion: 2}, slices.Repeat([]layer{l}, layers))
	}
	withHashes := func(n uint32) func(*layer) {
		return func(l *layer) { l.hashes, l.bitsPerItem = n, (float64(n)-0.5)/ln2 }
	}
	buildPatched := func(index int, b byte) []byte {
		header := build(1, withHashes(8))
		header[index] = b
		return header
	}
	for name, c := range map[string]struct {
		header   []byte
		expected error
	}{
		"largest":          {build(2, func(l *layer) { l.bits = 4 * MaxBytes }), nil},
		"too large":        {build(2, func(l *layer) { l.bits = 4*MaxBytes + 64 }), errTooLarge},
		"most hashes":      {build(1, withHashes(maxHashes)), nil},
		"too many hashes":  {build(1, withHashes(maxHashes+1)), ErrBadDump},
		"most layers":      {build(maxLayers, withHashes(maxProbes/maxLayers)), nil},
		"too many layers":  {build(maxLayers+1, withHashes(1)), errTooManyLayers},
		"too many probes":  {build(maxLayers, withHashes(maxProbes/maxLayers+1)), errTooManyLayers},
		"no layer":         {build(0, withHashes(1)), ErrBadDump},
		"no hash":          {build(1, withHashes(0)), ErrBadDump},
		"no bit":           {build(1, func(l *layer) { l.bits, l.capacity = 0, 0 }), ErrBadDump},
		"part of a word":   {build(1, func(l *layer) { l.bits += 8 }), ErrBadDump},
		"overfull":         {build(1, func(l *layer) { l.items = l.capacity + 1 }), ErrBadDump},
		"rate is NaN":      {build(1, func(l *layer) { l.errorRate = math.NaN() }), ErrBadDump},
		"wrong item total": {buildPatched(0, 1), ErrBadDump},
		"missing layers":   {buildPatched(11, 0xff), ErrBadDump},
		"unknown option":   {buildPatched(13, 1), ErrBadDump},
		"32-bit hashes":    {buildPatched(12, exactBits), errOldDump},
		"power of two":     {buildPatched(headerPrefixBytes+headerLayerBytes-1, 10), errOldDump},
	} {
		var got error
		allocations := testing.AllocsPerRun(1, func() { _, got = CheckHeader(c.header) })
		if !errors.Is(got, c.expected) || allocations != 0 {
			t.Errorf("%s: got %v after %v allocations, expected %v after none", name, got, allocations, c.expected)
		}
	}
}

func FuzzDump(f *testing.F) {
	grown := newFixtureWithFilter(f, Params{ErrorRate: 0.1, Capacity: 3, Expansion: 2})
	grown.requireNoError(grown.addItems(21))
	f.Add(grown.filter().EncodeHeader(), uint64(8), []byte("bits"))
	f.Add(buildHeader(f, Params{ErrorRate: 0.01, Capacity: 1 << 28}), uint64(4094), []byte("across"))
	f.Fuzz(func(t *testing.T, header []byte, offset uint64, chunk []byte) {
		x := newFixture(t)
		if err := x.Create(key, header); err != nil {
			if x.cache.DirtySet.ChangeCount != 0 {
				t.Fatalf("the header was rejected with %q, but a row was modified", err)
			}
			return
		}
		if got := x.filter().EncodeHeader(); !bytes.Equal(got, header) {
			t.Fatalf("loaded header %x, dumped %x", header, got)
		}
		if x.LoadChunk(key, offset, chunk) == nil {
			got := make([]byte, len(chunk))
			if x.filter().ReadChunk(offset, got); !bytes.Equal(got, chunk) {
				t.Fatalf("loaded chunk %x, dumped %x", chunk, got)
			}
		}
		if x.addItems(1) == nil && !x.filter().Has(HashItem(makeItem(0))) {
			t.Fatal("an added item is absent")
		}
		if _, err := CheckHeader(x.filter().EncodeHeader()); err != nil {
			t.Fatalf("after an addition the dump is rejected: %v", err)
		}
	})
}

func TestLogIsExact(t *testing.T) {
	for x, expected := range map[float64]float64{
		0.9999: -0x1.a3738d2cf1cc2p-14,
		0.25:   -0x1.62e42fefa39efp+0,
		0.1:    -0x1.26bb1bbb55515p+1,
		0.01:   -0x1.26bb1bbb55515p+2,
		0.005:  -0x1.5317a1b949c53p+2,
		0.0005: -0x1.e6752f96f46dep+2,
		1e-09:  -0x1.4b927f32bffb8p+4,
		5e-324: -0x1.74385446d71c3p+9,
	} {
		if got := log(x); got != expected {
			t.Errorf("log(%v) = %x, expected %x", x, got, expected)
		}
	}
}

func TestStoredSizes(t *testing.T) {
	if s, l := arena.SizeOf[settings](), arena.SizeOf[layer](); s != 16 || l != 56 {
		t.Errorf("settings take %d bytes and a layer %d, but the data format has 16 and 56", s, l)
	}
}

func TestHasDoesNotAllocate(t *testing.T) {
	x, present := newFixtureWithFilter(t, Params{ErrorRate: 0.01, Capacity: 600_000, Expansion: 2}), makeItem(0)
	x.requireNoError(x.addItems(1))
	found := false
	allocations := testing.AllocsPerRun(10, func() {
		f, _ := x.Find(key, 0)
		found = f.Has(HashItem(present))
	})
	if !found || allocations != 0 {
		t.Errorf("got %v after %v allocations, expected true after none", found, allocations)
	}
}

func BenchmarkHas(b *testing.B) {
	for _, items := range []int{600_000, 3_000_000} {
		b.Run(strconv.Itoa(items), func(b *testing.B) {
			x := newFixtureWithFilter(b, Params{ErrorRate: 0.01, Capacity: uint64(items), Expansion: 2})
			x.requireNoError(x.addItems(items))
			var digits [20]byte
			for i := 0; b.Loop(); i++ {
				f, _ := x.Find(key, 0)
				f.Has(HashItem(strconv.AppendInt(digits[:0], int64(i%items+i%2*items), 10)))
			}
		})
	}
}
