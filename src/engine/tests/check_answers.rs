//! Answers about checks that are old, lucky, missing or few.

use std::time::Duration;

use super::world::*;
use crate::engine::Settings;
use crate::model::*;

const ALL_FAILING: &str = "service_unhealthy/all_failing";

fn wait_for_a_pass(world: &mut World, job: &str) {
    let has_passed = (0..600).any(|_| {
        world.wait(SECOND);
        world.harness.view().explain(&key(job)).checks[0].passing > 0
    });
    assert!(has_passed);
}

#[test]
fn a_silent_client_does_not_hold_up_the_page() {
    let mut world = World::routed([route("chat")]);
    world.add_node("node-b");
    let mut ids = world.checked_service("shop", 10, true, SECOND * 5);
    ids[0] = world.replace(&ids[0], "node-b", |it| it.desire = Desire::Migrate);
    world.wait(MINUTE * 5);
    world.silent.insert("node-b".into());
    world.fail_checks(&ids);
    world.wait(MINUTE * 4);
    let early = world.firing();
    world.wait(HOUR);
    assert_eq!(early, [ALL_FAILING], "an hour later: {:?}", world.firing());
}

#[test]
fn an_unhealthy_allocation_does_not_recover_by_dying() {
    let mut world = World::routed([route("chat")]);
    let ids = world.checked_service("shop", 3, true, SECOND * 5);
    world.wait(MINUTE * 10);
    world.fail_checks(&ids[..1]);
    world.wait(MINUTE * 6);
    world.task_events(&ids[0], PARKED);
    world.wait(MINUTE * 2);
    world.assert_no_recovery();
}

#[test]
fn a_failure_from_before_a_blind_spell_is_asked_about_again() {
    let mut world = World::routed([route("chat")]);
    let ids = world.checked_service("shop", 3, true, SECOND * 5);
    world.wait(MINUTE * 10);
    world.fail_checks(&ids);
    world.wait(SECOND * 20);
    world.go_blind();
    world.pass_checks(&ids);
    world.wait(SECOND * 50);
    world.list();
    world.wait(MINUTE * 2);
    assert_eq!(world.take_sent(), NOTHING);
}

#[test]
fn a_pass_from_before_a_blind_spell_is_no_recovery() {
    let mut world = World::routed([route("chat")]);
    let ids = world.checked_service("shop", 1, true, SECOND * 5);
    world.wait(MINUTE * 10);
    world.fail_checks(&ids);
    world.wait(MINUTE * 5);
    world.pass_checks(&ids);
    wait_for_a_pass(&mut world, "shop");
    world.fail_checks(&ids);
    world.go_blind();
    world.wait(SECOND * 30);
    world.list();
    world.wait(MINUTE * 2);
    world.assert_no_recovery();
}

#[test]
fn one_lucky_answer_is_no_recovery() {
    // 30 groups at 1 a second is 600 at the default 20.
    let mut world = World::with(Settings {
        check_requests_per_second: 1,
        routes: vec![route("chat")],
        ..settings()
    });
    let all = Vec::from_iter(
        (0..30).map(|n| world.checked_service(&format!("j{n}"), 1, true, Duration::ZERO)),
    );
    world.wait(MINUTE * 10);
    world.fail_checks(&all[0]);
    world.wait(MINUTE * 5);
    assert_eq!(world.firing().len(), 1);
    world.pass_checks(&all[0]);
    wait_for_a_pass(&mut world, "j0");
    world.fail_checks(&all[0]);
    world.wait(MINUTE * 15);
    world.assert_no_recovery();
}

#[test]
fn the_usual_start_survives_a_restart() {
    for restarts in [false, true] {
        let mut world = World::routed([route("chat")]);
        let ids = world.checked_service("shop", 1, true, MINUTE * 2);
        world.wait(HOUR);
        world.new_version("shop", |_| {});
        world.update_in_place(&ids[0]);
        world.wait(HOUR);
        if restarts {
            world.hand_over();
            world.list();
        }
        world.wait(HOUR);
        world.fail_checks(&ids);
        world.restart_for(&ids[0], Requester::Operator);
        world.wait(MINUTE * 2);
        world.pass_checks(&ids);
        world.wait(MINUTE);
        assert_eq!(world.take_sent(), NOTHING, "restarts: {restarts}");
    }
}

#[test]
fn consuls_answer_is_kept_for_a_spec_that_comes_later() {
    let mut world = World::routed([route("chat")]);
    let ids = world.checked_service("shop", 2, false, SECOND * 5);
    world.wait(HOUR);
    world.consul(&ids, "ready");
    world.wait(MINUTE * 2);
    world.hand_over();
    world.consul(&ids, "ready");
    let spec = world.jobs.get_mut("shop").unwrap().1.spec.take();
    world.list();
    world.jobs.get_mut("shop").unwrap().1.spec = spec;
    world.list();
    world.wait(MINUTE * 10);
    assert_eq!(world.firing(), [ALL_FAILING], "{:?}", world.take_endings());
}

