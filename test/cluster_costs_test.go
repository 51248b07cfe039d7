//go:build !race

package test

import (
	"fmt"
	"strconv"
	"testing"
)

// BenchmarkClusterCosts measures the values in docs/cluster.md. It logs the output of
// tlctl bench, and reports each node's CPU time for each workload.
func BenchmarkClusterCosts(b *testing.B) {
	d := startDeployment(b, false)
	writer := d.waitUntilHealthy()
	var nodes []*daemonProcess // the writer first
	for _, m := range d.nodes {
		s := &daemonProcess{client: dial(b, m.addr, false), addr: m.addr}
		if nodes = append(nodes, s); m == writer {
			nodes[0], nodes[len(nodes)-1] = s, nodes[0]
		}
	}
	readMetrics := func(s *daemonProcess) (cpu float64, deliveries int) {
		user, _ := strconv.ParseFloat(s.getInfoText("used_cpu_user"), 64)
		system, _ := strconv.ParseFloat(s.getInfoText("used_cpu_sys"), 64)
		return user + system, s.getInfo("fanout_deliveries")
	}
	// The CPU time includes the warm-up, which is a quarter of a round, and the shorter loading
	// phase.
	measure := func(workload string, target int, flags ...string) {
		var cpu [3]float64
		var deliveries [3]int
		for i, s := range nodes {
			cpu[i], deliveries[i] = readMetrics(s)
		}
		b.Log(runProgram(b, getProgramPath(b, "tlctl"), append([]string{"bench", workload, "--addr", nodes[target].addr, "--keep", "--rounds", "1"}, flags...)...))
		b.Logf("the archive is %d bytes behind", nodes[0].getInfo("cassandra_backlog"))
		for i, s := range nodes {
			seconds, delivered := readMetrics(s)
			b.ReportMetric(seconds-cpu[i], fmt.Sprintf("node%d-cpu-s/%s-via-node%d", i, workload, target))
			b.Logf("node %d: %.2f s of CPU, %d deliveries; %d tweets, %d resident timelines, %d entries, %.0f MiB of cache",
				i, seconds-cpu[i], delivered-deliveries[i], s.getInfo("tweets"), s.getInfo("timelines_resident"),
				s.getInfo("timeline_entries"), toMebibytes(s.getInfo("cache_bytes")))
		}
	}
	waitForArchive := func() { waitUntil(b, "the archive", func() bool { return nodes[0].getInfo("cassandra_backlog") == 0 }) }

	for b.Loop() {
		measure("packed", 1, "--duration", "4s", "--scale", "0.25")
		waitForArchive()
		measure("packed-unpipelined", 1, "--duration", "2s", "--scale", "0.05", "--connections", "1")
		waitForArchive()
		measure("post", 0, "--duration", "4s")
		measure("post", 1, "--duration", "4s")
	}
}
