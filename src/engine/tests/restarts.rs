use TaskEventKind::{RestartSignaled, RestoreFailed, Signaled, StartFailed, Started};

use super::world::*;
use crate::engine::CauseKind;
use crate::model::*;

#[test]
fn each_cause_is_named_counted_and_forgotten_after_ten_quiet_minutes() {
    let out_of_memory =
        TaskEventKind::Exited(Exit { code: 137, signal: 9, out_of_memory: true, error: None });
    let requested = |requester| vec![RestartSignaled(requester), exit(130), RESTARTING];
    for (events, cause, severity) in [
        (vec![exit(0), RESTARTING], CauseKind::Crash, Severity::Warning),
        (vec![out_of_memory, RESTARTING], CauseKind::Oom, Severity::Warning),
        (requested(Requester::Template), CauseKind::Template, Severity::Info),
        (requested(Requester::Vault), CauseKind::Vault, Severity::Info),
        (requested(Requester::Identity("aws".into())), CauseKind::Identity, Severity::Info),
        (
            requested(Requester::HealthCheck("alive".into())),
            CauseKind::HealthCheck,
            Severity::Warning,
        ),
        (
            vec![Signaled(Requester::Vault), exit(129), RESTARTING],
            CauseKind::Vault,
            Severity::Warning,
        ),
        (
            vec![StartFailed("no image".into()), RESTARTING],
            CauseKind::StartFailure,
            Severity::Warning,
        ),
        (vec![RestoreFailed], CauseKind::NotRestored, Severity::Warning),
        (vec![RESTARTING], CauseKind::Unknown, Severity::Warning),
    ] {
        let mut world = World::new();
        let id = world.service("shop", 1).remove(0);
        world.wait(HOUR);
        // One event per write, as a slow client reports them.
        for event in events.into_iter().chain([Started]) {
            world.task_events(&id, [event]);
        }
        world.list();
        world.wait(MINUTE * 9);
        let finding = world.the_finding();
        assert_eq!((&*finding.reason, finding.severity), (cause.into(), severity));
        assert_eq!(world.restarts("shop", cause), 1);
        world.wait(MINUTE);
        assert_eq!(world.firing(), NOTHING);
    }
}

#[test]
fn an_operators_restart_is_counted_but_not_reported_even_of_a_finished_task() {
    let mut world = World::new();
    let id = world.service("shop", 1).remove(0);
    world.restart_for(&id, Requester::Operator);
    world.restart(&id, [exit(0), RestartSignaled(Requester::Operator)]);
    assert_eq!((world.restarts("shop", CauseKind::Operator), world.said.len()), (2, 0));
}

#[test]
fn a_reload_signal_long_before_a_crash_is_not_its_cause() {
    let mut world = World::new();
    let id = world.service("shop", 1).remove(0);
    world.task_events(&id, [Signaled(Requester::Template)]);
    world.wait(MINUTE);
    world.crash(&id);
    assert_eq!(world.firing(), ["unexpected_restart/crash"]);
}

#[test]
fn restarts_beyond_the_ten_events_are_counted_as_unknown() {
    let mut world = World::new();
    let id = world.service("shop", 1).remove(0);
    world.task_events(&id, (0..8).flat_map(|_| [exit(1), RESTARTING, Started]));
    assert_eq!(
        (world.restarts("shop", CauseKind::Crash), world.restarts("shop", CauseKind::Unknown)),
        (3, 5)
    );
    assert!(world.firing().contains(&"unexpected_restart/crash".into()));
}

#[test]
fn restarts_from_before_the_watch_are_history() {
    let mut world = World::new();
    let id = world.service("shop", 1).remove(0);
    world.crash(&id);
    world.task_events(&id, [RestoreFailed, Started]);
    world.wait(SECOND);
    world.cold_start();
    assert_eq!(world.said, []);
    world.crash(&id);
    assert_eq!(
        (world.restarts("shop", CauseKind::Crash), world.restarts("shop", CauseKind::NotRestored)),
        (1, 0)
    );
}

#[test]
fn restarts_during_an_outage_are_reported_after_it_also_in_new_allocations() {
    let mut world = World::new();
    let old = world.service("shop", 1).remove(0);
    world.go_blind();
    let new = world.run("shop", 1, "node-a");
    world.crash(&old);
    world.crash(&new);
    world.wait(MINUTE * 30);
    world.list();
    assert_eq!(
        (world.restarts("shop", CauseKind::Crash), world.firing()),
        (2, vec!["unexpected_restart/crash".into()])
    );
}

