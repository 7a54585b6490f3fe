//! `job_degraded` and `allocation_stuck`.

use std::sync::Arc;

use super::world::*;
use crate::model::*;

#[test]
fn a_short_job_says_why_and_resolves_when_it_is_whole() {
    type Setup = fn(&mut World, &Id);
    let cases: [(Setup, &str); 4] = [
        (|_, _| {}, "rescheduling has given up"),
        (|world, id| world.allocation(id, |it| it.has_follow_up = true), "reschedule delay"),
        (|world, _| world.run_out_of_memory("shop"), "memory is exhausted on 1 node"),
        (
            |world, _| world.deploy("shop", |_| {}),
            "unfinished deployment is blocking new allocations",
        ),
    ];
    for (setup, why) in cases {
        let mut world = World::new();
        let id = world.service("shop", 2).remove(0);
        world.fail(&id);
        setup(&mut world, &id);
        let finding = world.assert_fires_after(MINUTE * 5, "job_degraded/below_count");
        assert!(finding.summary.contains(why), "{}", finding.summary);
        world.run("shop", 0, "node-a");
        assert_eq!(world.firing(), NOTHING);
    }
}

#[test]
fn a_job_with_nothing_running_is_critical_and_found_cold_with_its_true_start() {
    let mut world = World::new();
    let id = world.service("shop", 1).remove(0);
    world.fail(&id);
    let live = world.assert_fires_after(MINUTE, "job_degraded/none_running");
    world.wait(HOUR * 48);
    world.cold_start();
    assert_eq!(
        (world.the_finding().severity, world.the_finding().started_at),
        (Severity::Critical, live.started_at)
    );
}

#[test]
fn jobs_that_are_meant_to_run_nothing_are_not_degraded() {
    let mut world = World::new();
    world.register("zero", JobKind::Service, 0);
    world.register("batch", JobKind::Batch, 3);
    world.register("stopped", JobKind::Service, 3);
    world.stop("stopped");
    // All that a Nomad before 1.7.5 tells of a purge.
    world.register("purged", JobKind::Service, 3);
    world.evaluate("purged", EvaluationTrigger::Deregistration, Vec::new());
    world.wait(HOUR);
    assert_eq!(world.said, []);
}

#[test]
fn a_count_that_waits_for_a_promotion_is_no_shortage() {
    let mut world = World::new();
    world.service("shop", 1);
    world.new_version("shop", |spec| spec.groups[0].count = 5);
    world.deploy("shop", |it| it.groups[0].desired_canaries = 1);
    let canary = world.place_canary("shop");
    world.set_health(&canary, true);
    world.wait(MINUTE * 50);
    assert_eq!(world.said, []);
}

#[test]
fn a_slow_start_is_no_shortage_until_it_is_stuck() {
    let mut world = World::new();
    world.register("shop", JobKind::Service, 1);
    let id = world.place("shop", 0, "node-a");
    world.assert_fires_after(MINUTE * 10, "allocation_stuck/pending");
    world.wait(MINUTE);
    assert_eq!(
        (world.firing().len(), world.incidents()),
        (2, vec!["allocation_stuck/pending".into()])
    );
    world.cold_start();
    assert_eq!(world.firing(), ["allocation_stuck/pending", "job_degraded/none_running"]);
    world.task_events(&id, [TaskEventKind::Started]);
    assert_eq!(world.firing(), NOTHING);
}

#[test]
fn an_allocation_is_not_stopping_only_well_past_its_own_kill_timeout() {
    let mut world = World::new();
    let id = world.service("shop", 1).remove(0);
    world.wait(MINUTE);
    world.new_version("shop", |spec| {
        (spec.groups[0].count, spec.groups[0].stop_timeout) = (0, HOUR)
    });
    world.allocation(&id, |it| it.desire = Desire::NotNeeded);
    world.assert_fires_after(HOUR + MINUTE * 5, "allocation_stuck/not_stopping");
    world.allocation(&id, |it| it.status = ClientStatus::Complete);
    assert_eq!(world.firing(), NOTHING);
}

#[test]
fn a_poststop_task_may_take_its_time() {
    let mut world = World::new();
    world.register_with("shop", JobKind::Service, 1, &[("cleanup", Lifecycle::Poststop)]);
    let id = world.run("shop", 0, "node-a");
    world.wait(MINUTE);
    world.stop("shop");
    world.allocation(&id, |it| it.desire = Desire::NotNeeded);
    world.task_events(&id, [exit(130), TaskEventKind::Killed]);
    world.events_of(&id, "cleanup", [TaskEventKind::Started]);
    world.wait(HOUR);
    assert_eq!(world.said, []);
}

#[test]
fn a_task_that_started_just_before_its_stop_is_no_poststop_task() {
    let mut world = World::new();
    let id = world.service("shop", 1).remove(0);
    world.stop("shop");
    world.allocation(&id, |it| it.desire = Desire::NotNeeded);
    world.assert_fires_after(MINUTE * 5 + SECOND * 5, "allocation_stuck/not_stopping");
}

#[test]
fn two_live_allocations_are_duplicates_only_with_one_name_and_version() {
    let mut world = World::new();
    world.service("shop", 1);
    world.new_version("shop", |_| {});
    world.run("shop", 0, "node-a");
    world.wait(HOUR);
    let twin = world.run("shop", 0, "node-a");
    world.assert_fires_after(MINUTE * 5, "allocation_stuck/duplicate");
    world.allocation(&twin, |it| it.desire = Desire::NotNeeded);
    assert_eq!(world.firing(), NOTHING);
}

