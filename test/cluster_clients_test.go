//go:build !race

package test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"tlcache/internal/testutil/testenv"
)

// clusterSession is the expected output of each library in cluster mode. The session makes 100
// timelines follow an author, posts once and reads all the timelines.
const clusterSession = "followed 100\nentries 100\nmasters 3\n"

func TestClusterClients(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	addr := c.findReader().daemon.Addr()
	host, port, _ := net.SplitHostPort(addr)
	viaProgram := func(library string) func(*testing.T, string) string {
		return func(t *testing.T, author string) string {
			return runProgram(t, testenv.Program(t, "tlcache-via-"+library+"-cluster"), host, port, author)
		}
	}
	author := 0
	for name, runSession := range map[string]func(t *testing.T, author string) string{
		"go-redis": func(t *testing.T, author string) string { return runGoRedisClusterSession(t, addr, author) },
		"redis-py": viaProgram("redis-py"),
		"Lettuce":  viaProgram("lettuce"),
	} {
		author++
		t.Run(name, func(t *testing.T) {
			if got := runSession(t, fmt.Sprint(author)); got != clusterSession {
				t.Errorf("printed:\n%s\nexpected:\n%s", got, clusterSession)
			}
		})
	}
	t.Run("redis-benchmark", func(t *testing.T) {
		before := c.findWriter().getInfo("tweets")
		for _, args := range []string{"TL.FOLLOW home:{tag}:__rand_int__ 9", "TWEET.POST 9 hello", "TL.RANGE home:{tag}:__rand_int__"} {
			output := runProgram(t, testenv.Program(t, "redis-benchmark"), cmdf("-h %s -p %s --cluster -q -n 960 -c 6 -P 16 -r 50 %s", host, port, args)...)
			if !strings.Contains(output, "Cluster has 3 master nodes") || !strings.Contains(output, "requests per second") || strings.Contains(output, "WARNING") {
				t.Errorf("redis-benchmark %s printed:\n%s", args, output)
			}
		}
		if posted := c.findWriter().getInfo("tweets") - before; posted < 960 {
			t.Errorf("%d tweets were posted, expected 960", posted)
		}
	})
}

func runGoRedisClusterSession(t *testing.T, addr, author string) string {
	ctx, client := newTimeoutContext(t), redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{addr}})
	defer client.Close()
	runOnEachTimeline := func(args ...any) []redis.Cmder {
		replies, err := client.Pipelined(ctx, func(pipeline redis.Pipeliner) error {
			for i := range 100 {
				pipeline.Do(ctx, append([]any{args[0], fmt.Sprintf("home:%s:%d", author, i)}, args[1:]...)...)
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		return replies
	}
	followed, entries := int64(0), 0
	for _, reply := range runOnEachTimeline("TL.FOLLOW", author) {
		followed += reply.(*redis.Cmd).Val().(int64)
	}
	if err := client.Do(ctx, "TWEET.POST", author, "hello").Err(); err != nil {
		t.Fatal(err)
	}
	for _, reply := range runOnEachTimeline("TL.RANGE") {
		entries += len(reply.(*redis.Cmd).Val().([]any))
	}
	shards, err := client.ClusterShards(ctx).Result()
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("followed %d\nentries %d\nmasters %d\n", followed, entries, len(shards))
}
