//! Which way out a finding names. `tests/live/advice.rs` takes each on a real Nomad.

use super::world::*;
use crate::model::*;

const MISSED_DEADLINE: DeploymentFailure =
    DeploymentFailure { cause: FailureCause::ProgressDeadline, rollback: Rollback::NotAskedFor };

/// Without the IDs of allocations and deployments.
fn mends(finding: &Finding) -> Vec<String> {
    let mends = finding.steps.0.iter().filter(|step| step.mends());
    let is_id = |word: &&str| word.len() == 8 && word[1..].bytes().all(|it| it.is_ascii_digit());
    let words = |step: &Step| {
        assert!(step.effect.is_some(), "{step:?}");
        step.command
            .split(' ')
            .skip(1)
            .filter(|it| !is_id(it) && *it != "-detach")
            .collect::<Vec<_>>()
            .join(" ")
    };
    mends.map(words).collect()
}

#[test]
fn a_job_that_waits_for_room_is_left_to_wait_and_one_that_was_failed_is_scaled() {
    let mut world = World::enforcing("actions = ['fail_unplaced', 'restore_count']");
    world.register("shop", JobKind::Service, 2);
    world.deploy("shop", |it| it.groups[0].auto_revert = true);
    world.rule_out("shop");
    assert_eq!(world.actions_within(HOUR), []);
    for rule in [Rule::DeploymentStalled, Rule::JobDegraded] {
        assert_eq!(mends(&world.finding(rule)), NOTHING);
    }
    let refusal = world.finding(Rule::DeploymentStalled).remediation.unwrap().summary;
    assert!(refusal.contains("would never place"), "{refusal}");

    world.fail_deployment("shop");
    world.evaluate("shop", EvaluationTrigger::Other, Vec::new());
    let finding = world.finding(Rule::JobDegraded);
    assert!(finding.summary.contains("its deployment failed"), "{}", finding.summary);
    assert_eq!(mends(&finding), ["job scale shop web 2"]);
    assert_eq!(world.actions_within(MINUTE), [ActionKind::RestoreCount]);
}

#[test]
fn lost_canaries_are_named_and_the_nodes_notification_has_the_way_out() {
    let mut world = World::routed([route("pager")]);
    let canary = world.canary_deployment("shop", false);
    world.set_health(&canary, true);
    world.add_node("node-b");
    world.lose_node("node-a", None);
    world.wait(MINUTE * 2);
    for rule in [Rule::DeploymentStalled, Rule::JobDegraded] {
        let finding = world.finding(rule);
        assert!(finding.summary.contains("was lost with node node-a"), "{}", finding.summary);
        assert_eq!(mends(&finding), ["job revert shop 0"]);
    }
    assert_eq!(world.incidents(), ["node_stuck/down"]);
    assert_eq!(mends(&world.sent.last().unwrap().1.finding), ["job revert shop 0"]);
}

#[test]
fn a_drained_canary_is_a_stall_only_if_nothing_takes_its_place() {
    for is_replaced in [false, true] {
        let mut world = World::new();
        let canary = world.canary_deployment("shop", false);
        world.start_drain("node-a");
        world.allocation(&canary, |it| {
            (it.desire, it.status) = (Desire::Migrate, ClientStatus::Complete)
        });
        if is_replaced {
            world.place_canary("shop");
            world.wait(MINUTE * 5);
            assert_eq!(world.said, []);
        } else {
            let stall = world.assert_fires_after(MINUTE, "deployment_stalled/no_progress");
            assert!(stall.summary.contains("drain of node node-a stopped canary"), "{stall:?}");
        }
    }
}

#[test]
fn a_revert_is_advised_only_to_a_version_that_differs_and_that_nomad_still_has() {
    for (changes_spec, versions, advice) in [
        (true, 1, &["job revert shop 0"][..]),
        (true, 2, &["job revert shop 0"]),
        (false, 1, &["job scale shop web 2"]),
        // Scaling would roll the failed version out over the two that run.
        (true, 6, &[]),
    ] {
        let mut world = World::new();
        world.service("shop", 2);
        for _ in 0..versions {
            world.new_version("shop", |spec| {
                spec.groups[0].tasks[0].fields = fingerprints("Env", 1 + u64::from(changes_spec))
            });
        }
        world.deploy("shop", |it| it.status = DeploymentStatus::Failed(MISSED_DEADLINE));
        assert_eq!(mends(&world.the_finding()), advice);
    }
}

