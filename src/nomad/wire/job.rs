//! A job, from an event, a list or a request of its own.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;

use super::fingerprinted::{Fields, Fingerprinted};
use super::json::{self, Optional, Reader, Text, wire_struct};
use super::names::{self, WireMeta, job_key, name};
use super::node_class::NODE_ADDRESSES;
use super::services::{self, Service, Update};
use super::{Malformed, Reduced, Wire, count, required};
use crate::model::text::redact;
use crate::model::{
    GroupSpec, JobKind, JobReport, JobSpec, Lifecycle, Object, Schedule, TaskSpec, Time,
};

pub type Job<'a> = Fingerprinted<JobFields<'a>>;
type Group<'a> = Fingerprinted<GroupFields<'a>>;
type Task<'a> = Fingerprinted<TaskFields<'a>>;

#[derive(Default)]
pub struct JobFields<'a> {
    id: Text<'a>,
    namespace: Text<'a>,
    kind: Text<'a>,
    stop: bool,
    version: u64,
    submit_time: i64,
    create_index: u64,
    modify_index: u64,
    job_modify_index: u64,
    status: Text<'a>,
    pool: Text<'a>,
    datacenters: Vec<Text<'a>>,
    meta: WireMeta<'a>,
    periodic: Option<Periodic<'a>>,
    is_parameterized: bool,
    is_particular: bool,
    /// Lists lack them.
    groups: Option<Vec<Group<'a>>>,
    /// Only lists have it.
    summary: Optional<Summary<'a>>,
}

wire_struct! {
    struct Summary<'a> {
        "Summary" => groups: BTreeMap<Text<'a>, Counts>,
    }
}

// They go on counting allocations that Nomad has collected.
wire_struct! {
    struct Counts {
        "Starting" => starting: i64,
        "Running" => running: i64,
        "Complete" => complete: i64,
        "Failed" => failed: i64,
        "Lost" => lost: i64,
        "Unknown" => unknown: i64,
    }
}

impl Summary<'_> {
    fn has_no_allocation(&self) -> bool {
        let is_zero = |it: &Counts| {
            [it.starting, it.running, it.complete, it.failed, it.lost, it.unknown] == [0; 6]
        };
        !self.groups.is_empty() && self.groups.values().all(is_zero)
    }
}

#[derive(Default)]
struct GroupFields<'a> {
    name: Text<'a>,
    count: i64,
    shutdown_delay: Duration,
    is_particular: bool,
    reschedule: Option<Reschedule>,
    restart: Restart<'a>,
    update: Update,
    services: Vec<Service<'a>>,
    tasks: Vec<Task<'a>>,
}

#[derive(Default)]
struct TaskFields<'a> {
    name: Text<'a>,
    stop_timeout: Duration,
    is_particular: bool,
    hook: Hook<'a>,
    logs: Logs,
    driver: Text<'a>,
    config: Config<'a>,
    restart: Option<Restart<'a>>,
    services: Vec<Service<'a>>,
}

impl<'a> Fields<'a> for JobFields<'a> {
    fn inspect(&mut self, key: &str, json: &'a str) {
        // In a list some of these are mere flags.
        match key {
            "NodePool" => self.pool = json::read(json).unwrap_or_default(),
            "Datacenters" => self.datacenters = json::read(json).unwrap_or_default(),
            "Meta" => self.meta = json::read(json).unwrap_or_default(),
            "Periodic" => self.periodic = json::read(json),
            "ParameterizedJob" => self.is_parameterized = json.starts_with('{'),
            "Constraints" => self.is_particular |= names_a_node(json),
            _ => {}
        }
    }

    fn keep(&mut self, key: &str, reader: &mut Reader<'a>) -> Option<json::Result> {
        Some(match key {
            "ID" => reader.field("ID", &mut self.id),
            "Namespace" => reader.field("Namespace", &mut self.namespace),
            "Type" => reader.field("Type", &mut self.kind),
            "Status" => reader.field("Status", &mut self.status),
            "Stop" => reader.field("Stop", &mut self.stop),
            "Version" => reader.field("Version", &mut self.version),
            "SubmitTime" => reader.field("SubmitTime", &mut self.submit_time),
            "CreateIndex" => reader.field("CreateIndex", &mut self.create_index),
            "ModifyIndex" => reader.field("ModifyIndex", &mut self.modify_index),
            "JobModifyIndex" => reader.field("JobModifyIndex", &mut self.job_modify_index),
            "TaskGroups" => reader.field("TaskGroups", &mut self.groups),
            "JobSummary" => reader.field("JobSummary", &mut self.summary),
            _ => return None,
        })
    }
}

