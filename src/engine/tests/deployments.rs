use super::world::*;
use crate::model::*;

const WEDGED: [&str; 1] = ["deployment_stalled/canary_wedged"];

fn failure(cause: FailureCause, rollback: Rollback) -> DeploymentStatus {
    DeploymentStatus::Failed(DeploymentFailure { cause, rollback })
}

#[track_caller]
fn assert_stalls_after(world: &mut World, threshold: std::time::Duration, reason: &str) {
    world.assert_fires_after(threshold, &format!("deployment_stalled/{reason}"));
}

#[test]
fn a_wedged_canary_is_reported_at_the_instant_that_its_grace_ends() {
    let mut world = World::new();
    world.wedge("shop");
    let deadline = world.deployments["shop"].1.groups[0].require_progress_by.unwrap();
    assert_eq!(world.harness.engine.next_deadline(), Some(deadline + MINUTE));

    assert_stalls_after(&mut world, MINUTE * 11, "canary_wedged");
    let finding = world.the_finding();
    assert_eq!((finding.severity, finding.started_at), (Severity::Critical, deadline));
    assert!(
        finding.summary.ends_with("scaling has been blocked for 11m 1s"),
        "{}",
        finding.summary
    );
    assert_eq!(finding.url, "http://nomad/ui/jobs/shop@default/deployments");
}

#[test]
fn a_wedge_outlasts_a_deadline_that_another_allocation_moves() {
    let mut world = World::new();
    world.wedge("shop");
    world.wait(MINUTE * 12);
    let later = world.now + MINUTE * 10;
    world.deployment("shop", |it| {
        (it.groups[0].healthy, it.groups[0].require_progress_by) = (2, Some(later))
    });
    world.wait(HOUR);
    assert_eq!(world.said.iter().map(Finding::label).collect::<Vec<_>>(), WEDGED);
}

#[test]
fn a_wedge_resolves_when_a_new_canary_turns_healthy() {
    let mut world = World::new();
    world.wedge("shop");
    world.wait(MINUTE * 12);
    let canary = world.place_canary("shop");
    assert_eq!(world.firing(), WEDGED);
    world.set_health(&canary, true);
    assert_eq!(world.firing(), NOTHING);
}

#[test]
fn a_stall_of_fifteen_days_is_found_at_a_cold_start_with_its_true_start() {
    let mut world = World::new();
    world.wedge("shop");
    // As Nomad describes it before 1.9.2.
    world.deployment("shop", |it| (it.created_at, it.modified_at) = (None, None));
    world.wait(HOUR * 24 * 15 + SECOND);
    let live = world.the_finding();

    world.cold_start();
    let cold = world.the_finding();
    assert_eq!((&cold.id, cold.started_at), (&live.id, live.started_at));
    assert!(cold.summary.ends_with("scaling has been blocked for 15d"), "{}", cold.summary);
}

#[test]
fn a_canary_that_is_replaced_after_the_deadline_gets_its_own_trial() {
    let mut world = World::new();
    let first = world.canary_deployment("shop", false);
    world.set_health(&first, true);
    world.wait(MINUTE * 30);
    world.place_canary("shop");
    world.allocation(&first, |it| {
        (it.desire, it.status) = (Desire::Migrate, ClientStatus::Complete)
    });
    assert_stalls_after(&mut world, MINUTE * 11, "canary_wedged");
}

#[test]
fn a_healthy_canary_waits_an_hour_for_a_person_but_ten_minutes_for_nomad() {
    for (auto_promote, threshold, reason) in
        [(false, HOUR, "awaiting_promotion"), (true, MINUTE * 10, "promotion_missed")]
    {
        let mut world = World::new();
        let canary = world.canary_deployment("shop", auto_promote);
        world.set_health(&canary, true);
        assert_stalls_after(&mut world, threshold, reason);
        let deadline = world.now + MINUTE * 10;
        world.deployment("shop", |it| {
            (it.groups[0].promoted, it.groups[0].require_progress_by) = (true, Some(deadline))
        });
        assert_eq!(world.firing(), NOTHING);
    }
}

#[test]
fn a_group_that_waits_for_the_canaries_of_another_has_not_missed_its_promotion() {
    let mut world = World::new();
    let canary = world.canary_deployment("shop", true);
    world.set_health(&canary, true);
    let deadline = Some(world.now + HOUR);
    world.deployment("shop", |it| {
        let slow = GroupProgress {
            name: "worker".into(),
            require_progress_by: deadline,
            ..it.groups[0].clone()
        };
        it.groups.push(slow);
    });
    assert_stalls_after(&mut world, HOUR + MINUTE, "canary_wedged");
    assert_eq!(world.the_finding().group.as_deref(), Some("worker"));
}

