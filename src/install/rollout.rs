//! Carries a plan out, waits until it works, and puts back what worked if it does not.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Serialize;
use serde_json::Value;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::copies::{self, Leader, is_live, is_wanted, runs, task, trouble_of};
use super::job::is_current;
use super::plan::{Plan, rehearse};
use crate::config::{JobVariable, item};
use crate::model::text::{counted, listed, redact};
use crate::model::{Elapsed, Id, JobKey};
use crate::nomad::admin::{Allocation, Node, Registered};
use crate::nomad::{Client, VariablePath};
use crate::runtime::{RELEASE, now};
use crate::store::HaSettings;
use crate::telemetry::progress::Progress;

pub const POLL_INTERVAL: Duration = Duration::from_millis(700);
/// One more may be from before the change.
const RESTARTS_TO_FAIL: u64 = 2;
/// As `min_healthy_time` in the job.
const STEADY_AFTER: Duration = Duration::from_secs(5);
const TROUBLES_SHOWN: usize = 3;

#[derive(Serialize)]
pub struct Installed {
    /// Of the status page.
    pub url: String,
    pub running: usize,
    /// What is wrong with copies or receivers, though a leader sees the cluster.
    pub warnings: Vec<String>,
}

impl Plan {
    pub async fn carry_out(mut self, client: &Client, patience: Duration) -> Result<Installed> {
        let (key, mark) = (self.site.key.clone(), self.site.mark());
        for policy in &self.policies {
            let old = self.site.own_policies().find(|it| it.name == policy.name);
            // A write ends the leader's stream.
            if !old.is_some_and(|it| it.rules == policy.rules && it.is_attached_to(&key)) {
                client.put_policy(&policy.name, &mark, &policy.rules, &key).await?;
            }
        }
        let had_token = self.variable.get(item::NOMAD_TOKEN).is_some();
        if self.has_token {
            let stored = self.variable.get(item::NOMAD_TOKEN).map(str::trim);
            // Without the item, one that is there was left by an `install` that was cut short.
            let old =
                self.site.tokens.iter().find(|it| stored.is_none_or(|secret| it.secret == secret));
            let names = Vec::from_iter(self.policies.iter().map(|it| &*it.name));
            let secret = match old {
                Some(old) if old.policies == names => old.secret.clone(),
                _ => client.put_token(old.map(|it| &*it.accessor), &mark, &names).await?.secret,
            };
            self.variable.set(item::NOMAD_TOKEN, secret);
        }

        let site = &self.site;
        let is_running = site.job.is_some() && client.allocations(&key).await?.iter().any(runs);
        let old_ha = rehearse(&site.variable, site, None).ok().map(|it| it.ha_if_enabled());
        let old_ha = old_ha.filter(|_| is_running && (had_token || !self.has_token));
        let interrupt = Mutex::new(signal(SignalKind::interrupt())?);
        let wait = Wait { client, job: &key, patience, has_led: Cell::new(false), interrupt };
        let installed = match &old_ha {
            None => {
                self.write_variable(client).await?;
                let registered = self.submit(client).await?;
                let waited = wait.for_leader(&self.ha, &self.variable, &registered).await;
                waited.context("it is installed, but has not been seen to work; mend this and run `install` again, or run `uninstall`")?
            }
            Some(old_ha) => match self.upgrade(&wait, old_ha).await {
                Ok(installed) => installed,
                Err(error) => {
                    self.restore_policies(client, false)
                        .await
                        .with_context(|| format!("{error:#}"))?;
                    return Err(error);
                }
            },
        };
        for name in self.spare_policies() {
            client.delete_policy(name).await?;
        }
        Ok(Installed { url: self.page_url.unwrap_or(installed.url), ..installed })
    }