fn with_second_group(world: &mut World) -> Id {
    let id = world.service("shop", 1).remove(0);
    world.new_version("shop", |spec| {
        spec.groups.push(GroupSpec { name: "worker".into(), count: 0, ..spec.groups[0].clone() })
    });
    world.wait(HOUR);
    id
}

#[test]
fn a_scale_is_the_trigger_of_only_the_first_template_restart_after_it() {
    let mut world = World::new();
    let id = with_second_group(&mut world);
    world.new_version("shop", |spec| spec.groups[1].count = 2);
    world.update_in_place(&id);
    world.wait(SECOND * 2);
    world.restart_for(&id, Requester::Template);
    assert_eq!(
        world.the_finding().summary,
        "shop.web: task app restarted on a template re-render 2s after group worker was scaled from 0 to 2; \
         its own spec did not change"
    );
    world.restart_for(&id, Requester::Template);
    assert!(world.the_finding().evidence[0].ends_with("on a template re-render"));
}

#[test]
fn a_scale_explains_neither_a_crash_nor_a_much_later_rotation() {
    let mut world = World::new();
    let id = with_second_group(&mut world);
    world.new_version("shop", |spec| spec.groups[1].count = 2);
    world.update_in_place(&id);
    world.crash(&id);
    assert_eq!(world.firing(), ["unexpected_restart/crash"]);

    world.wait(HOUR);
    world.new_version("shop", |spec| spec.groups[1].count = 0);
    world.update_in_place(&id);
    world.wait(MINUTE * 2);
    world.restart_for(&id, Requester::Template);
    assert_eq!(world.firing(), ["unexpected_restart/template"]);
}

#[test]
fn an_agent_restart_is_the_trigger_of_a_rotation_just_after_it() {
    let mut world = World::new();
    let id = world.service("shop", 1).remove(0);
    world.wait(HOUR);
    let now = world.now;
    world.node("node-a", |node| node.agent_started_at = Some(now));
    world.restart_for(&id, Requester::Template);
    assert_eq!(world.firing(), ["unexpected_restart/template/agent_restart"]);
}

#[test]
fn rotation_is_a_warning_only_if_it_takes_the_whole_group_down_at_once() {
    for (stagger, severity) in
        [(std::time::Duration::ZERO, Severity::Warning), (SECOND * 5, Severity::Info)]
    {
        let mut world = World::new();
        for id in world.service("shop", 3) {
            world.restart_for(&id, Requester::Vault);
            world.wait(stagger);
        }
        assert_eq!(world.the_finding().severity, severity);
    }
}

#[test]
fn routine_rotation_does_not_talk_over_a_crash() {
    let mut world = World::new();
    let id = world.service("shop", 1).remove(0);
    world.crash(&id);
    world.wait(MINUTE * 5);
    world.restart_for(&id, Requester::Template);
    assert_eq!(world.firing(), ["unexpected_restart/crash"]);
    world.wait(MINUTE * 6);
    assert_eq!(world.firing(), ["unexpected_restart/template"]);
}

#[test]
fn children_are_counted_and_reported_under_their_parent() {
    let mut world = World::new();
    world.register("mail", JobKind::Batch, 1);
    for child in ["mail/dispatch-1798167000-aaaaaaaa", "mail/dispatch-1798167001-bbbbbbbb"] {
        world.register(child, JobKind::Batch, 1);
        let id = world.run(child, 0, "node-a");
        world.crash(&id);
        world.restart_for(&id, Requester::Template);
        world.purge(child);
    }
    assert_eq!(
        (world.restarts("mail", CauseKind::Crash), world.the_finding().job),
        (2, Some("mail".into()))
    );
    assert_eq!(world.harness.view().snapshot().families.len(), 1);
}

#[test]
fn a_span_between_events_stays_and_one_that_runs_to_the_present_keeps_up() {
    let mut world = World::new();
    let id = world.service("shop", 1).remove(0);
    world.register("down", JobKind::Service, 1);
    world.crash(&id);
    world.wait(SECOND * 6);
    world.crash(&id);
    world.wait(MINUTE * 2);
    world.hand_over();
    world.wait(SECOND * 11);
    assert!(world.finding(Rule::UnexpectedRestart).summary.ends_with("(2 restarts in 6s)"));
    assert!(world.finding(Rule::JobDegraded).summary.contains("running for 2m 17s"));
    assert_eq!(world.finding(Rule::UnexpectedRestart).allocations, [id]);
}
