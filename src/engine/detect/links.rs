//! How a finding says which others could share its cause.

use std::time::Duration;

use crate::engine::state::{AllocationState, Deployment, Job};
use crate::model::{FindingId, Id, JobKey, Name, Time};

/// Something that can be wrong, and that several findings can be about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tag {
    /// The group's allocations fail or do not come up.
    Group(JobKey, Name),
    /// The node went away, or its agent restarted.
    Node(Id),
    /// Allocations are stuck on the node.
    StuckOn(Id),
    /// The job's runs do not get their work done.
    Runs(JobKey),
    /// A broken node or scheduler keeps the job from being deployed.
    Hindered(JobKey),
    /// The job holds up a drain.
    Drain(JobKey),
    /// The job is part of a storm, with this cause.
    Storm(JobKey, &'static str),
    /// There is a storm of several causes, which have one behind them.
    Storms,
    /// A new version of the job replaced allocations for no reason of their own.
    Respec(JobKey),
    /// No rule gives these two. They lead to the findings that may be folded with a changed one.
    Finding(FindingId),
    Outage,
}

impl Tag {
    pub fn group(job: &JobKey, group: &Name) -> Self {
        Self::Group(job.clone(), group.clone())
    }
}

/// A finding is folded into the first, by rule and then by age, that offers a tag which it seeks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Links {
    pub offers: Vec<Tag>,
    pub seeks: Vec<Tag>,
    /// For a cause: when it began. It explains nothing that began earlier.
    pub explains_from: Option<Time>,
    /// Outages of nodes that begin close together are one incident.
    pub is_outage: bool,
    /// For a finding about events: when it resolves, unless there is another.
    pub ends_at: Option<Time>,
}

impl Links {
    pub fn of_event(ends_at: Time) -> Self {
        Self { ends_at: Some(ends_at), ..Self::default() }
    }

    /// Whether they lead to the same findings.
    pub fn are_same(&self, other: &Self) -> bool {
        (&self.offers, &self.seeks, self.explains_from, self.is_outage)
            == (&other.offers, &other.seeks, other.explains_from, other.is_outage)
    }

    pub fn share(&mut self, tag: Tag) {
        self.offers.push(tag.clone());
        self.seeks.push(tag);
    }
}

/// A version's trouble can begin before the scheduler has made its deployment.
pub fn rollout_start(job: &Job, deployment: &Deployment) -> Time {
    let spec = job.spec().filter(|spec| spec.version == deployment.job_version);
    let submitted_at = spec.and_then(|spec| spec.submitted_at);
    submitted_at.into_iter().fold(deployment.started_at(), Time::min)
}

/// What could have left a group without room since `since`: a drain, or nodes that it lost.
pub fn capacity_tags(key: &JobKey, job: &Job, group: &str, since: Time) -> Vec<Tag> {
    const JUST_BEFORE: Duration = Duration::from_mins(1);
    let allocations = job.groups.get(group).into_iter().flat_map(|group| group.allocations());
    let lost = allocations.filter_map(|(_, allocation)| match allocation.state {
        AllocationState::Lost { at } if at + JUST_BEFORE >= since => {
            Some(Tag::Node(allocation.node.clone()))
        }
        AllocationState::Disconnected { .. } if !allocation.may_serve_unheard() => {
            Some(Tag::Node(allocation.node.clone()))
        }
        _ => None,
    });
    lost.chain([Tag::Drain(key.clone())]).collect()
}
