package daemon

import (
	"testing"

	"tlcache/protocol"
)

func TestWritesDoNotAllocate(t *testing.T) {
	// AllocsPerRun counts the allocations of all goroutines and rounds the average down.
	// Over this many requests, amortized and background allocations average to 0.
	const requestCount = 3000
	session := startUnsynced(t, nil).respHandler.Open(stubConn{})
	for _, format := range []string{
		"TL.PUSH list %d 7", "LIKE.ADD 1 %d", "TL.FOLLOW home:1 %d", "HINCRBY hash field %d", "BF.ADD filter %d",
	} {
		var requests []protocol.Request
		for i := range requestCount + 1 { // AllocsPerRun makes one more call to warm up
			requests = append(requests, formatRequest(format, i+1))
		}
		var out protocol.Writer
		allocations := testing.AllocsPerRun(requestCount, func() {
			out.Buf = out.Buf[:0]
			if done, err := session.Execute(t.Context(), requests[:1], &out); done != 1 || err != nil || out.Buf[0] == '-' {
				t.Fatalf("%q: %q, %v", requests[0], out.Buf, err)
			}
			requests = requests[1:]
		})
		if allocations != 0 {
			t.Errorf("%q allocates %v times per request, expected 0", format, allocations)
		}
	}
}
