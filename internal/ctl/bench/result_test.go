package bench

import (
	"strings"
	"testing"
)

func newServerResult(server string, rounds ...Metrics) ServerResult {
	return ServerResult{Server: server, Rounds: rounds}
}

func TestRatioComparesMediansWithBestPeer(t *testing.T) {
	speed := func(n float64) Metrics { return Metrics{PerCPUSecond: n} }
	size := func(n float64) Metrics { return Metrics{BytesPerEntry: n} }
	skipped := ServerResult{Server: "skipped", Skipped: "no BF.EXISTS"}
	for _, test := range []struct {
		serverResults []ServerResult
		expected      string
	}{
		{[]ServerResult{newServerResult("own", speed(900), speed(10), speed(60)), newServerResult("a", speed(10)), newServerResult("b", speed(10), speed(30))}, "ratio to b: 3.00x"},
		{[]ServerResult{newServerResult("own", size(5)), newServerResult("a", size(20)), newServerResult("b", size(25)), skipped}, "ratio to a: 4.00x"},
		{[]ServerResult{newServerResult("own", speed(1)), skipped}, "skipped skipped: no BF.EXISTS"},
	} {
		var table strings.Builder
		if err := summarizeResults(Workload{}, test.serverResults).WriteTable(&table); err != nil {
			t.Fatal(err)
		}
		if !strings.HasSuffix(strings.TrimSpace(table.String()), test.expected) {
			t.Errorf("got\n%sexpected it to end with %q", &table, test.expected)
		}
	}
}
