package timelinecache

import (
	"fmt"
	"slices"
	"testing"
)

const startSecond = 1000

func (r *fixture) read(key string, times int, at uint32) (*Partition, *Timeline) {
	p, timeline := r.find(key)
	if timeline == nil {
		p, timeline = r.add(key, Entry{ID: 5})
	}
	for range times {
		p.RecordRead(timeline, at)
	}
	return p, timeline
}

func TestHotKeyPromotionAndDemotion(t *testing.T) {
	r := newFixture(t, 10)
	r.read("hot", hotReadsPerSecond, startSecond)
	r.read("hotter", 3*hotReadsPerSecond, startSecond)
	r.read("steady", hotReadsPerSecond-1, startSecond-1)
	r.read("steady", hotReadsPerSecond-1, startSecond)
	expected := []HotKey{{"hotter", 3 * hotReadsPerSecond}, {"hot", hotReadsPerSecond}}
	if got := r.RefreshHotKeys(startSecond + hotKeyTimeoutSeconds); !slices.Equal(got, expected) {
		t.Errorf("hot keys are %v, expected %v", got, expected)
	}
	_, timeline := r.read("hot", 1, startSecond+hotKeyTimeoutSeconds)
	if got := r.RefreshHotKeys(startSecond + hotKeyTimeoutSeconds + 1); len(got) > 0 || timeline.IsHot() {
		t.Errorf("after the burst, hot keys are %v and IsHot() is %t", got, timeline.IsHot())
	}
}

func TestHotReplyIsNeverStale(t *testing.T) {
	request := []byte("request")
	for name, change := range map[string]func(*fixture, *Partition, *Timeline){
		"a push":           func(_ *fixture, p *Partition, t *Timeline) { p.Push(t, Entry{ID: 6}) },
		"a removal":        func(_ *fixture, p *Partition, t *Timeline) { p.Remove(t, 5) },
		"a pull":           func(_ *fixture, p *Partition, t *Timeline) { p.PullIntoWindow(p.Window(t), Entry{ID: 9}) },
		"a dropped window": func(_ *fixture, p *Partition, t *Timeline) { p.DropWindow(t) },
		"a hidden tweet":   func(r *fixture, _ *Partition, _ *Timeline) { r.InvalidateVisibility(5) },
		"a hidden user":    func(r *fixture, _ *Partition, _ *Timeline) { r.InvalidateAllVisibility() },
		"a new limit":      func(r *fixture, _ *Partition, _ *Timeline) { r.SetLimit(1) },
		"a delivery too old for the window": func(r *fixture, _ *Partition, t *Timeline) {
			r.deliver(Post{Entry: Entry{ID: 1}, Position: 1}, true, t.Number)
		},
	} {
		r := newFixture(t, 2)
		p, timeline := r.read("home", hotReadsPerSecond, startSecond)
		p.SetWindow(timeline, WindowContents{OldestFirst: makeConsecutiveEntries(7, 2)})
		for _, encoded := range []string{"before", "after"} {
			if got := p.FindHotReply(timeline, request, 0); got != nil {
				t.Errorf("%s %s, the reply is %v, expected none", encoded, name, got)
			}
			p.StoreHotReply(timeline, Reply{Request: request, Encoded: []byte(encoded), OldestID: 5})
			if got := p.FindHotReply(timeline, request, 5); got == nil || string(got.Encoded) != encoded {
				t.Errorf("%s %s, the cached reply is %v, expected %v", encoded, name, got, encoded)
			}
			if other, expired := p.FindHotReply(timeline, []byte("other"), 0), p.FindHotReply(timeline, request, 6); other != nil || expired != nil {
				t.Errorf("another request gets %v and one past retention %v, expected none", other, expired)
			}
			if encoded == "before" {
				change(r, p, timeline)
			}
		}
	}
}

func TestPartitionKeepsHottestKeys(t *testing.T) {
	r := newFixture(t, 10)
	var expected []HotKey
	for i := range 2 * hotKeysPerPartition {
		hot := HotKey{fmt.Sprint("{one}", i), (i + 1) * hotReadsPerSecond}
		r.read(hot.Key, hot.ReadsPerSecond, startSecond)
		expected = slices.Insert(expected, 0, hot)
	}
	if got := r.RefreshHotKeys(startSecond); !slices.Equal(got, expected[:hotKeysPerPartition]) {
		t.Errorf("hot keys are %v, expected %v", got, expected[:hotKeysPerPartition])
	}
}

func TestHotReplyMemoryIsBoundedAndReleased(t *testing.T) {
	r, encoded := newFixture(t, 10), make([]byte, maxHotReplyBytes/2)
	var kept [2]int
	for burst := range kept {
		at := uint32(startSecond + burst*2*hotKeyTimeoutSeconds)
		r.RefreshHotKeys(at)
		for i := range 50 {
			p, timeline := r.read(fmt.Sprint(burst, ":", i), hotReadsPerSecond, at)
			for request := range byte(2 * repliesPerHotKey) {
				p.FindHotReply(timeline, []byte{request}, 0)
				p.StoreHotReply(timeline, Reply{Request: []byte{request}, Encoded: encoded})
			}
			for request := range byte(2 * repliesPerHotKey) {
				if reply := p.FindHotReply(timeline, []byte{request}, 0); reply != nil {
					kept[burst] += len(reply.Encoded)
				}
			}
		}
	}
	if kept[0] != kept[1] || kept[0] < maxHotBytes/2 || kept[0] > maxHotBytes {
		t.Errorf("two bursts kept %v bytes of replies, expected nearly %d each", kept, maxHotBytes)
	}
}
