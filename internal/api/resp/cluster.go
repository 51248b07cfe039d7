package resp

import (
	"fmt"
	"net"
	"strconv"
	"strings"

	"tlcache/internal/api/resp/command"
	"tlcache/internal/cluster"
	"tlcache/internal/service"
	"tlcache/internal/telemetry/metrics"
	"tlcache/internal/util/slot"
)

// errStandalone has Redis's text, by which clients detect a standalone server.
const errStandalone = service.Error("ERR This instance has cluster support disabled")

func clusterCommands() []command.Spec {
	newReplicaModeCommand := func(name string) command.Spec {
		return command.Spec{
			Name: name, Arity: 1,
			Summary: "Changes nothing, since every node serves every command.",
			Reply:   "OK; outside a cluster, an error.",
			Run: func(c *command.Call) error {
				if c.Service.Cluster() == nil {
					return errStandalone
				}
				return c.ReplyOK(nil)
			},
		}
	}
	return []command.Spec{
		{
			Name: "CLUSTER", Syntax: "(KEYSLOT key|SLOTS|SHARDS|NODES|INFO|MYID|STATUS|RELAY run|CALL operation request)", Arity: -2, Flags: command.OfConnection,
			Summary: "Finds a key's slot, or describes the cluster, in which every node is a master. RELAY and CALL are for other nodes. " +
				"Outside a cluster all subcommands but KEYSLOT are rejected, as by a standalone Redis.",
			Reply: "As Redis. STATUS gives a map for each node: id, addr, role, slots, position, lag_bytes, timelines_resident, " +
				"timeline_entries, fanout_deliveries and cassandra_backlog.",
			Run: withSession((*Session).handleCluster),
		},
		newReplicaModeCommand("READONLY"),
		newReplicaModeCommand("READWRITE"),
	}
}

func (s *Session) handleCluster(a *command.Args) error {
	if a.AcceptKeyword("KEYSLOT") {
		s.out.WriteInt(int64(slot.ForKey(a.Next("key"))))
		return a.Finish()
	}
	if s.Service.Cluster() == nil {
		return errStandalone
	}
	switch v := s.Service.Cluster().View(); a.ParseOption("KEYSLOT", "SLOTS", "SHARDS", "NODES", "INFO", "MYID", "STATUS", "RELAY", "CALL") {
	case "SLOTS":
		s.writeClusterSlots(v)
	case "SHARDS":
		s.writeClusterShards(v)
	case "NODES":
		s.writeClusterNodes(v)
	case "INFO":
		s.writeClusterInfo(v)
	case "MYID":
		s.out.WriteBulkString(s.Service.Cluster().Self().ID())
	case "STATUS":
		s.writeClusterStatus(v)
	case "RELAY":
		if a.ParseID("run") != s.Service.Cluster().Self().Run {
			a.Failf("another node now has this address")
		}
		s.backend.Router().IsPeer = a.Err == nil
		s.out.WriteOK()
	case "CALL":
		return s.serveCall(a)
	}
	return a.Finish()
}

// serveCall runs a typed operation that another node has routed here.
func (s *Session) serveCall(a *command.Args) error {
	name, request := a.Next("operation"), a.Next("request")
	if !s.backend.Router().IsPeer {
		a.Failf("CLUSTER CALL is only for other nodes")
	}
	if err := a.Finish(); err != nil {
		return err
	}
	response, err := s.Service.ServeCall(s.call.Context, string(name), request)
	s.out.WriteBulk(response)
	return err
}

func splitAddr(m *cluster.Member) (host string, port int64) {
	host, digits, _ := net.SplitHostPort(m.Addr) // each node validates its own address
	port, _ = strconv.ParseInt(digits, 10, 64)
	return host, port
}

func (s *Session) writeClusterSlots(v *cluster.View) {
	count := 0
	for _, m := range v.Serving() {
		count += len(v.Slots(m))
	}
	s.out.WriteArrayHeader(count)
	for _, m := range v.Serving() {
		host, port := splitAddr(m)
		for _, r := range v.Slots(m) {
			s.out.WriteArrayHeader(3)
			s.out.WriteInt(int64(r.First))
			s.out.WriteInt(int64(r.Last))
			s.out.WriteArrayHeader(4)
			s.out.WriteBulkString(host)
			s.out.WriteInt(port)
			s.out.WriteBulkString(m.ID())
			s.out.WriteMapHeader(0)
		}
	}
}

