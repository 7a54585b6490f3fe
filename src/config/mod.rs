//! Turns the file, flags and variables into each module's own settings.
//!
//! Flags and their variables beat the file, and the file beats Nomad's variables: those are often
//! inherited, while a file was written for the watchdog.

mod api;
mod checks;
mod document;
mod ha;
mod history;
mod job_variable;
mod maintenance;
mod nomad;
mod packing;
mod receivers;
mod state_dir;
#[cfg(test)]
mod tests;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow};
use secrecy::SecretString;
use serde::Deserialize;

use self::api::ApiTable;
use self::checks::{ChecksTable, ConsulTable};
use self::document::Document;
use self::ha::HaTable;
use self::history::HistoryTable;
pub use self::job_variable::{JobVariable, item};
use self::maintenance::MaintenanceTable;
pub use self::nomad::NomadOptions;
pub use self::packing::Packed;
use self::receivers::{ReceiverConfig, ReceiverTable, in_table};
use crate::api::Access;
use crate::consul::Consul;
use crate::engine::{self, EvidencePolicy, Levels, Override, Policy, Thresholds, Tuning};
use crate::http::Tls;
use crate::model::text::printable;
use crate::model::{Name, WrittenDuration, any_case};
use crate::nomad::{Connection, FeedSettings, Header, OwnJob};
use crate::notify::{Heartbeat, Instance};
use crate::setting::{Listen, Mistake, Secret};
use crate::store::HaSettings;
use crate::telemetry::logs::{LogFormat, LogLevel};
use crate::telemetry::traces::TraceSettings;

/// Room for 15,000 one-task services.
const MAX_SERIES: usize = 500_000;

