package feed

import (
	"errors"
	"slices"

	"tlcache/timelinecache"
)

// comparisonsPerWork is the number of neighbours that findDuplicate compares per unit of Reader.AddWork.
const comparisonsPerWork = 8

// collapseRetweets fills r.page with up to count entries of span. It omits a retweet if its
// original, or another retweet of it, is among the next distance older entries. Those neighbours
// may be outside span.
func (r *Reader) collapseRetweets(span timelinecache.Span, count, distance int) (err error) {
	r.page, r.nearby = r.page[:0], r.nearby[:0]
	hasOlderNeighbours := false // oldest first: the entries before span have been read
	if span.OldestFirst {
		r.seek(span)
	} else {
		r.seek(timelinecache.Span{Min: r.minRetainedID, Max: span.Max})
	}
	for i := 0; len(r.page) < count; i++ {
		if i > maxBatch+distance { // bounds r.nearby during a long run of omitted retweets
			r.nearby, i = slices.Delete(r.nearby, 0, i-distance), distance
		}
		if i == len(r.nearby) {
			r.nearby, err = r.fill(r.nearby, i+count-len(r.page))
			if rest := r.scan.remaining; errors.Is(err, errWindowNeedsRebuild) || err != nil && i == len(r.nearby) && span.Contains(rest.First()) {
				return r.addContinuation(err, span.From(rest.First()))
			}
		}
		if i == len(r.nearby) || !span.Contains(r.nearby[i].ID) {
			break
		}
		e := r.nearby[i]
		if e.RetweetOf == 0 {
			r.page = append(r.page, e)
			continue
		}
		// A continuation cannot start after e until e is decided, so the deadline does not apply to the
		// neighbours of a retweet that starts the span.
		r.ignoresDeadline, err = e.ID == span.First(), nil
		var neighbours []Entry
		if span.OldestFirst {
			if !hasOlderNeighbours && i < distance {
				hasOlderNeighbours = true
				i, err = r.prependOlderNeighbours(span, i, distance-i)
			}
			neighbours = r.nearby[max(i-distance, 0):i]
		} else {
			r.nearby, err = r.fill(r.nearby, i+1+distance)
			neighbours = r.nearby[i+1 : min(i+1+distance, len(r.nearby))]
		}
		if r.ignoresDeadline = false; err != nil {
			return r.addContinuation(err, span.From(e.ID))
		}
		if cause, redundant := findDuplicate(&e, neighbours); redundant {
			r.oldestID = min(r.oldestID, cause)
		} else {
			r.page = append(r.page, e)
		}
		r.AddWork(len(neighbours) / comparisonsPerWork)
	}
	return nil
}

// prependOlderNeighbours inserts the count entries that precede span, which is oldest first, at the
// start of r.nearby. It returns the new index of r.nearby[index].
func (r *Reader) prependOlderNeighbours(span timelinecache.Span, index, count int) (_ int, err error) {
	rest, known := r.scan.remaining, len(r.nearby)
	r.seek(timelinecache.Span{Min: r.minRetainedID, Max: span.Max}.Below(span.Min))
	r.nearby, err = r.fill(r.nearby, known+count)
	slices.Reverse(r.nearby[:known])
	slices.Reverse(r.nearby)
	r.seek(rest)
	return index + len(r.nearby) - known, err
}

// findDuplicate returns the id of a neighbour that is the original of the retweet e, or another retweet of it.
func findDuplicate(e *Entry, neighbours []Entry) (id uint64, ok bool) {
	for i := range neighbours {
		if n := &neighbours[i]; n.ID == e.RetweetOf || n.RetweetOf == e.RetweetOf {
			return n.ID, true
		}
	}
	return 0, false
}
