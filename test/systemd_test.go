package test

import (
	"os"
	"strings"
	"testing"
)

// By default systemd stops restarting a unit after five starts in 10 s. A daemon
// with an empty data directory exits at once until Cassandra is reachable.
func TestSystemdUnitRestartsWithoutLimit(t *testing.T) {
	unit, err := os.ReadFile("../deploy/tlcache.service")
	if err != nil {
		t.Fatal(err)
	}
	directives, section := map[string]string{}, ""
	for line := range strings.Lines(string(unit)) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "[") {
			section = line
		} else if key, value, ok := strings.Cut(line, "="); ok {
			directives[section+key] = value
		}
	}
	for key, expected := range map[string]string{"[Unit]StartLimitIntervalSec": "0", "[Service]Restart": "on-failure"} {
		if directives[key] != expected {
			t.Errorf("%s is %q, expected %q", key, directives[key], expected)
		}
	}
}