    /// The job goes first: an older copy may reject the new variable, and only a copy that runs on
    /// through a change of receivers can end the alerts at the old ones.
    async fn upgrade(&self, wait: &Wait<'_>, old_ha: &HaSettings) -> Result<Installed> {
        let (client, site) = (wait.client, &self.site);
        let registered = self.submit(client).await?;
        if self.changed_job.is_some()
            && let Err(error) = wait.for_leader(old_ha, &site.variable, &registered).await
        {
            let outcome = self.revert(wait, old_ha).await;
            return Err(error.context(format!("the new job has not been seen to work, {outcome}")));
        }
        let index = self.write_variable(client).await?;
        let error = match wait.for_leader(&self.ha, &self.variable, &registered).await {
            Ok(installed) => return Ok(installed),
            Err(error) => error,
        };
        let Some(index) = index else {
            return Err(error.context("the job has not been seen to work"));
        };
        Err(error.context(
            match VariablePath::from(&site.key).replace(client, index, &site.variable.0).await {
                Ok(Some(_)) => "the new configuration has not been seen to work, so the old one is put back",
                _ => "the new configuration has not been seen to work, and the old one cannot be put back",
            },
        ))
    }

    /// Returns how that went, as the end of a sentence.
    async fn revert(&self, wait: &Wait<'_>, ha: &HaSettings) -> String {
        let site = &self.site;
        let old = site.job.as_ref().unwrap_or(&Value::Null);
        // The first release wrote no proofs into the lock.
        let lock = ha.variable("lock").read(wait.client).await.ok().flatten();
        let has_led = wait.has_led.get() || lock.is_some_and(|it| it.items.contains_key("proofs"));
        if !is_current(old) && has_led {
            return "and stays, since the old one cannot read the ledger that it has written"
                .into();
        }
        let version = old["Version"].as_u64().unwrap_or_default();
        let reverted = format!("so it is reverted to version {version}");
        if let Err(why) = self.restore_policies(wait.client, true).await {
            return format!("and cannot be reverted ({why:#})");
        }
        match wait.client.revert(&site.key, version).await {
            Err(why) => format!("and cannot be reverted ({why})"),
            Ok(_) if !is_current(old) => format!("{reverted}; check that this runs again"),
            Ok(registered) => match wait.for_leader(ha, &site.variable, &registered).await {
                Ok(_) => format!("{reverted}, which works"),
                Err(why) => format!("{reverted}, but IT MAY BE THAT NOTHING IS WATCHING ({why:#})"),
            },
        }
    }

    /// Those that follow the configuration, and with `all` also those that follow the release.
    async fn restore_policies(&self, client: &Client, all: bool) -> Result<()> {
        let site = &self.site;
        for new in self.policies.iter().filter(|it| all || it.is_optional) {
            match site.policies.iter().find(|it| it.name == new.name) {
                Some(old) if old.rules == new.rules => {}
                Some(old) => {
                    client.put_policy(&old.name, &old.description, &old.rules, &site.key).await?
                }
                None if new.is_optional => client.delete_policy(&new.name).await?,
                None => {}
            }
        }
        for token in site.tokens.iter().filter(|_| self.has_token) {
            let names = Vec::from_iter(token.policies.iter().map(String::as_str));
            client.put_token(Some(&token.accessor), &token.name, &names).await?;
        }
        Ok(())
    }

    /// Returns its new index, if it had to change.
    async fn write_variable(&self, client: &Client) -> Result<Option<u64>> {
        if self.variable == self.site.variable {
            return Ok(None);
        }
        let path = VariablePath::from(&self.site.key);
        let index = path.replace(client, self.site.variable_index, &self.variable.0).await?;
        index
            .map(Some)
            .with_context(|| format!("{} was changed meanwhile; run `install` again", path.path))
    }

    async fn submit(&self, client: &Client) -> Result<Registered> {
        let Some(parsed) = &self.changed_job else {
            return Ok(client.evaluate(&self.site.key).await?);
        };
        let index = self.site.job.as_ref().and_then(|it| it["JobModifyIndex"].as_u64());
        let hcl = self.job.hcl();
        Ok(client.register(&self.site.key, parsed, &hcl, index.unwrap_or_default()).await?)
    }
}

