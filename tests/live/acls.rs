//! Tokens, their capabilities and the namespaces they cover.

use std::fs;

use crate::support::{Cluster, Finding, Job, LATEST, READ_EVERYTHING};

#[test]
#[ignore = "needs Nomad"]
fn a_missing_capability_is_named_on_1_7() {
    missing_capability_is_named("1.7.7");
}

#[test]
#[ignore = "needs Nomad"]
fn a_missing_capability_is_named_on_1_11() {
    missing_capability_is_named(LATEST);
}

fn missing_capability_is_named(version: &'static str) {
    let nomad = Cluster::builder(version).without_clients().acls().start();
    let with_token =
        |name, rules: &str| nomad.watchdog().env("NOMAD_TOKEN", nomad.create_token(name, rules));
    with_token("enough", READ_EVERYTHING).check().expect_code(0);

    for (missing, granting_text) in [
        ("read-job", r#", "read-job""#),
        ("list-jobs", r#""list-jobs", "#),
        ("node", r#"node { policy = "read" }"#),
    ] {
        let command = with_token(missing, &READ_EVERYTHING.replace(granting_text, ""));
        let watchdog = command.start();

        let complaint = command.check().expect_code(2).stderr;
        assert!(complaint.contains(missing), "{missing} is not named in: {complaint}");
        watchdog.wait_for_blindness(missing);
        assert_eq!(watchdog.metrics().sum("feed_up"), Some(0.0));
    }

    let complaint = nomad.watchdog().check().expect_code(2).stderr;
    assert!(complaint.contains("token"), "{complaint}");
}

/// Nomad 1.7 streams every namespace to such a token (CVE-2025-0937).
#[test]
#[ignore = "needs Nomad"]
fn a_token_for_some_namespaces_watches_only_those_on_1_7() {
    token_for_some_namespaces_watches_only_those("1.7.7");
}

/// Nomad 1.11 silently refuses such a token a stream of `*`.
#[test]
#[ignore = "needs Nomad"]
fn a_token_for_some_namespaces_watches_only_those_on_1_11() {
    token_for_some_namespaces_watches_only_those(LATEST);
}

fn token_for_some_namespaces_watches_only_those(version: &'static str) {
    let nomad = Cluster::builder(version).acls().start();
    let jobs = ["secret", "red", "blue"].map(|namespace| {
        nomad.create_namespace(namespace);
        Job::service("shop").in_namespace(namespace)
    });
    let rules = r#"
        namespace "red" { capabilities = ["list-jobs", "read-job"] }
        namespace "blue" { capabilities = ["list-jobs", "read-job"] }
        node { policy = "read" }
    "#;
    let watchdog = nomad.watchdog().env("NOMAD_TOKEN", nomad.create_token("some", rules)).watch();

    for job in &jobs {
        nomad.deploy(job);
        nomad.crash(job);
        nomad.wait_for_allocations(job, 1, |allocation| {
            allocation["TaskStates"]["app"]["Restarts"] == 1
        });
    }

    watchdog.wait_for_metric("task_restarts_total{namespace=red}", 1.0);
    let metrics = watchdog.wait_for_metric("task_restarts_total{namespace=blue}", 1.0);
    assert!(!metrics.mentions("namespace", "secret"), "{metrics:?}");
    let mut subjects: Vec<_> = watchdog.open_findings().iter().map(Finding::subject).collect();
    subjects.sort();
    assert_eq!(subjects, ["blue/shop/web/app", "red/shop/web/app"]);
}

#[test]
#[ignore = "needs Nomad"]
fn a_namespace_created_later_is_watched() {
    let nomad = Cluster::builder(LATEST).acls().start();
    let watchdog = nomad
        .watchdog()
        .env("NOMAD_TOKEN", nomad.create_token("watchdog", READ_EVERYTHING))
        .env("NOMAD_NAMESPACE", "default")
        .watch();

    nomad.create_namespace("later");
    let shop = Job::service("shop").in_namespace("later");
    nomad.deploy(&shop);
    nomad.crash(&shop);

    let finding = watchdog.wait_for_finding("unexpected_restart/crash");
    assert_eq!(finding.subject(), "later/shop/web/app");
    watchdog.expect_never_blind();
}

#[test]
#[ignore = "needs Nomad"]
fn a_rewritten_token_file_is_picked_up() {
    let nomad = Cluster::builder(LATEST).acls().start();
    let token_file = nomad.path("token");
    let issue =
        |name| fs::write(&token_file, nomad.create_token(name, READ_EVERYTHING) + "\n").unwrap();
    issue("old");
    let watchdog = nomad.watchdog().flag("--token-file", &token_file).watch();

    issue("new");
    nomad.revoke_token("old");
    nomad.deploy(&Job::service("shop"));

    watchdog.wait_for_metric("allocations{job_id=shop,state=running}", 1.0);
    watchdog.wait_for_metric("feed_up", 1.0);
}
