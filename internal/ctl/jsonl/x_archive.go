package jsonl

import (
	"errors"
	"io"

	"tlcache/internal/ctl/input"
)

// ProtectionHistoryFile is the file of an X account archive, in the directory of
// tweets.js, that lists when the account was protected and unprotected.
const ProtectionHistoryFile = "protected-history.js"

// IsAccountProtected reads a ProtectionHistoryFile, and reports whether its latest
// action is anything other than "Unprotect".
func IsAccountProtected(r io.Reader) (bool, error) {
	text, err := openText(r)
	if err != nil {
		return false, err
	}
	rows := streamReader{source: countingReader{reader: text}, archiveTypes: []string{"protected_history"}}
	var p rowParser
	isProtected, latestMillis := false, int64(0)
	for {
		row, line, err := rows.readRow()
		if errors.Is(err, io.EOF) {
			return isProtected, nil
		} else if err != nil {
			return false, err
		}
		event := p.parseObject(p.parseRow(row).get("protectedHistory"))
		millis := p.parseTime(event.get("protectedAt"))
		if p.err != nil {
			return false, &input.RowError{Line: line, Cause: p.err}
		}
		if millis >= latestMillis {
			isProtected, latestMillis = !isOneOf(event.get("action"), []string{"Unprotect"}), millis
		}
	}
}
