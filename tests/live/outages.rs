//! Times when the watchdog cannot see.

use crate::support::{Cluster, Job, LATEST, Relay, WatchdogCommand, Webhook, wait_for};

#[test]
#[ignore = "needs Nomad"]
fn nomad_being_down_at_start_or_later_is_waited_out_with_one_warning_each() {
    let mut nomad = Cluster::start(LATEST);
    let shop = Job::service("shop");
    nomad.deploy(&shop);
    nomad.servers[0].stop();

    let watchdog = nomad.watchdog().start();
    watchdog.wait_for_blindness("");
    nomad.watchdog().check().expect_code(2);
    assert_eq!(watchdog.status_of("/healthz"), 200);
    assert_eq!(watchdog.status_of("/readyz"), 503);
    nomad.servers[0].start();
    watchdog.wait_until_ready();
    // A slow election is another cause, with a warning of its own.
    let expect_outages = |count| {
        let all = watchdog.blindness_warnings();
        let elections = all.iter().filter(|it| it.contains("no leader")).count();
        assert!(all.len() - elections == count && elections <= count, "{all:#?}");
    };
    expect_outages(1);

    nomad.crash(&shop);
    watchdog.wait_for_metric("task_restarts_total{cause=crash}", 1.0);

    // A restarted server publishes its Raft log again, the first crash included.
    nomad.servers[0].kill();
    watchdog.wait_for_metric("feed_up", 0.0);
    nomad.crash(&shop);
    nomad.servers[0].start();
    nomad.wait_for_leader();
    nomad.deploy(&Job::service("last"));
    nomad.wait_for_allocations(&shop, 1, |allocation| {
        allocation["TaskStates"]["app"]["Restarts"] == 2
    });
    nomad.scale(&Job::service("last"), "web", 2);

    let metrics = watchdog.wait_for_metric("allocations{job_id=last,state=running}", 2.0);
    assert_eq!(metrics.sum("task_restarts_total"), Some(2.0));
    expect_outages(2);
}

#[test]
#[ignore = "needs Nomad"]
fn a_restart_in_a_gap_longer_than_the_event_buffer_is_counted_once() {
    let nomad = Cluster::builder(LATEST).server_setting("event_buffer_size = 10").start();
    let shop = Job::service("shop");
    nomad.deploy(&shop);
    let relay = Relay::over_tcp(nomad.servers[0].http_address());
    let watchdog = WatchdogCommand::new(relay.url()).watch();
    let earlier = watchdog.blindness_warnings().len();

    relay.cut();
    let attempts = relay.connections();
    nomad.crash(&shop);
    nomad.wait_for_allocations(&shop, 1, |allocation| {
        let task = &allocation["TaskStates"]["app"];
        task["Restarts"] == 1 && task["State"] == "running"
    });
    nomad.churn(30);
    wait_for(
        "several attempts to reconnect",
        || relay.connections(),
        |&count| count >= attempts + 3,
    );
    wait_for("a warning", || watchdog.blindness_warnings(), |all| all.len() > earlier);
    relay.mend();

    watchdog.wait_for_finding("unexpected_restart/crash");
    nomad.scale(&shop, "web", 2);
    let metrics = watchdog.wait_for_metric("allocations{job_id=shop,state=running}", 2.0);
    assert_eq!(metrics.sum("task_restarts_total"), Some(1.0));
    let warnings = watchdog.blindness_warnings();
    assert_eq!(warnings.len(), earlier + 1, "{warnings:#?}");
}

#[test]
#[ignore = "needs Nomad"]
fn nothing_resolves_while_it_is_blind() {
    let nomad = Cluster::start(LATEST);
    let relay = Relay::over_tcp(nomad.servers[0].http_address());
    let webhook = Webhook::start();
    let config = "thresholds = { event_quiet = '20s', deployment_quiet = '1s' }";
    let blinded =
        WatchdogCommand::new(relay.url()).config(config).config(&webhook.receiver_config()).watch();
    // Shows when the findings would have resolved.
    let sighted = nomad.watchdog().config(config).watch();

    let unplaceable = Job::from_file("pinned", "pinned").with("rack", "missing");
    let shop = Job::service("shop");
    nomad.deploy(&shop);
    nomad.submit(&unplaceable);
    nomad.crash(&shop);
    let kinds = ["deployment_stalled/unplaced", "unexpected_restart/crash"];
    for kind in kinds {
        webhook.wait_for("firing", kind);
        sighted.wait_for_finding(kind);
    }

    relay.cut();
    blinded.wait_for_metric("feed_up", 0.0);
    nomad.purge(&unplaceable);
    wait_for("the findings to resolve elsewhere", || sighted.open_findings(), Vec::is_empty);
    assert_eq!(blinded.open_findings().len(), 2, "{:#?}", blinded.open_findings());

    relay.mend();
    for kind in kinds {
        webhook.wait_for("resolved", kind);
    }
}

/// Without a leader, Nomad's stream goes on sending heartbeats as if all were well.
#[test]
#[ignore = "needs Nomad"]
fn lost_quorum_counts_as_blindness() {
    let mut nomad = Cluster::builder(LATEST).servers(2).without_clients().start();
    let watchdog = nomad.watchdog().watch();

    nomad.servers[1].kill();
    watchdog.wait_for_metric("feed_up", 0.0);
    watchdog.wait_for_blindness("leader");

    nomad.servers[1].start();
    watchdog.wait_for_metric("feed_up", 1.0);
}
