package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/term"

	"tlcache/internal/ctl/terminal"
)

const progressInterval = 2 * time.Second

// jsonOptions defines the --json output. Tweets and keys may contain invalid UTF-8, which is
// replaced with U+FFFD.
var jsonOptions = json.JoinOptions(
	jsontext.AllowInvalidUTF8(true), jsontext.EscapeForHTML(true),
	json.Deterministic(true), json.FormatNilSliceAsNull(true), json.FormatNilMapAsNull(true))

// environment holds the global flags and standard streams of a subcommand. Its methods escape
// all output.
type environment struct {
	serverFlags
	json           bool
	stdin          io.Reader
	stdout, stderr io.Writer
}

// printStderr writes a line to standard error.
func (e environment) printStderr(format string, args ...any) {
	fmt.Fprintln(e.stderr, terminal.Escape(fmt.Sprintf(format, args...)))
}

// printResult prints value as JSON if --json is set, and lines otherwise.
func (e environment) printResult(value any, lines ...string) error {
	var out bytes.Buffer
	if e.json {
		encoded, err := json.Marshal(value, jsonOptions)
		if err != nil {
			return err
		}
		fmt.Fprintf(&out, "%s\n", terminal.EscapeJSON(encoded))
	} else {
		for _, line := range lines {
			fmt.Fprintln(&out, terminal.Escape(line))
		}
	}
	_, err := out.WriteTo(e.stdout)
	return err
}

// getTerminalSize returns the size of standard output, or zeros if it is not a terminal.
func (e environment) getTerminalSize() (width, height int) {
	if fd, ok := getTerminalFD(e.stdout); ok {
		if width, height, _ = term.GetSize(fd); width == 0 { // for example, on a serial line
			return 80, 24
		}
	}
	return width, height
}

func getTerminalFD(stream any) (fd int, ok bool) {
	file, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

// A progressReporter prints at most one line per progressInterval. It uses no cursor movement, so that
// the output also suits a log file.
type progressReporter struct {
	env               environment
	start, lastReport time.Time
}

func (e environment) startProgress() *progressReporter {
	return &progressReporter{e, time.Now(), time.Now()}
}

func (p *progressReporter) reportAmount(amount string) {
	if time.Since(p.lastReport) >= progressInterval {
		p.lastReport = time.Now()
		p.env.printStderr("%s so far", amount)
	}
}

func (p *progressReporter) elapsed() time.Duration {
	return time.Since(p.start).Round(time.Millisecond)
}

// A byteCounter reports the number of bytes written to it as progress.
type byteCounter struct {
	*progressReporter
	bytes int64
}

func (c *byteCounter) Write(p []byte) (int, error) {
	c.bytes += int64(len(p))
	c.reportAmount(formatBytes(c.bytes))
	return len(p), nil
}

func formatCount[N int | int64](n N) string { return humanize.Comma(int64(n)) }

func formatBytes(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// formatHelp returns a command's help text: description, followed by the example commands.
func formatHelp(description string, commands ...string) string {
	return description + "\n\nExamples:\n\n  " + strings.Join(commands, "\n  ")
}