#[test]
fn each_stall_without_canaries_fires_at_its_threshold_and_resolves_on_success() {
    type Setup = fn(&mut DeploymentReport);
    let cases: [(Setup, _, _); 6] = [
        (|_| {}, MINUTE * 10, "unplaced"),
        (|it| it.groups[0].placed = 1, MINUTE * 10, "no_progress"),
        (|it| it.groups[0].healthy = 2, MINUTE * 10, "no_progress"),
        (|it| it.groups[0].require_progress_by = it.created_at, MINUTE, "overdue"),
        (|it| it.status = DeploymentStatus::Paused, HOUR, "paused"),
        (|it| it.status = DeploymentStatus::Blocked, HOUR, "blocked"),
    ];
    for (setup, threshold, reason) in cases {
        let mut world = World::new();
        world.service("shop", 2);
        world.deploy("shop", setup);
        assert_stalls_after(&mut world, threshold, reason);
        world.deployment("shop", |it| it.status = DeploymentStatus::Successful);
        assert_eq!(world.firing(), NOTHING);
    }
}

#[test]
fn a_slow_deployment_that_keeps_moving_is_not_stalled() {
    let mut world = World::new();
    world.service("shop", 20);
    world.deploy("shop", |_| {});
    for _ in 0..19 {
        world.wait(MINUTE * 9);
        world.deployment("shop", |it| it.groups[0].placed += 1);
    }
    assert_eq!(world.said, []);
}

#[test]
fn a_deadline_that_passed_during_a_pause_starts_again_on_resuming() {
    let mut world = World::new();
    world.service("shop", 2);
    world.deploy("shop", |it| {
        (it.status, it.groups[0].require_progress_by) = (DeploymentStatus::Paused, it.created_at)
    });
    world.wait(MINUTE * 30);
    world.deployment("shop", |it| it.status = DeploymentStatus::Running);
    assert_stalls_after(&mut world, MINUTE * 11, "overdue");
}

#[test]
fn nobody_is_told_to_fail_a_system_job_that_cannot_be_placed() {
    let mut world = World::new();
    world.register("agent", JobKind::System, 1);
    world.run("agent", 0, "node-a");
    world.deploy("agent", |_| {});
    assert_stalls_after(&mut world, MINUTE * 10, "unplaced");
    assert!(world.the_finding().steps.commands().all(|step| !step.contains("fail")));
}

#[test]
fn a_rollback_is_an_event_that_passes() {
    let mut world = World::new();
    world.canary_deployment("shop", true);
    world.deployment("shop", |it| {
        it.status = failure(FailureCause::ProgressDeadline, Rollback::To(0))
    });
    world.new_version("shop", |_| {});
    world.deploy("shop", |it| it.status = DeploymentStatus::Successful);
    world.wait(MINUTE * 9);
    assert_eq!(world.firing(), ["deployment_failed/rolled_back"]);
    world.wait(MINUTE);
    assert_eq!(world.firing(), NOTHING);
}

#[test]
fn a_failure_without_rollback_stands_until_the_job_moves_on() {
    let mut world = World::new();
    world.canary_deployment("shop", true);
    world.deployment("shop", |it| {
        it.status = failure(FailureCause::UnhealthyAllocations, Rollback::NotAskedFor)
    });
    world.wait(HOUR * 5);
    world.cold_start();
    assert_eq!(world.firing(), ["deployment_failed/not_rolled_back"]);
    world.new_version("shop", |_| {});
    assert_eq!(world.firing(), NOTHING);
}

#[test]
fn a_failure_without_rollback_outlives_its_deployment() {
    let moves_on: [Deed; 2] = [|it| it.new_version("shop", |_| {}), |it| it.purge("shop")];
    for move_on in moves_on {
        let mut world = World::new();
        world.canary_deployment("shop", true);
        world.deployment("shop", |it| {
            it.status = failure(FailureCause::UnhealthyAllocations, Rollback::NotAskedFor)
        });
        world.wait(HOUR);
        world.deployments.clear();
        for _ in 0..2 {
            world.list();
            world.wait(HOUR);
            assert_eq!(world.firing(), ["deployment_failed/not_rolled_back"]);
            world.hand_over();
            world.now = world.now + DAY;
        }
        world.list();
        assert_eq!(world.firing(), ["deployment_failed/not_rolled_back"]);
        move_on(&mut world);
        world.wait(HOUR);
        assert_eq!(world.firing(), NOTHING);
    }
}

