# promtool test rules alerts/tests/retired.yml
rule_files: [../incidents.yml]
# As seldom as a held incident stays fresh, since this covers over a day.
evaluation_interval: 4m

tests:
  - name: incidents are held while a blind copy is left, and for a day after the last has gone
    interval: 4m
    input_series:
      - series: nomad_watchdog_cluster_info{instance="a", cluster="east", shard="blind"}
        values: 1x400
      - series: nomad_watchdog_feed_up{instance="a"}
        values: 1 1 0x398
      - series: nomad_watchdog_incidents{instance="a", rule="job_degraded", severity="critical"}
        values: 1 1 stale
      - series: nomad_watchdog_cluster_info{instance="b", cluster="east", shard="retired"}
        values: 1 1 stale
      - series: nomad_watchdog_feed_up{instance="b"}
        values: 1 1 stale
      - series: nomad_watchdog_incidents{instance="b", rule="job_degraded", severity="critical"}
        values: 1 1 stale
    promql_expr_test:
      - expr: count by (shard) (shard:nomad_watchdog_incidents:held)
        eval_time: 23h
        exp_samples:
          - { labels: '{shard="blind"}', value: 1 }
          - { labels: '{shard="retired"}', value: 1 }
      - expr: count by (shard) (shard:nomad_watchdog_incidents:held)
        eval_time: 25h
        exp_samples:
          - { labels: '{shard="blind"}', value: 1 }
