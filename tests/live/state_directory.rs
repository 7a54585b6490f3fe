//! A state directory that is damaged, unwritable, full or taken.

use std::fs;

use nix::sys::signal::{SIGKILL, SIGTERM};
use serde_json::Value;

use crate::support::{SmallDisk, StandIn, Webhook, scratch_dir, wait_for};

fn is_refused_and_left_alone(damage: impl Fn(&str) -> String, reason: &str) {
    let (nomad, state) = (StandIn::healthy(), scratch_dir());
    let command = nomad.watchdog().flag("--state-dir", state.path());
    command.watch().stop_with(SIGTERM).expect_code(0);
    let ledger = state.path().join("ledger.json");
    let damaged = damage(&fs::read_to_string(&ledger).unwrap());
    fs::write(&ledger, &damaged).unwrap();

    for complaint in [command.fail_to_start(), command.run(&["doctor"]).expect_code(1).stdout] {
        assert!(complaint.contains(ledger.to_str().unwrap()), "{complaint}");
        assert!(complaint.contains(reason), "{complaint}");
    }
    assert_eq!(fs::read_to_string(&ledger).unwrap(), damaged);
}

#[test]
fn a_ledger_that_is_cut_short_is_refused_and_left_alone() {
    is_refused_and_left_alone(|text| text[..text.len() / 2].into(), "corrupt");
}

#[test]
fn an_empty_ledger_is_not_taken_for_a_first_start() {
    is_refused_and_left_alone(|_| String::new(), "corrupt");
}

#[test]
fn a_newer_ledger_is_refused_and_left_alone() {
    let from_the_future = |text: &str| {
        let mut ledger: Value = serde_json::from_str(text).unwrap();
        ledger["version"] = 99.into();
        ledger.to_string()
    };
    is_refused_and_left_alone(from_the_future, "version 99");
}

#[test]
fn a_directory_that_cannot_be_written_to_is_named() {
    // Permissions would not stop root.
    let scratch = scratch_dir();
    fs::write(scratch.path().join("file"), "").unwrap();
    let state = scratch.path().join("file/state").display().to_string();

    let nomad = StandIn::start();
    let complaint = nomad.watchdog().config(&format!("state_dir = '{state}'")).fail_to_start();
    assert!(complaint.contains("cannot write") && complaint.contains(&state), "{complaint}");
}

#[test]
fn a_second_process_is_turned_away_until_the_first_is_gone() {
    let (nomad, state) = (StandIn::healthy(), scratch_dir());
    let command = nomad.watchdog().flag("--state-dir", state.path());
    let first = command.watch();

    let complaint = command.fail_to_start();
    assert!(complaint.contains("another nomad-watchdog"), "{complaint}");
    assert!(complaint.contains(state.path().to_str().unwrap()), "{complaint}");
    first.wait_until_saved();

    first.stop_with(SIGKILL);
    assert_eq!(command.watch().metrics().sum("silences"), Some(1.0));
}

#[test]
#[ignore = "mounts a file system"]
fn a_full_disk_is_reported_and_costs_neither_an_alert_nor_the_last_ledger() {
    let Some(disk) = SmallDisk::mount() else { return eprintln!("only root can test this") };
    let (nomad, webhook) = (StandIn::healthy(), Webhook::start());
    let command =
        nomad.watchdog().flag("--state-dir", disk.path()).config(&webhook.receiver_config());
    let ledger = || fs::read_to_string(disk.path().join("ledger.json")).unwrap();
    command.watch().stop_with(SIGTERM);
    let saved = ledger();
    disk.fill();
    let complaint = command.fail_to_start();
    assert!(complaint.contains("No space left"), "{complaint}");
    assert_eq!(ledger(), saved);

    disk.free();
    let watchdog = command.watch();
    watchdog.wait_until_saved();
    watchdog.wait_to_log("free, which is kept for the ledger");
    disk.fill();
    nomad.add_broken_job("shop");
    webhook.wait_to_hear("opened shop");
    watchdog.wait_to_log("No space left");
    assert!(watchdog.metrics().sum("ledger_saves_total{outcome=failure}") > Some(0.0));
    assert!(serde_json::from_str::<Value>(&ledger()).is_ok() && !ledger().contains("shop"));

    disk.free();
    nomad.add_broken_job("later");
    wait_for("the ledger to catch up", ledger, |text| text.contains("shop"));
}
