//! What `install` will do, worked out before anything is written.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::job::{self, Job, JobOptions, Source};
use super::policies::{self, Policy};
use super::site::Site;
use crate::config::{Config, JobVariable, Packed, item, process_variables};
use crate::model::text::{counted, listed};
use crate::nomad::admin::Forecast;
use crate::nomad::{Address, Client, VariablePath};
use crate::runtime::Parts;
use crate::store::HaSettings;

/// A token of the operator's may be in them, and `localhost` means another machine in the job.
const NOT_COPIED: [&str; 5] = [
    "CONSUL_HTTP_ADDR",
    "HTTPS_PROXY",
    "SSL_CERT_FILE",
    "OTEL_EXPORTER_OTLP_ENDPOINT",
    "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
];

pub struct Wishes<'a> {
    pub job: &'a JobOptions,
    /// As this machine reads it.
    pub config: &'a Config,
    /// Otherwise the one that is installed stays.
    pub has_file: bool,
}

pub struct Plan {
    pub(super) site: Site,
    pub(super) job: Job,
    pub(super) variable: JobVariable,
    pub(super) policies: Vec<Policy>,
    /// Whether it makes a Nomad token for the job, or keeps up the one that it made.
    pub(super) has_token: bool,
    pub(super) ha: HaSettings,
    pub(super) page_url: Option<String>,
    /// The job as Nomad reads it, if that differs from what is installed.
    pub(super) changed_job: Option<Value>,
    receivers: Vec<String>,
    /// The job of each allocation that would make room for a copy.
    evicted: Vec<String>,
    pub notes: Vec<String>,
}

impl Plan {
    pub fn new(site: Site, wishes: &Wishes, address: &Address) -> Result<Self> {
        let Packed { mut variable, left_out } =
            wishes.config.pack(wishes.has_file, &site.variable)?;
        if let (None, Address::Http { .. }) = (variable.get(item::UI_URL), address) {
            variable.set(item::UI_URL, address.to_string());
        }
        let config = rehearse(&variable, &site, Some(wishes.config).filter(|_| wishes.has_file));
        let config = config.with_context(|| {
            let path = VariablePath::from(&site.key).path;
            format!("the job would not start with what is set here and in the variable {path}")
        })?;
        let (job, settings, ha) =
            (wishes.job.choose(&site)?, config.engine(), config.ha_if_enabled());
        if let Some(other) = site.sharer_of(&ha) {
            bail!(
                "the job {} already has the lock and the ledger under {}; give --name {0} to change that job, or set ha.shard to add a shard",
                other.id,
                ha.path
            );
        }
        ensure_one_ledger(&site, &ha)?;

        let policies =
            if site.has_acls { policies::needed(&site, &settings, &ha) } else { Vec::new() };
        for new in &policies {
            let is_foreign = site.policies.iter().any(|old| {
                let is_as_printed =
                    old.is_attached_to(&site.key) && old.rules.trim() == new.rules.trim();
                old.name == new.name && old.description != site.mark() && !is_as_printed
            });
            ensure!(
                !is_foreign,
                "`install` did not write the policy {}, so it is left alone; delete it, or give another --name",
                new.name
            );
        }
        let stored_token = variable.get(item::NOMAD_TOKEN).map(str::trim);
        let has_token = match stored_token {
            Some(secret) => site.tokens.iter().any(|it| it.secret == secret),
            // Such a Nomad refuses a workload identity the event stream.
            None => site.has_acls && site.is_older_than([1, 9, 6]),
        };

        let receivers = Vec::from_iter(config.routes().iter().map(|it| it.name.to_string()));
        let mut notes = Vec::from_iter(config.warnings());
        let mut note = |applies: bool, text: String| notes.extend(applies.then_some(text));
        note(
            !left_out.is_empty(),
            format!("left out, since they are about this machine: {}", left_out.join(", ")),
        );
        note(receivers.is_empty(), "there is no receiver, so nobody will be told; set a variable such as NOMAD_WATCHDOG_SLACK_URL, or give --config".into());
        note(
            stored_token.is_some() && !has_token,
            "the job uses the token in the item nomad_token, whose policies are yours to keep up"
                .into(),
        );
        note(site.job.as_ref().is_some_and(|it| !job::is_current(it)), "the job is replaced whole; its driver, memory, pool and any fixed port are kept, and other edits are not".into());
        if let Source::Image(image) = &job.source {
            note(
                !image.contains('/'),
                format!(
                    "{image} is in no registry, and Nomad deletes an image three minutes after its last container stops; a client that is drained cannot get it back"
                ),
            );
        }
        let environment = variable.environment();
        for name in NOT_COPIED.into_iter().filter(|it| process_variables(it).is_some()) {
            let is_there = environment.contains_key(name) || variable.get(name).is_some();
            note(
                !is_there && site.job.is_none(),
                format!(
                    "{name} is not copied; if the job needs it, put it in the item environment"
                ),
            );
        }
        let page_url = settings.page_url;
        Ok(Self {
            site,
            job,
            variable,
            policies,
            has_token,
            ha,
            page_url,
            changed_job: None,
            receivers,
            evicted: Vec::new(),
            notes,
        })
    }

