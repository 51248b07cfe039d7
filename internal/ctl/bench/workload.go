package bench

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Workload is one benchmark, with variants for tlcache and for Redis.
type Workload struct {
	Name    string
	Title   string // the label in the published chart and tables
	Summary string
	Unit    string // what is counted, in the plural

	// ByNameOnly excludes the workload from the default set, because it is long or needs a
	// fresh or specially configured server.
	ByNameOnly bool
	// IsIsolation marks the workload that runs [ListIsolationCases] and has no variants.
	IsIsolation bool

	// If nonzero, these override defaultDuration and defaultRounds.
	duration time.Duration
	rounds   int

	tlcache variant
	redis   []variant // the first is the baseline: the most conventional implementation
}

// A variant is one implementation of a workload for one kind of server.
type variant struct {
	name             string
	requiredCommands []string // commands that the server may not implement
	setUp            setupFunc
}

// A setupFunc loads data into the sandbox and returns the round to measure.
type setupFunc func(ctx context.Context, sb *sandbox) (roundFunc, error)

// ListWorkloads returns every workload. The memory workloads come first because they measure
// the process's RSS, which earlier workloads would increase.
func ListWorkloads() []Workload {
	workloads := []Workload{
		{
			Name: "memory", Title: "Entries per MB, timelines of 800", Unit: memoryUnit,
			Summary: "whole-process memory for 100,000 timelines of 800",
			tlcache: variant{setUp: setUpResidentWindows},
			redis:   []variant{{name: "lists", setUp: setUpResidentLists}},
		},
		{
			Name: "memory-tiny", Title: "Entries per MB, timelines of 3", Unit: memoryUnit, ByNameOnly: true,
			Summary: "whole-process memory for 2,000,000 timelines of 3",
			tlcache: variant{setUp: setUpTinyWindows},
			redis:   []variant{{name: "lists", setUp: setUpTinyLists}},
		},
		newSingleAuthorFanout(200_000).newWorkload("fanout", "Fan-out to 200,000 followers",
			"one post at a time to 200,000 resident timelines"),
		newPowerLawFanout().newWorkload("fanout-small", "Fan-out of small posts",
			"many posts at once, to a power law of followers with mean 70"),
		newPostFanout().newWorkload("post", "Post",
			"posts of 100 B with 2 followers on average, pipeline 32"),
		newFirstPageSpec(20, 32).newPackedWorkload("packed", "PACKED page of 20",
			"PACKED page of 20, pipeline 32"),
		newFirstPageSpec(200, 8).newPackedWorkload("packed-200", "PACKED page of 200",
			"PACKED page of 200, pipeline 8"),
		newFirstPageSpec(20, 1).newPackedWorkload("packed-unpipelined", "PACKED page of 20, no pipeline",
			"PACKED page of 20, no pipeline"),
		newDeepPageSpec(700, 32).newPackedWorkload("packed-deep", "PACKED page of 20, offset 700",
			"PACKED page of 20, 700 entries down, pipeline 32"),
		{
			Name: "page", Title: "Default page of 20", Unit: "pages",
			Summary: "default page of 20, pipeline 32",
			tlcache: variant{setUp: newFirstPageSpec(20, 32).newTimelineSetup(rowFormat)},
			redis: []variant{
				{name: "XREVRANGE", setUp: newFirstPageSpec(20, 32).setUpXRevRange, requiredCommands: []string{"XREVRANGE"}},
				{name: "LRANGE of fields", setUp: newFirstPageSpec(20, 32).setUpFieldList},
			},
		},
		{
			Name: "withtweets", Title: "WITHTWEETS page of 20", Unit: "pages",
			Summary: "page of 20 with text and likes, pipeline 8",
			tlcache: variant{setUp: newFirstPageSpec(20, 8).setUpWithTweets, requiredCommands: []string{"LIKE.ADD"}},
			redis: []variant{
				{name: "two MGETs", setUp: newFirstPageSpec(20, 8).setUpTwoMGets, requiredCommands: []string{"SMISMEMBER"}},
				{name: "one MGET", setUp: newFirstPageSpec(20, 8).setUpOneMGet, requiredCommands: []string{"SMISMEMBER"}},
				{name: "Lua", setUp: newFirstPageSpec(20, 8).setUpScriptedPage, requiredCommands: []string{"SMISMEMBER", "EVALSHA"}},
			},
		},
		pushSpec{timelineCount: pushedTimelines, copies: meanFollowers}.newWorkload("push", "Capped push",
			"push to full timelines, each tweet to 70 of them, pipeline 32"),
		pushSpec{timelineCount: pushedTimelines, copies: 1}.newWorkload("push-unique", "Push of unique entries",
			"push to full timelines, each tweet to one of them, pipeline 32"),
		pushSpec{timelineCount: 2_000, copies: meanFollowers, shuffled: true}.newWorkload("push-shuffled", "Push out of order",
			"push to full timelines, ids out of order, pipeline 32"),
		{
			Name: "like", Title: "Like", Unit: "likes",
			Summary: "new likes, Zipf over 50,000 tweets, pipeline 32",
			tlcache: variant{setUp: setUpLikes, requiredCommands: []string{"LIKE.ADD"}},
			redis:   []variant{{name: "SADD", setUp: setUpLikeSets}},
		},
		{
			Name: "increment", Title: "HINCRBY", Unit: "increments",
			Summary: "HINCRBY on 50,000 hashes, pipeline 32",
			tlcache: variant{setUp: setUpIncrements},
			redis:   []variant{{name: "HINCRBY", setUp: setUpIncrements}},
		},
		{
			Name: "bloom", Title: "BF.EXISTS", Unit: "probes",
			Summary: "BF.EXISTS on 600,000 items, half of the probes present, pipeline 64",
			tlcache: variant{setUp: setUpBloomProbes, requiredCommands: []string{"BF.EXISTS"}},
			redis:   []variant{{name: "BF.EXISTS", setUp: setUpBloomProbes, requiredCommands: []string{"BF.EXISTS"}}},
		},
	}
	return append(workloads, listTlcacheOnlyWorkloads()...)
}

