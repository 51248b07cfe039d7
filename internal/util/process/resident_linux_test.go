package process

import (
	"os"
	"syscall"
	"testing"
)

func TestResidentBytesCountsTouchedPages(t *testing.T) {
	const mappedBytes = 32 << 20
	memory, err := syscall.Mmap(-1, 0, mappedBytes, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Munmap(memory) })

	// With offHeapBytes 0, the fallback estimate cannot include the mapping.
	before := ResidentBytes(0)
	for i := 0; i < mappedBytes; i += os.Getpagesize() {
		memory[i] = 1
	}
	if growth := ResidentBytes(0) - before; growth < mappedBytes/2 || growth > 2*mappedBytes {
		t.Errorf("ResidentBytes grew by %d, expected about %d", growth, mappedBytes)
	}
}

func BenchmarkResidentBytes(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		ResidentBytes(0)
	}
}
