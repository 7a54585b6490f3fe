//! A shortage ends only when the work serves again, and tells its true cause and age until then.

use TaskEventKind::{Held, Killed, Started};

use super::world::*;
use crate::engine::Settings;
use crate::model::*;

impl World {
    #[track_caller]
    fn assert_shortage_never_resolved(&self) {
        let resolved = |it: &&Finding| it.rule == Rule::JobDegraded && !it.is_firing();
        assert_eq!(self.said.iter().find(resolved), None);
        self.finding(Rule::JobDegraded);
    }

    /// On `node-a` and `node-b`, as a service or as a system job.
    fn with_two(kind: JobKind) -> (Self, [Id; 2]) {
        let mut world = Self::new();
        world.add_node("node-b");
        let is_service = u32::from(kind == JobKind::Service);
        world.register("shop", kind, 1 + is_service);
        let ids = [world.run("shop", 0, "node-a"), world.run("shop", is_service, "node-b")];
        world.wait(HOUR);
        (world, ids)
    }
}

#[test]
fn a_group_that_was_partly_back_and_is_down_again_never_recovered() {
    for kind in [JobKind::Service, JobKind::System] {
        for back_for in [SECOND, MINUTE] {
            let (mut world, ids) = World::with_two(kind);
            ids.iter().for_each(|id| world.task_events(id, PARKED));
            world.wait(MINUTE * 2);
            world.task_events(&ids[0], [Started]);
            world.wait(back_for);
            world.task_events(&ids[0], PARKED);
            world.wait(MINUTE * 2);
            world.assert_shortage_never_resolved();
            assert_eq!(&*world.finding(Rule::JobDegraded).reason, "none_running");
        }
    }
}

#[test]
fn stopping_a_system_allocation_that_is_down_mends_nothing() {
    for desire in [Desire::Migrate, Desire::Update] {
        let mut world = World::new();
        world.register("agent", JobKind::System, 1);
        let id = world.place("agent", 0, "node-a");
        world.task_events(&id, [Held("Missing: kv.block(a)".into())]);
        world.wait(MINUTE * 2);
        world.allocation(&id, |it| it.desire = desire);
        world.wait(SECOND * 5);
        world.allocation(&id, |it| it.status = ClientStatus::Complete);
        world.wait(HOUR);
        world.assert_shortage_never_resolved();
    }
}

#[test]
fn a_system_job_is_missed_until_it_is_back_on_each_node_that_it_was_parked_on() {
    let (mut world, ids) = World::with_two(JobKind::System);
    world.node("node-b", |it| {
        std::sync::Arc::make_mut(it.detail.as_mut().unwrap()).computed_class = "other".into()
    });
    ids.iter().for_each(|id| world.task_events(id, PARKED));
    world.wait(MINUTE * 2);
    let stops =
        world.finding(Rule::JobDegraded).steps.commands().filter(|it| it.contains("stop")).count();
    assert_eq!(stops, 2);
    for id in &ids {
        world.allocation(id, |it| {
            (it.desire, it.status) = (Desire::Migrate, ClientStatus::Complete)
        });
    }
    world.run("shop", 0, "node-a");
    world.wait(HOUR);
    world.assert_shortage_never_resolved();
    assert!(world.the_finding().summary.contains("(node-b)"), "{:?}", world.the_finding());
    world.run("shop", 0, "node-b");
    assert_eq!(world.firing(), NOTHING);
}

#[test]
fn an_allocation_that_never_started_does_not_serve_by_being_cut_off() {
    for kind in [JobKind::Service, JobKind::System] {
        let mut world = World::new();
        world.register("shop", kind, 1);
        let id = world.place("shop", 0, "node-a");
        world.task_events(&id, [Held("Missing: kv.block(a)".into())]);
        world.wait(MINUTE * 2);
        world.allocation(&id, |it| it.status = ClientStatus::Unknown);
        world.wait(HOUR);
        world.assert_shortage_never_resolved();
    }
}

#[test]
fn a_quick_recovery_is_one_change_and_ends_with_the_real_cause() {
    for kind in [JobKind::Service, JobKind::System] {
        let (mut world, ids) = World::with_two(kind);
        ids.iter().for_each(|id| world.fail(id));
        world.wait(MINUTE * 2);
        let down = world.finding(Rule::JobDegraded);
        world.said.clear();
        let is_service = u32::from(kind == JobKind::Service);
        let next = [world.plan("shop", 0, "node-a"), world.plan("shop", is_service, "node-b")];
        let next = next
            .into_iter()
            .zip(["b1", "b2"])
            .map(|(it, id)| AllocationReport { id: id.into(), ..it });
        world.write(next.map(Object::Allocation).collect());
        for id in ["b1", "b2"] {
            world.wait(SECOND * 5);
            world.start(&id.into());
        }
        world.wait(MINUTE);
        let [ended] = &world.said[..] else { panic!("{:#?}", world.said) };
        let cause = down.summary.split_once(';').unwrap().1;
        assert!(!ended.is_firing() && ended.summary.ends_with(cause), "{ended:?}");
    }
}

