package cluster

import (
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"tlcache/internal/state"
	"tlcache/internal/state/record"
	"tlcache/internal/state/settings"
	"tlcache/internal/state/tweets"
)

func TestEventEncoding(t *testing.T) {
	const text = "<a>&\n\x01\u2028\xff\u00e9"
	for expected, r := range map[string]record.Record{
		`{"type":"edit","position":"0","id":"0","text":"<a>&\n\u0001\u2028` + "\ufffd\u00e9" + `"}`: {
			Op: tweets.OpEdit, Options: record.IsPublic, Text: []byte(text),
		},
		`{"type":"post","position":"0","id":"2","author":"0","text":"","sources":["0"],"flags":3,"created":4,"retweet_of":"5"}`: {
			Op: tweets.OpPost, ID: 2, Sources: [][]byte{[]byte("0")}, Flags: 3, Time: 4, RetweetOf: 5,
		},
		`{"type":"post","position":"0","id":"2","author":"0","imported":true}`: {Op: tweets.OpPost, ID: 2, Options: record.IsImported},
		`{"type":"flush","position":"0"}`:                                      {Op: state.OpFlush},
	} {
		e, _ := buildEvent(&r)
		if line, err := e.encodeLine(1000); err != nil || string(line) != expected+"\n" {
			t.Errorf("got %q, %v; expected %q", line, err, expected)
		}
	}
}

// Certificate must stay nil: otherwise the peer is dialed with TLS.
func TestMemberRoundTrip(t *testing.T) {
	var decoded Member
	value, err := json.Marshal(&Member{Run: 1<<64 - 1, Problem: "\xff", Overrides: settings.Overrides{Retention: new(time.Hour)}}, jsonOptions)
	if err == nil {
		err = json.Unmarshal(value, &decoded, jsonOptions)
	}
	if err != nil || decoded.Certificate != nil || decoded.Run != 1<<64-1 || decoded.Overrides.ApplyTo(settings.Default()).Retention != time.Hour {
		t.Errorf("%s decodes to %+v, %v", value, decoded, err)
	}
}
