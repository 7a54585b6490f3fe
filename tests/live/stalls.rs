//! The ways in which a deployment stands still.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Cluster, Job, LATEST};

#[test]
#[ignore = "needs Nomad"]
fn each_way_of_standing_still_has_its_own_reason_and_a_running_deadline_is_left_to_nomad() {
    let nomad = Cluster::start(LATEST);
    let gate = nomad.path("gate");
    let jobs = ["timed", "untimed", "huge", "manual", "paused", "resumed"]
        .map(|id| Job::from_file("gated", id).with("id", id).with("gate_file", gate.display()));
    jobs.iter().for_each(|job| nomad.submit(job));
    jobs.iter().for_each(|job| nomad.wait_until_deployed(job));
    let [timed, untimed, huge, manual, paused, resumed] = jobs.map(|job| job.with("release", 2));
    let command =
        nomad.watchdog().config("[thresholds]\ndeployment_quiet = '4s'\ndeployment_waiting = '4s'");
    let watchdog = command.watch();

    fs::write(&gate, "").unwrap();
    nomad.submit(&timed.with("health_check", "manual"));
    nomad.submit(&untimed.with("health_check", "manual").with("progress_deadline", "0s"));
    nomad.submit(&huge.with("canary", 1).with("memory", 2_000_000));
    nomad.submit(&manual.with("canary", 1).with("auto_promote", false));
    for job in [&paused, &resumed] {
        nomad.submit(&job.with("canary", 1));
        wait_for_count(&nomad, job, "PlacedAllocs");
        act(&nomad, job, "pause", json!({"Pause": true}));
    }
    // Nomad promotes only at the moment that a canary turns healthy.
    fs::remove_file(&gate).unwrap();
    wait_for_count(&nomad, &resumed, "HealthyAllocs");
    act(&nomad, &resumed, "pause", json!({"Pause": false}));

    let stalls = [
        "deployment_stalled/no_progress untimed",
        "deployment_stalled/unplaced huge",
        "deployment_stalled/awaiting_promotion manual",
        "deployment_stalled/paused paused",
        "deployment_stalled/promotion_missed resumed",
    ];
    watchdog.wait_for_exactly(stalls);
    command.check_finds_exactly(stalls);

    for job in [&untimed, &huge, &paused] {
        act(&nomad, job, "fail", json!({}));
    }
    for job in [&manual, &resumed] {
        act(&nomad, job, "promote", json!({"All": true}));
    }
    watchdog.wait_for_exactly([]);
    watchdog.expect_never_reported(&["timed"]);
}

#[test]
#[ignore = "needs Nomad"]
fn marking_a_wedged_canary_healthy_only_leaves_the_deployment_overdue() {
    let nomad = Cluster::start(LATEST);
    let command = nomad.watchdog().config("thresholds.deployment_grace = '2s'");
    let watchdog = command.watch();
    let shop = Job::from_file("gated", "shop");
    let canaries = nomad.wedge_canary()["TaskGroups"]["web"]["PlacedCanaries"].clone();
    watchdog.wait_for_exactly(["deployment_stalled/canary_wedged shop"]);

    act(&nomad, &shop, "allocation-health", json!({"HealthyAllocationIDs": canaries}));
    let overdue = ["deployment_stalled/overdue shop"];
    watchdog.wait_for_exactly(overdue);
    command.check_finds_exactly(overdue);

    act(&nomad, &shop, "fail", json!({}));
    watchdog.wait_for_exactly([]);
}

fn wait_for_count(nomad: &Cluster, job: &Job, counter: &str) {
    nomad.wait_for_deployment(job, &format!("have 1 in {counter}"), |deployment| {
        deployment["TaskGroups"]["web"][counter] == 1
    });
}

fn act(nomad: &Cluster, job: &Job, action: &str, mut body: Value) {
    let deployment = nomad.api.get(&job.path("/deployment"));
    let id = deployment["ID"].as_str().unwrap();
    body["DeploymentID"] = id.into();
    nomad.api.put(&format!("/v1/deployment/{action}/{id}"), &body);
}
