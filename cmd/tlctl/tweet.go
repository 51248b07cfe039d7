package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"tlcache/internal/ctl/input"
	"tlcache/internal/ctl/terminal"
)

// An id is a tweet or user id on the command line. It is always decimal, even with leading
// zeros.
type id uint64

func (i *id) UnmarshalText(text []byte) error {
	n, err := input.ParseID(text)
	if err != nil {
		return fmt.Errorf("%s %w", input.Quote(text), err)
	}
	*i = id(n)
	return nil
}

type tweetCommand struct {
	IDs    []id `arg:"" name:"id" help:"The tweets' ids."`
	Viewer *id  `placeholder:"USER" help:"Show whether this user has liked or retweeted each tweet."`
}

func (*tweetCommand) Help() string {
	return formatHelp("Shows hidden tweets too. Exits with status 4 if one is unknown or deleted.",
		"tlctl tweet 1745000000000000000 --viewer 7")
}

type tweet struct {
	ID            string   `json:"id"`
	Author        string   `json:"author"`
	Text          string   `json:"text"`
	Flags         int64    `json:"flags"`
	Sources       []string `json:"sources"`
	CreatedMillis int64    `json:"created_ms"`
	RetweetOf     *string  `json:"retweet_of"`
	ReplyTo       *string  `json:"reply_to"`
	Hidden        bool     `json:"hidden"`
	Likes         int64    `json:"likes"`
	Retweets      int64    `json:"retweets"`
	Liked         bool     `json:"liked"`
	ViewerRetweet *string  `json:"viewer_retweet"`
}

func parseTweet(f replyFields) tweet {
	return tweet{
		f.getString("id"), f.getString("author"), f.getString("text"), f.getInt("flags"), f.getStrings("sources"), f.getInt("created"),
		toOptionalString(f["retweet_of"]), toOptionalString(f["reply_to"]), f.getInt("hidden") == 1,
		f.getInt("likes"), f.getInt("retweets"), f.getInt("liked") == 1, toOptionalString(f["viewer_retweet"]),
	}
}

func (c *tweetCommand) Run(ctx context.Context, env environment) error {
	request := []any{"TWEET.MGET"}
	for _, id := range c.IDs {
		request = append(request, uint64(id))
	}
	return env.withClient(ctx, func(server client) error {
		replies, err := server.Do(ctx, append(request, formatOption("VIEWER", c.Viewer)...)...).Slice()
		if err != nil {
			return err
		}
		var missing, separator []string
		for i, reply := range replies {
			if reply == nil {
				missing = append(missing, fmt.Sprint(c.IDs[i]))
				continue
			}
			t := parseTweet(parseFields(reply))
			err = cmp.Or(err, env.printResult(t, append(separator, t.formatLines(c.Viewer != nil)...)...))
			separator = []string{""}
		}
		if err == nil && missing != nil {
			return checkError{fmt.Errorf("unknown or deleted: %s", strings.Join(missing, ", "))}
		}
		return err
	})
}

func (t tweet) formatLines(withViewer bool) []string {
	var table terminal.Table
	addIfPresent := func(name string, id *string) {
		if id != nil {
			table.AddRow(name, *id)
		}
	}
	table.AddRow("id", t.ID)
	table.AddRow("author", t.Author)
	table.AddRow("created", formatTime(time.UnixMilli(t.CreatedMillis)))
	table.AddRow("sources", strings.Join(t.Sources, ", "))
	addIfPresent("retweet of", t.RetweetOf)
	addIfPresent("reply to", t.ReplyTo)
	table.AddRow("flags", t.Flags)
	table.AddRow("hidden", t.Hidden)
	table.AddRow("likes", formatCount(t.Likes))
	table.AddRow("retweets", formatCount(t.Retweets))
	if withViewer {
		table.AddRow("viewer likes it", t.Liked)
		addIfPresent("viewer's retweet", t.ViewerRetweet)
	}
	name := "text"
	for line := range strings.Lines(t.Text) {
		table.AddRow(name, strings.TrimSuffix(line, "\n"))
		name = ""
	}
	return table.FormatLines(0)
}
