package keyspace

import (
	"bytes"
	"slices"
	"time"

	"tlcache/internal/state/record"
	"tlcache/internal/storage/rows"
)

// The ops of this package's records. The values are part of the data format.
const (
	OpSetClock     record.Op = 1
	OpDrop         record.Op = 4
	OpExpire       record.Op = 5
	OpPurgeExpired record.Op = 6
	OpReclaim      record.Op = 34
)

// An expiryOwner is an Owner that caches expiries, and so sets them itself.
type expiryOwner interface {
	SetExpiry(key []byte, k Key, expiresAt int64)
}

// RecordTypes returns the types of the records that apply to keys of any kind.
func RecordTypes(k *Keyspace) []record.Type {
	return []record.Type{
		{
			Op: OpSetClock, Name: "SetClock", Fields: record.FieldTime,
			Apply: func(r record.Record, _ uint64) (bool, error) {
				k.SetClock(r.Time)
				return true, nil
			},
			Invalidates: record.AllPages,
			NotExported: "the importing server has its own clock",
		},
		{
			Op: OpDrop, Name: "Drop", Fields: record.FieldKey,
			Apply:       func(r record.Record, _ uint64) (bool, error) { return k.drop(r.Key), nil },
			Invalidates: record.PagesOfKey,
			NotExported: record.OnlyRemoves,
		},
		{
			// A Time of 0 removes the expiry.
			Op: OpExpire, Name: "Expire", Fields: record.FieldKey | record.FieldTime,
			Apply:       func(r record.Record, _ uint64) (bool, error) { return k.setExpiry(r.Key, r.Time), nil },
			Invalidates: record.PagesOfKey,
			Export: &record.Export{
				Line:    "expiry",
				Members: []record.Member{record.KeyMember, {Name: "at_ms", Field: record.FieldTime, Format: record.AsNumber}},
				Command: func(c record.CommandBuilder, r *record.Record) {
					c.Start("PEXPIRE").AddBytes(r.Key).AddUint(uint64(max(r.Time-time.Now().UnixMilli(), 0)))
				},
				Reply: record.NeverNew,
			},
		},
		{
			// Count is the maximum number of keys to delete.
			Op: OpPurgeExpired, Name: "PurgeExpired", Fields: record.FieldCount,
			Apply: func(r record.Record, _ uint64) (bool, error) {
				k.purgeExpired(int(r.Count))
				return true, nil
			},
			Invalidates: record.AllPages,
			NotExported: record.OnlyRemoves,
		},
		{
			// Flags is a Kind, and Count is the maximum number of items to delete from a retired key of it.
			Op: OpReclaim, Name: "Reclaim", Fields: record.FieldFlags | record.FieldCount,
			Apply: func(r record.Record, _ uint64) (bool, error) {
				k.reclaim(Kind(r.Flags), int(r.Count))
				return true, nil
			},
			ReplayCost:  ReclaimStepItems,
			Invalidates: record.NoPages,
			NotExported: record.OnlyRemoves,
		},
	}
}

// DropIfExpired deletes key if it has expired by Clock.
func (k *Keyspace) DropIfExpired(key []byte) {
	if found, ok := k.FindStored(key); ok && IsExpired(found.Value.ExpiresAt, k.clock) {
		k.drop(key)
	}
}

// purgeExpired drops up to limit keys that expire in a second that has ended by Clock.
func (k *Keyspace) purgeExpired(limit int) {
	due := slices.DeleteFunc(k.expiries.GetSet(0).CollectFirst(limit), func(expiry uint64) bool {
		return int64(expiry>>32)*1000 > k.clock-1000
	})
	rows.ForEach(k.meta, len(due), func(i int) { k.drop(bytes.Clone(k.Name(uint32(due[i])))) })
}

func (k *Keyspace) setExpiry(key []byte, expiresAt int64) bool {
	found, ok := k.FindStored(key)
	if !ok {
		return false
	}
	if owner, ok := k.owners[found.Value.Kind].(expiryOwner); ok {
		owner.SetExpiry(key, found, expiresAt)
	} else {
		info := found.Value
		info.ExpiresAt = expiresAt
		k.Update(key, found, info)
	}
	return true
}
