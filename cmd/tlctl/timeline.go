package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tlcache/internal/ctl/terminal"
)

type timelineCommand struct {
	Key string `arg:"" help:"The timeline, such as home:7."`

	Source       bool    `help:"Treat the key as an author id or a group, and list that source's tweets."`
	Count        int     `default:"20" help:"Page size, up to 1000."`
	MaxID        *id     `name:"max-id" placeholder:"ID" help:"Show entries older than this id (the next page)."`
	SinceID      *id     `name:"since-id" xor:"newer" placeholder:"ID" help:"Show the newest entries that are newer than this id."`
	MinID        *id     `name:"min-id" xor:"newer" placeholder:"ID" help:"Show the oldest entries that are newer than this id."`
	WithFlags    *uint32 `placeholder:"MASK" help:"Show only entries with all of these flag bits."`
	WithoutFlags *uint32 `placeholder:"MASK" help:"Show only entries with none of these flag bits."`
	NoRetweets   bool    `help:"Exclude retweets."`
	Mutes        *string `placeholder:"KEY" help:"Also apply the mutes of timeline KEY."`
	Collapse     *uint16 `placeholder:"N" help:"Drop a retweet that repeats one of the N entries before it."`
	Viewer       *id     `placeholder:"USER" help:"Mark the tweets that this user likes with *."`
}

func (*timelineCommand) Help() string {
	return formatHelp("On a terminal, long texts are truncated to its width; tlctl tweet and --json show the full text.",
		"tlctl timeline home:7 --viewer 7",
		"tlctl timeline home:7 --count 50 --max-id 1745000000000000000",
		"tlctl timeline --source tag:cats --json")
}

func (c *timelineCommand) Validate() error {
	if c.Count < 1 || c.Count > 1000 {
		return errors.New("--count must be from 1 to 1000")
	}
	return nil
}

// An entry is one row of a page. For a retweet, the last four fields describe the original
// tweet.
type entry struct {
	ID             string  `json:"id"`
	Author         string  `json:"author"`
	Flags          int64   `json:"flags"`
	RetweetOf      *string `json:"retweet_of"`
	OriginalAuthor *string `json:"original_author"`
	ReplyTo        *string `json:"reply_to"`
	Text           *string `json:"text"`
	Likes          int64   `json:"likes"`
	Liked          bool    `json:"liked"`
}

func (c *timelineCommand) buildRequest() []any {
	request := []any{"TL.RANGE", c.Key, "COUNT", c.Count, "WITHTWEETS"}
	if c.Source {
		request[0] = "TWEET.LIST"
	}
	if c.NoRetweets {
		request = append(request, "NORETWEETS")
	}
	return slices.Concat(request,
		formatOption("MAXID", c.MaxID), formatOption("SINCEID", c.SinceID), formatOption("MINID", c.MinID),
		formatOption("WITHFLAGS", c.WithFlags), formatOption("WITHOUTFLAGS", c.WithoutFlags),
		formatOption("MUTES", c.Mutes), formatOption("COLLAPSE", c.Collapse), formatOption("VIEWER", c.Viewer))
}

func formatOption[T any](name string, value *T) []any {
	if value == nil {
		return nil
	}
	return []any{name, fmt.Sprint(*value)}
}

func (c *timelineCommand) Run(ctx context.Context, env environment) error {
	return env.withClient(ctx, func(server client) error { return c.printPage(ctx, env, server) })
}

func (c *timelineCommand) printPage(ctx context.Context, env environment, server client) error {
	rows, err := server.Do(ctx, c.buildRequest()...).Slice()
	if err != nil {
		return err
	}
	entries, table := []entry{}, terminal.Table{RightAligned: []int{0, 1, 2, 3}}
	table.AddRow("ID", "AUTHOR", "FLAGS", "LIKES", "TEXT")
	for _, row := range rows {
		var f [9]any
		copy(f[:], toList(row))
		e := entry{toString(f[0]), toString(f[1]), toInt(f[2]), toOptionalString(f[3]), toOptionalString(f[4]), toOptionalString(f[5]), toOptionalString(f[6]), toInt(f[7]), toInt(f[8]) == 1}
		likes := formatCount(e.Likes)
		if e.Liked {
			likes = "* " + likes
		}
		entries = append(entries, e)
		table.AddRow(e.ID, e.Author, e.Flags, likes, e.formatSummary())
	}
	if len(entries) == 0 {
		return env.printResult(entries, "no entries")
	}
	width, _ := env.getTerminalSize()
	if err := env.printResult(entries, table.FormatLines(width)...); err != nil || env.json || len(entries) < c.Count {
		return err
	}
	if c.MinID != nil {
		env.printStderr("next page: --min-id %s", entries[0].ID)
	} else {
		env.printStderr("next page: --max-id %s", entries[len(entries)-1].ID)
	}
	return nil
}

func (e entry) formatSummary() string {
	var parts []string
	if e.RetweetOf != nil {
		parts = append(parts, fmt.Sprintf("[retweet of %s by %s]", *e.RetweetOf, *cmp.Or(e.OriginalAuthor, new("?"))))
	}
	if e.ReplyTo != nil {
		parts = append(parts, "[reply to "+*e.ReplyTo+"]")
	}
	return strings.Join(append(parts, *cmp.Or(e.Text, new("[no text here]"))), " ")
}
