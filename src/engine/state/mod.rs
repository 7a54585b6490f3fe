//! The cluster as the engine knows it, merged from events and lists.

mod accounts;
mod allocation;
mod bag;
mod cause;
mod deployment;
mod failure;
mod group;
mod job;
mod lifecycle;
mod listing;
mod node;
mod overflow;
mod placement;
mod replacement;
mod restart;
mod retention;
mod sighting;
mod spec_change;
mod tally;
mod task;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

pub use accounts::Accounts;
pub use allocation::{Allocation, AllocationPhase, AllocationState, Trouble};
pub use cause::{Cause, CauseKind};
pub use deployment::{Deployment, DeploymentPhase, DeploymentState, Milestone};
pub use failure::Failure;
pub use group::{Group, Unplaced};
pub use job::Job;
pub use node::Node;
pub use replacement::{Replacement, ReplacementCause, ReplacementKind};
pub use restart::Restart;
use sighting::{Sighting, Source, Stamp};
pub use spec_change::SpecChange;
pub use tally::{Counters, Family};
pub use task::Wait;

use super::timers::Timers;
use super::tuning::Target;
use crate::model::{
    AllocationReport, Id, JobKey, JobKind, JobReport, JobSpec, ListIndexes, Name, NodeReport,
    Object, Observation, Time, Topic,
};

/// Servers and clients keep their own clocks.
pub const CLOCK_SKEW: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub struct Cluster {
    jobs: BTreeMap<JobKey, Job>,
    families: BTreeMap<JobKey, Family>,
    nodes: BTreeMap<Id, Node>,
    /// They are judged again whenever a node changes.
    system_jobs: BTreeSet<JobKey>,
    /// Keeps a list page that was read before a purge from bringing the job back.
    deleted_jobs: BTreeMap<JobKey, Stamp>,
    expiries: Timers<JobKey>,
    /// By parent.
    broods: BTreeMap<JobKey, overflow::Brood>,
    /// These two are empty between batches.
    overfull_broods: BTreeSet<JobKey>,
    overfull_groups: BTreeSet<(JobKey, Name)>,
    /// How many listings have begun.
    listing: u32,
    /// Only while one is under way.
    unlisted: Option<listing::Unlisted>,
    has_listed: bool,
    listed_to: ListIndexes,
    /// The newest of the allocations and purges that have expired.
    forgotten_to: Option<Stamp>,
    /// A capture has none.
    accounts: Option<Accounts>,
    news: News,
}

/// Where something happened.
#[derive(Clone, Debug)]
pub struct Place {
    pub job: JobKey,
    pub group: Name,
    pub allocation: Id,
    pub node: Id,
}

impl Place {
    fn of(report: &AllocationReport) -> Self {
        Self {
            job: report.job.clone(),
            group: report.group.clone(),
            allocation: report.id.clone(),
            node: report.node.clone(),
        }
    }
}

/// What a batch of observations amounted to.
#[derive(Debug, Default)]
pub struct News {
    pub jobs: BTreeSet<JobKey>,
    pub nodes: BTreeSet<Id>,
    /// Jobs whose meta has changed.
    pub new_meta: Vec<JobKey>,
    pub milestones: Vec<(JobKey, Milestone)>,
    pub failures: Vec<Failure>,
    pub restarts: Vec<Restart>,
    pub replacements: Vec<Replacement>,
}

impl Cluster {
    pub fn new(accounts: Option<Accounts>) -> Self {
        Self { accounts, ..Self::default() }
    }

    /// Applies one frame or list page.
    pub fn apply(&mut self, now: Time, mut observations: Vec<Observation>) {
        // Within one write Nomad sends objects in any order, and allocations refer to the rest.
        if observations.iter().all(|observation| position_in_write(observation).is_some()) {
            observations.sort_by_key(position_in_write);
        }
        let mut plan = placement::Plan::default();
        for observation in observations {
            let (index, source, object) = match observation {
                Observation::Changed { index, object } => {
                    (index, Source::Stream { listed_to: self.known_to(object.topic()) }, object)
                }
                Observation::Listed { index, object } => (index, Source::List, object),
                Observation::JobDeleted { index, job } => {
                    self.delete_job(&job, index, now);
                    continue;
                }
                Observation::ListingStarted => {
                    self.start_listing();
                    continue;
                }
                Observation::ListingFinished(indexes) => {
                    self.finish_listing(indexes);
                    continue;
                }
                Observation::Sight(_) => continue,
            };
            let horizon = self.accounts.as_ref().map(|accounts| accounts.to);
            let stamp = Stamp { index, listing: self.listing };
            self.apply_object(object, &Sighting { stamp, source, now, horizon }, &mut plan);
        }
        self.conclude(plan, now);
        self.forget_overflow();
    }

    fn apply_object(&mut self, object: Object, sighting: &Sighting, plan: &mut placement::Plan) {
        if self.confirm_unchanged(&object, sighting) {
            return;
        }
        let job = object.job().cloned();
        if job.as_ref().is_some_and(|job| self.was_deleted_after(job, sighting))
            || self.is_leftover(&object, sighting)
            || self.is_of_forgotten_child(&object, sighting)
        {
            return;
        }
        let was_listed = self.note_sighting(&object, sighting);
        match object {
            Object::Allocation(report) => self.apply_allocation(report, sighting, was_listed, plan),
            Object::Deployment(report) => {
                let key = report.job.clone();
                let milestone = self.job_mut(&key).apply_deployment(report, sighting);
                self.news.milestones.extend(milestone.map(|milestone| (key, milestone)));
            }
            Object::Evaluation(report) => {
                let Some(job) = self.jobs.get_mut(&report.job) else { return };
                job.apply_evaluation(report, sighting);
            }
            Object::Job(report) => self.apply_job(report, sighting),
            Object::Node(report) => self.apply_node(report, sighting),
        }
        if let Some(job) = job {
            self.remove_if_empty(&job);
            self.note_child(&job, sighting.stamp.index);
            self.news.jobs.insert(job);
        }
    }

