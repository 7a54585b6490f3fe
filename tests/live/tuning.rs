//! What overrides and a job's own meta can change.

use nix::sys::signal::Signal;

use crate::support::{Cluster, Job, LATEST, StandIn};

#[test]
#[ignore = "needs Nomad"]
fn job_meta_tunes_a_rule_and_a_bad_value_is_reported_and_ignored() {
    // With no client, every job is down from the start.
    let nomad = Cluster::builder(LATEST).without_clients().start();
    let command = nomad.watchdog().config("thresholds.job_down = '2s'");
    let watchdog = command.watch();

    for (id, meta) in [
        ("patient", r#"{ watchdog_job_down = "1h" }"#),
        ("ignored", r#"{ watchdog_ignore = "true" }"#),
        ("off", r#"{ watchdog_job_degraded = "off" }"#),
        ("minor", r#"{ watchdog_job_degraded = "info" }"#),
        ("typo", r#"{ watchdog_job_down = "a fortnight" }"#),
    ] {
        nomad.submit(&Job::scripted(id).with("meta", meta));
    }

    let down = ["job_degraded/none_running minor", "job_degraded/none_running typo"];
    for [minor, typo] in [watchdog.wait_for_exactly(down), command.check_finds_exactly(down)] {
        assert_eq!([minor.severity, typo.severity], ["info", "critical"]);
    }
    let metrics = watchdog.wait_for_metric("job_meta_mistakes{job_id=typo}", 1.0);
    assert_eq!(metrics.sum("job_meta_mistakes"), Some(1.0));

    nomad.submit(
        &Job::scripted("typo")
            .with("meta", r#"{ watchdog_job_down = "1h", watchdog_job_degraded = "1h" }"#),
    );
    watchdog.wait_for_exactly(["job_degraded/none_running minor"]);
    assert_eq!(watchdog.metrics().sum("job_meta_mistakes"), None);

    let log = watchdog.stop_with(Signal::SIGTERM).stderr;
    let warnings: Vec<_> = log.lines().filter(|line| line.contains("watchdog_job_down")).collect();
    let [warning] = warnings[..] else { panic!("expected one warning: {log}") };
    assert!(warning.contains("WARN") && warning.contains("typo"), "{warning}");
    assert!(!log.contains("fortnight"), "meta can hold secrets: {log}");
}

#[test]
fn a_global_threshold_in_an_override_loads_with_a_warning() {
    let nomad = StandIn::healthy();
    let command = nomad
        .watchdog()
        .config("[[overrides]]\njob = 'shop'\nthresholds.job_down = '5m'\nthresholds.blind = '5m'");
    for said in [command.watch().log(), command.run(&["doctor"]).stdout] {
        assert!(said.contains("overrides[0].thresholds.blind: this is ignored"), "{said}");
        assert!(!said.contains("job_down"), "{said}");
    }
}
