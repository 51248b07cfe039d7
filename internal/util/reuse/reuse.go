// Package reuse recycles buffers without retaining the memory of an unusually large operation.
package reuse

// MaxBytes is the capacity up to which a byte buffer is worth retaining.
const MaxBytes = 4 << 20

// Reset returns buffer emptied, or nil if its capacity is over maxCapacity.
func Reset[T any](buffer []T, maxCapacity int) []T {
	if cap(buffer) > maxCapacity {
		return nil
	}
	return buffer[:0]
}
