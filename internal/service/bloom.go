package service

import (
	"cmp"
	"errors"
	"sync"

	"tlcache/internal/state/bloom"
	"tlcache/internal/state/record"
)

// DefaultFilter holds RedisBloom's parameters for a filter that is created implicitly. It must
// not be changed.
var DefaultFilter = bloom.Params{ErrorRate: 0.01, Capacity: 100, Expansion: 2}

var encodeDefaultFilterHeader = sync.OnceValues(DefaultFilter.EncodeHeader)

// encodeFilterHeader caches the header of DefaultFilter, since encoding computes an exact logarithm.
func encodeFilterHeader(params bloom.Params) ([]byte, error) {
	if params == DefaultFilter {
		return encodeDefaultFilterHeader()
	}
	return params.EncodeHeader()
}

// maxProbes bounds the bits that one operation tests. The longest request fits it for a
// filter of a dozen layers.
const maxProbes = 1 << 28

func checkProbeCount(probes uint64) error {
	if probes > maxProbes {
		return Invalidf("too many items for filters with this many hashes; send fewer at a time")
	}
	return nil
}

// probesPerItem is the number of probes that cost as much as visiting one item. It allows for the
// probes that a lookup skips after the first zero bit.
const probesPerItem = 64

// prepareToProbe must precede a read that tests up to probes bits.
func (s *Session) prepareToProbe(probes uint64) error {
	err := checkProbeCount(probes)
	if err == nil {
		s.RequireReadViewFor(int(probes / probesPerItem))
	}
	return err
}

// FindFilter returns a borrowed view of a filter. With an error, it returns an empty filter.
// It needs Read.
func (s *Session) FindFilter(key []byte) (bloom.Filter, error) {
	return s.state.Blooms.Find(key, s.tx.Now())
}

// ReserveFilter creates an empty filter. It needs Write.
func (s *Session) ReserveFilter(key []byte, params bloom.Params) error {
	if _, err := s.FindFilter(key); !errors.Is(err, bloom.ErrNotFound) {
		return cmp.Or(err, bloom.ErrExists)
	}
	return s.createFilter(key, params, 0)
}

// createFilter creates a filter to which itemCount items are about to be added.
func (s *Session) createFilter(key []byte, params bloom.Params, itemCount int) error {
	header, err := encodeFilterHeader(params)
	if err != nil {
		return err
	}
	return s.createFilterFromHeader(key, header, itemCount)
}

// createFilterFromHeader checks header first, so that an invalid one is never copied to the log.
func (s *Session) createFilterFromHeader(key, header []byte, itemCount int) error {
	totals, err := bloom.CheckHeader(header)
	if err = cmp.Or(err, checkProbeCount(totals.Probes*uint64(itemCount))); err == nil {
		_, err = s.tx.Apply(&record.Record{Op: bloom.OpCreateFilter, Key: key, Text: header})
	}
	return err
}

// prepareToAdd makes every check that rejects all items. It creates a missing filter from
// params, unless params is nil.
func (s *Session) prepareToAdd(key []byte, itemCount int, params *bloom.Params) error {
	f, err := s.FindFilter(key)
	if errors.Is(err, bloom.ErrNotFound) && params != nil {
		return s.createFilter(key, *params, itemCount)
	}
	return cmp.Or(err, checkProbeCount(f.Totals().Probes*uint64(itemCount)))
}

// AddToFilter adds an item and reports whether it is new. It creates a missing filter from
// DefaultFilter. It needs Write.
func (s *Session) AddToFilter(key, item []byte) (bool, error) {
	if err := s.prepareToAdd(key, 1, &DefaultFilter); err != nil {
		return false, err
	}
	return s.tx.Apply(&record.Record{Op: bloom.OpAddToFilter, Key: key, Name: item})
}

// AddedItems is the result of [Session.AddAllToFilter].
type AddedItems struct {
	IsNew []bool // for each item that was accepted
	Err   error  // why the next item was rejected, or nil if none was
}

// AddAllToFilter adds items until one is rejected. It creates a missing filter from params,
// unless params is nil. It needs Write.
func (s *Session) AddAllToFilter(key []byte, items [][]byte, params *bloom.Params) (result AddedItems, err error) {
	var footprint int64
	if f, err := s.FindFilter(key); err == nil {
		footprint = f.EstimateFootprint(len(items))
	} else {
		footprint = bloom.EstimateHeaderFootprint(EncodeFilterHeaderOrNil(params), len(items))
	}
	if err := s.tx.ReserveMemory(footprint); err != nil {
		return result, err
	}
	if err := s.prepareToAdd(key, len(items), params); err != nil {
		return result, err
	}
	s.booleans = s.booleans[:0]
	r := record.Record{Op: bloom.OpAddToFilter, Key: key}
	result.Err = s.tx.ForEach(len(items), func(i int) error {
		r.Name = items[i]
		isNew, err := s.tx.Apply(&r)
		if err == nil {
			s.booleans = append(s.booleans, isNew)
		}
		return err
	})
	result.IsNew = s.booleans
	return result, nil
}

// EncodeFilterHeaderOrNil returns the header of a filter with params, for an estimate of its
// size. It returns nil if params is nil or invalid.
func EncodeFilterHeaderOrNil(params *bloom.Params) []byte {
	if params == nil {
		return nil
	}
	header, _ := encodeFilterHeader(*params)
	return header
}

// FilterHas reports whether item may have been added to a filter. A key that holds no filter
// holds no item. It needs Read.
func (s *Session) FilterHas(key, item []byte) bool {
	return s.state.Blooms.Has(key, bloom.HashItem(item), s.tx.Now())
}

// TestItems is FilterHas for several items.
func (s *Session) TestItems(key []byte, items [][]byte) ([]bool, error) {
	f, _ := s.FindFilter(key)
	if err := s.prepareToProbe(f.Totals().Probes * uint64(len(items))); err != nil {
		return nil, err
	}
	hashes := make([]bloom.Hash, len(items))
	for i, item := range items {
		hashes[i] = bloom.HashItem(item)
	}
	s.booleans = append(s.booleans[:0], make([]bool, len(items))...)
	f.HasEach(hashes, s.booleans)
	return s.booleans, nil
}

// TestFilters is FilterHas for several filters.
func (s *Session) TestFilters(keys [][]byte, item []byte) ([]bool, error) {
	s.booleans = s.booleans[:0]
	hash, probes := bloom.HashItem(item), uint64(0)
	for _, key := range keys {
		f, _ := s.FindFilter(key)
		probes += f.Totals().Probes
		if err := s.prepareToProbe(probes); err != nil {
			return nil, err
		}
		s.booleans = append(s.booleans, f.Has(hash))
	}
	return s.booleans, nil
}

// LoadFilterChunk restores one chunk of a dump. It needs Write.
func (s *Session) LoadFilterChunk(key []byte, iterator int64, chunk []byte) error {
	f, err := s.FindFilter(key)
	switch {
	case errors.Is(err, bloom.ErrNotFound) && iterator == bloom.HeaderIterator:
		return s.createFilterFromHeader(key, chunk, 0)
	case err != nil:
		return err
	case iterator < max(bloom.HeaderIterator, int64(len(chunk))):
		return bloom.ErrBadDump
	}
	offset := uint64(iterator - bloom.HeaderIterator - int64(len(chunk)))
	if err = f.CheckChunk(offset, chunk); err == nil {
		_, err = s.tx.Apply(&record.Record{Op: bloom.OpLoadFilter, Key: key, Count: offset, Text: chunk})
	}
	return err
}
