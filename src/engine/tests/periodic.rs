use super::world::*;
use crate::model::JobKind;

fn hourly(prohibits_overlap: bool) -> World {
    let mut world = World::new();
    world.periodic("report", "0 * * * *", prohibits_overlap);
    world
}

#[test]
fn two_launches_must_pass_with_no_child() {
    let mut world = hourly(false);
    for _ in 0..3 {
        world.wait(HOUR * 2);
        let child = world.launch("report");
        world.set_dead(&child, true);
    }
    let live = world.assert_fires_after(HOUR * 2 + MINUTE, "periodic_missed/not_launched");
    world.cold_start();
    assert_eq!(world.the_finding().started_at, live.started_at);
    world.launch("report");
    assert_eq!(world.firing(), NOTHING);
}

#[test]
fn a_child_that_never_ends_blocks_the_rest_and_its_end_is_not_the_schedulers_fault() {
    let mut world = hourly(true);
    let child = world.launch("report");
    let finding = world.assert_fires_after(HOUR * 2 + MINUTE, "periodic_missed/overlap_blocked");
    assert!(finding.summary.contains(&child));
    world.cold_start();
    assert_eq!(world.firing(), ["periodic_missed/overlap_blocked"]);
    world.set_dead(&child, true);
    world.wait(HOUR);
    assert_eq!(world.firing(), NOTHING);
}

#[test]
fn children_that_nomad_collected_before_the_watch_are_not_missed() {
    let mut world = hourly(false);
    world.wait(HOUR * 100);
    world.cold_start();
    assert_eq!(world.firing(), NOTHING);
    world.stop("report");
    world.wait(HOUR * 100);
    assert_eq!(world.firing(), NOTHING);
}

#[test]
fn a_launch_whose_child_nomad_has_collected_is_remembered_across_a_restart() {
    let mut world = hourly(false);
    for _ in 0..5 {
        world.wait(HOUR);
        let child = world.launch("report");
        world.purge(&child);
    }
    world.hand_over();
    world.list();
    assert_eq!(world.firing(), NOTHING);
}

#[test]
fn a_schedule_that_cannot_be_read_is_said_not_to_be_judged() {
    let mut world = World::new();
    world.register("backup", JobKind::Batch, 1);
    world.new_version("backup", |spec| spec.has_unreadable_schedule = true);
    let [unjudged] = &world.harness.view().unjudged()[..] else { panic!() };
    assert!(unjudged.detail.starts_with("the launches of backup are not judged"));
    world.stop("backup");
    assert!(world.harness.view().unjudged().is_empty());
}
