package fanout

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// The names that the instance "a1" gets.
const (
	testStream   = "tlcache-fanout-a1"
	testSubject  = "tlcache.fanout.a1"
	testConsumer = "workers"
)

// A natsServer is a real server behind a loopback port that the test keeps
// throughout, so that no other process can take it during an outage.
type natsServer struct {
	tb       testing.TB
	options  server.Options
	listener net.Listener
	link     link
	server   *server.Server
}

func startNATS(tb testing.TB, configure ...func(*server.Options)) *natsServer {
	tb.Helper()
	n := &natsServer{tb: tb, options: server.Options{JetStream: true, DontListen: true, NoSigs: true, NoLog: true}}
	for _, f := range configure {
		f(&n.options)
	}
	var err error
	n.listener, err = net.Listen("tcp", "127.0.0.1:0")
	must(tb, err)
	n.up()
	go n.link.serve(n.listener)
	tb.Cleanup(func() {
		n.listener.Close()
		n.down()
	})
	return n
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func (n *natsServer) url() string { return "nats://" + n.listener.Addr().String() }

// up starts a server with an empty store.
func (n *natsServer) up() {
	options := n.options
	options.StoreDir = n.tb.TempDir()
	var err error
	n.server, err = server.NewServer(&options)
	must(n.tb, err)
	n.server.Start()
	n.link.server.Store(n.server)
}

func (n *natsServer) down() {
	n.server.Shutdown()
	n.server.WaitForShutdown()
}

// admin returns a client such as an operator would use.
func (n *natsServer) admin() jetstream.JetStream {
	conn, err := nats.Connect("", nats.InProcessServer(n.server), nats.NoReconnect())
	must(n.tb, err)
	n.tb.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	must(n.tb, err)
	return js
}

func (n *natsServer) stream() *jetstream.StreamInfo {
	stream, err := n.admin().Stream(n.tb.Context(), testStream)
	must(n.tb, err)
	return stream.CachedInfo()
}

func waitForConnected(t *testing.T, d *Dispatcher, state bool) {
	t.Helper()
	waitUntil(t, fmt.Sprint("Connected is ", state), func() bool { return d.Stats().Connected == state })
}

// startOn returns a Dispatcher that is connected to n.
func startOn(t *testing.T, n *natsServer) (*Dispatcher, *recorder) {
	t.Helper()
	r := newRecorder()
	d := start(t, Config{NATSURL: n.url()}, r)
	waitForConnected(t, d, true)
	return d, r
}

// expectDrained checks that the posts get through without a failed attempt.
func expectDrained(t *testing.T, d *Dispatcher, r *recorder, posts ...Post) {
	t.Helper()
	wait(t, d)
	r.expectDelivered(t, posts...)
	expectEqual(t, "retries", d.Stats().Retries, 0)
}

func TestChunksPassThroughTheStream(t *testing.T) {
	n := startNATS(t)
	d, r := startOn(t, n)
	offer(t, d, post(1, 50))
	expectDrained(t, d, r, post(1, 50))
	expectEqual(t, "messages stored", n.stream().State.LastSeq, 5)
	waitUntil(t, "the stream is empty", func() bool { return n.stream().State.Msgs == 0 })

	must(t, d.Close())
	waitUntil(t, "the stream is removed", func() bool {
		_, err := n.admin().Stream(t.Context(), testStream)
		return errors.Is(err, jetstream.ErrStreamNotFound)
	})
}

func TestDaemonsShareAServer(t *testing.T) {
	n := startNATS(t)
	d1, r1 := startOn(t, n)
	r2 := newRecorder()
	d2 := start(t, Config{NATSURL: n.url(), Instance: "b2"}, r2)
	offer(t, d1, post(1, 500))
	offer(t, d2, post(2, 500))
	expectDrained(t, d1, r1, post(1, 500))
	expectDrained(t, d2, r2, post(2, 500))
}

func TestReplacesALeftoverStream(t *testing.T) {
	n := startNATS(t)
	_, err := n.admin().CreateStream(t.Context(), jetstream.StreamConfig{Name: testStream, Subjects: []string{testSubject}, MaxMsgSize: 1})
	must(t, err)
	d, r := startOn(t, n)
	offer(t, d, post(1, 1))
	expectDrained(t, d, r, post(1, 1))
}

func TestDownAtStart(t *testing.T) {
	n := startNATS(t)
	n.down()
	r := newRecorder()
	d := start(t, Config{NATSURL: n.url()}, r)
	offer(t, d, post(1, 500))
	stats := d.Stats()
	expectEqual(t, "stats", stats, Stats{Pending: 1, Lag: stats.Lag})
	n.up()
	expectDrained(t, d, r, post(1, 500))
}

func TestRestartsUnderLoad(t *testing.T) {
	t.Parallel()
	n := startNATS(t)
	d, r := startOn(t, n)
	var posts []Post
	for i := range uint64(2 * maxRetries) {
		posts = append(posts, post(2*i, 5000), post(2*i+1, 1))
		chunks := d.Stats().Chunks
		offer(t, d, posts[2*i:]...)
		waitUntil(t, "chunks flow", func() bool { return d.Stats().Chunks > chunks })
		n.down()
		waitForConnected(t, d, false)
		n.up()
	}
	expectDrained(t, d, r, posts...)
}

func TestSilentOutage(t *testing.T) {
	t.Parallel()
	n := startNATS(t)
	d, r := startOn(t, n)
	n.link.silent.Store(true)
	offer(t, d, post(1, 500))
	waitForConnected(t, d, false)
	n.link.silent.Store(false)
	expectDrained(t, d, r, post(1, 500))
}

func TestCloseDuringSilentOutage(t *testing.T) {
	t.Parallel()
	n := startNATS(t)
	established, _ := startOn(t, n)
	n.link.silent.Store(true)
	dialing := start(t, Config{NATSURL: n.url(), Instance: "b2"}, newRecorder())
	for _, d := range []*Dispatcher{established, dialing} {
		offer(t, d, post(1, 500))
		expectEqual(t, "Close", d.Close(), nil)
		expectEqual(t, "Wait", d.Wait(t.Context()), ErrClosed)
	}
}

func TestRecoversAfterDeletion(t *testing.T) {
	t.Parallel()
	n := startNATS(t)
	d, r := startOn(t, n)

	must(t, n.admin().DeleteStream(t.Context(), testStream))
	offer(t, d, post(1, 500))
	expectDrained(t, d, r, post(1, 500))

	must(t, n.admin().DeleteConsumer(t.Context(), testStream, testConsumer))
	offer(t, d, post(2, 500))
	expectDrained(t, d, r, post(1, 500), post(2, 500))
}

func TestRejectedChunkIsDeadLettered(t *testing.T) {
	t.Parallel()
	n := startNATS(t)
	d, r := startOn(t, n)
	limit := func(bytes int32) {
		cfg := n.stream().Config
		cfg.MaxMsgSize = bytes
		_, err := n.admin().UpdateStream(t.Context(), cfg)
		must(t, err)
	}
	limit(1)
	offer(t, d, post(1, 1))
	wait(t, d)
	if dead := d.ListDeadLetters(5); len(dead) != 1 || dead[0].Attempts != 4 || !strings.Contains(dead[0].Error, "size exceeds") {
		t.Fatalf("dead letters are %+v, expected one with the server's reason", dead)
	}

	n.down()
	waitForConnected(t, d, false)
	expectEqual(t, "dead letters during an outage", len(d.ListDeadLetters(5)), 1)
	expectEqual(t, "requeued during an outage", d.RetryDeadLetters(), 1)
	n.up()
	wait(t, d)
	r.expectDelivered(t, post(1, 1))
}

func TestLostChunkIsDeadLettered(t *testing.T) {
	t.Parallel()
	n := startNATS(t)
	d, r := startOn(t, n)
	js := n.admin()
	_, err := js.PauseConsumer(t.Context(), testStream, testConsumer, time.Now().Add(time.Hour))
	must(t, err)
	offer(t, d, post(1, 1))
	wait(t, d)
	if dead := d.ListDeadLetters(5); len(dead) != 1 || dead[0].Error != errLost.Error() {
		t.Fatalf("dead letters are %+v, expected one that was lost", dead)
	}

	// After the retry five copies arrive, of which only one may count.
	d.RetryDeadLetters()
	_, err = js.ResumeConsumer(t.Context(), testStream, testConsumer)
	must(t, err)
	wait(t, d)
	waitUntil(t, "the stream is empty", func() bool { return n.stream().State.Msgs == 0 })
	r.expectDelivered(t, post(1, 1))
}

func TestUnknownMessagesAreDropped(t *testing.T) {
	n := startNATS(t)
	d, r := startOn(t, n)
	parts := []Part{{Position: 9, Source: 9, To: 9}}
	for _, data := range [][]byte{
		nil,
		[]byte("not a chunk"),
		(&message{run: d.run + 1, chunk: 1, parts: parts}).appendTo(nil),
		(&message{run: d.run, chunk: 1, parts: parts}).appendTo(nil),
	} {
		_, err := n.admin().Publish(t.Context(), testSubject, data)
		must(t, err)
	}
	offer(t, d, post(1, 1))
	expectDrained(t, d, r, post(1, 1))
	expectEqual(t, "chunks", d.Stats().Chunks, 1)
	waitUntil(t, "the stream is empty", func() bool { return n.stream().State.Msgs == 0 })
}

func TestCredentialsStayOutOfLogs(t *testing.T) {
	n := startNATS(t, func(o *server.Options) { o.Username, o.Password = "secret-user", "secret/right" })
	var logs bytes.Buffer
	login := func(password string) *Dispatcher {
		return start(t, Config{
			NATSURL: fmt.Sprintf("nats://secret-user:%s@%s", password, n.listener.Addr()),
			Log:     slog.New(slog.NewTextHandler(&logs, &slog.HandlerOptions{Level: slog.LevelDebug})),
		}, newRecorder())
	}
	d := login("secret%2Fright")
	waitForConnected(t, d, true)
	must(t, d.Close())

	d = login("secret-wrong")
	accepted := n.link.accepted.Load()
	waitUntil(t, "it has redialed", func() bool { return n.link.accepted.Load() > accepted+1 })
	must(t, d.Close())
	if got := logs.String(); strings.Contains(got, "secret") || strings.Count(got, "waiting for NATS") != 1 {
		t.Errorf("expected one warning and no credentials, but the log is:\n%s", got)
	}
}

func TestBatchLargerThanMaxPayloadIsDelivered(t *testing.T) {
	n := startNATS(t, func(o *server.Options) { o.MaxPayload = 2048 })
	d, r := startOn(t, n)
	d.Pause()
	var posts []Post
	for i := range uint64(maxParts) {
		posts = append(posts, post(i, 0))
	}
	offer(t, d, posts...)
	d.Resume()
	expectDrained(t, d, r, posts...)
}

func TestReconnectsAfterAuthenticationErrors(t *testing.T) {
	t.Parallel()
	n := startNATS(t, func(o *server.Options) { o.Username, o.Password = "user", "right" })
	r := newRecorder()
	d := start(t, Config{NATSURL: "nats://user:right@" + n.listener.Addr().String()}, r)
	waitForConnected(t, d, true)
	n.down()
	n.options.Password = "wrong"
	n.up()
	accepted := n.link.accepted.Load()
	waitUntil(t, "three logins have failed", func() bool { return n.link.accepted.Load() > accepted+3 })
	n.down()
	n.options.Password = "right"
	n.up()
	offer(t, d, post(1, 50))
	expectDrained(t, d, r, post(1, 50))
}

func TestReconnectsAfterUnknownServerError(t *testing.T) {
	t.Parallel()
	n := startNATS(t)
	d, r := startOn(t, n)
	accepted := n.link.accepted.Load()
	_, err := (*n.link.lastClient.Load()).Write([]byte("-ERR 'Unknown Error'\r\n"))
	must(t, err)
	waitUntil(t, "it has redialed", func() bool { return n.link.accepted.Load() > accepted })
	offer(t, d, post(1, 50))
	expectDrained(t, d, r, post(1, 50))
}
