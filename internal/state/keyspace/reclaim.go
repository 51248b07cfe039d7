package keyspace

import (
	"math"

	"tlcache/internal/storage/rows"
	"tlcache/internal/storage/sets"
)

// Dropping a key removes its name at once, and deletes up to ReclaimStepItems of its items. If more
// are left, its number is retired: it stays reserved until Reclaim records have deleted them. Rows
// that are found by name never lead to a retired number. The followers of a source can include one.

// ReclaimStepItems is the number of items that a drop deletes at once. It is part of the data format.
const ReclaimStepItems = 128

// An Owner stores the contents of the keys of one Kind.
type Owner interface {
	// Drop removes key from the keyspace, with the rows that are found by its name. It reports whether
	// rows may be left under its number.
	Drop(key []byte, k Key) (needsReclaim bool)
	// Reclaim deletes rows of a dropped key, and reports whether none is left. It does about as much
	// work as removing limit follows.
	Reclaim(number uint32, limit int) (isDone bool)
}

// SetOwner registers the owner of kind. Every kind needs one before the first write.
func (k *Keyspace) SetOwner(kind Kind, owner Owner) { k.owners[kind] = owner }

// Retired returns the numbers of the dropped keys of kind that still have rows.
func (k *Keyspace) Retired(kind Kind) sets.Set[uint32] { return k.retired.GetSet(uint64(kind)) }

// HasRetired reports whether a dropped key of kind still has rows.
func (k *Keyspace) HasRetired(kind Kind) bool { return k.Retired(kind).Len() > 0 }

func (k *Keyspace) isRetired(number uint32) bool {
	for kind := Timeline; kind <= lastKind && !k.retired.IsEmpty(); kind++ {
		if k.Retired(kind).Has(uint64(number)) {
			return true
		}
	}
	return false
}

func (k *Keyspace) drop(key []byte) bool {
	found, ok := k.FindStored(key)
	if !ok {
		return false
	}
	owner := k.owners[found.Value.Kind]
	switch {
	case !owner.Drop(key, found) || owner.Reclaim(found.Number, ReclaimStepItems):
	case k.isFormat1():
		// A node that applied this record under format 1 has no rows left, and as the writer it would
		// log no Reclaim record for them.
		owner.Reclaim(found.Number, math.MaxInt32)
	default:
		retired := k.Retired(found.Value.Kind)
		retired.Add(found.Number)
	}
	return true
}

// isFormat1 reports whether the first Configure record is yet to be applied.
func (k *Keyspace) isFormat1() bool { return len(k.meta.Get(rows.Settings.Key())) == 0 }

// reclaim deletes up to limit items of the first retired key of kind.
func (k *Keyspace) reclaim(kind Kind, limit int) {
	retired := k.Retired(kind)
	if numbers := retired.CollectFirst(1); len(numbers) > 0 && k.owners[kind].Reclaim(numbers[0], limit) {
		retired.Remove(uint64(numbers[0]))
	}
}

// CountRetired counts the dropped keys that still have rows.
func (k *Keyspace) CountRetired() (count int) {
	for kind := Timeline; kind <= lastKind; kind++ {
		count += k.Retired(kind).Len()
	}
	return count
}
