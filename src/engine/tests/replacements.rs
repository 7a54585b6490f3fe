use super::world::*;
use crate::engine::ReplacementKind;
use crate::model::*;

#[test]
fn each_involuntary_replacement_is_reported_once_and_forgotten() {
    type End = fn(&mut AllocationReport);
    let cases: [(End, _); 4] = [
        (|it| it.status = ClientStatus::Failed, ReplacementKind::Failed),
        (
            |it| (it.desire, it.status) = (Desire::Stop, ClientStatus::Lost),
            ReplacementKind::NodeLost,
        ),
        (|it| it.status = ClientStatus::Unknown, ReplacementKind::NodeLost),
        (|it| it.desire = Desire::Evict { by: None }, ReplacementKind::Preempted),
    ];
    for (end, cause) in cases {
        let mut world = World::new();
        let id = world.service("shop", 1).remove(0);
        world.replace(&id, "node-a", end);
        world.list();
        assert_eq!(world.firing(), [format!("unexpected_replacement/{}", <&str>::from(cause))]);
        assert_eq!(world.replacements("shop", cause), 1);
        world.wait(MINUTE * 10);
        assert_eq!(world.firing(), NOTHING);
    }
}

#[test]
fn a_lost_allocation_that_returns_and_stops_counts_once() {
    let mut world = World::new();
    let id = world.service("shop", 1).remove(0);
    world.replace(&id, "node-a", |it| (it.desire, it.status) = (Desire::Stop, ClientStatus::Lost));
    for status in [ClientStatus::Running, ClientStatus::Lost, ClientStatus::Complete] {
        world.allocation(&id, |it| it.status = status);
    }
    assert_eq!(world.replacements("shop", ReplacementKind::NodeLost), 1);
}

#[test]
fn drains_and_operators_stops_are_counted_but_not_reported() {
    let mut world = World::new();
    world.add_node("node-b");
    let ids = world.service("shop", 2);
    world.replace(&ids[0], "node-b", |it| it.desire = Desire::Migrate);
    world.node("node-a", |node| (node.draining, node.eligible) = (true, false));
    world.replace(&ids[1], "node-b", |it| it.desire = Desire::Migrate);
    let counts = [ReplacementKind::Operator, ReplacementKind::Drain]
        .map(|cause| world.replacements("shop", cause));
    assert_eq!((counts, world.said.len()), ([1, 1], 0));
}

#[test]
fn an_update_is_unexpected_only_if_the_group_runs_the_same_thing() {
    type Change = fn(&mut JobSpec);
    let cases: [(Change, &[&str]); 5] = [
        (|spec| spec.groups[0].count = 2, &["unexpected_replacement/no_spec_change/scale"]),
        (
            |spec| spec.groups[0].fields = fingerprints("Update", 2),
            &["unexpected_replacement/no_spec_change/job_update"],
        ),
        (|spec| spec.groups[0].tasks[0].fields = fingerprints("Env", 2), &[]),
        (|spec| spec.fields = fingerprints("FromALaterNomad", 1), &[]),
        // The version in between, never seen, may be what it was replaced for.
        (|spec| spec.version += 1, &[]),
    ];
    for (change, expected) in cases {
        let mut world = World::new();
        let id = world.service("shop", 1).remove(0);
        world.cold_start();
        world.new_version("shop", change);
        world.replace(&id, "node-a", |it| it.desire = Desire::Update);
        assert_eq!(world.firing(), expected);
    }
}

#[test]
fn a_scale_in_the_middle_of_a_rollout_does_not_make_the_rest_of_it_unexpected() {
    let mut world = World::new();
    let ids = world.service("shop", 2);
    world.new_version("shop", |spec| spec.groups[0].tasks[0].fields = fingerprints("Env", 2));
    world.replace(&ids[0], "node-a", |it| it.desire = Desire::Update);
    world.new_version("shop", |spec| spec.groups[0].count = 3);
    world.replace(&ids[1], "node-a", |it| it.desire = Desire::Update);
    assert_eq!((world.replacements("shop", ReplacementKind::JobUpdate), world.said.len()), (2, 0));
}

#[test]
fn an_allocation_that_a_promoted_canary_supersedes_was_replaced_and_one_scaled_away_was_not() {
    let mut world = World::new();
    let ids = world.service("shop", 2);
    world.new_version("shop", |spec| spec.groups[0].count = 1);
    world.deploy("shop", |it| it.groups[0].desired_canaries = 1);
    world.place_canary("shop");
    world.deployment("shop", |it| it.groups[0].promoted = true);
    for id in &ids {
        world.allocation(id, |it| it.desire = Desire::NotNeeded);
    }
    assert_eq!(world.replacements("shop", ReplacementKind::NoSpecChange), 1);
}

#[test]
fn a_stopped_job_and_a_system_job_on_a_vanished_node_raise_nothing() {
    let mut world = World::new();
    let stopped = world.service("shop", 1).remove(0);
    world.stop("shop");
    world.register("agent", JobKind::System, 1);
    let system = world.run("agent", 0, "node-a");
    for id in [stopped, system] {
        world.allocation(&id, |it| (it.desire, it.status) = (Desire::Stop, ClientStatus::Lost));
    }
    assert_eq!(world.said, []);
}

#[test]
fn a_failure_names_the_task_and_its_exit() {
    let mut world = World::new();
    let id = world.service("shop", 1).remove(0);
    world.fail(&id);
    world.replace(&id, "node-a", |it| it.desire = Desire::Stop);
    let summary = "shop.web: an allocation on node-a was replaced: task app failed after it exited with code 1";
    assert_eq!(world.the_finding().summary, summary);
}
