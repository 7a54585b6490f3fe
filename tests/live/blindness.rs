//! The alert that says the watchdog cannot see, and the heartbeat that stops then.

use crate::support::{Endpoint, Relay, Reply, StandIn, WatchdogCommand, Webhook, wait_for};

const SOON: &str = "[thresholds]\nblind = '2s'";

#[test]
fn blindness_is_reported_and_nothing_resolves_until_it_ends() {
    let (nomad, webhook) = (StandIn::healthy(), Webhook::start());
    let relay = Relay::over_tcp(nomad.url().trim_start_matches("http://").parse().unwrap());
    let command = WatchdogCommand::new(relay.url()).config(&webhook.receiver_config());
    let watchdog = command.watch();
    // Only now, so that a slow start is not reported too.
    watchdog.reload(&command.config(SOON), "success");
    nomad.add_broken_job("shop");
    webhook.wait_to_hear("opened shop");

    relay.cut();
    watchdog.wait_for_metric("feed_up", 0.0);
    nomad.mend_job("shop");
    assert_eq!(webhook.wait_for("firing", "watchdog_blind/unreachable").severity, "critical");
    assert_eq!(webhook.story(), ["opened shop", "opened watchdog_blind"]);

    relay.mend();
    webhook.wait_to_hear("resolved watchdog_blind");
    assert_eq!(webhook.wait_to_hear("resolved shop").len(), 4, "{:#?}", webhook.story());
}

#[test]
fn a_watchdog_that_has_never_seen_says_why() {
    for (status, body, kind) in [
        (403, "Permission denied", "watchdog_blind/forbidden"),
        (500, "No cluster leader", "watchdog_blind/no_leader"),
    ] {
        let (nomad, webhook) = (StandIn::healthy(), Webhook::start());
        nomad.fail_with(status, body);
        let _watchdog = nomad.watchdog().config(SOON).config(&webhook.receiver_config()).start();
        webhook.wait_for("firing", kind);
    }
}

fn heartbeat_config(switch: &Endpoint) -> String {
    format!("[heartbeat]\nurl = '{}/ping'\ninterval = '200ms'", switch.url())
}

#[test]
fn the_heartbeat_is_pinged_only_while_the_watchdog_can_see() {
    let (nomad, switch) = (StandIn::healthy(), Endpoint::accepting());
    nomad.fail_with(500, "No cluster leader");
    let watchdog = nomad.watchdog().config(SOON).config(&heartbeat_config(&switch)).start();
    // This takes ten intervals.
    let wait_for_the_alert = || watchdog.wait_for_metric("findings{rule=watchdog_blind}", 1.0);
    wait_for_the_alert();
    assert!(switch.calls().is_empty());

    nomad.recover();
    assert_eq!(switch.wait_for_calls(3)[0].uri, "/ping");
    wait_for("the alert to resolve", || watchdog.open_findings(), Vec::is_empty);

    nomad.fail_with(500, "No cluster leader");
    watchdog.wait_for_metric("feed_up", 0.0);
    let before = switch.calls().len();
    wait_for_the_alert();
    // One may have been on its way.
    assert!(switch.calls().len() <= before + 1, "{before}, then {}", switch.calls().len());
}

#[test]
fn the_heartbeat_stops_while_no_receiver_can_be_reached() {
    let (nomad, switch) = (StandIn::healthy(), Endpoint::accepting());
    let (first, second) = (Webhook::start(), Webhook::start());
    let command = nomad.watchdog().config("thresholds.impaired = '1s'");
    let command = command.config(&first.receiver_named("a")).config(&second.receiver_named("b"));
    let watchdog = command.config(&heartbeat_config(&switch)).watch();
    let wait_for_pings = || switch.wait_for_calls(switch.calls().len() + 3);
    first.fail_until_mended(Reply::new(503, ""));
    nomad.add_broken_job("shop");
    second.wait_to_hear("opened watchdog_impaired");
    wait_for_pings();

    second.fail_until_mended(Reply::new(503, ""));
    nomad.add_broken_job("cart");
    watchdog.wait_for_metric("findings{rule=watchdog_impaired}", 2.0);
    let before = switch.calls().len();
    // Two more attempts take at least five intervals.
    second.wait_for_calls(second.calls().len() + 2);
    assert!(switch.calls().len() <= before + 1, "{before}, then {}", switch.calls().len());
    watchdog.wait_to_log("the heartbeat is held back");
    second.mend();
    wait_for_pings();
    watchdog.wait_to_log("the heartbeat is no longer held back");
}

#[test]
fn a_ping_that_fails_is_counted_and_the_pings_go_on() {
    let (nomad, switch) = (StandIn::healthy(), Endpoint::accepting());
    switch.fail_once(Reply::new(500, ""));
    let watchdog = nomad.watchdog().config(&heartbeat_config(&switch)).watch();

    switch.wait_for_calls(3);
    let metrics = watchdog.wait_for_metric("heartbeats_total{outcome=failure}", 1.0);
    assert!(metrics.sum("heartbeats_total{outcome=success}") > Some(0.0));
}
