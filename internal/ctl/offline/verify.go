package offline

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tlcache/durable"
	"tlcache/durable/journal"
	"tlcache/durable/store"
	"tlcache/internal/state/record"
)

// ErrInvalid wraps corruption that Verify found, as opposed to an error that prevented
// verification.
var ErrInvalid = errors.New("the data directory is not valid")

// Contents summarizes a data directory.
type Contents struct {
	Rows     int64  // as of the last checkpoint
	Records  int64  // in the log since then
	Position uint64 // where the log ends
}

// Verify checks every checksum in dir, and that the log is contiguous from the last
// checkpoint. It modifies nothing, and calls progress periodically.
func Verify(filesystem vfs.FS, dir string, progress func(Contents)) (c Contents, err error) {
	directory, err := durable.Inspect(filesystem, dir, slog.New(slog.DiscardHandler))
	if err == nil {
		defer directory.Close()
		err = withStore(directory, func(rows *store.Store) error { return c.readRows(rows, progress) })
	}
	if err == nil && !strings.HasPrefix(directory.Instance, durable.NodePrefix) {
		err = withLog(directory, func(log *journal.Journal) error { return log.ReadFrom(c.Position, c.readRecords) })
	}
	for _, accessErr := range []error{nil, fs.ErrPermission, durable.ErrNotDataDirectory, durable.ErrInUse, durable.ErrNewerFormat} {
		if errors.Is(err, accessErr) {
			return c, err
		}
	}
	return c, fmt.Errorf("%w: %w", ErrInvalid, err)
}

func (c *Contents) readRows(rows *store.Store, progress func(Contents)) error {
	view, err := rows.View()
	if err != nil {
		return err
	}
	defer view.Close()
	c.Position = view.Position
	return view.ScanRows(func(_, _ []byte) error {
		if c.Rows++; c.Rows%4096 == 0 {
			progress(*c)
		}
		return nil
	})
}

func (c *Contents) readRecords(data []byte) error {
	return record.ForEach(data, c.Position, func(_ *record.Record, end uint64) error {
		c.Records, c.Position = c.Records+1, end
		return nil
	})
}
