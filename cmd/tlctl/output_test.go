package main

import (
	"strings"
	"testing"
	"time"
)

func TestJSONOutputFormat(t *testing.T) {
	for expected, value := range map[string]any{
		`"\u003ca\u0026b\u003e \u2028 \u001b ` + "\ufffd\"": "<a&b> \u2028 \x1b \xff",
		`[[],null]`:                   [][]string{{}, nil},
		`{"a":1,"b":2,"c":3}`:         map[string]int{"c": 3, "a": 1, "b": 2},
		`[50,0.1,1e-7,1e+21,1000000]`: []float64{50, 0.1, 1e-7, 1e21, 1e6},
		`{"sound":true,"position":18446744073709551615,"rows":0,"log_records":0}`: verifyResult{Valid: true, Position: 1<<64 - 1},
		`{"taken":"1970-01-01T00:00:00.005Z","position":0,"rows":0,"bytes":0,"timeline_cap":800}`: restoreSummary{
			backupSummary{Taken: time.UnixMilli(5).UTC()}, 800,
		},
	} {
		var stdout strings.Builder
		if err := (environment{json: true, stdout: &stdout}).printResult(value); err != nil || stdout.String() != expected+"\n" {
			t.Errorf("report(%#v) printed %q, %v; expected %q", value, &stdout, err, expected)
		}
	}
}
