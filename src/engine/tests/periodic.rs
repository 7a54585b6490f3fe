use jiff::tz::TimeZone;

use super::world::*;
use crate::model::*;

/// A world starts on the hour.
fn hourly(prohibits_overlap: bool) -> World {
    let mut world = World::new();
    world.register("report", JobKind::Batch, 1);
    world.new_version("report", |spec| {
        spec.schedule = Schedule::new(&["0 * * * *".into()], TimeZone::UTC, prohibits_overlap)
    });
    world
}

fn launch(world: &mut World) -> String {
    let child = format!("report/periodic-{}", world.now.unix_seconds() as u64);
    world.register(&child, JobKind::Batch, 1);
    child
}

fn finish(world: &mut World, child: &str) {
    world.write(vec![Object::Job(JobReport { dead: true, ..world.jobs[child].1.clone() })]);
}

#[test]
fn two_launches_must_pass_with_no_child() {
    let mut world = hourly(false);
    for _ in 0..3 {
        world.wait(HOUR * 2);
        let child = launch(&mut world);
        finish(&mut world, &child);
    }
    let live = world.assert_fires_after(HOUR * 2 + MINUTE, "periodic_missed/not_launched");
    world.cold_start();
    assert_eq!(world.the_finding().started_at, live.started_at);
    launch(&mut world);
    assert_eq!(world.firing(), NOTHING);
}

#[test]
fn a_child_that_never_ends_blocks_the_rest_and_its_end_is_not_the_schedulers_fault() {
    let mut world = hourly(true);
    let child = launch(&mut world);
    let finding = world.assert_fires_after(HOUR * 2 + MINUTE, "periodic_missed/overlap_blocked");
    assert!(finding.summary.contains(&child));
    world.cold_start();
    assert_eq!(world.firing(), ["periodic_missed/overlap_blocked"]);
    finish(&mut world, &child);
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
        let child = launch(&mut world);
        world.purge(&child);
    }
    world.hand_over();
    world.list();
    assert_eq!(world.firing(), NOTHING);
}
