# Pages for what the watchdog finds: one alert for each cause, at the watchdog's own severity and
# with its silences applied. Leave this file out if the watchdog has receivers of its own.
# See docs/monitoring.md, also for how to point runbook_url at your copy of the manual.
groups:
  - name: nomad-watchdog-incidents
    rules:
      - record: shard:nomad_watchdog_feed_up:seeing
        expr: |
          max by (cluster, shard) (
            nomad_watchdog_cluster_info and on (job, instance) nomad_watchdog_feed_up == 1
          )

      - record: shard:nomad_watchdog_cluster_info:present
        expr: max by (cluster, shard) (nomad_watchdog_cluster_info)

      # Without `instance`, an incident is the same alert under every leader. While no leader can
      # see, the last known incidents stand: unknown is not resolved. Those of a shard of which no
      # copy is left end after a day, as it may have been retired or renamed.
      - record: shard:nomad_watchdog_incidents:held
        expr: |
          max by (cluster, shard, rule, reason, severity, namespace, job_id, task_group, node) (
            nomad_watchdog_incidents{severity!="info"}
            * on (job, instance) group_left (cluster, shard) nomad_watchdog_cluster_info
          )
          or (
            shard:nomad_watchdog_incidents:held
            and on (cluster, shard) last_over_time(shard:nomad_watchdog_cluster_info:present[1d])
            unless on (cluster, shard) shard:nomad_watchdog_feed_up:seeing
          )

      # Each waits for a finding to fold into the incident of its cause, which can come later.
      - alert: NomadDeploymentStalled
        expr: shard:nomad_watchdog_incidents:held{rule="deployment_stalled"}
        for: 30s
        annotations:
          summary: "The deployment of {{ $labels.namespace }}/{{ $labels.job_id }} is stalled ({{ $labels.reason }})"
          runbook_url: docs/rules.md#deployment_stalled

      - alert: NomadDeploymentFailed
        expr: shard:nomad_watchdog_incidents:held{rule="deployment_failed"}
        for: 30s
        annotations:
          summary: "The deployment of {{ $labels.namespace }}/{{ $labels.job_id }} failed ({{ $labels.reason }})"
          runbook_url: docs/rules.md#deployment_failed

      - alert: NomadUnexpectedRestart
        expr: shard:nomad_watchdog_incidents:held{rule="unexpected_restart"}
        for: 30s
        annotations:
          summary: "A task of {{ $labels.namespace }}/{{ $labels.job_id }} restarted unasked ({{ $labels.reason }})"
          runbook_url: docs/rules.md#unexpected_restart

      - alert: NomadUnexpectedReplacement
        expr: shard:nomad_watchdog_incidents:held{rule="unexpected_replacement"}
        for: 30s
        annotations:
          summary: "An allocation of {{ $labels.namespace }}/{{ $labels.job_id }} was replaced unasked ({{ $labels.reason }})"
          runbook_url: docs/rules.md#unexpected_replacement

      - alert: NomadCrashLoop
        expr: shard:nomad_watchdog_incidents:held{rule="crash_loop"}
        for: 30s
        annotations:
          summary: "A task of {{ $labels.namespace }}/{{ $labels.job_id }} keeps failing ({{ $labels.reason }})"
          runbook_url: docs/rules.md#crash_loop

      - alert: NomadRestartStorm
        expr: shard:nomad_watchdog_incidents:held{rule="restart_storm"}
        for: 30s
        annotations:
          summary: "Many jobs are restarting together ({{ $labels.reason }})"
          runbook_url: docs/rules.md#restart_storm

      - alert: NomadJobDegraded
        expr: shard:nomad_watchdog_incidents:held{rule="job_degraded"}
        for: 30s
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.job_id }} runs fewer allocations than it asks for ({{ $labels.reason }})"
          runbook_url: docs/rules.md#job_degraded

      - alert: NomadServiceUnhealthy
        expr: shard:nomad_watchdog_incidents:held{rule="service_unhealthy"}
        for: 30s
        annotations:
          summary: "Health checks of {{ $labels.namespace }}/{{ $labels.job_id }} are failing ({{ $labels.reason }})"
          runbook_url: docs/rules.md#service_unhealthy

      - alert: NomadAllocationStuck
        expr: shard:nomad_watchdog_incidents:held{rule="allocation_stuck"}
        for: 30s
        annotations:
          summary: "An allocation of {{ $labels.namespace }}/{{ $labels.job_id }} is stuck ({{ $labels.reason }})"
          runbook_url: docs/rules.md#allocation_stuck

      - alert: NomadPeriodicMissed
        expr: shard:nomad_watchdog_incidents:held{rule="periodic_missed"}
        for: 30s
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.job_id }} has missed its launches ({{ $labels.reason }})"
          runbook_url: docs/rules.md#periodic_missed

      - alert: NomadBatchFailed
        expr: shard:nomad_watchdog_incidents:held{rule="batch_failed"}
        for: 30s
        annotations:
          summary: "A run of {{ $labels.namespace }}/{{ $labels.job_id }} failed ({{ $labels.reason }})"
          runbook_url: docs/rules.md#batch_failed

      - alert: NomadBatchOverdue
        expr: shard:nomad_watchdog_incidents:held{rule="batch_overdue"}
        for: 30s
        annotations:
          summary: "A run of {{ $labels.namespace }}/{{ $labels.job_id }} is overdue ({{ $labels.reason }})"
          runbook_url: docs/rules.md#batch_overdue

      - alert: NomadHookFailed
        expr: shard:nomad_watchdog_incidents:held{rule="hook_failed"}
        for: 30s
        annotations:
          summary: "A hook of {{ $labels.namespace }}/{{ $labels.job_id }} failed ({{ $labels.reason }})"
          runbook_url: docs/rules.md#hook_failed

      - alert: NomadNodeStuck
        expr: shard:nomad_watchdog_incidents:held{rule="node_stuck"}
        for: 30s
        annotations:
          summary: "{{ with $labels.node }}Node {{ . }} needs{{ else }}Several nodes need{{ end }} attention ({{ $labels.reason }})"
          runbook_url: docs/rules.md#node_stuck

      - alert: NomadClusterAtRisk
        expr: shard:nomad_watchdog_incidents:held{rule="cluster_at_risk"}
        for: 30s
        annotations:
          summary: "The servers of {{ $labels.cluster }} need attention ({{ $labels.reason }})"
          runbook_url: docs/rules.md#cluster_at_risk

      - alert: NomadWatchdogImpaired
        expr: shard:nomad_watchdog_incidents:held{rule="watchdog_impaired"}
        for: 30s
        annotations:
          summary: "The watchdog of {{ $labels.cluster }} is impaired ({{ $labels.reason }})"
          runbook_url: docs/rules.md#watchdog_impaired
