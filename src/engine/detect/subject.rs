//! What the rules are run on.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Rule, Settings};
use crate::engine::state::{Cluster, Group, Job};
use crate::model::{FindingId, Id, JobKey, JobKind};

/// Scanning this many things takes less time than reading one event.
const CHEAP_SCAN: usize = 256;
const REST_PER_THING: Duration = Duration::from_micros(500);

/// Subjects are judged in this order, so storms can build on the findings about jobs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Watchdog,
    /// A job's deployment, schedule and recent events.
    Job(JobKey),
    /// The rules that have to look at each of a job's allocations.
    Allocations(JobKey),
    Node(Id),
    /// Their health, and the queue of evaluations.
    Servers,
    Storms,
}

impl Subject {
    pub fn of_job(key: &JobKey) -> [Self; 2] {
        [Self::Job(key.clone()), Self::Allocations(key.clone())]
    }

    pub fn node(&self) -> Option<&Id> {
        if let Self::Node(id) = self { Some(id) } else { None }
    }

    pub fn job(&self) -> Option<&JobKey> {
        match self {
            Self::Job(key) | Self::Allocations(key) => Some(key),
            Self::Watchdog | Self::Node(_) | Self::Servers | Self::Storms => None,
        }
    }

    /// For what each shard judges apart.
    pub(super) fn shard<'a>(&self, settings: &'a Settings) -> Option<&'a str> {
        let is_apart = matches!(self, Self::Watchdog | Self::Servers | Self::Storms);
        settings.shard.as_deref().filter(|_| is_apart)
    }

    pub(super) fn finding_id(&self, settings: &Settings, rule: Rule, within: &[&str]) -> FindingId {
        let job = self.job().into_iter().flat_map(|job| [&*job.namespace, &*job.id]);
        let node = self.node().map(Id::to_string);
        let parts = job.chain(node.as_deref()).chain(self.shard(settings));
        FindingId::new(&settings.cluster, rule.name(), parts.chain(within.iter().copied()))
    }
}

/// How long to let a job's changes gather before its allocations are scanned. It grows with the
/// job, so that the cost per event does not.
pub fn scan_delay(cluster: &Cluster, key: &JobKey) -> Option<Duration> {
    let job: &Job = cluster.job(key)?;
    let nodes = if job.kind() == Some(JobKind::System) { cluster.nodes().len() } else { 0 };
    // From a sample of the groups, as this is asked for every event.
    let sample: usize = job.groups.values().take(CHEAP_SCAN).map(Group::len).sum();
    let allocations = sample * job.groups.len().max(CHEAP_SCAN) / CHEAP_SCAN;
    let size = nodes + allocations.max(job.spec().map_or(0, |spec| spec.groups.len()));
    (size > CHEAP_SCAN).then(|| REST_PER_THING * size as u32)
}
