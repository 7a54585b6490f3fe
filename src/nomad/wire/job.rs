//! A job, from an event, a list or a request of its own.

use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use serde::Deserialize;
use serde::de::MapAccess;

use super::fingerprinted::{Fields, Fingerprinted};
use super::{Reduced, Wire, count};
use crate::model::{
    GroupSpec, JobKey, JobKind, JobReport, JobSpec, Meta, Name, Object, Schedule, TaskSpec, Time,
};

pub type Job = Fingerprinted<JobFields>;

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
    status: Name,
    pool: Option<Name>,
    meta: Option<Meta>,
    periodic: Option<Periodic>,
    is_parameterized: bool,
    is_particular: bool,
    /// Lists lack them.
    groups: Option<Vec<Fingerprinted<GroupFields>>>,
}

#[derive(Default)]
struct GroupFields {
    name: Name,
    count: i64,
    shutdown_delay: Duration,
    is_particular: bool,
    tasks: Option<Vec<Fingerprinted<TaskFields>>>,
}

#[derive(Default)]
struct TaskFields {
    name: Name,
    stop_timeout: Duration,
    is_particular: bool,
}

impl Fields for JobFields {
    const INSPECTED: &[&str] = &["NodePool", "Meta", "Periodic", "ParameterizedJob", "Constraints"];

    fn inspect(&mut self, key: &str, json: &str) {
        // In a list some of these are mere flags.
        match key {
            "NodePool" => self.pool = serde_json::from_str(json).ok(),
            "Meta" => self.meta = serde_json::from_str(json).unwrap_or_default(),
            "Periodic" => self.periodic = serde_json::from_str(json).unwrap_or_default(),
            "ParameterizedJob" => self.is_parameterized = json.starts_with('{'),
            _ => self.is_particular |= is_particular(key, json),
        }
    }

    fn keep<'de, A: MapAccess<'de>>(&mut self, key: &str, map: &mut A) -> Result<bool, A::Error> {
        match key {
            "ID" => self.id = map.next_value()?,
            "Namespace" => self.namespace = map.next_value()?,
            "Type" => self.kind = map.next_value()?,
            "Status" => self.status = map.next_value()?,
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
    const INSPECTED: &[&str] = &["ShutdownDelay", "Constraints", "Networks", "Volumes"];

    fn inspect(&mut self, key: &str, json: &str) {
        match key {
            "ShutdownDelay" => self.shutdown_delay = nanoseconds(json),
            _ => self.is_particular |= is_particular(key, json),
        }
    }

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
    const INSPECTED: &[&str] = &["ShutdownDelay", "KillTimeout", "Constraints"];

    fn inspect(&mut self, key: &str, json: &str) {
        match key {
            "Constraints" => self.is_particular |= is_particular(key, json),
            _ => self.stop_timeout = self.stop_timeout.saturating_add(nanoseconds(json)),
        }
    }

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

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Periodic {
    enabled: bool,
    spec: String,
    specs: Option<Vec<String>>,
    time_zone: String,
    prohibit_overlap: bool,
}

impl Periodic {
    fn schedule(self) -> Option<Schedule> {
        let zone = if self.time_zone.is_empty() {
            TimeZone::UTC
        } else {
            TimeZone::get(&self.time_zone).ok()?
        };
        let specs = if self.spec.is_empty() { self.specs? } else { vec![self.spec] };
        Schedule::new(&specs, zone, self.prohibit_overlap).filter(|_| self.enabled)
    }
}

/// Whether a field can tell apart nodes of one computed class.
fn is_particular(key: &str, json: &str) -> bool {
    match key {
        "Constraints" => json.contains("unique.") || json.contains("distinct_property"),
        "Networks" => {
            let host_networks = json.split(r#""HostNetwork":"#).skip(1);
            !host_networks
                .map(str::trim_start)
                .all(|name| name.starts_with(r#""default""#) || name.starts_with(r#""""#))
        }
        _ => json.contains(':'),
    }
}

fn nanoseconds(json: &str) -> Duration {
    Duration::from_nanos(json.parse().unwrap_or_default())
}

impl Wire for Job {
    fn reduce(self) -> Reduced {
        let Self { kept: job, others: fields } = self;
        let key =
            JobKey { namespace: job.namespace.unwrap_or_default(), id: job.id.unwrap_or_default() };
        let group = |Fingerprinted { kept: group, others: fields }: Fingerprinted<GroupFields>| {
            let tasks = group.tasks.unwrap_or_default();
            GroupSpec {
                name: group.name,
                count: count(group.count),
                fields,
                // Leaders, main tasks and sidecars are stopped one after another.
                stop_timeout: tasks
                    .iter()
                    .map(|task| task.kept.stop_timeout)
                    .fold(group.shutdown_delay, Duration::saturating_add),
                is_particular: job.is_particular
                    || group.is_particular
                    || tasks.iter().any(|task| task.kept.is_particular),
                tasks: tasks
                    .into_iter()
                    .map(|task| TaskSpec { name: task.kept.name, fields: task.others })
                    .collect(),
            }
        };
        let submitted_at = Time::from_unix_nanos(job.submit_time);
        let spec = job.groups.map(|groups| JobSpec {
            version: job.version,
            submitted_at,
            fields,
            groups: groups.into_iter().map(group).collect(),
            pool: job.pool.filter(|pool| !pool.is_empty()).unwrap_or_else(|| "default".into()),
            meta: job.meta.filter(|_| !key.is_child()).unwrap_or_default(),
            // A parameterized job launches nothing until it is dispatched.
            schedule: job.periodic.filter(|_| !job.is_parameterized).and_then(Periodic::schedule),
        });
        let report = JobReport {
            key,
            kind: match &*job.kind {
                "service" => JobKind::Service,
                "system" => JobKind::System,
                "sysbatch" => JobKind::SystemBatch,
                // The least is expected of batch jobs, so a type from a later Nomad counts as one.
                _ => JobKind::Batch,
            },
            stopped: job.stop,
            dead: &*job.status == "dead",
            create_index: job.create_index,
            spec_index: job.job_modify_index,
            spec: spec.map(Arc::new),
        };
        Reduced {
            object: Object::Job(report),
            modify_index: job.modify_index,
            modified_at: submitted_at,
        }
    }
}
