// Package keyspace stores which keys exist, their kinds and their expiry times. Other packages
// store the keys' values. The concurrency rules of package rows apply.
package keyspace

import (
	"errors"
	"math"
	"slices"

	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/names"
	"tlcache/internal/storage/rows"
	"tlcache/internal/storage/sets"
)

// ErrWrongKind means that a key exists with a different Kind than the operation requires.
var ErrWrongKind = errors.New("key holds another kind of value")

// A Kind is the type of a key's value. The constants are part of the data format.
type Kind uint32

// The kinds of value.
const (
	Timeline Kind = iota + 1
	Hash
	Bloom

	lastKind = Bloom
)

// Parts is a bit set of the non-empty parts of a timeline. A timeline exists while it has any.
type Parts uint32

// The parts of a timeline.
const (
	Pushed Parts = 1 << iota
	Follows
	Mutes
)

// Info is a key's metadata, which is available without loading its value.
type Info struct {
	ExpiresAt int64 // Unix milliseconds, or 0 for never
	Kind      Kind
	Parts     Parts
}

// A Key is a key's number and its Info.
type Key = names.Entry[Info]

// IsExpired reports whether expiresAt is set and not after now. Both are Unix milliseconds.
func IsExpired(expiresAt, now int64) bool { return expiresAt != 0 && expiresAt <= now }

// A Keyspace holds all keys.
//
// Reads pass the current time. Writes must replay deterministically, so they use a clock that
// records set. That clock needs setting only while some key is due to expire.
type Keyspace struct {
	registry       names.Registry[Info]
	owners         map[Kind]Owner
	meta           *rows.Table
	expiries       sets.Family[uint64] // one set: Unix second<<32 | number
	retired        sets.Family[uint32] // Kind → numbers; see Retired
	clock          int64
	earliestExpiry int64 // Unix millisecond before which no key expires
}

// Open returns the keys stored in c.
func Open(c *rows.Cache) *Keyspace {
	k := &Keyspace{
		registry: names.New[Info](c, names.Tables{
			Entries: rows.Keys, Names: rows.KeyNames, Numbers: rows.KeyNumbers, Counters: rows.KeyCounters,
		}),
		owners:   map[Kind]Owner{},
		meta:     c.Meta(),
		expiries: sets.NewFamily[uint64](c, rows.Expiries),
		retired:  sets.NewFamily[uint32](c, rows.RetiredKeys),
	}
	k.registry.IsReserved = k.isRetired
	k.Reload()
	return k
}

// Reload reloads clock and earliestExpiry from the rows.
func (k *Keyspace) Reload() {
	k.clock, _ = rows.Load[int64](k.meta, rows.Clock.Key())
	k.updateEarliestExpiry()
}

// Len returns the number of keys, including expired keys that are not purged yet.
func (k *Keyspace) Len() int64 { return k.registry.Len() }

// CountAlive counts the keys that have not expired at the Unix millisecond now. It is a long read if
// many expired keys are not purged yet.
func (k *Keyspace) CountAlive(now int64) int64 {
	count, second := k.Len(), uint64(now/1000)
	if k.AreAllAlive(now) {
		return count
	}
	visitedCount := 0 // leaves, and keys that expire in the current second
	for run := range k.expiries.GetSet(0).LeavesUpFrom(0) {
		start, _ := slices.BinarySearch(run, second<<32)
		end, _ := slices.BinarySearch(run, (second+1)<<32)
		count, visitedCount = count-int64(start), visitedCount+1+end-start
		k.meta.Cache().RequireReadViewFor(visitedCount)
		rows.Gather(end-start, func(i int) {
			if k.HasExpired(k.Name(uint32(run[start+i])), now) {
				count--
			}
		})
		if end < len(run) {
			break
		}
	}
	return count
}

// HasExpired reports whether key is stored and has expired at the Unix millisecond now.
func (k *Keyspace) HasExpired(key []byte, now int64) bool {
	if k.AreAllAlive(now) {
		return false
	}
	found, _ := k.FindStored(key)
	return IsExpired(found.Value.ExpiresAt, now)
}

// IsStored reports whether key is stored, even if it has expired.
func (k *Keyspace) IsStored(key []byte) bool {
	_, ok := k.FindStored(key)
	return ok
}

// ExpiringCount returns the number of keys that have an expiry.
func (k *Keyspace) ExpiringCount() int { return k.expiries.GetSet(0).Len() }

// FindStored returns the entry of key, even if it has expired.
func (k *Keyspace) FindStored(key []byte) (Key, bool) { return k.registry.Find(key) }

