package bloom

import (
	"fmt"
)

// Applying a record checks these limits, so they are part of the data format.
const (
	// MaxBytes limits the total size of one filter's layers.
	MaxBytes = 512 << 20

	// maxHashes is the hash count for the smallest possible error rate.
	maxHashes = 1075
	// Only a filter with an expansion of 1 approaches these two limits.
	maxLayers = 512
	maxProbes = 1 << 16
)

// Errors that also exist in RedisBloom have its exact text.
var (
	ErrNotFound = newRequestError("not found")
	ErrExists   = newRequestError("item exists")
	ErrBadDump  = newRequestError("received bad data")

	errFull       = newRequestError("non scaling filter is full")
	errCannotSize = newRequestError("could not create filter")
	errBadOffset  = newRequestError("invalid offset - no link found")
	errLongChunk  = newRequestError("invalid chunk - Too big for current filter")

	errOldDump       = newRequestError("received a filter in an older RedisBloom layout, which is not supported")
	errTooLarge      = newRequestError(fmt.Sprintf("the filter would exceed the limit of %d MiB", MaxBytes>>20))
	errTooManyLayers = newRequestError("the filter would have too many layers; reserve a larger capacity or expansion")
)

// Totals are sums over a filter's layers.
type Totals struct {
	Layers, Bytes, Capacity, Items uint64
	// Probes is the maximum number of bits that one lookup tests.
	Probes uint64
}

func (t *Totals) add(l *layer) {
	t.Layers++
	t.Bytes += l.bytes()
	t.Capacity += l.capacity
	t.Items += l.items
	t.Probes += uint64(l.hashes)
}

// addChecked adds l to t, and returns an error if t then exceeds a limit.
func (t *Totals) addChecked(l *layer) error {
	t.add(l)
	switch {
	case t.Bytes > MaxBytes:
		return errTooLarge
	case t.Layers > maxLayers || t.Probes > maxProbes:
		return errTooManyLayers
	}
	return nil
}

func sumLayers(layers []layer) (t Totals) {
	for i := range layers {
		t.add(&layers[i])
	}
	return t
}
