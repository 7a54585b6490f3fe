//! Allocations that are replaced though their job did not change.

use serde_json::json;

use crate::support::{Cluster, Job, LATEST};

#[test]
#[ignore = "needs Nomad"]
fn a_drain_is_only_counted_and_a_lost_node_is_reported() {
    let mut nomad = Cluster::builder(LATEST)
        .without_clients()
        .extra_client(&[("rack", "a")])
        .extra_client(&[("rack", "a")])
        .server_setting("min_heartbeat_ttl = \"2s\"\nheartbeat_grace = \"8s\"")
        .start();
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
