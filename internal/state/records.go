package state

import (
	"tlcache/internal/state/record"
)

// The ops of this package's records. The values are part of the data format.
const (
	OpSetCap    record.Op = 2
	OpFlush     record.Op = 3
	OpConfigure record.Op = 28
)

// listOwnRecordTypes returns the types of the records that concern all subjects.
// The importer compares exported settings with the server's, so they have no Command.
func (s *State) listOwnRecordTypes() []record.Type {
	return []record.Type{
		{
			// Count is the timeline cap. Its line is the header of an export.
			Op: OpSetCap, Name: "SetCap", Fields: record.FieldCount,
			Apply: func(r record.Record, _ uint64) (bool, error) {
				s.Feed.SetCap(int(r.Count))
				return true, nil
			},
			Invalidates:    record.AllPages,
			IsIrreversible: true,
			Export: &record.Export{
				Line:    "export",
				Members: []record.Member{{Name: "timeline_cap", Field: record.FieldCount, Format: record.AsNumber, OmitZero: true}},
			},
		},
		{
			// Time is the id epoch, Flags the id time shift, and Count the retention in nanoseconds.
			Op: OpConfigure, Name: "Configure", Fields: record.FieldTime | record.FieldFlags | record.FieldCount,
			Apply: func(r record.Record, _ uint64) (bool, error) {
				s.configure(&r)
				return true, nil
			},
			Invalidates:    record.AllPages,
			IsIrreversible: true,
			Export: &record.Export{
				Line: "settings",
				Members: []record.Member{
					{Name: "id_epoch", Field: record.FieldTime, Format: record.AsNumber},
					{Name: "id_time_shift", Field: record.FieldFlags, Format: record.AsNumber, Max: 63},
				},
			},
		},
		{
			Op: OpFlush, Name: "Flush",
			Apply: func(record.Record, uint64) (bool, error) {
				s.flush()
				return true, nil
			},
			Invalidates:    record.AllPages,
			IsIrreversible: true,
			Event:          func(*record.Record) record.Event { return record.Event{Type: "flush"} },
			NotExported:    record.OnlyRemoves,
		},
	}
}

func (s *State) flush() {
	s.Feed.DisableRollback()
	s.Feed.Clear()
	s.Rows.Clear()
	s.Keys.Reload()
	s.Tweets.RestoreAfterClear()
	s.Feed.RestoreAfterClear()
	if s.configured {
		s.Likes.StartIndexing()
		s.storeSettings(s.Feed.IDs, s.Feed.Retention)
	}
	s.Flushed = true
}