fn system_job() -> World {
    let mut world = World::new();
    world.register("agent", JobKind::System, 1);
    world.run("agent", 0, "node-a");
    world.add_node("node-b");
    world
}

#[test]
fn a_system_job_is_missing_from_a_node_like_one_that_runs_it() {
    let mut world = system_job();
    assert_eq!(
        world.assert_fires_after(MINUTE * 5, "job_degraded/system_missing").node,
        Some("node-b".into())
    );
    world.run("agent", 0, "node-b");
    assert_eq!(world.firing(), NOTHING);
}

#[test]
fn a_system_job_is_not_missed_where_the_scheduler_might_not_place_it() {
    let doubts: [fn(&mut World); 4] = [
        |world| {
            world.node("node-b", |node| {
                Arc::make_mut(node.detail.as_mut().unwrap()).computed_class = "v1:2".into()
            })
        },
        |world| world.node("node-b", |node| node.has_sick_driver = true),
        |world| world.node("node-b", |node| node.eligible = false),
        |world| {
            world.new_version("agent", |spec| spec.groups[0].is_particular = true);
            world.update_in_place(&world.live_on("node-a")[0]);
        },
    ];
    for doubt in doubts {
        let mut world = system_job();
        doubt(&mut world);
        world.wait(MINUTE * 20);
        assert_eq!(world.said, []);
    }
}

#[test]
fn a_system_job_that_runs_nowhere_is_down_with_the_reason() {
    type Setup = fn(&mut World);
    let cases: [(Setup, &str); 4] = [
        (|world| world.run_out_of_memory("agent"), "memory is exhausted on 1 node"),
        (|world| world.rule_out("agent"), "constraint ${meta.rack} = r9 rules out 1 node"),
        (
            |world| world.new_version("agent", |spec| spec.datacenters = vec!["east".into()]),
            "no node in pool default and datacenters east is ready and eligible",
        ),
        (|_| {}, "the scheduler's reason is not on record"),
    ];
    for (setup, why) in cases {
        let mut world = World::new();
        world.register("agent", JobKind::System, 1);
        setup(&mut world);
        let finding = world.assert_fires_after(MINUTE, "job_degraded/none_running");
        assert!(finding.summary.contains(why), "{}", finding.summary);
        world.cold_start();
        assert_eq!(world.firing(), ["job_degraded/none_running"]);

        let id = world.place("agent", 0, "node-a");
        world.wait(MINUTE);
        assert_eq!(world.firing(), ["job_degraded/none_running"]);
        world.start(&id);
        assert_eq!(world.firing(), NOTHING);
    }
}

#[test]
fn a_system_job_that_fits_nowhere_is_still_down_when_the_full_node_goes() {
    let mut world = World::new();
    world.register("agent", JobKind::System, 1);
    world.run_out_of_memory("agent");
    world.assert_fires_after(MINUTE, "job_degraded/none_running");
    world.nodes.clear();
    world.evaluate("agent", EvaluationTrigger::Other, Vec::new());
    world.list();
    assert!(world.the_finding().summary.contains("no node in pool"), "{:?}", world.the_finding());
}

#[test]
fn a_group_for_nodes_that_the_cluster_lacks_is_not_missed_while_the_job_runs() {
    let mut world = system_job();
    world.new_version("agent", |spec| {
        spec.groups.push(GroupSpec { name: "windows".into(), ..spec.groups[0].clone() })
    });
    world.wait(HOUR);
    assert_eq!(world.said, []);
}

#[test]
fn a_later_evaluation_outdates_the_schedulers_reason_and_a_later_failure_renews_it() {
    let mut world = World::new();
    world.register("shop", JobKind::Service, 1);
    world.run_out_of_memory("shop");
    let finding = world.assert_fires_after(MINUTE, "job_degraded/none_running");
    assert!(finding.summary.contains("memory is exhausted"), "{}", finding.summary);
    world.evaluate("shop", EvaluationTrigger::Other, Vec::new());
    assert!(world.the_finding().summary.ends_with("Nomad gives no reason"));
    world.rule_out("shop");
    assert!(world.the_finding().summary.ends_with("rules out 1 node"));
}

#[test]
fn a_system_job_that_loses_its_last_node_other_than_to_the_autoscaler_is_down() {
    let mut world = World::new();
    world.register("agent", JobKind::System, 1);
    world.run("agent", 0, "node-a");
    world.lose_node("node-a", None);
    world.wait(MINUTE * 2);
    assert_eq!(world.firing(), ["job_degraded/none_running", "node_stuck/down"]);
    assert_eq!(world.incidents(), ["node_stuck/down"]);
}

#[test]
fn a_job_that_was_down_and_is_partly_back_has_not_recovered() {
    let mut world = World::new();
    world.register("shop", JobKind::Service, 2);
    world.assert_fires_after(MINUTE, "job_degraded/none_running");
    world.run("shop", 0, "node-a");
    world.wait(MINUTE * 2);
    assert_eq!(world.firing(), ["job_degraded/below_count"]);
    assert!(world.said.iter().all(Finding::is_firing), "{:?}", world.said);
}
