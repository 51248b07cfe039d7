package httpapi

import (
	_ "embed"
	"io"
	"log/slog"
	"net/http"
	"net/http/pprof"
	"runtime/debug"
	"strings"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"tlcache/internal/service"
)

//go:embed openapi.json
var openAPI string

// A route's path may end in a {name}, which matches the rest of the path.
//
// [http.ServeMux] is unsuitable: it cleans paths, and so would send a
// request for the timeline a//b to the timeline a/b.
type route struct {
	method, path string
	isPublic     bool // needs no password
	handle       http.HandlerFunc
}

func (s *Server) newRoutes() []route {
	metrics := promhttp.HandlerFor(s.cfg.Metrics, promhttp.HandlerOpts{
		ErrorLog:           slog.NewLogLogger(s.cfg.Log.Handler(), slog.LevelError),
		ErrorHandling:      promhttp.ContinueOnError,
		DisableCompression: true, // a compressor takes a megabyte
		// Each holds a copy of every metric.
		MaxRequestsInFlight: 8,
	})
	return []route{
		s.newAPIRoute(http.MethodGet, "/timelines/{key}", s.readTimeline),
		s.newAPIRoute(http.MethodPost, "/tweets", s.postTweet),
		s.newAPIRoute(http.MethodGet, "/tweets/{id}", s.getTweet),
		s.newAPIRoute(http.MethodDelete, "/tweets/{id}", s.deleteTweet),
		{http.MethodGet, "/healthz", true, func(w http.ResponseWriter, _ *http.Request) { writeProbeResponse(w, true) }},
		{http.MethodGet, "/readyz", true, func(w http.ResponseWriter, r *http.Request) { writeProbeResponse(w, s.isReady(r)) }},
		{http.MethodGet, "/metrics", false, metrics.ServeHTTP},
		{http.MethodGet, "/openapi.json", false, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", jsonContentType)
			_, _ = io.WriteString(w, openAPI) // the client may have disconnected
		}},
		// Not pprof.Cmdline: a flag's URL may hold a password.
		{http.MethodGet, "/debug/pprof/profile", false, pprof.Profile},
		{http.MethodGet, "/debug/pprof/trace", false, pprof.Trace},
		{http.MethodGet, "/debug/pprof/{profile}", false, pprof.Index},
	}
}

func (s *Server) handle(w http.ResponseWriter, r *http.Request) {
	defer func() {
		if cause := recover(); cause != nil {
			s.cfg.Log.Error("an HTTP request panicked", "panic", cause, "stack", string(debug.Stack()))
			panic(http.ErrAbortHandler)
		}
	}()
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
	w.Header().Set("Cache-Control", "no-store")

	found, allowed := s.findRoute(r)
	switch err := s.checkAccess(r, found != nil && found.isPublic); {
	case err != nil:
		writeError(w, err)
	case found != nil:
		found.handle(w, r)
	case allowed != nil:
		w.Header().Set("Allow", strings.Join(allowed, ", "))
		writeError(w, newError("BADMETHOD", "this path takes %s", strings.Join(allowed, " or ")))
	default:
		writeError(w, newError("NOTFOUND", "no such path; /openapi.json lists them"))
	}
}

// findRoute returns r's route, or else the methods that its path has routes for.
func (s *Server) findRoute(r *http.Request) (found *route, allowed []string) {
	for i := range s.routes {
		route := &s.routes[i]
		prefix, name, hasWildcard := strings.Cut(route.path, "{")
		rest, ok := strings.CutPrefix(r.URL.Path, prefix)
		switch {
		case !ok || !hasWildcard && rest != "":
		case r.Method == route.method || r.Method == http.MethodHead && route.method == http.MethodGet:
			r.SetPathValue(strings.TrimSuffix(name, "}"), rest)
			return route, nil
		default:
			allowed = append(allowed, route.method)
		}
	}
	return nil, allowed
}

// isReady makes a real read, which fails whenever clients' reads would.
func (s *Server) isReady(r *http.Request) bool {
	_, err := callOperation(s, r, service.CountKeysOperation, &struct{}{}, 0)
	return err == nil
}

// writeProbeResponse gives no reason, since probes need no password.
func writeProbeResponse(w http.ResponseWriter, ok bool) {
	if ok {
		_, _ = io.WriteString(w, "ok\n") // the client may have disconnected
	} else {
		http.Error(w, "not ready", http.StatusServiceUnavailable)
	}
}
