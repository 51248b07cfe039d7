package daemon

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
)

// BenchmarkHTTP sends requests over loopback, so its times include Go's HTTP client. The healthz
// case measures that overhead.
func BenchmarkHTTP(b *testing.B) {
	const timelines, authors = 5000, 2000
	r := newBenchClient(b, func(cfg *Config) { cfg.HTTP.Listen = "127.0.0.1:0" })
	r.follow(timelines, 40, 0, authors)
	r.post(authors, 5)
	r.prepareReads(timelines, "TL.RANGE home:%d")
	base := "http://" + r.daemon.HTTPAddr()
	client := &http.Client{Transport: &http.Transport{}}
	defer client.CloseIdleConnections()

	measure := func(name string, call func() (*http.Response, error)) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				response, err := call()
				if err != nil {
					b.Fatal(err)
				}
				_, err = io.Copy(io.Discard, response.Body)
				response.Body.Close()
				if err != nil || response.StatusCode >= http.StatusMultipleChoices {
					b.Fatal(response.Status, err)
				}
			}
		})
	}
	measure("healthz", func() (*http.Response, error) { return client.Get(base + "/healthz") })
	measure("page", func() (*http.Response, error) {
		return client.Get(fmt.Sprintf("%s/timelines/home:%d", base, rand.IntN(timelines)))
	})
	measure("post", func() (*http.Response, error) {
		body := strings.NewReader(fmt.Sprintf(`{"content":"%0100d"}`, 0))
		request, err := http.NewRequestWithContext(b.Context(), http.MethodPost, base+"/tweets", body)
		if err != nil {
			return nil, err
		}
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("Tweet-User-Id", fmt.Sprint(rand.IntN(authors)))
		return client.Do(request)
	})
}