#[test]
fn a_deployment_that_a_person_fails_is_not_news() {
    let mut world = World::new();
    world.wedge("shop");
    world.wait(MINUTE * 12);
    world.deployment("shop", |it| {
        it.status = failure(FailureCause::Requested, Rollback::NotAskedFor)
    });
    assert_eq!(world.firing(), NOTHING);
}

#[test]
fn nothing_opens_or_resolves_while_blind() {
    let mut world = World::new();
    world.wedge("shop");
    world.go_blind();
    world.wait(SECOND * 30 + MINUTE * 11);
    assert!(world.said.iter().all(|finding| finding.job.is_none()));
    world.list();
    assert_eq!(world.firing(), WEDGED);

    world.go_blind();
    world.purge("shop");
    world.wait(SECOND * 30);
    assert_eq!(world.firing(), WEDGED);
    world.list();
    assert_eq!(world.firing(), NOTHING);
}

#[test]
fn a_healthy_canary_that_restarts_while_it_waits_for_a_person_is_not_wedged() {
    let mut world = World::new();
    let canary = world.canary_deployment("shop", false);
    world.set_health(&canary, true);
    world.wait(MINUTE * 30);
    world.task_events(&canary, [exit(1), RESTARTING]);
    world.wait(SECOND * 15);
    assert_eq!(world.firing(), ["unexpected_restart/crash"]);
}

#[test]
fn three_rollbacks_make_a_loop_only_within_half_an_hour() {
    for (gap, reason) in [(MINUTE * 14, "rollback_loop"), (MINUTE * 16, "rolled_back")] {
        let mut world = World::new();
        world.service("shop", 1);
        for _ in 0..3 {
            world.wait(gap);
            world.deploy("shop", |_| {});
            world.deployment("shop", |it| {
                it.status = failure(FailureCause::ProgressDeadline, Rollback::To(0))
            });
        }
        assert_eq!(world.firing(), [format!("deployment_failed/{reason}")]);
        world.wait(MINUTE * 10);
        assert_eq!(world.firing(), NOTHING);
    }
}

#[test]
fn a_scrape_shows_a_failure_after_its_rollback_and_nothing_of_half_a_first_listing() {
    let mut world = World::new();
    world.canary_deployment("shop", false);
    let failure =
        DeploymentFailure { cause: FailureCause::ProgressDeadline, rollback: Rollback::To(0) };
    world.deployment("shop", |it| it.status = DeploymentStatus::Failed(failure));
    let failed_at = world.now;
    world.new_version("shop", |_| {});
    world.deploy("shop", |_| {});
    assert_eq!(world.harness.view().snapshot().deployments[0].failed_at, Some(failed_at));

    world.hand_over();
    world.tell(vec![Observation::ListingStarted]);
    world.tell(world.listing());
    let snapshot = world.harness.view().snapshot();
    assert!(snapshot.groups.is_empty() && snapshot.pools.is_empty());
    world.finish_listing(world.index);
    assert_eq!(world.harness.view().snapshot().groups.len(), 1);
}

#[test]
fn a_cold_start_dates_a_failure_by_its_missed_deadline_or_not_at_all() {
    for cause in [FailureCause::ProgressDeadline, FailureCause::UnhealthyAllocations] {
        let mut world = World::new();
        world.register("shop", JobKind::Service, 1);
        let deadline = world.now + MINUTE * 10;
        world.deploy("shop", |it| it.groups[0].require_progress_by = Some(deadline));
        world.run("shop", 0, "node-a");
        world.wait(MINUTE * 10);
        world.deployment("shop", |it| {
            let failure = DeploymentFailure { cause, rollback: Rollback::NotAskedFor };
            (it.status, it.modified_at) = (DeploymentStatus::Failed(failure), None);
        });
        world.wait(HOUR);
        world.cold_start();
        let when = match cause {
            FailureCause::ProgressDeadline => format!(" failed at {deadline}"),
            _ => " has failed".into(),
        };
        let first = &world.finding(Rule::DeploymentFailed).evidence[0];
        assert!(first.ends_with(&when), "{first}");
    }
}
