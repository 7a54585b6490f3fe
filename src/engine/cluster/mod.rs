//! The cluster as the engine knows it, merged from events and lists.

mod allocation;
mod deployment;
mod group;
mod job;
mod placement;
mod replacement;
mod restart;
mod retention;
mod sighting;
mod spec_change;
mod tally;
mod task;

use std::collections::{BTreeMap, BTreeSet};

pub use allocation::{Allocation, AllocationPhase, AllocationState, Trouble};
pub use deployment::{Deployment, DeploymentPhase, DeploymentState};
pub use job::Job;
pub use replacement::{Replacement, ReplacementCause, ReplacementKind};
pub use restart::Restart;
use sighting::{Sighting, Source, Stamp};
pub use spec_change::SpecChange;
pub use tally::{Counters, Family};
pub use task::{Cause, CauseKind};

use super::timers::Timers;
use crate::model::{
    Id, JobKey, JobReport, ListIndexes, Name, NodeReport, Object, Observation, Time, Topic,
};

#[derive(Debug, Default)]
pub struct Cluster {
    jobs: BTreeMap<JobKey, Job>,
    families: BTreeMap<JobKey, Family>,
    nodes: BTreeMap<Id, Node>,
    /// Keeps a list page that was read before a purge from bringing the job back.
    deleted_jobs: BTreeMap<JobKey, Stamp>,
    expiries: Timers<JobKey>,
    /// How many listings have begun, and when the last one did.
    listing: u32,
    listing_started_at: Time,
    listed_to: ListIndexes,
    horizon: Option<Time>,
    news: News,
}

#[derive(Debug)]
pub struct Node {
    pub report: NodeReport,
    stamp: Stamp,
}

/// Where something happened.
#[derive(Clone, Debug)]
pub struct Place {
    pub job: JobKey,
    pub group: Name,
    pub allocation: Id,
    pub node: Id,
}

/// What a batch of observations amounted to.
#[derive(Debug, Default)]
pub struct News {
    pub jobs: BTreeSet<JobKey>,
    pub restarts: Vec<Restart>,
    pub replacements: Vec<Replacement>,
}

impl Cluster {
    /// Restarts before `horizon` are history. A capture has none.
    pub fn new(horizon: Option<Time>) -> Self {
        Self { horizon, ..Self::default() }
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
                    (index, Source::Stream { listed_to: self.listed_to[object.topic()] }, object)
                }
                Observation::Listed { index, object } => (index, Source::List, object),
                Observation::JobDeleted { index, job } => {
                    self.delete_job(&job, index, now);
                    continue;
                }
                Observation::ListingStarted => {
                    self.listing += 1;
                    self.listing_started_at = now;
                    continue;
                }
                Observation::ListingFinished(indexes) => {
                    self.listed_to = indexes;
                    self.horizon = Some(self.listing_started_at);
                    self.remove_unlisted();
                    continue;
                }
                Observation::Sight(_) => continue,
            };
            let stamp = Stamp { index, listing: self.listing };
            self.apply_object(
                object,
                &Sighting { stamp, source, now, horizon: self.horizon },
                &mut plan,
            );
        }
        self.conclude(plan, now);
    }

    fn apply_object(&mut self, object: Object, sighting: &Sighting, plan: &mut placement::Plan) {
        let job = object.job().cloned();
        if job.as_ref().is_some_and(|job| self.was_deleted_after(job, sighting))
            || self.is_leftover(&object, sighting)
        {
            return;
        }
        match object {
            Object::Allocation(report) => self.apply_allocation(report, sighting, plan),
            Object::Deployment(report) => {
                self.job_mut(&report.job.clone()).apply_deployment(report, sighting)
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
            self.news.jobs.insert(job);
        }
    }

    fn apply_job(&mut self, report: JobReport, sighting: &Sighting) {
        let (key, spec) = (report.key.clone(), report.spec.clone());
        let job = self.job_mut(&key);
        let stored = job.definition.as_ref().map(|definition| definition.stamp);
        if !sighting.supersedes(stored) || !job.define(report, sighting) {
            return;
        }
        if let (Some(spec), Some(family)) = (spec, self.families.get_mut(&key.family())) {
            if !key.is_child() {
                family.end_all_but(&spec);
            }
            family.start(&spec, sighting.now);
        }
    }

    fn apply_node(&mut self, report: NodeReport, sighting: &Sighting) {
        if sighting.supersedes(self.nodes.get(&report.id).map(|node| node.stamp)) {
            self.nodes.insert(report.id.clone(), Node { report, stamp: sighting.stamp });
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
            job.date_deployment(now);
        }
    }

    pub fn job(&self, key: &JobKey) -> Option<&Job> {
        self.jobs.get(key)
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

    pub fn nodes(&self) -> impl Iterator<Item = &NodeReport> {
        self.nodes.values().map(|node| &node.report)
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
