//! `crash_loop` and `restart_storm`.

use super::world::*;
use crate::engine::{ReceiverClass, Route};
use crate::model::*;

fn has(world: &World, rule: Rule) -> bool {
    world.harness.view().findings().iter().any(|finding| finding.rule == rule)
}

#[test]
fn a_loop_is_followed_across_a_reschedule_and_speaks_for_its_crashes() {
    let mut world = World::new();
    let first = world.service("shop", 1).remove(0);
    world.crash(&first);
    world.crash(&first);
    world.fail(&first);
    let second = world.replace(&first, "node-a", |it| it.desire = Desire::Stop);
    world.crash(&second);
    assert!(!has(&world, Rule::CrashLoop));
    world.crash(&second);
    assert_eq!((world.firing().len(), world.incidents()), (3, vec!["crash_loop/crash".into()]));

    world.wait(SECOND);
    world.cold_start();
    assert_eq!(world.firing(), ["crash_loop/crash"]);
    world.wait(MINUTE * 10);
    assert_eq!(world.firing(), NOTHING);
}

#[test]
fn an_outage_joins_the_crashes_that_the_last_leader_saw_and_is_one_alarm() {
    let mut world = World::routed([Route { class: ReceiverClass::Chat, ..route("chat") }]);
    let first = world.service("shop", 1).remove(0);
    world.crash(&first);
    world.crash(&first);
    world.wait(SECOND * 20);
    world.hand_over();
    world.list();
    world.fail(&first);
    world.wait(SECOND * 70);
    let second = world.replace(&first, "node-a", |it| it.desire = Desire::Stop);
    world.crash(&second);
    world.fail(&second);
    world.wait(SECOND * 70);

    assert_eq!(world.incidents(), ["crash_loop/crash"]);
    let critical = world.sent.iter().filter(|(_, it)| it.finding.severity == Severity::Critical);
    let mut keys = Vec::from_iter(critical.map(|(_, it)| it.incident.clone()));
    keys.dedup();
    assert_eq!(keys.len(), 1, "{:?}", world.take_sent());
}

#[test]
fn a_loop_takes_its_dominant_cause() {
    let out_of_memory =
        TaskEventKind::Exited(Exit { code: 137, signal: 9, out_of_memory: true, error: None });
    for (event, reason) in [
        (out_of_memory, "oom"),
        (TaskEventKind::RestartSignaled(Requester::HealthCheck("alive".into())), "health_check"),
        (TaskEventKind::StartFailed("no image".into()), "start_failure"),
    ] {
        let mut world = World::new();
        let id = world.service("shop", 1).remove(0);
        (0..4).for_each(|_| world.restart(&id, [event.clone()]));
        world.crash(&id);
        assert_eq!(world.incidents(), [format!("crash_loop/{reason}")]);
    }
}

#[test]
fn crashes_that_are_slow_or_spread_over_copies_and_rotations_make_no_loop() {
    let mut world = World::new();
    let ids = world.service("shop", 6);
    ids.iter().for_each(|id| world.crash(id));
    for _ in 0..8 {
        world.wait(MINUTE * 3);
        world.crash(&ids[0]);
        (0..3).for_each(|_| world.restart_for(&ids[1], Requester::Template));
    }
    assert!(world.said.iter().all(|finding| finding.rule != Rule::CrashLoop));
}

#[test]
fn a_loop_that_began_unseen_in_an_old_allocation_is_found_and_dated_by_what_nomad_shows() {
    for (crashes, pace, is_loop) in
        [(15, SECOND * 6, true), (15, MINUTE * 3, false), (3, SECOND, false)]
    {
        let mut world = World::new();
        let id = world.service("shop", 1).remove(0);
        (0..9).for_each(|_| world.restart_for(&id, Requester::Template));
        world.wait(DAY);
        for _ in 0..crashes {
            world.wait(pace);
            world.crash(&id);
        }
        world.wait(SECOND);
        for start in [World::check, World::cold_start] {
            start(&mut world);
            assert_eq!(has(&world, Rule::CrashLoop), is_loop, "{crashes}, {pace:?}");
            if is_loop {
                let Finding { summary, started_at, .. } = world.finding(Rule::CrashLoop);
                assert!(
                    summary.contains("restarted 24 times, and failed the last 3 in 12s"),
                    "{summary}"
                );
                assert!(world.now.since(started_at) < MINUTE, "{started_at}");
            }
        }
    }
}

