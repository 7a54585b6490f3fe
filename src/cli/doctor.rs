//! `doctor`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anstyle::AnsiColor;
use anyhow::{Result, anyhow};

use super::{Common, block_on, output};
use crate::config::{Config, NomadOptions};
use crate::consul::{self, Consul};
use crate::engine::{DeliveryOutcome, Settings};
use crate::history::{self, History};
use crate::model::text::{counted, printable};
use crate::model::{
    ConsulReport, Finding, FindingId, Message, Notification, NotificationKind, Observation,
    Resolution, Severity, Unread,
};
use crate::nomad::{Checkup, Client, Status, examine, examine_logs};
use crate::notify::Worker;
use crate::runtime::{Parts, now};
use crate::store::{HaSettings, OpenError, StateDirectory, VariableStore};
use crate::telemetry::traces::Collector;

/// Test the configuration, the connection, the token and the receivers
#[derive(clap::Args)]
#[command(after_help = "Exits with 0, or 1 if a check failed.

Examples:
  nomad-watchdog doctor
  nomad-watchdog doctor --config watchdog.toml --test-alerts")]
pub struct Doctor {
    #[command(flatten)]
    common: Common,
    /// Send each receiver an alert and resolve it. This can page someone
    #[arg(long)]
    test_alerts: bool,
    /// Where the ledger is kept
    #[arg(long, value_name = "DIR", env = "NOMAD_WATCHDOG_STATE_DIR")]
    state_dir: Option<PathBuf>,
    #[command(flatten)]
    nomad: NomadOptions,
}

impl Doctor {
    pub fn execute(self) -> Result<ExitCode> {
        let config =
            self.common.load(self.nomad).map(|config| config.with_flags(None, self.state_dir));
        let checkups = match config.and_then(|config| Ok((Parts::new(&config)?, config))) {
            Ok((parts, config)) => {
                block_on(async { Ok(check_all(&config, parts, self.test_alerts).await) })?
            }
            Err(error) => vec![Checkup::failed(
                "configuration",
                format!("{error:#}"),
                "correct it, and run this again",
            )],
        };
        match checkups.iter().try_for_each(|checkup| print(checkup, self.common.json)) {
            // The exit code is the answer, whoever stopped reading.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
            result => result?,
        }
        Ok(ExitCode::from(u8::from(
            checkups.iter().any(|checkup| checkup.status == Status::Failed),
        )))
    }
}

async fn check_all(config: &Config, parts: Parts, sends_test_alerts: bool) -> Vec<Checkup> {
    let mut checkups = vec![Checkup::ok(
        "configuration",
        format!("valid, with {}", counted(parts.workers.len(), "receiver")),
    )];
    let unused = |warning| Checkup::warning("configuration", warning, "move it to [thresholds]");
    checkups.extend(config.warnings().map(unused));
    if !config.listen().is_on_loopback() && parts.access.token.is_none() {
        checkups.push(Checkup::warning(
            "API token",
            match (&parts.access.read_token, parts.access.reads) {
                (None, crate::api::Reads::OpenOnLoopback) => {
                    "none is set, so the API and the page cannot be read, and silences cannot be changed"
                }
                _ => "none is set, so silences cannot be changed",
            },
            "set api.token",
        ));
    }
    checkups.push(match config.ha() {
        Some(ha) => shared_ledger(&ha, &parts.client).await,
        None => ledger(config),
    });
    checkups.push(history(config).await);
    checkups.extend(examine(&parts.client, &parts.feed).await);
    if parts.settings.evidence.is_on() {
        checkups.push(examine_logs(&parts.client, |job| parts.settings.evidence.allows(job)).await);
    }
    if config.ha().is_some() && parts.settings.page_url.is_none() && !parts.workers.is_empty() {
        let detail = "those in alerts name the copy that sent them, and fail once that is gone";
        checkups.push(Checkup::warning(
            "links",
            detail,
            "set api.url to an address that reaches any copy",
        ));
    }
    checkups.push(consul(parts.consul.as_ref()).await);
    if parts.settings.check_requests_per_second == 0 {
        let detail = "Nomad's own health checks are not judged, so service_unhealthy misses them";
        checkups.push(Checkup::warning("checks", detail, "raise checks.requests_per_second"));
    }
    checkups.extend(traces(config).await);
    if sends_test_alerts && parts.workers.is_empty() {
        let advice =
            "set a variable such as NOMAD_WATCHDOG_SLACK_URL, or add [[receivers]] to the file";
        checkups.push(Checkup::failed(
            "receivers",
            "there is none to send a test alert to",
            advice,
        ));
    }
    for (route, worker) in parts.workers.into_iter().filter(|_| sends_test_alerts) {
        let check = format!("receiver {}", route.key);
        checkups.push(match send_test_alert(worker, &parts.settings, route.min_severity).await {
            Ok(()) => Checkup::ok(&check, "accepted a test alert and its resolution"),
            Err(cause) if cause.contains("InvalidContentType") => Checkup::failed(
                &check,
                cause,
                "that port does not speak TLS; check the URL's scheme and port",
            ),
            Err(cause) => Checkup::failed(
                &check,
                cause,
                "check its URL and credentials, and any proxy on the way",
            ),
        });
    }
    checkups
}

async fn history(config: &Config) -> Checkup {
    let checked = async { History::new(config.history(true)?)?.check().await };
    match checked.await {
        Ok(place) => Checkup::ok("history", format!("in {place}")),
        Err(error) => Checkup::warning(
            "history",
            history::describe(&error),
            "check history.url, or else state_dir; alerts work without it",
        ),
    }
}

