//! What the next process does after `kill -9`.

use nix::sys::signal::SIGKILL;
use tempfile::TempDir;

use crate::support::{
    Cluster, Job, LATEST, Reply, StandIn, Watchdog, WatchdogCommand, Webhook, scratch_dir,
};

fn keeping_a_ledger(command: WatchdogCommand, webhook: &Webhook) -> (WatchdogCommand, TempDir) {
    let state = scratch_dir();
    (command.flag("--state-dir", state.path()).config(&webhook.receiver_config()), state)
}

fn kill_once_all_is_acknowledged(watchdog: Watchdog) {
    watchdog.wait_for_metric("notifications_owed", 0.0);
    watchdog.wait_until_saved();
    watchdog.stop_with(SIGKILL);
}

#[test]
fn what_was_on_its_way_is_sent_again_under_the_same_id() {
    let (nomad, webhook) = (StandIn::healthy(), Webhook::start());
    let (command, _state) = keeping_a_ledger(nomad.watchdog(), &webhook);
    webhook.fail_once(Reply::never());
    let watchdog = command.watch();
    nomad.add_broken_job("shop");
    webhook.wait_for_calls(1);
    watchdog.stop_with(SIGKILL);

    let _watchdog = command.watch();
    assert_eq!(webhook.wait_to_hear("opened shop"), ["opened shop"]);
    let calls = webhook.calls();
    assert_eq!(calls[0].header("webhook-id"), calls[1].header("webhook-id"));
}

#[test]
fn what_was_owed_is_sent_even_if_it_ended_while_no_watchdog_ran() {
    let (nomad, webhook) = (StandIn::healthy(), Webhook::start());
    let (command, _state) = keeping_a_ledger(nomad.watchdog(), &webhook);
    webhook.fail_until_mended(Reply::new(503, ""));
    let watchdog = command.watch();
    nomad.add_broken_job("shop");
    webhook.wait_for_calls(1);
    watchdog.stop_with(SIGKILL);

    nomad.mend_job("shop");
    webhook.mend();
    let _watchdog = command.watch();
    assert_eq!(webhook.wait_to_hear("resolved shop"), ["opened shop", "resolved shop"]);
}

#[test]
fn what_ended_meanwhile_is_resolved_and_nothing_acknowledged_is_repeated() {
    let (nomad, webhook) = (StandIn::healthy(), Webhook::start());
    let (command, _state) = keeping_a_ledger(nomad.watchdog(), &webhook);
    let watchdog = command.watch();
    for job in ["lasting", "mended", "purged"] {
        nomad.add_broken_job(job);
        webhook.wait_to_hear(&format!("opened {job}"));
    }
    kill_once_all_is_acknowledged(watchdog);

    nomad.mend_job("mended");
    nomad.script(|script| script.jobs.retain(|job| job["ID"] != "purged"));
    let watchdog = command.watch();
    webhook.wait_to_hear("resolved mended");
    webhook.wait_to_hear("resolved purged");
    kill_once_all_is_acknowledged(watchdog);

    let _watchdog = command.watch();
    nomad.add_broken_job("last");
    let mut story = webhook.wait_to_hear("opened last").split_off(3);
    story.sort();
    assert_eq!(story, ["opened last", "resolved mended", "resolved purged"]);
}

#[test]
fn a_process_that_starts_blind_resolves_nothing_from_the_ledger() {
    let (nomad, webhook) = (StandIn::healthy(), Webhook::start());
    let (command, _state) = keeping_a_ledger(nomad.watchdog(), &webhook);
    let watchdog = command.watch();
    nomad.add_broken_job("shop");
    webhook.wait_to_hear("opened shop");
    kill_once_all_is_acknowledged(watchdog);

    nomad.fail_with(500, "No cluster leader");
    let _watchdog = command.config("[thresholds]\nblind = '2s'").start();
    let story = webhook.wait_to_hear("opened watchdog_blind");
    assert_eq!(story, ["opened shop", "opened watchdog_blind"]);
}

#[test]
#[ignore = "needs Nomad"]
fn a_restart_while_no_watchdog_ran_is_reported_once() {
    let (nomad, webhook) = (Cluster::start(LATEST), Webhook::start());
    let jobs @ [history, missed, last] = &["history", "missed", "last"].map(Job::service);
    jobs.iter().for_each(|job| nomad.submit(job));
    jobs.iter().for_each(|job| nomad.wait_until_deployed(job));
    let restart = |job| {
        nomad.crash(job);
        nomad.wait_for_allocations(job, 1, |allocation| {
            let task = &allocation["TaskStates"]["app"];
            task["Restarts"] == 1 && task["State"] == "running"
        });
    };
    let (command, _state) = keeping_a_ledger(nomad.watchdog(), &webhook);
    restart(history);
    kill_once_all_is_acknowledged(command.watch());

    restart(missed);
    let watchdog = command.watch();
    assert_eq!(webhook.wait_for("firing", "unexpected_restart/crash").job.unwrap(), "missed");
    assert_eq!(watchdog.metrics().sum("task_restarts_total"), Some(1.0));
    kill_once_all_is_acknowledged(watchdog);

    let watchdog = command.watch();
    restart(last);
    assert_eq!(webhook.wait_to_hear("opened last"), ["opened missed", "opened last"]);
    assert_eq!(watchdog.metrics().sum("task_restarts_total"), Some(1.0));
    assert_eq!(watchdog.open_findings().len(), 2);
}
