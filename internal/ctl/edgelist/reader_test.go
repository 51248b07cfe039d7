package edgelist

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"unicode"

	utf16 "golang.org/x/text/encoding/unicode"

	"tlcache/internal/ctl/input"
	"tlcache/internal/testutil/testenv"
)

// A readResult is the outcome of reading an entire file.
type readResult struct {
	edges []string // "follower>followee"
	bad   []*input.RowError
	fatal error
}

func readAll(file io.Reader, options Options) (got readResult) {
	r, err := NewReader(file, options)
	for err == nil {
		var edge Edge
		if edge, err = r.Read(); err == nil && edge.Group != "" {
			got.edges = append(got.edges, fmt.Sprintf("%d>%s", edge.Follower, edge.Group))
		} else if err == nil {
			got.edges = append(got.edges, fmt.Sprintf("%d>%d", edge.Follower, edge.Author))
		} else if bad, ok := errors.AsType[*input.RowError](err); ok {
			got.bad, err = append(got.bad, bad), nil
		}
	}
	if !errors.Is(err, io.EOF) {
		got.fatal = err
	}
	return got
}

func compressGzip(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, text)
	w.Close()
	return b.String()
}

func encodeUTF16(text string) string {
	encoded, _ := utf16.UTF16(utf16.LittleEndian, utf16.UseBOM).NewEncoder().String(text)
	return encoded
}

// In each of sameTwoFollows, 1 follows 2 and 3 follows 4.
var sameTwoFollows = map[string]string{
	"spaces":                  "1 2\n3 4\n",
	"aligned":                 "  1    2\n\t3\t\t4  ",
	"tabs and spaces":         "1\t2\n3 4\n",
	"commas":                  "1,2\n3, 4\n",
	"semicolons":              "1;2;0,5\n3;4;1,5\n",
	"bars":                    "1|2\n3|4\n",
	"quotes":                  "\"1\",\"2\"\n \"3\" , \"4\"\n",
	"quotes and spaces":       "\"1\" \"2\"\n\"3\" \"4\" \n",
	"ids kept as text":        "=\"1\",'2\n'3',4.0\n",
	"leading zeros":           "001 02\n3 0000000000000000000000004\n",
	"CRLF":                    "1,2\r\n\r\n3,4\r\n",
	"CR":                      "1,2\r3,4\r",
	"BOM":                     "\ufeff1,2\n3,4\n",
	"UTF-16":                  encodeUTF16("from\tto\r\n1\t2\r\n3\t4\r\n"),
	"gzip":                    compressGzip("\ufeff1,2\n3,4\n"),
	"comments":                "# 9 9\n% it's \"odd\n1 2 # first\n// 8 8\n3 4\n",
	"remark after a comma":    "1,2 # first\n3,4\n",
	"empty cells":             ",,\n1,2,\n,,\n3,4,\n",
	"weights":                 "1 2 7\n3 4 9\n",
	"a weight on one row":     "1 2\n3 4 9\n",
	"attributes":              "1 2 {'w': 1, 'x': 2}\n3 4 {}\n",
	"Latin-1 beside the ids":  "1,2,caf\xe9\n3,4,x\n",
	"line break in a note":    "1,2,\"see\n8,9\n\"\"this\"\"\"\n3,4,x\n",
	"Excel's separator line":  "sep=;\n1;2\n3;4\n",
	"title":                   "Follows export 2024\n1,2\n3,4\n",
	"title between spaces":    "Who follows whom\n1 2\n3 4\n",
	"sentence over weights":   "A follows B\n1 2 7\n3 4 9\n",
	"comment over weights":    "# follower -> followee\n1 2 7\n3 4 9\n",
	"titles and a header":     "2024 export, final,\nRows,2\n\nfollower,followee\n1,2\n3,4\n",
	"followee first":          "Followee ID,Follower ID\n2,1\n4,3\n",
	"target first":            "target\tsource\n2\t1\n4\t3\n",
	"user and follower":       "user_id,follower_id\n2,1\n4,3\n",
	"user and following":      "user_id,following_id\n1,2\n3,4\n",
	"tlcache's source":        "source,follower\n2,1\n4,3\n",
	"Mastodon's table":        "id,target_account_id,account_id\n7,2,1\n8,4,3\n",
	"numbered names":          "node_1,node_2\n1,2\n3,4\n",
	"index column":            ",follower,followee\n0,1,2\n1,3,4\n",
	"index column named #":    "#,follower,followee\n1,1,2\n2,3,4\n",
	"header in a comment":     "# Directed graph\n# ToNodeId\tFromNodeId\n2\t1\n4\t3\n",
	"header between spaces":   "time from to\n9 1 2\n9 3 4\n",
	"files joined end to end": "to,from\n2,1\n\ufeffto,from\n4,3\n",
}

