package resp

import (
	"context"
	"errors"
	"math"
	"strconv"

	"tlcache/internal/api/resp/command"
	"tlcache/internal/state/pubsub"
	"tlcache/server"
)

const (
	messagesPerTake = 64
	// maxDrainBytes limits the messages that a subscriber is sent after shutdown has begun.
	maxDrainBytes = 3 * server.FlushBytes
)

var errUnconfirmedMessages = errors.New("subscriber has lost messages or replies, because the log did not confirm their writes")

// A publisher is the part of a Session that limits its announcements.
type publisher struct {
	pubsub.Publisher
	hasAnnounced bool // in the current batch
}

func subscribeCommands() []command.Spec {
	return []command.Spec{
		{
			Name: "SUBSCRIBE", Syntax: "key...", Arity: -2, Flags: command.WhileSubscribed | command.NotInMulti | command.AfterBarrier,
			Summary: "Listens for each entry that a push or a post makes visible in a timeline. A subscriber that stops reading or stays far behind is disconnected.",
			Reply:   "Pub/Sub messages of the form `id author flags retweet-of`, with 0 for no retweet.",
			Run:     withSession((*Session).subscribe),
		},
		{
			Name: "UNSUBSCRIBE", Syntax: "[key...]", Arity: -1, Flags: command.WhileSubscribed | command.NotInMulti,
			Summary: "Stops listening to some timelines, or to all.",
			Reply:   "As Redis.",
			Run:     withSession((*Session).unsubscribe),
		},
	}
}

// awaitAnnouncer starts a batch. It writes the queued messages that are due, if withMessages, and
// reports whether the batch's requests may run. If it returns false despite hasRequests, it has
// written messages, which must be sent first.
//
// A subscriber's request waits for the messages of all earlier writes. Another session waits only
// if it has filled the backlog.
func (s *Session) awaitAnnouncer(ctx context.Context, hasRequests, withMessages bool) (mayRun bool) {
	s.publisher.hasAnnounced = false
	switch {
	case s.backend.SubscriptionCount() == 0:
		if s.publisher.Publisher != (pubsub.Publisher{}) {
			s.Service.Hub().AwaitAdmission(&s.publisher.Publisher)
		}
		return true
	case !withMessages || hasRequests && s.backend.MessageQueue().AwaitBarrier():
		return true
	case !hasRequests && ctx.Err() != nil: // the server is draining, so this may be the last call
		queue := s.backend.MessageQueue()
		for end := len(s.out.Buf) + maxDrainBytes; len(s.out.Buf) < end && !queue.AwaitBarrier(); {
			s.writeMessages(server.FlushBytes)
		}
		queue.ClearBarrier()
	default:
		s.writeMessages(server.FlushBytes)
	}
	return false
}

// mustAwaitAnnouncer reports whether a batch that has announced entries must end before a command
// with spec, which is nil if it is unknown.
func (s *Session) mustAwaitAnnouncer(spec *command.Spec) bool {
	followsOwnMessages := spec != nil && spec.Flags&command.WhileSubscribed != 0 && s.backend.SubscriptionCount() > 0
	return followsOwnMessages || s.Service.Hub().IsThrottled(&s.publisher.Publisher)
}

// callChargedHandler calls the handler of a write, and charges its announcements to the session.
func (s *Session) callChargedHandler(spec *command.Spec) error {
	start := s.backend.AnnouncementOffset()
	err := spec.Run(s.call)
	if end := s.backend.AnnouncementOffset(); end > start {
		s.publisher.hasAnnounced = true
		s.Service.Hub().Charge(&s.publisher.Publisher, start, end)
	}
	return err
}

// endSubscriberCall receives the results of a subscriber's Execute, and returns its error.
func (s *Session) endSubscriberCall(done int, err error) error {
	if !s.backend.HasSubscriber() {
		return err
	}
	queue := s.backend.MessageQueue()
	if done > 0 {
		queue.ClearBarrier() // its request may have been rejected, or relayed to another node
	}
	if errors.Is(err, server.ErrQuit) && !s.hasQuit {
		queue.Abort()
		return errUnconfirmedMessages
	}
	return err
}

// writeMessages writes queued messages until it has written about maxBytes.
func (s *Session) writeMessages(maxBytes int) {
	for start := len(s.out.Buf); len(s.out.Buf)-start < maxBytes; {
		batch, hasMore := s.backend.TakeMessages(messagesPerTake)
		for _, a := range batch.Announcements {
			var buffer [4 * len("18446744073709551615 ")]byte
			text := strconv.AppendUint(buffer[:0], a.Entry.ID, 10)
			for _, field := range []uint64{a.Entry.Author, uint64(a.Entry.Flags), a.Entry.RetweetOf} {
				text = strconv.AppendUint(append(text, ' '), field, 10)
			}
			s.writePushHeader("message", batch.Key)
			s.out.WriteBulk(text)
		}
		if !hasMore {
			return
		}
	}
	s.conn.Wake()
}

// isSubscribedInRESP2 reports whether the connection may carry only messages and a few commands.
func (s *Session) isSubscribedInRESP2(isRESP3 bool) bool {
	return !isRESP3 && s.backend.SubscriptionCount() > 0
}

func (s *Session) subscribe(a *command.Args) error {
	keys := a.ParseKeys(len(a.Rest))
	if a.Err != nil {
		return a.Err
	}
	return s.backend.Subscribe(keys, s.conn, func(key string) { s.writeConfirmation("subscribe", key) })
}

func (s *Session) unsubscribe(a *command.Args) error {
	s.backend.ReleaseLockFor(len(a.Rest))
	var keys []string
	for _, key := range a.Rest {
		keys = append(keys, string(key))
	}
	if keys == nil {
		keys = s.backend.ListSubscriptions()
	}
	if len(keys) == 0 {
		s.out.WritePushHeader(3)
		s.out.WriteBulkString("unsubscribe")
		s.out.WriteNull()
		s.out.WriteInt(0)
	}
	s.backend.Unsubscribe(keys,
		func() { s.writeMessages(math.MaxInt) }, // no message may follow the confirmation
		func(key string) { s.writeConfirmation("unsubscribe", key) })
	return nil
}

func (s *Session) writeConfirmation(kind, key string) {
	s.writePushHeader(kind, key)
	s.out.WriteInt(int64(s.backend.SubscriptionCount()))
}

// writePushHeader writes the first two of a Pub/Sub frame's three elements.
func (s *Session) writePushHeader(kind, key string) {
	s.out.WritePushHeader(3)
	s.out.WriteBulkString(kind)
	s.out.WriteBulkString(key)
}
