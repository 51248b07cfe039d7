package daemon

import (
	"bytes"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"tlcache/internal/api/resp"
	"tlcache/protocol"
)

// A surveyCase measures commands on data of size n. In its scripts:
//
//	;      ends a command
//	[ ]    repeats the arguments between them n times
//	# ~    are five digits that count the repetitions: up from 1, and down to 1
//	$      is n
//	%      is a number that is unique to the run
//	""     is an empty argument
type surveyCase struct {
	setup, timed string
	isLinear     bool // it processes n items, although timed has no repetition
	once         bool // it is too slow to repeat
	isRejected   bool // it returns an error or closes the connection
}

func (p surveyCase) countItems(n int) int {
	if p.isLinear || strings.Contains(p.timed, "[") {
		return n
	}
	return 1
}

// expandScript turns a script into requests.
func expandScript(script string, n, run int) (requests []protocol.Request) {
	script = strings.NewReplacer("$", strconv.Itoa(n), "%", strconv.Itoa(run)).Replace(script)
	var text strings.Builder
	for part := range strings.SplitSeq(script, "]") {
		plain, repeated, found := strings.Cut(part, "[")
		text.WriteString(plain)
		for i := 1; found && i <= n; i++ {
			up := strings.ReplaceAll(repeated, "#", fmt.Sprintf("%05d", i))
			text.WriteString(strings.ReplaceAll(up, "~", fmt.Sprintf("%05d", n+1-i)))
		}
	}
	for line := range strings.SplitSeq(text.String(), ";") {
		arguments := bytes.Fields([]byte(line))
		for i := range arguments {
			arguments[i] = bytes.Trim(arguments[i], `"`)
		}
		if len(arguments) > 0 {
			requests = append(requests, arguments)
		}
	}
	return requests
}

// A surveyTarget is a daemon that holds surveyFixture at size n.
type surveyTarget struct {
	daemon *Daemon
	n      int
	runs   int
	out    protocol.Writer
}

func newSurveyTarget(tb testing.TB, n int) *surveyTarget {
	s := &surveyTarget{n: n, runs: 1_000_000, daemon: startUnsynced(tb, func(cfg *Config) { cfg.AllowFlush = true })}
	s.measureCase(tb, surveyCase{timed: surveyFixture}, 1)
	return s
}

// measureCase runs p the given number of times, and returns the CPU time that its timed commands
// used on this thread, which other load on the machine barely affects.
func (s *surveyTarget) measureCase(tb testing.TB, p surveyCase, times int) time.Duration {
	var setup, timed []protocol.Request
	for range times {
		s.runs++
		setup = append(setup, expandScript(p.setup, s.n, s.runs)...)
		timed = append(timed, expandScript(p.timed, s.n, s.runs)...)
	}
	s.send(tb, setup, false)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	return s.send(tb, timed, p.isRejected)
}

func (s *surveyTarget) send(tb testing.TB, requests []protocol.Request, expectRejection bool) (spent time.Duration) {
	session := s.daemon.respHandler.Open(stubConn{})
	defer func() { session.Close() }()
	for len(requests) > 0 {
		s.out = protocol.Writer{Buf: s.out.Buf[:0]}
		startTime := getThreadCPUTime(tb)
		done, err := session.Execute(tb.Context(), requests[:min(len(requests), 4*pipelineDepth)], &s.out)
		spent += getThreadCPUTime(tb) - startTime
		rejected := err != nil || bytes.HasPrefix(s.out.Buf, []byte("-")) || bytes.Contains(s.out.Buf, []byte("\r\n-"))
		if rejected != expectRejection {
			tb.Fatalf("pipeline starting with %.20q returned %.300q, %v; expected rejection: %t",
				requests[0][:min(len(requests[0]), 8)], s.out.Buf, err, expectRejection)
		}
		if err != nil {
			session.Close()
			session = s.daemon.respHandler.Open(stubConn{})
		}
		requests = requests[done:]
	}
	return spent
}

func getThreadCPUTime(tb testing.TB) time.Duration {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now); err != nil {
		tb.Fatal(err)
	}
	return time.Duration(now.Nano())
}

// BenchmarkSurvey reports each case's cost per item at three sizes, and the ratio of the last cost
// to the first, which is 1 for linear scaling. Run it with -benchtime 3x, since its data
// accumulates.
func BenchmarkSurvey(b *testing.B) {
	targets := []*surveyTarget{newSurveyTarget(b, 100), newSurveyTarget(b, 1000), newSurveyTarget(b, 10_000)}
	for _, p := range surveyCases {
		b.Run(p.timed, func(b *testing.B) {
			costs := make([][]float64, len(targets))
			for b.Loop() {
				for i, s := range targets {
					times := max(1, 1000/p.countItems(s.n))
					if p.once {
						times = 1
					}
					costs[i] = append(costs[i], float64(s.measureCase(b, p, times))/float64(times*p.countItems(s.n)))
				}
			}
			median := func(i int) float64 { return slices.Sorted(slices.Values(costs[i]))[len(costs[i])/2] }
			for i, s := range targets {
				b.ReportMetric(median(i), fmt.Sprintf("cpu-ns/item@%d", s.n))
			}
			b.ReportMetric(median(len(targets)-1)/median(0), "growth")
			b.ReportMetric(0, "ns/op") // suppressed, since it is mostly setup time
		})
	}
}

func TestSurveyCoversEveryCommand(t *testing.T) {
	s, timed := newSurveyTarget(t, 5), map[string]bool{}
	for _, p := range surveyCases {
		t.Run(p.timed, func(t *testing.T) { s.measureCase(t, p, 1) })
		for _, request := range expandScript(p.timed, 1, 1) {
			timed[string(request[0])] = true
			timed[string(bytes.Join(request[:min(2, len(request))], []byte(" ")))] = true
		}
	}
	for _, family := range resp.ListFamilies() {
		for _, parent := range family.Commands {
			for _, spec := range append(parent.Subcommands, parent) {
				if !timed[spec.Name] {
					t.Errorf("%s has no case in surveyCases", spec.Name)
				}
			}
		}
	}
}