func TestReadsCommonFileFormats(t *testing.T) {
	for name, text := range sameTwoFollows {
		got := readAll(iotest.OneByteReader(strings.NewReader(text)), Options{})
		if !slices.Equal(got.edges, []string{"1>2", "3>4"}) || got.bad != nil || got.fatal != nil {
			t.Errorf("%s: %q returned %v", name, text, got)
		}
	}
}

func TestReadsGroupsAndTheLargestID(t *testing.T) {
	got := readAll(strings.NewReader("0,tag:café\n18446744073709551615,\"group:a, \"\"b\"\"\"\n"), Options{})
	expected := []string{"0>tag:café", `18446744073709551615>group:a, "b"`}
	if !slices.Equal(got.edges, expected) || got.bad != nil || got.fatal != nil {
		t.Errorf("got %v, expected %v", got, expected)
	}
}

// A bad row must be reported at any position, including the first, where it resembles a title
// or header.
func TestReportsBadRowsAndReadsTheRest(t *testing.T) {
	for row, cause := range map[string]string{
		"1.2E+18,5":                           "scientific notation",
		"1.2E+18,1.3E+18":                     "scientific notation",
		"5,18446744073709551616":              "above the largest id",
		"-1,-2":                               "not an id",
		"alice,5":                             `follower "alice"`,
		"alice,tag:cats":                      `follower "alice"`,
		"5,bob":                               "neither an id nor a group",
		"tag:cats,5":                          "not an id",
		`"1,234",5`:                           "separators",
		"1.000,5":                             "separators",
		"1234567890123456.0,5":                "fraction",
		"1,234,567":                           "3 fields where 2",
		",5":                                  "is empty",
		"5":                                   "nothing in column 2",
		"NULL":                                "nothing in column 2",
		"5;6":                                 "nothing in column 2",
		"#N/A,5":                              "not an id",
		"#REF!,#REF!":                         "not an id",
		"#####,5":                             "not an id",
		"5,2024-01-05 10:30:00":               "a time",
		"5,https://example.com/bob":           "a link",
		"5,tag:\x1b[2J":                       `\x1b`,
		"5,tag:caf\xe9":                       "not UTF-8",
		"5,tag:" + strings.Repeat("x", 509):   "512 bytes",
		`5,"6`:                                "quote",
		`5,6,"unclosed`:                       "quote",
		`5,6,"said "hello""`:                  "quote",
		"5,group:a,b":                         "3 fields where 2",
		"5,6 " + strings.Repeat("7", 100_000): "...",
	} {
		for line := 1; line <= 3; line++ {
			lines := slices.Insert([]string{"1,2", `"3",4`}, line-1, row)
			got := readAll(strings.NewReader(strings.Join(lines, "\n")), Options{})
			named := len(got.bad) == 1 && got.bad[0].Line == line && strings.Contains(got.bad[0].Error(), cause)
			if !named || !slices.Equal(got.edges, []string{"1>2", "3>4"}) || got.fatal != nil {
				t.Errorf("%.40q on line %d returned %v, expected that line named for %q", row, line, got, cause)
			}
		}
	}
}

