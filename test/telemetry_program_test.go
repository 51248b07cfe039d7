//go:build !race

package test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

func TestProgramLogsJSONAndUsesOTELVariables(t *testing.T) {
	receiver := startTraceReceiver(t)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.URL)
	t.Setenv("OTEL_TRACES_SAMPLER", "always_on")
	t.Setenv("OTEL_SERVICE_NAME", "timelines-eu")
	p := launchDaemon(t, t.TempDir(), "--http", "127.0.0.1:0", "--log-format", "json", "--log-level", "debug",
		"--password-file", writeTempFile(t, []byte(testPassword)))
	api := newHTTPClient(t, "http://"+p.WaitForOutput(t, `"msg":"serving HTTP","addr":"(.*?)"`)[1])
	api.post("1", `{"content": "a private text"}`, "Authorization: Bearer "+testPassword).expectContains(201)
	p.Signal(t, syscall.SIGTERM)
	if status := p.Wait(t); status != 0 {
		t.Fatalf("exit status %d:\n%s", status, p.Output())
	}

	for line := range strings.Lines(p.Output()) {
		if !jsontext.Value(line).IsValid() || strings.Contains(line, "a private text") || strings.Contains(line, testPassword) {
			t.Errorf("this line of the log is not JSON, or contains a secret: %s", line)
		}
	}
	receiver.expect(t, map[string]int{"POST /tweets": 1, "POST /tweets > TWEET.POST": 1, "POST /tweets > TWEET.POST > log.sync": 1})
	if !receiver.hasReceived("timelines-eu") {
		t.Error("the spans lack the service's name")
	}
}

func TestProgramRejectsInvalidTelemetryFlags(t *testing.T) {
	t.Parallel()
	for _, flags := range [][]string{
		{"--http", "8080"},
		{"--log-level", "loud"},
		{"--log-format", "xml"},
		{"--otlp-endpoint", "127.0.0.1:4318"},
		{"--trace-ratio", "1.5", "--otlp-endpoint", startTraceReceiver(t).URL},
	} {
		if p := launchDaemon(t, t.TempDir(), flags...); p.Wait(t) <= 0 || !strings.Contains(p.Output(), flags[0]) {
			t.Errorf("%v gave no error that names the flag:\n%s", flags, p.Output())
		}
	}
}
