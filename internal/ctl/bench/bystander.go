package bench

import (
	"bufio"
	"bytes"
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"tlcache/internal/ctl/rawclient"
)

const (
	bystanderInterval  = 5 * time.Millisecond
	bystanderKeyPrefix = "bystander:"
	bystanderReadyLine = "ready\n"
)

// BystanderMetrics holds the measurements of a bystander.
type BystanderMetrics struct {
	// Latency is that of a push and a read in one pipeline, during the load. The percentiles
	// include the pipelines that were due during a stall, each with the remainder of that stall.
	Latency
	// MaxAfterMicros is the highest latency from the end of the load until the server was idle.
	MaxAfterMicros float64 `json:"max_after_us"`

	// MaxWakeupDelayMicros is the longest time that the bystander took to run after its timer
	// expired. It estimates the error that the machine's scheduler adds to a latency.
	MaxWakeupDelayMicros float64 `json:"max_wakeup_delay_us"`

	// These count the pushes during the load.
	Writes     int `json:"writes"`
	OOMReplies int `json:"oom_replies,omitzero"`
}

// A bystanderSample is the measurement of one pipeline. Times are in microseconds.
type bystanderSample struct {
	SentAt      int64 // Unix time, which the parent process compares with its own
	Latency     int64
	WakeupDelay int64
	IsOOM       bool
}

// summarizeSamples computes the metrics of a load that ran from start to end. The first sample
// that completed after start always belongs to the load, which can be shorter than
// bystanderInterval.
func summarizeSamples(samples []bystanderSample, start, end time.Time) (m BystanderMetrics, err error) {
	latency := newHistogram()
	for _, sample := range samples {
		if sample.SentAt+sample.Latency < start.UnixMicro() {
			continue
		}
		m.MaxWakeupDelayMicros = max(m.MaxWakeupDelayMicros, float64(sample.WakeupDelay))
		if m.Writes > 0 && sample.SentAt > end.UnixMicro() {
			m.MaxAfterMicros = max(m.MaxAfterMicros, float64(sample.Latency))
			continue
		}
		m.Writes++
		if sample.IsOOM {
			m.OOMReplies++
		}
		if err := latency.RecordCorrectedValue(sample.Latency, bystanderInterval.Microseconds()); err != nil {
			return m, err
		}
	}
	m.Latency = computeLatency(latency)
	return m, nil
}

// RunBystander is the main function of a bystander process. It pushes to and reads one timeline
// at addr every bystanderInterval until stdin ends. It writes bystanderReadyLine to stdout when
// it starts to measure, and its samples as JSON when it stops.
//
// It needs its own process: in the load generator's, its latency would include garbage collection
// and the wait behind thousands of runnable goroutines.
func RunBystander(ctx context.Context, addr string, stdin io.Reader, stdout io.Writer) error {
	conn, err := rawclient.DialOptions{}.Dial(ctx, addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	b := bystander{conn: conn, key: bystanderKeyPrefix + cryptorand.Text()}
	if _, err := b.pushAndRead(); err != nil { // creates the timeline, which is not measured
		return err
	}
	var isStopped atomic.Bool
	go func() {
		_, _ = io.Copy(io.Discard, stdin) // an error also means that the parent is gone
		isStopped.Store(true)
	}()
	ticks, err := newTicker(bystanderInterval)
	if err != nil {
		return err
	}
	defer ticks.Close()
	start := time.Now()
	if _, err := io.WriteString(stdout, bystanderReadyLine); err != nil {
		return err
	}

	var samples []bystanderSample
	var sentAt, repliedAt time.Duration // since start
	for isLast := false; !isLast; {
		dueAt := max(sentAt.Truncate(bystanderInterval)+bystanderInterval, repliedAt)
		if err := ticks.wait(); err != nil {
			return err
		}
		isLast = isStopped.Load() // the last pipeline is sent after the load has ended
		now := time.Now()
		sentAt = now.Sub(start)
		isOOM, err := b.pushAndRead()
		if err != nil {
			return err
		}
		repliedAt = time.Since(start)
		samples = append(samples, bystanderSample{
			SentAt: now.UnixMicro(), Latency: (repliedAt - sentAt).Microseconds(), WakeupDelay: (sentAt - dueAt).Microseconds(), IsOOM: isOOM,
		})
	}
	return json.MarshalWrite(stdout, samples)
}

// A bystander is a client that pushes ids 1, 2, 3 and so on to its own timeline.
type bystander struct {
	conn    *rawclient.Conn
	key     string
	batch   rawclient.Batch
	lastID  uint64   // the last push that the server accepted
	pageIDs []uint64 // the expected page
}

// pushAndRead pushes the next id and verifies the first page. An OOM reply to the push is not an
// error.
func (b *bystander) pushAndRead() (isOOM bool, err error) {
	const authorID = 1
	b.batch.StartCommand("TL.PUSH").AddString(b.key).AddUint(b.lastID + 1).AddUint(authorID).EndCommand()
	b.batch.StartCommand("TL.RANGE").AddString(b.key).EndCommand()
	if err := b.conn.SendBatch(&b.batch); err != nil {
		return false, err
	}
	if err := expectInt(1)(b.conn); err == nil {
		b.lastID++
	} else if isOOM = hasErrorCode(err, "OOM"); !isOOM {
		return false, fmt.Errorf("TL.PUSH: %w", err)
	}
	b.pageIDs = b.pageIDs[:0]
	for row := range min(b.lastID, defaultPageSize) {
		b.pageIDs = append(b.pageIDs, b.lastID-row)
	}
	return isOOM, expectPageIDs(b.pageIDs)(b.conn)
}

// A bystanderProcess is a child process that runs [RunBystander].
type bystanderProcess struct {
	cmd    *exec.Cmd
	stdin  io.Closer
	stdout *bufio.Reader
	stderr bytes.Buffer
}

// startBystander runs command with addr as its last argument, and returns once it is measuring.
// The caller must call stop.
func startBystander(ctx context.Context, command []string, addr string) (_ *bystanderProcess, err error) {
	p := new(bystanderProcess)
	if p.cmd, err = newChildCommand(ctx, command, addr); err != nil {
		return nil, fmt.Errorf("start the bystander: %w", err)
	}
	p.cmd.Stderr = &p.stderr
	if p.stdin, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p.stdout = bufio.NewReader(stdout)
	if err := p.cmd.Start(); err != nil {
		return nil, fmt.Errorf("start the bystander: %w", err)
	}
	if line, _ := p.stdout.ReadString('\n'); line != bystanderReadyLine { // stop reports the cause of an error
		_, err := p.stop()
		return nil, errors.Join(fmt.Errorf("the bystander printed %q, expected %q", line, bystanderReadyLine), err)
	}
	return p, nil
}

// stop waits for the bystander to exit and returns its samples.
func (p *bystanderProcess) stop() (samples []bystanderSample, err error) {
	p.stdin.Close()
	output, readErr := io.ReadAll(p.stdout)
	if err := errors.Join(readErr, p.cmd.Wait()); err != nil {
		return nil, fmt.Errorf("bystander: %w: %s", err, bytes.TrimSpace(p.stderr.Bytes()))
	}
	err = json.Unmarshal(output, &samples)
	return samples, err
}
