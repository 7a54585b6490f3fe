//! What the feed tells the engine.
//!
//! The serde form of these types, and of all that they hold, is the format of captures. Its names
//! are released, and never change. A new field must read well when absent, and a new variant needs
//! a new version.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{
    AllocationReport, CheckResult, CheckTarget, ConsulReport, DeploymentReport, EvaluationReport,
    JobKey, JobReport, Name, NodeReport, ServersReport, Source, Unread,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Observation {
    /// From the event stream. `index` is the Raft index of the write.
    Changed {
        index: u64,
        object: Object,
    },
    /// A purge or garbage collection. Nomad sends these from 1.7.5.
    JobDeleted {
        index: u64,
        job: JobKey,
        /// Captures before version 3 cannot tell it from a purge.
        #[serde(default)]
        was_collected: bool,
    },
    /// A complete listing begins. Stream events keep arriving while it runs.
    ListingStarted,
    /// From a list. `index` is the object's `ModifyIndex`.
    Listed {
        index: u64,
        object: Object,
    },
    /// Whatever was neither listed nor changed since the listing began no longer exists.
    ListingFinished(ListIndexes),
    Sight(Sight),
    /// The namespaces that are watched from now on. Those of any other go with the next listing.
    #[serde(with = "watching")]
    Watching(BTreeSet<Name>),
    Checked {
        target: CheckTarget,
        result: CheckResult,
    },
    Consul(ConsulReport),
    Servers(ServersReport),
    Unread {
        source: Source,
        why: Unread,
    },
}

/// In a capture, a list has a key of its own, and may be left out.
mod watching {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{BTreeSet, Name};

    #[derive(Serialize, Deserialize)]
    struct Keyed<T> {
        #[serde(default)]
        namespaces: T,
    }

    pub fn serialize<S: Serializer>(namespaces: &BTreeSet<Name>, to: S) -> Result<S::Ok, S::Error> {
        Keyed { namespaces }.serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeSet<Name>, D::Error> {
        Keyed::deserialize(from).map(|keyed| keyed.namespaces)
    }
}

impl Observation {
    pub fn job(&self) -> Option<&JobKey> {
        match self {
            Self::Changed { object, .. } | Self::Listed { object, .. } => object.job(),
            Self::JobDeleted { job, .. } => Some(job),
            Self::Checked { target, .. } => Some(&target.job),
            Self::Consul(_)
            | Self::Servers(_)
            | Self::Unread { .. }
            | Self::ListingStarted
            | Self::ListingFinished(_)
            | Self::Sight(_)
            | Self::Watching(_) => None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Object {
    Allocation(AllocationReport),
    Deployment(DeploymentReport),
    Evaluation(EvaluationReport),
    Job(JobReport),
    Node(NodeReport),
}

impl Object {
    pub fn topic(&self) -> Topic {
        match self {
            Self::Allocation(_) => Topic::Allocation,
            Self::Deployment(_) => Topic::Deployment,
            Self::Evaluation(_) => Topic::Evaluation,
            Self::Job(_) => Topic::Job,
            Self::Node(_) => Topic::Node,
        }
    }

    pub fn job(&self) -> Option<&JobKey> {
        match self {
            Self::Allocation(allocation) => Some(&allocation.job),
            Self::Deployment(deployment) => Some(&deployment.job),
            Self::Evaluation(evaluation) => Some(&evaluation.job),
            Self::Job(job) => Some(&job.key),
            Self::Node(_) => None,
        }
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray, strum::EnumCount,
)]
pub enum Topic {
    Allocation,
    Deployment,
    Evaluation,
    Job,
    Node,
}

/// For each topic, the Raft index up to which a listing holds every write.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(from = "NamedIndexes", into = "NamedIndexes")]
pub struct ListIndexes([u64; <Topic as strum::EnumCount>::COUNT]);

impl std::ops::Index<Topic> for ListIndexes {
    type Output = u64;

    fn index(&self, topic: Topic) -> &u64 {
        &self.0[topic as usize]
    }
}

impl std::ops::IndexMut<Topic> for ListIndexes {
    fn index_mut(&mut self, topic: Topic) -> &mut u64 {
        &mut self.0[topic as usize]
    }
}

/// A list that had no namespace to read has the greatest index, which is left out here.
#[derive(Serialize, Deserialize)]
struct NamedIndexes {
    allocations: Option<u64>,
    deployments: Option<u64>,
    evaluations: Option<u64>,
    jobs: Option<u64>,
    nodes: Option<u64>,
}

impl From<ListIndexes> for NamedIndexes {
    fn from(indexes: ListIndexes) -> Self {
        let [allocations, deployments, evaluations, jobs, nodes] =
            indexes.0.map(|index| (index != u64::MAX).then_some(index));
        Self { allocations, deployments, evaluations, jobs, nodes }
    }
}

impl From<NamedIndexes> for ListIndexes {
    fn from(named: NamedIndexes) -> Self {
        let NamedIndexes { allocations, deployments, evaluations, jobs, nodes } = named;
        Self([allocations, deployments, evaluations, jobs, nodes].map(|it| it.unwrap_or(u64::MAX)))
    }
}

/// Whether what the engine knows is current.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sight {
    Clear,
    Blind { reason: Blindness, detail: String },
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    strum::IntoStaticStr,
    strum::VariantArray,
    strum::VariantNames,
    Serialize,
    Deserialize,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Blindness {
    Unreachable,
    Forbidden,
    /// Nomad answers, but events may have been missed and no listing has made up for them yet.
    Stale,
    NoLeader,
}
