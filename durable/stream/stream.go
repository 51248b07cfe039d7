// Package stream stores a cluster's log in a replicated JetStream stream.
//
// Each message carries the sequence number of its predecessor, and the server
// rejects it unless that is the last one. The log therefore has one history even if
// several nodes act as the writer, and a former writer's append fails. Choosing the
// writer is left to package cluster.
package stream

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"tlcache/durable"
)

const (
	// RequestTimeout is the timeout of one NATS request.
	RequestTimeout = time.Second
	retryDelay     = 25 * time.Millisecond

	// FormatVersion is the format of the records that this version writes. A log
	// of format 1 holds a subset of them.
	FormatVersion = "2"
)

// Errors that callers branch on.
var (
	ErrTrimmed = fmt.Errorf("follow the cluster: %w", durable.ErrTrimmed)
	// ErrReadFailed marks read failures that a retry may resolve.
	ErrReadFailed = errors.New("read the cluster's log")
	ErrFenced     = errors.New("another node has become the writer")
	// ErrFull means that NATS has no storage left for an append.
	ErrFull = errors.New("NATS has no storage left for the cluster's log")
	// ErrUnknownFormat means that a newer version has written the log.
	ErrUnknownFormat = errors.New("this tlcache reads formats 1 and " + FormatVersion)
)

// A Stream is safe for concurrent use.
type Stream struct {
	// Identity is random, and distinguishes this log from any other of the same name.
	Identity string

	js     jetstream.JetStream
	stream jetstream.Stream
	name   string
	prefix string
	usage  usage

	mu      sync.Mutex
	offsets [4]readOffset // where recent reads ended, newest first
}

// Open finds a cluster's stream, or creates it. If requireSync is set, it fails
// unless VerifySync succeeds.
func Open(ctx context.Context, js jetstream.JetStream, cluster string, requireSync bool) (*Stream, error) {
	s := &Stream{js: js, name: "TLCACHE_" + cluster + "_LOG"}
	// Every subject contains the identity, so that a node whose stream was deleted
	// cannot read or write a new stream of the same name.
	setIdentity := func(identity string) { s.Identity, s.prefix = identity, "tlcache."+cluster+"."+identity+"." }
	var err error
	if s.stream, err = js.Stream(ctx, s.name); errors.Is(err, jetstream.ErrStreamNotFound) {
		setIdentity(strings.ToLower(rand.Text()[:16]))
		cfg := jetstream.StreamConfig{
			Name: s.name, Subjects: []string{s.subject("log.*")}, Storage: jetstream.FileStorage,
			Discard: jetstream.DiscardNew, AllowDirect: true, DenyDelete: true,
			RePublish: &jetstream.RePublish{Source: s.subject("log.*"), Destination: s.subject("live.{{wildcard(1)}}")},
			Metadata:  map[string]string{"identity": s.Identity, "format": FormatVersion},
		}
		if requireSync {
			cfg.Placement = &jetstream.Placement{Tags: []string{SyncTag}}
		}
		s.stream, err = CreateReplicated(func(replicaCount int) (jetstream.Stream, error) {
			cfg.Replicas = replicaCount
			return js.CreateStream(ctx, cfg)
		})
		if requireSync && hasErrorCode(err, codeNoSuitablePeers) {
			err = explainPlacementError(ctx, js.Conn(), err)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("open stream %s: %w", s.name, err)
	}
	metadata := s.stream.CachedInfo().Config.Metadata
	if format := metadata["format"]; format != "1" && format != FormatVersion {
		return nil, fmt.Errorf("stream %s has format %q: %w", s.name, format, ErrUnknownFormat)
	}
	setIdentity(metadata["identity"])
	info, err := s.Refresh(ctx)
	if err == nil && requireSync {
		err = s.VerifySync(ctx, info)
	}
	return s, err
}

// UpgradeFormat marks a log of format 1 as FormatVersion, so that nodes that read
// only format 1 cannot join. None of them may be running.
func (s *Stream) UpgradeFormat(ctx context.Context) error {
	if s.stream.CachedInfo().Config.Metadata["format"] == FormatVersion {
		return nil
	}
	err := updateConfig(ctx, s.js, s.name, func(cfg *jetstream.StreamConfig) { cfg.Metadata["format"] = FormatVersion })
	if err != nil {
		return fmt.Errorf("upgrade stream %s to format %s: %w", s.name, FormatVersion, err)
	}
	return nil
}

const (
	partSubject    = "log.part"
	barrierSubject = "log.barrier"
	paddingSubject = "log.padding"
)

func (s *Stream) subject(suffix string) string { return s.prefix + suffix }
