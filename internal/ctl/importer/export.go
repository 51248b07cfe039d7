package importer

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"tlcache/internal/ctl/jsonl"
	"tlcache/internal/ctl/rawclient"
	"tlcache/internal/state"
)

// ImportExport merges an export into the server's data. It loads nothing
// if the server's settings would change the data.
func ImportExport(conn *rawclient.Conn, rows *jsonl.ExportReader, observer Observer) (Counts, error) {
	limit, err := getSetting(conn, "timeline-cap")
	if err != nil {
		return Counts{}, err
	} else if limit < rows.TimelineCap {
		return Counts{}, fmt.Errorf("the server keeps %d pushed entries per timeline and would drop the rest: start it with --timeline-cap %d", limit, rows.TimelineCap)
	}
	epoch, epochErr := getSetting(conn, "id-epoch")
	shift, shiftErr := getSetting(conn, "id-time-shift")
	if err := cmp.Or(epochErr, shiftErr); err != nil {
		return Counts{}, err
	}
	return loadRecords(conn, func() (jsonl.Row, error) {
		for {
			row, err := rows.Read()
			if err != nil || row.Op != state.OpConfigure {
				return row, err
			}
			if uint64(row.Time) != epoch || uint64(row.Flags) != shift {
				return jsonl.Row{}, fmt.Errorf("the server has a different id scheme, under which new tweets would be out of order: "+
					"start it with --id-epoch %d --id-time-shift %d", row.Time, row.Flags)
			}
		}
	}, observer)
}

// getSetting returns the value of a numeric flag of the server.
func getSetting(conn *rawclient.Conn, name string) (value uint64, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("get the server's --%s: %w", name, err)
		}
	}()
	if err := conn.SendCommand("CONFIG", "GET", name); err != nil {
		return 0, err
	}
	if n, err := conn.ReadArrayLength(); n != 2 {
		return 0, cmp.Or(err, errors.New("the setting is unknown, so the server is not tlcache"))
	}
	if _, err := conn.SkipReplies(1); err != nil {
		return 0, err
	}
	text, err := conn.ReadBulk()
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(string(text), 10, 64)
}
