package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"tlcache/internal/ctl/edgelist"
	"tlcache/internal/ctl/importer"
	"tlcache/internal/ctl/input"
	"tlcache/internal/ctl/jsonl"
	"tlcache/internal/ctl/rawclient"
)

// errBadRows is returned by an import that has already reported its bad rows.
var errBadRows = errors.New("some rows were bad")

type importCommand struct {
	All     importAllCommand     `cmd:"" default:"withargs" help:"Load a file written by tlctl export. The subcommand name all is optional."`
	Tweets  importTweetsCommand  `cmd:"" help:"Load tweets from JSON Lines, a JSON array or an X account archive."`
	Follows importFollowsCommand `cmd:"" help:"Load follows from an edge list, CSV, TSV or a pg_dump script."`
}

func (*importCommand) Help() string {
	return formatHelp("Bad rows are reported and the others load. Imports are idempotent.",
		"tlctl import all.jsonl.gz",
		"tlctl import tweets tweets.jsonl",
		"tlctl import follows follows.csv")
}

type importAllCommand struct {
	File string `arg:"" help:"The file, or - for standard input. It may be gzipped."`
}

func (*importAllCommand) Help() string {
	return formatHelp("Adds the export's data to the server's. Bad rows are reported and the others load. The import is idempotent.",
		"tlctl import all.jsonl.gz")
}

func (c *importAllCommand) Run(ctx context.Context, env environment) error {
	return env.read("import", c.File, func(file io.Reader) error {
		rows, err := jsonl.NewExportReader(file)
		if err != nil {
			return err
		}
		return runImport(ctx, env, "rows", rows, importer.ImportExport)
	})
}

type importTweetsCommand struct {
	File string `arg:"" help:"The file, or - for standard input. It may be gzipped."`

	Author *string `placeholder:"ID" help:"The author of tweets that name none, as in an X account archive."`
}

func (c *importTweetsCommand) Validate() error {
	_, err := c.parseAuthor()
	return err
}

// parseAuthor returns the value of --author, or nil without that flag.
func (c *importTweetsCommand) parseAuthor() (author *uint64, err error) {
	if c.Author != nil {
		id, err := input.ParseID([]byte(*c.Author))
		if err != nil {
			return nil, fmt.Errorf("--author %q %w", *c.Author, err)
		}
		author = &id
	}
	return author, nil
}

func (*importTweetsCommand) Help() string {
	return formatHelp("Each row is a JSON object with an id, an author and a text, under the field names of Twitter, Mastodon or a database. "+
		"A tweet that is not known to be public is a bad row. Bad rows are reported and the others load. The import is idempotent.",
		"tlctl import tweets tweets.jsonl.gz",
		"tlctl import tweets --author 12 archive/data/tweets.js",
		`echo '{"id":"20","author":"12","text":"hello"}' | tlctl import tweets -`)
}

func (c *importTweetsCommand) Run(ctx context.Context, env environment) error {
	author, err := c.parseAuthor()
	if err != nil {
		return err
	}
	return env.read("import", c.File, func(file io.Reader) error {
		rows, err := jsonl.NewTweetReader(file, author)
		if err != nil {
			return err
		}
		if rows.IsArchive() && c.File != standardStream {
			if err := checkArchiveDirectory(env, c.File); err != nil {
				return err
			}
		}
		err = runImport(ctx, env, "tweets", rows, importer.ImportTweets)
		// After any other error, the importer may still be reading rows.
		if (err == nil || errors.Is(err, errBadRows)) && rows.TextRetweetCount() > 0 {
			env.printStderr(`retweets read as tweets with the text "RT @...", because the archive omits their originals: %s`, formatCount(rows.TextRetweetCount()))
		}
		return err
	})
}