// listTlcacheOnlyWorkloads returns the workloads that have no Redis variant.
func listTlcacheOnlyWorkloads() []Workload {
	return []Workload{
		{
			Name: "packed-beyond", Title: "PACKED page of 20, past the window", Unit: "pages",
			Summary: "PACKED page of 20, 1,500 entries down and so past the window, pipeline 8",
			tlcache: variant{setUp: newDeepPageSpec(1500, 8).newTimelineSetup(packedFormat)},
		},
		{
			Name: "cold", Title: "Page of a timeline on disk", Unit: "pages",
			Summary: "evict a timeline of 800 pushed entries and read it from disk, pipeline 32",
			tlcache: variant{setUp: setUpColdPushed},
		},
		{
			Name: "cold-follows", Title: "Rebuild from 100,000 follows", Unit: "pages",
			Summary: "evict a timeline with 100,000 follows and read it again",
			tlcache: variant{setUp: setUpColdFollows},
		},
		{
			Name: "broadcast", Title: "Fan-out to 1,000,000 followers", Unit: "deliveries", ByNameOnly: true,
			Summary: "one post at a time to 1,000,000 resident timelines",
			tlcache: variant{setUp: newSingleAuthorFanout(1_000_000).setUpPosts},
		},
		{
			Name: "twitter", Title: "Default pages", Unit: mixedUnit, ByNameOnly: true, duration: twitterDuration, rounds: 1,
			Summary: "200,000 pages, 5,000 posts and 300,000 deliveries a second, at fixed rates",
			tlcache: variant{setUp: newTwitterSetup(rowFormat)},
		},
		{
			Name: "twitter-packed", Title: "PACKED pages", Unit: mixedUnit, ByNameOnly: true, duration: twitterDuration, rounds: 1,
			Summary: "as twitter, with PACKED pages",
			tlcache: variant{setUp: newTwitterSetup(packedFormat)},
		},
		{
			Name: "isolation", Title: "Isolation", Unit: "cases", ByNameOnly: true, IsIsolation: true, duration: time.Second,
			Summary: "latency of a bystander during expensive commands, on servers that it starts",
		},
	}
}

var luaCommands = []string{"EVALSHA"}

func (f fanoutSpec) newWorkload(name, title, summary string) Workload {
	w := Workload{
		Name: name, Title: title, Summary: summary, Unit: "deliveries",
		tlcache: variant{setUp: f.setUpPosts},
		redis:   []variant{{name: "LPUSH, LTRIM", setUp: f.setUpListPushes}, {name: "Lua", setUp: f.setUpScriptedPushes, requiredCommands: luaCommands}},
	}
	if f.countsPosts {
		w.Unit = "posts"
	}
	return w
}

func (p pageSpec) newPackedWorkload(name, title, summary string) Workload {
	return Workload{
		Name: name, Title: title, Summary: summary, Unit: "pages",
		tlcache: variant{setUp: p.newTimelineSetup(packedFormat)},
		redis:   []variant{{name: "LRANGE", setUp: p.setUpLRange}, {name: "GETRANGE", setUp: p.setUpGetRange}},
	}
}

func (p pushSpec) newWorkload(name, title, summary string) Workload {
	w := Workload{
		Name: name, Title: title, Summary: summary, Unit: "pushes",
		tlcache: variant{setUp: p.setUpTimelines},
		redis:   []variant{{name: "LPUSH, LTRIM", setUp: p.setUpLists}, {name: "Lua", setUp: p.setUpScriptedLists, requiredCommands: luaCommands}},
	}
	if p.shuffled { // a list cannot keep out-of-order entries sorted
		w.redis = []variant{{name: "ZADD, ZREMRANGEBYRANK", setUp: p.setUpSortedSets}}
	}
	return w
}

// SelectWorkloads returns the named workloads. If names is empty, it returns all that are not
// ByNameOnly.
func SelectWorkloads(names []string) ([]Workload, error) {
	all := ListWorkloads()
	if len(names) == 0 {
		return slices.DeleteFunc(all, func(w Workload) bool { return w.ByNameOnly }), nil
	}
	known := make([]string, len(all))
	for i, w := range all {
		known[i] = w.Name
	}
	var selected []Workload
	for _, name := range names {
		i := slices.Index(known, name)
		if i < 0 {
			return nil, fmt.Errorf("unknown workload %q; choose from %s", name, strings.Join(known, ", "))
		}
		selected = append(selected, all[i])
	}
	return selected, nil
}

// getVariants returns the variants for srv. If there are none, it returns one placeholder,
// which is reported as skipped.
func (w Workload) getVariants(srv *server) []variant {
	switch {
	case srv.isTlcache:
		return []variant{w.tlcache}
	case w.redis == nil:
		return []variant{{}}
	}
	return w.redis
}

// getSkipReason returns the reason that srv cannot run v, or "" if it can.
func (v variant) getSkipReason(srv *server) (string, error) {
	if v.setUp == nil {
		return "tlcache only", nil
	}
	for _, command := range v.requiredCommands {
		if isSupported, err := srv.hasCommand(command); !isSupported {
			return "no " + command, err
		}
	}
	return "", nil
}
