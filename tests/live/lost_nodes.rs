//! Nodes that stop answering.

use serde_json::json;

use crate::support::{Cluster, Job, LATEST, Webhook, wait_for};

/// Purging a node emits no event.
const RELIST_OFTEN: &str = "[nomad]\nrelist_interval = '5s'";

#[test]
#[ignore = "needs Nomad"]
fn a_lost_node_is_one_incident_with_all_it_took_down_and_a_scale_in_is_none() {
    let mut nomad = Cluster::builder(LATEST).racks(&["a", "b"]).short_heartbeats().start();
    let jobs = ["cart", "shop"].map(|id| Job::scripted(id).with("rack", "a"));
    for job in &jobs {
        nomad.launch(job, 1);
    }
    nomad.launch(&Job::scripted("logs").with("type", "system").with("rack", "b"), 1);
    let webhook = Webhook::start();
    let command = nomad
        .watchdog()
        .config("[thresholds]\nnode_down = '1s'\njob_down = '2s'\nflap_quiet = '1s'");
    let receiver = format!("{}\nmin_severity = 'info'", webhook.receiver_config());
    let watchdog = command.clone().config(&receiver).watch();

    nomad.scale_in(1);
    nomad.wait_until_drained(1);
    nomad.clients[1].kill();
    nomad.wait_for_node_status(1, "down");
    nomad.clients[0].kill();

    let [node, consequences @ ..] = watchdog.wait_for_exactly([
        "node_stuck/down client-0",
        "job_degraded/none_running cart",
        "job_degraded/none_running shop",
        "unexpected_replacement/node_lost cart",
        "unexpected_replacement/node_lost shop",
    ]);
    node.expect_to_say("took 2 allocations with it (cart, shop)");
    for finding in consequences {
        assert_eq!(finding.folded_into.as_ref(), Some(&node.id), "{finding:#?}");
    }
    let [cold, consequences @ ..] = command.check_finds_exactly([
        "node_stuck/down client-0",
        "job_degraded/none_running cart",
        "job_degraded/none_running shop",
    ]);
    assert_eq!(cold.id, node.id);
    cold.expect_to_say("took 2 allocations with it (cart, shop)");
    for finding in consequences {
        assert_eq!(finding.folded_into.as_ref(), Some(&node.id), "{finding:#?}");
    }
    wait_for(
        "the incident to be critical, as its jobs are",
        || webhook.findings(),
        |sent| sent.iter().any(|finding| finding.severity == "critical"),
    );

    // The jobs come back first, or their shortage would rightly outlive the node's finding.
    nomad.clients[1].start();
    nomad.wait_for_node_status(1, "ready");
    nomad.move_to_rack(1, "a");
    nomad.put_back(1);
    for job in &jobs {
        nomad.wait_until_running(job, 1);
    }
    nomad.clients[0].start();
    webhook.wait_for("resolved", "node_stuck/down");
    let sent = webhook.items();
    assert!(sent.iter().all(|item| item.finding.id == node.id), "{sent:#?}");
    assert!(sent.iter().all(|item| item.incident == sent[0].incident), "{sent:#?}");
    watchdog.expect_never_reported(&["client-1", "logs"]);
}

#[test]
#[ignore = "needs Nomad"]
fn a_node_that_dies_before_its_drain_ends_is_reported_with_what_it_lost() {
    let mut nomad = Cluster::builder(LATEST).short_heartbeats().start();
    let shop = Job::scripted("shop").with("count", 2);
    nomad.launch(&shop, 2);
    let command =
        nomad.watchdog().config("rules = { job_degraded = 'off', unexpected_replacement = 'off' }");
    let watchdog = command.clone().config(RELIST_OFTEN).watch();

    nomad.scale_in(0);
    nomad.wait_until_running(&shop, 1);
    nomad.clients[0].kill();

    let lost = ["node_stuck/lost_mid_drain client-0"];
    for [finding] in [watchdog.wait_for_exactly(lost), command.check_finds_exactly(lost)] {
        finding.expect_to_say("a drain by the Nomad Autoscaler");
        finding.expect_to_say("took 1 allocation with it (shop)");
        nomad.follow(&finding, &[]);
    }

    nomad.api.put(&nomad.node_path(0, "/purge"), &json!({}));
    watchdog.wait_for_exactly([]);
}

#[test]
#[ignore = "needs Nomad"]
fn a_node_that_drops_out_again_is_flapping_even_while_it_is_up() {
    let mut nomad = Cluster::builder(LATEST).short_heartbeats().start();
    let command = nomad.watchdog().config("[thresholds]\nnode_down = '1s'\nnode_flap_count = 2");
    let watchdog = command.clone().config(RELIST_OFTEN).watch();

    nomad.clients[0].freeze();
    watchdog.wait_for_exactly(["node_stuck/down client-0"]);
    nomad.clients[0].thaw();
    watchdog.wait_for_exactly([]);
    command.check_finds_exactly([]);

    // Nomad can have a node that has returned down again until its next heartbeat.
    nomad.wait_for_node_status(0, "ready");
    nomad.clients[0].freeze();
    nomad.wait_for_node_status(0, "down");
    nomad.clients[0].thaw();
    nomad.wait_for_node_status(0, "ready");
    let flapping = ["node_stuck/flapping client-0"];
    for [finding] in [watchdog.wait_for_exactly(flapping), command.check_finds_exactly(flapping)] {
        finding.expect_to_say("dropped out 2 times");
        // There is no other node to drain it to.
        nomad.follow(&finding, &[]);
    }
    command.config("node_flap_window = '5s'").check_finds_exactly([]);

    nomad.clients[0].kill();
    nomad.api.put(&nomad.node_path(0, "/purge"), &json!({}));
    watchdog.wait_for_exactly([]);
}
