//! A job reduced to what is safe to keep: its shape, and fingerprints of everything else.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::{Deserialize, Serialize, Serializer};

use super::capture_form::{exact_time, milliseconds};
use super::{JobKey, Meta, Name, Schedule, Time};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobReport {
    pub key: JobKey,
    pub kind: JobKind,
    #[serde(default)]
    pub stopped: bool,
    /// Nothing of it runs or waits to run.
    #[serde(default)]
    pub dead: bool,
    /// Tells a job from an earlier, purged one with the same ID.
    pub create_index: u64,
    /// `JobModifyIndex`: moves with each new version, not with status.
    pub spec_index: u64,
    /// Lists lack it.
    pub spec: Option<Arc<JobSpec>>,
    /// When a sysbatch job that has never had an allocation was submitted. Only lists tell.
    #[serde(default, with = "exact_time", skip_serializing_if = "Option::is_none")]
    pub unplaced_since: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum JobKind {
    Service,
    System,
    Batch,
    #[serde(rename = "sysbatch")]
    #[strum(serialize = "sysbatch")]
    SystemBatch,
}

impl JobKind {
    pub fn is_batch(self) -> bool {
        matches!(self, Self::Batch | Self::SystemBatch)
    }

    /// Its allocations belong to their nodes and are not replaced elsewhere.
    pub fn runs_per_node(self) -> bool {
        matches!(self, Self::System | Self::SystemBatch)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobSpec {
    pub version: u64,
    /// An automatic rollback keeps the time of the version that it copies.
    #[serde(default, with = "exact_time")]
    pub submitted_at: Option<Time>,
    /// Job-level settings.
    pub fields: Fingerprints,
    #[serde(default)]
    pub groups: Vec<GroupSpec>,
    pub pool: Name,
    /// Patterns.
    #[serde(default)]
    pub datacenters: Vec<Name>,
    /// For tuning and routing. Values are never shown, and children have none.
    pub meta: Meta,
    pub schedule: Option<Schedule>,
    /// It has one, whose expression or time zone is not understood.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_unreadable_schedule: bool,
    /// The positions of many groups, sorted by name once one is looked for.
    #[serde(skip)]
    pub by_name: OnceLock<Box<[usize]>>,
}

impl JobSpec {
    pub fn group(&self, name: &str) -> Option<&GroupSpec> {
        const FEW: usize = 16;
        if self.groups.len() <= FEW {
            return self.groups.iter().find(|group| &*group.name == name);
        }
        let name_at = |&position: &usize| &*self.groups[position].name;
        let sorted = self.by_name.get_or_init(|| {
            let mut positions = Box::from_iter(0..self.groups.len());
            positions.sort_by_key(name_at);
            positions
        });
        Some(&self.groups[sorted[sorted.binary_search_by_key(&name, name_at).ok()?]])
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GroupSpec {
    pub name: Name,
    pub count: u32,
    pub fields: Fingerprints,
    #[serde(default)]
    pub tasks: Vec<TaskSpec>,
    /// The longest that its shutdown delays and kill timeouts can add up to.
    #[serde(rename = "stop_timeout_ms", with = "milliseconds")]
    pub stop_timeout: Duration,
    /// Where it can run depends on more than a node's computed class: on a unique attribute, a
    /// volume or a host network.
    #[serde(default)]
    pub is_particular: bool,
    /// Its `reschedule` block allows no attempts.
    #[serde(default)]
    pub never_reschedules: bool,
    /// Its `restart` or `reschedule` block never gives up.
    #[serde(default)]
    pub retries_for_ever: bool,
    /// `None` if it has no check that tells of its health.
    pub checks: Option<Box<ChecksSpec>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ChecksSpec {
    #[serde(default)]
    pub in_nomad: bool,
    #[serde(default)]
    pub in_consul: bool,
    /// Consul's checks with `on_update = "ignore"`, which may fail by design: service and name.
    #[serde(default)]
    pub ignored: Vec<(Name, Name)>,
    #[serde(rename = "healthy_deadline_ms", with = "milliseconds")]
    pub healthy_deadline: Duration,
}

impl GroupSpec {
    pub fn task(&self, name: &str) -> Option<&TaskSpec> {
        self.tasks.iter().find(|task| &*task.name == name)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskSpec {
    pub name: Name,
    pub fields: Fingerprints,
    /// Captures of version 1 lack it.
    pub lifecycle: Option<Lifecycle>,
    #[serde(default)]
    pub discards_logs: bool,
    /// Captures before version 3 lack it.
    pub driver: Option<Name>,
    pub image: Option<Name>,
}

/// When a task runs, in relation to the others of its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lifecycle {
    Main,
    /// It runs for as long as the main tasks do.
    Sidecar,
    /// The main tasks start once it has finished.
    Prestart,
    Poststart,
    Poststop,
}

/// A hash for each field that is set, by Nomad's name for the field, sorted by that name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "BTreeMap<Name, String>")]
pub struct Fingerprints(Arc<[(Name, u64)]>);

impl Fingerprints {
    pub fn new(mut fields: Vec<(Name, u64)>) -> Self {
        fields.sort_unstable();
        Self(fields.into())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().map(|(name, hash)| (&**name, *hash))
    }

    /// The names of the fields that were added, removed or changed.
    pub fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a str> {
        let changed_or_removed = self.0.iter().filter(|field| !other.0.contains(field));
        let added = other.0.iter().filter(|(name, _)| self.0.iter().all(|(own, _)| own != name));
        changed_or_removed.chain(added).map(|(name, _)| &**name)
    }
}

/// In hexadecimal, because `jq` rounds numbers past 2^53.
impl Serialize for Fingerprints {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(name, hash)| (name, format!("{hash:016x}"))))
    }
}

impl TryFrom<BTreeMap<Name, String>> for Fingerprints {
    type Error = &'static str;

    fn try_from(fields: BTreeMap<Name, String>) -> Result<Self, Self::Error> {
        let parse = |(name, hex): (Name, String)| Some((name, u64::from_str_radix(&hex, 16).ok()?));
        let fields: Option<_> = fields.into_iter().map(parse).collect();
        fields.map(Self::new).ok_or("expected 16 hexadecimal digits")
    }
}
