//! A watchdog whose own clock is wrong, by `libfaketime`.

use std::{
    env::consts::ARCH,
    fs,
    path::{Path, PathBuf},
};

use jiff::{SignedDuration, Timestamp};

use crate::support::{
    Cluster, Gateway, Job, LATEST, Watchdog, WatchdogCommand, repository, wait_for,
};

/// The file says by how much the clock is off, such as `+20m`, and can be changed at any time.
fn skewed(address: &str, file: &Path) -> WatchdogCommand {
    let library = format!("usr/lib/{ARCH}-linux-gnu/faketime/libfaketimeMT.so.1");
    let roots = [Path::new("/").into(), repository().join(".cache/debian/root")];
    let library = roots.into_iter().map(|root: PathBuf| root.join(&library)).find(|it| it.exists());
    let library = library.expect("this test needs libfaketime, which scripts/find-tools fetches");
    WatchdogCommand::new(address)
        .env("LD_PRELOAD", library)
        .env("FAKETIME_TIMESTAMP_FILE", file)
        .env("FAKETIME_NO_CACHE", "1")
        .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
}

fn set_skew(file: &Path, skew: &str) {
    let next = file.with_extension("next");
    fs::write(&next, skew).unwrap();
    fs::rename(next, file).unwrap();
}

/// As the agent on the watchdog's own machine would.
fn agent_that_is_fast(nomad: &Cluster) -> Gateway {
    Gateway::before(nomad.url(), |_| None).with_clock_ahead(SignedDuration::from_mins(20))
}

/// It has ten minutes to make progress, and waits to be called healthy.
fn start_rollout(nomad: &Cluster) {
    nomad.launch(&Job::service("shop").with("health_check", "manual"), 1);
}

/// A silence starts at the time by which the watchdog judges.
fn clock_error(watchdog: &Watchdog) -> SignedDuration {
    let silence =
        serde_json::json!({"matchers": {"job": "none"}, "duration": "1h", "comment": "c"});
    let request = watchdog.request(reqwest::Method::POST, "/api/v1/silences");
    let before = Timestamp::now();
    let answer: serde_json::Value = request.json(&silence).send().unwrap().json().unwrap();
    let at: Timestamp = answer["starts_at"].as_str().expect("no start").parse().unwrap();
    at.duration_since(at.clamp(before, Timestamp::now())).abs()
}

const CLOSE: SignedDuration = SignedDuration::from_secs(5);

#[test]
#[ignore = "needs Nomad and libfaketime"]
fn a_fast_clock_is_corrected_by_a_servers_date() {
    let nomad = Cluster::start(LATEST);
    start_rollout(&nomad);
    let file = nomad.path("skew");
    set_skew(&file, "+20m");
    skewed(nomad.url(), &file).check().expect_code(0);
}

#[test]
#[ignore = "needs Nomad and libfaketime"]
fn a_fast_clock_that_the_agent_shares_is_corrected_by_events_and_may_be_mended() {
    let nomad = Cluster::start(LATEST);
    let (agent, file) = (agent_that_is_fast(&nomad), nomad.path("skew"));
    set_skew(&file, "+20m");
    let watchdog = skewed(&agent.url(), &file).watch();
    assert!(clock_error(&watchdog) > SignedDuration::from_mins(19));

    start_rollout(&nomad);
    watchdog.wait_for_metric("allocations{state=running}", 1.0);
    assert!(clock_error(&watchdog) < CLOSE);
    set_skew(&file, "+0");
    assert!(clock_error(&watchdog) < CLOSE);
    assert_only_the_clock_is_reported(watchdog);
}

#[test]
#[ignore = "needs Nomad and libfaketime"]
fn a_new_leader_knows_nomads_time_before_it_judges() {
    let nomad = Cluster::start(LATEST);
    start_rollout(&nomad);
    let (agent, file) = (agent_that_is_fast(&nomad), nomad.path("skew"));
    set_skew(&file, "+20m");
    let watchdog = skewed(&agent.url(), &file).config("[ha]\nenabled = true").start();

    wait_for("it to lead", || watchdog.metrics().sum("feed_up"), |&up| up == Some(1.0));
    assert!(clock_error(&watchdog) < CLOSE);
    assert_only_the_clock_is_reported(watchdog);
}

fn assert_only_the_clock_is_reported(watchdog: Watchdog) {
    let printed = watchdog.stop_with(nix::sys::signal::SIGTERM).stdout;
    assert!(printed.lines().all(|line| line.contains(r#""reason":"clock_skew""#)), "{printed}");
}

#[test]
#[ignore = "needs Nomad and libfaketime"]
fn a_slow_clock_is_reported_and_does_not_make_a_start_seem_blind() {
    let nomad = Cluster::start(LATEST);
    let file = nomad.path("skew");
    set_skew(&file, "-5m");
    let watchdog = skewed(nomad.url(), &file).watch();
    let finding = watchdog.wait_for_finding("watchdog_impaired/clock_skew");
    assert!(finding.summary.ends_with("about 5m behind"), "{}", finding.summary);
    assert_only_the_clock_is_reported(watchdog);
}
