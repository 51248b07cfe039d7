package test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"tlcache/internal/cluster"
	"tlcache/internal/state/tweets"
	"tlcache/internal/testutil/model"
)

func TestHTTPInACluster(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withHTTP)
	expectNamedMetrics(c.findWriter())

	// The page is long enough to come from its owner in several chunks.
	content := `"content":"` + strings.Repeat("a", tweets.MaxTextBytes) + `"`
	c.findReader().mustDo("TL.FOLLOW long 2")
	for id := range 6 {
		c.nodes[id%len(c.nodes)].newHTTPClient().post("2", fmt.Sprintf(`{"id": "%d", %s}`, id, content)).expectContains(201)
	}
	for _, n := range c.nodes {
		api := n.newHTTPClient()
		if got := strings.Count(api.get("/timelines/long?withtweets=true").expectContains(200).body, content); got != 6 {
			t.Errorf("the page has %d texts, expected 6", got)
		}
		api.post("3", `{"id": "0", "content": "other"}`).expectContains(409, "CONFLICT")
		api.get("/tweets/9").expectContains(404)
		api.get("/readyz").expectContains(200)
	}

	last := c.nodes[0]
	c.nodes[1].stop()
	c.nodes[2].stop()
	last.cfg.Cluster.Timeout = cluster.DefaultTimeout
	last.restart()
	api := last.newHTTPClient()
	waitUntil(t, "the last node to be ready", func() bool { return api.get("/readyz").status == 200 })
	stopNATS(c.nats)
	api.get("/readyz").expectContains(503)
	api.get("/timelines/long").expectContains(503, "CLUSTERDOWN")
	api.get("/healthz").expectContains(200)
	waitUntil(t, "the metrics to show the outage", func() bool { return api.get("/metrics").getMetric("tlcache_cluster_healthy") == 0 })
}

