package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"tlcache/durable/stream"
	"tlcache/internal/state"
	"tlcache/internal/state/record"
)

const (
	eventsAge      = 24 * time.Hour
	eventsBytes    = 1 << 30
	eventsInterval = 100 * time.Millisecond
	// maxEventMessageBytes applies unless the server's max_payload is lower.
	maxEventMessageBytes = 1 << 20

	// progressHeader is the log position up to which all events are published.
	progressHeader = "Tlcache-Position"
)

// An event is a record.Event that is about to be published.
type event record.Event

// jsonOptions replaces invalid UTF-8 with U+FFFD, escapes U+2028 and U+2029, which
// some consumers treat as line breaks, encodes a nil Member.Certificate as null,
// and encodes a time.Duration, which has no default form, in nanoseconds.
var jsonOptions = json.JoinOptions(
	jsontext.AllowInvalidUTF8(true), jsontext.EscapeForJS(true), json.FormatNilSliceAsNull(true), jsonv1.FormatDurationAsNano(true),
)

// buildEvent returns the event for r, if it has one. The event points into r.
func buildEvent(r *record.Record) (e event, ok bool) {
	if build := state.GetRecordType(r.Op).Event; build != nil {
		return event(build(r)), true
	}
	return event{}, false
}

// events is the stream that notifies consumers of changes to tweets. Each message is
// JSON Lines, because one message per event would cost more than the log itself.
type events struct {
	js            jetstream.JetStream
	stream        jetstream.Stream
	name, subject string
	published     atomic.Uint64 // a log position
}

func openEvents(ctx context.Context, js jetstream.JetStream, cluster string) (_ *events, err error) {
	e, name := &events{js: js, subject: "tlcache." + cluster + ".events"}, "TLCACHE_"+cluster+"_EVENTS"
	e.name = name
	if e.stream, err = js.Stream(ctx, name); errors.Is(err, jetstream.ErrStreamNotFound) {
		e.stream, err = stream.CreateReplicated(func(replicaCount int) (jetstream.Stream, error) {
			return js.CreateStream(ctx, jetstream.StreamConfig{Name: name, Subjects: []string{e.subject}, Replicas: replicaCount, MaxAge: eventsAge})
		})
	}
	if err != nil {
		return nil, fmt.Errorf("open stream %s: %w", name, err)
	}
	return e, nil
}

// publishEvents is a task of the writer. It resumes after the last message, so a
// change of writer can repeat events but cannot skip any.
func (n *Node) publishEvents(ctx context.Context) {
	resumed := false
	runPeriodically(ctx, eventsInterval, func() {
		var err error
		if !resumed {
			err = n.resumeEvents(ctx)
			resumed = err == nil
		}
		if resumed && n.events.published.Load() < n.engine.DurablePosition() {
			err = n.events.publishFrom(ctx, n.log)
		}
		if errors.Is(err, stream.ErrTrimmed) {
			resumed = false // the previous writer's trim was still in flight
		}
		if ctx.Err() == nil {
			n.health.report(checkEvents, err)
		}
	})
}

func (n *Node) resumeEvents(ctx context.Context) error {
	position, err := n.log.Start(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, stream.RequestTimeout)
	defer cancel()
	last, err := n.events.stream.GetLastMsgForSubject(ctx, n.events.subject)
	if err == nil {
		// A position beyond the log's end belongs to an earlier log of the same name.
		if progress, _ := strconv.ParseUint(last.Header.Get(progressHeader), 10, 64); progress <= n.engine.DurablePosition() {
			position = max(position, progress)
		}
	} else if !errors.Is(err, jetstream.ErrMsgNotFound) {
		return err
	}
	n.events.published.Store(position)
	return nil
}

func (e *events) publishFrom(ctx context.Context, log *stream.Stream) error {
	var lines bytes.Buffer
	position := e.published.Load()
	maxBytes := int(min(e.js.Conn().MaxPayload(), maxEventMessageBytes)) - stream.HeaderAllowanceBytes
	err := log.ReadFrom(ctx, position, func(data []byte) error {
		return record.ForEach(data, position, func(r *record.Record, end uint64) error {
			start := position
			position = end
			change, ok := buildEvent(r)
			if !ok {
				return nil
			}
			change.Position = end
			line, err := change.encodeLine(maxBytes)
			switch {
			case err != nil:
			case r.Op == state.OpFlush:
				lines.Reset()
				err = e.stream.Purge(ctx)
			case lines.Len()+len(line) > maxBytes:
				err = e.send(ctx, &lines, start)
			}
			lines.Write(line)
			return err
		})
	})
	if err != nil {
		return err
	}
	return e.send(ctx, &lines, position)
}

// encodeLine returns e as a line of JSON, truncated if it would exceed maxBytes.
func (e event) encodeLine(maxBytes int) ([]byte, error) {
	line, err := json.Marshal(&e, jsonOptions)
	if len(line) >= maxBytes && !e.Truncated {
		e.Text, e.Sources, e.Truncated = nil, nil, true
		return e.encodeLine(maxBytes)
	}
	return append(line, '\n'), err
}

// send publishes lines, which holds the events up to position, and resets it.
func (e *events) send(ctx context.Context, lines *bytes.Buffer, position uint64) error {
	if lines.Len() > 0 {
		ctx, cancel := context.WithTimeout(ctx, stream.RequestTimeout)
		defer cancel()
		header := nats.Header{progressHeader: {strconv.FormatUint(position, 10)}}
		if _, err := e.js.PublishMsg(ctx, &nats.Msg{Subject: e.subject, Header: header, Data: lines.Bytes()}); err != nil {
			return err
		}
	}
	lines.Reset()
	e.published.Store(position)
	return nil
}
