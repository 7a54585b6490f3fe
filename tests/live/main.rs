//! The binary against real servers, as its users run it.
//!
//! `cargo test` skips those that need a server or are slow.
//! `scripts/test` runs them all; for some of them:
//! `cargo test --test live -- --ignored --test-threads 8 tls`.

#[path = "../support/mod.rs"]
mod support;

mod acls;
mod advice;
mod advice_on_nodes;
mod alert_rules;
mod alertmanager;
mod allocations;
mod api_access;
mod api_limits;
mod api_tls;
mod api_tokens;
mod blindness;
mod capacity;
mod cleanup;
mod clocks;
mod copies;
mod crash_loops;
mod dashboard_files;
mod dashboards;
mod demo;
mod deployments;
mod docker;
mod doctor;
mod drains;
mod election;
mod events;
mod explain;
mod feed_faults;
mod find_nomad;
mod harmful_remedies;
mod hostile_text;
mod leadership_changes;
mod ledger;
mod listing;
mod lost_nodes;
mod metrics;
mod namespaces;
mod odd_input;
mod open_pages;
mod openapi;
mod ordinary_work;
mod outages;
mod pagerduty;
mod periodic;
mod proxies;
mod receiver_faults;
mod recording;
mod reload;
mod remediation_guards;
mod remedies;
mod replacements;
mod replays;
mod restart_causes;
mod restarts;
mod restores;
mod retries;
mod routing;
mod saved_files;
mod secrets;
mod shipped_files;
mod shutdown;
mod silences;
mod slack;
mod stalls;
mod state_directory;
mod status_page;
mod system_job;
mod system_jobs;
mod terminals;
mod trace_export;
mod traces;
mod transports;
mod tuning;
mod vault;
mod webhooks;