// An HTTP call runs on the writer or on the owner of its timeline, so each request below is
// forwarded by at least two of the three nodes.
func TestHTTPRoutesOnEveryNode(t *testing.T) {
	t.Parallel()
	c := startSingleNode(t, startSingleNATS(t), withHTTP)
	c.addNode()
	c.addNode()
	c.waitForMembers()
	writer := c.findWriter()
	keys := []string{"home", "", "\x00\xff/\xfe"}
	setup := []command{
		cmd("TWEET.POST", 1, "a\xffb", "ID", 0), cmdf("LIKE.ADD 0 0"), cmdf("TWEET.POST 2 plain ID 1"),
		cmdf("TWEET.POST 3 restricted ID 2 TO group:a"), cmdf("TWEET.DEL 3"), cmdf("HSET hash a 1"),
		cmd("TL.MUTE", "", 2), cmd("TL.MUTE", "\xff", 1),
	}
	for _, key := range keys {
		setup = append(setup, cmd("TL.FOLLOW", key, 1))
	}
	writer.mustPipeline(append(setup, cmdf("TL.FOLLOW home 2")))

	const (
		first       = `{"id": "0", "author": "1", "flags": 0, "retweet_of": null}`
		second      = `{"id": "1", "author": "2", "flags": 0, "retweet_of": null}`
		invalidText = `"content": "a\ufffdb", "content_base64": "Yf9i"`
	)
	expectPage := func(api *httpClient, path string, entries ...string) {
		t.Helper()
		api.get("/timelines/"+path).expectJSON(200, `{"entries": [`+strings.Join(entries, ",")+`]}`)
	}
	for i, node := range c.nodes {
		t.Log("node", i)
		api := node.newHTTPClient()

		// Empty, zero and non-UTF-8 values must be the same after forwarding.
		for _, key := range keys[1:] {
			expectPage(api, url.PathEscape(key), first)
		}
		expectPage(api, "home", second, first)
		expectPage(api, "home?mutes=", first)
		expectPage(api, "home?mutes=%FF", second)
		expectPage(api, "home?sinceid=0", second)
		expectPage(api, "home?maxid=0")
		expectPage(api, "home?withtweets=true&viewer=0&maxid=1", `{"id": "0", "author": "1", "flags": 0, "retweet_of": null,
			"original_author": null, "reply_to": null, `+invalidText+`, "likes": 1, "liked": true}`)
		api.get("/tweets/0?viewer=0").expectContains(200, `"content_base64":"Yf9i"`, `"liked":true`)

		id := fmt.Sprint(100 + i)
		api.post("4", `{"id": "`+id+`", "content": "", "flags": 7, "created": 0, "to": ["4", "tag:é"], "reply_to": {"id": "0", "author": "1"}}`).
			expectJSON(201, `{"id": "`+id+`"}`)
		for _, reader := range c.nodes {
			reader.newHTTPClient().get("/tweets/"+id).expectJSON(200, `{
				"id": "`+id+`", "author": "4", "content": "", "flags": 7, "sources": ["4", "tag:é"], "created": 0, "retweet_of": null,
				"reply_to": "0", "hidden": false, "likes": 0, "retweets": 0, "liked": false, "viewer_retweet": null}`)
		}
		api.do("DELETE /tweets/"+id, "").expectJSON(200, `{"deleted": true}`)
		api.do("DELETE /tweets/"+id, "").expectJSON(200, `{"deleted": false}`)
		api.get("/tweets/"+id).expectContains(404, "NOTFOUND")

		token := fmt.Sprint("\xff", i)
		posted := writer.expect(model.Unspecified{}, cmd("TWEET.POST", 5, "once", "TOKEN", token))
		api.post("5", `{"content": "once"}`, "Idempotency-Key: "+token).expectJSON(201, fmt.Sprintf(`{"id": %q}`, posted))

		// These errors come from the writer or the timeline's owner.
		api.post("1", `{"id": "1", "content": "other"}`).expectContains(409, "CONFLICT")
		api.post("1", `{"id": "3", "content": "other"}`).expectContains(410, "DELETED")
		api.post("1", `{"retweet_of": "2"}`).expectContains(403, "PRIVATE")
		api.post("1", `{"retweet_of": "9"}`).expectContains(404, "NOTFOUND")
		api.post("1", `{"content": "a", "to": ["5"]}`).expectContains(400, `"ERR"`, "TO must be a group")
		api.get("/timelines/hash").expectContains(409, "WRONGTYPE")

		for _, path := range []string{"/healthz", "/readyz", "/metrics", "/openapi.json", "/debug/pprof/"} {
			api.get(path).expectContains(200)
		}
	}

	// A call is counted once, on the node that runs it.
	sum := func(name, field string) (total int) {
		for _, node := range c.nodes {
			total += node.getCommandStat(name, field)
		}
		return total
	}
	before, failedBefore := sum("tl.range", "calls"), sum("tl.range", "failed_calls")
	deletionsBefore := writer.getCommandStat("tweet.del", "calls")
	for _, node := range c.nodes {
		node.newHTTPClient().get("/timelines/hash").expectContains(409)
		node.newHTTPClient().do("DELETE /tweets/3", "").expectContains(200)
	}
	for counter, increase := range map[string]int{
		"calls of TL.RANGE":                sum("tl.range", "calls") - before,
		"failed_calls of TL.RANGE":         sum("tl.range", "failed_calls") - failedBefore,
		"calls of TWEET.DEL on the writer": writer.getCommandStat("tweet.del", "calls") - deletionsBefore,
	} {
		if increase != len(c.nodes) {
			t.Errorf("%s increased by %d, expected %d", counter, increase, len(c.nodes))
		}
	}
	ownerCount := 0
	for _, node := range c.nodes {
		if node.getCommandStat("tl.range", "failed_calls") > 0 {
			ownerCount++
		}
	}
	if ownerCount != 1 {
		t.Errorf("%d nodes ran the reads of one key, expected only its owner", ownerCount)
	}
}
