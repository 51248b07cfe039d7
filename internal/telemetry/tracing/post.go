package tracing

import (
	"context"
	"slices"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"tlcache/fanout"
)

// A Post is the trace of one TWEET.POST, and a [fanout.Observer].
type Post struct {
	*Tracer
	span     trace.Span
	ctx      context.Context // holds only the span context, because fan-out may retain it for a long time
	position uint64
}

// StartPost continues the trace in ctx, or starts one. It returns nil if the
// trace is not sampled.
func (t *Tracer) StartPost(ctx context.Context, author uint64) *Post {
	_, span := t.tracer.Start(ctx, "TWEET.POST")
	if !span.IsRecording() {
		return nil
	}
	span.SetAttributes(newIDAttribute("tlcache.author", author))
	return &Post{Tracer: t, span: span, ctx: trace.ContextWithSpanContext(context.Background(), span.SpanContext())}
}

// RecordLogPosition records the log position at which the post's record ends. It must be
// called in log order, before the record is appended.
func (p *Post) RecordLogPosition(position uint64) {
	p.position = position
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unsynced = append(p.unsynced, p)
}

// End ends the TWEET.POST span.
func (p *Post) End(tweet uint64, err error) {
	if err == nil {
		p.span.SetAttributes(newIDAttribute("tlcache.tweet", tweet))
	}
	endSpan(p.span, time.Now(), err)
	p.span = nil
}

// RecordSync adds a log.sync span to each post up to position, after an append that
// started at startTime has made them durable.
func (t *Tracer) RecordSync(position uint64, startTime time.Time) {
	t.mu.Lock()
	n := slices.IndexFunc(t.unsynced, func(p *Post) bool { return p.position > position })
	if n < 0 {
		n = len(t.unsynced)
	}
	synced := slices.Clone(t.unsynced[:n])
	t.unsynced = slices.Delete(t.unsynced, 0, n)
	t.mu.Unlock()

	now := time.Now()
	for _, p := range synced {
		_, span := t.tracer.Start(p.ctx, "log.sync", trace.WithTimestamp(startTime),
			trace.WithAttributes(attribute.Int64("tlcache.log.position", int64(p.position))))
		endSpan(span, now, nil)
	}
}

// Attempted adds the spans of one delivery attempt for a chunk.
func (p *Post) Attempted(a fanout.Attempt) {
	ctx, chunk := p.tracer.Start(p.ctx, "fanout.chunk", trace.WithTimestamp(a.Sent), trace.WithSpanKind(trace.SpanKindProducer),
		trace.WithAttributes(
			attribute.String("messaging.system", "nats"),
			attribute.Int64("tlcache.chunk", int64(a.Chunk)),
			attribute.Int("tlcache.chunk.posts", a.Posts),
			attribute.Int("tlcache.chunk.retries", a.Retries),
		))
	if !a.Received.IsZero() {
		_, delivery := p.tracer.Start(ctx, "fanout.deliver", trace.WithTimestamp(a.Received), trace.WithSpanKind(trace.SpanKindConsumer),
			trace.WithAttributes(attribute.Int("tlcache.deliveries", a.Entries)))
		endSpan(delivery, a.Ended, a.Err)
	}
	endSpan(chunk, a.Ended, a.Err)
}

func endSpan(span trace.Span, endTime time.Time, err error) {
	if err != nil {
		span.SetStatus(codes.Error, err.Error())
	}
	span.End(trace.WithTimestamp(endTime))
}

// newIDAttribute formats n as a string, because OpenTelemetry has no unsigned
// type.
func newIDAttribute(key string, n uint64) attribute.KeyValue {
	return attribute.String(key, strconv.FormatUint(n, 10))
}
