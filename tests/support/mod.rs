//! Real servers and stand-ins for black-box tests. All of them listen only on loopback, and
//! stop when dropped. If a test fails, they print the end of their logs.

mod finding;
mod http;
mod metrics;
mod nomad;
mod ports;
mod process;
mod prometheus;
mod relay;
mod stand_in;
mod wait;
mod watchdog;
mod webhook;

pub use self::{
    finding::Finding,
    http::HttpServer,
    metrics::Metrics,
    nomad::{Cluster, Job, LATEST, READ_EVERYTHING, nomad_binary},
    process::{Outcome, Process, ProcessTree, mounts_under, repository, run, scratch_dir},
    prometheus::{Prometheus, promtool_check_metrics},
    relay::Relay,
    stand_in::StandIn,
    wait::wait_for,
    watchdog::{WATCHDOG_BINARY, Watchdog, WatchdogCommand},
    webhook::Webhook,
};
