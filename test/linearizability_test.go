package test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"tlcache/internal/testutil/model"
	"tlcache/internal/testutil/testenv"
)

// TestLinearizability checks that the replies to concurrent clients match some sequential
// order of their commands, while the server's background work runs.
func TestLinearizability(t *testing.T) {
	checkLinearizability(t, 18, testenv.ChooseSize(t, 100, 400), false)
}

// TestLinearizabilityWithColdCache evicts all data before each command.
func TestLinearizabilityWithColdCache(t *testing.T) {
	checkLinearizability(t, 3, testenv.ChooseSize(t, 40, 100), true)
}

func checkLinearizability(t *testing.T, seedCount uint64, commandsEach int, isCold bool) {
	const clients = 4
	forEachSeed(t, seedCount, func(t *testing.T, seed uint64) {
		rng := newRNG(seed)
		s := startServer(t, deliveries[seed%3].apply, withRandomSettings(rng))
		s.reconnect(seed%2 == 0)
		s.faultPercent.Store(pick[int64](rng, 0, 30))

		// Distributing one command stream round-robin makes related commands concurrent.
		var scripts [clients][]command
		g := newGenerator(rng, s.modelConfig())
		for n := 0; n < clients*commandsEach; {
			// A scan is several commands, so it has no linearization point.
			if c := g.next(); !isScan(c) {
				scripts[n%clients] = append(scripts[n%clients], c)
				n++
			}
		}

		var (
			rec      recorder
			finished atomic.Int64
		)
		runConcurrently(t, clients+1, func(t *testing.T, i int) {
			if i == clients {
				s.runMaintenance(t, rng, func() bool { return finished.Load() == clients })
				return
			}
			defer finished.Add(1)
			c := s.connect(t)
			for _, request := range scripts[i] {
				if isCold {
					if err := s.daemon.EvictAll(); err != nil {
						t.Fatal(err)
					}
				}
				rec.do(i, c, request)
			}
		})
		if rounds := s.daemon.Stats().LoadRounds; isCold && rounds < int64(clients*commandsEach/2) {
			t.Errorf("%d commands took %d load rounds, expected at least half as many", clients*commandsEach, rounds)
		}

		s.mustDo("FANOUT.RESUME")
		s.mustDo("FANOUT.WAIT")
		for _, key := range timelineKeys {
			rec.do(clients, s.client, cmd("TL.RANGE", key, "COUNT", 1000))
		}
		rec.check(s)
	})
}

// runMaintenance repeats operations that must not change any reply, until done returns true.
func (s *server) runMaintenance(t testing.TB, rng RNG, done func() bool) {
	c := s.connect(t)
	for !done() {
		c.mustDo("%s", pick(rng, "FANOUT.PAUSE", "FANOUT.RESUME", "FANOUT.RESUME", "FANOUT.RETRY"))
		if err := pick(rng, s.daemon.Checkpoint, s.daemon.EvictAll, s.daemon.RunBackgroundTasks)(); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Duration(rng.IntN(10)) * time.Millisecond)
	}
}

// A recorder records the history of concurrent commands.
type recorder struct {
	ticks      atomic.Int64 // logical clock for calls and returns
	mu         sync.Mutex
	operations []porcupine.Operation
}

func (r *recorder) do(id int, c *client, request command) {
	op := porcupine.Operation{ClientId: id, Input: request, Call: r.ticks.Add(1)}
	op.Output = c.do(request)
	op.Return = r.ticks.Add(1)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.operations = append(r.operations, op)
}

func (r *recorder) check(s *server) {
	spec := porcupine.Model{
		Init: func() any { return model.New(s.modelConfig()) },
		Step: func(state, input, output any) (bool, any) {
			next, request := state.(*model.Model), input.(command)
			if !isPageRead(request) { // a page read does not modify the model
				next = next.Clone()
			}
			return isMatch(next.Do(request...), output, s.resp3), next
		},
		Equal: func(a, b any) bool { return a == b || a.(*model.Model).Equal(b.(*model.Model)) },
	}
	result, info := porcupine.CheckOperationsVerbose(spec, r.operations, testTimeout)
	if result != porcupine.Ok {
		s.t.Fatalf("the history is %s (%s)\n%s", result, s.describeConfig(), r.describeFailure(info))
	}
}

// describeFailure lists the commands around the end of the longest partial linearization.
func (r *recorder) describeFailure(info porcupine.LinearizationInfo) string {
	longest := slices.MaxFunc(info.PartialLinearizationsOperations()[0], func(a, b []porcupine.Operation) int {
		return cmp.Compare(len(a), len(b))
	})
	linearized := map[int64]bool{}
	for _, op := range longest {
		linearized[op.Call] = true
	}
	slices.SortFunc(r.operations, func(a, b porcupine.Operation) int { return cmp.Compare(a.Call, b.Call) })
	var b strings.Builder
	for _, op := range r.operations[max(len(longest)-25, 0):min(len(longest)+10, len(r.operations))] {
		fmt.Fprintf(&b, "linearized=%t client %d, ticks %d to %d: %v -> %s\n",
			linearized[op.Call], op.ClientId, op.Call, op.Return, op.Input, formatReply(op.Output))
	}
	return b.String()
}
