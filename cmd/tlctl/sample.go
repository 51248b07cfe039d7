package main

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
)

// A statsSnapshot holds the server's counters at one point in time.
type statsSnapshot struct {
	at      time.Time
	info    replyFields
	status  status
	hotKeys []hotKey
}

// A sample holds the rates computed from two consecutive statsSnapshots.
type sample struct {
	Time                time.Time      `json:"time"`
	CommandsPerSecond   float64        `json:"commands_per_second"`
	ReadsPerSecond      float64        `json:"timeline_reads_per_second"`
	HitRate             *float64       `json:"hit_rate"` // nil if there were no reads
	DeliveriesPerSecond float64        `json:"deliveries_per_second"`
	LogBytesPerSecond   float64        `json:"log_bytes_per_second"`
	CPUs                float64        `json:"cpus"`
	Commands            []commandUsage `json:"commands"` // busiest first
	LogSync             percentiles    `json:"log_sync"`
	HotKeys             []hotKey       `json:"hot_keys"`
	Status              status         `json:"status"`
}

type commandUsage struct {
	Name            string  `json:"name"`
	CallsPerSecond  float64 `json:"calls_per_second"`
	ErrorsPerSecond float64 `json:"errors_per_second"`
	MeanMicros      float64 `json:"mean_usec"`
	percentiles
}

// percentiles holds latency percentiles since the server started.
type percentiles struct {
	P50  float64 `json:"p50_usec"`
	P99  float64 `json:"p99_usec"`
	P999 float64 `json:"p999_usec"`
}

func parsePercentiles(f replyFields) percentiles {
	return percentiles{f.getFloat("p50"), f.getFloat("p99"), f.getFloat("p99.9")}
}

type hotKey struct {
	Key            string `json:"key"`
	ReadsPerSecond int64  `json:"reads_per_second"`
}

func (c client) fetchStats(ctx context.Context) (r statsSnapshot, err error) {
	if r.info, err = c.fetchInfo(ctx, "all"); err != nil {
		return r, err
	}
	r.at, r.hotKeys = time.Now(), []hotKey{}
	if r.status, err = parseStatus(r.info); err != nil {
		return r, err
	}
	hot, err := c.Do(ctx, "TL.HOTKEYS", "COUNT", maxHotKeyRows).Slice()
	for _, reply := range hot {
		if pair := toList(reply); len(pair) == 2 {
			r.hotKeys = append(r.hotKeys, hotKey{toString(pair[0]), toInt(pair[1])})
		}
	}
	return r, err
}

func (r statsSnapshot) computeSample(before statsSnapshot) sample {
	seconds := r.at.Sub(before.at).Seconds()
	if r.info.getString("run_id") != before.info.getString("run_id") { // a restart resets every counter except log_position
		before.info = replyFields{"log_position": before.info["log_position"]}
	}
	computeRate := func(current, previous replyFields, names ...string) (sum float64) {
		for _, name := range names {
			sum += max(current.getFloat(name)-previous.getFloat(name), 0) / seconds
		}
		return sum
	}
	computeInfoRate := func(names ...string) float64 { return computeRate(r.info, before.info, names...) }
	s := sample{
		Time: r.at.UTC(), CommandsPerSecond: computeInfoRate("total_commands_processed"), ReadsPerSecond: computeInfoRate("timeline_reads"),
		DeliveriesPerSecond: computeInfoRate("fanout_deliveries"), LogBytesPerSecond: computeInfoRate("log_position"),
		CPUs: computeInfoRate("used_cpu_sys", "used_cpu_user"), LogSync: parsePercentiles(r.info.getSubfields("log_sync_usec")),
		Commands: []commandUsage{}, HotKeys: r.hotKeys, Status: r.status,
	}
	if s.ReadsPerSecond > 0 {
		s.HitRate = new(max(1-computeInfoRate("timeline_rebuilds")/s.ReadsPerSecond, 0))
	}
	for field := range r.info {
		name, isCommand := strings.CutPrefix(field, "cmdstat_")
		if !isCommand {
			continue
		}
		current, previous := r.info.getSubfields(field), before.info.getSubfields(field)
		c := commandUsage{
			Name: name, CallsPerSecond: computeRate(current, previous, "calls"), ErrorsPerSecond: computeRate(current, previous, "failed_calls", "rejected_calls"),
			percentiles: parsePercentiles(r.info.getSubfields("latency_percentiles_usec_" + name)),
		}
		if c.CallsPerSecond > 0 {
			c.MeanMicros = computeRate(current, previous, "usec") / c.CallsPerSecond
		}
		if c.CallsPerSecond+c.ErrorsPerSecond > 0 {
			s.Commands = append(s.Commands, c)
		}
	}
	slices.SortFunc(s.Commands, func(a, b commandUsage) int {
		return cmp.Or(cmp.Compare(b.CallsPerSecond, a.CallsPerSecond), cmp.Compare(a.Name, b.Name))
	})
	return s
}
