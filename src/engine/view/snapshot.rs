//! A copy of the engine's numbers, so that a scrape is encoded without holding the engine up.

use std::collections::{BTreeMap, BTreeSet};

use strum::{EnumCount, VariantArray};

use super::highlights::{DecisionClass, IncidentClass};
use super::{ChecksSummary, RunsSummary, ServersSummary, View};
use crate::engine::detect::tuning::JobMeta;
use crate::engine::state::{AllocationPhase, Deployment, DeploymentPhase, Family, Job};
use crate::engine::{Engine, Leadership, Mode, ReceiverStatus};
use crate::model::{
    ActionKind, FindingData, GroupProgress, JobKey, JobKind, Name, NodeStatus, Outcome, RuleName,
    Severity, Sight, Time,
};

#[derive(Debug)]
pub struct Snapshot {
    pub taken_at: Time,
    pub sight: Sight,
    pub is_leading: bool,
    pub max_series: usize,
    /// Children are counted under their parent, here and in `families`.
    pub groups: BTreeMap<(JobKey, Name), GroupSnapshot>,
    pub families: BTreeMap<JobKey, Family>,
    pub deployments: Vec<DeploymentSnapshot>,
    pub runs: Vec<(JobKey, RunsSummary)>,
    pub checks: Vec<(JobKey, ChecksSummary)>,
    pub check_requests: u64,
    pub servers: Option<ServersSummary>,
    pub jobs_awaiting_evaluation: u32,
    pub unjudged: BTreeSet<&'static str>,
    /// By node pool.
    pub pools: BTreeMap<Name, PoolSnapshot>,
    pub findings: BTreeMap<FindingClass, u32>,
    pub incidents: BTreeMap<IncidentClass, u32>,
    pub meta_mistakes: Vec<(JobKey, u32)>,
    pub silences: u32,
    pub remediation_mode: Mode,
    pub is_halted: bool,
    pub decisions: BTreeMap<(ActionKind, Outcome), u64>,
    pub last_decisions: BTreeMap<DecisionClass, Time>,
    pub receivers: Vec<ReceiverStatus>,
}

#[derive(Debug, Default)]
pub struct GroupSnapshot {
    pub by_phase: [u32; AllocationPhase::COUNT],
    /// Only service jobs have a count to keep up.
    pub desired: Option<u32>,
}

#[derive(Debug)]
pub struct DeploymentSnapshot {
    pub job: JobKey,
    pub phase: DeploymentPhase,
    pub started_at: Time,
    pub moved_at: Time,
    /// Of this or an earlier one: a rollback follows a failure too soon for a scrape to see it.
    pub failed_at: Option<Time>,
    /// Each with its healthy, running canaries. Empty once the deployment has ended.
    pub groups: Vec<(GroupProgress, u32)>,
}

#[derive(Debug, Default)]
pub struct PoolSnapshot {
    pub by_status: BTreeMap<NodeStatus, u32>,
    pub ineligible: u32,
    pub draining: u32,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FindingClass {
    pub rule: RuleName,
    pub reason: Name,
    pub severity: Severity,
    pub namespace: Option<Name>,
    pub job: Option<Name>,
}

impl From<&FindingData> for FindingClass {
    fn from(finding: &FindingData) -> Self {
        Self {
            rule: finding.rule.clone(),
            reason: finding.reason.clone(),
            severity: finding.severity,
            namespace: finding.namespace.clone(),
            job: finding.job.clone(),
        }
    }
}

impl View<'_> {
    pub fn snapshot(self) -> Snapshot {
        let engine = self.engine;
        let mut snapshot = Snapshot {
            taken_at: engine.now,
            sight: self.sight().clone(),
            is_leading: engine.leadership == Leadership::Leading,
            max_series: engine.settings.max_series,
            groups: BTreeMap::new(),
            families: engine.cluster.families().clone(),
            deployments: Vec::new(),
            runs: Vec::new(),
            checks: Vec::new(),
            check_requests: engine.poller.requests,
            servers: self.servers(),
            jobs_awaiting_evaluation: engine.cluster.queue.waiting.len() as u32,
            unjudged: self.unjudged().iter().map(|it| it.rule).collect(),
            pools: BTreeMap::new(),
            findings: BTreeMap::new(),
            incidents: self.count_incidents(),
            meta_mistakes: Vec::new(),
            silences: engine.dispatcher.silences.in_force() as u32,
            remediation_mode: engine.remediation.policy.mode,
            is_halted: engine.remediation.memory.halt.is_some(),
            decisions: engine.remediation.counts.clone(),
            last_decisions: self.last_decisions(),
            receivers: self.receivers(),
        };
        for finding in self.finding_data() {
            *snapshot.findings.entry(finding.into()).or_default() += 1;
        }
        // Halfway through the first listing, every job would seem to run nothing.
        if self.has_seen() {
            snapshot.add_cluster(engine);
        }
        snapshot
    }
}

