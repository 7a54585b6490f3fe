# Pages when the watchdog cannot do its work. Load this file whichever way findings reach you.
# See docs/monitoring.md, also for how to point runbook_url at your copy of the manual.
groups:
  - name: nomad-watchdog
    rules:
      # A copy that two scrape jobs reach counts once.
      - record: shard:nomad_watchdog_leader:sum
        expr: |
          sum by (cluster, shard) (
            max by (cluster, shard, instance) (
              nomad_watchdog_leader
              * on (job, instance) group_left (cluster, shard) nomad_watchdog_cluster_info
            )
          )

      # The second part is for when no copy at all has been seen, so there is no cluster to name.
      - alert: NomadWatchdogAbsent
        expr: |
          last_over_time(shard:nomad_watchdog_leader:sum[1d]) unless shard:nomad_watchdog_leader:sum
          or absent_over_time(shard:nomad_watchdog_leader:sum[1d])
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Prometheus reaches no copy of the watchdog{{ if $labels.cluster }} of {{ $labels.cluster }} (shard {{ $labels.shard }}){{ end }}"
          runbook_url: docs/monitoring.md#nomadwatchdogabsent

      - alert: NomadWatchdogNoLeader
        expr: shard:nomad_watchdog_leader:sum == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "No copy of the watchdog of {{ $labels.cluster }} (shard {{ $labels.shard }}) leads"
          runbook_url: docs/monitoring.md#nomadwatchdognoleader

      # After a restart, Prometheus can keep a former leader's last sample for five minutes.
      - alert: NomadWatchdogTwoLeaders
        expr: shard:nomad_watchdog_leader:sum > 1
        for: 6m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} copies of the watchdog of {{ $labels.cluster }} (shard {{ $labels.shard }}) lead at once"
          runbook_url: docs/monitoring.md#nomadwatchdogtwoleaders

      # The next two keep firing through a change of leader, during which their series are gone.
      - alert: NomadWatchdogBlind
        expr: |
          max by (cluster, shard) (
            nomad_watchdog_feed_up
            * on (job, instance) group_left (cluster, shard) nomad_watchdog_cluster_info
          ) == 0
        for: 2m
        keep_firing_for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The watchdog of {{ $labels.cluster }} (shard {{ $labels.shard }}) cannot see Nomad"
          runbook_url: docs/monitoring.md#nomadwatchdogblind

      # A refused change event is dropped, and leaves the gauge at 1 until the next message.
      - alert: NomadWatchdogReceiverFailing
        expr: |
          max by (cluster, shard, receiver) (
            (
              nomad_watchdog_receiver_failing
              unless on (job, instance, receiver) (
                nomad_watchdog_notifications_owed == 0
                and on (job, instance, receiver)
                increase(nomad_watchdog_notifications_total{outcome="retried"}[15m]) == 0
              )
            )
            * on (job, instance) group_left (cluster, shard) nomad_watchdog_cluster_info
          ) == 1
        for: 5m
        keep_firing_for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The watchdog of {{ $labels.cluster }} (shard {{ $labels.shard }}) cannot notify {{ $labels.receiver }}"
          runbook_url: docs/monitoring.md#nomadwatchdogreceiverfailing

      - alert: NomadWatchdogLedgerFailing
        expr: |
          max by (cluster, shard) (
            (
              increase(nomad_watchdog_ledger_saves_total{outcome="failure"}[5m]) > 0
              unless on (job, instance)
              increase(nomad_watchdog_ledger_saves_total{outcome="success"}[5m]) > 0
            )
            * on (job, instance) group_left (cluster, shard) nomad_watchdog_cluster_info
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The watchdog of {{ $labels.cluster }} (shard {{ $labels.shard }}) cannot save its ledger"
          runbook_url: docs/monitoring.md#nomadwatchdogledgerfailing

      - alert: NomadWatchdogSeriesDropped
        expr: |
          max by (cluster, shard) (
            increase(nomad_watchdog_series_dropped_total[5m])
            * on (job, instance) group_left (cluster, shard) nomad_watchdog_cluster_info
          ) > 0
        for: 15m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The watchdog of {{ $labels.cluster }} (shard {{ $labels.shard }}) leaves series out"
          runbook_url: docs/monitoring.md#nomadwatchdogseriesdropped
