# promtool test rules alerts/tests/incidents.yml
rule_files: [../incidents.yml]
evaluation_interval: 15s

tests:
  - name: each rule fires after half a minute, and resolves with its incident
    interval: 15s
    input_series:
      - series: nomad_watchdog_cluster_info{instance="a", cluster="east", shard="main"}
        values: 1x20
      - series: nomad_watchdog_feed_up{instance="a"}
        values: 1x20
      - series: nomad_watchdog_incidents{instance="a", rule="deployment_stalled", reason="canary_wedged", severity="critical", namespace="default", job_id="shop"}
        values: 1x4 stale
      - series: nomad_watchdog_incidents{instance="a", rule="deployment_failed", reason="not_rolled_back", severity="warning", namespace="default", job_id="shop"}
        values: 1x4 stale
      - series: nomad_watchdog_incidents{instance="a", rule="unexpected_restart", reason="template", severity="warning", namespace="default", job_id="shop"}
        values: 1x4 stale
      - series: nomad_watchdog_incidents{instance="a", rule="unexpected_replacement", reason="preempted", severity="warning", namespace="default", job_id="shop"}
        values: 1x4 stale
      - series: nomad_watchdog_incidents{instance="a", rule="crash_loop", reason="oom", severity="warning", namespace="default", job_id="shop"}
        values: 1x4 stale
      - series: nomad_watchdog_incidents{instance="a", rule="restart_storm", reason="vault", severity="warning"}
        values: 1x4 stale
      - series: nomad_watchdog_incidents{instance="a", rule="job_degraded", reason="none_running", severity="critical", namespace="default", job_id="shop"}
        values: 1x4 stale
      - series: nomad_watchdog_incidents{instance="a", rule="allocation_stuck", reason="pending", severity="warning", namespace="default", job_id="shop"}
        values: 1x4 stale
      - series: nomad_watchdog_incidents{instance="a", rule="periodic_missed", reason="overlap_blocked", severity="warning", namespace="default", job_id="shop"}
        values: 1x4 stale
      - series: nomad_watchdog_incidents{instance="a", rule="node_stuck", reason="left_ineligible", severity="warning", node="gpu-1"}
        values: 1x4 stale
      - series: nomad_watchdog_incidents{instance="a", rule="watchdog_impaired", reason="reload_rejected", severity="warning"}
        values: 1x4 stale
      - series: nomad_watchdog_incidents{instance="a", rule="service_unhealthy", reason="all_failing", severity="critical", namespace="default", job_id="shop", task_group="web"}
        values: 1x4 stale
      - series: nomad_watchdog_incidents{instance="a", rule="batch_failed", reason="failed", severity="warning", namespace="default", job_id="backup"}
        values: 1x4 stale
      - series: nomad_watchdog_incidents{instance="a", rule="batch_overdue", reason="unplaced", severity="warning", namespace="default", job_id="backup"}
        values: 1x4 stale
      - series: nomad_watchdog_incidents{instance="a", rule="hook_failed", reason="change_script", severity="warning", namespace="default", job_id="shop"}
        values: 1x4 stale
      - series: nomad_watchdog_incidents{instance="a", rule="cluster_at_risk", reason="scheduler_stalled", severity="critical"}
        values: 1x4 stale
    alert_rule_test:
      - { eval_time: 15s, alertname: NomadWatchdogImpaired }
      - eval_time: 30s
        alertname: NomadWatchdogImpaired
        exp_alerts:
          - exp_labels: { cluster: east, shard: main, rule: watchdog_impaired, reason: reload_rejected, severity: warning }
            exp_annotations:
              summary: The watchdog of east is impaired (reload_rejected)
              runbook_url: docs/rules.md#watchdog_impaired
      - { eval_time: 75s, alertname: NomadWatchdogImpaired }
      - { eval_time: 15s, alertname: NomadDeploymentStalled }
      - eval_time: 30s
        alertname: NomadDeploymentStalled
        exp_alerts: &deployment_stalled
          - exp_labels: { cluster: east, shard: main, rule: deployment_stalled, reason: canary_wedged, severity: critical, namespace: default, job_id: shop }
            exp_annotations:
              summary: The deployment of default/shop is stalled (canary_wedged)
              runbook_url: docs/rules.md#deployment_stalled
      - { eval_time: 75s, alertname: NomadDeploymentStalled }
      - { eval_time: 15s, alertname: NomadDeploymentFailed }
      - eval_time: 30s
        alertname: NomadDeploymentFailed
        exp_alerts:
          - exp_labels: { cluster: east, shard: main, rule: deployment_failed, reason: not_rolled_back, severity: warning, namespace: default, job_id: shop }
            exp_annotations:
              summary: The deployment of default/shop failed (not_rolled_back)
              runbook_url: docs/rules.md#deployment_failed
      - { eval_time: 75s, alertname: NomadDeploymentFailed }
      - { eval_time: 15s, alertname: NomadUnexpectedRestart }
      - eval_time: 30s
        alertname: NomadUnexpectedRestart
        exp_alerts:
          - exp_labels: { cluster: east, shard: main, rule: unexpected_restart, reason: template, severity: warning, namespace: default, job_id: shop }
            exp_annotations:
              summary: A task of default/shop restarted unasked (template)
              runbook_url: docs/rules.md#unexpected_restart
      - { eval_time: 75s, alertname: NomadUnexpectedRestart }
      - { eval_time: 15s, alertname: NomadUnexpectedReplacement }
      - eval_time: 30s
        alertname: NomadUnexpectedReplacement
        exp_alerts:
          - exp_labels: { cluster: east, shard: main, rule: unexpected_replacement, reason: preempted, severity: warning, namespace: default, job_id: shop }
            exp_annotations:
              summary: An allocation of default/shop was replaced unasked (preempted)
              runbook_url: docs/rules.md#unexpected_replacement
      - { eval_time: 75s, alertname: NomadUnexpectedReplacement }
      - { eval_time: 15s, alertname: NomadCrashLoop }
      - eval_time: 30s
        alertname: NomadCrashLoop
        exp_alerts:
          - exp_labels: { cluster: east, shard: main, rule: crash_loop, reason: oom, severity: warning, namespace: default, job_id: shop }
            exp_annotations:
              summary: A task of default/shop keeps failing (oom)
              runbook_url: docs/rules.md#crash_loop
      - { eval_time: 75s, alertname: NomadCrashLoop }
      - { eval_time: 15s, alertname: NomadRestartStorm }
      - eval_time: 30s
        alertname: NomadRestartStorm
        exp_alerts:
          - exp_labels: { cluster: east, shard: main, rule: restart_storm, reason: vault, severity: warning }
            exp_annotations:
              summary: Many jobs are restarting together (vault)
              runbook_url: docs/rules.md#restart_storm
      - { eval_time: 75s, alertname: NomadRestartStorm }
      - { eval_time: 15s, alertname: NomadJobDegraded }
      - eval_time: 30s
        alertname: NomadJobDegraded
        exp_alerts:
          - exp_labels: { cluster: east, shard: main, rule: job_degraded, reason: none_running, severity: critical, namespace: default, job_id: shop }
            exp_annotations:
              summary: default/shop runs fewer allocations than it asks for (none_running)
              runbook_url: docs/rules.md#job_degraded
      - { eval_time: 75s, alertname: NomadJobDegraded }
      - { eval_time: 15s, alertname: NomadAllocationStuck }
      - eval_time: 30s
        alertname: NomadAllocationStuck
        exp_alerts:
          - exp_labels: { cluster: east, shard: main, rule: allocation_stuck, reason: pending, severity: warning, namespace: default, job_id: shop }
            exp_annotations:
              summary: An allocation of default/shop is stuck (pending)
              runbook_url: docs/rules.md#allocation_stuck
      - { eval_time: 75s, alertname: NomadAllocationStuck }
      - { eval_time: 15s, alertname: NomadPeriodicMissed }
      - eval_time: 30s
        alertname: NomadPeriodicMissed
        exp_alerts:
          - exp_labels: { cluster: east, shard: main, rule: periodic_missed, reason: overlap_blocked, severity: warning, namespace: default, job_id: shop }
            exp_annotations:
              summary: default/shop has missed its launches (overlap_blocked)
              runbook_url: docs/rules.md#periodic_missed
      - { eval_time: 75s, alertname: NomadPeriodicMissed }
      - { eval_time: 15s, alertname: NomadNodeStuck }
      - eval_time: 30s
        alertname: NomadNodeStuck
        exp_alerts:
          - exp_labels: { cluster: east, shard: main, rule: node_stuck, reason: left_ineligible, severity: warning, node: gpu-1 }
            exp_annotations:
              summary: Node gpu-1 needs attention (left_ineligible)
              runbook_url: docs/rules.md#node_stuck
      - { eval_time: 75s, alertname: NomadNodeStuck }
      - { eval_time: 15s, alertname: NomadServiceUnhealthy }
      - eval_time: 30s
        alertname: NomadServiceUnhealthy
        exp_alerts:
          - exp_labels: { cluster: east, shard: main, rule: service_unhealthy, reason: all_failing, severity: critical, namespace: default, job_id: shop, task_group: web }
            exp_annotations:
              summary: Health checks of default/shop are failing (all_failing)
              runbook_url: docs/rules.md#service_unhealthy
      - { eval_time: 75s, alertname: NomadServiceUnhealthy }
      - { eval_time: 15s, alertname: NomadBatchFailed }
      - eval_time: 30s
        alertname: NomadBatchFailed
        exp_alerts:
          - exp_labels: { cluster: east, shard: main, rule: batch_failed, reason: failed, severity: warning, namespace: default, job_id: backup }
            exp_annotations:
              summary: A run of default/backup failed (failed)
              runbook_url: docs/rules.md#batch_failed
      - { eval_time: 75s, alertname: NomadBatchFailed }
      - { eval_time: 15s, alertname: NomadBatchOverdue }
      - eval_time: 30s
        alertname: NomadBatchOverdue
        exp_alerts:
          - exp_labels: { cluster: east, shard: main, rule: batch_overdue, reason: unplaced, severity: warning, namespace: default, job_id: backup }
            exp_annotations:
              summary: A run of default/backup is overdue (unplaced)
              runbook_url: docs/rules.md#batch_overdue
      - { eval_time: 75s, alertname: NomadBatchOverdue }
      - { eval_time: 15s, alertname: NomadHookFailed }
      - eval_time: 30s
        alertname: NomadHookFailed
        exp_alerts:
          - exp_labels: { cluster: east, shard: main, rule: hook_failed, reason: change_script, severity: warning, namespace: default, job_id: shop }
            exp_annotations:
              summary: A hook of default/shop failed (change_script)
              runbook_url: docs/rules.md#hook_failed
      - { eval_time: 75s, alertname: NomadHookFailed }
      - { eval_time: 15s, alertname: NomadClusterAtRisk }
      - eval_time: 30s
        alertname: NomadClusterAtRisk
        exp_alerts:
          - exp_labels: { cluster: east, shard: main, rule: cluster_at_risk, reason: scheduler_stalled, severity: critical }
            exp_annotations:
              summary: The servers of east need attention (scheduler_stalled)
              runbook_url: docs/rules.md#cluster_at_risk
      - { eval_time: 75s, alertname: NomadClusterAtRisk }

  - name: a broken node fires in place of the jobs on it, and a lost Consul as an impairment
    interval: 15s
    input_series:
      - series: nomad_watchdog_cluster_info{instance="a", cluster="east", shard="main"}
        values: 1x8
      - series: nomad_watchdog_feed_up{instance="a"}
        values: 1x8
      - series: nomad_watchdog_findings{instance="a", rule="batch_failed", reason="failed", severity="warning", namespace="default", job_id="backup"}
        values: 1x8
      - series: nomad_watchdog_incidents{instance="a", rule="node_stuck", reason="driver_unhealthy", severity="critical", node="gpu-1"}
        values: 1x8
      - series: nomad_watchdog_incidents{instance="a", rule="node_stuck", reason="failing_starts", severity="warning", node="gpu-2"}
        values: 1x8
      - series: nomad_watchdog_incidents{instance="a", rule="watchdog_impaired", reason="consul_unreachable", severity="warning"}
        values: 1x8
    alert_rule_test:
      - { eval_time: 2m, alertname: NomadBatchFailed }
      - eval_time: 2m
        alertname: NomadNodeStuck
        exp_alerts:
          - exp_labels: { cluster: east, shard: main, rule: node_stuck, reason: driver_unhealthy, severity: critical, node: gpu-1 }
            exp_annotations:
              summary: Node gpu-1 needs attention (driver_unhealthy)
              runbook_url: docs/rules.md#node_stuck
          - exp_labels: { cluster: east, shard: main, rule: node_stuck, reason: failing_starts, severity: warning, node: gpu-2 }
            exp_annotations:
              summary: Node gpu-2 needs attention (failing_starts)
              runbook_url: docs/rules.md#node_stuck
      - eval_time: 2m
        alertname: NomadWatchdogImpaired
        exp_alerts:
          - exp_labels: { cluster: east, shard: main, rule: watchdog_impaired, reason: consul_unreachable, severity: warning }
            exp_annotations:
              summary: The watchdog of east is impaired (consul_unreachable)
              runbook_url: docs/rules.md#watchdog_impaired

  - name: findings that are folded, silenced or only information do not fire
    interval: 15s
    input_series:
      - series: nomad_watchdog_cluster_info{instance="a", cluster="east", shard="main"}
        values: 1x8
      - series: nomad_watchdog_feed_up{instance="a"}
        values: 1x8
      - series: nomad_watchdog_findings{instance="a", rule="job_degraded", reason="below_count", severity="warning"}
        values: 1x8
      - series: nomad_watchdog_incidents{instance="a", rule="unexpected_restart", reason="vault", severity="info", namespace="default", job_id="shop"}
        values: 1x8
    alert_rule_test:
      - { eval_time: 2m, alertname: NomadJobDegraded }
      - { eval_time: 2m, alertname: NomadUnexpectedRestart }

  - name: a crash of the leader neither resolves an alert nor fires it anew
    interval: 15s
    input_series:
      - series: nomad_watchdog_cluster_info{instance="a", cluster="east", shard="main"}
        values: 1x4 stale
      - series: nomad_watchdog_feed_up{instance="a"}
        values: 1x4 stale
      - series: nomad_watchdog_incidents{instance="a", rule="deployment_stalled", reason="canary_wedged", severity="critical", namespace="default", job_id="shop"}
        values: 1x4 stale
      - series: nomad_watchdog_cluster_info{instance="b", cluster="east", shard="main"}
        values: 1x20
      - series: nomad_watchdog_feed_up{instance="b"}
        values: _x8 0 1x11
      - series: nomad_watchdog_incidents{instance="b", rule="deployment_stalled", reason="canary_wedged", severity="critical", namespace="default", job_id="shop"}
        values: _x9 1x3 stale
    alert_rule_test:
      - { eval_time: 60s, alertname: NomadDeploymentStalled, exp_alerts: *deployment_stalled }
      - { eval_time: 75s, alertname: NomadDeploymentStalled, exp_alerts: *deployment_stalled }
      - { eval_time: 105s, alertname: NomadDeploymentStalled, exp_alerts: *deployment_stalled }
      - { eval_time: 120s, alertname: NomadDeploymentStalled, exp_alerts: *deployment_stalled }
      - { eval_time: 135s, alertname: NomadDeploymentStalled, exp_alerts: *deployment_stalled }
      - { eval_time: 150s, alertname: NomadDeploymentStalled, exp_alerts: *deployment_stalled }
      - { eval_time: 180s, alertname: NomadDeploymentStalled, exp_alerts: *deployment_stalled }
      - { eval_time: 195s, alertname: NomadDeploymentStalled }
    promql_expr_test:
      # Pending only for its first two evaluations.
      - expr: sum(count_over_time(ALERTS{alertstate="pending"}[10m]))
        eval_time: 4m
        exp_samples: [{ labels: "{}", value: 2 }]

  - name: an old and a new leader that overlap make one alert
    interval: 15s
    input_series:
      - series: nomad_watchdog_cluster_info{instance="a", cluster="east", shard="main"}
        values: 1x8
      - series: nomad_watchdog_feed_up{instance="a"}
        values: 1x4 stale
      - series: nomad_watchdog_incidents{instance="a", rule="deployment_stalled", reason="canary_wedged", severity="critical", namespace="default", job_id="shop"}
        values: 1x4 stale
      - series: nomad_watchdog_cluster_info{instance="b", cluster="east", shard="main"}
        values: 1x8
      - series: nomad_watchdog_feed_up{instance="b"}
        values: _x3 1x5
      - series: nomad_watchdog_incidents{instance="b", rule="deployment_stalled", reason="canary_wedged", severity="critical", namespace="default", job_id="shop"}
        values: _x3 1x5
    alert_rule_test:
      - { eval_time: 60s, alertname: NomadDeploymentStalled, exp_alerts: *deployment_stalled }
      - { eval_time: 75s, alertname: NomadDeploymentStalled, exp_alerts: *deployment_stalled }

  - name: an alert stands without a leader, whatever other shards and clusters see
    interval: 15s
    input_series:
      - series: nomad_watchdog_cluster_info{instance="a", cluster="east", shard="main"}
        values: 1x4 stale
      - series: nomad_watchdog_feed_up{instance="a"}
        values: 1x4 stale
      - series: nomad_watchdog_incidents{instance="a", rule="deployment_stalled", reason="canary_wedged", severity="critical", namespace="default", job_id="shop"}
        values: 1x4 stale
      - series: nomad_watchdog_cluster_info{instance="b", cluster="east", shard="batch"}
        values: 1x260
      - series: nomad_watchdog_feed_up{instance="b"}
        values: 1x260
      - series: nomad_watchdog_cluster_info{instance="c", cluster="west", shard="main"}
        values: 1x260
      - series: nomad_watchdog_feed_up{instance="c"}
        values: 1x260
    alert_rule_test:
      - { eval_time: 62m, alertname: NomadDeploymentStalled, exp_alerts: *deployment_stalled }
