package archiver

import (
	"testing"

	"tlcache/internal/state"
)

func TestEveryRecordTypeHasProjector(t *testing.T) {
	for recordType := range state.AllRecordTypes() {
		if projectors[recordType.Op] == nil {
			t.Errorf("projectors has no entry for %s: add a projector, or noTable", recordType.Name)
		}
	}
}
