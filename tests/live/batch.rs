//! Batch work that fails, is cut short or is late.

use std::fs;

use jiff::Timestamp;
use nix::sys::signal::SIGTERM;
use serde_json::{Value, json};

use crate::support::{Cluster, Job, LATEST, Recorder, Webhook, wait_for};

/// As in hashicorp/nomad#1964, #23412 and #24845.
#[test]
#[ignore = "needs Nomad"]
fn failed_runs_are_reported_until_one_succeeds_whatever_is_collected_or_restarted() {
    let (nomad, webhook) = (Cluster::builder(LATEST).extra_client(&[]).start(), Webhook::start());
    let command = nomad.watchdog().flag("--state-dir", nomad.path("state"));
    let command = command.config(&webhook.receiver_config());
    let watchdog = command.watch();
    let migration = Job::batch("migration").with("script", "exit 6");
    let backup = Job::batch("backup").with("cron", "@yearly").with("script", "exit 7");
    let export = Job::batch("export").with("poststop", "exit 9");
    let sweep = Job::batch("sweep").with("type", "sysbatch").with("script", "[ $NODE = client-0 ]");
    let retried = Job::batch("retried").with("script", "exit 5").with("restarts", 2);
    for job in [&migration, &backup, &export, &sweep, &retried, &Job::batch("fine")] {
        nomad.submit(job);
    }
    for failures in [1.0, 2.0] {
        nomad.force(&backup);
        watchdog.wait_for_metric("batch_runs_total{job_id=backup,outcome=failed}", failures);
        // A launch is named after its second.
        let second = Timestamp::now().as_second();
        wait_for("the next second", || Timestamp::now().as_second(), |now| *now > second);
    }

    let causes = [
        ("backup", "2 runs in a row have failed"),
        ("export", "task upload failed after it exited with code 9"),
        ("migration", "task app failed after it exited with code 6"),
        ("retried", "task app failed after it exited with code 5"),
        ("sweep", "on 1 node (client-1)"),
    ];
    let failed = causes.map(|(_, cause)| watchdog.wait_to_say("batch_failed/failed", cause));
    watchdog.wait_for_metric("batch_runs_total{job_id=fine,outcome=succeeded}", 1.0);
    for (findings, source) in
        [(watchdog.open_findings(), "run"), (nomad.watchdog().check_findings(), "check")]
    {
        let mut leads = Vec::from_iter(findings.iter().filter(|it| it.folded_into.is_none()));
        leads.sort_by_key(|it| &it.job);
        assert_eq!(leads.len(), causes.len(), "{source}: {findings:#?}");
        for ((finding, (job, cause)), live) in leads.into_iter().zip(causes).zip(&failed) {
            assert_eq!((finding.job.as_deref(), &finding.id), (Some(job), &live.id), "{source}");
            finding.expect_to_say(cause);
        }
    }
    failed.iter().for_each(|finding| nomad.look_into(finding));
    watchdog.wait_for_metric("batch_runs_total{job_id=sweep,outcome=succeeded}", 1.0);
    let metrics = watchdog.wait_for_metric("batch_runs_total{outcome=failed}", 6.0);
    let now = Timestamp::now().as_second() as f64;
    assert!(metrics.sum("batch_next_launch_timestamp_seconds{job_id=backup}") > Some(now));
    assert_eq!(metrics.sum("batch_last_success_timestamp_seconds{job_id=backup}"), None);
    let opened = causes.map(|(job, _)| format!("opened {job}"));
    opened.iter().for_each(|line| _ = webhook.wait_to_hear(line));

    let collect = || {
        nomad.cli(&["system", "gc"]);
        nomad.api.list("/v1/jobs")
    };
    let is_finished = |job: &Value| job["Status"] == "dead" && job["Type"] == "batch";
    wait_for("the runs to be collected", collect, |jobs| !jobs.iter().any(is_finished));
    watchdog.wait_to_say("batch_failed/failed", "2 runs in a row");
    assert!(failed.iter().all(|it| watchdog.resolution_of(it).is_none()));
    watchdog.stop_with(SIGTERM).expect_code(0);
    let watchdog = command.watch();
    for (_, cause) in causes {
        watchdog.wait_to_say("batch_failed/failed", cause);
    }

    let [backup_failed, export_failed, migration_failed, _, sweep_failed] = &failed;
    [&migration, &backup, &sweep]
        .into_iter()
        .for_each(|it| nomad.submit(&it.with("script", "true")));
    nomad.force(&backup);
    for finding in [backup_failed, migration_failed, sweep_failed] {
        assert_eq!(watchdog.wait_for_resolution(finding), "recovered", "{finding:#?}");
        webhook.wait_to_hear(&format!("resolved {}", finding.job.as_ref().unwrap()));
    }
    assert_eq!(watchdog.resolution_of(export_failed), None);
    assert_eq!(webhook.openings(), opened);
    let metrics =
        watchdog.wait_for_metric("batch_runs_total{job_id=backup,outcome=succeeded}", 1.0);
    assert!(metrics.sum("batch_last_success_timestamp_seconds{job_id=backup}") >= Some(now));
    let took = metrics.sum("batch_last_duration_seconds{job_id=backup}").unwrap();
    assert!((0.0..90.0).contains(&took), "{took}");
}

