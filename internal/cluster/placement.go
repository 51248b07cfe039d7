package cluster

import (
	"hash/maphash"
	"sync/atomic"

	"tlcache/internal/util/slot"
)

// hotReads is the read count at which this node serves a timeline that another node
// owns. Counts halve each second, so it takes 50 to 100 reads a second.
const hotReads = 100

// readCounts counts reads by key hash. A collision only makes a timeline resident on one
// more node.
type readCounts [1 << 16]atomic.Uint32

var readCountSeed = maphash.MakeSeed()

func (h *readCounts) add(key []byte) (hot bool) {
	return h[maphash.Bytes(readCountSeed, key)%uint64(len(h))].Add(1) >= hotReads
}

func (h *readCounts) decay() {
	for i := range h {
		if reads := h[i].Load(); reads > 0 {
			h[i].Store(reads / 2)
		}
	}
}

// SelectReader returns the peer that should read the timeline key. It returns nil if this
// node owns the key, the key is hot here, or a request to its owner has recently
// failed.
func (n *Node) SelectReader(key []byte) *Peer {
	owner := n.View().owner(slot.Partition(key))
	if owner == nil || owner.peer == nil || n.readCounts.add(key) || owner.peer.isSuspect() {
		return nil
	}
	return owner.peer
}

// Peers returns the other nodes that serve.
func (n *Node) Peers() (peers []*Peer) {
	for _, m := range n.View().Serving() {
		if m.peer != nil {
			peers = append(peers, m.peer)
		}
	}
	return peers
}

// dropForeignWindows evicts the idle windows in slots that other nodes own.
func (n *Node) dropForeignWindows() {
	n.readCounts.decay()
	v := n.View()
	for partition := range slot.PartitionCount {
		if owner := v.owner(partition); owner != nil && !n.IsSelf(owner) {
			n.engine.DropWindows(partition)
		}
	}
}
