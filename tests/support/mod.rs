//! Real servers and stand-ins for black-box tests. All of them listen only on loopback, and
//! stop when dropped. If a test fails, they print the end of their logs.

mod advice;
mod alertmanager;
mod binary;
mod browser;
mod certificate;
mod collector;
mod consul;
mod discovery;
mod docker;
mod endpoint;
mod events;
mod finding;
mod gateway;
mod grafana;
mod http;
mod inbox;
mod metrics;
mod name_server;
mod nomad;
mod pagerduty;
mod ports;
mod postgres;
mod process;
mod prometheus;
mod recorder;
mod relay;
mod shipped;
mod signature;
mod slack;
mod small_disk;
mod stand_in;
mod tap;
mod terminal;
mod turn;
mod vault;
mod verdicts;
pub mod wait;
mod waiting;
mod ward;
mod watchdog;
mod webhook;

pub use self::{
    alertmanager::Alertmanager,
    binary::nomad_binary,
    browser::Browser,
    certificate::{certified, certify},
    collector::{Collector, Span},
    consul::Consul,
    docker::Docker,
    endpoint::{Call, Endpoint, Reply},
    finding::Finding,
    gateway::Gateway,
    grafana::{Dashboard, Readings, View},
    http::{HttpServer, client as http_client},
    inbox::{Fake, Inbox, MAIL_PASSWORD, Mailpit, Ntfy, Security, URL_SECRET},
    metrics::Metrics,
    name_server::NameServer,
    nomad::{Cluster, Job, LATEST, READ_EVERYTHING},
    pagerduty::{PagerDuty, ROUTING_KEY},
    ports::Ports,
    postgres::{POSTGRES_PASSWORD, Postgres},
    process::{Outcome, Process, ProcessTree, mounts_under, repository, run, scratch_dir},
    prometheus::{Prometheus, promtool_check_metrics},
    recorder::Recorder,
    relay::Relay,
    shipped::{API_TOKEN, Task, shipped_policy},
    signature::{SIGNING_SECRET, is_signed_with},
    slack::{BOT_TOKEN, HOOK_PATH, Slack},
    small_disk::SmallDisk,
    stand_in::{StandIn, objects},
    tap::{Held, Tap},
    terminal::Terminal,
    vault::Vault,
    wait::wait_for,
    waiting::Waiting,
    ward::{Ward, in_wards},
    watchdog::{WATCHDOG_BINARY, Watchdog, WatchdogCommand},
    webhook::Webhook,
};
