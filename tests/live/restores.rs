//! A snapshot restore, which Nomad 1.11 does not tell its streams of.

use std::time::{Duration, Instant};

use reqwest::Method;

use crate::support::{Cluster, Gateway, Job, LATEST, StandIn, WatchdogCommand, objects, wait_for};

const SNAPSHOT: &str = "/v1/operator/snapshot";
/// Less than two of the slow probes take.
const SOON: Duration = Duration::from_secs(15);

fn snapshot(nomad: &Cluster) -> impl Fn() {
    let snapshot = nomad.api.request(Method::GET, SNAPSHOT).send().unwrap().bytes().unwrap();
    move || {
        let put = || nomad.api.request(Method::PUT, SNAPSHOT).body(snapshot.clone()).send();
        wait_for("the restore", || put().unwrap(), |response| response.status().is_success());
    }
}

#[test]
#[ignore = "needs Nomad"]
fn a_restore_that_undoes_only_a_job_is_noticed_within_seconds() {
    let nomad = Cluster::builder(LATEST).without_clients().start();
    let proxy = Gateway::before(nomad.url(), |_| None);
    let watchdog = WatchdogCommand::new(&proxy.url()).watch();
    let restore = snapshot(&nomad);
    nomad.submit(&Job::service("undone"));
    watchdog.wait_for_metric("allocations_desired{job_id=undone}", 1.0);

    restore();
    let restored = Instant::now();
    watchdog.wait_for_blindness("snapshot restore");
    println!("noticed after {:?}: {:?}", restored.elapsed(), watchdog.blindness_warnings());
    assert!(restored.elapsed() < SOON);
    wait_for("the job to go", || watchdog.metrics(), |it| !it.mentions("job_id", "undone"));
}

#[test]
#[ignore = "needs Nomad"]
fn a_restore_that_lowers_no_index_is_noticed_within_seconds_of_a_write() {
    let nomad = Cluster::start(LATEST);
    let shop = Job::service("shop");
    nomad.deploy(&shop);
    let proxy = Gateway::before(nomad.url(), |_| None);
    let watchdog = WatchdogCommand::new(&proxy.url()).watch();

    snapshot(&nomad)();
    nomad.crash(&shop);
    let crashed = Instant::now();
    watchdog.wait_for_finding("unexpected_restart/crash");
    println!("noticed after {:?}: {:?}", crashed.elapsed(), watchdog.blindness_warnings());
    assert!(crashed.elapsed() < SOON);
    watchdog.wait_for_blindness("");
}

#[test]
fn a_write_without_an_event_is_not_taken_for_a_restore() {
    let nomad = StandIn::healthy();
    let watchdog = nomad.watchdog().watch();
    nomad.put([("Job", objects::job("shop", 0))]);
    nomad.script(|script| script.index += 5);

    nomad.wait_for_subscription(2);
    let asked = nomad.requests().len();
    wait_for("two more looks", || nomad.requests().len(), |&count| count >= asked + 4);
    watchdog.expect_never_blind();
}
