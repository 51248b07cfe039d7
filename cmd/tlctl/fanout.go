package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"tlcache/internal/ctl/terminal"
)

type fanoutCommand struct {
	Status fanoutStatusCommand `cmd:"" default:"1" help:"Show the fan-out state. This is the default subcommand."`
	Dead   fanoutDeadCommand   `cmd:"" help:"List the chunks that failed every attempt."`
	Retry  fanoutRetryCommand  `cmd:"" help:"Requeue the dead letters."`
	Pause  fanoutPauseCommand  `cmd:"" help:"Pause delivery until resume or a server restart."`
	Resume fanoutResumeCommand `cmd:"" help:"Resume delivery."`
	Wait   fanoutWaitCommand   `cmd:"" help:"Wait until every earlier post is delivered or dead-lettered."`
}

func (*fanoutCommand) Help() string {
	return formatHelp("The fan-out state affects only read latency. Reads always return complete pages.",
		"tlctl fanout", "tlctl fanout dead", "tlctl fanout retry && tlctl fanout wait")
}

type fanoutState struct {
	Paused     bool  `json:"paused"`
	Connected  bool  `json:"connected"`
	Pending    int64 `json:"pending"`
	LagMillis  int64 `json:"lag_ms"`
	Dead       int64 `json:"dead"`
	Retries    int64 `json:"retries"`
	Chunks     int64 `json:"chunks"`
	Deliveries int64 `json:"deliveries"`
}

func parseFanoutState(info replyFields) fanoutState {
	return fanoutState{
		Paused: info.getInt("fanout_paused") == 1, Connected: info.getInt("fanout_connected") == 1,
		Pending: info.getInt("fanout_pending"), LagMillis: info.getInt("fanout_lag_ms"),
		Dead: info.getInt("fanout_dead"), Retries: info.getInt("fanout_retries"),
		Chunks: info.getInt("fanout_chunks"), Deliveries: info.getInt("fanout_deliveries"),
	}
}

func (s fanoutState) formatLag() string {
	return (time.Duration(s.LagMillis) * time.Millisecond).String()
}

func (s fanoutState) String() string {
	state := "running"
	if s.Paused {
		state = "paused"
	} else if !s.Connected {
		state = "waiting for NATS"
	}
	return fmt.Sprintf("%s; %s pending, lag %s, %s dead", state, formatCount(s.Pending), s.formatLag(), formatCount(s.Dead))
}

// runFanoutCommand sends command, if it is not nil, and prints the resulting fan-out state.
// extraTimeout is added to the command's reply timeout.
func runFanoutCommand(ctx context.Context, env environment, extraTimeout time.Duration, command ...any) error {
	return env.withClient(ctx, func(server client) error {
		if command != nil {
			if err := server.WithTimeout(extraTimeout+replyTimeout).Do(ctx, command...).Err(); err != nil {
				return err
			}
		}
		s, err := server.fetchStatus(ctx)
		if err != nil {
			return err
		}
		f := s.Fanout
		return env.printResult(f, f.String(), fmt.Sprintf("since server start: %s chunks, %s deliveries, %s retries", formatCount(f.Chunks), formatCount(f.Deliveries), formatCount(f.Retries)))
	})
}

type fanoutStatusCommand struct{}

func (*fanoutStatusCommand) Help() string {
	return formatHelp("Lag is the age of the oldest post that is not delivered yet.", "tlctl fanout --json")
}

func (*fanoutStatusCommand) Run(ctx context.Context, env environment) error {
	return runFanoutCommand(ctx, env, 0)
}

type fanoutPauseCommand struct{}

func (*fanoutPauseCommand) Help() string {
	return formatHelp("While fan-out is paused, reads pull undelivered posts and are slower.", "tlctl fanout pause")
}

func (*fanoutPauseCommand) Run(ctx context.Context, env environment) error {
	return runFanoutCommand(ctx, env, 0, "FANOUT.PAUSE")
}

type fanoutResumeCommand struct{}

func (*fanoutResumeCommand) Help() string {
	return formatHelp("Delivers the chunks that were queued while fan-out was paused.", "tlctl fanout resume")
}

func (*fanoutResumeCommand) Run(ctx context.Context, env environment) error {
	return runFanoutCommand(ctx, env, 0, "FANOUT.RESUME")
}

type fanoutWaitCommand struct {
	Timeout time.Duration `default:"1m" help:"Maximum time to wait."`
}

func (*fanoutWaitCommand) Help() string {
	return formatHelp("Exits with status 4 if the timeout expires.", "tlctl fanout wait --timeout 10s")
}

func (c *fanoutWaitCommand) Validate() error {
	if c.Timeout < time.Millisecond {
		return errors.New("--timeout must be at least 1ms")
	}
	return nil
}

func (c *fanoutWaitCommand) Run(ctx context.Context, env environment) error {
	err := runFanoutCommand(ctx, env, c.Timeout, "FANOUT.WAIT", c.Timeout.Milliseconds())
	if redis.HasErrorPrefix(err, "TIMEOUT") {
		return checkError{fmt.Errorf("fan-out has not finished after %s: see tlctl fanout", c.Timeout)}
	}
	return err
}

type fanoutRetryCommand struct{}

func (*fanoutRetryCommand) Help() string {
	return formatHelp("A chunk that fails again returns to the dead letters.", "tlctl fanout retry")
}

func (*fanoutRetryCommand) Run(ctx context.Context, env environment) error {
	return env.withClient(ctx, func(server client) error {
		n, err := server.Do(ctx, "FANOUT.RETRY").Int64()
		if err != nil {
			return err
		}
		return env.printResult(map[string]int64{"requeued": n}, "chunks requeued: "+formatCount(n))
	})
}

type fanoutDeadCommand struct {
	Count uint `default:"100" help:"Maximum number of dead letters to list, oldest first."`
}

func (*fanoutDeadCommand) Help() string {
	return formatHelp("Tweets in dead letters still appear in pages, because reads pull them.", "tlctl fanout dead --count 10")
}

type deadLetter struct {
	Chunk    string    `json:"chunk"`
	At       time.Time `json:"at"`
	Attempts int64     `json:"attempts"`
	Tweets   []string  `json:"tweets"`
	Error    string    `json:"error"`
}

func (c *fanoutDeadCommand) Run(ctx context.Context, env environment) error {
	return env.withClient(ctx, func(server client) error {
		replies, err := server.Do(ctx, "FANOUT.DEAD", "COUNT", c.Count).Slice()
		if err != nil {
			return err
		}
		letters, table := []deadLetter{}, terminal.Table{RightAligned: []int{0, 2}}
		table.AddRow("CHUNK", "AT", "ATTEMPTS", "TWEETS", "ERROR")
		for _, reply := range replies {
			f := parseFields(reply)
			l := deadLetter{f.getString("chunk"), time.UnixMilli(f.getInt("at")).UTC(), f.getInt("attempts"), f.getStrings("tweets"), f.getString("error")}
			letters = append(letters, l)
			table.AddRow(l.Chunk, formatTime(l.At), l.Attempts, abbreviateIDs(l.Tweets), l.Error)
		}
		if len(letters) == 0 {
			return env.printResult(letters, "no dead letters")
		}
		return env.printResult(letters, table.FormatLines(0)...)
	})
}

func abbreviateIDs(ids []string) string {
	if len(ids) > 2 {
		return fmt.Sprintf("%s and %d more", ids[0], len(ids)-1)
	}
	return strings.Join(ids, ", ")
}
