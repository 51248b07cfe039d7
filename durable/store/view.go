package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
)

// A View is the rows as of one checkpoint, unaffected by later commits. It retains
// their files on disk until it is closed, which must happen before the store closes.
// It is not safe for concurrent use.
type View struct {
	// Position is the log position that the rows reflect.
	Position uint64
	// An iterator, unlike a Pebble snapshot, is unaffected by a checkpoint with
	// EraseFirst.
	it *pebble.Iterator
}

// View returns a view of the current rows.
func (s *Store) View() (*View, error) {
	it, err := s.db.NewIter(nil)
	if err != nil {
		return nil, fmt.Errorf("read the rows: %w", err)
	}
	v := &View{it: it}
	if err := v.Get(positionKey, func(value []byte) { v.Position = binary.BigEndian.Uint64(value) }); err != nil {
		return nil, errors.Join(err, v.Close())
	}
	return v, nil
}

// Close releases the view's files.
func (v *View) Close() error { return v.it.Close() }

// Get is Store.Get for the view's rows.
func (v *View) Get(key []byte, found func(value []byte)) error {
	if v.it.SeekGE(key) && bytes.Equal(v.it.Key(), key) {
		if value, err := v.it.ValueAndErr(); err == nil {
			found(value)
		}
	}
	if err := v.it.Error(); err != nil {
		return fmt.Errorf("read row %x: %w", key, err)
	}
	return nil
}

// ScanRows calls visit with every row, in key order. visit may call Get, and must not
// retain or modify key or value.
func (v *View) ScanRows(visit func(key, value []byte) error) error {
	return v.scanRange([]byte{positionKey[0] + 1}, keysEnd, visit)
}

// ScanTable is ScanRows for one table.
func (v *View) ScanTable(table byte, visit func(key, value []byte) error) error {
	return v.scanRange([]byte{table}, []byte{table + 1}, visit)
}

func (v *View) scanRange(start, end []byte, visit func(key, value []byte) error) (err error) {
	it, err := v.it.Clone(pebble.CloneOptions{IterOptions: &pebble.IterOptions{LowerBound: start, UpperBound: end}})
	if err != nil {
		return fmt.Errorf("read the rows: %w", err)
	}
	defer func() { err = errors.Join(err, it.Close()) }()
	for it.First(); it.Valid(); it.Next() {
		value, err := it.ValueAndErr()
		if err != nil {
			return fmt.Errorf("read row %x: %w", it.Key(), err)
		}
		if err := visit(it.Key(), value); err != nil {
			return err
		}
	}
	return nil
}