func (s *Session) writeClusterShards(v *cluster.View) {
	out := s.out
	out.WriteArrayHeader(len(v.Serving()))
	for _, m := range v.Serving() {
		out.WriteMapHeader(2)
		out.WriteBulkString("slots")
		ranges := v.Slots(m)
		out.WriteArrayHeader(2 * len(ranges))
		for _, r := range ranges {
			out.WriteInt(int64(r.First))
			out.WriteInt(int64(r.Last))
		}
		host, port := splitAddr(m)
		portName := "port"
		if m.Certificate != nil {
			portName = "tls-port"
		}
		out.WriteBulkString("nodes")
		out.WriteArrayHeader(1)
		out.WriteMapHeader(7)
		command.WriteField(out, "id", m.ID())
		command.WriteIntField(out, portName, port)
		command.WriteField(out, "ip", host)
		command.WriteField(out, "endpoint", host)
		command.WriteField(out, "role", "master")
		command.WriteIntField(out, "replication-offset", int64(m.Position))
		command.WriteField(out, "health", "online")
	}
}

func (s *Session) writeClusterNodes(v *cluster.View) {
	var text strings.Builder
	for i, m := range v.Serving() {
		host, port := splitAddr(m)
		flags := "master"
		if s.Service.Cluster().IsSelf(m) {
			flags = "myself,master"
		}
		fmt.Fprintf(&text, "%s %s:%d@0 %s - 0 0 %d connected", m.ID(), host, port, flags, i+1)
		for _, r := range v.Slots(m) {
			fmt.Fprintf(&text, " %d-%d", r.First, r.Last)
		}
		text.WriteByte('\n')
	}
	s.out.WriteVerbatim(text.String())
}

func (s *Session) writeClusterInfo(v *cluster.View) {
	state := "fail"
	if s.Service.Cluster().IsAvailable() {
		state = "ok"
	}
	s.out.WriteVerbatim(fmt.Sprintf("cluster_state:%s\r\ncluster_slots_assigned:%d\r\ncluster_slots_ok:%[2]d\r\n"+
		"cluster_slots_pfail:0\r\ncluster_slots_fail:0\r\ncluster_known_nodes:%d\r\ncluster_size:%[3]d\r\n",
		state, slot.Count, len(v.Serving())))
}

func (s *Session) writeClusterStatus(v *cluster.View) {
	s.out.WriteArrayHeader(len(v.Members))
	for _, m := range v.Members {
		role, slots := "reader", 0
		if m.Addr == "" {
			role = "joining"
		} else if s.Service.Cluster().IsWriter(m) {
			role = "writer"
		}
		for _, r := range v.Slots(m) {
			slots += r.Last - r.First + 1
		}
		s.out.WriteMapHeader(10)
		command.WriteField(s.out, "id", m.ID())
		command.WriteField(s.out, "addr", m.Addr)
		command.WriteField(s.out, "role", role)
		command.WriteIntField(s.out, "slots", int64(slots))
		command.WriteIntField(s.out, "position", int64(m.Position))
		command.WriteIntField(s.out, "lag_bytes", v.LagBytes(m))
		command.WriteIntField(s.out, "timelines_resident", m.Timelines)
		command.WriteIntField(s.out, "timeline_entries", m.Entries)
		command.WriteIntField(s.out, "fanout_deliveries", m.Deliveries)
		command.WriteIntField(s.out, "cassandra_backlog", m.CassandraBacklog)
	}
}

func (h *Handler) getClusterFields() []metrics.Field {
	if h.Service.Cluster() == nil {
		return []metrics.Field{{Name: "cluster_enabled", Value: 0}}
	}
	v, self := h.Service.Cluster().View(), h.Service.Cluster().Self()
	problem := h.Service.Cluster().Problem()
	return []metrics.Field{
		{Name: "cluster_enabled", Value: 1},
		{Name: "cluster_healthy", Value: command.BoolToInt(problem == "")},
		{Name: "cluster_error", Value: problem},
		{Name: "cluster_nodes", Value: len(v.Serving())},
		{Name: "cluster_writer", Value: command.BoolToInt(h.Service.Cluster().IsWriter(self))},
		{Name: "cluster_lag_bytes", Value: v.LagBytes(self)},
	}
}

// mode returns the server's mode, as HELLO and INFO report it.
func (h *Handler) mode() string {
	if h.Service.Cluster() != nil {
		return "cluster"
	}
	return "standalone"
}
