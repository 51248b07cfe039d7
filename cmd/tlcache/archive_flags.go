package main

import "tlcache/internal/daemon"

type archiveFlags struct {
	Cassandra              []string `group:"Cassandra" placeholder:"HOST[:PORT]" help:"Cassandra nodes to archive all data to. An empty data directory is restored from them."`
	CassandraKeyspace      string   `group:"Cassandra" placeholder:"NAME" help:"Keyspace, which is created if it is missing. The default is tlcache."`
	CassandraConsistency   string   `group:"Cassandra" placeholder:"LEVEL" help:"Consistency level of reads and writes: LOCAL_QUORUM (the default), QUORUM, EACH_QUORUM or ALL."`
	CassandraDatacenter    string   `group:"Cassandra" placeholder:"NAME" help:"Local datacenter. Required if there are several."`
	CassandraReplication   int      `group:"Cassandra" placeholder:"N" help:"Fixed replication factor in each datacenter of a keyspace that tlcache creates. By default it grows with the node count, up to 3."`
	CassandraMaxBacklog    size     `group:"Cassandra" placeholder:"SIZE" help:"Size of the unarchived log above which writes are rejected. The default is 8gb."`
	CassandraUser          string   `group:"Cassandra" placeholder:"NAME" help:"Role to log in as."`
	CassandraPasswordFile  string   `group:"Cassandra" placeholder:"FILE" help:"File whose only line is the role's password."`
	CassandraTLS           bool     `group:"Cassandra" help:"Connect with TLS. The flags below imply it."`
	CassandraTLSCA         string   `group:"Cassandra" name:"cassandra-tls-ca" placeholder:"FILE" help:"PEM certificates to trust instead of the system's."`
	CassandraTLSCert       string   `group:"Cassandra" placeholder:"FILE" help:"PEM client certificate chain."`
	CassandraTLSKey        string   `group:"Cassandra" placeholder:"FILE" help:"PEM key of the client certificate."`
	CassandraTLSServerName string   `group:"Cassandra" placeholder:"NAME" help:"Name that every node's certificate must have, instead of its IP address."`
}

func (f *archiveFlags) apply(cfg *daemon.Config) {
	cfg.Archive = daemon.ArchiveConfig{
		Hosts: f.Cassandra, Keyspace: f.CassandraKeyspace, Consistency: f.CassandraConsistency,
		Datacenter: f.CassandraDatacenter, Replication: f.CassandraReplication, MaxBacklogBytes: uint64(f.CassandraMaxBacklog),
		User: f.CassandraUser, PasswordFile: f.CassandraPasswordFile,
		TLS: f.CassandraTLS, TLSCA: f.CassandraTLSCA, TLSCert: f.CassandraTLSCert, TLSKey: f.CassandraTLSKey,
		TLSServerName: f.CassandraTLSServerName,
	}
}