impl<'a> Fields<'a> for GroupFields<'a> {
    fn inspect(&mut self, key: &str, json: &'a str) {
        match key {
            "ShutdownDelay" => self.shutdown_delay = nanoseconds(json),
            "Constraints" => self.is_particular |= names_a_node(json),
            "Networks" => self.is_particular |= names_a_host_network(json),
            "ReschedulePolicy" => self.reschedule = json::read(json),
            "RestartPolicy" => self.restart = json::read(json).unwrap_or_default(),
            "Update" => self.update = json::read(json).unwrap_or_default(),
            "Services" => self.services = json::read(json).unwrap_or_default(),
            "Volumes" => self.is_particular = true,
            _ => {}
        }
    }

    fn keep(&mut self, key: &str, reader: &mut Reader<'a>) -> Option<json::Result> {
        Some(match key {
            "Name" => reader.field("Name", &mut self.name),
            "Count" => reader.field("Count", &mut self.count),
            "Tasks" => reader.field("Tasks", &mut self.tasks),
            _ => return None,
        })
    }
}

impl<'a> Fields<'a> for TaskFields<'a> {
    fn inspect(&mut self, key: &str, json: &'a str) {
        match key {
            "Constraints" => self.is_particular |= names_a_node(json),
            "Lifecycle" => self.hook = json::read(json).unwrap_or_default(),
            "Config" => self.config = json::read(json).unwrap_or_default(),
            "Driver" => self.driver = json::read(json).unwrap_or_default(),
            "RestartPolicy" => self.restart = json::read(json),
            "Services" => self.services = json::read(json).unwrap_or_default(),
            "LogConfig" => self.logs = json::read(json).unwrap_or_default(),
            "ShutdownDelay" | "KillTimeout" => {
                self.stop_timeout = self.stop_timeout.saturating_add(nanoseconds(json))
            }
            _ => {}
        }
    }

    fn keep(&mut self, key: &str, reader: &mut Reader<'a>) -> Option<json::Result> {
        (key == "Name").then(|| reader.field("Name", &mut self.name))
    }
}

wire_struct! {
    struct Periodic<'a> {
        "Enabled" => enabled: bool,
        "Spec" => spec: Text<'a>,
        "Specs" => specs: Option<Vec<Text<'a>>>,
        "TimeZone" => time_zone: Text<'a>,
        "ProhibitOverlap" => prohibit_overlap: bool,
    }
}

wire_struct! {
    struct Reschedule {
        "Attempts" => attempts: i64,
        "Unlimited" => unlimited: bool,
    }
}

wire_struct! {
    struct Restart<'a> {
        "Mode" => mode: Text<'a>,
    }
}

wire_struct! {
    struct Config<'a> {
        "image" => image: Option<Text<'a>>,
    }
}

wire_struct! {
    struct Logs {
        "Disabled" => disabled: bool,
    }
}

wire_struct! {
    struct Hook<'a> {
        "Hook" => name: Text<'a>,
        "Sidecar" => sidecar: bool,
    }
}

impl Hook<'_> {
    fn lifecycle(&self) -> Option<Lifecycle> {
        match &*self.name {
            "" => Some(Lifecycle::Main),
            "poststop" => Some(Lifecycle::Poststop),
            _ if self.sidecar => Some(Lifecycle::Sidecar),
            "prestart" => Some(Lifecycle::Prestart),
            "poststart" => Some(Lifecycle::Poststart),
            _ => None,
        }
    }
}

impl Periodic<'_> {
    fn schedule(&self) -> Option<Schedule> {
        // The first look-up of any zone reads the whole directory of them.
        let zone = if matches!(&*self.time_zone, "" | "UTC") {
            TimeZone::UTC
        } else {
            TimeZone::get(&self.time_zone).ok()?
        };
        let specs = if self.spec.is_empty() {
            self.specs.as_ref()?.iter().map(|spec| spec.to_string()).collect()
        } else {
            vec![self.spec.to_string()]
        };
        Schedule::new(&specs, zone, self.prohibit_overlap)
    }
}

