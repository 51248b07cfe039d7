package router

import (
	"context"
	"slices"

	"tlcache/internal/cluster"
	"tlcache/protocol"
)

// A relay is a batch of requests that other nodes are running. Their replies are read only as
// fast as the client reads them.
type relay struct {
	targets []*cluster.Link // for each remaining request; nil for one that runs on this node
	links   []*cluster.Link // the distinct targets

	isWrite        bool
	skippedReplies int  // the replies to MULTI and the requests that it queued
	passedBarrier  bool // this node may serve the batch's reads
}

func (r *relay) close() {
	for _, link := range r.links {
		link.Release()
	}
	*r = relay{}
}

// sendToWriter relays a batch, or the transaction that its EXEC ends.
func (p pipeline) sendToWriter(link *cluster.Link, requests []protocol.Request) {
	transaction := p.executor.TakeTransaction()
	for _, request := range slices.Concat(transaction, requests) {
		link.Queue(request)
	}
	links := []*cluster.Link{link}
	p.relay = relay{targets: slices.Repeat(links, len(requests)), links: links, isWrite: true, skippedReplies: len(transaction)}
	// A node that is stopping must still report the outcome to its clients.
	link.Send(context.WithoutCancel(p.ctx), cluster.LongTimeout)
}

// sendToOwners relays the reads of other nodes' timelines, and reports whether there were any.
func (p pipeline) sendToOwners(requests []protocol.Request) (isRelayed bool) {
	r := &p.relay
	var peers []*cluster.Peer // of r.links
	for i, request := range requests {
		if p.getRoute(request) != TimelineRead || len(request) < 2 {
			continue
		}
		peer := p.findOwner(request[1])
		if peer == nil {
			continue
		}
		index := slices.Index(peers, peer)
		if index < 0 {
			link, err := peer.Open(p.out.RESP3)
			if err != nil {
				continue // any node can read any timeline
			}
			index, peers, r.links = len(peers), append(peers, peer), append(r.links, link)
		}
		if r.targets == nil {
			r.targets = make([]*cluster.Link, len(requests))
		}
		r.targets[i] = r.links[index]
		r.targets[i].Queue(request)
	}
	for _, link := range r.links {
		link.Send(p.ctx, cluster.ShortTimeout)
	}
	// This barrier overlaps those of the owners.
	r.passedBarrier = slices.Contains(r.targets, nil) && p.node.AwaitBarrier() == nil
	return r.targets != nil
}

// collectReplies writes the replies of the relayed batch in order, until the output has flushAt
// bytes. A read whose link has failed runs on this node.
func (p pipeline) collectReplies(requests []protocol.Request, flushAt int) (done int, err error) {
	r := &p.relay
	for len(r.targets) > 0 && len(p.out.Buf) < flushAt && err == nil {
		count, link := 1, r.targets[0]
		switch rest := requests[done:]; {
		case link != nil && r.copyReply(link, p.out):
		case r.isWrite:
			p.reject(rest[:1], ErrOutcomeUnknown)
		default:
			for count < len(r.targets) && r.targets[count] == nil {
				count++
			}
			if !r.passedBarrier && link != nil && !slices.Contains(r.targets, nil) {
				r.passedBarrier = p.node.AwaitBarrier() == nil
			}
			if r.passedBarrier {
				count, err = p.runChecked(rest[:count], false, true)
			} else {
				count = p.reject(rest[:len(r.targets)], cluster.ErrUnavailable)
			}
		}
		r.targets, done = r.targets[count:], done+count
	}
	if len(r.targets) == 0 {
		r.close()
	}
	return done, err
}

// copyReply appends the next reply of link to out, and reports false if link has failed.
func (r *relay) copyReply(link *cluster.Link, out *protocol.Writer) bool {
	for ; r.skippedReplies > 0; r.skippedReplies-- {
		_, _ = link.ReadReply(out.Buf) // every call after a failure fails too
	}
	var err error
	out.Buf, err = link.ReadReply(out.Buf)
	return err == nil
}
