//go:build !race

package test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"tlcache/internal/testutil/testenv"
)

// librarySession is the whole expected output of each library with its default settings. The
// session subscribes to a timeline, follows and posts in a pipeline, likes and increments in a
// transaction, and reads a page and the message.
const librarySession = `pipeline 1 18446744073709551615
transaction 1 5
page 18446744073709551615 hello 1
message 18446744073709551615 7 0 0
`

const largestID uint64 = math.MaxUint64

func TestLibraries(t *testing.T) {
	t.Parallel()
	for name, runSession := range map[string]func(t *testing.T, addr string) string{
		"go-redis":   runGoRedisSession,
		"rueidis":    runRueidisSession,
		"redis-py":   newProgramSession("redis-py"),
		"ioredis":    newProgramSession("ioredis"),
		"node-redis": newProgramSession("node-redis"),
		"Jedis":      newProgramSession("jedis"),
		"Lettuce":    newProgramSession("lettuce"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if got := runSession(t, startDaemonProcess(t, t.TempDir()).addr); got != librarySession {
				t.Errorf("printed:\n%s\nexpected:\n%s", got, librarySession)
			}
		})
	}
}

// newProgramSession returns a function that runs the program that clients/install provides for
// library.
func newProgramSession(library string) func(*testing.T, string) string {
	return func(t *testing.T, addr string) string {
		host, port, _ := net.SplitHostPort(addr)
		return runProgram(t, testenv.Program(t, "tlcache-via-"+library), host, port)
	}
}

func newTimeoutContext(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	t.Cleanup(cancel)
	return ctx
}

func formatSession(pipeline, transaction []any, page any, message string) string {
	row := page.([]any)[0].([]any)
	return "pipeline " + fmt.Sprintln(pipeline...) +
		"transaction " + fmt.Sprintln(transaction...) +
		fmt.Sprintln("page", row[0], row[6], row[7]) +
		fmt.Sprintln("message", message)
}

func runGoRedisSession(t *testing.T, addr string) string {
	ctx, client := newTimeoutContext(t), redis.NewClient(&redis.Options{Addr: addr})
	defer client.Close()
	check := func(reply any, err error) any {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return reply
	}
	subscriber := client.Subscribe(ctx, "home:1")
	defer subscriber.Close()
	check(subscriber.Receive(ctx))

	pipeline := client.Pipeline()
	followed := pipeline.Do(ctx, "TL.FOLLOW", "home:1", 7)
	posted := pipeline.Do(ctx, "TWEET.POST", 7, "hello", "ID", largestID)
	check(pipeline.Exec(ctx))

	transaction := client.TxPipeline()
	liked := transaction.Do(ctx, "LIKE.ADD", largestID, 1)
	views := transaction.HIncrBy(ctx, "views", "home:1", 5)
	check(transaction.Exec(ctx))

	page := check(client.Do(ctx, "TL.RANGE", "home:1", "WITHTWEETS").Result())
	message := check(subscriber.ReceiveMessage(ctx)).(*redis.Message)
	return formatSession([]any{followed.Val(), posted.Val()}, []any{liked.Val(), views.Val()}, page, message.Payload)
}

func TestGoRedisReadsMapsAndNulls(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	s.mustDo("TWEET.POST 7 hello ID 5")
	ctx, client := newTimeoutContext(t), redis.NewClient(&redis.Options{Addr: s.daemon.Addr()})
	defer client.Close()
	tweet := client.Do(ctx, "TWEET.GET", 5)
	if fields, _ := tweet.Val().(map[any]any); fields["text"] != "hello" {
		t.Errorf("%v, expected a map with the text", tweet)
	}
	if err := client.Do(ctx, "TWEET.GET", 1).Err(); !errors.Is(err, redis.Nil) {
		t.Errorf("TWEET.GET of an unknown id: %v, expected redis.Nil", err)
	}
}

func dialRueidis(t testing.TB, addr string) rueidis.Client {
	t.Helper()
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{addr}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func runRueidisSession(t *testing.T, addr string) string {
	ctx, client := newTimeoutContext(t), dialRueidis(t, addr)
	do := func(commands ...rueidis.Completed) (replies []any) {
		t.Helper()
		for _, result := range client.DoMulti(ctx, commands...) {
			reply, err := result.ToAny()
			if err != nil {
				t.Fatal(err)
			}
			replies = append(replies, reply)
		}
		return replies
	}
	subscriber, release := client.Dedicate()
	defer release()
	messages := make(chan string, 1)
	subscriber.SetPubSubHooks(rueidis.PubSubHooks{OnMessage: func(m rueidis.PubSubMessage) { messages <- m.Message }})
	if err := subscriber.Do(ctx, client.B().Subscribe().Channel("home:1").Build()).Error(); err != nil {
		t.Fatal(err)
	}

	b, id := client.B(), fmt.Sprint(largestID)
	pipeline := do(
		b.Arbitrary("TL.FOLLOW").Keys("home:1").Args("7").Build(),
		b.Arbitrary("TWEET.POST").Args("7", "hello", "ID", id).Build())
	transaction := do(
		b.Multi().Build(),
		b.Arbitrary("LIKE.ADD").Args(id, "1").Build(),
		b.Hincrby().Key("views").Field("home:1").Increment(5).Build(),
		b.Exec().Build())
	page := do(b.Arbitrary("TL.RANGE").Keys("home:1").Args("WITHTWEETS").Build())

	var message string
	select {
	case message = <-messages:
	case <-ctx.Done():
	}
	return formatSession(pipeline, transaction[3].([]any), page[0], message)
}

func TestRueidisCannotCacheAReply(t *testing.T) {
	t.Parallel()
	s := startDaemonProcess(t, t.TempDir())
	s.mustDo("HSET views home:1 5")
	ctx, client := newTimeoutContext(t), dialRueidis(t, s.addr)
	read := client.B().Hget().Key("views").Field("home:1")
	if reply, err := client.DoCache(ctx, read.Cache(), time.Hour).ToString(); err == nil {
		t.Errorf("DoCache gave %q, which nothing would invalidate; expected an error", reply)
	}
	read = client.B().Hget().Key("views").Field("home:1")
	if reply, err := client.Do(ctx, read.Build()).ToString(); reply != "5" {
		t.Errorf("Do then gave %q, %v; expected 5", reply, err)
	}
}
