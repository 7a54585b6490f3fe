//! Namespaces that come and go while the watchdog runs.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Cluster, Finding, Gateway, Job, LATEST, Watchdog, WatchdogCommand, wait_for};

const READ: &str = r#""list-jobs", "read-job""#;
/// A job that is seen without its allocations is reported at once.
const STRICT: &str = "thresholds = { job_down = '0s', job_degraded = '0s' }";

fn rules(red: &str) -> String {
    format!(
        r#"namespace "*" {{ capabilities = [{READ}] }}
           namespace "red" {{ capabilities = [{red}] }}
           node {{ policy = "read" }}"#
    )
}

fn permit_in_red(nomad: &Cluster, capabilities: &str) {
    let policy = json!({"Name": "watchdog", "Rules": rules(capabilities)});
    nomad.api.put("/v1/acl/policy/watchdog", &policy);
}

fn expect_only_the_loss_of_red(watchdog: Watchdog) {
    let lost = watchdog.wait_for_finding("watchdog_impaired/namespace_lost");
    assert!(lost.summary.contains("red"), "{}", lost.summary);
    let printed = watchdog.stop_with(nix::sys::signal::SIGTERM).stdout;
    let ids = printed.lines().map(|line| serde_json::from_str::<Finding>(line).unwrap().id);
    assert_eq!(ids.collect::<Vec<_>>(), [lost.id], "{printed}");
}

/// What a capture says of namespaces, listings and sight.
fn outline(capture: &str) -> Vec<String> {
    let lines = capture.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let all = lines.flat_map(|line| line["observations"].as_array().cloned().unwrap_or_default());
    let mut outline: Vec<String> = all
        .filter_map(|it| {
            let listing = it.get("listing_finished").map(|_| "listed".to_owned());
            listing.or(it.pointer("/watching/namespaces").or(it.get("sight")).map(Value::to_string))
        })
        .collect();
    outline.dedup();
    outline
}

#[test]
#[ignore = "needs Nomad"]
fn access_that_is_gained_and_lost_blinds_nothing_on_1_7() {
    access_that_is_gained_and_lost_blinds_nothing("1.7.7");
}

#[test]
#[ignore = "needs Nomad"]
fn access_that_is_gained_and_lost_blinds_nothing_on_1_11() {
    access_that_is_gained_and_lost_blinds_nothing(LATEST);
}

fn access_that_is_gained_and_lost_blinds_nothing(version: &'static str) {
    let nomad = Cluster::builder(version).acls().start();
    nomad.create_namespace("red");
    let (shop, red) = (Job::service("shop"), Job::service("shop").in_namespace("red"));
    [&shop, &red].iter().for_each(|job| nomad.deploy(job));
    let token = nomad.create_token("watchdog", &rules(r#""list-jobs""#));
    let proxy = Gateway::before(nomad.url(), |_| None);
    let command = WatchdogCommand::new(&proxy.url()).env("NOMAD_TOKEN", &token);
    let watchdog = command.config(STRICT).watch();
    let capture = nomad.path("capture.ndjson");
    let _recorder =
        nomad.watchdog().env("NOMAD_TOKEN", &token).spawn(&["record", capture.to_str().unwrap()]);
    let wait_for_outline = |length| {
        let read = || outline(&fs::read_to_string(&capture).unwrap_or_default());
        wait_for("the capture", read, |lines| lines.len() >= length)
    };
    wait_for_outline(3);

    permit_in_red(&nomad, READ);
    watchdog.wait_for_metric("allocations{namespace=red,state=running}", 1.0);
    assert_eq!(watchdog.metrics().sum("feed_relists_total"), Some(1.0));
    assert_eq!(proxy.passed("/v1/allocations?namespace=*"), 1);
    wait_for_outline(4);

    // It stays visible, and its jobs stay listed.
    permit_in_red(&nomad, r#""list-jobs""#);
    wait_for("red to go", || watchdog.metrics(), |it| !it.mentions("namespace", "red"));
    let (one, both, clear) = (r#"["default"]"#, r#"["default","red"]"#, r#""clear""#);
    assert_eq!(wait_for_outline(7)[..7], [one, "listed", clear, both, one, "listed", clear]);
    watchdog.expect_never_blind();
    expect_only_the_loss_of_red(watchdog);
}

#[test]
#[ignore = "needs Nomad"]
fn a_relist_does_not_take_lost_access_for_lost_allocations() {
    let nomad = Cluster::builder(LATEST).acls().start();
    nomad.create_namespace("red");
    nomad.deploy(&Job::service("shop").in_namespace("red"));
    let watchdog = nomad
        .watchdog()
        .env("NOMAD_TOKEN", nomad.create_token("watchdog", &rules(READ)))
        .config(STRICT)
        .config("nomad.relist_interval = '1s'")
        .watch();

    permit_in_red(&nomad, r#""list-jobs""#);
    wait_for("red to go", || watchdog.metrics(), |it| !it.mentions("namespace", "red"));
    watchdog.expect_never_blind();
    expect_only_the_loss_of_red(watchdog);
}

#[test]
#[ignore = "needs Nomad"]
fn a_namespace_is_created_without_a_relist_and_deleted_without_blindness() {
    let nomad = Cluster::start(LATEST);
    nomad.create_namespace("early");
    let watchdog = nomad.watchdog().watch();

    nomad.create_namespace("later");
    watchdog.wait_to_log("watching 3 namespaces");
    let later = Job::service("shop").in_namespace("later");
    nomad.deploy(&later);
    nomad.crash(&later);
    let metrics = watchdog.wait_for_metric("task_restarts_total{namespace=later}", 1.0);
    assert_eq!(metrics.sum("feed_relists_total"), Some(1.0));

    nomad.api.delete("/v1/namespace/early");
    watchdog.wait_for_metric("feed_relists_total", 2.0);
    nomad.crash(&later);
    watchdog.wait_for_metric("task_restarts_total{namespace=later}", 2.0);
    watchdog.expect_never_blind();
}
