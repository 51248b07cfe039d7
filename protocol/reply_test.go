package protocol

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

var validReplyCases = []struct {
	encoded string
	hasNull bool
}{
	{"+OK\r\n", false},
	{":7\r\n", false},
	{":-1\r\n", false},
	{":-9223372036854775808\r\n", false},
	{"$0\r\n\r\n", false},
	{"$4\r\n\r\n$1\r\n", false},
	{"$100\r\n" + strings.Repeat("x", 100) + "\r\n", false},
	{"$-1\r\n", true},
	{"*-1\r\n", true},
	{"*0\r\n", false},
	{"*2\r\n*2\r\n:10\r\n$-1\r\n$1\r\na\r\n", true},
	{"_\r\n", true},
	{"%2\r\n+a\r\n#t\r\n+b\r\n,1.5\r\n", false},
	{"~1\r\n=7\r\ntxt:abc\r\n", false},
	{">2\r\n:1\r\n_\r\n", true},
}

func TestReplyReadersConsumeExactlyOneReply(t *testing.T) {
	for _, test := range validReplyCases {
		stream := test.encoded + ":42\r\n"
		if copied, err := CopyReply([]byte("x"), bufio.NewReader(strings.NewReader(stream))); err != nil || string(copied) != "x"+test.encoded {
			t.Errorf("CopyReply(%q) = %q, %v; expected the first reply after x", stream, copied, err)
		}
		// The leading reply fills the buffer, so that the fast path sees the reply under test.
		stream = "+OK\r\n" + stream
		for _, source := range []io.Reader{strings.NewReader(stream), iotest.OneByteReader(strings.NewReader(stream))} {
			r := NewReplyReader(source)
			if hasNull, err := r.SkipReplies(2); err != nil || hasNull != test.hasNull {
				t.Errorf("SkipReplies of %q = %v, %v; expected %v", stream, hasNull, err, test.hasNull)
			}
			if n, err := r.ReadInt(); err != nil || n != 42 {
				t.Errorf("ReadInt after %q = %d, %v; expected 42", test.encoded, n, err)
			}
		}
	}
}

func TestReplyReadersRejectInvalidAndTruncatedReplies(t *testing.T) {
	inputs := []string{
		"\n", "\r\n", "+OK\n", "HTTP/1.1 400 Bad Request\r\n", ":\r\n", ":1x\r\n", ":9223372036854775808\r\n",
		"$-2\r\n", "*-2\r\n", "%9223372036854775807\r\n",
	}
	for _, test := range validReplyCases {
		for size := range len(test.encoded) {
			inputs = append(inputs, test.encoded[:size])
		}
	}
	for _, input := range inputs {
		if _, err := CopyReply(nil, bufio.NewReader(strings.NewReader(input))); err == nil {
			t.Errorf("CopyReply accepted %q", input)
		}
		if _, err := NewReplyReader(strings.NewReader(input)).SkipReplies(1); err == nil {
			t.Errorf("SkipReplies accepted %q", input)
		}
	}
}

func TestReplyHeaderLengthLimits(t *testing.T) {
	for line, isValid := range map[string]bool{
		"$67108864\r\n": true, "$67108865\r\n": false, "*536870912\r\n": true, "*536870913\r\n": false,
	} {
		if _, err := parseReplyHeader([]byte(line)); (err == nil) != isValid {
			t.Errorf("parseReplyHeader(%q) returned %v, expected valid=%v", line, err, isValid)
		}
	}
}

func TestReplyReaderDecodesValuesAndErrors(t *testing.T) {
	r := NewReplyReader(strings.NewReader("*3\r\n$2\r\nhi\r\n$-1\r\n-ERR no\r\n:-300\r\n:1\r\n"))
	if n, err := r.ReadArrayLength(); err != nil || n != 3 {
		t.Fatalf("ReadArrayLength = %d, %v; expected 3", n, err)
	}
	if value, err := r.ReadBulk(); err != nil || string(value) != "hi" {
		t.Fatalf("ReadBulk = %q, %v; expected hi", value, err)
	}
	if value, err := r.ReadBulk(); err != nil || value != nil {
		t.Fatalf("ReadBulk = %q, %v; expected nil", value, err)
	}
	if _, err := r.ReadInt(); !errors.Is(err, ReplyError("ERR no")) {
		t.Fatalf("ReadInt returned %v, expected the error reply", err)
	}
	if n, err := r.ReadInt(); err != nil || n != -300 {
		t.Fatalf("ReadInt = %d, %v; expected -300", n, err)
	}
	if _, err := r.ReadBulk(); err == nil || !strings.Contains(err.Error(), "type ':'") {
		t.Fatalf("ReadBulk of an integer returned %v, expected a type error", err)
	}
}

// FuzzReplyReaders checks that no input causes a panic, and that SkipReplies ends a valid
// reply where CopyReply does, both with its fast path and without it.
func FuzzReplyReaders(f *testing.F) {
	for _, test := range validReplyCases {
		f.Add([]byte(test.encoded + "-ERR no\r\n"))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		buffered := &ReplyReader{source: strings.NewReader(""), buffer: bytes.Clone(input), end: len(input)}
		hasNull, skipErr := buffered.SkipReplies(1)
		copied, err := CopyReply(nil, bufio.NewReader(bytes.NewReader(input)))
		if _, isErrorReply := errors.AsType[ReplyError](skipErr); err != nil || isErrorReply {
			return
		}
		if skipErr != nil || !bytes.Equal(copied, input[:buffered.start]) {
			t.Fatalf("SkipReplies consumed %d bytes of %q (%v), expected %q", buffered.start, input, skipErr, copied)
		}
		source := bytes.NewReader(input)
		unbuffered := &ReplyReader{source: iotest.OneByteReader(source)}
		if actual, err := unbuffered.SkipReplies(1); err != nil || actual != hasNull || source.Len() != len(input)-len(copied) {
			t.Fatalf("SkipReplies of %q, one byte at a time = %v, %v with %d bytes left; expected %v with %d",
				input, actual, err, source.Len(), hasNull, len(input)-len(copied))
		}
	})
}

// BenchmarkSkipPageReplies reads a pipeline of 32 default pages of 20 rows.
func BenchmarkSkipPageReplies(b *testing.B) {
	const row = "*4\r\n$19\r\n1745000000000000000\r\n$19\r\n6917529027641081856\r\n:0\r\n$-1\r\n"
	pipeline := strings.Repeat("*20\r\n"+strings.Repeat(row, 20), 32)
	var source strings.Reader
	r := NewReplyReader(&source)
	for b.Loop() {
		source.Reset(pipeline)
		for range 32 {
			rowCount, err := r.ReadArrayLength()
			if err == nil {
				_, err = r.SkipReplies(rowCount)
			}
			if err != nil {
				b.Fatal(err)
			}
		}
	}
}
