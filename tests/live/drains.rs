//! Drains that do not end, and nodes left out of service after one.

use jiff::Timestamp;

use crate::support::{Cluster, Job, LATEST};

#[test]
#[ignore = "needs Nomad"]
fn a_drain_with_nowhere_to_go_is_stalled_and_one_that_waits_for_batch_work_is_not() {
    let nomad = Cluster::builder(LATEST).racks(&["a", "b"]).start();
    let shop = Job::scripted("shop").with("rack", "a").with("count", 2);
    nomad.launch(&shop, 2);
    nomad.launch(&Job::scripted("report").with("type", "batch").with("rack", "b"), 1);
    let command =
        nomad.watchdog().config("[thresholds]\ndrain_quiet = '4s'\nnode_ineligible = '1s'");
    let watchdog = command.watch();

    nomad.scale_in(1);
    nomad.scale_in(0);
    nomad.wait_until_running(&shop, 1);

    let stalled = ["node_stuck/drain_stalled client-0"];
    let ([live], [cold]) =
        (watchdog.wait_for_exactly(stalled), command.check_finds_exactly(stalled));
    assert_eq!(cold.id, live.id);
    cold.expect_to_say("held by shop.web");
    cold.expect_to_say("no node in its datacenters and pool is ready and eligible");
    assert!(cold.evidence.iter().any(|line| line.contains("Nomad Autoscaler")), "{cold:#?}");

    watchdog.expect_mended(&nomad, &shop, 2, || nomad.follow(&live, &["node drain"]));
    watchdog.wait_for_exactly([]);
    watchdog.expect_never_reported(&["client-1", "report", "shop"]);
}

#[test]
#[ignore = "needs Nomad"]
fn a_node_left_drained_is_reported_with_who_drained_it_and_when_even_after_its_agent_restarts() {
    let mut nomad = Cluster::builder(LATEST).racks(&["a", "spare"]).start();
    let command = nomad.watchdog().config(
        "thresholds.node_ineligible = '4s'
         [[overrides]]
         node_meta = { rack = 'spare' }
         rules = { 'node_stuck/left_ineligible' = 'off' }",
    );
    let watchdog = command.watch();

    nomad.scale_in(1);
    nomad.scale_in(0);
    let node = nomad.wait_until_drained(0);
    let drained_at: Timestamp = node["LastDrain"]["StartedAt"].as_str().unwrap().parse().unwrap();

    let left = ["node_stuck/left_ineligible client-0"];
    let [live] = watchdog.wait_for_exactly(left);
    live.expect_to_say("the Nomad Autoscaler drained it");
    // Nomad cuts the start of a drain to whole seconds.
    assert!(live.started_at.duration_since(drained_at).abs().as_secs() <= 1, "{live:#?}");

    nomad.clients[0].restart();
    nomad.wait_for_node(0, "registered again", |now| {
        now["StatusUpdatedAt"] != node["StatusUpdatedAt"] && now["Status"] == "ready"
    });
    for [later] in [watchdog.wait_for_exactly(left), command.check_finds_exactly(left)] {
        assert_eq!((&later.id, later.started_at), (&live.id, live.started_at));
        later.expect_to_say("the Nomad Autoscaler drained it");
    }

    nomad.follow(&live, &["node eligibility"]);
    watchdog.wait_for_exactly([]);
    watchdog.expect_never_reported(&["client-1"]);
}
