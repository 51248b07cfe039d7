package commandstats

import (
	"fmt"
	"slices"
	"sync"
	"time"
)

// The limits of the slow log are Redis's defaults.
const (
	SlowThreshold  = 10 * time.Millisecond
	MaxSlowEntries = 128

	maxSlowArguments     = 32
	maxSlowArgumentBytes = 128
)

// A SlowEntry is one slow command, or one slow part of a pipeline.
type SlowEntry struct {
	ID                     int64     // set by Add
	Time                   time.Time // set by Add
	Duration               time.Duration
	Arguments              []string
	ClientAddr, ClientName string
}

// A SlowLog holds the last MaxSlowEntries entries. Its zero value is ready for concurrent use.
type SlowLog struct {
	mu      sync.Mutex
	entries []SlowEntry // newest first; replaced and never modified, so readers can keep it
	nextID  int64
}

// Add logs e.
func (l *SlowLog) Add(e SlowEntry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e.ID, e.Time = l.nextID, time.Now()
	l.nextID++
	l.entries = slices.Concat([]SlowEntry{e}, l.entries[:min(len(l.entries), MaxSlowEntries-1)])
}

// Entries returns the entries, newest first.
func (l *SlowLog) Entries() []SlowEntry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.entries
}

// Reset removes all entries.
func (l *SlowLog) Reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = nil
}

// AppendTruncated appends arguments to dst, truncated in number and length as Redis does.
func AppendTruncated(dst []string, arguments [][]byte) []string {
	for i, argument := range arguments {
		switch {
		case i == maxSlowArguments-1 && len(arguments) > maxSlowArguments:
			return append(dst, fmt.Sprintf("... (%d more arguments)", len(arguments)-i))
		case len(argument) > maxSlowArgumentBytes:
			dst = append(dst, fmt.Sprintf("%s... (%d more bytes)", argument[:maxSlowArgumentBytes], len(argument)-maxSlowArgumentBytes))
		default:
			dst = append(dst, string(argument))
		}
	}
	return dst
}
