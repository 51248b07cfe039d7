package feed

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"tlcache/timelinecache"
)

func encodeEntries(entries []Entry) []byte {
	encoded := make([]byte, len(entries)*timelinecache.EncodedEntryBytes)
	timelinecache.EncodeEntries(encoded, entries)
	return encoded
}

// mergePatches merges patches, given oldest first, in a random grouping and in either
// direction, as Pebble's compactions and reads may.
func mergePatches(t *testing.T, rng *rand.Rand, patches [][]byte) []byte {
	patches = slices.Clone(patches)
	for len(patches) > 1 {
		lo := rng.IntN(len(patches) - 1)
		hi := lo + 2 + rng.IntN(len(patches)-lo-1)
		group, newestFirst := slices.Clone(patches[lo:hi]), rng.IntN(2) == 0
		if newestFirst {
			slices.Reverse(group)
		}
		// Pebble reuses an operand's memory once the call returns.
		operand := bytes.Clone(group[0])
		merger, err := Merger.Merge(nil, operand)
		for i := 1; i < len(group) && err == nil; i++ {
			clear(operand)
			if operand = bytes.Clone(group[i]); newestFirst {
				err = merger.MergeOlder(operand)
			} else {
				err = merger.MergeNewer(operand)
			}
		}
		if err != nil {
			t.Fatal(err)
		}
		sum, _, err := merger.Finish(lo == 0)
		if err != nil {
			t.Fatal(err)
		}
		patches = slices.Replace(patches, lo, hi, sum)
	}
	return patches[0]
}

func TestPatchMergeIsAssociative(t *testing.T) {
	for seed := range uint64(2000) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var patches [][]byte
		var expected []Entry
		for i := range uint32(2 + rng.IntN(6)) {
			p := patch{keepFrom: rng.Uint64N(12), keepBelow: 5 + rng.Uint64N(30), capCount: i}
			expected = slices.DeleteFunc(expected, func(e Entry) bool { return e.ID < p.keepFrom || e.ID >= p.keepBelow })
			kept := len(expected)
			for n, id := rng.IntN(8), p.keepBelow; n > 0; n, id = n-1, id+1+rng.Uint64N(2) {
				expected = append(expected, Entry{ID: id, Flags: i})
			}
			patches = append(patches, append(p.appendHeader(nil), encodeEntries(expected[kept:])...))
		}
		first := mergePatches(t, rng, patches)
		actual, err := parsePatch(first)
		if err != nil || !bytes.Equal(actual.encoded, encodeEntries(expected)) || int(actual.capCount) != len(patches)-1 {
			t.Fatalf("seed %d: %x merged to %x, %v; expected the last capCount and %+v", seed, patches, first, err, expected)
		}
		if second := mergePatches(t, rng, patches); !bytes.Equal(first, second) {
			t.Fatalf("seed %d: %x merged to both %x and %x", seed, patches, first, second)
		}
	}
}

func TestCorruptPatchIsRejected(t *testing.T) {
	for _, size := range []int{0, patchHeaderBytes - 1, patchHeaderBytes + 1, patchHeaderBytes + timelinecache.EncodedEntryBytes - 1} {
		if _, err := Merger.Merge(nil, make([]byte, size)); err == nil {
			t.Errorf("a patch of %d bytes is accepted", size)
		}
	}
}
