//! Reading Nomad through a proxy that fails or throttles.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use axum::{http::StatusCode, response::IntoResponse};

use crate::support::{
    Cluster, Gateway, Job, LATEST, Relay, StandIn, WatchdogCommand, objects, wait_for,
};

/// Fails every request that it did not just fail.
fn failing_once_each(nomad: &str) -> Gateway {
    let mut failed = HashSet::new();
    Gateway::before(nomad, move |uri| {
        (!failed.remove(uri) && failed.insert(uri.to_owned()))
            .then(|| StatusCode::BAD_GATEWAY.into_response())
    })
}

fn with_jobs(count: usize) -> StandIn {
    let nomad = StandIn::healthy();
    nomad.put((0..count).map(|number| ("Job", objects::job(&format!("job-{number}"), 0))));
    nomad
}

#[test]
#[ignore = "needs Nomad"]
fn a_proxy_that_fails_each_request_once_blinds_no_command() {
    let nomad = Cluster::start(LATEST);
    let shop = Job::service("shop");
    nomad.deploy(&shop);
    let proxy = failing_once_each(nomad.url());
    let command = WatchdogCommand::new(&proxy.url());
    command.check().expect_code(0);
    command.run(&["doctor"]).expect_code(0);

    let watchdog = command.watch();
    let waits = || proxy.passed("/v1/namespaces?index=");
    wait_for("the probes and the namespace query to repeat", waits, |&count| count >= 3);
    nomad.crash(&shop);
    watchdog.wait_for_finding("unexpected_restart/crash");
    assert_eq!(watchdog.metrics().sum("feed_relists_total"), Some(1.0));
    watchdog.expect_never_blind();
}

#[test]
fn a_quota_is_waited_out_for_as_long_as_the_proxy_asks() {
    let nomad = with_jobs(300);
    let refusals = Arc::new(AtomicUsize::new(0));
    let (mut since, mut used, refused) = (Instant::now(), 0, Arc::clone(&refusals));
    let proxy = Gateway::before(&nomad.url(), move |_| {
        if since.elapsed() >= Duration::from_secs(2) && used >= 100 {
            (since, used) = (Instant::now(), 0);
        }
        used += 1;
        if used == 100 {
            since = Instant::now();
        }
        (used > 100).then(|| {
            refused.fetch_add(1, SeqCst);
            (StatusCode::TOO_MANY_REQUESTS, [("Retry-After", "2")]).into_response()
        })
    });

    let watchdog = WatchdogCommand::new(&proxy.url()).watch();
    assert_eq!(proxy.passed("/v1/job/"), 300);
    watchdog.expect_never_blind();
    // Each of the requests under way is refused once in each spell.
    assert!((3..=20).contains(&refusals.load(SeqCst)), "{refusals:?}");
}

#[test]
fn a_listing_that_fails_keeps_the_jobs_that_it_fetched() {
    for broken in ["/v1/job/job-30?", "/v1/allocations"] {
        let nomad = with_jobs(40);
        nomad.add_broken_job("shop");
        let is_broken = Arc::new(AtomicBool::new(true));
        let fails = Arc::clone(&is_broken);
        let proxy = Gateway::before(&nomad.url(), move |uri| {
            (uri.starts_with(broken) && fails.load(SeqCst))
                .then(|| StatusCode::SERVICE_UNAVAILABLE.into_response())
        });
        let watchdog = WatchdogCommand::new(&proxy.url()).start();
        watchdog.wait_for_blindness("503");
        is_broken.store(false, SeqCst);

        watchdog.wait_for_finding("job_degraded/none_running");
        assert_eq!(proxy.passed("/v1/job/"), 41);
    }
}

#[test]
fn an_outage_is_not_waited_out_however_long_a_wait_it_asks_for() {
    let closed = Gateway::before(&StandIn::start().url(), |_| {
        Some((StatusCode::SERVICE_UNAVAILABLE, [("Retry-After", "3600")]).into_response())
    });
    let dead = Relay::dead_end();
    for command in ["check", "doctor"] {
        for address in [&closed.url(), dead.url()] {
            assert!(!WatchdogCommand::new(address).run(&[command]).status.success());
        }
    }
    assert!(dead.connections() <= 10, "{}", dead.connections());
    WatchdogCommand::new(&closed.url()).start().wait_for_blindness("503");
}
