// Package router decides on which node of a cluster a client's request runs, and makes the
// result linearizable: a write runs on the writer, and a read runs after a barrier, on the
// owner of its timeline if it has one. It routes RESP pipelines and typed calls, and knows
// the meaning of neither.
package router

import (
	"errors"

	"tlcache/internal/cluster"
	"tlcache/internal/engine"
)

// ErrOutcomeUnknown means that a write may or may not have been committed.
var ErrOutcomeUnknown = errors.New("the cluster did not confirm the write")

// A Router routes the requests of one session. It is not safe for concurrent use.
type Router struct {
	// IsPeer indicates that the session's client is another node, which has chosen this node
	// for its reads and broadcasts.
	IsPeer bool

	node  *cluster.Node
	tx    *engine.Tx
	relay relay
}

// New returns the router of the session that uses tx.
func New(node *cluster.Node, tx *engine.Tx) *Router { return &Router{node: node, tx: tx} }

// Close abandons the requests that other nodes are running.
func (r *Router) Close() { r.relay.close() }

// runConfirmed calls run, which executes requests on this node and waits for the log. It returns
// nil if their results may be revealed. Otherwise it returns ErrOutcomeUnknown if they logged a
// write, and cluster.ErrUnavailable if not.
//
// A read must follow a barrier. A write needs proof that this node was still the writer, and so
// had every earlier write. An append is such proof; a write that changed nothing takes a barrier.
func (r *Router) runConfirmed(isWrite bool, run func() error) error {
	term, before := r.node.Term(), r.tx.LoggedPosition()
	err := run()
	switch hasLogged := r.tx.LoggedPosition() > before; {
	case err == nil && (!isWrite || hasLogged || r.isStillWriter(term)):
		return nil
	case hasLogged:
		return ErrOutcomeUnknown
	}
	return cluster.ErrUnavailable
}

func (r *Router) isStillWriter(term cluster.Term) bool {
	return term != cluster.Term{} && r.node.AwaitBarrier() == nil && r.node.Term() == term
}

// findOwner returns the node that should read the timeline with key, or nil for this node.
func (r *Router) findOwner(key []byte) *cluster.Peer {
	if r.IsPeer {
		return nil
	}
	return r.node.SelectReader(key)
}
