package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	consumerName   = "workers"
	maxStreamBytes = 4 << 20
	timeout        = 2 * time.Second // for a dial, a write or a request
	pingInterval   = 10 * time.Second
)

// A Session is one connection, with a stream and a consumer made for it. It
// does not reconnect: a server that comes back may have lost both.
type Session struct {
	queue      *Queue
	conn       *nats.Conn
	js         jetstream.JetStream
	inbox      string // where the consumer pushes messages
	broken     chan error
	disconnect context.CancelFunc
}

// A Message is a payload that came out of the queue.
type Message struct{ msg *nats.Msg }

// Data returns the payload.
func (m Message) Data() []byte { return m.msg.Data }

// Ack removes the message from the stream. If that fails, the message is redelivered
// or deleted with the session's stream; callers handle both.
func (m Message) Ack() { _ = m.msg.Respond(nil) }

// Open starts a session, which calls receive with one message after another.
// When ctx ends, the session's socket closes.
func (q *Queue) Open(ctx context.Context, receive func(Message)) (*Session, error) {
	ctx, disconnect := context.WithCancel(ctx)
	s := &Session{queue: q, inbox: nats.NewInbox(), broken: make(chan error, 1), disconnect: disconnect}
	err := s.connect(ctx)
	if err == nil {
		err = s.createStream(ctx, receive)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Session) connect(ctx context.Context) (err error) {
	q := s.queue
	options := []nats.Option{
		nats.Name(q.stream),
		nats.NoReconnect(),
		nats.Timeout(timeout),
		nats.FlusherTimeout(timeout),
		nats.ReconnectOnFlusherError(), // with NoReconnect, a failed write closes
		nats.PingInterval(pingInterval),
		nats.SetCustomDialer(dialer{ctx}),
		nats.SkipHostLookup(), // the dialer resolves names, and can be interrupted
		nats.ClosedHandler(func(c *nats.Conn) {
			s.broken <- fmt.Errorf("connection to NATS ended: %w", cmp.Or(c.LastError(), nats.ErrConnectionClosed))
		}),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			q.log.Warn("NATS reported an error", "error", err)
		}),
	}
	if q.embedded != nil {
		options = append(options, nats.InProcessServer(q.embedded))
	}
	if s.conn, err = nats.Connect(q.url, options...); err != nil {
		return fmt.Errorf("connect to NATS: %w", err)
	}
	s.js, err = jetstream.New(s.conn)
	return err
}

// createStream replaces the stream, which discards old messages and edited settings.
func (s *Session) createStream(ctx context.Context, receive func(Message)) error {
	q := s.queue
	if err := s.deleteStream(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_, err := s.js.CreateStream(ctx, jetstream.StreamConfig{
		Name:      q.stream,
		Subjects:  []string{q.subject},
		Retention: jetstream.WorkQueuePolicy,
		Storage:   jetstream.MemoryStorage,
		MaxBytes:  maxStreamBytes,
		Discard:   jetstream.DiscardNew,
	})
	if err != nil {
		return fmt.Errorf("create stream %s: %w", q.stream, err)
	}

	// The caller bounds what is in flight, so a push consumer needs no flow
	// control, and unlike a pull consumer it sends nothing while idle.
	if _, err := s.conn.Subscribe(s.inbox, func(m *nats.Msg) { receive(Message{m}) }); err != nil {
		return fmt.Errorf("subscribe to stream %s: %w", q.stream, err)
	}
	_, err = s.js.CreatePushConsumer(ctx, q.stream, jetstream.ConsumerConfig{
		Durable:        consumerName,
		DeliverSubject: s.inbox,
		AckPolicy:      jetstream.AckExplicitPolicy,
	})
	if err != nil {
		return fmt.Errorf("create consumer of stream %s: %w", q.stream, err)
	}
	return nil
}

func (s *Session) deleteStream(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := s.js.DeleteStream(ctx, s.queue.stream)
	if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return fmt.Errorf("delete stream %s: %w", s.queue.stream, err)
	}
	return nil
}

// MaxPayload returns the size in bytes of the largest message that the server accepts.
func (s *Session) MaxPayload() int { return int(s.conn.MaxPayload()) }

// Publish sends a copy of data without waiting for an acknowledgment.
func (s *Session) Publish(data []byte) error {
	return s.wrapPublishError(s.conn.Publish(s.queue.subject, data))
}

// PublishConfirmed sends a copy of data and waits for the acknowledgment.
func (s *Session) PublishConfirmed(ctx context.Context, data []byte) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_, err := s.js.Publish(ctx, s.queue.subject, data, jetstream.WithRetryAttempts(0))
	return s.wrapPublishError(err)
}

func (s *Session) wrapPublishError(err error) error {
	if err != nil {
		return fmt.Errorf("publish to stream %s: %w", s.queue.stream, err)
	}
	return nil
}

// Check returns nil if the server replies and still has the session's stream and
// consumer.
func (s *Session) Check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	consumer, err := s.js.PushConsumer(ctx, s.queue.stream, consumerName)
	if err == nil && consumer.CachedInfo().Config.DeliverSubject != s.inbox {
		err = errors.New("another process took its consumer; do two share an instance name?")
	}
	if err != nil {
		return fmt.Errorf("check stream %s: %w", s.queue.stream, err)
	}
	return nil
}

// Broken yields one error when the connection has ended.
func (s *Session) Broken() <-chan error { return s.broken }

// RemoveStream deletes the stream if it can. One that stays is replaced by the
// next session of the same name.
func (s *Session) RemoveStream(ctx context.Context) {
	if err := s.deleteStream(ctx); err != nil {
		s.queue.log.Warn("left a stream behind in NATS", "error", err)
	}
}

// Close ends the session without waiting for the server.
func (s *Session) Close() {
	s.disconnect()
	s.conn.Close()
}

// A dialer creates sockets that close when ctx ends. The NATS client takes no
// context for its handshake or its writes, so nothing else interrupts them when a
// server stops responding.
type dialer struct{ ctx context.Context }

func (d dialer) Dial(network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: timeout}).DialContext(d.ctx, network, address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(d.ctx, func() { conn.Close() })
	return conn, nil
}
