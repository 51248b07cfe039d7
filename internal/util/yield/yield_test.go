package yield

import (
	"io"
	"testing"
)

// If each Yield left a byte unread, the pipe would fill and block the caller.
func TestYieldLeavesThePipeEmpty(t *testing.T) {
	y, err := New()
	if err != nil {
		t.Fatal(err)
	}
	defer y.Close()
	for range 100 {
		y.Yield()
	}
	y.w.Close()
	if left, err := io.ReadAll(y.r); err != nil || len(left) != 0 {
		t.Errorf("the pipe holds %d bytes (%v), expected none", len(left), err)
	}
}
