package cluster

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"tlcache/internal/util/slot"
)

// A View is an immutable snapshot of the members, as seen by one node.
type View struct {
	// Members are in order of address, so those that are joining come first.
	Members []*Member
	owners  [slot.PartitionCount]uint16 // indexes of Serving

	updatedAt, connectedSince time.Time
	isStable                  bool // an absent node has lost its lease
}

// View returns the current view.
func (n *Node) View() *View { return n.view.Load() }

// IsSelf reports whether a member is this node.
func (n *Node) IsSelf(m *Member) bool { return m.Run == n.run }

// IsWriter reports whether a member made the last append that this node knows of.
func (n *Node) IsWriter(m *Member) bool { return m.Run == n.writer.Load() }

// Writer returns the writer's last heartbeat, or nil.
func (n *Node) Writer() *Member { return n.View().Member(n.writer.Load()) }

// Self returns this node's current state.
func (n *Node) Self() *Member { return n.self.Load() }

// ID returns the member's name in CLUSTER replies, which is stable across restarts.
func (m *Member) ID() string {
	sum := sha256.Sum256([]byte(m.Addr))
	return hex.EncodeToString(sum[:20])
}

// Serving returns the members that have joined.
func (v *View) Serving() []*Member {
	members := v.Members
	for len(members) > 0 && members[0].Addr == "" {
		members = members[1:]
	}
	return members
}

// Member returns the serving member with the given run id, or nil.
func (v *View) Member(run uint64) *Member {
	for _, m := range v.Serving() {
		if m.Run == run {
			return m
		}
	}
	return nil
}

// LagBytes returns how far m is behind the most advanced member, by their last
// heartbeats.
func (v *View) LagBytes(m *Member) (lag int64) {
	for _, other := range v.Members {
		lag = max(lag, int64(other.Position-m.Position))
	}
	return lag
}

// owner returns the member that keeps a partition's windows, or nil.
func (v *View) owner(partition int) *Member {
	if serving := v.Serving(); len(serving) > 0 {
		return serving[v.owners[partition]]
	}
	return nil
}

// A Range is an inclusive range of slots.
type Range struct{ First, Last int }

// Slots returns the slots that a member owns.
func (v *View) Slots(m *Member) (ranges []Range) {
	const size = slot.Count / slot.PartitionCount
	for partition := range slot.PartitionCount {
		switch first, last := partition*size, len(ranges)-1; {
		case v.owner(partition) != m:
		case last >= 0 && ranges[last].Last == first-1:
			ranges[last].Last += size
		default:
			ranges = append(ranges, Range{first, first + size - 1})
		}
	}
	return ranges
}

// setMembers sets Members and assigns the partitions to them.
func (v *View) setMembers(members []*Member, old *View) {
	slices.SortFunc(members, func(a, b *Member) int { return cmp.Or(strings.Compare(a.Addr, b.Addr), b.Started.Compare(a.Started)) })
	// A restarted node replaces the earlier member at its address.
	sameAddr := func(a, b *Member) bool { return a.Addr == b.Addr && a.Addr != "" }
	v.Members = slices.CompactFunc(members, sameAddr)
	if v.owners = old.owners; !slices.EqualFunc(v.Serving(), old.Serving(), sameAddr) {
		v.owners = assignPartitions(v.Serving())
	}
}

// assignPartitions implements rendezvous hashing with bounded loads. Every node computes the
// same result, and a change of members moves few partitions other than those of the
// member that joins or leaves.
func assignPartitions(members []*Member) (owners [slot.PartitionCount]uint16) {
	type candidate struct {
		score             uint64
		partition, member int
	}
	var candidates []candidate
	for i, m := range members {
		for partition := range slot.PartitionCount {
			sum := sha256.Sum256(append([]byte(m.Addr), byte(partition)))
			candidates = append(candidates, candidate{binary.BigEndian.Uint64(sum[:]), partition, i})
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Compare(a.score, b.score) })
	var taken [slot.PartitionCount]bool
	loads := make([]int, len(members))
	for _, b := range candidates {
		if !taken[b.partition] && loads[b.member]*len(members) < slot.PartitionCount {
			owners[b.partition], taken[b.partition] = uint16(b.member), true
			loads[b.member]++
		}
	}
	return owners
}
