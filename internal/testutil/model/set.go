package model

type set[T comparable] map[T]bool

// add reports whether v is new.
func (s set[T]) add(v T) bool {
	had := s[v]
	s[v] = true
	return !had
}

// remove deletes key and reports whether it existed.
func remove[M ~map[K]V, K comparable, V any](m M, key K) bool {
	_, had := m[key]
	delete(m, key)
	return had
}

// countMatches calls f on each item in order, and counts the true results.
func countMatches[T any](items []T, f func(T) bool) int {
	n := 0
	for _, item := range items {
		n += boolToInt(f(item))
	}
	return n
}
