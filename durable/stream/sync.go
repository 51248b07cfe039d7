package stream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// SyncTag is the server tag by which an operator declares that a NATS server
	// has sync_interval: always. Only the system account can read that setting.
	SyncTag = "sync:always"

	// Every server replies to this subject, for any account, with its name and tags.
	serverPingSubject = "$SYS.REQ.ACCOUNT.PING.STATZ"
)

// ErrNotSynced means that a server that holds or would hold the log lacks SyncTag.
var ErrNotSynced = errors.New(`--fsync always requires NATS to sync every write: add 'jetstream { sync_interval: always }' and ` +
	`'server_tags: ["` + SyncTag + `"]' to the configuration of every NATS server and restart it, ` +
	`or pass --fsync everysec to accept that a power failure can lose the writes of NATS's last sync_interval`)

// serverTags maps the names of JetStream servers to whether they have SyncTag.
type serverTags map[string]bool

// fetchServerTags collects replies until all named servers have replied, or for
// RequestTimeout if they do not or names is empty.
func fetchServerTags(ctx context.Context, conn *nats.Conn, names []string) (serverTags, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	replies, err := conn.SubscribeSync(conn.NewInbox())
	if err != nil {
		return nil, err
	}
	defer func() { _ = replies.Unsubscribe() }() // fails only if the connection is closed
	if err := conn.PublishRequest(serverPingSubject, replies.Subject, []byte(`{"include_unused":true}`)); err != nil {
		return nil, err
	}
	tags := serverTags{}
	isMissing := func(name string) bool { _, ok := tags[name]; return !ok }
	for len(names) == 0 || slices.ContainsFunc(names, isMissing) {
		message, err := replies.NextMsgWithContext(ctx)
		if err != nil {
			break
		}
		var reply struct {
			Server struct {
				Name      string   `json:"name"`
				Tags      []string `json:"tags"`
				JetStream bool     `json:"jetstream"`
			} `json:"server"`
		}
		if json.Unmarshal(message.Data, &reply) == nil && reply.Server.JetStream {
			tags[reply.Server.Name] = slices.Contains(reply.Server.Tags, SyncTag)
		}
	}
	return tags, nil
}

// checkTagged returns ErrNotSynced if one of the named servers replied without SyncTag.
func (tags serverTags) checkTagged(names []string) error {
	untagged := slices.DeleteFunc(slices.Sorted(slices.Values(names)), func(name string) bool {
		isTagged, hasReplied := tags[name]
		return isTagged || !hasReplied
	})
	if len(untagged) > 0 {
		return fmt.Errorf("NATS server %s lacks the tag %s: %w", strings.Join(untagged, ", "), SyncTag, ErrNotSynced)
	}
	return nil
}

// explainPlacementError returns ErrNotSynced if the log cannot be created because
// too few servers have SyncTag. Otherwise it returns cause: placement also fails
// while a NATS cluster is starting.
func explainPlacementError(ctx context.Context, conn *nats.Conn, cause error) error {
	tags, _ := fetchServerTags(ctx, conn, nil) // without replies, cause is returned
	var untagged []string
	for name, isTagged := range tags {
		if !isTagged {
			untagged = append(untagged, name)
		}
	}
	if len(untagged) > 0 && len(tags)-len(untagged) < clusteredReplicaCount {
		return tags.checkTagged(untagged)
	}
	return cause
}

func hasSyncPlacement(cfg *jetstream.StreamConfig) bool {
	return cfg.Placement != nil && slices.Contains(cfg.Placement.Tags, SyncTag)
}

// VerifySync returns nil if every reachable server that holds a replica has
// SyncTag, ErrNotSynced if one lacks it, and another error if that is unknown.
// Placement alone is not proof: a single server ignores it, and a clustered one
// keeps its replicas after it loses the tag.
func (s *Stream) VerifySync(ctx context.Context, info *jetstream.StreamInfo) error {
	if info.Cluster == nil || info.Cluster.Leader == "" {
		return fmt.Errorf("stream %s has no leader", s.name)
	}
	names := []string{info.Cluster.Leader}
	required := slices.Clone(names) // the servers that must reply
	for _, replica := range info.Cluster.Replicas {
		if names = append(names, replica.Name); replica.Current && !hasSyncPlacement(&info.Config) {
			required = append(required, replica.Name)
		}
	}
	tags, err := fetchServerTags(ctx, s.js.Conn(), names)
	if err != nil {
		return err
	}
	if err := tags.checkTagged(names); err != nil {
		return err
	}
	for _, name := range required {
		if !tags[name] {
			return fmt.Errorf("cannot verify the tag %s for --fsync always: NATS server %s did not reply to %s, to which this user must be allowed to publish",
				SyncTag, name, serverPingSubject)
		}
	}
	return nil
}

// RestrictPlacement makes NATS put future replicas only on servers with SyncTag.
func (s *Stream) RestrictPlacement(ctx context.Context, info *jetstream.StreamInfo) error {
	if hasSyncPlacement(&info.Config) {
		return nil
	}
	err := updateConfig(ctx, s.js, s.name, func(cfg *jetstream.StreamConfig) {
		if cfg.Placement == nil {
			cfg.Placement = new(jetstream.Placement)
		}
		if !hasSyncPlacement(cfg) {
			cfg.Placement.Tags = append(cfg.Placement.Tags, SyncTag)
		}
	})
	if err != nil {
		return fmt.Errorf("place stream %s on servers with the tag %s: %w", s.name, SyncTag, err)
	}
	return nil
}