pub fn process_variables(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    cluster: Option<Name>,
    listen: Option<Listen>,
    state_dir: Option<PathBuf>,
    log: Log,
    api: ApiTable,
    metrics: Metrics,
    heartbeat: Option<HeartbeatTable>,
    nomad: NomadOptions,
    checks: ChecksTable,
    consul: Option<ConsulTable>,
    evidence: EvidencePolicy,
    history: HistoryTable,
    thresholds: Thresholds,
    rules: Levels,
    overrides: Vec<Override>,
    receivers: Vec<ReceiverTable>,
    maintenance: Vec<MaintenanceTable>,
    remediation: Policy,
    ha: HaTable,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    #[serde(deserialize_with = "any_case")]
    pub format: LogFormat,
    #[serde(deserialize_with = "any_case")]
    pub level: LogLevel,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Metrics {
    max_series: Option<NonZeroUsize>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct HeartbeatTable {
    url: Secret,
    interval: Option<WrittenDuration>,
}

impl File {
    fn validate(&self) -> Result<(), Mistake> {
        if self.cluster.as_ref().is_some_and(|name| name.trim().is_empty() || name.len() > 100) {
            return Err(Mistake::new("cluster", "expected a name of 1 to 100 bytes"));
        }
        if let Some(position) = self.overrides.iter().position(|entry| !entry.has_selector()) {
            let message =
                "give at least one of namespace, job, node_pool, node_class and node_meta";
            return Err(Mistake::new(format!("overrides[{position}]"), message));
        }
        if self
            .heartbeat
            .as_ref()
            .and_then(|table| table.interval)
            .is_some_and(|interval| interval.0.is_zero())
        {
            return Err(Mistake::new("heartbeat.interval", "expected more than 0s"));
        }
        self.api.validate()?;
        self.ha.validate()?;
        self.checks.validate()?;
        self.history.validate()?;
        if !(1..=100).contains(&self.evidence.log_lines) {
            return Err(Mistake::new("evidence.log_lines", "expected 1 to 100"));
        }
        if self.evidence.job_meta.len() > 8 {
            return Err(Mistake::new("evidence.job_meta", "expected up to 8 keys"));
        }
        self.nomad.validate()
    }
}

type Lookup = dyn Fn(&str) -> Option<String> + Send + Sync;

/// Secrets are read only by the methods that need them, so `replay` works without any.
pub struct Config {
    document: Document,
    file: File,
    receivers: Vec<ReceiverConfig>,
    maintenance: Vec<engine::Maintenance>,
    variables: Box<Lookup>,
    /// The file of `run --job-variable`, and what it held.
    job_variable: Option<(PathBuf, JobVariable)>,
}

impl Config {
    pub fn load(
        path: Option<&Path>,
        flags: NomadOptions,
        variables: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::new(path.map(Document::read).transpose()?.unwrap_or_default(), flags, variables)
    }

    #[cfg(any(fuzzing, test))]
    pub fn from_text(text: &str) -> Result<Self> {
        let document = Document { name: "text".into(), text: text.into() };
        Self::new(document, NomadOptions::default(), |_| None)
    }

    fn new(
        document: Document,
        flags: NomadOptions,
        variables: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Result<Self> {
        let mut file: File = document.parse()?;
        file.validate().map_err(|mistake| document.locate(mistake))?;
        let receivers = receivers::parse(&file.receivers, &variables);
        let receivers = receivers.map_err(|mistake| document.locate(mistake))?;
        let maintenance = maintenance::parse(&file.maintenance);
        let maintenance = maintenance.map_err(|mistake| document.locate(mistake))?;
        file.nomad = flags.or(file.nomad);
        let variables = Box::new(variables);
        Ok(Self { document, file, receivers, maintenance, variables, job_variable: None })
    }

    pub fn with_flags(mut self, listen: Option<Listen>, state_dir: Option<PathBuf>) -> Self {
        self.file.listen = listen.or(self.file.listen);
        self.file.state_dir = state_dir.or(self.file.state_dir);
        self
    }

    pub fn protecting_api(mut self, always: bool) -> Self {
        self.file.api.is_always_protected = always;
        self
    }

    /// What the file says to no effect, each with its line.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let of_overrides =
            self.file.overrides.iter().enumerate().flat_map(move |(position, entry)| {
                entry.ignored_thresholds().map(move |name| {
                    let key = format!("overrides[{position}].thresholds.{name}");
                    let why = "this is ignored, since it can be set only for the whole cluster";
                    Mistake::new(key, why)
                })
            });
        of_overrides.chain(self.file.api.warning()).map(|it| self.document.locate(it).to_string())
    }

    pub fn cluster(&self) -> Name {
        self.file.cluster.clone().unwrap_or_else(|| "nomad".into())
    }

    pub fn shard(&self) -> Name {
        self.file.ha.shard.clone()
    }

    pub fn listen(&self) -> Listen {
        self.file.listen.clone().unwrap_or(Listen::Address(([127, 0, 0, 1], 9646).into()))
    }

    /// `https` if the listener serves TLS.
    pub fn scheme(&self) -> &'static str {
        self.file.api.scheme()
    }

    pub fn chosen_state_dir(&self) -> Option<&Path> {
        self.file.state_dir.as_deref()
    }

    pub fn state_dir(&self) -> Option<PathBuf> {
        self.file.state_dir.clone().or_else(|| self.default_state_dir())
    }

    fn default_state_dir(&self) -> Option<PathBuf> {
        let Connection { address, region, .. } = self.connection().ok()?;
        let identity = format!(
            "{} {address} {} {}",
            self.cluster(),
            region.unwrap_or_default(),
            self.feed().namespaces.join(",")
        );
        state_dir::default(&self.variables, &identity)
    }

    pub fn ha(&self) -> Option<HaSettings> {
        self.file.ha.enabled.then(|| self.ha_if_enabled())
    }

    /// Where a watchdog with this file would elect its leader, were `ha` enabled.
    pub fn ha_if_enabled(&self) -> HaSettings {
        self.file.ha.settings(self.scheme(), &self.variables)
    }

    /// If it runs as a Nomad task.
    pub fn own_job(&self) -> Option<OwnJob> {
        let (namespace, id) =
            (self.variables)("NOMAD_NAMESPACE").zip((self.variables)("NOMAD_JOB_ID"))?;
        Some(OwnJob { namespace, id })
    }

    pub fn is_empty(&self) -> bool {
        self.document.text.trim().is_empty()
    }

    pub fn log(&self) -> Log {
        self.file.log
    }

    /// Without routes, which come with the receivers.
    pub fn engine(&self) -> engine::Settings {
        let File { thresholds, rules, overrides, .. } = &self.file;
        engine::Settings {
            cluster: self.cluster(),
            shard: self.file.ha.shard(),
            namespaces: self.feed().namespaces,
            owns_nodes: self.file.ha.owns_nodes(),
            ui_url: self.file.nomad.ui_url(&self.variables),
            page_url: self.file.api.url(),
            evidence: self.file.evidence.clone(),
            tuning: Tuning {
                thresholds: thresholds.clone(),
                rules: rules.clone(),
                overrides: overrides.clone(),
                ignores_job_meta: false,
            },
            remediation: self.file.remediation.clone(),
            routes: Vec::new(),
            maintenance: self.maintenance.clone(),
            check_requests_per_second: self.file.checks.requests_per_second,
            max_series: self.file.metrics.max_series.map_or(MAX_SERIES, NonZeroUsize::get),
        }
    }

    /// As for the cluster that was recorded, unless the file names it or its UI otherwise.
    pub fn engine_for(&self, recorded: &Header) -> engine::Settings {
        let mut settings = self.engine();
        if self.file.cluster.is_none() {
            settings.cluster = recorded.cluster.clone();
        }
        // Of any other key, a capture has only a hash.
        settings.evidence.job_meta.retain(|key| recorded.meta_keys.contains(key));
        if !self.file.nomad.has_ui_url() {
            settings.ui_url = printable(&recorded.ui_url).into();
        }
        settings
    }

    /// The keys of job and node meta that overrides and receivers select by.
    pub fn meta_keys(&self) -> impl Iterator<Item = Name> {
        let of_nodes = self.file.overrides.iter().flat_map(Override::meta_keys);
        let of_jobs = self.receivers.iter().flat_map(|it| it.route.selectors.job_meta.keys());
        of_nodes.chain(of_jobs).map(|key| key.as_str().into())
    }

    /// No secret is read.
    pub fn routes(&self) -> Vec<engine::Route> {
        self.receivers.iter().map(|it| it.route.clone()).collect()
    }

    pub fn connection(&self) -> Result<Connection> {
        self.file.nomad.connection(&self.variables)
    }

    pub fn consul(&self) -> Result<Option<Consul>> {
        let locate = |mistake: Mistake| match mistake.key.starts_with("CONSUL_") {
            true => anyhow!("{}: {}", mistake.key, mistake.message),
            false => self.document.locate(mistake),
        };
        let connection = checks::consul(self.file.consul.as_ref(), &self.variables);
        connection.map_err(locate)?.map(Consul::new).transpose()
    }

    /// Without `has_directory`, SQLite is kept in memory.
    pub fn history(&self, has_directory: bool) -> Result<crate::history::Settings> {
        let directory = self.state_dir().filter(|_| has_directory);
        let settings = self.file.history.settings(
            self.cluster(),
            self.file.ha.shard(),
            directory,
            &self.variables,
        );
        settings.map_err(|mistake| self.document.locate(mistake))
    }

    pub fn feed(&self) -> FeedSettings {
        self.file.nomad.feed()
    }

    pub fn receivers(&self) -> Result<Vec<(engine::Route, Instance)>> {
        let mut all = Vec::new();
        for (position, receiver) in self.receivers.iter().enumerate() {
            let locate = |mistake: Mistake| match receiver.variable {
                Some(variable) => anyhow!("{variable}: {}", mistake.message),
                None => self.document.locate(in_table(position, mistake)),
            };
            all.extend(receiver.instances(&self.cluster(), &self.variables).map_err(locate)?);
        }
        Ok(all)
    }

    pub fn access(&self) -> Result<Access> {
        let (listen, advertised) = (self.listen(), self.ha().and_then(|ha| ha.advertise));
        let access = self.file.api.access(listen.name(), advertised.as_deref(), &self.variables);
        access.map_err(|mistake| self.document.locate(mistake))
    }

    /// What to send to a running watchdog.
    pub fn client_token(&self) -> Result<Option<SecretString>> {
        self.file.api.client_token(&self.variables).map_err(|mistake| self.document.locate(mistake))
    }

    /// How to check a running watchdog's certificate.
    pub fn listener_trust(&self) -> Tls {
        self.file.api.trust(&self.variables)
    }

    pub fn heartbeat(&self) -> Result<Option<Heartbeat>> {
        let Some(HeartbeatTable { url, interval }) = &self.file.heartbeat else { return Ok(None) };
        let url = url.parse(&self.variables).map_err(self.at("heartbeat.url"))?;
        Heartbeat::new(url, interval.map_or(Duration::from_mins(1), |written| written.0)).map(Some)
    }

    pub fn traces(&self) -> Result<Option<TraceSettings>> {
        TraceSettings::read(&self.variables, &self.cluster())
    }

    fn at(&self, key: &'static str) -> impl Fn(String) -> anyhow::Error {
        move |message| self.document.locate(Mistake::new(key, message))
    }
}
