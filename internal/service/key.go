package service

import (
	"bytes"

	"tlcache/internal/state"
	"tlcache/internal/state/keyspace"
	"tlcache/internal/state/record"
	"tlcache/internal/storage/rows"
)

// FindKey returns the kind and expiry of a key. The kind of a missing key is 0. It needs Read.
func (s *Session) FindKey(key []byte) (info keyspace.Info, exists bool) {
	k, exists := s.state.Keys.Find(key, s.tx.Now())
	return k.Value, exists
}

// CountKeys counts all keys. It needs Read.
func (s *Session) CountKeys() int64 { return s.state.Keys.CountAlive(s.tx.Now()) }

// Now returns the Unix millisecond at which the current operation runs. It needs some access.
func (s *Session) Now() int64 { return s.tx.Now() }

// DeleteKeys deletes keys and returns how many existed. It needs Write.
func (s *Session) DeleteKeys(keys [][]byte) (int, error) {
	if err := s.tx.ForEach(len(keys), func(i int) error { return s.checkDeletable(keys[i]) }); err != nil {
		return 0, err
	}
	return s.dropKeys(keys)
}

func (s *Session) dropKeys(keys [][]byte) (int, error) {
	r := record.Record{Op: keyspace.OpDrop}
	return s.applyEach(&r, len(keys), func(i int) { r.Key = keys[i] })
}

// checkDeletable protects follows from applications that delete a feed in order to rebuild it.
func (s *Session) checkDeletable(key []byte) error {
	if info, _ := s.FindKey(key); info.Parts&(keyspace.Follows|keyspace.Mutes) != 0 {
		return Invalidf("timeline %s has follows or mutes: use TL.EVICT to refresh it, or TL.DROP to erase it", Quote(key))
	}
	return nil
}

// ScanKeys lists the keys whose kind isIncluded accepts, or all keys if it is nil. It iterates
// by key number, which a key keeps while it exists. It needs Read.
func (s *Session) ScanKeys(request ScanRequest, isIncluded func(keyspace.Kind) bool) (ScanResult, error) {
	var expired [][]byte
	result := scanSet(s, request, s.state.Keys.Numbers(), s.state.Keys.Name)
	keys := result.Items
	result.Items = keys[:0]
	rows.Gather(len(keys), func(i int) {
		switch key := keys[i]; {
		case s.hasExpired(key):
			expired = append(expired, bytes.Clone(key))
		case isIncluded == nil || isIncluded(s.getKind(key)):
			result.Items = append(result.Items, key)
		}
	})
	if expired == nil {
		return result, nil
	}
	result.Items = cloneAll(result.Items) // dropExpiredKeys invalidates borrowed keys
	return result, s.dropExpiredKeys(Read, expired)
}

func (s *Session) getKind(key []byte) keyspace.Kind {
	info, _ := s.FindKey(key)
	return info.Kind
}

func cloneAll(items [][]byte) [][]byte {
	clones := make([][]byte, len(items))
	for i, item := range items {
		clones[i] = bytes.Clone(item)
	}
	return clones
}

// An ExpiryCondition restricts when an expiry is replaced. A key without one expires later
// than any time.
type ExpiryCondition struct{ IfNone, IfAny, IfLater, IfSooner bool }

// allows reports whether the expiry old, or 0 for none, may be replaced by at.
func (c ExpiryCondition) allows(old, at int64) bool {
	if old == 0 {
		return !c.IfAny && !c.IfLater
	}
	return !c.IfNone && (!c.IfLater || at > old) && (!c.IfSooner || at < old)
}

// ExpireKey makes a key expire at a Unix millisecond, and reports whether it exists and meets
// condition. It needs Write.
func (s *Session) ExpireKey(key []byte, at int64, condition ExpiryCondition) (bool, error) {
	if err := s.checkDeletable(key); err != nil {
		return false, err
	}
	switch info, exists := s.FindKey(key); {
	case !exists || !condition.allows(info.ExpiresAt, at):
		return false, nil
	case at <= s.tx.Now():
		return s.tx.Apply(&record.Record{Op: keyspace.OpDrop, Key: key})
	default:
		return s.tx.Apply(&record.Record{Op: keyspace.OpExpire, Key: key, Time: at})
	}
}

// PersistKey removes the expiry of a key and reports whether it had one. It needs Write.
func (s *Session) PersistKey(key []byte) (bool, error) {
	if info, _ := s.FindKey(key); info.ExpiresAt == 0 {
		return false, nil
	}
	return s.tx.Apply(&record.Record{Op: keyspace.OpExpire, Key: key})
}

// Flush deletes all data. It needs Write.
func (s *Session) Flush() error {
	if !s.cfg.AllowFlush {
		return Invalidf("flushing erases every tweet too, and needs the server to be started with --allow-flush")
	}
	_, err := s.tx.Apply(&record.Record{Op: state.OpFlush})
	return err
}
