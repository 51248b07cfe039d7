package slot_test

import (
	"testing"

	"tlcache/internal/util/slot"
)

func TestSlotsMatchRedis(t *testing.T) {
	for key, expected := range map[string]int{
		"":              0,
		"123456789":     0x31c3,
		"foo":           12182,
		"bar":           5061,
		"somekey":       11058,
		"foo{hash_tag}": 2515,
		"{foo}.bar":     12182,
		"foo{bar}{zap}": 5061, // only the first tag counts
		"}foo{bar}":     5061,
		"foo{{bar}}zap": 4015, // the tag is "{bar"
		"foo{}{bar}":    8363, // an empty tag is ignored
		"{bar":          4015,
	} {
		if got := slot.ForKey([]byte(key)); got != expected {
			t.Errorf("ForKey(%q) = %d, expected %d", key, got, expected)
		}
		// Stored key numbers start with their partitions.
		if got := slot.Partition([]byte(key)); got != expected/64 {
			t.Errorf("Partition(%q) = %d, expected %d", key, got, expected/64)
		}
	}
}
