//! Jobs that run fewer allocations than they ask for.

use std::fs;

use crate::support::{Cluster, Job, LATEST};

/// Long enough for a busy scheduler to place what it can.
const THRESHOLDS: &str = "[thresholds]\njob_degraded = '6s'\njob_down = '4s'";
const WHILE_SETTING_UP: &str = "thresholds.job_down = '1m'";

#[test]
#[ignore = "needs Nomad"]
fn a_service_that_runs_short_is_reported_with_the_reason_and_one_meant_to_be_idle_is_not() {
    let nomad = Cluster::start(LATEST);
    let command = nomad.watchdog().config(THRESHOLDS);
    let [idle, stopped] = ["idle", "stopped"].map(Job::scripted);
    let watchdog = nomad.watchdog().config(WHILE_SETTING_UP).watch();
    nomad.launch(&idle, 1);
    nomad.launch(&stopped, 1);
    watchdog.wait_for_metric("allocations{state=running}", 2.0);
    watchdog.reload(&command, "success");
    nomad.scale(&idle, "web", 0);
    nomad.stop(&stopped);
    nomad.submit(&Job::scripted("finished").with("type", "batch").with("script", "true"));
    nomad.submit(&Job::scripted("queued").with("type", "batch").with("rack", "z"));
    nomad.submit(&Job::from_file("batch", "report"));

    let big = Job::scripted("big").with("count", 2).with("memory", 600_000);
    let picky = Job::scripted("picky");
    nomad.submit(&big);
    nomad.submit(&picky.with("rack", "z"));

    let short = ["job_degraded/below_count big", "job_degraded/none_running picky"];
    watchdog.wait_to_say("job_degraded/below_count", "only 1 of 2");
    watchdog.wait_to_say("job_degraded/none_running", "rules out 1 node");
    for [big, picky] in [watchdog.wait_for_exactly(short), command.wait_for_check_to_find(short)] {
        big.expect_to_say("only 1 of 2 allocations running");
        big.expect_to_say("memory is exhausted on 1 node");
        picky.expect_to_say("constraint ${meta.rack} = z rules out 1 node");
        nomad.follow(&big, &[]);
        assert_eq!([big.severity, picky.severity], ["warning", "critical"]);
    }

    nomad.scale(&big, "web", 1);
    nomad.submit(&picky);
    watchdog.wait_for_exactly([]);
    command.check_finds_exactly([]);
    watchdog.expect_never_reported(&["idle", "stopped", "finished", "queued", "report"]);
}

#[test]
#[ignore = "needs Nomad"]
fn a_service_that_may_not_be_rescheduled_needs_a_changed_job_as_its_finding_says() {
    let nomad = Cluster::start(LATEST);
    let watchdog = nomad.watchdog().config(THRESHOLDS).watch();
    let strict = Job::scripted("strict").with("reschedules", 0);
    nomad.submit(&strict.with("script", "exit 3"));

    watchdog.wait_to_say("job_degraded/none_running", "only a changed job replaces it");
    let [down] = watchdog.wait_for_exactly(["job_degraded/none_running strict"]);
    watchdog.expect_mended(&nomad, &strict, 1, || {
        nomad.follow(&down, &[]);
        nomad.submit(&strict);
    });
}

#[test]
#[ignore = "needs Nomad"]
fn a_system_job_is_missed_only_on_nodes_where_the_scheduler_would_place_it() {
    let nomad = Cluster::builder(LATEST).racks(&["a", "b"]).start();
    let command = nomad.watchdog().config(THRESHOLDS);
    let watchdog = nomad.watchdog().config(WHILE_SETTING_UP).watch();
    let system = |id| Job::scripted(id).with("type", "system");
    nomad.launch(&system("only-a").with("rack", "a"), 1);

    let ballast = Job::scripted("ballast").with("rack", "a").with("memory", 600_000);
    nomad.launch(&ballast, 1);
    watchdog.wait_for_metric("allocations{state=running}", 2.0);
    watchdog.reload(&command, "success");
    nomad.submit(&system("big").with("memory", 600_000));
    let poison = nomad.path("client-1.poison");
    fs::write(&poison, "").unwrap();
    let own_poison = nomad.path("${node.unique.name}.poison");
    let logs =
        system("logs").with("script", format!("[ -e {own_poison:?} ] && exit 3; exec sleep 900"));
    nomad.submit(&logs);

    let missing = ["job_degraded/system_missing big", "job_degraded/system_missing logs"];
    let watched = watchdog.wait_for_exactly(missing);
    // It dates the gap from the failure, and not from before the placement.
    let found = [watched, command.wait_for_check_to_find(missing)];
    for [big, logs] in &found {
        big.expect_to_say("missing from 1 node (client-0)");
        big.expect_to_say("memory is exhausted on 1 node");
        logs.expect_to_say("missing from 1 node (client-1)");
        logs.expect_to_say("it failed there");
    }

    nomad.stop(&ballast);
    fs::remove_file(&poison).unwrap();
    nomad.follow(&found[0][0], &[]);
    nomad.follow(&found[0][1], &["job eval"]);
    nomad.wait_until_running(&logs, 2);
    watchdog.wait_for_exactly([]);
    command.check_finds_exactly([]);
    watchdog.expect_never_reported(&["only-a", "ballast"]);
}
