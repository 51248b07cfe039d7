# A cluster to try on one machine. Run in the directory with both binaries, as for the Dockerfile:
#
#   openssl rand -hex 16 >deploy/password
#   export NATS_PASSWORD=$(openssl rand -hex 16)
#   docker compose -f deploy/compose.yaml up --build
#   REDISCLI_AUTH=$(cat deploy/password) redis-cli -p 6381 CLUSTER STATUS
#
# Plain clients can use any of the three published ports. A client in cluster
# mode goes to the advertised names, so it must be on this network.
name: tlcache

x-nats: &nats
  image: nats:2
  command: [--config, /etc/nats/cluster.conf]
  configs: [{source: nats, target: /etc/nats/cluster.conf}]
  restart: unless-stopped

# A node's disk is disposable, so it gets no named volume.
x-node: &node
  build: {context: .., dockerfile: deploy/Dockerfile}
  secrets: [tlcache-password]
  depends_on:
    cassandra: {condition: service_healthy}
  mem_limit: 1g
  stop_grace_period: 90s
  restart: unless-stopped

x-settings: &settings
  TLCACHE_CLUSTER: feeds
  TLCACHE_NATS_URL: "nats://tlcache:${NATS_PASSWORD:?}@nats1,nats://tlcache:${NATS_PASSWORD}@nats2,nats://tlcache:${NATS_PASSWORD}@nats3"
  TLCACHE_CASSANDRA: cassandra

services:
  nats1: {<<: *nats, environment: {NAME: nats1}, volumes: ["nats1:/data"]}
  nats2: {<<: *nats, environment: {NAME: nats2}, volumes: ["nats2:/data"]}
  nats3: {<<: *nats, environment: {NAME: nats3}, volumes: ["nats3:/data"]}

  cassandra:
    image: cassandra:5.0
    environment: {MAX_HEAP_SIZE: 1G}
    volumes: ["cassandra:/var/lib/cassandra"]
    healthcheck:
      test: [CMD, cqlsh, -e, DESCRIBE KEYSPACES]
      interval: 5s
      start_period: 3m
    restart: unless-stopped

  node1:
    <<: *node
    environment: {<<: *settings, TLCACHE_ADVERTISE: "node1:6380"}
    ports: ["127.0.0.1:6381:6380"]
  node2:
    <<: *node
    environment: {<<: *settings, TLCACHE_ADVERTISE: "node2:6380"}
    ports: ["127.0.0.1:6382:6380"]
  node3:
    <<: *node
    environment: {<<: *settings, TLCACHE_ADVERTISE: "node3:6380"}
    ports: ["127.0.0.1:6383:6380"]

configs:
  nats:
    content: |
      server_name: $$NAME
      jetstream { store_dir: /data, sync_interval: always }
      server_tags: ["sync:always"]
      authorization { user: tlcache, password: "${NATS_PASSWORD}" }
      cluster {
        name: tlcache
        listen: 0.0.0.0:6222
        authorization { user: route, password: "${NATS_PASSWORD}" }
        routes: [
          "nats://route:${NATS_PASSWORD}@nats1:6222"
          "nats://route:${NATS_PASSWORD}@nats2:6222"
          "nats://route:${NATS_PASSWORD}@nats3:6222"
        ]
      }

secrets:
  tlcache-password: {file: password}

volumes: {nats1: {}, nats2: {}, nats3: {}, cassandra: {}}
