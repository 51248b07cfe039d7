package service

import (
	"strconv"

	"tlcache/internal/state/hashes"
	"tlcache/internal/state/record"
	"tlcache/internal/util/longdouble"
	"tlcache/protocol"
)

// The error messages in this file are Redis's.

// FindHash returns a borrowed view of a hash, which is empty if key is missing. It needs Read.
func (s *Session) FindHash(key []byte) (hashes.Hash, error) {
	return s.state.Hashes.Find(key, s.tx.Now())
}

// SetFields sets fields, given as alternating names and values, and returns how many are new.
// It needs Write.
func (s *Session) SetFields(key []byte, fieldsAndValues [][]byte) (int, error) {
	r := record.Record{Op: hashes.OpSetField, Key: key}
	return s.applyEach(&r, len(fieldsAndValues)/2, func(i int) { r.Name, r.Text = fieldsAndValues[2*i], fieldsAndValues[2*i+1] })
}

// SetFieldIfMissing sets a field unless it exists, and reports whether it did. It needs Write.
func (s *Session) SetFieldIfMissing(key, field, value []byte) (bool, error) {
	h, err := s.FindHash(key)
	if _, exists := h.Get(field); exists || err != nil {
		return false, err
	}
	return true, s.setField(key, field, value)
}

func (s *Session) setField(key, field, value []byte) error {
	_, err := s.tx.Apply(&record.Record{Op: hashes.OpSetField, Key: key, Name: field, Text: value})
	return err
}

// DeleteFields deletes fields, and the key with its last one, and returns how many existed.
// It needs Write.
func (s *Session) DeleteFields(key []byte, fields [][]byte) (int, error) {
	r := record.Record{Op: hashes.OpDeleteField, Key: key}
	return s.applyEach(&r, len(fields), func(i int) { r.Name = fields[i] })
}

// ScanFields lists the fields of h, each followed by its value if withValues. It needs Read.
func (s *Session) ScanFields(h hashes.Hash, request ScanRequest, withValues bool) ScanResult {
	s.RequireReadViewFor(min(request.limit(), h.Len()))
	s.items = s.items[:0]
	m := matcher{session: s, pattern: request.Pattern}
	next := h.Scan(request.Cursor, request.limit(), func(field, value []byte) {
		switch {
		case !m.matches(field):
		case withValues:
			s.items = append(s.items, field, value)
		default:
			s.items = append(s.items, field)
		}
	})
	return ScanResult{next, s.items}
}

// IncrementField adds increment to a field and returns the sum. It logs the sum and not the
// increment, so a replay cannot count it twice. It needs Write.
func (s *Session) IncrementField(key, field []byte, increment int64) (int64, error) {
	stored, err := s.getCounter(key, field)
	if err != nil {
		return 0, err
	}
	sum, ok := protocol.ParseInt(stored)
	if !ok {
		return 0, Invalidf("hash value is not an integer")
	}
	if sum, ok = addIntegers(sum, increment); !ok {
		return 0, Invalidf("increment or decrement would overflow")
	}
	s.text = strconv.AppendInt(s.text[:0], sum, 10)
	return sum, s.setField(key, field, s.text)
}

// IncrementFieldByFloat is IncrementField for a decimal increment, in long double arithmetic.
func (s *Session) IncrementFieldByFloat(key, field, increment []byte) (sum []byte, err error) {
	if _, isInteger := protocol.ParseInt(increment); !isInteger { // Redis checks the increment before the key
		if x, ok := longdouble.Parse(increment); !ok {
			return nil, Invalidf("value is not a valid float")
		} else if x.IsInf() {
			return nil, Invalidf("value is NaN or Infinity")
		}
	}
	stored, err := s.getCounter(key, field)
	if err != nil {
		return nil, err
	}
	if s.text, err = appendFloatSum(s.text[:0], stored, increment); err != nil {
		return nil, err
	}
	return s.text, s.setField(key, field, s.text)
}

var zeroCounter = []byte("0")

// getCounter returns the value of a field, or 0 if it is missing.
func (s *Session) getCounter(key, field []byte) ([]byte, error) {
	h, err := s.FindHash(key)
	if value, ok := h.Get(field); ok {
		return value, nil
	}
	return zeroCounter, err
}

// appendFloatSum appends the sum of a stored value and a valid increment to dst.
func appendFloatSum(dst, stored, increment []byte) ([]byte, error) {
	// Redisson counts with HINCRBYFLOAT, and a long double holds any int64 exactly.
	m, isStoredInteger := protocol.ParseInt(stored)
	n, isIncrementInteger := protocol.ParseInt(increment)
	if sum, fits := addIntegers(m, n); isStoredInteger && isIncrementInteger && fits {
		return strconv.AppendInt(dst, sum, 10), nil
	}
	x, ok := longdouble.Parse(stored)
	if !ok {
		return dst, Invalidf("hash value is not a float")
	}
	y, _ := longdouble.Parse(increment)
	if dst, ok = longdouble.AppendSum(dst, x, y); !ok {
		return dst, Invalidf("increment would produce NaN or Infinity")
	}
	return dst, nil
}

func addIntegers(a, b int64) (sum int64, fits bool) {
	sum = a + b
	return sum, (sum > a) == (b > 0)
}
