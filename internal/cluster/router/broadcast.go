package router

import (
	"bytes"
	"slices"

	"tlcache/internal/cluster"
	"tlcache/protocol"
)

// broadcast runs request on every node, and adds up the replies.
func (p pipeline) broadcast(request protocol.Request) (done int, err error) {
	requests := []protocol.Request{request}
	if p.node.AwaitBarrier() != nil {
		return p.reject(requests, cluster.ErrUnavailable), nil
	}
	var links []*cluster.Link
	for _, peer := range p.node.Peers() {
		link, err := peer.Open(p.out.RESP3)
		if err != nil {
			p.out.WriteError("CLUSTERDOWN " + err.Error())
			return 1, nil
		}
		defer link.Release()
		links = append(links, link)
	}
	for _, link := range links {
		link.Queue(request)
		link.Send(p.ctx, cluster.LeaseTimeout)
	}
	local := p
	local.out = &protocol.Writer{RESP3: p.out.RESP3}
	done, err = local.runChecked(requests, false, false)
	sum := local.out.Buf
	for _, link := range links {
		reply, err := link.ReadReply(nil)
		if err != nil {
			reply = slices.Concat([]byte("-CLUSTERDOWN a node did not reply to "), bytes.ToUpper(request[0]), []byte("\r\n"))
		}
		sum = addReplies(sum, reply)
	}
	p.out.Buf = append(p.out.Buf, sum...)
	return done, err
}

// addReplies adds integers and concatenates arrays. If either reply is an error, it returns the
// first error.
func addReplies(a, b []byte) []byte {
	if a[0] == '-' || b[0] == '+' {
		return a
	} else if b[0] == '-' {
		return b
	}
	headerA, elementsA, _ := bytes.Cut(a, []byte("\r\n"))
	headerB, elementsB, _ := bytes.Cut(b, []byte("\r\n"))
	x, _ := protocol.ParseInt(headerA[1:])
	y, _ := protocol.ParseInt(headerB[1:])
	var sum protocol.Writer
	if a[0] == ':' {
		sum.WriteInt(x + y)
	} else {
		sum.WriteArrayHeader(int(x + y))
	}
	return slices.Concat(sum.Buf, elementsA, elementsB)
}
