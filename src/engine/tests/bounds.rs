//! What the engine keeps stays bounded on a busy cluster, and forgetting makes nothing news again.

use super::world::*;
use crate::engine::detect::Detector;
use crate::engine::{AllocationPhase, CauseKind, Engine, ReplacementKind};
use crate::model::*;

fn child(number: usize) -> String {
    format!("mail/dispatch-1798167000-{number:08}")
}

fn complete(world: &World, job: &str) -> u32 {
    let groups = world.harness.view().snapshot().groups;
    groups[&(key(job), "web".into())].by_phase[AllocationPhase::Complete as usize]
}

/// Runs a child to its end.
fn dispatch(world: &mut World, number: usize, crashes: usize) {
    let name = child(number);
    world.register(&name, JobKind::Batch, 1);
    let id = world.run(&name, 0, "node-a");
    (0..crashes).for_each(|_| world.crash(&id));
    world.allocation(&id, |it| it.status = ClientStatus::Complete);
    let job = JobReport { dead: true, ..world.jobs[&*name].1.clone() };
    world.write(vec![Object::Job(job)]);
}

fn failures(world: &World) -> usize {
    world.harness.engine.detector.failures_of(&key("mail"))
}

fn dispatcher() -> World {
    let mut world = World::new();
    world.register("mail", JobKind::Batch, 1);
    world
}

#[test]
fn only_the_last_thousand_finished_children_are_kept_whatever_is_listed_or_repeated() {
    let mut world = dispatcher();
    world.register(&child(9_999), JobKind::Batch, 1);
    world.place(&child(9_999), 0, "node-a");
    dispatch(&mut world, 0, 3);
    let (index, first) = world.jobs[&*child(0)].clone();
    (1..1_200).for_each(|number| dispatch(&mut world, number, 0));

    world.tell(vec![Observation::Changed { index, object: Object::Job(first) }]);
    for _ in 0..2 {
        // With the parent, and the oldest child, which has not finished.
        assert_eq!(world.harness.engine.cluster.jobs().count(), 1_002);
        assert!(world.harness.engine.cluster.job(&key(&child(199))).is_none());
        assert!(world.harness.engine.cluster.job(&key(&child(200))).is_some());
        assert_eq!(complete(&world, "mail"), 1_000);
        world.list();
    }
    // Seen twice, its three crashes would make a loop.
    assert_eq!(world.restarts("mail", CauseKind::Crash), 3);
    assert_eq!(failures(&world), 3);
    assert_eq!(world.harness.view().runs(&key("mail")).unwrap().outcomes["succeeded"], 1_200);
    world.wait(MINUTE * 11);
    assert_eq!(world.firing(), ["allocation_stuck/pending", "batch_overdue/overrunning"]);

    world.cold_start();
    assert_eq!(world.harness.engine.cluster.jobs().count(), 1_002);
    assert!(world.harness.engine.cluster.job(&key(&child(1_199))).is_some());
}

#[test]
fn a_new_write_to_a_forgotten_child_repeats_none_of_its_crashes() {
    let mut world = dispatcher();
    dispatch(&mut world, 0, 3);
    let id = world.allocations.keys().next().unwrap().clone();
    (1..1_100).for_each(|number| dispatch(&mut world, number, 0));
    assert!(world.harness.engine.cluster.job(&key(&child(0))).is_none());

    world.allocation(&id, |it| it.desire = Desire::NotNeeded);

    assert_eq!(world.restarts("mail", CauseKind::Crash), 3);
    assert_eq!(failures(&world), 3);
    assert_eq!(world.harness.view().runs(&key("mail")).unwrap().outcomes["succeeded"], 1_100);
}

#[test]
fn one_write_dated_far_ahead_does_not_keep_the_ledger_from_shrinking() {
    let mut world = World::new();
    let [odd, crashing] = world.service("shop", 2).try_into().unwrap();
    let (index, mut report) = world.allocations[&odd].clone();
    report.modified_at = world.now + HOUR * 700;
    world.tell(vec![Observation::Changed { index, object: Object::Allocation(report) }]);
    world.crash(&crashing);
    assert!(world.ledger().contains("departed"));
    world.wait(HOUR);
    assert!(!world.ledger().contains("departed"));
}

#[test]
fn children_that_come_and_go_leave_little_behind_even_while_blind() {
    let mut world = dispatcher();
    world.go_blind();
    world.is_stream_cut = false;
    let mut size_after = |numbers: std::ops::Range<usize>| {
        for number in numbers {
            dispatch(&mut world, number, 0);
            world.purge(&child(number));
        }
        let Engine { cluster, detector: Detector { dirty, rechecks, .. }, .. } =
            &world.harness.engine;
        format!("{cluster:?}{dirty:?}{rechecks:?}").len()
    };
    let (early, late) = (size_after(0..4_100), size_after(4_100..5_000));
    assert!(late < early + 100, "{early} grew to {late}");
}

fn roll(world: &mut World, mut id: Id, times: usize) {
    for _ in 0..times {
        id = world.replace(&id, "node-a", |it| it.desire = Desire::Update);
    }
}

#[test]
fn a_group_keeps_its_newest_complete_allocations_and_counts_each_replacement_once() {
    let mut world = World::new();
    let id = world.service("shop", 1).remove(0);
    roll(&mut world, id, 1_400);
    let kept = complete(&world, "shop");
    assert!((250..=500).contains(&kept), "{kept}");

    world.list();

    assert_eq!(complete(&world, "shop"), kept);
    assert_eq!(world.replacements("shop", ReplacementKind::JobUpdate), 1_400);
    assert_eq!(world.said, []);
}

#[test]
fn a_batch_job_keeps_as_many_complete_allocations_as_it_asked_for() {
    let mut world = World::new();
    world.register("sums", JobKind::Batch, 600);
    for slot in 0..600 {
        let id = world.run("sums", slot, "node-a");
        world.allocation(&id, |it| it.status = ClientStatus::Complete);
    }
    assert_eq!(complete(&world, "sums"), 600);
}

#[test]
fn a_large_rollout_neither_swells_the_ledger_nor_crowds_a_failure_out_of_it() {
    let mut world = World::new();
    let [rolled, failing] = world.service("shop", 2).try_into().unwrap();
    roll(&mut world, rolled, 1_500);
    world.crash(&failing);
    world.fail(&failing);
    world.replace(&failing, "node-a", |it| it.desire = Desire::Stop);
    let (ledger, firing) = (world.ledger(), world.firing());
    assert_eq!(ledger.matches("departed").count(), 1_001);

    world.said.clear();
    world.resume_from(&ledger);
    world.list();

    assert_eq!(world.restarts("shop", CauseKind::Crash), 0);
    assert_eq!(world.replacements("shop", ReplacementKind::Failed), 0);
    assert_eq!((world.firing(), world.said), (firing, Vec::new()));
}

#[test]
fn a_backlog_that_is_judged_at_once_loses_no_restart() {
    let mut world = World::new();
    let id = world.service("shop", 1).remove(0);
    world.is_stream_cut = true;
    for _ in 0..5 {
        world.crash(&id);
        let (index, report) = world.allocations[&id].clone();
        let event = Observation::Changed { index, object: Object::Allocation(report) };
        world.harness.engine.handle(world.now, Input::Observations(vec![event]));
    }
    assert_eq!(world.firing(), NOTHING);

    world.tell(Vec::new());

    assert_eq!(world.restarts("shop", CauseKind::Crash), 5);
    assert_eq!(world.firing(), ["crash_loop/crash", "unexpected_restart/crash"]);
}
