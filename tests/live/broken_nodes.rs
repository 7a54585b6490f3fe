//! A node that is ready, and on which work cannot run.

use std::{fs, os::unix::fs::symlink};

use serde_json::json;

use crate::support::{Cluster, Finding, Job, Recorder, Webhook, wait_for};

/// As in hashicorp/nomad#6599.
#[test]
#[ignore = "needs Nomad"]
fn a_node_on_which_every_start_fails_leads_one_incident() {
    let (nomad, webhook) = (Cluster::builder("1.9.7").extra_client(&[]).start(), Webhook::start());
    let directory = nomad.path("bin");
    fs::create_dir_all(directory.join("client-0")).unwrap();
    symlink("/bin/sh", directory.join("client-0/sh")).unwrap();
    // The node is blamed only once its jobs have started elsewhere.
    let command = nomad.watchdog().config(&webhook.receiver_config()).config("group_wait = '30s'");
    let (watchdog, recorder) = (command.watch(), Recorder::start(&command, "capture.ndjson"));

    let jobs = ["a", "b", "c", "d", "e", "f"].map(|id| {
        Job::from_file("installed", id).with("id", id).with("directory", directory.display())
    });
    // So that all six start together, however slowly they are submitted.
    let set_eligibility = |client, eligibility| {
        let path = nomad.node_path(client, "/eligibility");
        nomad.api.put(&path, &json!({"Eligibility": eligibility}));
    };
    [0, 1].into_iter().for_each(|client| set_eligibility(client, "ineligible"));
    jobs.iter().for_each(|job| nomad.submit(job));
    [1, 0].into_iter().for_each(|client| set_eligibility(client, "eligible"));

    let node = watchdog.wait_to_say("node_stuck/failing_starts", "6 jobs");
    node.expect_to_say("node client-1");
    node.expect_to_say(&format!("{}/client-1/sh", directory.display()));
    jobs.iter().for_each(|job| nomad.wait_until_deployed(job));
    watchdog.wait_for_metric("allocations{state=running}", 6.0);
    let is_led = |all: &Vec<Finding>| {
        all.iter().all(|it| it.id == node.id || it.folded_into.as_ref() == Some(&node.id))
    };
    let findings = wait_for("the node to lead one incident", || watchdog.open_findings(), is_led);
    // A task that never started has no logs, and Nomad answers 404.
    let mut steps = findings.iter().flat_map(|it| &it.next_steps);
    assert!(!steps.any(|step| step.contains("alloc logs")), "{findings:#?}");
    webhook.wait_for("firing", "node_stuck/failing_starts");
    assert_eq!(webhook.openings(), ["opened node_stuck"], "{:?}", webhook.story());
    recorder.wait_to_replay(&command, "node_stuck/failing_starts");

    nomad.follow(&node, &["node eligibility"]);
    nomad.wait_for_node(1, "ineligible", |node| node["SchedulingEligibility"] == "ineligible");
}
