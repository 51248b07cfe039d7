package process

import (
	"sync"

	"github.com/prometheus/procfs"
)

// findSelf caches the /proc entry of this process, whose lookup takes several
// system calls.
var findSelf = sync.OnceValues(procfs.Self)

// ResidentBytes returns the resident set size of the process. If /proc is not
// mounted or no file descriptor is free, it returns an estimate that includes
// offHeapBytes, the memory mapped outside the Go runtime.
func ResidentBytes(offHeapBytes int64) int64 {
	self, err := findSelf()
	if err != nil {
		return estimateResidentBytes(offHeapBytes)
	}
	statm, err := self.Statm()
	if err != nil {
		return estimateResidentBytes(offHeapBytes)
	}
	return int64(statm.ResidentBytes())
}