// checkArchiveDirectory checks the other files of the X account archive that
// contains path. It rejects a protected account, and lists the other parts.
func checkArchiveDirectory(env environment, path string) error {
	directory := os.DirFS(filepath.Dir(path))
	history, err := directory.Open(jsonl.ProtectionHistoryFile)
	if err == nil {
		defer history.Close()
		if isProtected, err := jsonl.IsAccountProtected(history); err != nil {
			return fmt.Errorf("read %s: %w", jsonl.ProtectionHistoryFile, err)
		} else if isProtected {
			return fmt.Errorf("%s shows that the account is protected: to publish its tweets, move this file to another directory", jsonl.ProtectionHistoryFile)
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parts, err := fs.Glob(directory, "tweet*-part*.js")
	for _, part := range parts {
		if part != filepath.Base(path) && !strings.HasPrefix(part, "tweet-headers") {
			env.printStderr("the archive has another part, which needs its own import: %q", part)
		}
	}
	return err
}

type importFollowsCommand struct {
	File string `arg:"" help:"The file, or - for standard input. It may be gzipped."`

	Columns edgelist.Columns     `placeholder:"FOLLOWER,FOLLOWEE" help:"The two columns, by name or by number from 1, if the header does not identify them."`
	Where   []edgelist.Condition `placeholder:"COLUMN=VALUE" sep:"none" help:"Load only the rows in which COLUMN has one of these comma-separated values. Repeatable."`
	Table   string               `placeholder:"NAME" help:"The table to read from a pg_dump script, if it is not named follows."`
	DryRun  bool                 `help:"Check the file and print its commands, without a server."`
}

func (*importFollowsCommand) Help() string {
	return formatHelp(`Each row "A follows B" becomes TL.FOLLOW home:A B. A is an id; B is an id or a group such as tag:cats. `+
		"Bad rows are reported and the others load. The import is idempotent.",
		"tlctl import follows follows.csv.gz",
		"tlctl import follows --columns fan,star export.tsv",
		`printf '1 2\n1 tag:cats\n' | tlctl import follows --dry-run -`)
}

func (c *importFollowsCommand) Run(ctx context.Context, env environment) error {
	return env.read("import", c.File, func(file io.Reader) error {
		rows, err := edgelist.NewReader(file, edgelist.Options{Columns: c.Columns, Where: c.Where, Table: c.Table})
		if err != nil {
			return err
		}
		env.printStderr("%s", rows.Layout())
		if !c.DryRun {
			return loadFollows(ctx, env, rows)
		}
		commands := env.stdout
		if env.json {
			commands = io.Discard
		}
		counts, err := importer.PreviewFollows(commands, rows, importProgress{env.startProgress(), "follows"})
		env.printStderr("follows: %s read, none sent; bad rows: %s%s", formatCount(counts.Loaded), formatCount(counts.Bad), formatSkipped(counts))
		return cmp.Or(err, env.printResult(counts), checkBadRows(counts))
	})
}

func loadFollows(ctx context.Context, env environment, rows *edgelist.Reader) error {
	second, err := env.dial(ctx)
	if err != nil {
		return err
	}
	defer second.Close()
	return runImport(ctx, env, "follows", rows, func(first *rawclient.Conn, rows *edgelist.Reader, o importer.Observer) (importer.Counts, error) {
		return importer.ImportFollows([]*rawclient.Conn{first, second}, rows, o)
	})
}

// runImport runs an import and prints its counts, even if it stops early.
func runImport[R any](ctx context.Context, env environment, noun string, rows R,
	send func(*rawclient.Conn, R, importer.Observer) (importer.Counts, error),
) error {
	conn, err := env.dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	progress := env.startProgress()
	counts, err := send(conn, rows, importProgress{progress, noun})
	line := fmt.Sprintf("%s: %s loaded, %s new, in %s; bad rows: %s", noun, formatCount(counts.Loaded), formatCount(counts.New), progress.elapsed(), formatCount(counts.Bad))
	return cmp.Or(err, env.printResult(counts, line+formatSkipped(counts)), checkBadRows(counts))
}

func formatSkipped(counts importer.Counts) (suffix string) {
	if counts.Deleted > 0 {
		suffix += "; skipped as deleted: " + formatCount(counts.Deleted)
	}
	if counts.Inactive > 0 {
		suffix += "; skipped as inactive: " + formatCount(counts.Inactive)
	}
	return suffix
}

func checkBadRows(counts importer.Counts) error {
	if counts.Bad > 0 {
		return errBadRows
	}
	return nil
}

type importProgress struct {
	*progressReporter
	noun string
}

func (p importProgress) BadRow(bad *input.RowError) { p.env.printStderr("%v", bad) }
func (p importProgress) Progress(counts importer.Counts) {
	p.reportAmount(formatCount(counts.Loaded) + " " + p.noun)
}
