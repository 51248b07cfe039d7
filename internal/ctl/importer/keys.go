package importer

import (
	"bytes"
	"errors"

	"tlcache/internal/ctl/input"
	"tlcache/internal/ctl/jsonl"
	"tlcache/internal/state"
	"tlcache/internal/state/bloom"
	"tlcache/internal/state/keyspace"
	"tlcache/internal/state/record"
)

// The special replies of PTTL.
const (
	noExpiry = -1
	noKey    = -2
)

var (
	errOtherFilter = errors.New("the key holds a different filter or another type, which is kept")
	errOlderKey    = errors.New("the key existed before this import, so its expiry is not set")
)

// A targetKey is the server's state of a key before the import of its rows, which
// are consecutive in the file.
type targetKey struct {
	name []byte
	ttl  int

	isSameFilter bool   // the server's filter matches the file's in all chunks compared so far
	bits         []byte // the most recently fetched chunk of the server's filter
	offset       uint64 // of bits
}

func hasKey(op record.Op) bool { return state.GetRecordType(op).Fields&record.FieldKey != 0 }

// selectRowsToSend counts and removes the rows that need no command, or whose
// command would destroy data that this import did not create.
func (l *recordLoader) selectRowsToSend(rows []jsonl.Row) ([]jsonl.Row, error) {
	keys, err := l.lookUpKeys(rows)
	if err != nil {
		return nil, err
	}
	kept := rows[:0]
	for i, row := range rows {
		needed, err := true, error(nil)
		if key := keys[i]; key != nil && key.ttl != noKey {
			needed, err = l.isNeeded(&row, key)
		}
		switch {
		case row.Deleted:
			l.counts.Deleted++
		case errors.Is(err, errOtherFilter), errors.Is(err, errOlderKey):
			l.rejectRow(&input.RowError{Line: row.Line, Cause: err})
		case err != nil:
			if err := l.handleErrorReply(row.Line, err); err != nil {
				return nil, err
			}
		case needed:
			kept = append(kept, row)
		default:
			l.counts.Loaded++
		}
	}
	return kept, nil
}

// lookUpKeys returns the key of each row, or nil if it has none.
func (l *recordLoader) lookUpKeys(rows []jsonl.Row) ([]*targetKey, error) {
	keys := make([]*targetKey, len(rows))
	var firstRowIndexes []int
	for i := range rows {
		row := &rows[i]
		if !hasKey(row.Op) {
			continue
		}
		if l.key == nil || !bytes.Equal(l.key.name, row.Key) {
			l.key, firstRowIndexes = &targetKey{name: bytes.Clone(row.Key)}, append(firstRowIndexes, i)
			l.commands.StartCommand("PTTL").AddBytes(row.Key).EndCommand()
			if row.Op == bloom.OpCreateFilter {
				l.commands.StartCommand("BF.SCANDUMP").AddBytes(row.Key).AddUint(0).EndCommand()
			}
		}
		keys[i] = l.key
	}
	sent := l.flush()
	for _, i := range firstRowIndexes {
		var err error
		if keys[i].ttl, err = l.conn.ReadInt(); err != nil && getRowErrorCode(err) == "" {
			return nil, l.handleErrorReply(rows[i].Line, err)
		} else if err != nil {
			keys[i].ttl = noExpiry // unknown, so the key must not be given an expiry
		}
		if rows[i].Op == bloom.OpCreateFilter {
			header, err := l.readChunk()
			if err != nil && getRowErrorCode(err) == "" {
				return nil, l.handleErrorReply(rows[i].Line, err)
			}
			keys[i].isSameFilter = err == nil && bytes.Equal(header, rows[i].Text)
		}
	}
	return keys, <-sent
}

// isNeeded reports whether to send a row whose key already existed.
func (l *recordLoader) isNeeded(row *jsonl.Row, key *targetKey) (bool, error) {
	isFilter := row.Op == bloom.OpCreateFilter || row.Op == bloom.OpLoadFilter
	switch {
	case row.Op == keyspace.OpExpire && key.ttl == noExpiry:
		return false, errOlderKey
	case isFilter && !key.isSameFilter:
		return false, errOtherFilter
	case row.Op == bloom.OpLoadFilter:
		return l.isMissingBits(row, key)
	}
	return !isFilter && row.Op != keyspace.OpExpire, nil
}

// isMissingBits reports whether the server's filter lacks some of row's bits. Equal
// headers do not imply equal filters, so it also checks that the server has no bit
// that row lacks, as is true of a partially imported filter.
func (l *recordLoader) isMissingBits(row *jsonl.Row, key *targetKey) (bool, error) {
	start, size := row.Count, uint64(len(row.Text))
	if start < key.offset || start+size > key.offset+uint64(len(key.bits)) {
		l.commands.StartCommand("BF.SCANDUMP").AddBytes(row.Key).AddUint(bloom.HeaderIterator + start).EndCommand()
		if err := l.conn.SendBatch(&l.commands); err != nil {
			return false, err
		}
		chunk, err := l.readChunk()
		if err != nil {
			return false, err
		}
		key.bits, key.offset = append(key.bits[:0], chunk...), start
	}
	existing := key.bits[start-key.offset:]
	if key.isSameFilter = uint64(len(existing)) >= size && isSubset(existing[:size], row.Text); !key.isSameFilter {
		return false, errOtherFilter
	}
	return !bytes.Equal(existing[:size], row.Text), nil
}

func isSubset(bits, superset []byte) bool {
	for i := range bits {
		if bits[i]&^superset[i] != 0 {
			return false
		}
	}
	return true
}

// readChunk reads the reply to BF.SCANDUMP.
func (l *recordLoader) readChunk() ([]byte, error) {
	if _, err := l.conn.ReadArrayLength(); err != nil {
		return nil, err
	}
	if _, err := l.conn.ReadInt(); err != nil {
		return nil, err
	}
	return l.conn.ReadBulk()
}
