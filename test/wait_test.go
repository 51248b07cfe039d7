package test

import (
	"testing"
	"time"
)

// waitUntil polls until condition returns true, and fails the test after testTimeout.
func waitUntil(t testing.TB, description string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out after %v waiting for %s", testTimeout, description)
		}
	}
}
