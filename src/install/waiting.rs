//! Waits until a leader of the job's current version sees the cluster, or says why none does.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Serialize;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::copies::{self, Leader, is_live, is_wanted, runs, task, trouble_of};
use crate::config::JobVariable;
use crate::model::text::{counted, listed, redact};
use crate::model::{Elapsed, Id, JobKey};
use crate::nomad::Client;
use crate::nomad::admin::{Allocation, Node, Registered};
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

pub struct Wait<'a> {
    pub client: &'a Client,
    job: &'a JobKey,
    /// For each step of the rollout, which takes long on a large cluster.
    patience: Duration,
    /// A copy of the version waited for has held the lock.
    pub has_led: Cell<bool>,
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

impl<'a> Wait<'a> {
    pub fn new(client: &'a Client, job: &'a JobKey, patience: Duration) -> Result<Self> {
        let interrupt = Mutex::new(signal(SignalKind::interrupt())?);
        Ok(Self { client, job, patience, has_led: Cell::new(false), interrupt })
    }

    /// Ctrl-C is a failure like any other, so that an upgrade is not left halfway.
    pub async fn for_leader(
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
