//! Nomad's objects, with no more fields than the watchdog needs. Tests set the rest.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

/// Long enough ago for every default threshold to have passed.
pub fn long_ago() -> Timestamp {
    Timestamp::now() - SignedDuration::from_hours(3)
}

pub fn nanoseconds(time: Timestamp) -> i64 {
    time.as_nanosecond().try_into().unwrap()
}

pub fn new_id() -> String {
    format!("{:08x}-0000-0000-0000-{:012x}", fastrand::u32(..), fastrand::u64(..1 << 48))
}

/// A service with `count` copies of group `web`, which has the task `app`. Any shortage is
/// reported at once.
pub fn job(id: &str, count: usize) -> Value {
    json!({
        "ID": id, "Namespace": "default", "Type": "service", "Status": "running",
        "Meta": {"watchdog_job_down": "0s", "watchdog_job_degraded": "0s"},
        "SubmitTime": nanoseconds(long_ago()),
        "TaskGroups": [{"Name": "web", "Count": count, "Tasks": [{"Name": "app"}]}],
    })
}

pub fn allocation(job: &str, slot: usize) -> Value {
    json!({
        "ID": new_id(), "Namespace": "default", "JobID": job, "JobVersion": 0,
        "TaskGroup": "web", "Name": format!("{job}.web[{slot}]"),
        "DesiredStatus": "run", "ClientStatus": "running",
        "TaskStates": {"app": {"Restarts": 0}},
        "CreateTime": nanoseconds(long_ago()), "ModifyTime": nanoseconds(long_ago()),
    })
}

pub fn deployment(job: &str, status: &str) -> Value {
    json!({
        "ID": new_id(), "Namespace": "default", "JobID": job, "Status": status,
        "TaskGroups": {"web": {"DesiredTotal": 1, "PlacedAllocs": 1}},
        "CreateTime": nanoseconds(long_ago()), "ModifyTime": nanoseconds(long_ago()),
    })
}

pub fn node(name: &str) -> Value {
    json!({
        "ID": new_id(), "Name": name, "Status": "ready", "SchedulingEligibility": "eligible",
        "StatusUpdatedAt": long_ago().as_second(),
    })
}
