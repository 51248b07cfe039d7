package stream

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	clusteredReplicaCount = 3
	minReservationBytes   = 4 << 20
)

// JetStream API error codes that package jetstream does not export.
const (
	codeAccountStorageExceeded jetstream.ErrorCode = 10002
	codeNoSuitablePeers        jetstream.ErrorCode = 10005
	codeServerStorageExceeded  jetstream.ErrorCode = 10023
	codeReplicasNotSupported   jetstream.ErrorCode = 10074
	codeStoreFailed            jetstream.ErrorCode = 10077 // includes reaching max_bytes
)

func hasErrorCode(err error, codes ...jetstream.ErrorCode) bool {
	apiErr, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, apiErr.ErrorCode)
}

// IsStorageFull reports whether NATS rejected a message because the server, the
// account or the stream cannot store it.
func IsStorageFull(err error) bool {
	return hasErrorCode(err, codeAccountStorageExceeded, codeServerStorageExceeded, codeStoreFailed)
}

// CreateReplicated calls create with 3 replicas, and with 1 if JetStream is not
// clustered. The server's cluster name does not show which applies: a single
// leaf server has one.
func CreateReplicated[T any](create func(replicaCount int) (T, error)) (T, error) {
	created, err := create(clusteredReplicaCount)
	if hasErrorCode(err, codeReplicasNotSupported) {
		return create(1)
	}
	return created, err
}

// FetchInfo returns the current configuration and state of the named stream.
func FetchInfo(ctx context.Context, js jetstream.JetStream, name string) (*jetstream.StreamInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	stream, err := js.Stream(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("get info of stream %s: %w", name, err)
	}
	return stream.CachedInfo(), nil
}

// updateConfig applies edit to the current configuration of the named stream.
func updateConfig(ctx context.Context, js jetstream.JetStream, name string, edit func(*jetstream.StreamConfig)) error {
	info, err := FetchInfo(ctx, js, name)
	if err != nil {
		return err
	}
	edit(&info.Config)
	ctx, cancel := context.WithTimeout(ctx, 5*RequestTimeout)
	defer cancel()
	_, err = js.UpdateStream(ctx, info.Config)
	return err
}

// RaiseReplicas raises a stream to 3 replicas if JetStream is clustered. NATS
// rejects the update unless it has 3 suitable servers.
func RaiseReplicas(ctx context.Context, js jetstream.JetStream, info *jetstream.StreamInfo) error {
	if info.Config.Replicas >= clusteredReplicaCount || info.Cluster == nil || info.Cluster.Name == "" {
		return nil
	}
	err := updateConfig(ctx, js, info.Config.Name, func(cfg *jetstream.StreamConfig) {
		cfg.Replicas = max(cfg.Replicas, clusteredReplicaCount)
	})
	if err != nil && !hasErrorCode(err, codeReplicasNotSupported) {
		return fmt.Errorf("raise stream %s from %d to %d replicas: %w", info.Config.Name, info.Config.Replicas, clusteredReplicaCount, err)
	}
	return nil
}

// ReserveStorage sets max_bytes on a stream that has none: to targetBytes, or to
// at most half of what NATS can still reserve if that is less. A server whose
// store is full rejects every message and leaves its Raft groups, so each stream
// must reach its own limit first.
//
// NATS does not report a server's limit to an account, so the size is found by
// requesting twice the size and halving it after each rejection.
func ReserveStorage(ctx context.Context, js jetstream.JetStream, info *jetstream.StreamInfo, targetBytes int64) (err error) {
	if info.Config.MaxBytes > 0 {
		return nil
	}
	setMaxBytes := func(maxBytes int64) error {
		return updateConfig(ctx, js, info.Config.Name, func(cfg *jetstream.StreamConfig) { cfg.MaxBytes = maxBytes })
	}
	// NATS would delete the oldest messages to meet a limit below the current size.
	minBytes := max(minReservationBytes, 2*int64(info.State.Bytes))
	for size := max(targetBytes, minBytes); ; size = max(size/2, minBytes) {
		if err = setMaxBytes(2 * size); err == nil {
			return setMaxBytes(size)
		}
		if _, isRejected := errors.AsType[*jetstream.APIError](err); !isRejected || size == minBytes {
			return fmt.Errorf("reserve %d bytes for stream %s (see max_file_store in NATS): %w", 2*size, info.Config.Name, err)
		}
	}
}
