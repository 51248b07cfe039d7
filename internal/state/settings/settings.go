// Package settings defines the settings that are stored with the data, because
// the data is wrong or incomplete under any others. A start that omits their
// flags uses the stored values.
package settings

import (
	"errors"
	"fmt"
	"math"
	"time"

	"tlcache/internal/state/ids"
)

// MaxTimelineCap is the largest valid Settings.TimelineCap.
const MaxTimelineCap = 1_000_000

// Settings are the stored settings.
type Settings struct {
	// TimelineCap is the number of pushed entries that a timeline keeps.
	TimelineCap int
	IDs         ids.Scheme
	// Retention is the age beyond which timelines omit entries, or 0 for no limit.
	Retention time.Duration
}

// Default returns the settings of new data for which no flag is given.
func Default() Settings { return Settings{TimelineCap: 800, IDs: ids.Twitter} }

// Validate checks the settings at the time now.
func (s Settings) Validate(now time.Time) error {
	var problems []error
	check := func(ok bool, format string, a ...any) {
		if !ok {
			problems = append(problems, fmt.Errorf(format, a...))
		}
	}
	check(s.TimelineCap >= 1 && s.TimelineCap <= MaxTimelineCap,
		"--timeline-cap must be from 1 to %d, not %d", MaxTimelineCap, s.TimelineCap)
	check(s.Retention >= 0, "--retention must not be negative, and is %v", s.Retention)
	check(s.IDs.Epoch >= 0 && s.IDs.Epoch <= now.UnixMilli(),
		"--id-epoch must be a past time in Unix milliseconds, not %d", s.IDs.Epoch)
	check(s.IDs.TimeShift < 64 && s.IDs.FirstIDAt(now.UnixMilli()) < math.MaxUint64,
		"--id-time-shift %d leaves too few of 64 bits for the time since --id-epoch %d", s.IDs.TimeShift, s.IDs.Epoch)
	return errors.Join(problems...)
}

// String formats the settings as flags.
func (s Settings) String() string {
	return fmt.Sprintf("--timeline-cap %d --retention %v --id-epoch %d --id-time-shift %d",
		s.TimelineCap, s.Retention, s.IDs.Epoch, s.IDs.TimeShift)
}

// Overrides are the settings that flags give explicitly. A nil field keeps the
// stored value.
type Overrides struct {
	TimelineCap *int           `json:"timeline_cap,omitzero"`
	IDEpoch     *int64         `json:"id_epoch,omitzero"`
	IDTimeShift *uint          `json:"id_time_shift,omitzero"`
	Retention   *time.Duration `json:"retention_ns,omitzero"`
}

// HasIDScheme reports whether a part of the id scheme is given.
func (o Overrides) HasIDScheme() bool { return o.IDEpoch != nil || o.IDTimeShift != nil }

// ApplyTo returns s with the given values replaced.
func (o Overrides) ApplyTo(s Settings) Settings {
	override(&s.TimelineCap, o.TimelineCap)
	override(&s.IDs.Epoch, o.IDEpoch)
	override(&s.IDs.TimeShift, o.IDTimeShift)
	override(&s.Retention, o.Retention)
	return s
}

func override[T any](dst, value *T) {
	if value != nil {
		*dst = *value
	}
}
