package fanout

import (
	"container/list"
	"math"
	"time"
)

// A job is a set of posts that complete together: a batch of small posts that share
// one chunk, or one large post split into many. Tracking state per job reduces Offer
// to little more than an append.
type job struct {
	posts     []Post
	followers int // the sum over posts
	observers []Observer

	from    uint32 // where a large post's next range starts
	planned bool   // every chunk has been made
	live    int    // chunks made, and neither applied nor dead
	dead    int    // chunks dead-lettered

	// Owned by the pendingList while the job is pending.
	entry  *list.Element
	serial uint64
	since  time.Time
}

// A chunk is the unit that is sent, applied, retried and dead-lettered.
type chunk struct {
	id    uint64
	job   *job
	parts []Part // fixed once the chunk has been sent

	failures int
	err      error // of the latest failure

	// at is when the chunk's current state ends: it counts as lost if it is in NATS, and
	// may be resent if it is backing off. For a dead chunk it is the time of the last
	// failure.
	at      time.Time
	claimed bool // it came back from NATS and is with the workers
}

// newChunk makes a chunk for all of j's followers that no chunk covers yet.
func (j *job) newChunk(id uint64) *chunk {
	j.live++
	c := &chunk{id: id, job: j, parts: make([]Part, len(j.posts))}
	for i, p := range j.posts {
		c.parts[i] = Part{Position: p.Position, Source: p.Source, From: j.from, To: math.MaxUint32}
	}
	return c
}

func (c *chunk) deadLetter() DeadLetter {
	d := DeadLetter{Chunk: c.id, Attempts: c.failures, Error: c.err.Error(), At: c.at}
	for i, p := range c.job.posts {
		// A tweet with several sources is several adjacent posts.
		if i == 0 || p.Tweet != c.job.posts[i-1].Tweet {
			d.Tweets = append(d.Tweets, p.Tweet)
		}
	}
	return d
}
