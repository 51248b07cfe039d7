package router

import (
	"context"

	"tlcache/internal/cluster"
	"tlcache/protocol"
)

// A Call is one typed operation.
type Call struct {
	Name    string
	IsWrite bool
	// Key, if HasKey, is the key of the timeline that the call reads.
	Key    []byte
	HasKey bool

	// RunLocally runs the operation on this node, and returns the error of waiting for the log.
	RunLocally func() error
	// Encode returns the operation's request, for another node.
	Encode func() ([]byte, error)
}

// RouteCall runs call on the appropriate node. It returns the other node's encoded response, or
// nil if the call ran on this node.
func (r *Router) RouteCall(ctx context.Context, call Call) (response []byte, err error) {
	if call.IsWrite {
		return r.routeWriteCall(ctx, call)
	}
	if call.HasKey {
		if owner := r.findOwner(call.Key); owner != nil {
			// Any node can read any timeline, so a failure falls back to this node.
			if link, err := owner.Open(false); err == nil {
				if response, err := sendCall(ctx, link, cluster.ShortTimeout, call); err == nil {
					return response, nil
				}
			}
		}
	}
	if r.node.AwaitBarrier() != nil {
		return nil, cluster.ErrUnavailable
	}
	return nil, r.runConfirmed(false, call.RunLocally)
}

func (r *Router) routeWriteCall(ctx context.Context, call Call) (response []byte, err error) {
	link, err := r.node.OpenWriterLink(false)
	switch {
	case err != nil:
		return nil, cluster.ErrUnavailable
	case link == nil:
		return nil, r.runConfirmed(true, call.RunLocally)
	}
	if response, err = sendCall(context.WithoutCancel(ctx), link, cluster.LongTimeout, call); err != nil {
		return nil, ErrOutcomeUnknown
	}
	return response, nil
}

// sendCall runs call on the peer of link, and releases link.
func sendCall(ctx context.Context, link *cluster.Link, timeout cluster.ReplyTimeout, call Call) (response []byte, err error) {
	defer link.Release()
	request, err := call.Encode()
	if err != nil {
		return nil, err
	}
	link.Queue(protocol.Request{[]byte("CLUSTER"), []byte("CALL"), []byte(call.Name), request})
	link.Send(ctx, timeout)
	reply, err := link.ReadReply(nil)
	if err != nil {
		return nil, err
	}
	return protocol.ParseBulkReply(reply)
}