async fn consul(consul: Option<&Consul>) -> Checkup {
    match (consul::read(consul).await, consul) {
        (Observation::Unread { why: Unread::Failed(why) | Unread::Forbidden(why), .. }, _) => {
            Checkup::failed(
                "Consul",
                format!("its checks are not judged: {why}"),
                "check [consul] and the CONSUL_* variables; `consul catalog services` should work with the same ones",
            )
        }
        (Observation::Consul(ConsulReport { is_partial: true, .. }), _) => {
            Checkup::warning("Consul", ConsulReport::PARTIAL, &format!("give it {}", consul::NEEDS))
        }
        (_, Some(consul)) => {
            Checkup::ok("Consul", format!("its checks can be read at {}", consul.address()))
        }
        (_, None) => Checkup::ok(
            "Consul",
            "not configured, so any checks that jobs have there are not judged",
        ),
    }
}

/// Says nothing unless traces are asked for.
async fn traces(config: &Config) -> Vec<Checkup> {
    let remedy = "check the OTEL_* variables, and that the collector takes OTLP over HTTP";
    let mut checkups = Vec::new();
    let checked = async {
        let Some(settings) = config.traces()? else { return Ok(()) };
        checkups.extend(settings.warnings.iter().map(|it| Checkup::warning("traces", it, remedy)));
        let collector = Collector::new(&settings)?;
        let origin = collector.origin();
        collector.probe().await.map_err(|cause| anyhow!("cannot export to {origin}: {cause}"))?;
        checkups.push(Checkup::ok("traces", format!("{origin} accepts them")));
        anyhow::Ok(())
    };
    if let Err(error) = checked.await {
        checkups.push(Checkup::failed("traces", format!("{error:#}"), remedy));
    }
    checkups
}

async fn shared_ledger(ha: &HaSettings, client: &Client) -> Checkup {
    let remedy = "ha needs Nomad 1.7 or later, and read and write on its variables";
    let checked = async {
        ha.check_access(client).await?;
        VariableStore::read(ha, client).await
    };
    match checked.await {
        Ok(_) => Checkup::ok(
            "ledger",
            format!("in the variables under {} in namespace {}", ha.path, ha.namespace),
        ),
        Err(error) => Checkup::failed("ledger", format!("{error:#}"), remedy),
    }
}

fn ledger(config: &Config) -> Checkup {
    let Some(path) = config.state_dir() else {
        return Checkup::warning("ledger", "there is no directory to keep it in", "set state_dir");
    };
    let remedy = "set state_dir to a directory of the watchdog's own that it can write to";
    match (
        StateDirectory::open(&path, config.cluster()),
        StateDirectory::read(&path, &config.cluster()),
    ) {
        (Err(error @ OpenError::Unwritable(..)), _) => Checkup::failed("ledger", error, remedy),
        (_, Err(error)) => Checkup::failed("ledger", format!("{error:#}"), remedy),
        (Err(OpenError::InUse(_)), _) => {
            Checkup::ok("ledger", format!("in {}, which a running watchdog holds", path.display()))
        }
        (Ok(_), _) => Checkup::ok("ledger", format!("in {}", path.display())),
    }
}

async fn send_test_alert(
    mut worker: Worker,
    settings: &Settings,
    severity: Severity,
) -> Result<(), String> {
    let started_at = now();
    let id = FindingId::new(&settings.cluster, "test", [&*started_at.unix_seconds().to_string()]);
    let finding = Finding {
        severity,
        summary: "this is a test from `nomad-watchdog doctor`; nothing is wrong".into(),
        url: format!("{}/ui/jobs", settings.ui_url),
        ..Finding::new(id.clone(), "test", "doctor", settings.cluster.clone(), started_at)
    };
    let mut notification = Notification {
        incident: id.as_str().into(),
        kind: NotificationKind::Opened,
        finding,
        is_worse: false,
        superseded: Vec::new(),
        ended: Vec::new(),
        reference: None,
    };
    for step in ["opened", "resolved"] {
        let message = Message::Incidents {
            id: format!("msg_{id}_{step}"),
            notifications: vec![notification.clone()],
        };
        match worker.deliver(&message).await {
            DeliveryOutcome::Delivered { reference } => notification.reference = reference,
            DeliveryOutcome::Refused { cause } | DeliveryOutcome::Failed { cause, .. } => {
                return Err(cause);
            }
        }
        notification.kind = NotificationKind::Resolved;
        notification.finding = notification.finding.resolved(now(), Resolution::Recovered);
    }
    Ok(())
}

fn print(checkup: &Checkup, as_json: bool) -> io::Result<()> {
    if as_json {
        return output::print_json(checkup);
    }
    let (word, colour) = match checkup.status {
        Status::Ok => ("ok", AnsiColor::Green),
        Status::Warning => ("warning", AnsiColor::Yellow),
        Status::Failed => ("FAILED", AnsiColor::Red),
    };
    let (style, mut out) = (colour.on_default().bold(), anstream::stdout().lock());
    writeln!(
        out,
        "{style}{word:<8}{style:#}{}: {}",
        printable(&checkup.check),
        printable(&checkup.detail)
    )?;
    checkup.remedy.iter().try_for_each(|remedy| writeln!(out, "        to mend it: {remedy}"))
}
