package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"tlcache/internal/state"
)

var expiryTime = regexp.MustCompile(`"at_ms":\d+`)

// normalizeExport sorts the lines, because keys are exported in the order of their creation.
// It masks expiry times, which an import delays by its own latency.
func normalizeExport(export string) []string {
	return slices.Sorted(strings.Lines(expiryTime.ReplaceAllString(export, `"at_ms":0`)))
}

// reimport loads export into an empty server, and returns that server's export.
func reimport(t *testing.T, export string) string {
	t.Helper()
	startDaemon(t)
	runTlctl(t, export, makeArgs("import", "-"), exitOK, "bad rows: 0")
	return runTlctl(t, "", makeArgs("export", "-"), exitOK)
}

func TestEveryExportedTypeRoundTrips(t *testing.T) {
	source := startDaemon(t)
	mustRunCommands(t, source, "TWEET.POST 1 original ID 10 FLAGS 3", "TWEET.POST 2 generated REPLYTO 10 1 TO 2 TO tag:go")
	expectReply(t, source, "12", "TWEET.POST", 3, "", "ID", 12, "RETWEET", 10)
	mustRunCommands(t, source,
		"TWEET.HIDE 10", "TWEET.DEL 11", "USER.HIDE 3", "USER.DEL 4", "LIKE.ADD 10 2",
		"TL.FOLLOW home:9 1 SINCEID 9 GENERATED 5", "TL.MUTE home:9 6", "TL.PUSH list 20 1 2 RETWEET 19",
		"HSET hash field value", "EXPIRE hash 1000", "BF.ADD seen a",
	)
	export := runTlctl(t, "", makeArgs("export", "-"), exitOK)
	for recordType := range state.AllRecordTypes() {
		if recordType.Export == nil {
			continue
		}
		for _, m := range recordType.Export.Members {
			if !regexp.MustCompile(fmt.Sprintf(`"type":%q.*%q:`, recordType.Export.Line, m.Name)).MatchString(export) {
				t.Errorf("no %s line has the member %s: emit it in state.Walk, and add a command to this test", recordType.Export.Line, m.Name)
			}
		}
	}
	if actual := reimport(t, export); !slices.Equal(normalizeExport(actual), normalizeExport(export)) {
		t.Errorf("the importing server exports\n%s\nexpected\n%s", actual, export)
	}
}

// The fixture was written by the first release, and has every line type of version 1.
func TestVersion1ExportImportsCompletely(t *testing.T) {
	fixture, err := os.ReadFile("testdata/export-v1.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	expected := strings.Replace(string(fixture), `"version":1`, `"version":2`, 1) +
		`{"type":"settings","id_epoch":1288834974657,"id_time_shift":22}` + "\n"
	if actual := reimport(t, string(fixture)); !slices.Equal(normalizeExport(actual), normalizeExport(expected)) {
		t.Errorf("the importing server exports\n%s\nexpected\n%s", actual, expected)
	}
}
