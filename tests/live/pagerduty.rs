//! PagerDuty's events, against a fake that enforces its limits and their order.

use crate::support::{PagerDuty, Reply, StandIn, objects};

#[test]
fn an_incident_is_triggered_and_resolved_under_one_key_and_a_warning_pages_nobody() {
    let (nomad, pagerduty) = (StandIn::healthy(), PagerDuty::start());
    let watchdog = nomad.watchdog().config(&pagerduty.receiver_config()).watch();
    nomad.put([("Job", objects::job("minor", 2)), ("Allocation", objects::allocation("minor", 0))]);
    watchdog.wait_for_finding("job_degraded/below_count");
    nomad.add_broken_job("shop");

    let service = pagerduty.wait_for("a trigger", |it| !it.events.is_empty());
    let payload = &service.events[0]["payload"];
    assert_eq!([&payload["severity"], &payload["component"]], ["critical", "shop"]);
    assert!(payload["summary"].to_string().contains("shop.web: none of 2"), "{payload:#}");

    nomad.mend_job("shop");
    let service = pagerduty.wait_for("nothing open", |it| it.open_keys.is_empty());
    assert_eq!(service.actions(), ["trigger", "resolve"]);
}

#[test]
fn a_resolve_waits_for_a_trigger_that_is_being_retried() {
    let (nomad, pagerduty) = (StandIn::healthy(), PagerDuty::start());
    pagerduty.fail_until_mended(Reply::new(500, ""));
    let watchdog = nomad.watchdog().config(&pagerduty.receiver_config()).watch();
    nomad.add_broken_job("shop");
    pagerduty.wait_for_calls(1);
    nomad.mend_job("shop");
    watchdog.wait_for_metric("allocations{state=running}", 2.0);

    pagerduty.mend();
    let service = pagerduty.wait_for("two events", |it| it.events.len() >= 2);
    assert_eq!(service.actions(), ["trigger", "resolve"]);
}

#[test]
fn deployments_become_change_events_only_for_a_receiver_that_asks() {
    let (nomad, asking, other) = (StandIn::healthy(), PagerDuty::start(), PagerDuty::start());
    nomad.put([("Deployment", objects::deployment("history", "successful"))]);
    let _watchdog = nomad
        .watchdog()
        .config(&other.receiver_config().replace("name = 'pagerduty'", "name = 'other'"))
        .config(&asking.receiver_config())
        .config("change_events = true")
        .watch();

    let mut deployment = objects::deployment("shop", "running");
    let now = objects::nanoseconds(jiff::Timestamp::now());
    (deployment["CreateTime"], deployment["ModifyTime"]) = (now.into(), now.into());
    nomad.put([("Job", objects::job("shop", 1)), ("Allocation", objects::allocation("shop", 0))]);
    nomad.put([("Deployment", deployment.clone())]);
    deployment["Status"] = "successful".into();
    nomad.put([("Deployment", deployment)]);

    let service = asking.wait_for("two changes", |it| it.changes.len() >= 2);
    let summaries: Vec<_> = service.changes.iter().map(|it| &it["payload"]["summary"]).collect();
    let expected = ["began", "succeeded"]
        .map(|what| format!("[nomad] shop: the deployment of version 0 {what}"));
    assert_eq!(summaries, [&expected[0], &expected[1]]);
    assert!(service.events.is_empty() && other.calls().is_empty());
}
