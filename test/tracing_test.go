package test

import (
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"tlcache/internal/daemon"
	"tlcache/internal/telemetry/tracing"
)

// A traceReceiver receives OTLP over HTTP.
type traceReceiver struct {
	*httptest.Server
	mu    sync.Mutex
	bytes []byte
	spans map[string]*tracepb.Span // by id
}

func startTraceReceiver(t testing.TB) *traceReceiver {
	r := &traceReceiver{spans: map[string]*tracepb.Span{}}
	r.Server = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		var export collector.ExportTraceServiceRequest
		body, err := io.ReadAll(request.Body)
		if err != nil {
			return // the request was interrupted by the end of the test
		}
		if err := proto.Unmarshal(body, &export); err != nil || request.URL.Path != "/v1/traces" {
			t.Errorf("an export to %s: %v", request.URL, err)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.bytes = append(r.bytes, body...)
		for _, resource := range export.ResourceSpans {
			for _, scope := range resource.ScopeSpans {
				for _, span := range scope.Spans {
					r.spans[string(span.SpanId)] = span
				}
			}
		}
	}))
	t.Cleanup(r.Close)
	return r
}

func (r *traceReceiver) withRatio(ratio float64) option {
	return func(cfg *daemon.Config) { cfg.HTTP.Tracing = &tracing.Config{Endpoint: r.URL, Ratio: ratio} }
}

// expect checks the number of spans with each chain of names. A chain starts with the ids of
// the remote parent, if any. A failed span's name ends in "!".
func (r *traceReceiver) expect(t testing.TB, expected map[string]int) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	var chain func(*tracepb.Span) string
	chain = func(span *tracepb.Span) string {
		name := span.Name
		if span.Status.GetCode() == tracepb.Status_STATUS_CODE_ERROR {
			name += "!"
		}
		if span.EndTimeUnixNano < span.StartTimeUnixNano {
			t.Errorf("%s ends before it starts", name)
		}
		if parent := r.spans[string(span.ParentSpanId)]; parent != nil && string(parent.TraceId) == string(span.TraceId) {
			return chain(parent) + " > " + name
		} else if len(span.ParentSpanId) > 0 {
			return hex.EncodeToString(span.TraceId) + "-" + hex.EncodeToString(span.ParentSpanId) + " > " + name
		}
		return name
	}
	got := map[string]int{}
	for _, span := range r.spans {
		got[chain(span)]++
	}
	if !maps.Equal(got, expected) {
		t.Errorf(" got spans %v\nexpected %v", got, expected)
	}
}

func (r *traceReceiver) hasReceived(text string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Contains(string(r.bytes), text)
}

func TestTraceFollowsAPostFromItsCallerToEachChunk(t *testing.T) {
	t.Parallel()
	receiver := startTraceReceiver(t)
	s := startPasswordServer(t, receiver.withRatio(0), allPushed.apply, func(cfg *daemon.Config) { cfg.FanoutChunk = 10 })
	for home := range 35 {
		s.mustDo("TL.FOLLOW home:%d 1", home)
		s.mustDo("TL.RANGE home:%d", home)
	}
	const caller = "4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7"
	api, password, sampled := s.newHTTPClient(), "Authorization: Bearer "+testPassword, "Traceparent: 00-"+caller+"-01"
	api.post("1", `{"content": "a private text"}`, password, sampled, "Idempotency-Key: a private token").expectContains(201)
	s.mustDo("FANOUT.WAIT")
	chunks := s.getInfo("fanout_chunks")
	if chunks < 4 {
		t.Fatalf("35 followers took %d chunks of 10", chunks)
	}
	api.get("/timelines/private-key", password, sampled).expectContains(200)

	api.post("1", `{"content": "an unauthenticated request starts no trace"}`, sampled).expectContains(401)
	api.post("1", `{"content": "not sampled"}`, password).expectContains(201)
	s.mustDo("TWEET.POST 1 unsampled")
	s.mustDo("FANOUT.WAIT")
	s.stop()

	const post = caller + " > POST /tweets > TWEET.POST"
	receiver.expect(t, map[string]int{
		caller + " > GET /timelines/{key}": 1, caller + " > POST /tweets": 1, post: 1, post + " > log.sync": 1,
		post + " > fanout.chunk": chunks, post + " > fanout.chunk > fanout.deliver": chunks,
	})
	if receiver.hasReceived("private") || receiver.hasReceived(testPassword) {
		t.Error("the spans contain a text, a key, a token or the password")
	}
}

func TestTracesShowSharedChunksRepeatsAndFailures(t *testing.T) {
	t.Parallel()
	for _, fsync := range []string{"always", "everysec"} {
		receiver := startTraceReceiver(t)
		s := startServer(t, receiver.withRatio(1), allPushed.apply, func(cfg *daemon.Config) { cfg.Fsync = fsync })
		s.mustDo("TL.FOLLOW home 1 tag:go")
		s.mustDo("FANOUT.PAUSE")
		s.mustPipeline([]command{cmdf("TWEET.POST 1 a ID 1 TO 1 TO tag:go"), cmdf("TWEET.POST 1 b ID 2"), cmdf("TWEET.POST 1 b ID 2")})
		s.do(cmdf("TWEET.POST 1 conflicting ID 2"))
		s.mustDo("FANOUT.RESUME")
		s.mustDo("FANOUT.WAIT")
		s.expectInfo("fanout_chunks", 1)

		s.faultPercent.Store(100)
		const failing = 1234567890123456789
		s.mustDo("TWEET.POST 1 c ID %d", failing)
		s.mustDo("FANOUT.WAIT")
		s.stop()
		receiver.expect(t, map[string]int{
			"TWEET.POST": 4, "TWEET.POST!": 1, "TWEET.POST > log.sync": 3,
			"TWEET.POST > fanout.chunk": 2, "TWEET.POST > fanout.chunk > fanout.deliver": 2,
			"TWEET.POST > fanout.chunk!": 4, "TWEET.POST > fanout.chunk! > fanout.deliver!": 4,
		})
		if !receiver.hasReceived(fmt.Sprint(failing)) || !receiver.hasReceived(errInjected.Error()) {
			t.Error("the spans lack the failed tweet's id or the error")
		}
	}
}

func TestStalledTraceReceiverDoesNotBlockWrites(t *testing.T) {
	t.Parallel()
	receiver := startTraceReceiver(t)
	receiver.mu.Lock()
	defer receiver.mu.Unlock()
	s := startServer(t, receiver.withRatio(1))
	var posts []command
	for id := range inclusiveRange(1, 5000) { // more spans than the queue holds
		posts = append(posts, cmdf("TWEET.POST 1 a ID %d", id))
	}
	s.mustPipeline(posts)
	s.expectInfo("tweets", len(posts))
	s.stop()
}