/// Whether constraints can tell apart nodes of one computed class.
fn names_a_node(constraints: &str) -> bool {
    ["unique.", "distinct_property"]
        .iter()
        .chain(&NODE_ADDRESSES)
        .any(|it| constraints.contains(it))
}

fn names_a_host_network(networks: &str) -> bool {
    let mut names = networks.split(r#""HostNetwork":"#).skip(1).map(str::trim_start);
    !names.all(|name| name.starts_with(r#""default""#) || name.starts_with(r#""""#))
}

fn nanoseconds(json: &str) -> Duration {
    Duration::from_nanos(json.parse().unwrap_or_default())
}

impl Group<'_> {
    fn reduce(&self, is_job_particular: bool) -> Result<GroupSpec, Malformed> {
        let Self { kept: group, others } = self;
        let task = |Fingerprinted { kept: task, others }: &Task<'_>| {
            Ok(TaskSpec {
                name: name(required("Name", &task.name)?),
                fields: others.clone(),
                lifecycle: task.hook.lifecycle(),
                discards_logs: task.logs.disabled,
                driver: Some(name(&task.driver)),
                image: task.config.image.as_ref().map(|it| redact(it).into()),
            })
        };
        let tasks = || group.tasks.iter().map(|task| &task.kept);
        Ok(GroupSpec {
            name: name(required("Name", &group.name)?),
            count: count(group.count),
            fields: others.clone(),
            // Leaders, main tasks and sidecars are stopped one after another.
            stop_timeout: tasks()
                .map(|task| task.stop_timeout)
                .fold(group.shutdown_delay, Duration::saturating_add),
            is_particular: is_job_particular
                || group.is_particular
                || tasks().any(|task| task.is_particular),
            never_reschedules: group
                .reschedule
                .as_ref()
                .is_some_and(|it| it.attempts == 0 && !it.unlimited),
            retries_for_ever: group.reschedule.as_ref().is_some_and(|it| it.unlimited)
                || tasks()
                    .any(|it| &*it.restart.as_ref().unwrap_or(&group.restart).mode == "delay"),
            checks: services::checks(
                group.services.iter().chain(tasks().flat_map(|task| &task.services)),
                &group.update,
            ),
            tasks: group.tasks.iter().map(task).collect::<Result<_, Malformed>>()?,
        })
    }
}

impl<'a> Wire<'a> for Job<'a> {
    fn reduce(&self) -> Result<Reduced, Malformed> {
        let Self { kept: job, others } = self;
        let key = job_key(required("Namespace", &job.namespace)?, required("ID", &job.id)?);
        let submitted_at = Time::from_unix_nanos(job.submit_time);
        let spec = |groups: &Vec<Group<'_>>| {
            let groups = groups.iter().map(|group| group.reduce(job.is_particular));
            // A parameterized job launches nothing until it is dispatched.
            let periodic = job.periodic.as_ref().filter(|it| it.enabled && !job.is_parameterized);
            let schedule = periodic.and_then(Periodic::schedule);
            Ok::<_, Malformed>(Arc::new(JobSpec {
                by_name: Default::default(),
                version: job.version,
                submitted_at,
                fields: others.clone(),
                groups: groups.collect::<Result<_, _>>()?,
                pool: names::pool(&job.pool),
                datacenters: job.datacenters.iter().map(|it| name(it)).collect(),
                meta: if key.is_child() { Default::default() } else { names::meta(&job.meta) },
                has_unreadable_schedule: periodic.is_some() && schedule.is_none(),
                schedule,
            }))
        };
        let report = JobReport {
            spec: job.groups.as_ref().map(spec).transpose()?,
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
            unplaced_since: submitted_at
                .filter(|_| &*job.kind == "sysbatch" && job.summary.0.has_no_allocation()),
        };
        Ok(Reduced {
            object: Object::Job(report),
            modify_index: job.modify_index,
            modified_at: submitted_at,
        })
    }
}
