//! What keeps an allowed action from being taken, or from being taken twice.

use std::thread;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::{Cluster, Held, LATEST, Ward, Watchdog, WatchdogCommand, in_wards, wait_for};

const FAIL_UNPLACED: &str = "actions = ['fail_unplaced']";
const NO_WRITES: [&str; 0] = [];

#[test]
#[ignore = "needs Nomad"]
fn the_guards_hold_on_1_7() {
    guards_hold("1.7.7");
}

#[test]
#[ignore = "needs Nomad"]
fn the_guards_hold_on_1_11() {
    guards_hold(LATEST);
}

fn guards_hold(version: &'static str) {
    in_wards(
        &Cluster::builder(version).acls().start(),
        version,
        &[
            ("mended", a_deployment_mended_between_decision_and_action_is_not_touched),
            ("dry", a_dry_run_writes_nothing),
            ("halted", the_kill_switch_is_remembered_across_a_restart),
            ("timeout", a_request_that_times_out_is_not_sent_again),
            ("denied", a_missing_capability_is_named),
            ("fix", check_shows_what_it_would_do_and_fix_does_it_once),
            ("fix-halted", the_kill_switch_stops_a_fix_that_is_under_way),
        ],
    );
}

fn remediation(watchdog: &Watchdog, verb: &str) -> String {
    let command = WatchdogCommand::new(&watchdog.url()).flag("--url", watchdog.url());
    command.run(&["remediation", verb]).expect_code(0).stdout
}

/// A watchdog that is halted before there is any trouble.
fn halted(command: &WatchdogCommand) -> Watchdog {
    let watchdog = command.watch();
    assert!(remediation(&watchdog, "halt").contains("halted"));
    watchdog
}

fn a_deployment_mended_between_decision_and_action_is_not_touched(ward: &Ward) {
    let watchdog = halted(&ward.enforcing(""));
    let deployment = ward.nomad.wedge(&ward.shop, &ward.gate);
    watchdog.wait_to_decide("replace_canary refused", "halted");

    let look = Held { path: Some("/v1/job/shop"), ..Held::default() };
    ward.tap.hold(look);
    remediation(&watchdog, "resume");
    ward.tap.wait_to_hold();
    // Any earlier, and it could go blind before it looks.
    ward.tap.hold(Held { events: true, ..look });
    let canary = deployment["TaskGroups"]["web"]["PlacedCanaries"][0].as_str().unwrap();
    ward.nomad.api.put(&ward.path(&format!("allocation/{canary}/stop")), &json!({}));
    ward.nomad.wait_for_deployment(&ward.shop, "get a new canary", |deployment| {
        deployment["TaskGroups"]["web"]["PlacedCanaries"][1].is_string()
    });
    // Only the fresh read can tell it.
    ward.tap.hold(Held { events: true, ..Held::default() });
    watchdog.wait_to_decide("replace_canary abandoned", "gone away or changed");

    ward.tap.hold(Held::default());
    ward.nomad.wait_until_deployed(&ward.shop);
    assert_eq!(ward.status_of(&deployment), "successful");
    assert_eq!(ward.tap.writes(), NO_WRITES);
}

fn a_dry_run_writes_nothing(ward: &Ward) {
    let deployment = ward.nomad.wedge(&ward.shop, &ward.gate);
    let watchdog = ward.command("dry_run", &[ward.policy()], "").watch();

    watchdog.wait_to_decide("replace_canary dry_run", "would replace canary");
    watchdog.wait_to_decide("fail_deployment dry_run", "would fail deployment");
    assert_eq!(ward.tap.writes(), NO_WRITES);
    assert_eq!(ward.status_of(&deployment), "running");
}

fn the_kill_switch_is_remembered_across_a_restart(ward: &Ward) {
    let command = ward.enforcing(FAIL_UNPLACED);
    halted(&command).stop_with(Signal::SIGKILL);
    let deployment = ward.submit_unplaceable();
    let watchdog = command.watch();

    watchdog.wait_to_decide("fail_unplaced refused", "halted");
    watchdog.wait_for_metric("remediation_halted", 1.0);
    let status = remediation(&watchdog, "status");
    assert!(status.contains("will not fail deployment") && status.contains("halted since"));
    assert_eq!(ward.tap.writes(), NO_WRITES);

    remediation(&watchdog, "resume");
    watchdog.wait_to_decide("fail_unplaced helped", "");
    assert_eq!(ward.status_of(&deployment), "failed");
}