    fn apply_job(&mut self, report: JobReport, sighting: &Sighting) {
        let (key, spec, kind) = (report.key.clone(), report.spec.clone(), report.kind);
        let job = self.job_mut(&key);
        let stored = job.definition.as_ref().map(|definition| definition.stamp);
        let old_spec = job.definition.as_ref().and_then(|definition| definition.spec.clone());
        if !sighting.supersedes(stored) {
            return;
        }
        let is_new_spec = job.define(report, sighting);
        if is_new_spec {
            job.learn_lifecycles(old_spec.as_deref(), sighting.now);
        }
        if is_new_spec
            && job.meta().is_some()
            && old_spec.as_ref().map(|old| &old.meta) != job.spec().map(|new| &new.meta)
        {
            self.news.new_meta.push(key.clone());
        }
        if kind == JobKind::System {
            self.system_jobs.insert(key.clone());
        }

        let root = key.family();
        let Some(family) = self.families.get_mut(&root) else { return };
        if let Some(spec) = spec.filter(|_| is_new_spec) {
            if !key.is_child() {
                family.end_all_but(&spec);
            }
            family.start(&spec, sighting.now);
        }
        if let Some(launched_at) = key.launched_at() {
            family.last_launch = family.last_launch.max(Some(launched_at));
            self.news.jobs.insert(root);
        }
    }

    fn job_mut(&mut self, key: &JobKey) -> &mut Job {
        self.jobs.entry(key.clone()).or_insert_with(|| {
            self.families.entry(key.family()).or_default().members += 1;
            Job::default()
        })
    }

    pub fn take_news(&mut self) -> News {
        std::mem::take(&mut self.news)
    }

    /// Completes what can be worked out only once a job's whole state is in.
    pub fn settle(&mut self, key: &JobKey, now: Time) {
        if let Some(job) = self.jobs.get_mut(key) {
            job.date_deployments(now);
        }
    }

    /// Only the times that come from the engine's clock: Nomad's stay as they are.
    pub fn turn_back(&mut self, now: Time) {
        self.accounts.iter_mut().for_each(|accounts| accounts.turn_back(now));
        self.families.values_mut().for_each(|family| family.turn_back(now));
        let deployments = self.jobs.values_mut().flat_map(|job| &mut job.deployments);
        deployments.for_each(|deployment| deployment.turn_back(now));
    }

    pub fn job(&self, key: &JobKey) -> Option<&Job> {
        self.jobs.get(key)
    }

    /// Listings fetch no child's spec, which is its parent's unless that has changed since.
    pub fn spec_for(&self, key: &JobKey) -> Option<&Arc<JobSpec>> {
        let own = |key: &JobKey| self.job(key)?.definition.as_ref()?.spec.as_ref();
        own(key).or_else(|| own(&key.family()))
    }

    pub fn jobs(&self) -> impl Iterator<Item = (&JobKey, &Job)> {
        self.jobs.iter()
    }

    pub fn families(&self) -> &BTreeMap<JobKey, Family> {
        &self.families
    }

    pub fn node(&self, id: &Id) -> Option<&NodeReport> {
        self.nodes.get(id).map(|node| &node.report)
    }

    pub fn nodes(&self) -> &BTreeMap<Id, Node> {
        &self.nodes
    }

    pub fn children<'a>(
        &'a self,
        parent: &'a JobKey,
    ) -> impl Iterator<Item = (&'a JobKey, &'a Job)> {
        let bound = |suffix| JobKey::new(&parent.namespace, &format!("{}{suffix}", parent.id));
        // '0' is the character after '/'.
        self.jobs.range(bound('/')..bound('0')).filter(|(key, _)| key.is_child_of(parent))
    }

    pub fn periodic_children(
        &self,
        parent: &JobKey,
    ) -> impl DoubleEndedIterator<Item = (&JobKey, &Job)> {
        let bound =
            |suffix| JobKey::new(&parent.namespace, &format!("{}/periodic{suffix}", parent.id));
        // '.' is the character after '-'.
        self.jobs.range(bound('-')..bound('.'))
    }

    /// Whether all of the job's allocations are known. A capture shows only those that change.
    pub fn knows_all_of(&self, job: &Job) -> bool {
        self.listing > 0
            || job.definition.as_ref().is_some_and(|definition| definition.is_seen_from_birth)
    }

    /// What tuning looks at. A child is tuned as its parent.
    pub fn target<'a>(&'a self, family: Option<&'a JobKey>, node: Option<&Id>) -> Target<'a> {
        let job = family.and_then(|key| self.job(key));
        let node = node.and_then(|id| self.node(id));
        Target { job: family, spec: job.and_then(Job::spec), meta: job.and_then(Job::meta), node }
    }
}

fn position_in_write(observation: &Observation) -> Option<(u64, u8)> {
    match observation {
        Observation::JobDeleted { index, .. } => Some((*index, 0)),
        Observation::Changed { index, object } => Some(match object.topic() {
            Topic::Job | Topic::Node => (*index, 1),
            Topic::Deployment | Topic::Evaluation => (*index, 2),
            Topic::Allocation => (*index, 3),
        }),
        _ => None,
    }
}
