package importer

import (
	"cmp"
	"fmt"
	"io"
	"iter"
	"slices"
	"sync"

	"tlcache/internal/ctl/edgelist"
	"tlcache/internal/ctl/input"
	"tlcache/internal/ctl/rawclient"
)

// homePrefix and a user's id make the key of that user's home timeline.
const homePrefix = "home:"

// sortedRows is the batch size. Each batch is sorted so that a follower's rows share a command
// even in a shuffled file.
const sortedRows = 1 << 19

// ImportFollows makes each follower's home timeline follow the row's followee. It uses several
// connections so that the server has work while one waits for an fsync.
func ImportFollows(conns []*rawclient.Conn, rows *edgelist.Reader, observer Observer) (Counts, error) {
	l := loader{observer: observer}
	workers := make([]worker, len(conns))
	for i, conn := range conns {
		workers[i].loader = loader{conn: conn, observer: &workers[i]}
	}
	counts, err := runPipeline(&l, source[edgelist.Edge]{rows.Read, getEdgeBytes, sortedRows, sortByFollower}, func(edges []edgelist.Edge) error {
		var loading sync.WaitGroup
		errs := make([]error, len(workers))
		for i := range workers {
			var chunk []edgelist.Edge
			chunk, edges = cutAfterFollower(edges, len(edges)/(len(workers)-i))
			loading.Go(func() { errs[i] = workers[i].loadEdges(chunk) })
		}
		loading.Wait()
		l.mergeResults(workers)
		if err := cmp.Or(errs...); err != nil {
			return fmt.Errorf("%w; rows do not load in the file's order, so run the whole import again", err)
		}
		return nil
	})
	counts.Inactive = rows.InactiveCount()
	return counts, err
}

func sortByFollower(edges []edgelist.Edge) {
	slices.SortFunc(edges, func(a, b edgelist.Edge) int {
		if a.Follower != b.Follower {
			return cmp.Compare(a.Follower, b.Follower)
		}
		return a.Line - b.Line
	})
}

// cutAfterFollower splits off at least n edges. It keeps each follower's edges together,
// because their order decides which exceed the follow limit.
func cutAfterFollower(edges []edgelist.Edge, n int) (first, rest []edgelist.Edge) {
	for 0 < n && n < len(edges) && edges[n].Follower == edges[n-1].Follower {
		n++
	}
	return edges[:n], edges[n:]
}

// A worker loads part of a batch, and buffers its bad rows until all workers finish.
type worker struct {
	loader
	bad []*input.RowError
}

func (w *worker) BadRow(bad *input.RowError) { w.bad = append(w.bad, bad) }
func (*worker) Progress(Counts)              {}

func (l *loader) mergeResults(workers []worker) {
	var bad []*input.RowError
	for i := range workers {
		done := &workers[i]
		l.counts.Loaded += done.counts.Loaded
		l.counts.New += done.counts.New
		l.counts.Deleted += done.counts.Deleted
		bad, done.bad, done.counts = append(bad, done.bad...), nil, Counts{}
	}
	slices.SortFunc(bad, func(a, b *input.RowError) int { return a.Line - b.Line })
	for _, row := range bad {
		l.rejectRow(row)
	}
}

// PreviewFollows writes the command for each row to w, without a server.
func PreviewFollows(w io.Writer, rows *edgelist.Reader, observer Observer) (Counts, error) {
	l := loader{observer: observer}
	var text []byte
	counts, err := runPipeline(&l, source[edgelist.Edge]{read: rows.Read, getSize: getEdgeBytes, batchRows: batchRows}, func(edges []edgelist.Edge) error {
		text = text[:0]
		for _, edge := range edges {
			text = fmt.Appendf(text, "TL.FOLLOW %s%d ", homePrefix, edge.Follower)
			if edge.Group != "" {
				text = fmt.Appendf(text, "%q\n", edge.Group)
			} else {
				text = fmt.Appendln(text, edge.Author)
			}
		}
		l.counts.Loaded += len(edges)
		_, err := w.Write(text)
		return err
	})
	counts.Inactive = rows.InactiveCount()
	return counts, err
}

func getEdgeBytes(e *edgelist.Edge) int { return len(e.Group) }

// commandRows bounds the rows that share one command.
const commandRows = 1000

// loadEdges sends a follower's consecutive rows in one command. A rejected command changes
// nothing, so its rows are sent again one at a time to identify the bad ones.
func (l *loader) loadEdges(edges []edgelist.Edge) error {
	rejected, err := l.sendFollows(edges, commandRows)
	if err == nil && len(rejected) > 0 {
		_, err = l.sendFollows(rejected, 1)
	}
	return err
}

// sendFollows pipelines the edges, at most limit per command, and returns the edges of the
// rejected multi-edge commands.
func (l *loader) sendFollows(edges []edgelist.Edge, limit int) (rejected []edgelist.Edge, err error) {
	for run := range groupByFollower(edges, limit) {
		l.commands.StartCommand("TL.FOLLOW").AddKey(homePrefix, run[0].Follower)
		for _, edge := range run {
			if edge.Group != "" {
				l.commands.AddString(edge.Group)
			} else {
				l.commands.AddUint(edge.Author)
			}
		}
		l.commands.EndCommand()
	}
	sent := l.flush()
	for run := range groupByFollower(edges, limit) {
		added, err := l.conn.ReadInt()
		switch code := getRowErrorCode(err); {
		case err == nil:
			l.counts.Loaded += len(run)
			l.counts.New += added
		case code != "" && len(run) > 1:
			rejected = append(rejected, run...)
		case code == "DELETED": // the follower or the followee
			l.counts.Deleted++
		default:
			if err := l.handleErrorReply(run[0].Line, err); err != nil {
				return nil, err
			}
		}
	}
	return rejected, <-sent
}

// groupByFollower yields runs of at most limit consecutive edges with the same follower.
func groupByFollower(edges []edgelist.Edge, limit int) iter.Seq[[]edgelist.Edge] {
	return func(yield func([]edgelist.Edge) bool) {
		for rest := edges; len(rest) > 0; {
			n := 1
			for n < min(limit, len(rest)) && rest[n].Follower == rest[0].Follower {
				n++
			}
			if !yield(rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}
