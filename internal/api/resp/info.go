package resp

import (
	"fmt"
	"net"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"tlcache/internal/api/resp/command"
	"tlcache/internal/service"
	"tlcache/internal/telemetry/metrics"
	"tlcache/internal/util/process"
)

// An infoSource is the input of the built-in sections of INFO.
type infoSource struct {
	*Handler
	stats service.Stats
}

type infoSection struct {
	name      string
	getFields func(*infoSource) []metrics.Field
}

var infoSections = []infoSection{
	{"Server", func(s *infoSource) []metrics.Field {
		_, port, _ := net.SplitHostPort(s.Addr.String())
		runID := fmt.Sprintf("%040x", s.startedAt.UnixNano()) // tools detect a restart by it
		return []metrics.Field{
			{Name: "redis_version", Value: redisVersion},
			{Name: "tlcache_version", Value: s.Version},
			{Name: "redis_mode", Value: s.mode()},
			{Name: "os", Value: runtime.GOOS + " " + runtime.GOARCH},
			{Name: "arch_bits", Value: fmt.Sprint(strconv.IntSize)},
			{Name: "go_version", Value: runtime.Version()},
			{Name: "process_id", Value: fmt.Sprint(os.Getpid())},
			{Name: "run_id", Value: runID},
			{Name: "tcp_port", Value: port},
			{Name: "server_time_usec", Value: fmt.Sprint(time.Now().UnixMicro())},
			{Name: "uptime_in_seconds", Value: int64(s.uptime() / time.Second)},
			{Name: "uptime_in_days", Value: fmt.Sprint(int64(s.uptime() / (24 * time.Hour)))},
		}
	}},
	{"Clients", func(s *infoSource) []metrics.Field {
		limit, _ := strconv.Atoi(s.Settings["maxclients"])
		return []metrics.Field{
			{Name: "connected_clients", Value: s.Connections().Connected},
			{Name: "maxclients", Value: limit},
			{Name: "blocked_clients", Value: "0"}, // no command blocks on a key
		}
	}},
	{"Memory", func(s *infoSource) []metrics.Field {
		stats := s.stats.Engine
		used := stats.CacheLiveBytes + stats.GoBytes
		return []metrics.Field{
			{Name: "used_memory", Value: metrics.Bytes(used)},
			{Name: "used_memory_human", Value: formatHumanBytes(used)},
			{Name: "used_memory_rss", Value: metrics.Bytes(stats.ResidentBytes)},
			{Name: "used_memory_rss_human", Value: formatHumanBytes(stats.ResidentBytes)},
			{Name: "maxmemory", Value: metrics.Bytes(s.Service.MaxMemory())},
			{Name: "maxmemory_human", Value: formatHumanBytes(s.Service.MaxMemory())},
			{Name: "maxmemory_policy", Value: s.Settings["maxmemory-policy"]},
			{Name: "mem_fragmentation_ratio", Value: fmt.Sprintf("%.2f", float64(stats.ResidentBytes)/float64(used))},
			{Name: "mem_clients_normal", Value: metrics.Bytes(s.Connections().BufferedBytes)},
			{Name: "cache_bytes", Value: stats.CacheLiveBytes},
			{Name: "cache_mapped_bytes", Value: stats.CacheMappedBytes},
			{Name: "cache_budget_bytes", Value: stats.CacheBudgetBytes},
			{Name: "go_bytes", Value: stats.GoBytes},
			{Name: "eviction_rounds", Value: metrics.Counter(stats.EvictionRounds)},
		}
	}},
	{"Persistence", func(s *infoSource) []metrics.Field {
		stats := s.stats.Engine
		return []metrics.Field{
			{Name: "loading", Value: "0"}, // the port opens after recovery
			{Name: "rdb_bgsave_in_progress", Value: "0"},
			{Name: "aof_enabled", Value: "1"},
			{Name: "aof_rewrite_in_progress", Value: "0"},
			{Name: "log_position", Value: s.stats.LogPosition},
			{Name: "log_durable_position", Value: stats.DurablePosition},
			{Name: "log_sync_usec", Value: metrics.Times{Snapshot: s.SyncTimes.Snapshot()}},
			{Name: "checkpoints", Value: metrics.Counter(stats.Checkpoints)},
			{Name: "disk_bytes", Value: s.DiskBytes()},
		}
	}},
	{"Stats", func(s *infoSource) []metrics.Field {
		connections := s.Connections()
		return []metrics.Field{
			{Name: "total_connections_received", Value: metrics.Counter(connections.Accepted)},
			{Name: "total_commands_processed", Value: countCalls(s.table.Specs...)},
			{Name: "total_net_input_bytes", Value: metrics.Counter(connections.BytesIn)},
			{Name: "total_net_output_bytes", Value: metrics.Counter(connections.BytesOut)},
			{Name: "rejected_connections", Value: metrics.Counter(connections.Rejected)},
			{Name: "evicted_clients", Value: metrics.Counter(connections.Evicted)},
			{Name: "evicted_keys", Value: "0"}, // eviction keeps data on the disk
			{Name: "pubsub_channels", Value: s.stats.ChannelCount},
			{Name: "pubsub_patterns", Value: "0"},
			{Name: "pubsub_backlog_bytes", Value: s.Service.Hub().BacklogBytes()},
			{Name: "disconnected_subscribers", Value: metrics.Counter(s.Service.Hub().DisconnectedCount())},
			{Name: "load_rounds", Value: metrics.Counter(s.stats.Engine.LoadRounds)},
			{Name: "read_views", Value: metrics.Counter(s.stats.Engine.ReadViews)},
			{Name: "expired_read_views", Value: metrics.Counter(s.stats.Engine.ExpiredReadViews)},
		}
	}},
	{"Replication", func(*infoSource) []metrics.Field {
		return []metrics.Field{{Name: "role", Value: "master"}, {Name: "connected_slaves", Value: "0"}}
	}},
	{"CPU", func(*infoSource) []metrics.Field {
		user, system := process.CPUTime()
		return []metrics.Field{
			{Name: "used_cpu_sys", Value: fmt.Sprintf("%.6f", system.Seconds())},
			{Name: "used_cpu_user", Value: fmt.Sprintf("%.6f", user.Seconds())},
			{Name: "used_cpu_sys_children", Value: "0.000000"},
			{Name: "used_cpu_user_children", Value: "0.000000"},
		}
	}},
	{"Timelines", func(s *infoSource) []metrics.Field {
		stats := s.stats.Timelines
		return []metrics.Field{
			{Name: "timelines_resident", Value: stats.Timelines},
			{Name: "timeline_entries", Value: stats.Entries},
			{Name: "timeline_reads", Value: countCalls(s.table.Find([]byte("TL.RANGE")), s.table.Find([]byte("TL.LEN")))},
			{Name: "timeline_rebuilds", Value: metrics.Counter(stats.Rebuilds)},
			{Name: "hotkey_hits", Value: metrics.Counter(stats.HotHits)},
			{Name: "tweets", Value: s.stats.TweetCount},
			{Name: "keys", Value: s.stats.KeyCount},
			{Name: "keys_pending_reclaim", Value: s.stats.RetiredKeys},
		}
	}},
	{"Fanout", func(s *infoSource) []metrics.Field {
		stats := s.stats.Fanout
		return []metrics.Field{
			{Name: "fanout_deliveries", Value: metrics.Counter(stats.Deliveries)},
			{Name: "fanout_chunks", Value: metrics.Counter(stats.Chunks)},
			{Name: "fanout_pending", Value: stats.Pending},
			{Name: "fanout_dead", Value: stats.Dead},
			{Name: "fanout_retries", Value: metrics.Counter(stats.Retries)},
			{Name: "fanout_lag_ms", Value: stats.Lag.Milliseconds()},
			{Name: "fanout_paused", Value: command.BoolToInt(stats.Paused)},
			{Name: "fanout_connected", Value: command.BoolToInt(stats.Connected)},
		}
	}},
	{"Cassandra", func(*infoSource) []metrics.Field { return []metrics.Field{{Name: "cassandra_backlog", Value: 0}} }},
	{"Commandstats", (*infoSource).getCommandStats},
	{"Latencystats", (*infoSource).getLatencyStats},
	{"Lockstats", (*infoSource).getLockStats},
	{"Cluster", (*infoSource).getClusterFields},
	{"Keyspace", func(s *infoSource) []metrics.Field {
		if s.stats.KeyCount == 0 {
			return nil
		}
		return []metrics.Field{{Name: "db0", Value: fmt.Sprintf("keys=%d,expires=%d,avg_ttl=0", s.stats.KeyCount, s.stats.ExpiringKeys)}}
	}},
}

