package resp

//go:generate go test -run TestReferenceIsCurrent -update

import (
	"bytes"
	"flag"
	"os"
	"regexp"
	"strings"
	"testing"
	"text/template"

	"github.com/dustin/go-humanize"

	"tlcache/internal/api/resp/command"
	"tlcache/internal/service"
	"tlcache/internal/state/bloom"
	"tlcache/internal/state/feed"
	"tlcache/internal/state/graph"
	"tlcache/internal/state/pubsub"
	"tlcache/internal/state/tweets"
	"tlcache/protocol"
	"tlcache/server"
	"tlcache/timelinecache"
)

var update = flag.Bool("update", false, "rewrite the reference page")

const referencePath = "../../../docs/commands.md"

func TestReferenceIsCurrent(t *testing.T) {
	expected := renderReference(t)
	if *update {
		if err := os.WriteFile(referencePath, expected, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(referencePath); err != nil {
		t.Fatal(err)
	} else if !bytes.Equal(got, expected) {
		t.Errorf("%s is stale: run go generate ./internal/api/resp", referencePath)
	}
}

var flagName = regexp.MustCompile(`--[a-z-]+`)

func renderReference(t *testing.T) []byte {
	size, count := humanize.IBytes, humanize.Comma
	page := template.Must(template.New("reference.tmpl").Funcs(template.FuncMap{
		"synopsis": func(spec command.Spec) string { return spec.Synopsis() },
		"anchor":   toSlug,
		"cell":     strings.NewReplacer("|", `\|`).Replace,
		"code":     func(text string) string { return flagName.ReplaceAllString(text, "`$0`") },
	}).ParseFiles("testdata/reference.tmpl"))

	var text bytes.Buffer
	if err := page.Execute(&text, map[string]any{
		"Families":    ListFamilies(),
		"DefaultPage": service.DefaultPageRows,
		"PackedBytes": timelinecache.EncodedEntryBytes,
		"ScanBudget":  feed.DefaultScanTimeout,
		"Limits": []struct{ Name, Maximum string }{
			{"A key, a source or a token", size(service.MaxKeyBytes)},
			{"A tweet's text", size(tweets.MaxTextBytes)},
			{"Sources of a tweet", count(tweets.MaxSources)},
			{"Follows of a timeline", count(graph.MaxFollows)},
			{"Rows of a page", count(service.MaxPageRows)},
			{"`COLLAPSE`", count(service.MaxCollapse)},
			{"A Bloom filter", size(bloom.MaxBytes)},
			{"A request", size(protocol.MaxRequestBytes)},
			{"Arguments of a request", count(protocol.MaxArguments)},
			{"An inline request", size(protocol.MaxInlineBytes)},
			{"A reply", size(service.MaxReplyBytes) + ", or an eighth of `--maxmemory`"},
			{"Queued commands of all transactions", size(maxQueuedBytes) + ", or a quarter of `--maxmemory`"},
			{"Subscriptions of all connections", "an eighth of `--maxmemory`"},
			{"Messages waiting for a subscriber", count(pubsub.MaxQueuedMessages) + ", and a 32nd of `--maxmemory` for all together, beyond " + count(pubsub.FreeMessages) + " each and one per key; see [slow subscribers](operations.md#slow-subscribers)"},
			{"Connections", count(server.DefaultMaxConnections) + ", or one for each 64 KiB of `--maxmemory`, or what the [descriptor limit](operations.md#limits) allows"},
		},
	}); err != nil {
		t.Fatal(err)
	}
	return text.Bytes()
}
