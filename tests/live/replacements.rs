//! Allocations that are replaced though their job did not change.

use serde_json::json;

use crate::support::{Cluster, Job, LATEST};

#[test]
#[ignore = "needs Nomad"]
fn a_drain_is_only_counted_and_a_lost_node_is_reported() {
    let mut nomad = Cluster::builder(LATEST).racks(&["a", "a"]).short_heartbeats().start();
    let [first, second] = [0, 1].map(|client| format!("/v1/node/{}", nomad.node_id(client)));
    let set_eligibility = |node: &str, eligibility: &str| {
        nomad.api.put(&format!("{node}/eligibility"), &json!({"Eligibility": eligibility}));
    };
    let pinned = Job::from_file("pinned", "pinned").with("rack", "a");
    set_eligibility(&second, "ineligible");
    nomad.deploy(&pinned);
    set_eligibility(&second, "eligible");
    let watchdog = nomad.watchdog().watch();

    nomad.cli(&["node", "drain", "-enable", "-yes", &nomad.node_id(0)]);
    nomad.wait_for_allocations(&pinned, 1, |allocation| {
        allocation["NodeName"] == "client-1" && allocation["ClientStatus"] == "running"
    });
    watchdog.wait_for_metric("allocation_replacements_total{cause=drain}", 1.0);
    assert!(watchdog.open_findings().is_empty(), "{:#?}", watchdog.open_findings());

    set_eligibility(&first, "eligible");
    nomad.clients[1].kill();
    let finding = watchdog.wait_for_finding("unexpected_replacement/node_lost");
    assert_eq!(finding.subject(), "default/pinned/web");
    assert!(finding.summary.contains("client-1"), "{finding:#?}");
    let metrics = watchdog.wait_for_metric("allocation_replacements_total{cause=node_lost}", 1.0);
    assert_eq!(metrics.sum("allocation_replacements_total"), Some(2.0));
}

#[test]
#[ignore = "needs Nomad"]
fn an_eviction_and_a_replacement_set_off_by_scaling_are_reported() {
    let nomad = Cluster::builder(LATEST).racks(&["a", "b"]).start();
    nomad.cli(&["operator", "scheduler", "set-config", "-preempt-service-scheduler=true"]);
    let big = |id| Job::scripted(id).with("rack", "b").with("memory", 600_000);
    let shop = Job::scripted("shop").with("rack", "a");
    nomad.launch(&big("low").with("priority", 10), 1);
    nomad.launch(&shop, 1);
    let watchdog = nomad.watchdog().config("thresholds.event_quiet = '10s'").watch();

    nomad.submit(&big("high"));
    watchdog.wait_to_say("unexpected_replacement/preempted", "job high");
    let [evicted] = watchdog.wait_for_exactly(["unexpected_replacement/preempted low"]);
    evicted.expect_to_say("evicted from client-1 to make room for job high");
    nomad.follow(&evicted, &[]);
    nomad.wait_until_running(&big("high"), 1);
    nomad.purge(&big("low"));

    // Nomad checks constraints again only when the job changes, and a scale is a change.
    for (client, rack) in [(0, "c"), (1, "a")] {
        nomad.move_to_rack(client, rack);
    }
    nomad.scale(&shop, "web", 2);
    let replaced = watchdog.wait_for_finding("unexpected_replacement/no_spec_change/scale");
    replaced.expect_to_say("shop.web: an allocation on client-0 was replaced");
    nomad.follow(&replaced, &[]);

    watchdog.wait_for_exactly([]);
    watchdog.expect_never_reported(&["high"]);
}