fn a_request_that_times_out_is_not_sent_again(ward: &Ward) {
    let deployment = ward.submit_unplaceable();
    let command = ward.enforcing(&format!("{FAIL_UNPLACED}\npatience = '1s'"));
    ward.tap.hold(Held { writes: true, ..Held::default() });
    let watchdog = command.watch();

    watchdog.wait_to_decide("fail_unplaced attempted", "not be sent again");
    ward.tap.hold(Held::default());
    watchdog.wait_to_decide("fail_unplaced failed", "a person has to take over");
    watchdog.stop_with(Signal::SIGTERM);
    let shown = || command.run(&["check", "--fix", "--yes"]).stdout;
    wait_for("a fix to be refused too", shown, |it| it.contains("tried already"));
    assert_eq!(ward.status_of(&deployment), "running");
    assert_eq!(ward.tap.writes(), ["deployment/fail"]);
}

fn a_missing_capability_is_named(ward: &Ward) {
    let deployment = ward.submit_unplaceable();
    let watchdog = ward.command("enforce", &["read"], FAIL_UNPLACED).watch();

    watchdog.wait_to_decide(
        "fail_unplaced failed",
        "fail-deployment or submit-job in namespace denied",
    );
    assert_eq!(ward.status_of(&deployment), "running");
    assert_eq!(ward.tap.writes(), ["deployment/fail"]);
}

fn check_shows_what_it_would_do_and_fix_does_it_once(ward: &Ward) {
    let deployment = ward.nomad.wedge(&ward.shop, &ward.gate);
    // The new canary stays on trial, so the trouble outlasts the fix.
    ward.close_gate();
    let command = ward.enforcing("");
    let shown = || command.check().stdout;
    wait_for("check to show a plan", shown, |it| it.contains("would replace canary"));
    let complaint = command.run(&["check", "--fix"]).expect_code(2).stderr;
    assert!(complaint.contains("--yes"), "{complaint}");
    assert_eq!(ward.tap.writes(), NO_WRITES);

    let try_to_fix = || command.run(&["check", "--fix", "--yes"]).stdout;
    // On a busy machine it rightly gives up a plan that has grown stale.
    let fix = || wait_for("a fix", try_to_fix, |it| !it.contains("saving the ledger took so long"));
    let done = fix();
    assert!(done.contains("asked Nomad to replace canary"), "{done}");
    assert_eq!(ward.tap.writes(), ["allocation/stop"]);

    ward.nomad.wait_for_deployment(&ward.shop, "lose its new canary", |deployment| {
        deployment["TaskGroups"]["web"]["UnhealthyAllocs"] == 2
    });
    let done = fix();
    assert!(done.contains("asked Nomad to fail deployment"), "{done}");
    assert_eq!(ward.tap.writes(), ["allocation/stop", "deployment/fail"]);
    assert_eq!(ward.status_of(&deployment), "failed");
}

fn the_kill_switch_stops_a_fix_that_is_under_way(ward: &Ward) {
    ward.submit_unplaceable();
    let service = ward.command("off", &["read"], "").watch();
    let command = ward.enforcing(FAIL_UNPLACED);
    let shown = || command.check().stdout;
    wait_for("check to show a plan", shown, |it| it.contains("would fail"));

    ward.tap.hold(Held { path: Some("/v1/job/shop/deployments"), ..Held::default() });
    let done = thread::scope(|scope| {
        let fix = scope.spawn(|| command.run(&["check", "--fix", "--yes"]).stdout);
        ward.tap.wait_to_hold();
        remediation(&service, "halt");
        ward.tap.hold(Held::default());
        fix.join().unwrap()
    });
    assert!(done.contains("remediation is halted"), "{done}");
    assert_eq!(ward.tap.writes(), NO_WRITES);
}
