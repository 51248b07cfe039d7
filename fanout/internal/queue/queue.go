// Package queue is a JetStream work queue that one process both fills and
// drains, on an embedded NATS server or a remote one.
//
// A message may be lost or duplicated, and every [Session] starts with an empty
// stream. The caller must redial and resend.
package queue

import (
	"errors"
	"fmt"
	"log/slog"
	"regexp"

	"github.com/nats-io/nats-server/v2/server"

	"tlcache/internal/util/natsurl"
)

// Config locates a Queue.
type Config struct {
	URL      string // empty for an embedded server
	StoreDir string // for an embedded server
	Name     string // unique among the processes that share the server
	Log      *slog.Logger
}

// A Queue is a stream's address.
type Queue struct {
	url      string
	embedded *server.Server // nil if url is set
	stream   string
	subject  string
	log      *slog.Logger
}

var validName = regexp.MustCompile(`^[\w-]{1,64}$`)

// New checks cfg and starts the embedded server, if any. It dials nothing.
func New(cfg Config) (*Queue, error) {
	if cfg.URL == "" && cfg.Name == "" {
		cfg.Name = "embedded"
	}
	if !validName.MatchString(cfg.Name) {
		return nil, fmt.Errorf("instance name %q is not 1 to 64 letters, digits, hyphens and underscores", cfg.Name)
	}
	q := &Queue{
		url:     cfg.URL,
		stream:  "tlcache-fanout-" + cfg.Name,
		subject: "tlcache.fanout." + cfg.Name,
		log:     cfg.Log,
	}
	var err error
	switch {
	case cfg.URL != "":
		err = natsurl.Check(cfg.URL)
	case cfg.StoreDir == "":
		// The server would default to a directory that all processes share.
		err = errors.New("embedded NATS needs a store directory")
	default:
		q.embedded, err = startEmbedded(cfg.StoreDir)
	}
	if err != nil {
		return nil, err
	}
	return q, nil
}

// Close stops the embedded server, if any.
func (q *Queue) Close() {
	if q.embedded != nil {
		stopEmbedded(q.embedded)
	}
}