func TestReportsRowsWithAmbiguousFields(t *testing.T) {
	for text, expected := range map[string]string{
		"1\t2\t1\n3\t\t9\n5\t6\t1\n":           "line 2",
		"1 2 1\n\t3\t9\n5 6 1\n":               "line 2",
		"1,234,567;2,345,678\n":                "line 1",
		"1 234 567\t2 345\n":                   "line 1",
		"\"from\" \"to\"\n\"1\" 5 6\n":         "line 2",
		"1 2\n3 4 5 6\n7 8\n":                  "line 2",
		"note,from,to\nx,1,2\n#cats,3,4\n":     "line 3",
		"1,2,\"two\r\nlines\"\r\nthree,4,\r\n": "line 3",
	} {
		if got := readAll(strings.NewReader(text), Options{}); len(got.bad) != 1 || !strings.HasPrefix(got.bad[0].Error(), expected+":") {
			t.Errorf("%q returned %v, expected %s named", text, got, expected)
		}
	}
}

func TestRejectsAmbiguousFiles(t *testing.T) {
	for text, expected := range map[string]string{
		"Gefolgter;Folger\n2;1\n":              `line 1: "Gefolgter;Folger" is neither`,
		"alice bob\n1 2\n":                     `line 1: "alice bob" is neither`,
		"Export of today\nuser,source\n1,2\n":  `line 2: "user,source" is neither`,
		"follower,follower,followee\n1,2,3\n":  "line 1",
		"# columns: followee, follower\n2,1\n": "line 1",
		"# time from to\n9 1 2\n":              "line 1",
		"1,50,60\n2,50,70\n3,80,50\n":          "row numbers",
		"from,to\n1,2\nto,from\n4,3\n":         "line 3",
		"# from to\n1 2\n# to from\n4 3\n":     "line 3",
		"PK\x03\x04\x00\x00":                   "not text",
		"from,to\n":                            "no rows",
		"":                                     "no rows",
		"1234567890123450000,1234567890123460000\n7,1334567890123470000\n": "rounds",
	} {
		if got := readAll(strings.NewReader(text), Options{}); got.fatal == nil || !strings.Contains(got.fatal.Error(), expected) {
			t.Errorf("%q returned %v, expected an error with %q", text, got, expected)
		}
	}
}

func TestColumnsResolveAmbiguity(t *testing.T) {
	for text, choice := range map[string]string{
		"Gefolgter;Folger\n2;1\n4;3\n": "folger, Gefolgter",
		"# time from to\n9 1 2\n9 3 4": "from,to",
		"0,1,2\n1,3,4\n":               "2,3",
		"from,to\n2,1\n4,3,9\n":        "2,1",
	} {
		var columns Columns
		if err := columns.UnmarshalText([]byte(choice)); err != nil {
			t.Fatal(err)
		}
		if got := readAll(strings.NewReader(text), Options{Columns: columns}); !slices.Equal(got.edges, []string{"1>2", "3>4"}) || got.bad != nil || got.fatal != nil {
			t.Errorf("%q with columns %s returned %v", text, choice, got)
		}
	}
	for _, choice := range []string{"", "a", "a,", "a,A", "1,1", "0,1", "1,b", "1,2,3"} {
		if err := new(Columns).UnmarshalText([]byte(choice)); err == nil {
			t.Errorf("columns %q were accepted", choice)
		}
	}
	if got := readAll(strings.NewReader("from,to\n1,2\n"), Options{Columns: Columns{names: [2]string{"fan", "star"}}}); got.fatal == nil {
		t.Errorf("names that the header lacks returned %v", got)
	}
}

func TestSkipsARowLargerThanTheWindow(t *testing.T) {
	for _, size := range []int{windowBytes - 1, windowBytes, 2*windowBytes - 2, 5 * windowBytes} {
		got := readAll(strings.NewReader("1,2\r\n"+strings.Repeat("9", size)+"\r\nx,0\r\n3,4\r\n"), Options{})
		if !slices.Equal(got.edges, []string{"1>2", "3>4"}) || len(got.bad) != 2 || got.bad[0].Line != 2 || got.bad[1].Line != 3 {
			t.Errorf("a row of %d bytes returned %v", size, got)
		}
	}
}

