// Package process reports the resource usage and limits of the current process.
package process

import (
	"math"
	"runtime/metrics"
	"syscall"
	"time"
)

// CPUTime returns the CPU time that the process has used.
func CPUTime() (user, system time.Duration) {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only for bad arguments
	return time.Duration(usage.Utime.Nano()), time.Duration(usage.Stime.Nano())
}

// MaxDescriptors returns the limit on open file descriptors. The Go runtime raises
// it to the hard limit at startup.
func MaxDescriptors() int {
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // fails only for bad arguments
	return int(min(limit.Cur, math.MaxInt32))
}

// executableBytes is the approximate resident size of the executable.
const executableBytes = 32 << 20

// GoBytes returns the memory that the Go runtime has mapped and not released.
func GoBytes() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}

func estimateResidentBytes(offHeapBytes int64) int64 {
	return executableBytes + GoBytes() + offHeapBytes
}
