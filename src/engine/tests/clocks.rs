//! A clock that is wrong, and is then set right.

use super::world::*;
use crate::engine::{CauseKind, Route};
use crate::model::*;

const YEAR: std::time::Duration = std::time::Duration::from_hours(24 * 365);

/// The engine hears of what `happen` does while its clock is a year ahead.
fn a_year_ahead(world: &mut World, happen: impl FnOnce(&mut World)) {
    world.is_stream_cut = true;
    happen(world);
    world.now = world.now + YEAR;
    std::mem::take(&mut world.missed).into_iter().for_each(|frame| world.tell(frame));
    (world.now, world.is_stream_cut) = (world.now - YEAR, false);
}

#[test]
fn a_finding_from_while_the_clock_was_ahead_ends_on_time_also_in_the_next_process() {
    for is_handed_over in [false, true] {
        let mut world = World::routed([route("pager")]);
        let id = world.service("shop", 1).remove(0);
        a_year_ahead(&mut world, |world| world.crash(&id));
        if is_handed_over {
            world.hand_over();
        }
        world.list();
        world.wait(MINUTE * 11);
        let expected =
            ["Opened", "Resolved"].map(|kind| format!("{kind} unexpected_restart/crash"));
        assert_eq!(world.take_sent(), expected);
    }
}

#[test]
fn reminders_go_on_after_the_clock_is_set_back() {
    let mut world = World::routed([Route { repeat_interval: Some(MINUTE), ..route("hook") }]);
    let id = world.service("shop", 1).remove(0);
    a_year_ahead(&mut world, |world| world.crash(&id));
    world.tell(Vec::new());
    world.take_sent();
    world.wait(MINUTE);
    assert_eq!(world.take_sent(), ["Reminder unexpected_restart/crash"]);
}

#[test]
fn a_deployment_from_while_the_clock_was_ahead_can_still_stall() {
    let mut world = World::new();
    world.service("shop", 1);
    a_year_ahead(&mut world, |world| {
        world.deploy("shop", |it| it.status = DeploymentStatus::Paused)
    });
    world.tell(Vec::new());
    world.assert_fires_after(HOUR, "deployment_stalled/paused");
}

#[test]
fn a_clock_that_was_ahead_does_not_turn_later_restarts_into_history() {
    let mut world = World::new();
    a_year_ahead(&mut world, |world| world.register("shop", JobKind::Service, 1));
    world.go_blind();
    let id = world.run("shop", 0, "node-a");
    world.crash(&id);
    world.list();
    assert_eq!(world.restarts("shop", CauseKind::Crash), 1);
}

#[test]
fn a_clock_that_is_behind_does_not_make_the_next_process_count_a_restart_again() {
    let mut world = World::new();
    let id = world.service("shop", 1).remove(0);
    world.is_stream_cut = true;
    world.crash(&id);
    world.now = world.now - MINUTE * 30;
    world.list();
    assert_eq!(world.restarts("shop", CauseKind::Crash), 1);
    world.wait(MINUTE * 15);
    world.hand_over();
    world.list();
    assert_eq!(world.restarts("shop", CauseKind::Crash), 0);
}

#[test]
fn a_failed_run_that_expired_while_the_clock_was_ahead_is_reported_when_it_is_set_back() {
    let mut world = World::new();
    world.register("import", JobKind::Batch, 1);
    let id = world.run("import", 0, "node-a");
    a_year_ahead(&mut world, |world| {
        world.fail(&id);
        world.set_dead("import", true);
    });
    world.wait(MINUTE);
    assert_eq!(world.firing(), ["batch_failed/failed"]);
    world.wait(DAY);
    assert_eq!(world.firing(), NOTHING);
}
