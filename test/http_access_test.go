package test

import (
	"encoding/base64"
	"testing"

	"tlcache/internal/daemon"
	"tlcache/internal/testutil/model"
)

// startPasswordServer starts a server with an HTTP port and a password.
func startPasswordServer(t testing.TB, options ...option) *server {
	t.Helper()
	s := startServer(t, append(options, withHTTP, withPassword(t, testPassword))...)
	s.expect(model.OK, cmd("AUTH", testPassword))
	return s
}

func TestHTTPRequiresPasswordExceptForProbes(t *testing.T) {
	t.Parallel()
	s := startPasswordServer(t)
	api := s.newHTTPClient()
	basic := func(credentials string) string {
		return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))
	}
	for _, line := range []string{
		"POST /tweets", "GET /tweets/1", "DELETE /tweets/1", "GET /timelines/home", "GET /metrics", "GET /openapi.json",
		"GET /debug/pprof/", "GET /debug/pprof/heap", "GET /debug/pprof/profile", "GET /healthz/../metrics", "GET /nothing",
	} {
		for _, header := range []string{"Accept: */*", "Authorization: Bearer", "Authorization: Bearer correct", "Authorization: " + testPassword, basic(testPassword)} {
			api.do(line, `{"content": "a"}`, header, "Tweet-User-Id: 1").expectContains(401, "NOAUTH")
		}
	}
	s.expectInfo("tweets", 0)

	for _, header := range []string{"Authorization: bearer " + testPassword, basic("anyone:" + testPassword)} {
		api.post("1", `{"content": "a"}`, header).expectContains(201)
		api.get("/metrics", header, "Host: tlcache.example").expectContains(200, "tlcache_tweets")
		api.get("/debug/pprof/goroutine?debug=1", header).expectContains(200, "httpapi")
		api.get("/debug/pprof/cmdline", header).expectContains(404)
		api.get("/tweets/1", header, "Origin: https://other.example").expectContains(403)
	}
	for _, probe := range []string{"/healthz", "/readyz"} {
		if body := api.get(probe).expectContains(200).body; body != "ok\n" {
			t.Errorf("%s says %q", probe, body)
		}
	}
}

func TestHTTPRejectsCrossSiteRequests(t *testing.T) {
	t.Parallel()
	s := startServer(t, withHTTP)
	api := s.newHTTPClient()
	for _, header := range []string{
		"Origin: https://other.example", "Origin: null", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site",
		"Host: rebound.example", "Host: localhost.rebound.example:80", "Host: 127.0.0.1.rebound.example", "Host: 0.0.0.0",
	} {
		api.post("1", `{"content": "a"}`, header).expectContains(403, "FORBIDDEN")
		api.get("/timelines/home", header).expectContains(403, "FORBIDDEN")
		api.get("/metrics", header).expectContains(403, "FORBIDDEN")
	}
	s.expectInfo("tweets", 0)
	for _, header := range []string{"Host: localhost:8080", "Host: [::1]:8080", "Host: 127.0.0.1", "Sec-Fetch-Site: none"} {
		api.get("/timelines/home", header).expectContains(200)
	}
}

func TestHTTPOnAPublicAddressNeedsAPassword(t *testing.T) {
	t.Parallel()
	cfg := daemon.DefaultConfig()
	cfg.Listen, cfg.Dir, cfg.HTTP.Listen = "127.0.0.1:0", t.TempDir(), ":0"
	expectStartError(t, cfg, "--http :0 is not a loopback address")
}

func TestHTTPUsesTheDaemonsCertificate(t *testing.T) {
	t.Parallel()
	tlsOption, clientTLS := withTLS(t)
	s := startServer(t, withHTTP, tlsOption)
	api := newHTTPClient(t, "https://"+s.daemon.HTTPAddr())
	api.transport.TLSClientConfig = clientTLS
	api.post("1", `{"content": "a"}`).expectContains(201)
	s.newHTTPClient().get("/openapi.json").expectContains(400, "HTTPS")
}
