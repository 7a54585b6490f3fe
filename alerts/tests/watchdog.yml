# promtool test rules alerts/tests/watchdog.yml
rule_files: [../watchdog.yml]
evaluation_interval: 15s

tests:
  - name: a watchdog that was never scraped is absent
    interval: 15s
    input_series:
      - series: up{instance="a"}
        values: 0x40
    alert_rule_test:
      - { eval_time: 285s, alertname: NomadWatchdogAbsent }
      - eval_time: 5m
        alertname: NomadWatchdogAbsent
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: Prometheus reaches no copy of the watchdog
              runbook_url: docs/monitoring.md#nomadwatchdogabsent
      - { eval_time: 5m, alertname: NomadWatchdogNoLeader }

  - name: one cluster's watchdog is absent though another's is there
    interval: 15s
    input_series:
      - series: nomad_watchdog_cluster_info{instance="a", cluster="east", shard="main"}
        values: 1x3 stale
      - series: nomad_watchdog_leader{instance="a"}
        values: 1x3 stale
      - series: nomad_watchdog_cluster_info{instance="w", cluster="west", shard="main"}
        values: 1x60
      - series: nomad_watchdog_leader{instance="w"}
        values: 1x60
    alert_rule_test:
      - { eval_time: 345s, alertname: NomadWatchdogAbsent }
      - eval_time: 6m
        alertname: NomadWatchdogAbsent
        exp_alerts:
          - exp_labels: { cluster: east, shard: main, severity: critical }
            exp_annotations:
              summary: Prometheus reaches no copy of the watchdog of east (shard main)
              runbook_url: docs/monitoring.md#nomadwatchdogabsent
      - { eval_time: 6m, alertname: NomadWatchdogNoLeader }

  - name: a shard with only standbys has no leader, though another shard has
    interval: 15s
    input_series:
      - series: nomad_watchdog_cluster_info{instance="a", cluster="east", shard="main"}
        values: 1x20
      - series: nomad_watchdog_leader{instance="a"}
        values: 0x20
      - series: nomad_watchdog_cluster_info{instance="b", cluster="east", shard="batch"}
        values: 1x20
      - series: nomad_watchdog_leader{instance="b"}
        values: 1x20
    alert_rule_test:
      - { eval_time: 105s, alertname: NomadWatchdogNoLeader }
      - eval_time: 2m
        alertname: NomadWatchdogNoLeader
        exp_alerts:
          - exp_labels: { cluster: east, shard: main, severity: critical }
            exp_annotations:
              summary: No copy of the watchdog of east (shard main) leads
              runbook_url: docs/monitoring.md#nomadwatchdognoleader
      - { eval_time: 5m, alertname: NomadWatchdogAbsent }

  - name: a crash of the leader and a slow first listing fire nothing
    interval: 15s
    input_series:
      - series: nomad_watchdog_cluster_info{instance="a", cluster="east", shard="main"}
        values: 1x4 stale
      - series: nomad_watchdog_leader{instance="a"}
        values: 1x4 stale
      - series: nomad_watchdog_feed_up{instance="a"}
        values: 1x4 stale
      - series: nomad_watchdog_cluster_info{instance="b", cluster="east", shard="main"}
        values: 1x40
      - series: nomad_watchdog_leader{instance="b"}
        values: 0x7 1x32
      - series: nomad_watchdog_feed_up{instance="b"}
        values: _x8 0x3 1x28
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS{alertstate="firing"}[10m])', eval_time: 10m, exp_samples: [] }

  - name: two leaders of one shard
    interval: 15s
    input_series:
      - series: nomad_watchdog_cluster_info{instance="a", cluster="east", shard="main"}
        values: 1x40
      - series: nomad_watchdog_leader{instance="a"}
        values: 1x40
      - series: nomad_watchdog_cluster_info{instance="b", cluster="east", shard="main"}
        values: 1x40
      - series: nomad_watchdog_leader{instance="b"}
        values: 1x40
    alert_rule_test:
      - { eval_time: 345s, alertname: NomadWatchdogTwoLeaders }
      - eval_time: 6m
        alertname: NomadWatchdogTwoLeaders
        exp_alerts:
          - exp_labels: { cluster: east, shard: main, severity: warning }
            exp_annotations:
              summary: 2 copies of the watchdog of east (shard main) lead at once
              runbook_url: docs/monitoring.md#nomadwatchdogtwoleaders

  - name: leaders of other shards and clusters, or one that is scraped twice, are not two
    interval: 15s
    input_series:
      - series: nomad_watchdog_cluster_info{instance="a", cluster="east", shard="main"}
        values: 1x40
      - series: nomad_watchdog_leader{instance="a"}
        values: 1x40
      - series: nomad_watchdog_cluster_info{job="again", instance="a", cluster="east", shard="main"}
        values: 1x40
      - series: nomad_watchdog_leader{job="again", instance="a"}
        values: 1x40
      - series: nomad_watchdog_cluster_info{instance="b", cluster="east", shard="batch"}
        values: 1x40
      - series: nomad_watchdog_leader{instance="b"}
        values: 1x40
      - series: nomad_watchdog_cluster_info{instance="w", cluster="west", shard="main"}
        values: 1x60
      - series: nomad_watchdog_leader{instance="w"}
        values: 1x60
    alert_rule_test:
      - { eval_time: 10m, alertname: NomadWatchdogTwoLeaders }

  - name: blindness fires once across a change of leader, and ends with sight
    interval: 15s
    input_series:
      - series: nomad_watchdog_cluster_info{instance="a", cluster="east", shard="main"}
        values: 1x12 stale
      - series: nomad_watchdog_feed_up{instance="a"}
        values: 0x12 stale
      - series: nomad_watchdog_cluster_info{instance="b", cluster="east", shard="main"}
        values: 1x40
      - series: nomad_watchdog_feed_up{instance="b"}
        values: _x15 0x4 1x20
    alert_rule_test:
      - { eval_time: 105s, alertname: NomadWatchdogBlind }
      - eval_time: 2m
        alertname: NomadWatchdogBlind
        exp_alerts: &blind
          - exp_labels: { cluster: east, shard: main, severity: critical }
            exp_annotations:
              summary: The watchdog of east (shard main) cannot see Nomad
              runbook_url: docs/monitoring.md#nomadwatchdogblind
      - { eval_time: 210s, alertname: NomadWatchdogBlind, exp_alerts: *blind }
      - { eval_time: 4m, alertname: NomadWatchdogBlind, exp_alerts: *blind }
      - { eval_time: 8m, alertname: NomadWatchdogBlind }

  - name: a failing receiver fires once across a change of leader, and a passing fault never
    interval: 15s
    input_series:
      - series: nomad_watchdog_cluster_info{instance="a", cluster="east", shard="main"}
        values: 1x24 stale
      - series: nomad_watchdog_receiver_failing{instance="a", receiver="pager"}
        values: 1x24 stale
      - series: nomad_watchdog_receiver_failing{instance="a", receiver="chat"}
        values: 1x16 0x7 stale
      - series: nomad_watchdog_cluster_info{instance="b", cluster="east", shard="main"}
        values: 1x60
      - series: nomad_watchdog_receiver_failing{instance="b", receiver="pager"}
        values: _x27 0 1x4 0x27
    alert_rule_test:
      - { eval_time: 285s, alertname: NomadWatchdogReceiverFailing }
      - eval_time: 5m
        alertname: NomadWatchdogReceiverFailing
        exp_alerts: &failing
          - exp_labels: { cluster: east, shard: main, receiver: pager, severity: critical }
            exp_annotations:
              summary: The watchdog of east (shard main) cannot notify pager
              runbook_url: docs/monitoring.md#nomadwatchdogreceiverfailing
      - { eval_time: 405s, alertname: NomadWatchdogReceiverFailing, exp_alerts: *failing }
      - { eval_time: 450s, alertname: NomadWatchdogReceiverFailing, exp_alerts: *failing }
      - { eval_time: 11m, alertname: NomadWatchdogReceiverFailing }

  - name: a receiver that refused one message and is owed nothing does not fire
    interval: 15s
    input_series:
      - series: nomad_watchdog_cluster_info{instance="a", cluster="east", shard="main"}
        values: 1x40
      - series: nomad_watchdog_receiver_failing{instance="a", receiver="pager"}
        values: 1x40
      - series: nomad_watchdog_notifications_owed{instance="a", receiver="pager"}
        values: 0x40
      - series: nomad_watchdog_notifications_total{instance="a", receiver="pager", outcome="retried"}
        values: 3x40
    alert_rule_test:
      - { eval_time: 10m, alertname: NomadWatchdogReceiverFailing }

  - name: a ledger that is never saved fires, and one that sometimes is does not
    interval: 15s
    input_series:
      - series: nomad_watchdog_cluster_info{instance="a", cluster="east", shard="main"}
        values: 1x40
      - series: nomad_watchdog_ledger_saves_total{instance="a", outcome="failure"}
        values: 0+1x40
      - series: nomad_watchdog_ledger_saves_total{instance="a", outcome="success"}
        values: 7x40
      - series: nomad_watchdog_cluster_info{instance="w", cluster="west", shard="main"}
        values: 1x40
      - series: nomad_watchdog_ledger_saves_total{instance="w", outcome="failure"}
        values: 0+1x40
      - series: nomad_watchdog_ledger_saves_total{instance="w", outcome="success"}
        values: 0+1x40
    alert_rule_test:
      - { eval_time: 5m, alertname: NomadWatchdogLedgerFailing }
      - eval_time: 6m
        alertname: NomadWatchdogLedgerFailing
        exp_alerts:
          - exp_labels: { cluster: east, shard: main, severity: warning }
            exp_annotations:
              summary: The watchdog of east (shard main) cannot save its ledger
              runbook_url: docs/monitoring.md#nomadwatchdogledgerfailing

  - name: series that are dropped for long fire, and those of one burst do not
    interval: 15s
    input_series:
      - series: nomad_watchdog_cluster_info{instance="a", cluster="east", shard="main"}
        values: 1x70
      - series: nomad_watchdog_series_dropped_total{instance="a"}
        values: 0+900x70
      - series: nomad_watchdog_cluster_info{instance="w", cluster="west", shard="main"}
        values: 1x70
      - series: nomad_watchdog_series_dropped_total{instance="w"}
        values: 0 900x69
    alert_rule_test:
      - { eval_time: 15m, alertname: NomadWatchdogSeriesDropped }
      - eval_time: 16m
        alertname: NomadWatchdogSeriesDropped
        exp_alerts:
          - exp_labels: { cluster: east, shard: main, severity: warning }
            exp_annotations:
              summary: The watchdog of east (shard main) leaves series out
              runbook_url: docs/monitoring.md#nomadwatchdogseriesdropped
