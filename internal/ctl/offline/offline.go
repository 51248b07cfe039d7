// Package offline restores and verifies the data directory of a stopped server.
package offline

import (
	"cmp"

	"tlcache/durable"
	"tlcache/durable/journal"
	"tlcache/durable/store"
	"tlcache/internal/state/feed"
)

// withStore opens the directory's store, calls use and closes the store.
func withStore(directory *durable.Directory, use func(*store.Store) error) error {
	rows, err := store.Open(directory, store.Config{CacheBytes: 8 << 20, CheckpointBytes: 64 << 20, Merger: feed.Merger})
	if err != nil {
		return err
	}
	return cmp.Or(use(rows), rows.Close())
}

// withLog is withStore for the log.
func withLog(directory *durable.Directory, use func(*journal.Journal) error) error {
	log, err := journal.Open(directory)
	if err != nil {
		return err
	}
	return cmp.Or(use(log), log.Close())
}
