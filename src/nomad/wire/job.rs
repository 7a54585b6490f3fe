//! A job, read in one pass: a few fields are kept, bookkeeping is skipped, the rest is hashed.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::de::{Error, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::digest::Digest;
use super::{Reduced, Text, Wire, count};
use crate::model::{
    Fingerprints, GroupSpec, JobKey, JobKind, JobReport, JobSpec, Name, Object, TaskSpec, Time,
};

/// These change without anyone changing what the job runs.
const BOOKKEEPING: [&str; 9] = [
    "Status",
    "StatusDescription",
    "Stable",
    "NomadTokenID",
    "VaultToken",
    "ConsulToken",
    "VersionTag",
    "JobSummary",
    "ScalingPolicies",
];

pub type Job = Fingerprinted<JobFields>;

/// An object's kept fields, and fingerprints of its others.
pub struct Fingerprinted<T> {
    kept: T,
    others: Fingerprints,
}

pub trait Fields: Default {
    /// Reads the value and returns true if `key` is a field to keep.
    fn keep<'de, A: MapAccess<'de>>(&mut self, key: &str, map: &mut A) -> Result<bool, A::Error>;

    fn missing(&self) -> Option<&'static str>;
}

#[derive(Default)]
pub struct JobFields {
    id: Option<Name>,
    namespace: Option<Name>,
    kind: Name,
    stop: bool,
    version: u64,
    submit_time: i64,
    create_index: u64,
    modify_index: u64,
    job_modify_index: u64,
    /// Lists lack them.
    groups: Option<Vec<Fingerprinted<GroupFields>>>,
}

#[derive(Default)]
struct GroupFields {
    name: Name,
    count: i64,
    tasks: Option<Vec<Fingerprinted<TaskFields>>>,
}

#[derive(Default)]
struct TaskFields {
    name: Name,
}

impl Fields for JobFields {
    fn keep<'de, A: MapAccess<'de>>(&mut self, key: &str, map: &mut A) -> Result<bool, A::Error> {
        match key {
            "ID" => self.id = map.next_value()?,
            "Namespace" => self.namespace = map.next_value()?,
            "Type" => self.kind = map.next_value()?,
            "Stop" => self.stop = map.next_value()?,
            "Version" => self.version = map.next_value()?,
            "SubmitTime" => self.submit_time = map.next_value()?,
            "CreateIndex" => self.create_index = map.next_value()?,
            "ModifyIndex" => self.modify_index = map.next_value()?,
            "JobModifyIndex" => self.job_modify_index = map.next_value()?,
            "TaskGroups" => self.groups = map.next_value()?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn missing(&self) -> Option<&'static str> {
        self.id.is_none().then_some("ID").or(self.namespace.is_none().then_some("Namespace"))
    }
}

impl Fields for GroupFields {
    fn keep<'de, A: MapAccess<'de>>(&mut self, key: &str, map: &mut A) -> Result<bool, A::Error> {
        match key {
            "Name" => self.name = map.next_value()?,
            "Count" => self.count = map.next_value()?,
            "Tasks" => self.tasks = map.next_value()?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn missing(&self) -> Option<&'static str> {
        self.name.is_empty().then_some("Name")
    }
}

impl Fields for TaskFields {
    fn keep<'de, A: MapAccess<'de>>(&mut self, key: &str, map: &mut A) -> Result<bool, A::Error> {
        match key {
            "Name" => self.name = map.next_value()?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn missing(&self) -> Option<&'static str> {
        self.name.is_empty().then_some("Name")
    }
}

impl<'de, T: Fields> Deserialize<'de> for Fingerprinted<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(FieldsVisitor(PhantomData))
    }
}

struct FieldsVisitor<T>(PhantomData<T>);

impl<'de, T: Fields> Visitor<'de> for FieldsVisitor<T> {
    type Value = Fingerprinted<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let (mut kept, mut others) = (T::default(), Vec::new());
        while let Some(key) = map.next_key::<Text<'_>>()? {
            if BOOKKEEPING.contains(&&*key) {
                map.next_value::<IgnoredAny>()?;
            } else if !kept.keep(&key, &mut map)?
                && let Some(hash) =
                    map.next_value_seed(Digest { keeps_empty_keys: &*key == "Config" })?
            {
                others.push(((*key).into(), hash));
            }
        }
        match kept.missing() {
            Some(field) => Err(A::Error::missing_field(field)),
            None => Ok(Fingerprinted { kept, others: Fingerprints::new(others) }),
        }
    }
}

impl Wire for Job {
    fn reduce(self) -> Reduced {
        let Self { kept: job, others: fields } = self;
        let task = |task: Fingerprinted<TaskFields>| TaskSpec {
            name: task.kept.name,
            fields: task.others,
        };
        let group = |group: Fingerprinted<GroupFields>| GroupSpec {
            name: group.kept.name,
            count: count(group.kept.count),
            fields: group.others,
            tasks: group.kept.tasks.unwrap_or_default().into_iter().map(task).collect(),
        };
        let submitted_at = Time::from_unix_nanos(job.submit_time);
        let spec = job.groups.map(|groups| {
            Arc::new(JobSpec {
                version: job.version,
                submitted_at,
                fields,
                groups: groups.into_iter().map(group).collect(),
            })
        });
        let report = JobReport {
            key: JobKey {
                namespace: job.namespace.unwrap_or_default(),
                id: job.id.unwrap_or_default(),
            },
            kind: match &*job.kind {
                "service" => JobKind::Service,
                "system" => JobKind::System,
                "sysbatch" => JobKind::SystemBatch,
                // The least is expected of batch jobs, so a type from a later Nomad counts as one.
                _ => JobKind::Batch,
            },
            stopped: job.stop,
            create_index: job.create_index,
            spec_index: job.job_modify_index,
            spec,
        };
        Reduced {
            object: Object::Job(report),
            modify_index: job.modify_index,
            modified_at: submitted_at,
        }
    }
}