#[test]
fn replacing_what_a_shortage_told_of_is_no_new_finding_but_a_quick_replacement_is() {
    for kind in [JobKind::Service, JobKind::System] {
        for (wait, is_news) in [(MINUTE * 2, false), (SECOND * 5, true)] {
            let mut world = World::new();
            world.register("shop", kind, 1);
            let id = world.run("shop", 0, "node-a");
            world.fail(&id);
            world.wait(wait);
            world.replace(&id, "node-a", |_| {});
            let has_replacement =
                world.said.iter().any(|it| it.rule == Rule::UnexpectedReplacement);
            assert_eq!(has_replacement, is_news, "{kind:?} after {wait:?}");
        }
    }
}

#[test]
fn no_command_is_offered_where_none_would_work() {
    let mut world = World::new();
    world.register("shop", JobKind::Service, 1);
    world.new_version("shop", |spec| spec.groups[0].never_reschedules = true);
    let id = world.place("shop", 0, "node-a");
    world.task_events(&id, [TaskEventKind::StartFailed("no such image".into())]);
    world.allocation(&id, |it| (it.status, it.tasks[0].failed) = (ClientStatus::Failed, true));
    let finding = world.assert_fires_after(MINUTE, "job_degraded/none_running");
    assert!(finding.summary.ends_with("only a changed job replaces it"), "{}", finding.summary);
    assert_eq!(mends(&finding), NOTHING);
    assert!(finding.steps.commands().all(|command| !command.contains("logs")), "{finding:?}");
}

#[test]
fn a_down_job_whose_new_version_fits_nowhere_is_reverted() {
    let mut world = World::new();
    let id = world.service("shop", 1).remove(0);
    world
        .deploy("shop", |it| (it.status, it.groups[0].healthy) = (DeploymentStatus::Successful, 1));
    world.new_version("shop", |spec| spec.groups[0].tasks[0].fields = fingerprints("Env", 2));
    world.new_version("shop", |_| {});
    world.deploy("shop", |_| {});
    world.fail(&id);
    world.run_out_of_memory("shop");
    world.wait(HOUR);
    for rule in [Rule::DeploymentStalled, Rule::JobDegraded] {
        assert_eq!(mends(&world.finding(rule)), ["job revert shop 0"]);
    }
}

#[test]
fn a_first_release_that_is_parked_is_stopped_and_once_failed_is_deployed_again() {
    let mut world = World::new();
    world.register("shop", JobKind::Service, 1);
    world.deploy("shop", |it| it.groups[0].placed = 1);
    let id = world.run("shop", 0, "node-a");
    world.task_events(&id, PARKED);
    world.wait(MINUTE * 2);
    assert_eq!(mends(&world.finding(Rule::JobDegraded)), ["alloc stop"]);
    world.deployment("shop", |it| it.status = DeploymentStatus::Failed(MISSED_DEADLINE));
    world.wait(HOUR);
    for rule in [Rule::DeploymentFailed, Rule::JobDegraded, Rule::AllocationStuck] {
        assert_eq!(mends(&world.finding(rule)), ["job scale shop web 1", "alloc stop"]);
    }
}

#[test]
fn replacing_what_a_failed_deployment_told_of_is_no_new_finding() {
    let mut world = World::new();
    let old = world.service("shop", 2).remove(0);
    world.new_version("shop", |spec| spec.groups[0].tasks[0].fields = fingerprints("Env", 2));
    world.deploy("shop", |_| {});
    let bad = world.replace(&old, "node-a", |it| it.desire = Desire::Update);
    world.fail(&bad);
    world.deployment("shop", |it| it.status = DeploymentStatus::Failed(MISSED_DEADLINE));
    world.wait(SECOND * 20);
    world.new_version("shop", |spec| spec.groups[0].tasks[0].fields = fingerprints("Env", 1));
    world.replace(&bad, "node-a", |it| it.desire = Desire::Stop);
    assert!(world.said.iter().all(|it| it.rule == Rule::DeploymentFailed), "{:?}", world.said);
}
