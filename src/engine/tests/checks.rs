use std::time::Duration;

use super::world::*;
use crate::model::*;

const ALL: &str = "service_unhealthy/all_failing";
const SOME: &str = "service_unhealthy/some_failing";

fn shop(count: u32, start: Duration) -> (World, Vec<Id>) {
    let mut world = World::routed([route("chat")]);
    let ids = world.checked_service("shop", count, true, start);
    world.wait(HOUR);
    (world, ids)
}

/// Replaces every allocation with one whose checks fail.
fn roll_out(world: &mut World, ids: &[Id]) -> Vec<Id> {
    world.new_version("shop", |spec| spec.groups[0].tasks[0].fields = fingerprints("Env", 2));
    world.deploy("shop", |it| it.groups[0].placed = it.groups[0].desired);
    let new = Vec::from_iter(
        ids.iter().map(|id| world.replace(id, "node-a", |it| it.desire = Desire::Update)),
    );
    world.fail_checks(&new);
    new
}

#[test]
fn a_service_that_fails_everywhere_pages_with_its_check_and_recovers_once_that_passes() {
    let (mut world, ids) = shop(3, SECOND * 5);
    world.fail_checks(&ids);
    world.wait(SECOND * 59);
    assert_eq!(world.firing(), NOTHING);
    world.wait(SECOND * 12);
    let finding = world.the_finding();
    assert_eq!((&*finding.label(), finding.severity), (ALL, Severity::Critical));
    let check = "check ready of service shop fails with status 503: no database";
    assert!(finding.summary.ends_with(check), "{}", finding.summary);

    world.hand_over();
    world.list();
    world.wait(MINUTE);
    world.pass_checks(&ids);
    world.wait(SECOND * 5);
    world.fail_checks(&ids);
    world.wait(MINUTE);
    assert_eq!(world.take_endings(), NOTHING);
    world.pass_checks(&ids);
    world.wait(SECOND * 40);
    assert_eq!(world.take_endings(), [format!("{ALL} recovered")]);
}

#[test]
fn a_short_failure_is_none_and_a_partial_one_is_a_warning_later() {
    let (mut world, ids) = shop(3, SECOND * 5);
    world.fail_checks(&ids);
    world.wait(SECOND * 50);
    world.pass_checks(&ids[1..]);
    world.wait(MINUTE * 4);
    assert_eq!(world.said.len(), 0);
    world.wait(SECOND * 30);
    assert_eq!(
        (world.firing(), world.the_finding().severity),
        (vec![SOME.into()], Severity::Warning)
    );
    world.pass_checks(&ids);
    world.wait(SECOND * 40);
    assert_eq!(world.take_endings(), [format!("{SOME} recovered")]);
}

#[test]
fn a_client_that_does_not_answer_neither_opens_nor_resolves_anything() {
    let (mut world, ids) = shop(1, SECOND * 5);
    world.fail_checks(&ids);
    world.wait(SECOND * 20);
    world.silent.insert("node-a".into());
    world.wait(HOUR);
    assert_eq!(world.firing(), NOTHING);
    assert!(world.harness.view().unjudged()[0].detail.contains("node-a"));
    world.silent.clear();
    world.wait(MINUTE);
    assert_eq!(world.firing(), [ALL]);
    world.silent.insert("node-a".into());
    world.pass_checks(&ids);
    world.wait(HOUR);
    assert_eq!(world.firing(), [ALL]);
}

#[test]
fn a_rollout_that_takes_a_service_down_pages_once_its_usual_start_is_over() {
    for (usual, pages_after) in [(SECOND * 5, MINUTE), (MINUTE * 2, MINUTE * 3)] {
        for is_cold in [false, true] {
            let (mut world, ids) = shop(2, usual);
            if is_cold {
                world.cold_start();
            }
            roll_out(&mut world, &ids);
            world.wait(pages_after - SECOND * 2);
            assert_eq!(world.firing(), NOTHING);
            world.wait(SECOND * 10);
            assert_eq!(world.firing(), [ALL]);
            assert!(world.the_finding().summary.contains("in the rollout of version 2"));
        }
    }
}

#[test]
fn a_first_start_has_until_nomads_deadline() {
    let mut world = World::new();
    let ids = world.checked_service("shop", 1, true, MINUTE * 4);
    world.wait(MINUTE);
    assert_eq!(world.said.len(), 0, "{ids:?}");
    world.checked_service("never", 1, true, MINUTE * 6);
    assert_eq!(world.firing(), [ALL]);
}

#[test]
fn a_stalled_or_failed_deployment_names_the_check() {
    let (mut world, _) = shop(2, SECOND * 5);
    world.new_version("shop", |spec| spec.groups[0].tasks[0].fields = fingerprints("Env", 2));
    world.deploy("shop", |it| it.groups[0].desired_canaries = 1);
    let canary = world.place_canary("shop");
    world.fail_checks(std::slice::from_ref(&canary));
    world.set_health(&canary, false);
    world.wait(MINUTE * 12);
    assert_eq!(world.incidents(), ["deployment_stalled/canary_wedged"]);
    assert!(world.finding(Rule::DeploymentStalled).summary.contains("check ready of service shop"));
    world.kill(&canary, Desire::NotNeeded);
    let failure = DeploymentFailure {
        cause: FailureCause::ProgressDeadline,
        rollback: Rollback::NotAskedFor,
    };
    world.deployment("shop", |it| it.status = DeploymentStatus::Failed(failure));
    assert!(world.finding(Rule::DeploymentFailed).summary.contains("check ready of service shop"));
}

