package test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
)

// generateMetrics runs commands that change every kind of metric.
func generateMetrics(s *server, headers ...string) {
	s.t.Helper()
	s.mustDo("TL.FOLLOW home 1")
	for range 150 {
		s.mustDo("TL.RANGE home")
	}
	s.newHTTPClient().post("1", `{"content": "a"}`, headers...).expectContains(201)
	s.mustDo("FANOUT.WAIT")
	s.do(cmdf("TL.PUSH home"))
	s.do(cmdf("TL.PUSH home x 1"))
	s.do(cmdf("TL.PUSH home y 1"))
}

func TestMetricValues(t *testing.T) {
	t.Parallel()
	s := startServer(t, withHTTP, allPushed.apply)
	generateMetrics(s)
	s.faultPercent.Store(100)
	s.mustDo("TWEET.POST 1 lost")
	s.mustDo("FANOUT.WAIT")
	s.checkpoint()

	scrape := s.newHTTPClient().get("/metrics").expectContains(200, "# TYPE tlcache_checkpoints_total counter", "# TYPE tlcache_fanout_dead gauge")
	for series, expected := range map[string]int{
		`tlcache_command_duration_seconds_count{command="tl.range"}`:                    150,
		`tlcache_command_duration_seconds_bucket{command="tl.range",le="17.179869184"}`: 150,
		`tlcache_command_errors_total{command="tl.push",outcome="rejected"}`:            1,
		`tlcache_command_errors_total{command="tl.push",outcome="failed"}`:              2,
		`tlcache_http_request_duration_seconds_count{code="201",route="POST /tweets"}`:  1,

		"tlcache_commands_processed_total": 157,
		"tlcache_timeline_reads_total":     150,
		"tlcache_timeline_rebuilds_total":  1,
		"tlcache_hotkey_hits_total":        50,
		"tlcache_fanout_deliveries_total":  1,
		"tlcache_fanout_retries_total":     3,
		"tlcache_fanout_dead":              1,
		"tlcache_connected_clients":        1,
		"tlcache_maxmemory_bytes":          int(s.cfg.MaxMemory),
	} {
		if got := scrape.getMetric(series); got != float64(expected) {
			t.Errorf("%s is %v, expected %d", series, got, expected)
		}
	}
	if syncs := scrape.getMetric("tlcache_log_sync_seconds_count"); syncs < 3 {
		t.Errorf("three writes, one after another, took %v syncs", syncs)
	}
	for cause, minCount := range map[string]float64{"read": 150, "write": 3, "fanout": 1, "checkpoint": 1} {
		for _, name := range []string{"tlcache_lock_wait_seconds_count", "tlcache_lock_hold_seconds_count"} {
			if count := scrape.getMetric(name + `{cause="` + cause + `"}`); count < minCount {
				t.Errorf("%s of cause %s is %v, expected at least %v", name, cause, count, minCount)
			}
		}
	}
	if problems, err := promlint.New(strings.NewReader(scrape.body)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("the metrics violate Prometheus's conventions: %v %v", problems, err)
	}

	holdTimes := regexp.MustCompile(`(?m)^lock_hold_usec_read:count=[1-9]\d*,usec=\d+,p50=[\d.]+,p99=[\d.]+,p99\.9=[\d.]+,max=[\d.]+\r$`)
	if text, _ := s.mustDo("INFO lockstats").(string); !holdTimes.MatchString(text) {
		t.Errorf("INFO lockstats lacks the hold times of reads:\n%s", text)
	}
	latencies := regexp.MustCompile(`(?m)^latency_percentiles_usec_tl\.range:p50=\d+\.\d{3},p99=\d+\.\d{3},p99\.9=\d+\.\d{3}\r$`)
	for request, expected := range map[string]bool{"INFO latencystats": true, "INFO all": true, "INFO": false} {
		if text, _ := s.mustDo("%s", request).(string); latencies.MatchString(text) != expected {
			t.Errorf("%s has percentiles: %t, expected %t:\n%s", request, !expected, expected, text)
		}
	}
}

var (
	metricName = regexp.MustCompile(`\b(tlcache|process)_[a-z_]+`)
	// onlyInCluster matches the metrics that a single server lacks.
	onlyInCluster = regexp.MustCompile(`tlcache_(cassandra|cluster)_`)
)

// expectNamedMetrics checks that s has the metrics that are named in the
// dashboard, the alerts and the manual.
func expectNamedMetrics(s *server) {
	s.t.Helper()
	generateMetrics(s)
	scrape := s.newHTTPClient().get("/metrics").body
	for _, path := range []string{"../deploy/alerts.yml", "../deploy/grafana-dashboard.json", "../docs/monitoring.md"} {
		text, err := os.ReadFile(path)
		names := metricName.FindAllString(string(text), -1)
		if len(names) == 0 {
			s.t.Fatalf("%s names no metric: %v", path, err)
		}
		for _, name := range names {
			expected := s.cfg.Cluster.Name != "" || !onlyInCluster.MatchString(name)
			if expected && !regexp.MustCompile(`(?m)^(# TYPE )?`+name+`[ {]`).MatchString(scrape) {
				s.t.Errorf("%s names %s, which is not a metric", path, name)
			}
		}
	}
}

func TestNamedMetricsExist(t *testing.T) {
	t.Parallel()
	expectNamedMetrics(startServer(t, withHTTP))
}