#[test]
fn an_old_allocations_loop_is_found_though_its_events_show_only_two_failures() {
    let mut world = World::new();
    let id = world.service("shop", 1).remove(0);
    world.wait(DAY);
    for _ in 0..8 {
        world.wait(SECOND * 40);
        world.restart_for(&id, Requester::HealthCheck("alive".into()));
    }
    world.wait(SECOND);
    world.check();
    assert_eq!(world.incidents(), ["crash_loop/health_check"]);
}

pub(super) fn services(world: &mut World, count: usize) -> Vec<Id> {
    (0..count).map(|number| world.service(&format!("job-{number}"), 1).remove(0)).collect()
}

#[test]
fn a_storm_names_what_its_jobs_share_and_is_one_incident() {
    let mut world = World::new();
    let ids = services(&mut world, 5);
    world.wait(HOUR);
    let now = world.now;
    world.node("node-a", |node| node.agent_started_at = Some(now));
    ids.iter().for_each(|id| world.restart_for(id, Requester::Template));
    assert_eq!(
        (world.firing().len(), world.incidents()),
        (6, vec!["restart_storm/template/agent_restart".into()])
    );
    assert!(world.finding(Rule::RestartStorm).summary.contains("node-a"));
    world.wait(MINUTE * 10);
    assert_eq!(world.firing(), NOTHING);
}

#[test]
fn five_jobs_make_a_storm_only_within_two_minutes_and_without_an_operator() {
    let mut world = World::new();
    let ids = services(&mut world, 5);
    for id in &ids {
        world.crash(id);
        world.wait(SECOND * 31);
    }
    world.wait(MINUTE * 3);
    ids.iter().for_each(|id| world.restart_for(id, Requester::Operator));
    assert!(!has(&world, Rule::RestartStorm));
}

#[test]
fn jobs_that_share_no_cause_make_a_mixed_storm_that_speaks_for_none() {
    let mut world = World::new();
    let ids = services(&mut world, 5);
    ids[..3].iter().for_each(|id| world.crash(id));
    ids[3..].iter().for_each(|id| world.restart_for(id, Requester::HealthCheck("db".into())));
    assert!(world.incidents().contains(&"restart_storm/mixed".into()));
    assert_eq!(world.incidents().len(), 6);
}

#[test]
fn crashes_are_folded_only_if_they_are_alike_or_on_one_node_of_several() {
    for (is_alike, has_other_nodes, incidents) in
        [(true, false, 1), (false, true, 1), (false, false, 6)]
    {
        let mut world = World::new();
        if has_other_nodes {
            world.add_node("node-b");
        }
        for (code, id) in (1..).zip(services(&mut world, 5)) {
            world.restart(&id, [exit(if is_alike { 1 } else { code })]);
        }
        assert_eq!(world.incidents().len(), incidents);
    }
}

#[test]
fn a_task_that_runs_for_a_moment_between_crashes_is_down() {
    let mut world = World::new();
    let id = world.service("shop", 1).remove(0);
    for _ in 0..35 {
        world.task_events(&id, [exit(1), TaskEventKind::Restarting { delay: Some(SECOND) }]);
        world.wait(SECOND);
        world.task_events(&id, [TaskEventKind::Started]);
        world.wait(SECOND);
    }
    assert!(world.firing().contains(&"job_degraded/none_running".into()));
}

#[test]
fn a_storm_of_routine_rotations_does_not_hide_a_crash() {
    let mut world = World::new();
    let ids = services(&mut world, 6);
    ids.iter().for_each(|id| world.restart_for(id, Requester::Vault));
    assert_eq!(world.finding(Rule::RestartStorm).severity, Severity::Info);
    world.crash(&ids[0]);
    assert!(world.incidents().contains(&"unexpected_restart/crash".into()));
}

#[test]
fn a_mixed_storm_still_speaks_for_all_when_one_cause_comes_to_dominate() {
    let mut world = World::new();
    world.add_node("node-b");
    let ids = services(&mut world, 7);
    ids[..2].iter().for_each(|id| world.restart_for(id, Requester::HealthCheck("db".into())));
    ids[2..].iter().for_each(|id| world.crash(id));
    assert_eq!(world.incidents(), ["restart_storm/mixed"]);
    assert_eq!(
        world.harness.engine.detector.incidents.values().next().unwrap().findings.len(),
        world.firing().len()
    );
}

#[test]
fn people_hear_at_once_that_a_crash_has_become_a_storm() {
    let mut world = World::routed([Route { class: ReceiverClass::Chat, ..route("chat") }]);
    services(&mut world, 5).iter().for_each(|id| world.crash(id));
    assert_eq!(world.take_sent().last().unwrap(), "Changed restart_storm/crash");
}
