# Prometheus rules. They expect the scrape job to be named tlcache.
groups:
  - name: tlcache
    rules:
      - alert: TlcacheDown
        expr: up{job="tlcache"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          description: Its log shows why it stopped. A restart recovers every acknowledged write.

      - alert: TlcacheRestarting
        expr: resets(tlcache_uptime_in_seconds[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has restarted {{ $value }} times in 30 minutes"
          description: It exits after a failed sync or disk read. See its log and the kernel's.

      - alert: TlcacheDiskFull
        expr: tlcache_disk_full == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} rejects writes, because its disk is full"
          description: Reads still work, and writes resume by themselves once there is free space.

      - alert: TlcacheDiskFilling
        expr: predict_linear(tlcache_disk_free_bytes[6h], 24 * 3600) < tlcache_disk_reserve_bytes
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} will fill its disk within a day"
          description: Add space before writes get DISKFULL.

      - alert: TlcacheSlowSyncs
        expr: histogram_quantile(0.99, rate(tlcache_log_sync_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes {{ $value | humanizeDuration }} to sync its log"
          description: Writes, and reads that see them, wait for the sync. Check the disk, or NATS in a cluster.

      - alert: TlcacheOverMemoryBudget
        expr: tlcache_used_memory_rss_bytes / tlcache_maxmemory_bytes > 1.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of --maxmemory"
          description: Connections, subscriptions and the fan-out backlog cannot be evicted. Writes may get OOM.

      - alert: TlcacheCommandErrors
        expr: >-
          sum without (command, outcome) (rate(tlcache_command_errors_total[5m])) > 1
          and sum without (command, outcome) (rate(tlcache_command_errors_total[5m]))
          > 0.05 * rate(tlcache_commands_processed_total[5m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of commands get errors on {{ $labels.instance }}"
          description: INFO commandstats shows which.

      - alert: TlcacheRejectingConnections
        expr: increase(tlcache_rejected_connections_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has reached its connection limit"
          description: CLIENT LIST shows who holds them.

      - alert: TlcacheFanoutLagging
        expr: tlcache_fanout_lag_seconds > 30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Fan-out on {{ $labels.instance }} is {{ $value | humanizeDuration }} behind"
          description: Reads are correct but slower. INFO fanout shows whether it is paused or has lost NATS.

      - alert: TlcacheDeadLetters
        expr: tlcache_fanout_dead > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} dead-lettered chunks"
          description: Reads are correct but slower. FANOUT.DEAD shows the errors, and FANOUT.RETRY requeues the chunks.

      - alert: TlcacheArchiveFailing
        expr: tlcache_cassandra_healthy == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot write to Cassandra"
          description: INFO cassandra has the error.

      - alert: TlcacheArchiveBacklog
        expr: tlcache_cassandra_backlog / tlcache_cassandra_max_backlog > 0.5
        labels: {severity: critical}
        annotations:
          summary: "The Cassandra backlog of {{ $labels.instance }} is at {{ $value | humanizePercentage }} of its limit"
          description: At the limit, writes get BACKLOG.

      - alert: TlcacheClusterDown
        expr: tlcache_cluster_healthy == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} reports an unhealthy cluster"
          description: The field cluster_error in INFO cluster gives the cause. Without a NATS quorum, clients get CLUSTERDOWN.
