# Scrapes every copy of the watchdog. Only a leader exports series about the cluster.
# It needs no labels of yours: each copy exports the names of its cluster and shard.
# Debian builds Prometheus without nomad_sd_configs; use an upstream build.
rule_files:
  # Copy these from alerts/. docs/monitoring.md says which you need.
  - nomad-watchdog/watchdog.yml
  # - nomad-watchdog/incidents.yml

scrape_configs:
  - job_name: nomad-watchdog
    scrape_interval: 15s
    # With api.protect_reads = true:
    # authorization: { credentials_file: watchdog-read.token }
    # With api.tls_cert:
    # scheme: https
    # tls_config: { ca_file: watchdog-ca.pem, server_name: watchdog.example.com }
    nomad_sd_configs:
      - server: http://127.0.0.1:4646
        namespace: default
        region: global
        refresh_interval: 30s
        # A token with prometheus.policy.hcl. Leave this out if ACLs are off.
        authorization:
          type: Bearer
          credentials_file: nomad.token
    relabel_configs:
      - source_labels: [__meta_nomad_service]
        regex: nomad-watchdog
        action: keep