#[test]
fn a_replacement_with_nothing_to_tell_gives_the_failure_before_it() {
    let mut world = World::new();
    let id = world.service("shop", 1).remove(0);
    world.fail(&id);
    world.wait(SECOND * 59);
    let next = AllocationReport { rescheduled: true, ..world.plan("shop", 0, "node-a") };
    let old = AllocationReport { next: Some(next.id.clone()), ..world.allocations[&id].1.clone() };
    world.write(vec![Object::Allocation(next), Object::Allocation(old)]);
    world.wait(SECOND * 2);
    let down = world.finding(Rule::JobDegraded);
    assert!(down.summary.ends_with("task app failed after it exited with code 1"), "{down:?}");
    assert!(down.steps.commands().any(|it| it.contains("logs") && it.contains(&id.to_string())));
}

#[test]
fn the_time_of_a_start_that_hung_is_part_of_the_outage() {
    for kind in [JobKind::Service, JobKind::System] {
        let mut world = World::new();
        world.register("shop", kind, 1);
        world.place("shop", 0, "node-a");
        world.wait(MINUTE * 11 + SECOND);
        let down = world.finding(Rule::JobDegraded);
        assert!(down.summary.contains(" for 11m"), "{}", down.summary);
    }
}

#[test]
fn a_short_restart_is_short_though_the_tasks_start_has_left_its_events() {
    let mut world = World::new();
    let id = world.service("shop", 1).remove(0);
    world.task_events(&id, vec![TaskEventKind::Signaled(Requester::Template); 10]);
    world.wait(HOUR * 72);
    world.cold_start();
    world.task_events(&id, [exit(1), RESTARTING]);
    world.wait(SECOND * 3);
    world.task_events(&id, [Started]);
    assert!(world.said.iter().all(|it| it.rule == Rule::UnexpectedRestart), "{:?}", world.said);
}

#[test]
fn a_poststop_task_that_cannot_start_is_named() {
    for has_sidecar in [false, true] {
        let mut world = World::new();
        let others = [("cleanup", Lifecycle::Poststop), ("proxy", Lifecycle::Sidecar)];
        world.register_with("shop", JobKind::Batch, 1, &others[..=usize::from(has_sidecar)]);
        let id = world.run("shop", 0, "node-a");
        world.task_events(&id, [exit(0)]);
        world.allocation(&id, |it| it.tasks[0].status = Some(TaskStatus::Dead));
        if has_sidecar {
            world.events_of(&id, "proxy", [exit(130), Killed]);
        }
        world.events_of(&id, "cleanup", [Held("Missing: kv.block(up)".into())]);
        world.wait(HOUR);
        let summary = world.the_finding().summary;
        assert!(summary.contains("task cleanup is waiting for its template: Missing"), "{summary}");
    }
}

#[test]
fn jobs_that_wait_on_one_node_for_causes_of_their_own_are_told_apart() {
    let mut world = World::new();
    for job in ["shop", "mail"] {
        world.register(job, JobKind::Batch, 1);
        let id = world.place(job, 0, "node-a");
        world.task_events(&id, [Held(format!("Missing: kv.block({job})").into())]);
    }
    world.wait(HOUR);
    assert_eq!(world.incidents(), ["allocation_stuck/pending"; 2]);
}

#[test]
fn a_system_job_that_was_scaled_in_is_not_missed_when_a_node_that_it_is_not_for_joins() {
    let mut world = World::new();
    world.register("agent", JobKind::System, 1);
    let id = world.run("agent", 0, "node-a");
    world.start_drain("node-a");
    world.allocation(&id, |it| (it.desire, it.status) = (Desire::Migrate, ClientStatus::Complete));
    world.finish_drain("node-a");
    world.nodes.clear();
    world.list();
    world.add_node("node-b");
    world.rule_out("agent");
    world.wait(HOUR);
    assert_eq!(world.said, []);
    world.run_out_of_memory("agent");
    world.wait(MINUTE * 2);
    assert_eq!(world.firing(), ["job_degraded/none_running"]);
}

fn is_reported_down(world: &World) -> bool {
    world.firing().contains(&"job_degraded/none_running".into())
}

