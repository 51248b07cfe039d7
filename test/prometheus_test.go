//go:build !race

package test

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"tlcache/internal/testutil/testenv"
)

// startHTTPProgram starts a program that takes --web.listen-address, and waits until path
// returns status 200.
func startHTTPProgram(t testing.TB, program, path string, args ...string) *httpClient {
	t.Helper()
	addr := fmt.Sprint("127.0.0.1:", testenv.FreePort(t))
	testenv.Start(t, program, append(args, "--web.listen-address="+addr)...)
	api := newHTTPClient(t, "http://"+addr)
	waitUntil(t, program+" to reply", func() bool { return api.isOK(path) })
	return api
}

func TestDashboardQueriesReturnData(t *testing.T) {
	t.Parallel()
	program := testenv.Program(t, "prometheus")
	s := startPasswordServer(t)
	config := writeTempFile(t, fmt.Appendf(nil, `
scrape_configs:
  - job_name: tlcache
    scrape_interval: 1s
    authorization: {credentials_file: %q}
    static_configs: [{targets: [%q]}]`, s.cfg.PasswordFile, s.daemon.HTTPAddr()))
	prometheus := startHTTPProgram(t, program, "/-/ready", "--config.file="+config, "--storage.tsdb.path="+t.TempDir())

	var dashboard struct {
		Panels []struct {
			Targets []struct {
				Expr string `json:"expr"`
			} `json:"targets"`
		} `json:"panels"`
	}
	text, err := os.ReadFile("../deploy/grafana-dashboard.json")
	if err == nil {
		err = json.Unmarshal(text, &dashboard)
	}
	if err != nil || len(dashboard.Panels) == 0 {
		t.Fatalf("the dashboard has no panels: %v", err)
	}
	grafana := strings.NewReplacer("$instance", s.daemon.HTTPAddr(), "$__rate_interval", "5m")
	hasNumber := regexp.MustCompile(`"value":\[[\d.]+,"-?\d`)
	deadline := time.Now().Add(testTimeout)
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			for ; ; time.Sleep(250 * time.Millisecond) {
				reply := prometheus.get("/api/v1/query?query=" + url.QueryEscape(grafana.Replace(target.Expr))).expectContains(200)
				if hasNumber.MatchString(reply.body) || onlyInCluster.MatchString(target.Expr) {
					break
				}
				if t.Failed() || time.Now().After(deadline) {
					t.Fatalf("%s gives %s", target.Expr, reply.body)
				}
				generateMetrics(s, "Authorization: Bearer "+testPassword)
			}
		}
	}
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	tests, err := filepath.Abs("testdata/alerts_test.yml")
	if err != nil {
		t.Fatal(err)
	}
	runProgram(t, testenv.Program(t, "promtool"), "test", "rules", tests)
}

func TestRedisExporterScrapes(t *testing.T) {
	t.Parallel()
	program := testenv.Program(t, "redis_exporter")
	s := startPasswordServer(t)
	generateMetrics(s, "Authorization: Bearer "+testPassword)
	exporter := startHTTPProgram(t, program, "/health", "--redis.addr="+s.daemon.Addr(), "--redis.password="+testPassword)
	exporter.get("/metrics").expectContains(200,
		"\nredis_up 1\n", `redis_exporter_last_scrape_error{err=""} 0`, `redis_db_keys{db="db0"} 1`,
		`redis_commands_total{cmd="tl.range"} 150`, `redis_latency_percentiles_usec{cmd="tl.range",quantile="99"}`)
}
