// Tlctl monitors, loads, backs up and benchmarks a tlcache server.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"tlcache/internal/util/version"
)

// Exit statuses.
const (
	exitOK          = 0
	exitFailed      = 1
	exitUsage       = 2
	exitBadRows     = 3 // an import reported invalid rows and loaded the others
	exitCheckFailed = 4
	exitInterrupted = 130
)

const description = `Monitor, load, back up and benchmark a tlcache server.

Exit status: 0 success; 1 failure; 2 usage error; 3 some rows were invalid and the others were loaded; ` +
	`4 a check failed (corruption, unknown tweet, fan-out timeout, unhealthy server); 130 interrupted.`

type cli struct {
	Server  serverFlags      `embed:""`
	JSON    bool             `help:"Print results as JSON, one value per line."`
	Version kong.VersionFlag `help:"Print the version."`

	Status   statusCommand   `cmd:"" group:"Monitoring" help:"Show the server's state and any problems."`
	Top      topCommand      `cmd:"" group:"Monitoring" help:"Show live rates, latency, lag and hot keys."`
	Timeline timelineCommand `cmd:"" group:"Monitoring" help:"Show a page of a timeline."`
	Tweet    tweetCommand    `cmd:"" group:"Monitoring" help:"Show tweets."`
	Fanout   fanoutCommand   `cmd:"" group:"Monitoring" help:"Show and control fan-out."`
	Cluster  clusterCommand  `cmd:"" group:"Monitoring" help:"Show a cluster's nodes, slots, writer and lag."`

	Backup  backupCommand  `cmd:"" group:"Backup" help:"Write a point-in-time backup of a running server."`
	Restore restoreCommand `cmd:"" group:"Backup" help:"Create a data directory from a backup."`
	Verify  verifyCommand  `cmd:"" group:"Backup" help:"Verify a backup, or the data directory of a stopped server."`

	Export exportCommand `cmd:"" group:"Import and export" help:"Write a snapshot of the data as JSON Lines."`
	Import importCommand `cmd:"" group:"Import and export" help:"Load a file into the server."`

	Bench benchCommand `cmd:"" group:"Benchmarking" help:"Benchmark the server, optionally against Redis."`
}

// A checkError means that a command ran successfully and its check failed. It causes
// exitCheckFailed.
type checkError struct{ error }

func main() {
	env := environment{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	os.Exit(run(context.Background(), os.Args[1:], env))
}

func run(ctx context.Context, args []string, env environment) int {
	var flags cli
	parser := kong.Must(&flags,
		kong.Name("tlctl"),
		kong.Description(description),
		kong.Vars{"version": version.String()},
		kong.Writers(env.stdout, env.stderr),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.BindTo(ctx, (*context.Context)(nil)),
	)
	command, err := parser.Parse(args)
	if err != nil {
		env.printStderr("tlctl: %v", err)
		fmt.Fprintln(env.stderr, `Run "tlctl --help" for usage.`)
		return exitUsage
	}

	env.serverFlags, env.json = flags.Server, flags.JSON
	switch err = command.Run(env); {
	case err == nil:
		return exitOK
	case errors.Is(err, context.Canceled):
		env.printStderr("tlctl: interrupted")
		return exitInterrupted
	case errors.Is(err, errBadRows):
		return exitBadRows
	}
	env.printStderr("tlctl: %v", err)
	if errors.As(err, new(checkError)) {
		return exitCheckFailed
	}
	return exitFailed
}

// cancelOnSignal returns a context that the first termination signal cancels, so that the
// command can clean up. A second signal terminates the process.
func cancelOnSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
