package stream

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// retryOnTimeout retries a request that exceeds RequestTimeout on a loaded machine.
func retryOnTimeout(request func() error) error {
	_, err := backoff.Retry(context.Background(), func() (struct{}, error) {
		err := request()
		if err != nil && !errors.Is(err, ErrReadFailed) && !errors.Is(err, context.DeadlineExceeded) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(new(backoff.ZeroBackOff)), backoff.WithMaxElapsedTime(time.Minute))
	return err
}

func newStream(t *testing.T) *Stream {
	t.Parallel()
	n, err := server.NewServer(&server.Options{DontListen: true, JetStream: true, StoreDir: t.TempDir(), NoSigs: true, NoLog: true})
	check(t, err)
	n.Start()
	t.Cleanup(func() { n.Shutdown(); n.WaitForShutdown() })
	if !n.ReadyForConnections(time.Minute) {
		t.Fatal("nats-server did not start")
	}
	conn, err := nats.Connect("", nats.InProcessServer(n), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	check(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	check(t, err)
	s, err := Open(t.Context(), js, "test", false)
	check(t, err)
	return s
}

// A follower collects the data that a Tail visits.
type follower struct {
	*Tail
	pause sync.Mutex // blocks the visit function
	data  []byte
}

func startFollower(t *testing.T, s *Stream, position uint64) *follower {
	f := new(follower)
	visit := func(_ Head, data []byte) error {
		f.pause.Lock()
		defer f.pause.Unlock()
		f.data = append(f.data, data...)
		return nil
	}
	check(t, retryOnTimeout(func() (err error) {
		f.Tail, err = s.Tail(t.Context(), position, visit)
		return err
	}))
	stopped := make(chan error)
	go func() { stopped <- f.Run(t.Context()) }()
	t.Cleanup(func() { check(t, <-stopped) })
	return f
}

func (f *follower) claim(t *testing.T, s *Stream, writer uint64) *Writer {
	<-f.Barrier()
	check(t, retryOnTimeout(func() error {
		err := s.Claim(t.Context(), f.Head(), writer)
		if <-f.Barrier(); f.Head().Writer == writer {
			return nil // even if the reply timed out
		}
		return cmp.Or(err, errors.New("the tail does not show the claim"))
	}))
	return s.Writer(f.Head(), func(error) {})
}

func readAll(ctx context.Context, s *Stream, position uint64) (all []byte, err error) {
	err = retryOnTimeout(func() error {
		all = nil
		return s.ReadFrom(ctx, position, func(data []byte) error { all = append(all, data...); return nil })
	})
	return all, err
}

func TestFormerWriterIsFenced(t *testing.T) {
	s := newStream(t)
	f := startFollower(t, s, 0)
	first := f.claim(t, s, 1)
	stale := f.Head()
	check(t, first.Append(t.Context(), []byte("one ")))
	if err := s.Claim(t.Context(), stale, 2); err == nil {
		t.Error("a node that lacked an append became the writer")
	}
	second := f.claim(t, s, 2)
	if err := first.Append(t.Context(), []byte("lost ")); !errors.Is(err, ErrFenced) {
		t.Errorf("the former writer's append gave %v, expected ErrFenced", err)
	}
	check(t, second.Append(t.Context(), []byte("two")))
	check(t, second.Resign(t.Context()))
	if <-f.Barrier(); string(f.data) != "one two" || f.Head().Writer != 0 {
		t.Errorf("the log is %q with head %+v", f.data, f.Head())
	}
}

func TestUnacknowledgedAppendIsNotRepeated(t *testing.T) {
	s := newStream(t)
	f := startFollower(t, s, 0)
	w := f.claim(t, s, 1)
	check(t, s.Writer(f.Head(), func(error) {}).Append(t.Context(), []byte("once "))) // simulates an attempt whose reply was lost
	check(t, w.Append(t.Context(), []byte("once ")))
	check(t, w.Append(t.Context(), []byte("more")))
	if <-f.Barrier(); string(f.data) != "once more" {
		t.Errorf("the log is %q", f.data)
	}
}

func TestLargeAppendCountsWholeOrNotAtAll(t *testing.T) {
	s := newStream(t)
	f := startFollower(t, s, 0)
	w := f.claim(t, s, 1)
	half := part{partHeader: partHeader{Writer: 1, After: w.head.seq, Total: 8}, data: []byte("torn")}
	_, err := w.appendPart(t.Context(), half)
	check(t, err)

	large := bytes.Repeat([]byte("0123456"), maxPartBytes/2)
	check(t, f.claim(t, s, 2).Append(t.Context(), large))
	<-f.Barrier()
	read, err := readAll(t.Context(), s, 0)
	if !bytes.Equal(f.data, large) || !bytes.Equal(read, large) {
		t.Errorf("the tail has %d bytes and a read %d, %v; expected the %d appended", len(f.data), len(read), err, len(large))
	}
}

func TestSlowTailFetchesWhatItMissed(t *testing.T) {
	s := newStream(t)
	f := startFollower(t, s, 0)
	w := f.claim(t, s, 1)
	f.pause.Lock()
	var expected []byte
	for i := 0; len(expected) < 2*liveBytes; i++ {
		data := bytes.Repeat([]byte{byte(i)}, 400<<10)
		check(t, w.Append(t.Context(), data))
		expected = append(expected, data...)
	}
	f.pause.Unlock()
	if <-f.Barrier(); !bytes.Equal(f.data, expected) {
		t.Errorf("the tail has %d bytes, not the %d appended", len(f.data), len(expected))
	}
}

func TestReadFromEveryPositionAroundATrim(t *testing.T) {
	const start, kept = 1000, 30
	s := newStream(t)
	f := startFollower(t, s, start)
	w := f.claim(t, s, 1)
	var log []byte
	for i := range 20 {
		data := bytes.Repeat([]byte{byte(i)}, 3)
		check(t, w.Append(t.Context(), data))
		if log = append(log, data...); i%3 == 0 {
			<-f.Barrier()
		}
	}
	<-f.Barrier()
	check(t, retryOnTimeout(func() error { return s.Trim(t.Context(), start+kept+1, time.Now()) }))
	for offset := range len(log) + 1 {
		got, err := readAll(t.Context(), s, uint64(start+offset))
		if offset < kept && !errors.Is(err, ErrTrimmed) || offset >= kept && (err != nil || !slices.Equal(got, log[offset:])) {
			t.Errorf("reading from offset %d gives %v, %v", offset, got, err)
		}
	}
}
