//! Scripts that run beside a task.

use crate::support::{Cluster, Job, LATEST, Recorder, Webhook};

/// As in hashicorp/nomad#15851.
#[test]
#[ignore = "needs Nomad"]
fn a_change_script_that_fails_is_reported_whether_or_not_it_kills_its_task() {
    let (nomad, webhook) = (Cluster::start(LATEST), Webhook::start());
    let command =
        nomad.watchdog().config("[[overrides]]\njob = 'stale'\nthresholds.event_quiet = '12s'");
    let recorder = Recorder::start(&command, "capture.ndjson");
    let watchdog = command.clone().config(&webhook.receiver_config()).watch();
    let job = |id| Job::from_file("reloading", id).with("id", id);
    let jobs = [
        job("reloaded").with("command", "true"),
        job("stale"),
        job("killed").with("fail_on_error", true),
    ];
    for job in &jobs {
        nomad.set_variable(job, "old");
        nomad.submit(job);
    }
    jobs.iter().for_each(|job| nomad.wait_until_deployed(job));

    jobs.iter().for_each(|job| nomad.set_variable(job, "new"));

    let stale = watchdog.wait_to_say("hook_failed/change_script", "stale.web:");
    stale.expect_to_say("its old configuration");
    let killed = watchdog.wait_to_say("hook_failed/change_script", "Nomad killed the task");
    assert_eq!(stale.subject(), "default/stale/web/app");
    assert_eq!(killed.subject(), "default/killed/web/app");
    nomad.look_into(&stale);
    recorder.wait_to_replay(&command, "hook_failed/change_script");
    webhook.wait_to_hear("resolved stale");
    nomad.wait_until_serving(&jobs[2], 1);
    watchdog.wait_for_finding("unexpected_replacement/failed");
    let mut leads = watchdog.open_findings();
    leads.retain(|it| it.folded_into.is_none());
    assert_eq!(leads.len(), 1, "{leads:#?}");

    assert_eq!(webhook.openings(), ["opened killed", "opened stale"]);
    let printed = format!("{:#?}", watchdog.printed());
    assert!(!printed.contains("could not start"), "{printed}");
    watchdog.expect_never_reported(&["reloaded"]);
}
