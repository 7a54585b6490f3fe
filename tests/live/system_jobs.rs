//! System jobs that are missing from a node, or from all.

use std::fs;

use serde_json::json;

use crate::support::{Cluster, Job, LATEST};

const THRESHOLDS: &str =
    "[thresholds]\njob_degraded = '6s'\njob_down = '4s'\ndeployment_quiet = '4s'";

fn system(id: &str) -> Job {
    Job::scripted(id).with("type", "system")
}

#[test]
#[ignore = "needs Nomad"]
fn a_system_job_is_missed_on_a_like_node_on_1_5() {
    is_missed_on_a_like_node("1.5.6");
}

#[test]
#[ignore = "needs Nomad"]
fn a_system_job_is_missed_on_a_like_node_on_1_7() {
    is_missed_on_a_like_node("1.7.7");
}

#[test]
#[ignore = "needs Nomad"]
fn a_system_job_is_missed_on_a_like_node_on_1_11() {
    is_missed_on_a_like_node(LATEST);
}

fn is_missed_on_a_like_node(version: &'static str) {
    let nomad = Cluster::builder(version).racks(&["a", "a", "b"]).start();
    let logs = system("logs").with("rack", "a");
    nomad.launch(&logs, 2);
    let command = nomad.watchdog().config(THRESHOLDS);
    let watchdog = command.watch();
    let allocations = nomad.api.list(&logs.path("/allocations"));
    let second = allocations.iter().find(|it| it["NodeName"] == "client-1").unwrap();
    nomad.api.put(&format!("/v1/allocation/{}/stop", second["ID"].as_str().unwrap()), &json!({}));

    let missing = ["job_degraded/system_missing logs"];
    // To a cold start, the gap is no older than the node's last registration.
    let found = [watchdog.wait_for_exactly(missing), command.wait_for_check_to_find(missing)];
    for [finding] in &found {
        finding.expect_to_say("missing from 1 node (client-1)");
    }
    watchdog.expect_mended(&nomad, &logs, 2, || nomad.follow(&found[0][0], &["job eval"]));
}

/// hashicorp/nomad#12023.
#[test]
#[ignore = "needs Nomad"]
fn placing_a_system_job_again_where_it_failed_opens_no_new_incident() {
    let nomad = Cluster::builder("1.9.7").extra_client(&[]).start();
    let own_poison = nomad.path("${node.unique.name}.poison");
    let script =
        format!("for _ in $(seq 1800); do [ -e {own_poison:?} ] && exit 1; sleep 0.5; done");
    let logs = system("logs").with("script", script);
    nomad.launch(&logs, 2);
    let watchdog = nomad.watchdog().config(THRESHOLDS).watch();

    let poison = nomad.path("client-1.poison");
    fs::write(&poison, "").unwrap();
    let [missing] = watchdog.wait_for_exactly(["job_degraded/system_missing logs"]);
    fs::remove_file(&poison).unwrap();
    watchdog.expect_mended(&nomad, &logs, 2, || nomad.follow(&missing, &["job eval"]));
    watchdog.wait_for_metric("allocation_replacements_total{cause=failed}", 1.0);
}

#[test]
#[ignore = "needs Nomad"]
fn a_system_job_that_runs_nowhere_is_down_on_1_7() {
    runs_nowhere("1.7.7");
}

#[test]
#[ignore = "needs Nomad"]
fn a_system_job_that_runs_nowhere_is_down_on_1_11() {
    runs_nowhere(LATEST);
}

fn runs_nowhere(version: &'static str) {
    let nomad = Cluster::builder(version).racks(&["a"]).start();
    let command = nomad.watchdog().config(THRESHOLDS).config("[rules]\ndeployment_stalled = 'off'");
    let watchdog = command.watch();
    let agent = Job::from_file("system", "agent");
    nomad.submit(&agent);
    nomad.wait_until_serving(&agent, 1);
    nomad.submit(&agent.with("release", 2).with("datacenter", "nowhere"));
    let (picky, remote) = (system("picky").with("rack", "z"), system("remote"));
    nomad.submit(&picky);
    nomad.submit(&remote.with("datacenter", "east"));

    let down = ["agent", "picky", "remote"].map(|job| format!("job_degraded/none_running {job}"));
    let down = down.each_ref().map(String::as_str);
    let found = [watchdog.wait_for_exactly(down), command.check_finds_exactly(down)];
    for [agent, picky, remote] in &found {
        agent.expect_to_say("constraint ${node.datacenter} = nowhere rules out 1 node");
        picky.expect_to_say("constraint ${meta.rack} = z rules out 1 node");
        remote.expect_to_say("no node in pool default and datacenters east is ready and eligible");
    }
    let [first, second, third] = &found[0];
    nomad.follow(third, &[]);
    watchdog.expect_mended(&nomad, &agent, 1, || nomad.follow(first, &["job revert"]));
    watchdog.expect_mended(&nomad, &picky, 1, || {
        nomad.follow(second, &[]);
        nomad.move_to_rack(0, "z");
    });
}
