//! What the kill switch and the ledger in variables do when the leader or its settings change.

use nix::sys::signal::SIGTERM;

use crate::support::{
    API_TOKEN, Cluster, Held, LATEST, Relay, Tap, WatchdogCommand, Webhook, in_wards, wait_for,
};

const HA: &str = "ha.enabled = true";

#[test]
#[ignore = "needs Nomad"]
fn a_new_cluster_name_keeps_the_kill_switch() {
    let nomad = Cluster::builder(LATEST).without_clients().start();
    let first = nomad.watchdog().config(HA).watch();
    nomad.watchdog().flag("--url", first.url()).run(&["remediation", "halt"]).expect_code(0);
    first.stop_with(SIGTERM).expect_code(0);

    let renamed = nomad.watchdog().config(HA).config("cluster = 'production'").watch();
    assert_eq!(renamed.metrics().sum("remediation_halted"), Some(1.0));
}

#[test]
#[ignore = "needs Nomad"]
fn copies_that_are_cut_off_take_no_halt_and_do_not_seem_ready() {
    let (nomad, webhook) = (Cluster::builder(LATEST).without_clients().start(), Webhook::start());
    let relay = Relay::over_tcp(nomad.servers[0].http_address());
    // It goes blind while its lease still holds, and cannot record that.
    let config = format!("{HA}\n{}", webhook.receiver_config());
    let with = |more| WatchdogCommand::new(relay.url()).config(more).config(&config);
    let (leader, behind_relay) = (with("").watch(), with("thresholds.blind = '1s'"));
    leader.reload(&behind_relay, "success");
    let standby = behind_relay.start();
    let readiness = || standby.status_of("/readyz");
    wait_for("the standby to be ready", readiness, |&status| status == 200);
    // With a token of its own it does not check in, so nobody can ask it.
    let successor = nomad.watchdog().config(HA).env("NOMAD_WATCHDOG_API_TOKEN", API_TOKEN).start();

    relay.cut();
    wait_for("the standby to admit it", readiness, |&status| status == 503);
    successor.wait_for_metric("leader", 1.0);
    let halt = nomad.watchdog().flag("--url", leader.url()).run(&["remediation", "halt"]);
    let complaint = halt.expect_code(2).stderr;
    assert!(complaint.contains("may no longer be the leader"), "{complaint}");
    webhook.wait_to_hear("opened watchdog_blind");

    relay.mend();
    webhook.wait_to_hear("resolved watchdog_blind");
    wait_for("the standby to be ready again", readiness, |&status| status == 200);
}

#[test]
#[ignore = "needs Nomad"]
fn a_fix_by_hand_heeds_a_halt_in_the_variables_or_says_that_it_cannot_find_them() {
    let nomad = Cluster::start(LATEST);
    in_wards(
        &nomad,
        LATEST,
        &[("halted", |ward| {
            let service = ward.nomad.watchdog().config(HA).watch();
            let cli = ward.nomad.watchdog().flag("--url", service.url());
            cli.run(&["remediation", "halt"]).expect_code(0);
            ward.submit_unplaceable();
            let fix = |ha: &str| {
                let file = "thresholds.deployment_grace = '2s'\nthresholds.deployment_quiet = '2s'
                [remediation]\nmode = 'enforce'\njobs = ['halted/*']\nactions = ['fail_unplaced']";
                let command = WatchdogCommand::new(&ward.tap.url()).config(ha).config(file);
                command.run(&["check", "--fix", "--yes"])
            };

            let shown = || fix("").stdout;
            wait_for("check to refuse", shown, |it| it.contains("remediation is halted"));
            let complaint = fix("ha = { enabled = true, path = 'other' }").expect_code(2).stderr;
            assert!(complaint.contains("no ledger under other/main"), "{complaint}");
            assert!(ward.tap.writes().is_empty());
        })],
    );
}

#[test]
#[ignore = "needs Nomad"]
fn a_copy_that_is_stopped_before_it_has_the_ledger_releases_the_lock() {
    let nomad = Cluster::builder(LATEST).without_clients().start();
    let tap = Tap::before(nomad.url());
    tap.hold(Held { path: Some("/v1/var/nomad-watchdog/main/ledger"), ..Held::default() });
    // A lease that outlasts the test's patience shows that the lock was released.
    let config = format!("{HA}\nha.lock_ttl = '5m'");
    let stopped = WatchdogCommand::new(&tap.url()).config(&config).start();
    tap.wait_to_hold();
    stopped.stop_with(SIGTERM).expect_code(0);

    nomad.watchdog().config(&config).start().wait_for_metric("leader", 1.0);
}