#[test]
fn replicas_that_take_turns_at_crashing_are_down() {
    for kind in [JobKind::Service, JobKind::System] {
        let (mut world, ids) = World::with_two(kind);
        ids.iter().for_each(|id| world.task_events(id, PARKED));
        let began_at = world.now;
        for id in ids.iter().cycle().take(200) {
            world.wait(SECOND * 2);
            world.task_events(id, [Started]);
            world.wait(SECOND);
            world.task_events(id, PARKED);
            assert_eq!(is_reported_down(&world), world.now >= began_at + MINUTE, "{kind:?}");
        }
        assert!(world.finding(Rule::JobDegraded).started_at <= began_at);
    }
}

#[test]
fn brief_runs_that_overlap_do_not_ease_a_page() {
    for kind in [JobKind::Service, JobKind::System] {
        let (mut world, ids) = World::with_two(kind);
        ids.iter().for_each(|id| world.task_events(id, PARKED));
        world.wait(MINUTE * 2);
        world.task_events(&ids[0], [Started]);
        for (starts, crashes) in [(1, 0), (0, 1)].into_iter().cycle().take(200) {
            world.wait(SECOND * 3);
            world.task_events(&ids[starts], [Started]);
            world.wait(SECOND);
            world.task_events(&ids[crashes], PARKED);
            assert!(is_reported_down(&world), "{kind:?}");
        }
    }
}

#[test]
fn replicas_that_crash_a_moment_apart_have_not_partly_recovered() {
    for kind in [JobKind::Service, JobKind::System] {
        let (mut world, ids) = World::with_two(kind);
        let each = |world: &mut World, events: &[TaskEventKind]| {
            for id in &ids {
                world.task_events(id, events.to_vec());
                world.wait(SECOND);
            }
        };
        each(&mut world, &PARKED);
        world.wait(MINUTE * 2);
        each(&mut world, &[Started]);
        each(&mut world, &PARKED);
        world.wait(MINUTE);
        for _ in 0..5 {
            each(&mut world, &[Started]);
            world.wait(SECOND * 45);
            each(&mut world, &PARKED);
            assert!(is_reported_down(&world), "{kind:?}");
            world.wait(SECOND * 15);
        }
    }
}

#[test]
fn one_steady_replica_ends_the_outage_though_its_sibling_keeps_crashing() {
    for kind in [JobKind::Service, JobKind::System] {
        for (down_for, steady) in [(SECOND * 40, 0), (MINUTE * 2, 0), (MINUTE * 2, 1)] {
            let (mut world, ids) = World::with_two(kind);
            ids.iter().for_each(|id| world.task_events(id, PARKED));
            world.wait(down_for);
            world.task_events(&ids[steady], [Started]);
            for _ in 0..8 {
                world.wait(SECOND * 5);
                world.task_events(&ids[1 - steady], [Started]);
                world.wait(SECOND);
                world.task_events(&ids[1 - steady], PARKED);
            }
            assert!(!is_reported_down(&world), "{kind:?}, {down_for:?}");
            world.task_events(&ids[steady], PARKED);
            world.wait(SECOND * 55);
            assert!(!is_reported_down(&world), "{kind:?}, {down_for:?}");
        }
    }
}

#[test]
fn a_receiver_that_was_told_of_an_easing_hears_at_once_that_all_is_down_again() {
    let mut world = World::routed([route("hook")]);
    let ids = world.service("shop", 2);
    world.wait(HOUR);
    world.task_events(&ids[1], PARKED);
    let told = |world: &World| world.sent.last().unwrap().1.finding.severity;
    for _ in 0..6 {
        world.task_events(&ids[0], PARKED);
        world.wait(SECOND * 70);
        assert_eq!(told(&world), Severity::Critical);
        world.task_events(&ids[0], [Started]);
        world.wait(MINUTE * 10);
        assert_eq!(told(&world), Severity::Warning);
    }
}

#[test]
fn a_relapse_in_a_flapping_incident_that_stays_critical_waits_a_third_of_flap_quiet_at_most() {
    let routes = vec![route("hook")];
    let mut world = World::with(Settings { routes, ..tuned("rules.crash_loop = 'critical'") });
    let id = world.service("shop", 1).remove(0);
    world.wait(HOUR);
    let is_told_down =
        |world: &World| world.sent.last().unwrap().1.finding.summary.contains("none of 1");
    for _ in 0..5 {
        (0..5).for_each(|_| world.crash(&id));
        world.task_events(&id, PARKED);
        world.wait(SECOND * 200);
        assert!(is_told_down(&world));
        world.start(&id);
        let has_eased = (0..12).any(|_| {
            world.crash(&id);
            world.wait(MINUTE + SECOND);
            !is_told_down(&world)
        });
        assert!(has_eased);
    }
    assert!(world.sent.iter().all(|(_, it)| it.finding.is_firing()));
}
