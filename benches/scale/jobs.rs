//! Thousands of jobs on a real Nomad, of which one machine can run only a few.

use serde_json::{Value, json};

use crate::support::{Cluster, Job, wait_for};

pub const JOBS: usize = 3_000;
const RUNNING: usize = 10;

/// It has a health check, and no client has its driver.
pub fn service(id: &str, count: usize) -> Value {
    let check = json!({"Name": "ready", "Type": "tcp", "Interval": 10_000_000_000_u64, "Timeout": 2_000_000_000});
    let group = json!({
        "Name": "web", "Count": count,
        "Networks": [{"DynamicPorts": [{"Label": "http"}]}],
        "Services": [{"Name": id, "Provider": "nomad", "PortLabel": "http", "Checks": [check]}],
        "Tasks": [{"Name": "app", "Driver": "absent", "Config": {"command": "true"}}],
    });
    json!({"ID": id, "Type": "service", "TaskGroups": [group]})
}

pub fn register(nomad: &Cluster, job: Value) {
    nomad.api.put("/v1/jobs", &json!({"Job": job}));
}

/// A few run and pass their checks, `unplaced` of them find no node, and the rest are scaled to zero.
pub fn populate(nomad: &Cluster, unplaced: usize) {
    let running = Vec::from_iter((0..RUNNING).map(|it| Job::checked(&format!("running-{it}"))));
    running.iter().for_each(|job| nomad.submit(job));
    for number in 0..JOBS - RUNNING {
        register(nomad, service(&format!("service-{number}"), usize::from(number < unplaced)));
    }
    running.iter().for_each(|job| nomad.wait_until_deployed(job));
    let waiting = || nomad.api.list("/v1/evaluations?status=pending&per_page=1");
    wait_for("the scheduler to catch up", waiting, Vec::is_empty);
}
