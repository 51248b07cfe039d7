package main

import (
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// formatResultJSON returns a result in which the peer scores 100 in its baseline variant and
// 200 in its Lua variant.
func formatResultJSON(workload, fsync string, tested float64) string {
	return fmt.Sprintf(`{"workload":%q,"scale":1,"ratio":%v,"servers":[
		{"server":"tlcache","fsync":%[3]q,"median":{"per_cpu_second":%[4]v}},
		{"server":"redis","form":"plain","fsync":%[3]q,"median":{"per_cpu_second":100}},
		{"server":"redis","form":"Lua","fsync":%[3]q,"median":{"per_cpu_second":200}}]}`, workload, tested/200, fsync, tested)
}

func TestRerunReplacesOnlyItsOwnRows(t *testing.T) {
	docsDirectory := t.TempDir()
	readFile := func(name string) string {
		text, err := os.ReadFile(filepath.Join(docsDirectory, name))
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	template := "prose\n<!-- compared -->stale<!-- /compared --><!-- alone --><!-- /alone --><!-- twitter --><!-- /twitter --><!-- isolation --><!-- /isolation -->\nmore"
	if err := os.WriteFile(filepath.Join(docsDirectory, "performance.md"), []byte(template), 0o644); err != nil {
		t.Fatal(err)
	}
	for _, input := range []string{
		formatResultJSON("like", "always", 100) + formatResultJSON("push", "everysec", 400) + formatResultJSON("push", "always", 600),
		formatResultJSON("push", "always", 12345) + formatResultJSON("like", "always", 0),
	} {
		if err := publishResults(docsDirectory, strings.NewReader(input)); err != nil {
			t.Fatal(err)
		}
	}

	const expected = `|---|
| Capped push, fsync always | 12,300 | 200 | **62x** | redis: Lua | 120x (plain) |
| Capped push, fsync everysec | 400 | 200 | **2.0x** | redis: Lua | 4.0x (plain) |
| Like, fsync always | 100 | 200 | **0.5x** | redis: Lua | 1.0x (plain) |
<!-- /compared -->`
	page := readFile("performance.md")
	if !strings.Contains(page, expected) || !strings.HasPrefix(page, "prose") || !strings.HasSuffix(page, "more") || strings.Contains(page, "stale") {
		t.Errorf("got\n%s\nexpected the original text and\n%s", page, expected)
	}
	svg := readFile("comparison.svg")
	if err := xml.Unmarshal([]byte(svg), new(struct{})); err != nil || !strings.Contains(svg, ">62x<") {
		t.Errorf("got the chart %s (%v)", svg, err)
	}

	if err := publishResults(docsDirectory, strings.NewReader(`{"workload":"push",`)); err == nil {
		t.Error("a truncated result was accepted")
	}
	small := strings.Replace(formatResultJSON("push", "always", 1), `"scale":1`, `"scale":0.1`, 1)
	if err := publishResults(docsDirectory, strings.NewReader(small)); err == nil || readFile("performance.md") != page {
		t.Errorf("a run at a tenth of the scale was published (%v)", err)
	}
}

func TestIsolationRerunReplacesOnlyItsOwnCases(t *testing.T) {
	const input = `
		{"workload":"isolation","scale":1,"servers":[{"server":"tlcache"}],"cases":[
			{"case":"muted","load_us":9e6,"timeouts":3,"bystander":{"p99_us":2.9e6,"max_us":3e6}},
			{"case":"subscribers","load_us":2e6,"clients":5000,"disconnected":1,"messages_received":1499700,"messages_expected":1500000,
				"peak_memory_fraction":0.5,"bystander":{"p99_us":4000,"max_us":12345,"max_after_us":7000,"writes":400,"oom_replies":2}}]}
		{"workload":"isolation","scale":1,"servers":[{"server":"tlcache"}],"cases":[
			{"case":"bot-hide","load_us":2e6,"pages_per_second":{"before":61812,"after":180,"first_reads":170},"bystander":{"p99_us":1000,"max_us":2000}},
			{"case":"muted","load_us":3e6,"timeouts":1,"requests":3,"request_latency":{"p50_us":500,"max_us":3e6},"bystander":{"p99_us":1000,"max_us":2000}}]}`
	results, err := mergeResults(strings.NewReader(input))
	if err != nil {
		t.Fatal(err)
	}
	expectedSuffixes := []string{
		"| 1 ms | 2 ms | 0 ms | 2,000 ms | pages/s: 61,800 before, 180 after, 170 in the first reads |",
		"muted tweets | 1 ms | 2 ms | 0 ms | 3,000 ms | 3 requests: p50 0.5 ms, max 3,000 ms; TIMEOUT replies: 1 |",
		"| 4 ms | 12 ms | 7 ms | 2,000 ms | 1,499,700 of 1,500,000 messages received; 1 of 5,000 clients disconnected; " +
			"peak memory 50% of the budget; OOM for 2 of 400 writes |",
	}
	rows := strings.Split(strings.TrimSpace(renderTables(results)["isolation"]), "\n")[2:] // after the header
	if !slices.EqualFunc(rows, expectedSuffixes, strings.HasSuffix) {
		t.Errorf("got the rows %q, expected them to end with %q", rows, expectedSuffixes)
	}
}
