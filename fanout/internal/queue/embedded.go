package queue

import (
	"fmt"

	"github.com/nats-io/nats-server/v2/server"
)

func startEmbedded(storeDir string) (*server.Server, error) {
	srv, err := server.NewServer(&server.Options{
		DontListen: true,
		NoSigs:     true, // or SIGTERM would exit the process before it drains
		NoLog:      true,
	})
	if err != nil {
		return nil, fmt.Errorf("embed NATS: %w", err)
	}
	srv.Start() // with no listener, it returns when the server is ready

	// Start could enable JetStream too, but would only log a failure.
	err = srv.EnableJetStream(&server.JetStreamConfig{
		StoreDir:  storeDir,
		MaxMemory: 2 * maxStreamBytes,
		MaxStore:  1, // zero would mean most of the disk
	})
	if err != nil {
		stopEmbedded(srv)
		return nil, fmt.Errorf("embed NATS in %s: %w", storeDir, err)
	}
	return srv, nil
}

func stopEmbedded(srv *server.Server) {
	srv.Shutdown()
	srv.WaitForShutdown()
}
