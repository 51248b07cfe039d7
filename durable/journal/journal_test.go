package journal_test

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tlcache/durable"
	"tlcache/durable/journal"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openJournal(t *testing.T, fs vfs.FS) *journal.Journal {
	t.Helper()
	directory, err := durable.Open(fs, "data", slog.New(slog.DiscardHandler))
	must(t, err)
	j, err := journal.Open(directory)
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(j.Close(), directory.Close())) })
	must(t, directory.Commit())
	return j
}

func readAppends(j *journal.Journal, position uint64) (appends []string, err error) {
	err = j.ReadFrom(position, func(data []byte) error {
		appends = append(appends, string(data))
		return nil
	})
	return appends, err
}

func TestAppendsSurviveAPowerCut(t *testing.T) {
	fs := vfs.NewCrashableMem()
	j := openJournal(t, fs)
	must(t, errors.Join(j.Append(0, []byte("abc")), j.Append(3, []byte("de")), j.Append(5, []byte("f"))))
	j = openJournal(t, fs.CrashClone(vfs.CrashCloneCfg{}))
	for position, expected := range map[uint64][]string{0: {"abc", "de", "f"}, 2: {"c", "de", "f"}, 3: {"de", "f"}, 6: nil} {
		if got, err := readAppends(j, position); err != nil || !slices.Equal(got, expected) {
			t.Errorf("ReadFrom(%d) = %q, %v; expected %q", position, got, err, expected)
		}
	}
}

func TestTrimKeepsTheAppendContainingThePosition(t *testing.T) {
	fs := vfs.NewCrashableMem()
	j := openJournal(t, fs)
	must(t, errors.Join(j.Append(0, []byte("abc")), j.Append(3, []byte("de")), j.Trim(4), j.Append(5, []byte("f"))))
	expected := []string{"e", "f"}
	if got, err := readAppends(openJournal(t, fs.CrashClone(vfs.CrashCloneCfg{})), 4); err != nil || !slices.Equal(got, expected) {
		t.Errorf("ReadFrom(4) = %q, %v; expected %q", got, err, expected)
	}
}

func TestReadingStopsAtAGap(t *testing.T) {
	j := openJournal(t, vfs.NewMem())
	must(t, errors.Join(j.Append(0, []byte("abc")), j.Append(3, []byte("de")), j.Append(7, []byte("h")), j.Trim(3)))
	for position, expected := range map[uint64]string{0: "missing positions 0 to 3", 3: "missing positions 5 to 7"} {
		if got, err := readAppends(j, position); err == nil || !strings.Contains(err.Error(), expected) || slices.Contains(got, "h") {
			t.Errorf("ReadFrom(%d) = %q, %v; expected it to stop with %q", position, got, err, expected)
		}
	}
}

func TestTrimFreesDisk(t *testing.T) {
	// Pebble may keep five WALs for recycling, and four memtables queued before a trim,
	// each with a WAL and an sstable: thirteen files of about 2 MiB.
	const writtenBytes, trimBytes, limitBytes = 128 << 20, 4 << 20, 32 << 20
	fs, data := vfs.NewMem(), make([]byte, 256<<10) // the journal does not compress
	// Pebble deletes files in the background, and Close waits for it.
	t.Run("write", func(t *testing.T) {
		j := openJournal(t, fs)
		for end := uint64(0); end < writtenBytes; {
			must(t, j.Append(end, data))
			if end += uint64(len(data)); end%trimBytes == 0 {
				must(t, j.Trim(end))
			}
		}
	})
	names, err := fs.List("data/log")
	must(t, err)
	var total int64
	for _, name := range names {
		info, err := fs.Stat("data/log/" + name)
		must(t, err)
		total += info.Size()
	}
	if total > limitBytes {
		t.Errorf("%d bytes, all trimmed, left %d in %q; expected at most %d", writtenBytes, total, names, limitBytes)
	}
}
