# For `promtool test rules`: one instance triggers every alert, and one triggers none.
rule_files: [../../deploy/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="tlcache",instance="bad"}', values: 0x90}
      - {series: 'up{job="tlcache",instance="good"}', values: 1x90}
      - {series: 'tlcache_uptime_in_seconds{instance="bad"}', values: 0+60x80 5 65 5 65 5+60x5}
      - {series: 'tlcache_uptime_in_seconds{instance="good"}', values: 0+60x80 5+60x9}
      - {series: 'tlcache_disk_full{instance="bad"}', values: 1x90}
      - {series: 'tlcache_disk_full{instance="good"}', values: 0x90}
      - {series: 'tlcache_disk_free_bytes{instance="bad"}', values: 100000-100x90}
      - {series: 'tlcache_disk_free_bytes{instance="good"}', values: 100000-10x90}
      - {series: 'tlcache_disk_reserve_bytes{instance="bad"}', values: 1000x90}
      - {series: 'tlcache_disk_reserve_bytes{instance="good"}', values: 1000x90}
      - {series: 'tlcache_log_sync_seconds_bucket{instance="bad",le="0.01"}', values: 0+90x90}
      - {series: 'tlcache_log_sync_seconds_bucket{instance="bad",le="1"}', values: 0+100x90}
      - {series: 'tlcache_log_sync_seconds_bucket{instance="bad",le="+Inf"}', values: 0+100x90}
      - {series: 'tlcache_log_sync_seconds_bucket{instance="good",le="0.01"}', values: 0+100x90}
      - {series: 'tlcache_log_sync_seconds_bucket{instance="good",le="+Inf"}', values: 0+100x90}
      - {series: 'tlcache_used_memory_rss_bytes{instance="bad"}', values: 120x90}
      - {series: 'tlcache_used_memory_rss_bytes{instance="good"}', values: 100x90}
      - {series: 'tlcache_maxmemory_bytes{instance="bad"}', values: 100x90}
      - {series: 'tlcache_maxmemory_bytes{instance="good"}', values: 100x90}
      - {series: 'tlcache_command_errors_total{instance="bad",command="tl.push",outcome="failed"}', values: 0+600x90}
      - {series: 'tlcache_command_errors_total{instance="good",command="tl.push",outcome="failed"}', values: 0+120x90}
      - {series: 'tlcache_commands_processed_total{instance="bad"}', values: 0+6000x90}
      - {series: 'tlcache_commands_processed_total{instance="good"}', values: 0+6000x90}
      - {series: 'tlcache_rejected_connections_total{instance="bad"}', values: 0+1x90}
      - {series: 'tlcache_rejected_connections_total{instance="good"}', values: 7x90}
      - {series: 'tlcache_fanout_lag_seconds{instance="bad"}', values: 0+60x90}
      - {series: 'tlcache_fanout_lag_seconds{instance="good"}', values: 1x88 60 60}
      - {series: 'tlcache_fanout_dead{instance="bad"}', values: 1x90}
      - {series: 'tlcache_fanout_dead{instance="good"}', values: 0x90}
      - {series: 'tlcache_cassandra_healthy{instance="bad"}', values: 0x90}
      - {series: 'tlcache_cassandra_healthy{instance="good"}', values: 1x90}
      - {series: 'tlcache_cassandra_backlog{instance="bad"}', values: 60x90}
      - {series: 'tlcache_cassandra_backlog{instance="good"}', values: 10x90}
      - {series: 'tlcache_cassandra_max_backlog{instance="bad"}', values: 100x90}
      - {series: 'tlcache_cassandra_max_backlog{instance="good"}', values: 100x90}
      - {series: 'tlcache_cluster_healthy{instance="bad"}', values: 0x90}
      - {series: 'tlcache_cluster_healthy{instance="good"}', values: 1x90}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples:
          - {labels: '{instance="bad"}', value: 13}
