//go:build !race

package test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"tlcache/internal/testutil/testenv"
)

var (
	// A transcript is a console fence that starts with redis-cli's prompt.
	transcriptFence = regexp.MustCompile("(?ms)^```console\n(> .*?)^```$")
	snowflakeID     = regexp.MustCompile(`\b\d{19}\b`)
)

// The transcripts of one page run as one session, on a new server with a stopped clock. An id
// that the server generated matches any other generated id.
func TestTranscriptsInDocs(t *testing.T) {
	t.Parallel()
	readme, _ := filepath.Glob("../*.md") // fails only for a bad pattern
	docs, _ := filepath.Glob("../docs/*.md")
	for _, path := range append(readme, docs...) {
		input, expected := readTranscripts(t, path)
		if input == "" {
			continue
		}
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			output := runRedisCLI(t, startServer(t).daemon.Addr(), input, "--no-raw")
			maskGeneratedIDs := func(text string) string {
				return snowflakeID.ReplaceAllStringFunc(text, func(id string) string {
					if strings.Contains(input, id) {
						return id
					}
					return "<id>"
				})
			}
			for _, line := range expected {
				var got string
				got, output, _ = strings.Cut(output, "\n")
				if maskGeneratedIDs(got) != maskGeneratedIDs(line.text) {
					t.Fatalf("> %s\n got %s\nexpected %s", line.command, got, line.text)
				}
			}
			if output != "" {
				t.Errorf("the page omits the last output:\n%s", output)
			}
		})
	}
}

type outputLine struct{ command, text string }

func readTranscripts(t testing.TB, path string) (input string, output []outputLine) {
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var commands []string
	for _, fence := range transcriptFence.FindAllStringSubmatch(string(page), -1) {
		for line := range strings.SplitSeq(strings.TrimSuffix(fence[1], "\n"), "\n") {
			if command, ok := strings.CutPrefix(line, "> "); ok {
				commands = append(commands, command)
			} else {
				output = append(output, outputLine{commands[len(commands)-1], line})
			}
		}
	}
	return strings.Join(commands, "\n"), output
}

func TestCurlExamplesInDocs(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "curl")
	s := startServer(t, withHTTP)
	s.mustDo("TL.FOLLOW home:1 2")
	page, err := os.ReadFile("../docs/http.md")
	examples := regexp.MustCompile(`(?m)^\$ (curl .*)\n(.*\n)`).FindAllStringSubmatch(string(page), -1)
	if len(examples) == 0 {
		t.Fatalf("the page has no examples: %v", err)
	}
	for _, example := range examples {
		line := strings.ReplaceAll(example[1], "127.0.0.1:8080", s.daemon.HTTPAddr())
		if got := runProgram(t, "sh", "-c", line+" --silent --noproxy 127.0.0.1"); got != example[2] {
			t.Errorf("$ %s\n got %s\nexpected %s", example[1], got, example[2])
		}
	}
}
