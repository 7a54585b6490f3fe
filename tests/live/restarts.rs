//! Tasks that restart within their allocation.

use serde_json::json;

use crate::support::{Cluster, Job, LATEST, Webhook};

#[test]
#[ignore = "needs Nomad"]
fn scaling_one_group_is_blamed_for_restarting_another_on_1_5() {
    scaling_one_group_is_blamed_for_restarting_another("1.5.6");
}

#[test]
#[ignore = "needs Nomad"]
fn scaling_one_group_is_blamed_for_restarting_another_on_1_4() {
    scaling_one_group_is_blamed_for_restarting_another("1.4.9");
}

fn scaling_one_group_is_blamed_for_restarting_another(version: &'static str) {
    let nomad = Cluster::start(version);
    let shop = Job::from_file("two-groups", "shop");
    nomad.deploy(&shop);
    let watchdog = nomad.watchdog().watch();

    nomad.scale(&shop, "worker", 2);

    let finding = watchdog.wait_for_finding("unexpected_restart/template/scale");
    assert_eq!(finding.subject(), "default/shop/web/app");
    assert!(finding.summary.contains("group worker was scaled from 1 to 2"), "{finding:#?}");
    let metrics = watchdog.wait_for_metric("task_restarts_total{task=app,cause=template}", 1.0);
    assert_eq!(metrics.sum("task_restarts_total"), Some(1.0));
    assert_eq!(watchdog.open_findings().len(), 1);
}

#[test]
#[ignore = "needs Nomad"]
fn a_crash_is_reported_until_things_are_quiet_and_an_operators_restart_only_counted() {
    let nomad = Cluster::start(LATEST);
    let billing = Job::service("billing");
    nomad.deploy(&billing);
    let webhook = Webhook::start();
    let watchdog = nomad
        .watchdog()
        .config("thresholds.event_quiet = '10s'")
        .config(&webhook.receiver_config())
        .watch();

    let allocations = nomad.api.list(&billing.path("/allocations"));
    let id = allocations[0]["ID"].as_str().unwrap();
    nomad.api.put(&format!("/v1/client/allocation/{id}/restart"), &json!({}));
    watchdog.wait_for_metric("task_restarts_total{cause=operator}", 1.0);
    assert!(watchdog.open_findings().is_empty());

    nomad.crash(&billing);
    let firing = webhook.wait_for("firing", "unexpected_restart/crash");
    assert_eq!(firing.subject(), "default/billing/web/app");
    assert!(firing.summary.contains("code 3"), "{firing:#?}");

    webhook.wait_for("resolved", "unexpected_restart/crash");
    assert_eq!(webhook.findings().len(), 2, "{:#?}", webhook.findings());
    assert_eq!(watchdog.metrics().sum("task_restarts_total"), Some(2.0));
}