#[test]
fn a_check_that_is_taken_out_of_consul_has_not_passed() {
    let mut world = World::routed([route("chat")]);
    let ids = world.checked_service("shop", 1, false, SECOND * 5);
    world.wait(HOUR);
    world.consul(&ids, "ready");
    world.wait(MINUTE * 2);
    // Nomad deregisters first, then waits out shutdown_delay or kill_timeout.
    world.task_events(&ids[0], [TaskEventKind::RestartSignaled(Requester::Operator)]);
    world.tell(vec![Observation::Consul(ConsulReport::default())]);
    world.wait(SECOND * 15);
    world.task_events(&ids[0], [exit(137), RESTARTING, TaskEventKind::Started]);
    world.consul(&ids, "ready");
    world.wait(MINUTE * 15);
    world.assert_no_recovery();
}

#[test]
fn an_allocation_that_never_answers_is_not_passing() {
    let mut world = World::routed([route("chat")]);
    let ids = world.checked_service("shop", 1, true, SECOND * 5);
    world.checked_service("other", 3, true, SECOND * 5);
    world.wait(MINUTE * 10);
    world.checks.insert(ids[0].clone(), CheckResult::Unanswered);
    world.wait(HOUR);
    let passing = (0..60)
        .filter(|_| {
            world.wait(SECOND);
            world.harness.view().explain(&key("shop")).checks[0].passing > 0
        })
        .count();
    assert_eq!(passing, 0, "seconds of 60");
}

#[test]
fn a_sample_speaks_for_a_wide_group() {
    for (failing, is_down) in [(100, true), (30, false)] {
        // Like 400 allocations among 500 services at the default rate.
        let mut world = World::with(Settings { check_requests_per_second: 5, ..settings() });
        (0..125)
            .for_each(|it| _ = world.checked_service(&format!("j{it}"), 1, true, Duration::ZERO));
        let mut ids = world.checked_service("wide", 100, true, Duration::ZERO);
        world.wait(MINUTE * 6);
        ids.sort_by_key(content_name);
        world.fail_checks(&ids[..failing]);
        world.wait(SECOND * 90);
        assert_eq!(world.firing() == [ALL_FAILING], is_down);
    }
}

#[test]
fn a_few_seconds_of_passing_do_not_start_the_clock_again() {
    let mut world = World::new();
    let ids = world.checked_service("shop", 2, true, SECOND * 5);
    world.wait(MINUTE * 10);
    for _ in 0..2 {
        world.fail_checks(&ids);
        world.wait(SECOND * 50);
        world.pass_checks(&ids);
        world.wait(SECOND * 7);
    }
    assert_eq!(world.firing(), [ALL_FAILING]);
}

#[test]
fn a_restart_does_not_start_the_clock_again() {
    let mut world = World::new();
    let ids = world.checked_service("shop", 2, true, SECOND * 5);
    world.wait(MINUTE * 10);
    world.fail_checks(&ids[..1]);
    world.wait(MINUTE * 3);
    world.hand_over();
    world.list();
    world.wait(SECOND * 150);
    assert_eq!(world.firing(), ["service_unhealthy/some_failing"]);
}

#[test]
fn a_refusal_is_one_clients_own_while_others_answer() {
    let mut world = World::new();
    let ids = world.checked_service("shop", 4, true, SECOND * 5);
    let refuse = |world: &mut World, ids: &[Id]| {
        let refused = |id: &Id| (id.clone(), CheckResult::Refused("it lacks read-job".into()));
        world.checks.extend(ids.iter().map(refused));
        world.wait(MINUTE * 2);
        let view = world.harness.view();
        (view.explain(&key("shop")).checks[0].passing, view.unjudged().len())
    };
    assert_eq!(refuse(&mut world, &ids[..1]), (3, 0));
    assert_eq!(refuse(&mut world, &ids).0, 0);
    assert!(world.harness.view().unjudged()[0].detail.ends_with("it lacks read-job"));
}

#[test]
fn a_service_that_consul_does_not_list_is_said_to_be_unjudged() {
    let mut world = World::new();
    world.checked_service("shop", 1, false, SECOND * 5);
    world.tell(vec![Observation::Consul(ConsulReport::default())]);
    world.wait(MINUTE * 3);
    let view = world.harness.view();
    assert_eq!(view.explain(&key("shop")).checks[0].unknown, 1);
    assert_eq!(
        view.unjudged()[0].detail,
        "checks of shop are not judged: Consul does not list them"
    );
}