#[test]
fn a_group_that_was_down_has_not_recovered_while_it_fails_its_checks() {
    let (mut world, ids) = shop(1, SECOND * 5);
    world.task_events(&ids[0], PARKED);
    world.wait(MINUTE * 2);
    world.fail_checks(&ids);
    world.start(&ids[0]);
    world.wait(HOUR);
    assert_eq!(world.firing(), [ALL]);
    assert!(world.take_endings().iter().all(|it| !it.ends_with("recovered")));
    assert!(world.take_sent().iter().all(|it| !it.starts_with("Resolved")));
}

#[test]
fn a_result_from_before_a_restart_is_no_recovery() {
    let (mut world, ids) = shop(1, SECOND * 40);
    world
        .checks
        .insert(ids[0].clone(), CheckResult::Passing { checked_at: world.now - SECOND * 5 });
    world.restart_for(&ids[0], Requester::Operator);
    world.wait(SECOND * 5);
    assert_eq!(world.harness.view().explain(&key("shop")).checks[0].unknown, 1);
}

#[test]
fn a_template_change_is_routine_unless_every_replica_is_unready_at_once() {
    for (start, severity) in [(SECOND * 20, Severity::Warning), (SECOND, Severity::Info)] {
        let (mut world, ids) = shop(3, start);
        for id in ids.chunks(1) {
            world.fail_checks(id);
            world.restart_for(&id[0], Requester::Template);
            world.wait(SECOND * 2);
            if start < SECOND * 2 {
                world.pass_checks(id);
            }
        }
        world.wait(SECOND * 5);
        let finding = world.the_finding();
        assert_eq!(
            (&*finding.label(), finding.severity),
            ("unexpected_restart/template", severity)
        );
    }
}

#[test]
fn replicas_that_are_seen_to_fail_before_their_restarts_are_heard_of_were_unready_at_once() {
    let (mut world, ids) = shop(3, SECOND * 20);
    world.fail_checks(&ids);
    world.wait(SECOND * 15);
    for id in &ids {
        world.restart_for(id, Requester::Template);
        world.wait(SECOND * 2);
    }
    world.wait(SECOND * 5);
    assert_eq!(world.the_finding().severity, Severity::Warning);
}

#[test]
fn a_pass_from_the_second_of_a_restart_does_not_hide_that_a_replica_is_unready() {
    let (mut world, ids) = shop(3, SECOND * 20);
    for id in &ids {
        let checked_at = world.now - SECOND / 2;
        world.checks.insert(id.clone(), CheckResult::Passing { checked_at });
        world.restart_for(id, Requester::Template);
        world.wait(SECOND * 2);
    }
    world.wait(SECOND * 3);
    assert_eq!(world.the_finding().severity, Severity::Info);
    world.fail_checks(&ids);
    world.wait(SECOND * 10);
    assert_eq!(world.the_finding().severity, Severity::Warning);
}

#[test]
fn consuls_checks_count_alike_and_its_absence_is_said_and_resolves_nothing() {
    let mut world = World::new();
    let ids = world.checked_service("shop", 2, false, SECOND * 5);
    world.consul(&ids, "is-leader");
    world.wait(HOUR);
    world.consul(&ids, "ready");
    world.assert_fires_after(MINUTE, ALL);

    let why = Unread::Failed("cannot read Consul".into());
    world.tell(vec![Observation::Unread { source: Source::Consul, why }]);
    world.wait(HOUR);
    assert_eq!(world.firing(), [ALL, "watchdog_impaired/consul_unreachable"]);
    assert_eq!(world.harness.view().unjudged()[0].rule, "service_unhealthy");
    world.consul(&ids[..1], "ready");
    world.wait(SECOND * 11);
    assert_eq!(world.firing(), [SOME]);
    world.consul(&[], "");
    world.wait(SECOND * 11);
    assert_eq!(world.firing(), NOTHING);
    assert_eq!(world.asked, []);
}

#[test]
fn a_finding_whose_checks_are_no_longer_read_or_wanted_is_no_good_news() {
    let endings: [(Deed, &str); 3] = [
        (|world| world.stop("shop"), "gone"),
        (|world| world.new_version("shop", |spec| spec.groups[0].checks = None), "unwatched"),
        (
            |world| {
                let settings =
                    crate::engine::Settings { check_requests_per_second: 0, ..world.settings() };
                world.harness.handle(world.now, Input::Settings(settings.into()));
            },
            "unwatched",
        ),
    ];
    for (ending, resolution) in endings {
        let (mut world, ids) = shop(1, SECOND * 5);
        world.fail_checks(&ids);
        world.wait(MINUTE * 2);
        ending(&mut world);
        world.wait(SECOND);
        assert_eq!(world.take_endings(), [format!("{ALL} {resolution}")]);
    }
}
