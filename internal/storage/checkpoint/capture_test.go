package checkpoint_test

import (
	"testing"

	"tlcache/durable/store"
	"tlcache/internal/storage/checkpoint"
)

// A sizedOwner saves each object as a value of valueBytes.
type sizedOwner struct {
	owner
	valueBytes, savedCount int
}

func (o *sizedOwner) Save(c *counter, b *checkpoint.Batch) {
	b.Add(store.Set, []byte{c.name}, o.valueBytes)
	o.savedCount++
}

func TestCaptureIsBoundedByCountAndSize(t *testing.T) {
	const objectCount, limit = 2500, 256
	for valueBytes, maxPerStep := range map[int]int{8: limit, 8 << 10: 16} {
		dirtySet, o := checkpoint.NewDirtySet(), &sizedOwner{valueBytes: valueBytes}
		tracker, objects := checkpoint.NewTracker(dirtySet, o), make([]counter, objectCount)
		for i := range objects {
			tracker.MarkDirty(&objects[i], &objects[i].stamp, valueBytes)
		}
		dirtySet.StartCheckpoint(newBatch(t))
		for done := false; !done; {
			before := o.savedCount
			if done = dirtySet.Capture(limit); o.savedCount-before > maxPerStep {
				t.Fatalf("one step captured %d objects of %d bytes, expected at most %d", o.savedCount-before, valueBytes, maxPerStep)
			}
		}
		if o.savedCount != objectCount {
			t.Errorf("%d objects of %d bytes were captured, expected %d", o.savedCount, valueBytes, objectCount)
		}
	}
}