    /// Has Nomad read the job, and refuses one that could run nowhere.
    pub async fn check(&mut self, client: &Client) -> Result<()> {
        let Job { driver, node_pool, .. } = &self.job;
        ensure!(
            self.job.clients(&self.site) > 0,
            "no client in the pool {node_pool} is ready, eligible and has a healthy {driver} driver; see `nomad node status`, or give another --driver or --node-pool"
        );
        let mut parsed = client.parse_job(&self.site.key, &self.job.hcl()).await?;
        parsed["Namespace"] = (*self.site.key.namespace).into();
        let Forecast { changes, mut failures, evicted } =
            client.forecast(&self.site.key, &parsed).await?;
        // Nomad would stop the copies that work before it found that out.
        failures.retain(|it| !it.dimension_exhausted.is_empty());
        let unplaced: usize = failures.iter().map(|it| it.coalesced_failures + 1).sum();
        ensure!(
            !changes || unplaced < self.job.clients(&self.site),
            "Nomad could place no copy, so nothing was changed: exhausted: {}",
            listed(failures.iter().flat_map(|it| it.dimension_exhausted.keys()), 5)
        );
        (self.changed_job, self.evicted) = (changes.then_some(parsed), evicted);
        Ok(())
    }

    /// The name of a file, and its text. None holds a secret.
    pub fn files(&self) -> Vec<(String, String)> {
        let policies =
            self.policies.iter().map(|it| (format!("{}.policy.hcl", it.name), it.rules.clone()));
        [(format!("{}.nomad.hcl", self.site.key.id), self.job.hcl())]
            .into_iter()
            .chain(policies)
            .collect()
    }

    pub fn variable_path(&self) -> String {
        VariablePath::from(&self.site.key).path
    }

    /// A line for each thing, without any value of the variable.
    pub fn steps(&self) -> Vec<String> {
        let Self { site, job, variable, .. } = self;
        let verb = |was_there: bool, is_same: bool| match (was_there, is_same) {
            (false, _) => "create",
            (true, false) => "change",
            (true, true) => "keep",
        };
        let mut steps = Vec::new();
        for Policy { name, rules, allows, .. } in &self.policies {
            let old = site.policies.iter().find(|it| it.name == *name);
            let verb = verb(old.is_some(), old.is_some_and(|it| it.rules == *rules));
            steps.push(format!("{verb} policy {name}: {allows}"));
        }
        steps.extend(
            self.spare_policies()
                .map(|name| format!("delete policy {name}, which is no longer needed")),
        );
        if self.has_token && variable.get(item::NOMAD_TOKEN).is_none() {
            steps.push(
                "create a Nomad token with those policies, which Nomad before 1.9.6 needs".into(),
            );
        }

        let (old, new) = (&site.variable.0, &variable.0);
        let items = ["create", "change", "keep"].into_iter().filter_map(|wanted| {
            let is_so = |name: &&String| {
                verb(old.contains_key(*name), old.get(*name) == new.get(*name)) == wanted
            };
            let names = Vec::from_iter(new.keys().filter(is_so).map(String::as_str));
            (!names.is_empty()).then(|| format!("{wanted} {}", names.join(", ")))
        });
        let deleted =
            old.keys().filter(|it| !new.contains_key(*it)).map(|it| format!("delete {it}"));
        steps.push(format!(
            "in the variable {}: {}",
            self.variable_path(),
            Vec::from_iter(items.chain(deleted)).join("; ")
        ));

        let (Source::Image(source) | Source::Binary(source) | Source::Artifact { url: source, .. }) =
            &job.source;
        let port = if job.port == 0 {
            "a port that Nomad chooses".into()
        } else {
            format!("port {}", job.port)
        };
        steps.push(format!(
            "{} job {} in namespace {}: {source} under {}, on {} in the pool {}, at {port}",
            verb(site.job.is_some(), self.changed_job.is_none()),
            site.key.id,
            site.key.namespace,
            job.driver,
            counted(job.clients(site), "client"),
            job.node_pool,
        ));
        if !self.evicted.is_empty() {
            steps.push(format!(
                "EVICT {} to make room, of {}",
                counted(self.evicted.len(), "allocation"),
                listed(BTreeSet::from_iter(&self.evicted), 10)
            ));
        }
        if !self.receivers.is_empty() {
            steps.push(format!("send alerts to {}", self.receivers.join(", ")));
        }
        steps
    }

    pub(super) fn spare_policies(&self) -> impl Iterator<Item = &str> {
        let names = self.site.own_policies().map(|it| &*it.name);
        names.filter(|name| !self.policies.iter().any(|it| it.name == *name))
    }
}

/// A second ledger would page again for all that is open, and the first would never resolve it.
fn ensure_one_ledger(site: &Site, ha: &HaSettings) -> Result<()> {
    if site.job.is_some() {
        let Some(old) = site.variable.ha(&site.key.namespace) else { return Ok(()) };
        ensure!(
            (&old.namespace, &old.path) == (&ha.namespace, &ha.path),
            "this configuration would move the job {} from its ledger under {}; give another --name to add a shard, or run `uninstall` first",
            site.key.id,
            old.path
        );
    } else if let Some(twin) =
        site.neighbours.iter().find(|it| it.ha.as_ref().is_some_and(|it| it.path == ha.path))
    {
        bail!(
            "a watchdog is installed in namespace {0}; give --namespace {0} --name {1} to change it, or set ha.shard to add a shard",
            twin.key.namespace,
            twin.key.id
        );
    }
    Ok(())
}

/// Does what a copy does with the variable before it starts.
pub fn rehearse(variable: &JobVariable, site: &Site, given: Option<&Config>) -> Result<Config> {
    let (config, has_all_secrets) = Config::rehearse(variable, &site.key.namespace, given)?;
    if has_all_secrets {
        Parts::new(&config)?;
        config.history(false)?;
    }
    Ok(config)
}
