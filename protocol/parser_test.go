package protocol

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/tidwall/redcon"
)

// parseAll feeds stream to p, step bytes at a time.
func parseAll[S string | []byte](p *Parser, stream S, step int) (requests [][]string, err error) {
	buf := []byte(stream)
	for start, end := 0, 0; ; {
		batch, n, err := p.Parse(buf[start:end:end])
		start += n
		for _, request := range batch {
			requests = append(requests, toStrings(request))
		}
		if len(batch) == 0 {
			if err != nil || end == len(buf) {
				return requests, err
			}
			end = min(end+step, len(buf))
		}
	}
}

func toStrings(args [][]byte) []string {
	out := make([]string, len(args))
	for i, arg := range args {
		out[i] = string(arg)
	}
	return out
}

func encodeRequest(args ...string) string {
	buf := redcon.AppendArray(nil, len(args))
	for _, arg := range args {
		buf = redcon.AppendBulkString(buf, arg)
	}
	return string(buf)
}

var parseCases = []struct {
	stream    string
	expected  [][]string
	errorText string
}{
	{stream: encodeRequest("GET", "", "a\r\nb") + encodeRequest("PING"), expected: [][]string{{"GET", "", "a\r\nb"}, {"PING"}}},
	{stream: "*0\r\n*-1\r\n\r\n\n \t\r\nPING\n", expected: [][]string{{"PING"}}},
	{stream: " a  b\tc\r\n" + encodeRequest("d"), expected: [][]string{{"a", "b", "c"}, {"d"}}},
	{stream: `"" '' "a b" x"y z"` + "\n", expected: [][]string{{"", "", "a b", "xy z"}}},
	{stream: `"\n\r\t\b\a\"\\\q\x41\xfF\xg1\x4"` + "\n", expected: [][]string{{"\n\r\t\b\a\"\\qA\xffxg1x4"}}},
	{stream: `'\'\n"' a\n` + "\n", expected: [][]string{{`'\n"`, `a\n`}}},
	{stream: "POSTS post\nhost\n", expected: [][]string{{"POSTS", "post"}, {"host"}}},
	{stream: "PING\r\n*2\r\n$1\r\na\r\n$3\r\nab", expected: [][]string{{"PING"}}},
	{stream: "PING\r\n*x\r\nPING\r\n", expected: [][]string{{"PING"}}, errorText: "invalid multibulk length"},
	{stream: "*1\n", errorText: "invalid multibulk length"},
	{stream: "*\r\n", errorText: "invalid multibulk length"},
	{stream: "*01\r\n", errorText: "invalid multibulk length"},
	{stream: "*" + strings.Repeat("1", 30), errorText: "invalid multibulk length"},
	{stream: "*9223372036854775807\r\n", errorText: "1048576 arguments"},
	{stream: "*1\r\n:1\r\n", errorText: "expected '$', got ':'"},
	{stream: "*1\r\n$-1\r\n", errorText: "invalid bulk length"},
	{stream: "*1\r\n$-2\r\n", errorText: "invalid bulk length"},
	{stream: "*1\r\n$01\r\na\r\n", errorText: "invalid bulk length"},
	{stream: "*1\r\n$9223372036854775807\r\n", errorText: "67108864 bytes"},
	{stream: "*1\r\n$9223372036854775808\r\n", errorText: "invalid bulk length"},
	{stream: "*1\r\n$1\r\nab\r\n", errorText: "expected CRLF"},
	{stream: "a\nb \"c\n", expected: [][]string{{"a"}}, errorText: "unbalanced quotes"},
	{stream: "'a'b\n", errorText: "unbalanced quotes"},
	{stream: "\"a\\\n", errorText: "unbalanced quotes"},
	{stream: "POST / HTTP/1.1\r\n\r\nFLUSHALL\r\n", errorText: "HTTP"},
	{stream: "GET /\r\nhOST:x\r\nFLUSHALL\r\n", expected: [][]string{{"GET", "/"}}, errorText: "HTTP"},
	{stream: encodeRequest("post"), errorText: "HTTP"},
}

