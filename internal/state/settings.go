package state

import (
	"fmt"
	"time"

	"tlcache/internal/state/ids"
	"tlcache/internal/state/record"
	"tlcache/internal/state/settings"
	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/rows"
)

// settingsRow holds the stored settings other than the timeline cap, whose history
// package feed keeps. Data of format 1 has no such row until its first Configure record.
type settingsRow struct {
	idEpoch     int64
	idTimeShift uint64
	retention   time.Duration
}

// Settings returns the settings in effect.
func (s *State) Settings() settings.Settings {
	return settings.Settings{TimelineCap: s.Feed.Cache.Limit(), IDs: s.Feed.IDs, Retention: s.Feed.Retention}
}

// IsConfigured reports whether all settings are stored. It is false for data of
// format 1 and for new data, until the records of PlanConfiguration are applied.
func (s *State) IsConfigured() bool { return s.configured }

// PlanConfiguration returns the records that store the settings with overrides
// applied, or none if they are already stored.
func (s *State) PlanConfiguration(overrides settings.Overrides, now time.Time) (records []record.Record, err error) {
	stored := s.Settings()
	if !s.configured && !overrides.HasIDScheme() {
		if stored.IDs, err = s.inferIDScheme(now); err != nil {
			return nil, err
		}
	}
	desired := overrides.ApplyTo(stored)
	if s.configured && desired == stored {
		return nil, nil
	}
	if err := desired.Validate(now); err != nil {
		return nil, err
	}
	if !s.Feed.HasCap(desired.TimelineCap) {
		records = append(records, record.Record{Op: OpSetCap, Count: uint64(desired.TimelineCap)})
	}
	return append(records, ConfigureRecord(desired)), nil
}

// ConfigureRecord returns the record that stores s, except for s.TimelineCap.
func ConfigureRecord(s settings.Settings) record.Record {
	return record.Record{Op: OpConfigure, Time: s.IDs.Epoch, Flags: uint32(s.IDs.TimeShift), Count: uint64(s.Retention)}
}

// maxIDSkewMillis is how far the time in an id may differ from its tweet's creation time.
const maxIDSkewMillis = 24 * 60 * 60 * 1000

// inferIDScheme finds the scheme that generated the ids of data in format 1, which
// does not store it. A wrong scheme would permanently advance the generated ids.
func (s *State) inferIDScheme(now time.Time) (ids.Scheme, error) {
	last := s.Tweets.LastGeneratedID()
	if last == 0 {
		return s.inferSchemeOfExplicitIDs(), nil
	}
	// No version of tlcache generated an id before this date.
	earliest := time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)
	latest := now.AddDate(1, 0, 0) // the clock may have been corrected since
	if t, ok := s.Tweets.Get(last); ok && t.Created <= latest.UnixMilli() {
		// A scheme that dates the id before its tweet would generate larger ids than the correct one.
		earliest = time.UnixMilli(max(earliest.UnixMilli(), t.Created-maxIDSkewMillis))
	}
	for _, scheme := range []ids.Scheme{ids.Twitter, ids.Mastodon} {
		if scheme.FirstIDAt(earliest.UnixMilli()) <= last && last <= scheme.FirstIDAt(latest.UnixMilli()) {
			return scheme, nil
		}
	}
	return ids.Scheme{}, fmt.Errorf("the last generated id, %d, fits no known id scheme: "+
		"start once with the --id-epoch and --id-time-shift that generated it, which are then stored", last)
}

// inferSchemeOfExplicitIDs returns Mastodon's scheme if that dates the largest id at its
// tweet's creation time, and otherwise the default.
func (s *State) inferSchemeOfExplicitIDs() ids.Scheme {
	id := s.Tweets.LargestID()
	if t, ok := s.Tweets.GetStored(id); ok && t.Created > maxIDSkewMillis &&
		ids.Mastodon.FirstIDAt(t.Created-maxIDSkewMillis) <= id && id <= ids.Mastodon.FirstIDAt(t.Created+maxIDSkewMillis) {
		return ids.Mastodon
	}
	return ids.Twitter
}

func (s *State) loadSettings() {
	var row settingsRow
	if row, s.configured = rows.Load[settingsRow](s.Rows.Meta(), rows.Settings.Key()); s.configured {
		s.Feed.IDs, s.Feed.Retention = ids.Scheme{Epoch: row.idEpoch, TimeShift: uint(row.idTimeShift)}, row.retention
	}
}

// configure applies a Configure record. The first one also migrates data of format 1.
func (s *State) configure(r *record.Record) {
	s.Rows.Meta().Find(rows.Settings.Key()) // a miss must precede DisableRollback
	if s.Feed.DisableRollback(); !s.configured {
		s.Likes.StartIndexing()
		s.Tweets.QueueDeletedUsers()
		s.Tweets.StartReplyIndexing()
	}
	s.storeSettings(ids.Scheme{Epoch: r.Time, TimeShift: uint(r.Flags)}, time.Duration(r.Count))
}

func (s *State) storeSettings(scheme ids.Scheme, retention time.Duration) {
	s.Rows.Meta().Put(rows.Settings.Key(), arena.Bytes(&settingsRow{scheme.Epoch, uint64(scheme.TimeShift), retention}))
	s.loadSettings()
}