impl Snapshot {
    fn add_cluster(&mut self, engine: &Engine) {
        self.groups = count_groups(engine);
        let silent_nodes = engine.cluster.silent_nodes();
        for (key, job) in engine.cluster.jobs() {
            self.add_deployment(key, job);
            if !key.is_child() {
                self.runs.extend(engine.view().runs(key).map(|it| (key.clone(), it)));
                self.checks.extend(
                    engine
                        .view()
                        .checks(job, &silent_nodes)
                        .into_iter()
                        .map(|it| (key.clone(), it)),
                );
            }
            if let Some(count @ 1..) = job
                .spec()
                .and_then(|spec| JobMeta::read(&spec.meta))
                .map(|meta| meta.mistakes(&engine.detector.settings.receivers).count())
            {
                self.meta_mistakes.push((key.clone(), count as u32));
            }
        }
        for node in engine
            .cluster
            .nodes()
            .values()
            .map(|node| &node.report)
            .filter(|_| engine.settings.owns_nodes)
        {
            let pool = self.pools.entry(node.pool.clone()).or_default();
            *pool.by_status.entry(node.status).or_default() += 1;
            pool.ineligible += u32::from(!node.eligible && node.status != NodeStatus::Down);
            pool.draining += u32::from(node.draining);
        }
    }

    fn add_deployment(&mut self, key: &JobKey, job: &Job) {
        let Some(deployment) = job.latest_deployment().filter(|deployment| deployment.is_dated())
        else {
            return;
        };
        let groups = deployment.groups.iter().filter(|_| deployment.state.is_active());
        self.deployments.push(DeploymentSnapshot {
            job: key.clone(),
            phase: deployment.state.into(),
            started_at: deployment.started_at(),
            moved_at: deployment.moved_at(),
            failed_at: job.deployments.iter().rev().find_map(Deployment::failed_at),
            groups: groups
                .map(|progress| (progress.clone(), job.good_canaries(progress)))
                .collect(),
        });
    }
}

/// Jobs come nearly in order, so sorting a list is several times quicker than filling a map.
fn count_groups(engine: &Engine) -> BTreeMap<(JobKey, Name), GroupSnapshot> {
    let mut groups = Vec::new();
    for (key, job) in engine.cluster.jobs() {
        let (family, specs) = (key.family(), job.spec().map_or(&[][..], |spec| &spec.groups));
        let (is_service, start) = (job.kind() == Some(JobKind::Service), groups.len());
        for (name, group) in &job.groups {
            let by_phase = std::array::from_fn(|it| group.count(AllocationPhase::VARIANTS[it]));
            groups
                .push(((family.clone(), name.clone()), GroupSnapshot { by_phase, desired: None }));
        }
        for spec in specs {
            let desired = is_service.then_some(if job.is_stopped() { 0 } else { spec.count });
            let placed = &mut groups[start..start + job.groups.len()];
            match placed.binary_search_by(|((_, name), _)| name.cmp(&spec.name)) {
                Ok(position) => placed[position].1.desired = desired,
                Err(_) => {
                    let unplaced = GroupSnapshot { desired, ..GroupSnapshot::default() };
                    groups.push(((family.clone(), spec.name.clone()), unplaced));
                }
            }
        }
    }
    groups.sort_by(|(a, _), (b, _)| a.cmp(b));
    groups.dedup_by(|(key, child), (kept_key, kept)| {
        if key == kept_key {
            kept.by_phase.iter_mut().zip(child.by_phase).for_each(|(sum, count)| *sum += count);
            kept.desired = child.desired.or(kept.desired);
        }
        key == kept_key
    });
    groups.into_iter().collect()
}