// listInfoSections returns all sections of INFO. backend needs Read access.
func (h *Handler) listInfoSections(backend *service.Session) (sections []metrics.Section) {
	source := &infoSource{h, backend.GetStats()}
	for _, section := range infoSections {
		sections = append(sections, metrics.Section{Name: section.name, GetFields: func() []metrics.Field { return section.getFields(source) }})
	}
	for _, extra := range h.Info {
		if i := slices.IndexFunc(sections, func(builtIn metrics.Section) bool { return builtIn.Name == extra.Name }); i >= 0 {
			sections[i] = extra
		} else {
			sections = append(sections, extra)
		}
	}
	return sections
}

// isPerCommand reports whether section has a line for each command. Such a section is long, so it
// is sent only on request.
func isPerCommand(section metrics.Section) bool {
	return section.Name == "Commandstats" || section.Name == "Latencystats"
}

func (h *Handler) getCommandStats() (fields []metrics.Field) {
	for _, counters := range h.Service.Commands.ListCalled() {
		times := counters.Times.Snapshot()
		micros := metrics.ToMicros(times.Total)
		fields = append(fields, metrics.Field{Name: "cmdstat_" + counters.Name, Value: fmt.Sprintf(
			"calls=%d,usec=%.0f,usec_per_call=%.2f,rejected_calls=%d,failed_calls=%d",
			times.Count, micros, micros/float64(max(times.Count, 1)), counters.Rejected.Load(), counters.Failed.Load())})
	}
	return fields
}