struct Wait<'a> {
    client: &'a Client,
    job: &'a JobKey,
    /// For each step of the rollout, which takes long on a large cluster.
    patience: Duration,
    /// A copy of the version waited for has held the lock.
    has_led: Cell<bool>,
    interrupt: Mutex<Signal>,
}

/// The job at one moment.
struct Look {
    /// Of the job's current version, and meant to run.
    current: Vec<Allocation>,
    outdated: usize,
    leader: Option<Leader>,
    /// Why Nomad placed nothing, once it has tried.
    unplaced: Option<String>,
}

impl Wait<'_> {
    /// Ctrl-C is a failure like any other, so that an upgrade is not left halfway.
    async fn for_leader(
        &self,
        ha: &HaSettings,
        variable: &JobVariable,
        registered: &Registered,
    ) -> Result<Installed> {
        let mut interrupt = self.interrupt.lock().await;
        tokio::select! {
            installed = self.poll(ha, variable, registered) => installed,
            _ = interrupt.recv() => bail!("interrupted"),
        }
    }

    async fn poll(
        &self,
        ha: &HaSettings,
        variable: &JobVariable,
        registered: &Registered,
    ) -> Result<Installed> {
        let progress = Progress::start("waiting for a leader that sees the cluster", None);
        let (mut deadline, mut fewest_outdated) = (Instant::now() + self.patience, usize::MAX);
        let (mut restarts_before, fingerprint) =
            (BTreeMap::<Id, u64>::new(), variable.fingerprint());
        let mut runs_since = None;
        loop {
            let look = match self.look(ha, registered, &mut runs_since).await {
                Ok(look) => look,
                Err(error) if Instant::now() > deadline => return Err(error),
                // Nomad may be busy, or electing a leader of its own.
                Err(_) => {
                    sleep(POLL_INTERVAL).await;
                    continue;
                }
            };
            self.has_led.set(self.has_led.get() || look.leader.is_some());
            let mut fails = |it: &&Allocation| {
                let restarts = task(it).map_or(0, |task| task.restarts);
                let before = *restarts_before.entry(it.id.clone()).or_insert(restarts);
                !is_live(it) || restarts >= before + RESTARTS_TO_FAIL
            };
            let failing = Vec::from_iter(look.current.iter().filter(&mut fails));
            let running = look.current.iter().filter(|it| runs(it)).count();
            progress.say(|| format!("{running} of {} running", look.current.len() + look.outdated));
            let leader = look.leader.as_ref().filter(|it| it.state.variable == fingerprint);
            if let Some(why) = leader.and_then(|it| it.state.rejection.as_ref()) {
                bail!("the leader rejects it: {why}");
            }
            if let Some(Leader { url, state, .. }) =
                leader.filter(|it| it.state.sees && look.outdated == 0)
                && state.is_uninstalling == variable.is_uninstalling(now())
            {
                let stalled = look.current.iter().filter(|it| {
                    !runs(it) && (!is_live(it) || task(it).is_some_and(|task| task.restarts > 0))
                });
                let mut warnings = self.troubles(stalled).await;
                warnings
                    .extend(look.unplaced.map(|why| format!("some clients have no copy: {why}")));
                warnings.extend((state.release != RELEASE).then(|| {
                    format!("the job runs release {}, and this is {RELEASE}", state.release)
                }));
                warnings.extend(state.failing_receivers.iter().map(|it| format!("receiver {it}")));
                return Ok(Installed { url: url.clone(), running, warnings });
            }
            if let Some(why) = look.unplaced.as_ref().filter(|_| look.current.is_empty()) {
                bail!("Nomad can place no copy: {why}");
            }
            if !failing.is_empty() && failing.len() == look.current.len() {
                bail!("no copy stays up: {}", self.troubles(failing).await.join("; "));
            }
            if look.outdated < fewest_outdated {
                (deadline, fewest_outdated) = (Instant::now() + self.patience, look.outdated);
            }
            if Instant::now() > deadline {
                return Err(self.why_late(&look).await);
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// `runs_since` is since when some current copy has run at every look.
    async fn look(
        &self,
        ha: &HaSettings,
        registered: &Registered,
        runs_since: &mut Option<Instant>,
    ) -> Result<Look> {
        let evaluation = self.client.evaluation(self.job, &registered.evaluation).await?;
        ensure!(evaluation.status != "pending", "Nomad's scheduler has not looked at the job");
        let job = self.client.job(self.job).await?.context("the job has been purged")?;
        let (mut current, others): (Vec<_>, Vec<_>) = self
            .client
            .allocations(self.job)
            .await?
            .into_iter()
            .partition(|it| job["Version"] == it.job_version);
        let is_new_failure = |it: &Allocation| {
            it.client_status == "failed" && it.create_index > registered.eval_create_index
        };
        current.retain(|it| is_wanted(it) || is_new_failure(it));
        let failures = evaluation.failures.values();
        let reasons = failures.flat_map(|it| {
            let exhausted = it.dimension_exhausted.keys().map(|what| format!("exhausted: {what}"));
            exhausted.chain(it.constraint_filtered.keys().map(|what| redact(what)))
        });
        let unplaced = Some(listed(reasons, 5)).filter(|it| !it.is_empty());
        let leader = copies::leader(self.client, self.job, ha, &current).await?;
        *runs_since = current.iter().any(runs).then(|| runs_since.unwrap_or_else(Instant::now));
        let is_steady = runs_since.is_some_and(|it| it.elapsed() >= STEADY_AFTER);
        let outdated = self.outdated(others, is_steady).await?;
        Ok(Look { outdated, current, leader, unplaced })
    }

    /// Before 1.11, Nomad leaves an old copy running on a client that takes no new work. It could
    /// come to lead, so it is stopped once a new one stays up.
    async fn outdated(&self, mut old: Vec<Allocation>, has_successor: bool) -> Result<usize> {
        old.retain(is_live);
        let nodes = if old.is_empty() { Vec::new() } else { self.client.nodes().await? };
        let node_of = |allocation: &Allocation| nodes.iter().find(|it| it.id == allocation.node);
        old.retain(|it| node_of(it).is_some_and(|node| node.status == "ready"));
        let is_left =
            |it: &&Allocation| is_wanted(it) && !node_of(it).is_some_and(Node::takes_work);
        for allocation in old.iter().filter(is_left).filter(|_| has_successor) {
            self.client.stop_allocation(self.job, &allocation.id).await?;
        }
        Ok(old.len())
    }

    async fn why_late(&self, look: &Look) -> anyhow::Error {
        let leads =
            |it: &Allocation| look.leader.as_ref().is_some_and(|leader| leader.allocation == it.id);
        let sees = look.leader.as_ref().is_some_and(|it| it.state.sees);
        let mut suspects = Vec::from_iter(look.current.iter().filter(|it| !sees || !runs(it)));
        suspects.sort_by_key(|it| !leads(it));
        let what = match (sees, look.outdated) {
            (true, 0) => "the leader has not read the new variable".into(),
            (true, count) => {
                format!("Nomad has not replaced {}", counted(count, "older allocation"))
            }
            (false, _) => "no leader sees the cluster".into(),
        };
        let mut why = self.troubles(suspects).await;
        if why.is_empty() {
            why.push(format!("see `nomad job status {}`", self.job.id));
        }
        anyhow!("{what} after {}: {}", Elapsed(self.patience), why.join("; "))
    }

    async fn troubles(&self, allocations: impl IntoIterator<Item = &Allocation>) -> Vec<String> {
        let mut troubles = Vec::new();
        for allocation in allocations.into_iter().take(TROUBLES_SHOWN) {
            troubles.push(trouble_of(self.client, self.job, allocation).await);
        }
        troubles
    }
}