func TestTruncatedInputYieldsNoPartialID(t *testing.T) {
	got := readAll(io.MultiReader(strings.NewReader("1,2\n3,45"), iotest.ErrReader(io.ErrUnexpectedEOF)), Options{})
	if !slices.Equal(got.edges, []string{"1>2"}) || !errors.Is(got.fatal, io.ErrUnexpectedEOF) {
		t.Errorf("got %v, expected the first row and the cause", got)
	}
	atEOF := compressGzip("1,2\n3,4\n")
	if got := readAll(strings.NewReader(atEOF[:len(atEOF)-4]), Options{}); got.fatal == nil {
		t.Errorf("gzip without its end returned %v", got)
	}
}

func TestReadsPublishedGraphs(t *testing.T) {
	for name, edges := range map[string]int{"wiki-Vote.txt": 103_689, "higgs-mention_network.edgelist": 150_818} {
		t.Run(name, func(t *testing.T) {
			text, err := os.ReadFile(testenv.SharedData(t, name))
			if err != nil {
				t.Fatal(err)
			}
			var expected []string
			for line := range strings.Lines(string(text)) {
				if fields := strings.Fields(line); line[0] != '#' {
					expected = append(expected, fields[0]+">"+fields[1])
				}
			}
			got := readAll(bytes.NewReader(text), Options{})
			if len(got.edges) != edges || !slices.Equal(got.edges, expected) || got.bad != nil || got.fatal != nil {
				t.Errorf("got %d edges, bad rows %v and error %v; expected the %d that are published", len(got.edges), got.bad, got.fatal, edges)
			}
		})
	}
}

// FuzzReader checks that reading terminates, with errors in line order and safe for a
// terminal.
func FuzzReader(f *testing.F) {
	for _, text := range sameTwoFollows {
		f.Add(text)
	}
	for _, test := range tableCases {
		f.Add(test.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got := readAll(strings.NewReader(text), Options{})
		messages, line := fmt.Sprint(got.fatal), 0
		for _, bad := range got.bad {
			if bad.Line <= line {
				t.Errorf("line %d is reported after line %d", bad.Line, line)
			}
			messages, line = messages+bad.Error(), bad.Line
		}
		if strings.ContainsFunc(strings.Join(got.edges, "")+messages, unicode.IsControl) {
			t.Errorf("a control character got through: %q, %q", got.edges, messages)
		}
	})
}

// FuzzGoodRowsSurvive inserts one arbitrary line among valid rows, which must all be read
// unless the file is rejected.
func FuzzGoodRowsSurvive(f *testing.F) {
	for _, line := range []string{"title here", "5,6", `5,"6`, "# x", "1.2E+18;7"} {
		f.Add(line, uint8(0))
	}
	f.Fuzz(func(t *testing.T, line string, at uint8) {
		if strings.ContainsAny(line, "\r\n") {
			t.Skip()
		}
		lines := slices.Insert([]string{"from,to", "10,20", "30,40"}, 1+int(at)%3, line)
		got := readAll(strings.NewReader(strings.Join(lines, "\n")), Options{})
		_, isHeader := recognizeHeader(wordPattern.FindAll([]byte(line), -1))
		survived := slices.Contains(got.edges, "10>20") && slices.Contains(got.edges, "30>40")
		if !survived && !isHeader && got.fatal == nil {
			t.Errorf("%q returned %v", lines, got)
		}
	})
}

func BenchmarkRead(b *testing.B) {
	const rows = 200_000
	var text []byte
	for n := range uint64(rows) {
		text = append(strconv.AppendUint(text, n*7919, 10), ',')
		text = append(strconv.AppendUint(text, 1<<60+n, 10), '\n')
	}
	for b.Loop() {
		r, err := NewReader(bytes.NewReader(text), Options{})
		for err == nil {
			_, err = r.Read()
		}
		if !errors.Is(err, io.EOF) {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(rows*b.N)/b.Elapsed().Seconds(), "rows/s")
}
