package testenv

import (
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"sync"
	"testing"
	"time"
)

// waitTimeout turns a hang into a failure. No passing test should approach it.
const waitTimeout = 2 * time.Minute

// A Process is a program that runs concurrently with a test.
type Process struct {
	cmd    *exec.Cmd
	output outputBuffer
	exited chan struct{}
}

// Start runs program in an empty directory and kills it when the test ends.
func Start(t testing.TB, program string, args ...string) *Process {
	t.Helper()
	p := &Process{cmd: exec.Command(program, args...), exited: make(chan struct{})}
	p.cmd.Dir = t.TempDir()
	p.cmd.Stdout, p.cmd.Stderr = &p.output, &p.output
	if err := p.cmd.Start(); err != nil {
		t.Fatalf("start %s: %v", program, err)
	}
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // Wait reports the outcome from ProcessState.
	}()
	t.Cleanup(func() {
		_ = p.cmd.Process.Kill() // It may have exited already.
		<-p.exited
	})
	return p
}

// WaitForOutput waits until the output matches the regular expression pattern, and returns the
// match followed by its groups.
func (p *Process) WaitForOutput(t testing.TB, pattern string) []string {
	t.Helper()
	re := regexp.MustCompile(pattern)
	deadline := time.After(waitTimeout)
	for running := true; running; {
		select {
		case <-time.After(5 * time.Millisecond):
		case <-p.exited:
			running = false
		case <-deadline:
			running = false
		}
		if match := re.FindStringSubmatch(p.Output()); match != nil {
			return match
		}
	}
	t.Fatalf("%s did not print %q:\n%s", p.cmd, pattern, p.Output())
	return nil
}

// Signal sends a signal to the process.
func (p *Process) Signal(t testing.TB, sig os.Signal) {
	t.Helper()
	if err := p.cmd.Process.Signal(sig); err != nil {
		t.Fatalf("signal %s: %v\n%s", p.cmd, err, p.Output())
	}
}

// Wait returns the exit status, which is -1 if a signal ended the process.
func (p *Process) Wait(t testing.TB) int {
	t.Helper()
	select {
	case <-p.exited:
	case <-time.After(waitTimeout):
		t.Fatalf("%s did not exit:\n%s", p.cmd, p.Output())
	}
	return p.cmd.ProcessState.ExitCode()
}

// Output returns what the process has written to stdout and stderr so far.
func (p *Process) Output() string { return p.output.String() }

// An outputBuffer is a buffer that can be read while a process writes to it.
type outputBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (o *outputBuffer) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(b)
}

func (o *outputBuffer) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.String()
}