// FindResident is names.Registry.FindResident for keys.
func (k *Keyspace) FindResident(key []byte) (Key, bool) {
	return k.registry.FindResident(key)
}

// EvictIfClean evicts the row of key, unless it has unsaved changes.
func (k *Keyspace) EvictIfClean(key []byte) { k.registry.EvictIfClean(key) }

// Prefetch is names.Registry.Prefetch for keys.
func (k *Keyspace) Prefetch(g *rows.LookupBatch, numbers []uint64, keys [][]byte) []uint64 {
	return k.registry.Prefetch(g, numbers, keys)
}

// Find returns the entry of key, unless it has expired at the Unix millisecond now.
func (k *Keyspace) Find(key []byte, now int64) (Key, bool) {
	if found, ok := k.registry.Find(key); ok && !IsExpired(found.Value.ExpiresAt, now) {
		return found, true
	}
	return Key{}, false
}

// FindKind is like Find, but returns ErrWrongKind if key exists and is not of the given kind.
func (k *Keyspace) FindKind(key []byte, kind Kind, now int64) (found Key, ok bool, err error) {
	if found, ok = k.Find(key, now); ok && found.Value.Kind != kind {
		return Key{}, false, ErrWrongKind
	}
	return found, ok, nil
}

// Ensure returns the entry of key for a write, and creates it with kind if necessary. It returns
// ErrWrongKind if key exists with another kind.
func (k *Keyspace) Ensure(key []byte, kind Kind) (Key, error) {
	if found, ok, err := k.FindKind(key, kind, k.clock); ok || err != nil {
		return found, err
	}
	return k.registry.Add(key, Info{Kind: kind})
}

// Name returns the key with the given number.
func (k *Keyspace) Name(number uint32) []byte { return k.registry.Name(number) }

// Numbers returns the numbers of all keys.
func (k *Keyspace) Numbers() sets.Set[uint32] { return k.registry.Numbers() }

// Update replaces the Info of a key.
func (k *Keyspace) Update(key []byte, old Key, info Info) {
	if info != old.Value {
		k.moveExpiry(old, info.ExpiresAt)
		old.Value = info
		k.registry.Update(key, old)
	}
}

// Remove deletes the name and expiry of key. Outside Owner.Drop, its value must already be deleted.
func (k *Keyspace) Remove(key []byte, old Key) {
	k.moveExpiry(old, 0)
	k.registry.Remove(key, old.Number)
}

// Clock returns the Unix millisecond that writes use as the current time.
func (k *Keyspace) Clock() int64 { return k.clock }

// AreAllAlive reports whether it is certain that no stored key has expired at the Unix millisecond
// now. If so, a caller that has found a key's value need not check its expiry.
func (k *Keyspace) AreAllAlive(now int64) bool { return now < k.earliestExpiry }

// IsAnyDue reports whether some key may have expired by Clock.
func (k *Keyspace) IsAnyDue() bool { return k.earliestExpiry <= k.clock }

// NeedsClock reports whether a write at the Unix millisecond now must set the clock first.
func (k *Keyspace) NeedsClock(now int64) bool {
	return k.earliestExpiry <= max(now, k.clock) && now != k.clock
}

// SetClock sets the Unix millisecond that writes use as the current time.
func (k *Keyspace) SetClock(now int64) {
	rows.SaveVariable(k.meta, &k.clock)
	k.clock = now
	k.meta.Put(rows.Clock.Key(), arena.Bytes(&now))
}

// HasPurgeable reports whether some key expires in a second that has ended at the Unix millisecond now.
func (k *Keyspace) HasPurgeable(now int64) bool { return k.earliestExpiry <= now-1000 }

func (k *Keyspace) moveExpiry(old Key, expiresAt int64) {
	if expiresAt == old.Value.ExpiresAt {
		return
	}
	item := func(at int64) uint64 { return uint64(min(at/1000, math.MaxUint32))<<32 | uint64(old.Number) }
	expiries := k.expiries.GetSet(0)
	if old.Value.ExpiresAt != 0 {
		expiries.Remove(item(old.Value.ExpiresAt))
	}
	if expiresAt != 0 {
		expiries.Add(item(expiresAt))
	}
	k.updateEarliestExpiry()
}

func (k *Keyspace) updateEarliestExpiry() {
	rows.SaveVariable(k.meta, &k.earliestExpiry)
	k.earliestExpiry = math.MaxInt64
	if first := k.expiries.GetSet(0).LeafItemsFrom(0); len(first) > 0 {
		k.earliestExpiry = int64(first[0]>>32) * 1000
	}
}
