package test

import (
	"context"
	"io"
	"net/http"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/go-json-experiment/json"

	"tlcache/internal/daemon"
)

func withHTTP(cfg *daemon.Config) { cfg.HTTP.Listen = "127.0.0.1:0" }

const openAPIFile = "../internal/api/httpapi/openapi.json"

var loadOpenAPI = sync.OnceValues(func() (*openapi3.T, error) { return openapi3.NewLoader().LoadFromFile(openAPIFile) })

// An httpClient calls the HTTP port. It fails its test if a response, or a successful request,
// violates the OpenAPI file.
type httpClient struct {
	t         testing.TB
	base      string
	transport *http.Transport
}

func newHTTPClient(t testing.TB, base string) *httpClient {
	c := &httpClient{t, base, new(http.Transport)}
	t.Cleanup(c.transport.CloseIdleConnections)
	return c
}

func (s *server) newHTTPClient() *httpClient {
	return newHTTPClient(s.t, "http://"+s.daemon.HTTPAddr())
}

type httpResponse struct {
	t       testing.TB
	request string
	status  int
	header  http.Header
	body    string
}

// do sends a request such as "GET /tweets/1", with headers such as "Host: a".
func (c *httpClient) do(line, body string, headers ...string) httpResponse {
	c.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	ctx, cancel := context.WithTimeout(c.t.Context(), testTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, strings.NewReader(body))
	if err != nil {
		c.t.Fatal(err)
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if request.Header.Add(name, value); name == "Host" {
			request.Host = value
		}
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		c.t.Fatalf("%s: %v", line, err)
	}
	defer response.Body.Close()
	got, err := io.ReadAll(response.Body)
	if err != nil {
		c.t.Fatalf("%s: %v", line, err)
	}
	r := httpResponse{c.t, truncateText(line + " " + body), response.StatusCode, response.Header, string(got)}
	request = request.Clone(request.Context())
	request.Body = io.NopCloser(strings.NewReader(body))
	c.checkAgainstOpenAPI(request, r)
	return r
}

func (c *httpClient) get(path string, headers ...string) httpResponse {
	c.t.Helper()
	return c.do("GET "+path, "", headers...)
}

func (c *httpClient) post(author, body string, headers ...string) httpResponse {
	c.t.Helper()
	return c.do("POST /tweets", body, append(headers, "Tweet-User-Id: "+author)...)
}

// isOK reports whether a GET of path returns status 200. The port may be closed.
func (c *httpClient) isOK(path string) bool {
	response, err := (&http.Client{Transport: c.transport, Timeout: testTimeout}).Get(c.base + path)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func (c *httpClient) checkAgainstOpenAPI(request *http.Request, r httpResponse) {
	c.t.Helper()
	spec, err := loadOpenAPI()
	if err != nil {
		c.t.Fatal(err)
	}
	for path, item := range spec.Paths.Map() {
		prefix, name, open := strings.Cut(path, "{")
		rest, found := strings.CutPrefix(request.URL.Path, prefix)
		operation := item.GetOperation(request.Method)
		if !found || open != (rest != "") || operation == nil {
			continue
		}
		input := &openapi3filter.RequestValidationInput{
			Request: request, PathParams: map[string]string{strings.TrimSuffix(name, "}"): rest},
			Route:   &routers.Route{Spec: spec, Path: path, PathItem: item, Method: request.Method, Operation: operation},
			Options: &openapi3filter.Options{IncludeResponseStatus: true, AuthenticationFunc: openapi3filter.NoopAuthenticationFunc},
		}
		output := &openapi3filter.ResponseValidationInput{RequestValidationInput: input, Status: r.status, Header: r.header, Options: input.Options}
		err := openapi3filter.ValidateResponse(request.Context(), output.SetBodyBytes([]byte(r.body)))
		if err == nil && r.status < http.StatusMultipleChoices {
			err = openapi3filter.ValidateRequest(request.Context(), input)
		}
		if err != nil {
			c.t.Errorf("%s gave %d %s, which violates the OpenAPI file: %v", r.request, r.status, truncateText(r.body), err)
		}
	}
}

// expectContains checks the status, and that the body contains each of parts.
func (r httpResponse) expectContains(status int, parts ...string) httpResponse {
	r.t.Helper()
	ok := r.status == status
	for _, part := range parts {
		ok = ok && strings.Contains(r.body, part)
	}
	if !ok {
		r.t.Errorf("%s\n got %d %s\nexpected %d with %q", r.request, r.status, truncateText(r.body), status, parts)
	}
	return r
}

// expectJSON checks the status and the whole JSON value.
func (r httpResponse) expectJSON(status int, body string) {
	r.t.Helper()
	var got, expected any
	r.decode(&got)
	httpResponse{t: r.t, body: body}.decode(&expected)
	if r.status != status || !reflect.DeepEqual(got, expected) {
		r.t.Errorf("%s\n got %d %s\nexpected %d %s", r.request, r.status, truncateText(r.body), status, body)
	}
}

func (r httpResponse) decode(into any) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.body), into); err != nil {
		r.t.Fatalf("%s: %v in %s", r.request, err, truncateText(r.body))
	}
}

// getMetric returns the value of one series in the output of /metrics.
func (r httpResponse) getMetric(series string) float64 {
	r.t.Helper()
	match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(series) + ` (.+)$`).FindStringSubmatch(r.body)
	if match == nil {
		r.t.Fatalf("there is no series %s in:\n%s", series, r.body)
	}
	value, err := strconv.ParseFloat(match[1], 64)
	if err != nil {
		r.t.Fatal(err)
	}
	return value
}