func hasErrorText(err error, errorText string) bool {
	if err == nil || errorText == "" {
		return err == nil && errorText == ""
	}
	return strings.Contains(err.Error(), errorText)
}

func TestParse(t *testing.T) {
	for _, c := range parseCases {
		for step := 1; step <= len(c.stream); step++ {
			got, err := parseAll(new(Parser), c.stream, step)
			if !reflect.DeepEqual(got, c.expected) || !hasErrorText(err, c.errorText) {
				t.Errorf("%q in steps of %d: got %q, %v; expected %q, %q", c.stream, step, got, err, c.expected, c.errorText)
				break
			}
		}
	}
}

// With small steps, this test would take hours if each step rescanned the request.
func TestLimits(t *testing.T) {
	buildSizedRequest := func(size int) string {
		argumentBytes := size - len("*1\r\n$\r\n\r\n") - len(fmt.Sprint(size))
		return fmt.Sprintf("*1\r\n$%d\r\n", argumentBytes) + strings.Repeat("x", argumentBytes) + "\r\n"
	}
	buildWideRequest := func(count int) string { return encodeRequest(make([]string, count)...) }
	buildInlineRequest := func(size int) string { return strings.Repeat("x", size) + "\r\n" }
	for _, c := range []struct {
		request                   func(int) string
		requestBytes, limit, step int
	}{
		{buildSizedRequest, 0, MaxRequestBytes, 4096},
		{buildSizedRequest, 500, 500, 1},
		{buildWideRequest, 0, MaxArguments, 7},
		{buildInlineRequest, 0, MaxInlineBytes, 1},
		{buildInlineRequest, 500, 500, 1},
	} {
		for excess, errorText := range []string{"", fmt.Sprint("the limit is ", c.limit)} {
			stream := []byte(c.request(c.limit + excess))
			for _, step := range []int{c.step, len(stream)} {
				got, err := parseAll(&Parser{RequestLimitBytes: c.requestBytes}, stream, step)
				if len(got) != 1-excess || !hasErrorText(err, errorText) {
					t.Errorf("%d over %d in steps of %d: %d requests, error %v", excess, c.limit, step, len(got), err)
				}
			}
		}
	}
}

func TestIncompleteRequestCannotExceedLimit(t *testing.T) {
	stream := "*2\r\n$10\r\n0123456789\r\n$1"
	for limit := len(stream) - 2; limit <= len(stream)+1; limit++ {
		_, err := parseAll(&Parser{RequestLimitBytes: limit}, stream, 1)
		if rejected := errors.As(err, new(Error)); rejected != (limit <= len(stream)) {
			t.Errorf("%d bytes under a limit of %d: error %v", len(stream), limit, err)
		}
	}
}

func TestDeclaredLengthsDoNotAllocate(t *testing.T) {
	var p Parser
	buf := []byte("*1048576\r\n$60000000\r\nabc")
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	batch, n, err := p.Parse(buf)
	runtime.ReadMemStats(&after)
	if allocatedBytes := after.TotalAlloc - before.TotalAlloc; len(batch) != 0 || n != 0 || err != nil || allocatedBytes > 1<<16 {
		t.Errorf("Parse = %q, %d, %v and allocated %d bytes", batch, n, err, allocatedBytes)
	}
}

func TestBatchesAndTablesAreBounded(t *testing.T) {
	var p Parser
	if batch, n, _ := p.Parse(bytes.Repeat([]byte("a\n"), MaxBatch+1)); len(batch) != MaxBatch || n != 2*MaxBatch {
		t.Errorf("got %d requests in %d bytes, expected %d", len(batch), n, MaxBatch)
	}
	const width = 100_000
	wideRequest := encodeRequest(make([]string, width)...)
	if batch, _, _ := p.Parse([]byte(wideRequest + wideRequest)); len(batch) != 1 || p.HeldBytes() < width*sliceHeaderBytes {
		t.Errorf("got %d wide requests in %d bytes of table, expected one", len(batch), p.HeldBytes())
	}
	if _, _, err := p.Parse(nil); err != nil || cap(p.args) != 0 {
		t.Errorf("retained a table of %d arguments, error %v", cap(p.args), err)
	}
}