func (h *Handler) getLatencyStats() (fields []metrics.Field) {
	for _, counters := range h.Service.Commands.ListCalled() {
		if times := counters.Times.Snapshot(); times.Count > 0 {
			fields = append(fields, metrics.Field{Name: "latency_percentiles_usec_" + counters.Name, Value: metrics.Times{Snapshot: times}})
		}
	}
	return fields
}

func (s *infoSource) getLockStats() (fields []metrics.Field) {
	times := s.stats.Engine.WaitTimes
	for i := range times.Lock {
		lock := &times.Lock[i]
		fields = append(fields,
			metrics.Field{Name: "lock_wait_usec_" + lock.Cause, Value: metrics.WaitTimes{Snapshot: lock.Wait.Snapshot(), Cause: lock.Cause}},
			metrics.Field{Name: "lock_hold_usec_" + lock.Cause, Value: metrics.WaitTimes{Snapshot: lock.Hold.Snapshot(), Cause: lock.Cause}})
	}
	return append(fields,
		metrics.Field{Name: "memory_wait_usec", Value: metrics.WaitTimes{Snapshot: times.Memory.Snapshot()}},
		metrics.Field{Name: "checkpoint_wait_usec", Value: metrics.WaitTimes{Snapshot: times.Checkpoint.Snapshot()}})
}

func countCalls(specs ...*command.Spec) (count metrics.Counter) {
	for _, spec := range specs {
		count += metrics.Counter(spec.Counters.Times.Count())
	}
	return count
}

// ListInfoFields returns the fields of INFO, except those of each command. Unlike INFO, it does not
// wait for the log, whose failure it may have to report.
func (h *Handler) ListInfoFields() (fields []metrics.Field) {
	backend := h.Service.NewSession()
	defer backend.Close()
	var sections []metrics.Section
	_ = backend.Run(service.Read, func() [][]byte { return nil }, func() error { // after a failed disk read, no section remains
		sections = h.listInfoSections(backend)
		return nil
	})
	for _, section := range sections {
		if !isPerCommand(section) {
			fields = append(fields, section.GetFields()...)
		}
	}
	return fields
}

// formatHumanBytes formats a size as Redis does: 1.50M.
func formatHumanBytes(n int64) string {
	size, units := float64(n)/1024, "KMGT"
	for ; size >= 1024 && len(units) > 1; units = units[1:] {
		size /= 1024
	}
	return fmt.Sprintf("%.2f%c", size, units[0])
}

func (s *Session) writeInfo(a *command.Args) error {
	isRequested := func(name string) bool {
		return slices.ContainsFunc(a.Rest, func(arg []byte) bool { return command.IsKeyword(arg, strings.ToUpper(name)) })
	}
	includeAll, includeDefault := isRequested("all") || isRequested("everything"), !a.HasNext() || isRequested("default")
	var sections []string
	for _, section := range s.listInfoSections(s.backend) {
		isDefault := !isPerCommand(section) && section.Name != "Lockstats"
		if includeAll || includeDefault && isDefault || isRequested(section.Name) {
			var text strings.Builder
			fmt.Fprintf(&text, "# %s\r\n", section.Name)
			for _, field := range section.GetFields() {
				fmt.Fprintf(&text, "%s:%v\r\n", field.Name, field.Value)
			}
			sections = append(sections, text.String())
		}
	}
	s.out.WriteVerbatim(strings.Join(sections, "\r\n"))
	return nil
}
