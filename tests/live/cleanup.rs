//! The harness itself must leave nothing on a developer's machine.

use crate::support::{Cluster, Job, LATEST, mounts_under, wait_for};

#[test]
#[ignore = "needs Nomad"]
fn dropping_a_cluster_removes_even_the_tasks_of_a_killed_agent() {
    let mut nomad = Cluster::start(LATEST);
    nomad.deploy(&Job::service("shop"));
    let directory = nomad.path("");
    let mut tasks = nomad.clients[0].descendants();
    nomad.clients[0].kill();
    nomad.servers[0].kill();
    assert!(!tasks.survivors().is_empty());

    drop(nomad);

    wait_for("the tasks to end", || tasks.survivors(), Vec::is_empty);
    assert!(mounts_under(&directory).is_empty());
    assert!(!directory.exists());
}
