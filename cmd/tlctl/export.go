package main

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"strings"

	"tlcache/internal/ctl/jsonl"
	"tlcache/internal/state"
	"tlcache/internal/state/record"
	"tlcache/internal/state/snapshot"
)

type exportCommand struct {
	To destination `embed:""`
}

type exportSummary struct {
	Position int `json:"position"`
	Rows     int `json:"rows"`
}

func (*exportCommand) Help() string {
	return formatHelp("Writes a line for each tweet, tombstone or hidden flag, like, follow, mute, pushed entry, hash field and filter, "+
		"while the server keeps serving requests. A file whose name ends in .gz is compressed. Load it with tlctl import.",
		"tlctl export all.jsonl.gz",
		"tlctl export - | tlctl --addr 127.0.0.1:6381 import -")
}

func (c *exportCommand) Run(ctx context.Context, env environment) error {
	var summary exportSummary
	progress := env.startProgress()
	export := func(file io.Writer) error {
		return readSnapshot(ctx, env, "RECORDS", func(stream io.Reader, position int) error {
			summary.Position = position
			return summary.writeRecords(jsonl.NewWriter(file), stream, progress)
		})
	}
	if strings.HasSuffix(c.To.File, ".gz") {
		export = withGzip(export)
	}
	out, err := c.To.write(env, export)
	if err != nil {
		return err
	}
	return out.printResult(summary, fmt.Sprintf("exported %s rows in %s (log position %d)", formatCount(summary.Rows), progress.elapsed(), summary.Position))
}

func (s *exportSummary) writeRecords(w *jsonl.Writer, stream io.Reader, progress *progressReporter) error {
	err := snapshot.ReadRecords(stream, func(r *record.Record) error {
		if r.Op != state.OpSetCap { // SetCap becomes the header line
			s.Rows++
		}
		if s.Rows%4096 == 0 {
			progress.reportAmount(formatCount(s.Rows) + " rows")
		}
		return w.Write(r)
	})
	if err != nil {
		return err
	}
	return w.Close()
}

func withGzip(fill func(io.Writer) error) func(io.Writer) error {
	return func(file io.Writer) error {
		w, _ := gzip.NewWriterLevel(file, gzip.BestSpeed) // fails only for an unknown level
		if err := fill(w); err != nil {
			return err
		}
		return w.Close()
	}
}
