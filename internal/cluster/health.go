package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"

	"tlcache/durable/stream"
)

// A healthCheck identifies one condition that makes a node unhealthy.
type healthCheck int

const (
	checkAppend healthCheck = iota
	checkStorage
	checkCapacity
	checkSync
	checkFormat
	checkStreamConfig
	checkEvents
	checkEventExpiry
	checkTrim
	checkCount
)

var checkNames = [checkCount]string{
	checkAppend: "log append", checkStorage: "NATS storage", checkCapacity: "log capacity", checkSync: "NATS sync",
	checkFormat: "log format", checkStreamConfig: "stream configuration", checkEvents: "event publishing",
	checkEventExpiry: "event expiry", checkTrim: "log trimming",
}

// healthChecks holds the last result of each check. It is safe for concurrent use.
type healthChecks struct {
	log      *slog.Logger
	failures [checkCount]atomic.Pointer[error]
}

// report records a result, and logs it if the check starts or stops failing.
func (h *healthChecks) report(check healthCheck, err error) {
	if err == nil {
		if h.failures[check].Swap(nil) != nil {
			h.log.Info("cluster health check recovered", "check", checkNames[check])
		}
	} else if h.failures[check].Swap(&err) == nil {
		h.log.Warn("cluster health check failed", "check", checkNames[check], "error", err)
	}
}

func (h *healthChecks) clear(checks ...healthCheck) {
	for _, check := range checks {
		h.failures[check].Store(nil)
	}
}

func (h *healthChecks) getFailure(check healthCheck) error {
	if err := h.failures[check].Load(); err != nil {
		return *err
	}
	return nil
}

// describeFailures returns one line, which is empty if every check passes.
func (h *healthChecks) describeFailures() string {
	var failures []string
	for check := range checkCount {
		if err := h.getFailure(check); err != nil {
			failures = append(failures, checkNames[check]+": "+strings.Join(strings.Fields(err.Error()), " "))
		}
	}
	return strings.Join(failures, "; ")
}

// Problem describes why this node or the writer is unhealthy, or is empty. The
// node may still serve: see IsAvailable.
func (n *Node) Problem() string {
	problem := n.health.describeFailures()
	if writer := n.Writer(); writer == nil || !n.IsAvailable() {
		return cmp.Or(problem, ErrUnavailable.Error())
	} else if problem == "" && !n.IsSelf(writer) && writer.Problem != "" {
		return "writer " + writer.Addr + ": " + writer.Problem
	}
	return problem
}

// CheckWritable returns why the writer must reject writes, or nil. It does not
// block. The error is stream.ErrFull if NATS lacks storage.
func (n *Node) CheckWritable() error {
	if n.log.IsFull() || n.health.getFailure(checkStorage) != nil {
		return stream.ErrFull
	}
	return cmp.Or(n.health.getFailure(checkSync), n.health.getFailure(checkFormat))
}

// checkFormats returns an error if a member cannot read this version's records.
func (v *View) checkFormats() error {
	for _, m := range v.Members {
		if m.Format == "" {
			return fmt.Errorf("node %s runs an older tlcache that cannot read log format %s: stop all older nodes first",
				cmp.Or(m.Addr, "(joining)"), stream.FormatVersion)
		}
	}
	return nil
}

// checkStreams verifies and repairs the configuration of the three streams. Every
// node runs it; the updates are idempotent. If NATS does not reply, the previous
// results stand, and the heartbeat reports the outage.
func (n *Node) checkStreams() {
	logInfo, err := n.log.Refresh(n.ctx)
	if err != nil {
		return
	}
	var placementErr error
	if n.RequireSync {
		if err := n.log.VerifySync(n.ctx, logInfo); err == nil || errors.Is(err, stream.ErrNotSynced) {
			n.health.report(checkSync, err)
		}
		placementErr = n.log.RestrictPlacement(n.ctx, logInfo)
	}
	if placementErr == nil { // otherwise a new replica could be on a server that does not sync
		err = stream.RaiseReplicas(n.ctx, n.js, logInfo)
	}
	failures := []error{placementErr, err, stream.ReserveStorage(n.ctx, n.js, logInfo, n.LogBytes)}
	for _, name := range []string{n.events.name, n.membership.getStreamName()} {
		info, err := stream.FetchInfo(n.ctx, n.js, name)
		if err != nil {
			return
		}
		if failures = append(failures, stream.RaiseReplicas(n.ctx, n.js, info)); name == n.events.name {
			failures = append(failures, stream.ReserveStorage(n.ctx, n.js, info, eventsBytes))
		}
	}
	if n.ctx.Err() == nil {
		n.health.report(checkStreamConfig, errors.Join(failures...))
	}
}