func TestAppendToArgumentDoesNotOverwriteOthers(t *testing.T) {
	batch, _, _ := new(Parser).Parse([]byte(encodeRequest("a", "b") + "c d\n"))
	for _, request := range batch {
		_ = append(request, nil)
		_ = append(request[0], "overwritten"[:7]...)
	}
	if got := fmt.Sprintf("%s", batch); got != "[[a b] [c d]]" {
		t.Errorf("got %s", got)
	}
}

var pushRequest = encodeRequest("TL.PUSH", "home:123456", "1876543210987654321", "783214", "0")

func TestParseDoesNotAllocate(t *testing.T) {
	var p Parser
	buf := []byte(strings.Repeat(pushRequest+"ECHO \"a\\x41\"\r\n", 100))
	allocs := testing.AllocsPerRun(10, func() {
		_, n, _ := p.Parse(buf[:1000])
		if _, rest, err := p.Parse(buf[n:]); err != nil || n+rest != len(buf) {
			t.Fatalf("parsed %d of %d bytes: %v", n+rest, len(buf), err)
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations, expected none", allocs)
	}
}

func FuzzSplittingChangesNothing(f *testing.F) {
	for _, c := range parseCases {
		f.Add(c.stream, uint8(0))
	}
	f.Fuzz(func(t *testing.T, stream string, step uint8) {
		expected, expectedErr := parseAll(new(Parser), stream, len(stream))
		got, err := parseAll(new(Parser), stream, int(step)+1)
		if !reflect.DeepEqual(got, expected) || !errors.Is(err, expectedErr) {
			t.Errorf("%q: split gives %q, %v; whole gives %q, %v", stream, got, err, expected, expectedErr)
		}
	})
}

func FuzzAgreesWithRedcon(f *testing.F) {
	f.Add("TL.RANGE home:7  COUNT 20", uint8(3))
	f.Add(strings.Repeat("long", 40)+" \r\n $1", uint8(200))
	f.Fuzz(func(t *testing.T, text string, step uint8) {
		stream := encodeRequest(strings.Split("X "+text, " ")...)
		// Redcon's quoting and white space are not Redis's.
		if !strings.ContainsAny(text, "\"'\t\n\v\f\r") && len(text) < MaxInlineBytes-2 {
			stream += "X " + text + "\r\n"
		}
		var expected [][]string
		for rest := []byte(stream); len(rest) > 0; {
			complete, args, _, leftover, err := redcon.ReadNextCommand(rest, nil)
			if !complete {
				t.Fatalf("redcon rejects %q: %v", rest, err)
			}
			expected, rest = append(expected, toStrings(args)), leftover
		}
		if got, err := parseAll(new(Parser), stream, int(step)+1); err != nil || !reflect.DeepEqual(got, expected) {
			t.Errorf("%q: got %q, %v; redcon gives %q", stream, got, err, expected)
		}
	})
}

func BenchmarkParse(b *testing.B) {
	const pipeline = 32
	buf := []byte(strings.Repeat(pushRequest, pipeline))
	b.Run("parser", func(b *testing.B) {
		var p Parser
		for i := 0; i < b.N; i += pipeline {
			_, _, _ = p.Parse(buf)
		}
	})
	b.Run("redcon", func(b *testing.B) {
		var args [][]byte
		for i := 0; i < b.N; i += pipeline {
			for rest := buf; len(rest) > 0; {
				_, args, _, rest, _ = redcon.ReadNextCommand(rest, args)
			}
		}
	})
}
