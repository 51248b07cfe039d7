package cluster

import (
	"fmt"
	"testing"
	"time"

	"tlcache/internal/util/slot"
)

func buildView(nodes int) *View {
	var members []*Member
	for i := range nodes {
		members = append(members, &Member{Run: uint64(i + 1), Addr: fmt.Sprintf("10.0.0.%d:6380", i)})
	}
	v := new(View)
	v.setMembers(members, new(View))
	return v
}

func TestSlotsAreSharedEvenlyAndMoveLittle(t *testing.T) {
	for nodes := 2; nodes <= 12; nodes++ {
		before, after := buildView(nodes-1), buildView(nodes)
		all := 0
		for _, m := range after.Members {
			own := 0
			for _, r := range after.Slots(m) {
				own += r.Last - r.First + 1
			}
			if fair := slot.Count / nodes; own > fair*11/10 || own < fair*6/10 {
				t.Errorf("one of %d nodes has %d slots", nodes, own)
			}
			all += own
		}
		moved := 0
		for partition := range slot.PartitionCount {
			if before.owner(partition).Addr != after.owner(partition).Addr {
				moved++
			}
		}
		if all != slot.Count || moved > 2*slot.PartitionCount/nodes {
			t.Errorf("%d nodes have %d slots, and the last one's joining moved %d partitions", nodes, all, moved)
		}
	}
}

func TestRestartedNodeReplacesEarlierMember(t *testing.T) {
	now, v := time.Now(), new(View)
	v.setMembers([]*Member{{Run: 1, Addr: "a:1", Started: now}, {Run: 2, Addr: "a:1", Started: now.Add(time.Second)}, {Run: 3}, {Run: 4}}, new(View))
	if len(v.Members) != 3 || len(v.Serving()) != 1 || v.Member(2) == nil {
		t.Errorf("the view has %d members, of which %v serve", len(v.Members), v.Serving())
	}
}
