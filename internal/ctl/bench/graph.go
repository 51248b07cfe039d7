package bench

import (
	"context"
	"math"
	"slices"

	"tlcache/internal/ctl/rawclient"
)

// A followGraph holds the follows of a fan-out workload.
type followGraph struct {
	timelineCount int
	followers     [][]int // the timeline indexes that follow each author, in ascending order
}

// newSingleAuthorGraph returns a graph in which every timeline follows one author.
func newSingleAuthorGraph(timelines int) followGraph {
	allTimelines := make([]int, timelines)
	for i := range allTimelines {
		allTimelines[i] = i
	}
	return followGraph{timelines, [][]int{allTimelines}}
}

// newPowerLawGraph returns a graph whose follower counts have the given mean and follow a
// power law with exponent 2.3, as Kwak et al. measured on Twitter in 2010. The counts are
// quantiles of the distribution, not random samples, because one sample from the tail could
// shift the mean.
func newPowerLawGraph(timelines, authors, mean int) followGraph {
	const exponent = 2.3
	weights := make([]float64, authors)
	var total float64
	for i := range weights {
		weights[i] = math.Pow(float64(i)+0.5, -1/(exponent-1))
		total += weights[i]
	}

	rng := newSeededRand(0)
	permutation := rng.Perm(timelines)
	followers := make([][]int, authors)
	assignedCount := 0 // cycling through one permutation spreads follows evenly and creates no duplicates
	for author, rank := range rng.Perm(authors) {
		share := weights[rank] / total
		followers[author] = make([]int, min(timelines, int(math.Round(share*float64(mean*authors)))))
		for i := range followers[author] {
			followers[author][i] = permutation[assignedCount%timelines]
			assignedCount++
		}
		slices.Sort(followers[author])
	}
	return followGraph{timelines, followers}
}

// getAuthor returns the author of the given post. Authors post in round-robin order.
func (g followGraph) getAuthor(post int) int { return post % len(g.followers) }

// getFollowers returns the indexes of the timelines that receive the given post.
func (g followGraph) getFollowers(post int) []int { return g.followers[g.getAuthor(post)] }

// loadFollows loads the graph into tlcache. addSource adds the argument that names the source
// an author posts to.
func (g followGraph) loadFollows(ctx context.Context, sb *sandbox, addSource func(b *rawclient.Batch, author int)) (keyRange, error) {
	follows := make([][]int32, g.timelineCount)
	for author, followers := range g.followers {
		for _, timeline := range followers {
			follows[timeline] = append(follows[timeline], int32(author))
		}
	}
	timelines := sb.reserveTimelines(g.timelineCount)
	return timelines, sb.runPipeline(ctx, g.timelineCount, func(b *rawclient.Batch, timeline int) {
		timelines.startCommand(b, "TL.FOLLOW", timeline)
		for _, author := range follows[timeline] {
			addSource(b, int(author))
		}
		b.EndCommand()
	}, expectSuccess(1))
}
