package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tlcache/durable/backup"
	"tlcache/internal/ctl/offline"
)

// A backupSummary describes a backup that has been read to its end.
type backupSummary struct {
	Taken    time.Time `json:"taken"`
	Position uint64    `json:"position"`
	Rows     int64     `json:"rows"`
	Bytes    int64     `json:"bytes"`
}

// readBackup passes a reader of the backup in stream to consume, and reports progress.
func readBackup(env environment, stream io.Reader, consume func(*backup.Reader) error) (backupSummary, error) {
	r, err := backup.NewReader(io.TeeReader(stream, &byteCounter{progressReporter: env.startProgress()}))
	if err != nil {
		return backupSummary{}, err
	}
	err = consume(r)
	return backupSummary{r.CreatedAt.UTC(), r.Position, r.RowCount, r.Bytes}, err
}

func (s backupSummary) String() string {
	return fmt.Sprintf("%s rows in %s, as of %s (log position %d)", formatCount(s.Rows), formatBytes(s.Bytes), formatTime(s.Taken), s.Position)
}

// readSnapshot opens a snapshot on the server and passes its stream to consume. A termination
// signal cancels the read.
func readSnapshot(ctx context.Context, env environment, format string, consume func(stream io.Reader, position int) error) error {
	ctx, stop := cancelOnSignal(ctx)
	defer stop()
	conn, err := env.dial(ctx)
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	stream, position, err := conn.OpenSnapshot(format)
	if err == nil {
		err = consume(stream, position)
	}
	return cmp.Or(ctx.Err(), err)
}

type backupCommand struct {
	To destination `embed:""`
}

func (*backupCommand) Help() string {
	return formatHelp("The backup contains every write acknowledged before it started, and the server keeps serving requests. "+
		"It is verified while it is received, and the file is created only when the backup is complete.",
		"tlctl backup monday.tlbackup",
		"tlctl backup - | ssh vault 'cat > monday.tlbackup'")
}

func (c *backupCommand) Run(ctx context.Context, env environment) error {
	if _, isTerminal := getTerminalFD(env.stdout); isTerminal && c.To.File == standardStream {
		return errors.New("a backup is binary and standard output is a terminal: specify a file, or redirect standard output")
	}
	var summary backupSummary
	out, err := c.To.write(env, func(file io.Writer) error {
		return readSnapshot(ctx, env, "BACKUP", func(stream io.Reader, _ int) (err error) {
			summary, err = readBackup(env, io.TeeReader(stream, file), (*backup.Reader).Verify)
			return err
		})
	})
	if err != nil {
		return err
	}
	return out.printResult(summary, "backed up "+summary.String())
}

type restoreCommand struct {
	File string `arg:"" help:"The backup, or - for standard input."`
	Dir  string `required:"" placeholder:"DIR" help:"The data directory to create. It must not exist, or must be empty."`
}

func (*restoreCommand) Help() string {
	return formatHelp("Does not need a server. A server cannot open the directory until the restore has completed. "+
		"The source's timeline cap, id scheme and retention are restored too, and a server started without those flags keeps them.",
		"tlctl restore monday.tlbackup --dir restored")
}

func (c *restoreCommand) Run(ctx context.Context, env environment) error {
	log := slog.New(slog.NewTextHandler(env.stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	return env.read("restore", c.File, func(file io.Reader) error {
		var summary restoreSummary
		var err error
		summary.backupSummary, err = readBackup(env, file, func(r *backup.Reader) (err error) {
			summary.TimelineCap, err = offline.Restore(ctx, vfs.Default, c.Dir, r, log)
			return err
		})
		if err != nil {
			return err
		}
		return env.printResult(summary, "restored "+summary.String(),
			fmt.Sprintf("its stored settings, including a timeline cap of %d, apply unless a flag overrides them; start the server with:", summary.TimelineCap),
			"  tlcache --dir "+quoteShellArgument(c.Dir))
	})
}

type restoreSummary struct {
	backupSummary
	TimelineCap int `json:"timeline_cap"`
}

func quoteShellArgument(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

type verifyCommand struct {
	Path string `arg:"" help:"A backup file, a data directory, or - for a backup on standard input."`
}

func (*verifyCommand) Help() string {
	return formatHelp("Verifies every checksum and, for a data directory, that the log has no gap after the last checkpoint. "+
		"Does not need a server and modifies nothing. Reports corruption with exit status 4.",
		"tlctl verify monday.tlbackup",
		"tlctl verify tlcache-data")
}

type verifyResult struct {
	Valid    bool   `json:"sound"`
	Problem  string `json:"problem,omitempty"`
	Position uint64 `json:"position"`
	Rows     int64  `json:"rows"`
	Records  int64  `json:"log_records"`
}

func (c *verifyCommand) Run(env environment) error {
	verify := c.verifyBackup
	if info, err := os.Stat(c.Path); err == nil && info.IsDir() {
		verify = c.verifyDirectory
	}
	result, contents, err := verify(env)
	switch {
	case err == nil:
		result.Valid = true
		return env.printResult(result, "valid: "+contents)
	case errors.Is(err, offline.ErrInvalid), errors.Is(err, backup.ErrDamaged), errors.Is(err, backup.ErrTruncated), errors.Is(err, backup.ErrNotBackup):
		result.Problem = err.Error()
		return cmp.Or[error](env.printResult(result), checkError{err})
	}
	return err
}

func (c *verifyCommand) verifyBackup(env environment) (verifyResult, string, error) {
	var summary backupSummary
	err := env.read("verify", c.Path, func(file io.Reader) (err error) {
		summary, err = readBackup(env, file, (*backup.Reader).Verify)
		return err
	})
	return verifyResult{Position: summary.Position, Rows: summary.Rows}, summary.String(), err
}

func (c *verifyCommand) verifyDirectory(env environment) (verifyResult, string, error) {
	progress := env.startProgress()
	found, err := offline.Verify(vfs.Default, c.Path, func(c offline.Contents) { progress.reportAmount(formatCount(c.Rows) + " rows") })
	if err != nil {
		err = fmt.Errorf("verify %s: %w", c.Path, err)
	}
	contents := fmt.Sprintf("%s rows, then %s records in the log, up to position %d", formatCount(found.Rows), formatCount(found.Records), found.Position)
	return verifyResult{Position: found.Position, Rows: found.Rows, Records: found.Records}, contents, err
}
