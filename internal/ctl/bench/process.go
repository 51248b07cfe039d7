package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"tlcache/internal/ctl/rawclient"
)

const (
	// serverTimeout limits the start and the graceful shutdown of a serverProcess.
	serverTimeout   = 2 * time.Minute
	logPollInterval = 5 * time.Millisecond
	maxLogTailBytes = 2000
)

// readyLogPattern matches the log line that has the address of a started server.
var readyLogPattern = regexp.MustCompile(`msg=ready addr=(127\.0\.0\.1:\d+) `)

// newChildCommand returns command followed by args, to be killed when ctx is canceled. The child
// gets no TLCACHE_ or OTEL_ variable, because those could connect it to a cluster, an archive or
// a trace collector.
func newChildCommand(ctx context.Context, command []string, args ...string) (*exec.Cmd, error) {
	if len(command) == 0 {
		return nil, errors.New("no command is configured")
	}
	cmd := exec.CommandContext(ctx, command[0], slices.Concat(command[1:], args)...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "TLCACHE_") || strings.HasPrefix(variable, "OTEL_")
	})
	return cmd, nil
}

// A serverProcess is a tlcache child process that listens on loopback.
type serverProcess struct {
	command   []string
	directory string // holds the data directory and the log

	cmd    *exec.Cmd
	exited chan struct{} // closed once cmd.ProcessState is set; nil before the first start
	server *server       // nil unless connected
}

// start runs the server and connects to it. maxMemory is its --maxmemory, or "" for the default.
// The caller must call kill, even after an error.
func (p *serverProcess) start(ctx context.Context, maxMemory string) error {
	args := []string{"--listen", "127.0.0.1:0", "--dir", filepath.Join(p.directory, "data")}
	if maxMemory != "" {
		args = append(args, "--maxmemory", maxMemory)
	}
	cmd, err := newChildCommand(ctx, p.command, args...)
	if err != nil {
		return fmt.Errorf("start the server: %w", err)
	}
	logFile, err := os.Create(p.getLogPath())
	if err != nil {
		return err
	}
	defer logFile.Close()
	cmd.Stdout, cmd.Stderr = logFile, logFile
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start the server (see --tlcache): %w", err)
	}
	exited := make(chan struct{})
	p.cmd, p.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // cmd.ProcessState has the exit status
		close(exited)
	}()

	for timeout := time.After(serverTimeout); ; {
		logText, err := os.ReadFile(p.getLogPath())
		if err != nil {
			return err
		}
		if match := readyLogPattern.FindSubmatch(logText); match != nil {
			p.server, err = connectServer(ctx, string(match[1]), rawclient.DialOptions{})
			return err
		}
		select {
		case <-exited:
			return p.addExitStatus(errors.New("start the server"))
		case <-timeout:
			return fmt.Errorf("timed out after %v waiting for %s to start", serverTimeout, cmd.Path)
		case <-time.After(logPollInterval):
		}
	}
}

// restart shuts the server down gracefully and starts it on the same data. The shutdown writes a
// checkpoint, so no log replay makes data resident.
func (p *serverProcess) restart(ctx context.Context, maxMemory string) error {
	p.closeConnection()
	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return p.addExitStatus(err)
	}
	select {
	case <-p.exited:
	case <-time.After(serverTimeout):
		return fmt.Errorf("timed out after %v waiting for %s to stop", serverTimeout, p.cmd.Path)
	}
	if !p.cmd.ProcessState.Success() {
		return p.addExitStatus(errors.New("stop the server"))
	}
	return p.start(ctx, maxMemory)
}

// kill ends the server, if it is running, and waits for it to exit.
func (p *serverProcess) kill() {
	p.closeConnection()
	if p.exited != nil {
		_ = p.cmd.Process.Kill() // fails only if the process has exited
		<-p.exited
	}
}

func (p *serverProcess) closeConnection() {
	if p.server != nil {
		p.server.close()
		p.server = nil
	}
}

func (p *serverProcess) getLogPath() string { return filepath.Join(p.directory, "log") }

// addExitStatus adds the exit status and the end of the log to err, if the server has exited. It
// waits briefly, because a crash closes the sockets before the exit is reported.
func (p *serverProcess) addExitStatus(err error) error {
	const exitTimeout = 100 * time.Millisecond
	select {
	case <-p.exited:
	case <-time.After(exitTimeout):
		return err
	}
	logText, _ := os.ReadFile(p.getLogPath()) // the exit status is useful without the log
	tail := bytes.TrimSpace(logText[max(0, len(logText)-maxLogTailBytes):])
	return fmt.Errorf("%w: %s ended with %v:\n%s", err, p.cmd.Path, p.cmd.ProcessState, tail)
}

// readPeakMemoryFraction returns the peak RSS of a server on this machine divided by its
// --maxmemory. It returns 0 on systems other than Linux.
func (s *server) readPeakMemoryFraction() (float64, error) {
	if runtime.GOOS != "linux" {
		return 0, nil
	}
	pid, err := s.fetchCounter("process_id")
	if err != nil {
		return 0, err
	}
	budgetBytes, err := s.fetchCounter("maxmemory")
	if err != nil {
		return 0, err
	}
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return 0, err
	}
	status, err := proc.NewStatus()
	return float64(status.VmHWM) / float64(budgetBytes), err
}
