package state_test

import (
	"testing"
	"time"

	"tlcache/internal/state/ids"
	"tlcache/internal/state/record"
	"tlcache/internal/state/settings"
	"tlcache/internal/state/tweets"
)

func TestSchemeOfFormat1IsInferredFromExplicitIDs(t *testing.T) {
	now := time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC)
	created := now.AddDate(0, -1, 0).UnixMilli()
	for id, expected := range map[uint64]ids.Scheme{
		ids.Mastodon.FirstIDAt(created): ids.Mastodon,
		ids.Twitter.FirstIDAt(created):  ids.Twitter,
		7:                               ids.Twitter,
	} {
		s := openState(t)
		mustApply(t, s, record.Record{Op: tweets.OpPost, ID: id, User: 1, Sources: [][]byte{[]byte("1")}, Time: created})
		records, err := s.PlanConfiguration(settings.Overrides{}, now)
		if err != nil {
			t.Fatal(err)
		}
		if mustApply(t, s, records...); s.Settings().IDs != expected {
			t.Errorf("id %d: got scheme %+v, expected %+v", id, s.Settings().IDs, expected)
		}
	}
}
