package fanout

import (
	"bytes"
	"math"
	"reflect"
	"testing"
)

func TestMessageRoundTrip(t *testing.T) {
	expected := message{run: math.MaxUint64, chunk: 7, parts: []Part{
		{Position: 1 << 63, Source: 2, From: 3, To: 4},
		{Position: 5, Source: math.MaxUint32, To: math.MaxUint32},
	}}
	got, err := decodeMessage(expected.appendTo(nil))
	if err != nil || !reflect.DeepEqual(got, expected) {
		t.Errorf("decoded %+v, %v; expected %+v", got, err, expected)
	}
}

func TestMessageLengths(t *testing.T) {
	const shortest, longest = headerBytes + partBytes, headerBytes + maxParts*partBytes
	for length, valid := range map[int]bool{
		0: false, headerBytes: false, shortest - 1: false, shortest: true, shortest + 1: false,
		longest: true, longest + partBytes: false,
	} {
		if _, err := decodeMessage(make([]byte, length)); (err == nil) != valid {
			t.Errorf("decoding %d bytes: error %v, expected valid = %t", length, err, valid)
		}
	}
}

func FuzzDecodeMessage(f *testing.F) {
	f.Add([]byte("not a chunk"))
	f.Add((&message{run: 1, chunk: 2, parts: []Part{{3, 4, 5, 6}, {7, 8, 9, 10}}}).appendTo(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := decodeMessage(data)
		if again := m.appendTo(nil); err == nil && !bytes.Equal(again, data) {
			t.Errorf("%x decodes to %+v, which encodes to %x", data, m, again)
		}
	})
}
