//! Periodic jobs that are not launched.

use std::fs;

use crate::support::{Cluster, Job, LATEST};

#[test]
#[ignore = "needs Nomad"]
fn a_run_that_never_ends_is_blamed_for_the_launches_it_prevents() {
    let nomad = Cluster::start(LATEST);
    let gate = nomad.path("gate");
    fs::write(&gate, "").unwrap();
    let command = nomad.watchdog().config("thresholds.periodic_grace = '6s'");
    let watchdog = command.watch();

    let frequent = |id| Job::from_file("frequent", id).with("id", id);
    nomad.submit(&frequent("healthy"));
    nomad.submit(&frequent("backup").with("gate_file", gate.display()));

    let blocked = ["periodic_missed/overlap_blocked backup"];
    let ([live], [cold]) =
        (watchdog.wait_for_exactly(blocked), command.check_finds_exactly(blocked));
    assert_eq!((&cold.id, cold.started_at), (&live.id, live.started_at));
    live.expect_to_say("backup/periodic-");

    nomad.follow(&live, &["job stop"]);
    fs::remove_file(&gate).unwrap();
    watchdog.wait_for_exactly([]);
    command.check_finds_exactly([]);
    watchdog.expect_never_reported(&["healthy"]);
}
