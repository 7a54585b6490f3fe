//! The harness itself must leave nothing on a developer's machine.

use std::path::Path;

use crate::support::{Cluster, Docker, Job, LATEST, mounts_under, wait_for};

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

#[test]
#[ignore = "needs Nomad and Docker"]
fn dropping_a_docker_engine_removes_even_the_containers_of_a_killed_agent() {
    let docker = Docker::start();
    let mut nomad = Cluster::builder(LATEST).docker(&docker).start();
    nomad.launch(&Job::container("shop"), 1);
    let directory = docker.path("");
    let mut helpers = docker.descendants();
    let id = docker.cli(&["inspect", "--format={{.State.Pid}}", &docker.containers()[0]]);
    let container = Path::new("/proc").join(id.trim());
    nomad.clients[0].kill();
    drop(nomad);
    assert!(container.exists() && !helpers.survivors().is_empty());
    assert!(!mounts_under(&directory).is_empty());

    drop(docker);

    wait_for("the container to end", || container.exists(), |exists| !exists);
    wait_for("the engine's helpers to end", || helpers.survivors(), Vec::is_empty);
    assert!(mounts_under(&directory).is_empty());
    assert!(!directory.exists());
}