#[test]
#[ignore = "needs Nomad"]
fn a_run_is_overdue_until_it_is_done_and_interrupted_by_a_forced_drain_but_not_by_a_stop() {
    let nomad = Cluster::builder(LATEST).racks(&["a", "b"]).start();
    let command = nomad.watchdog().config("thresholds.batch_unplaced = '2s'");
    let (watchdog, recorder) = (command.watch(), Recorder::start(&command, "capture.ndjson"));
    let gate = nomad.path("gate");
    fs::write(&gate, "").unwrap();
    let script = format!("for _ in $(seq 1800); do [ -e {gate:?} ] || exit 0; sleep 0.5; done");
    let long = |id| Job::batch(id).with("script", &script);
    let slow = long("slow").with("meta", r#"{ watchdog_batch_runtime = "3s" }"#);
    let (drained, stopped) = (long("drained").with("rack", "b"), long("stopped").with("rack", "a"));
    nomad.submit(&Job::batch("queued").with("rack", "c"));
    nomad.submit(&slow.with("rack", "a"));
    [&drained, &stopped].into_iter().for_each(|job| nomad.launch(job, 1));

    let late = ["batch_overdue/unplaced queued", "batch_overdue/overrunning slow"];
    let late = watchdog.wait_for_exactly(late);
    late[0].expect_to_say("meta.rack");
    late.iter().for_each(|finding| nomad.look_into(finding));

    nomad.stop(&stopped);
    nomad.api.put(&nomad.node_path(1, "/drain"), &json!({"DrainSpec": {"Deadline": -1}}));
    let interrupted = watchdog.wait_to_say("batch_failed/interrupted", "stopped by a drain");
    assert_eq!(interrupted.job.as_deref(), Some("drained"));
    watchdog.wait_for_metric("batch_runs_total{job_id=drained,outcome=interrupted}", 1.0);
    watchdog.wait_for_metric("batch_runs_total{job_id=stopped,outcome=stopped}", 1.0);
    for kind in ["batch_overdue/unplaced", "batch_overdue/overrunning", "batch_failed/interrupted"]
    {
        recorder.wait_to_replay(&command, kind);
    }

    fs::remove_file(&gate).unwrap();
    nomad.move_to_rack(0, "c");
    for finding in &late {
        assert_eq!(watchdog.wait_for_resolution(finding), "recovered", "{finding:#?}");
    }
    watchdog.wait_for_exactly(["batch_failed/interrupted drained"]);
    nomad.watchdog().check_finds_exactly(["batch_failed/interrupted drained"]);
    watchdog.expect_never_reported(&["stopped"]);
}

#[test]
#[ignore = "needs Nomad"]
fn a_sysbatch_job_that_finds_no_node_has_failed_until_it_runs() {
    let nomad = Cluster::builder(LATEST).racks(&["a"]).start();
    let watchdog = nomad.watchdog().watch();
    let sweep = |id| Job::batch(id).with("type", "sysbatch");
    // For an empty datacenter the scheduler records no failure at all.
    let (picky, astray) = (sweep("picky"), sweep("astray"));
    nomad.submit(&picky.with("rack", "c"));
    nomad.submit(&astray.with("datacenter", "nowhere"));
    nomad.submit(&sweep("fine"));

    let expected = ["batch_failed/unplaced astray", "batch_failed/unplaced picky"];
    let failed = watchdog.wait_for_exactly(expected);
    failed[1].expect_to_say("meta.rack");
    failed.iter().for_each(|finding| nomad.look_into(finding));
    watchdog.wait_for_metric("batch_runs_total{job_id=fine,outcome=succeeded}", 1.0);
    nomad.watchdog().check_finds_exactly(expected);

    [picky, astray].iter().for_each(|job| nomad.submit(job));
    for finding in &failed {
        assert_eq!(watchdog.wait_for_resolution(finding), "recovered", "{finding:#?}");
    }
    // Nomad first writes it as dead, for the sake of the evaluations that the purge has left.
    nomad.purge(&sweep("fine"));
    nomad.submit(&sweep("fine"));
    nomad.wait_for_allocations(&sweep("fine"), 1, |it| it["ClientStatus"] == "complete");
    nomad.submit(&sweep("last"));
    watchdog.wait_for_metric("batch_runs_total{job_id=last,outcome=succeeded}", 1.0);
    watchdog.wait_for_metric("batch_runs_total{outcome=failed}", 2.0);
    watchdog.expect_never_reported(&["fine"]);
}
