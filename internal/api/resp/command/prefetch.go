package command

import (
	"tlcache/internal/service"
	"tlcache/protocol"
)

// The functions in this file implement [Spec.Prefetch]. Each receives up to
// service.MaxPrefetchBatch requests of the right arity, whose arguments may be invalid.

func prefetchPages(c *Call, requests []protocol.Request) {
	c.Service.PrefetchPages(c.extractFirstArguments(requests))
}

func prefetchPushes(c *Call, requests []protocol.Request) {
	c.Service.PrefetchPushes(c.extractFirstArguments(requests))
}

func prefetchHashes(c *Call, requests []protocol.Request) {
	c.Service.PrefetchHashes(c.extractFirstArguments(requests))
}

func prefetchLikes(c *Call, requests []protocol.Request) {
	var tweets, users [service.MaxPrefetchBatch]uint64
	for i, request := range requests {
		tweets[i], _ = protocol.ParseUint(request[1])
		users[i], _ = protocol.ParseUint(request[2])
	}
	c.Service.PrefetchLikes(tweets[:len(requests)], users[:len(requests)])
}

// prefetchPosts covers each post's author, or the source that its first option names.
func prefetchPosts(c *Call, requests []protocol.Request) {
	sources := c.extractFirstArguments(requests)
	for i, request := range requests {
		if len(request) > 4 && IsKeyword(request[3], "TO") {
			sources[i] = request[4]
		}
	}
	c.Service.PrefetchPosts(sources)
}

// prefetchFollows covers the first source of each request.
func prefetchFollows(c *Call, requests []protocol.Request) {
	var sources [service.MaxPrefetchBatch][]byte
	for i, request := range requests {
		sources[i] = request[2]
	}
	c.Service.PrefetchFollows(c.extractFirstArguments(requests), sources[:len(requests)])
}

// extractFirstArguments returns the argument after the name of each request.
func (c *Call) extractFirstArguments(requests []protocol.Request) [][]byte {
	c.values = c.values[:0]
	for _, request := range requests {
		c.values = append(c.values, request[1])
	}
	return c.values
}
