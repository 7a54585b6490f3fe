//! The verdicts of `wait` that turn on timing, or that no Nomad under test can provoke.

use std::time::Duration;

use super::world::*;
use crate::engine::*;
use crate::model::VerdictReason::*;
use crate::model::*;

struct Pipeline {
    world: World,
    waiter: Waiter,
    scheduling: Scheduling,
    summary: String,
}

impl Pipeline {
    fn new() -> Self {
        let goal = Goal {
            job: key("shop"),
            version: None,
            settle: SECOND * 15,
            placement_timeout: SECOND * 30,
            accepts_canaries: false,
        };
        let mut world = World::new();
        let (settings, start) = (
            Settings { tuning: Waiter::tuning(), ..settings() },
            Start { is_for_one_job: true, ..Start::default() },
        );
        world.harness = super::harness::Harness::new(settings, start, world.now);
        world.list();
        world.tell(vec![Observation::Unread { source: Source::Consul, why: Unread::Off }]);
        let scheduling = Scheduling { has_evaluations: true, ..Scheduling::default() };
        Self { world, waiter: Waiter::new(goal), scheduling, summary: String::new() }
    }

    /// Reads once a second, for up to that long.
    fn verdict_within(&mut self, patience: Duration) -> Option<VerdictReason> {
        let end = self.world.now + patience;
        loop {
            for event in std::mem::take(&mut self.world.harness.events) {
                if let Event::Cluster(change) = event {
                    self.waiter.note(&change);
                }
            }
            let standing =
                self.world.harness.view().standing(&mut self.waiter, self.scheduling).unwrap();
            self.summary = standing.verdict.summary;
            if standing.is_final || self.world.now >= end {
                return standing.is_final.then_some(standing.verdict.reason);
            }
            self.world.wait(SECOND);
        }
    }

    #[track_caller]
    fn ends_after(&mut self, seconds: u32, reason: VerdictReason) {
        assert_eq!(self.verdict_within(SECOND * (seconds - 1)), None, "{}", self.summary);
        assert_eq!(self.verdict_within(SECOND), Some(reason), "{}", self.summary);
    }

    #[track_caller]
    fn goes_on_for(&mut self, seconds: u32) {
        assert_eq!(self.verdict_within(SECOND * seconds), None, "{}", self.summary);
    }
}

#[test]
fn a_wedged_canary_fails_at_its_deadline_unless_nomad_acts_on_that() {
    let mut it = Pipeline::new();
    it.world.wedge("shop");
    it.ends_after(602, CanaryWedged);

    let mut it = Pipeline::new();
    it.world.wedge("shop");
    it.goes_on_for(601);
    let failure = DeploymentFailure {
        cause: FailureCause::ProgressDeadline,
        rollback: Rollback::NotAskedFor,
    };
    it.world.deployment("shop", |it| it.status = DeploymentStatus::Failed(failure));
    assert_eq!(it.verdict_within(Duration::ZERO), Some(DeploymentFailed));
}

#[test]
fn a_rollback_is_a_failure_until_someone_submits_the_job_again_however_it_is_scaled() {
    for (is_scaled, is_submitted, reason) in [
        (false, false, RolledBack),
        (true, false, RolledBack),
        (false, true, Deployed),
        (true, true, Deployed),
    ] {
        let mut it = Pipeline::new();
        it.world.register("shop", JobKind::Service, 0);
        it.world.new_version("shop", |spec| spec.fields = fingerprints("Meta", 2));
        it.scheduling.submitted_in = Some(it.world.index);
        let failure = DeploymentFailure { cause: FailureCause::Other, rollback: Rollback::To(0) };
        it.world.deploy("shop", |it| it.status = DeploymentStatus::Failed(failure));
        it.world.new_version("shop", |_| {});
        if is_scaled {
            it.world.new_version("shop", |_| {});
        }
        it.scheduling.submitted_in =
            it.scheduling.submitted_in.max(is_submitted.then_some(it.world.index + 1));
        it.world.wait(HOUR);
        assert_eq!(it.verdict_within(SECOND * 15), Some(reason), "{is_scaled} {is_submitted}");
    }
}

#[test]
fn settling_begins_again_after_an_outage_and_a_planned_restart_is_no_crash() {
    let mut it = Pipeline::new();
    let ids = it.world.service("shop", 2);
    it.goes_on_for(10);
    it.world.restart_for(&ids[0], Requester::Template);
    it.waiter.lose_sight();
    it.ends_after(15, Deployed);
}

#[test]
fn a_crash_counts_once_nomad_no_longer_judges_the_allocation() {
    let mut it = Pipeline::new();
    let ids = it.world.service("shop", 1);
    it.world.deploy("shop", |_| {});
    it.goes_on_for(1);
    it.world.crash(&ids[0]);
    it.goes_on_for(20);
    it.world.deployment("shop", |it| it.status = DeploymentStatus::Successful);
    it.goes_on_for(14);
    it.world.crash(&ids[0]);
    assert_eq!(it.verdict_within(Duration::ZERO), Some(Crashed));
}

#[test]
fn a_scale_while_it_settles_is_followed_and_any_other_version_takes_over() {
    let mut it = Pipeline::new();
    let ids = it.world.service("shop", 1);
    it.goes_on_for(5);
    it.world.new_version("shop", |spec| spec.groups[0].count = 2);
    it.world.update_in_place(&ids[0]);
    it.goes_on_for(20);
    it.world.run("shop", 1, "node-a");
    it.goes_on_for(5);
    it.world.new_version("shop", |spec| spec.fields = fingerprints("Meta", 2));
    assert_eq!(it.verdict_within(Duration::ZERO), Some(Superseded));
    assert!(it.summary.ends_with("version 2 has taken over from version 1"), "{}", it.summary);
}

#[test]
fn a_check_may_fail_while_its_task_starts_and_must_be_seen_to_pass_at_the_end() {
    let start = || {
        let mut it = Pipeline::new();
        it.world.checked_service("shop", 0, true, Duration::ZERO);
        it.world.new_version("shop", |spec| spec.groups[0].count = 2);
        let ids = [0, 1].map(|slot| it.world.run("shop", slot, "node-a"));
        it.world.fail_checks(&ids[1..]);
        it.goes_on_for(200);
        (it, ids)
    };
    assert_eq!(start().0.verdict_within(SECOND * 101), Some(Unhealthy));

    let (mut it, ids) = start();
    it.world.pass_checks(&ids);
    it.goes_on_for(14);
    it.world.silent.insert(it.world.allocations[&ids[0]].1.node.clone());
    it.goes_on_for(60);
    assert!(it.summary.contains("a client does not answer"), "{}", it.summary);
    it.world.silent.clear();
    assert_eq!(it.verdict_within(SECOND * 30), Some(Deployed));

    let (mut it, ids) = start();
    it.world.pass_checks(&ids);
    it.goes_on_for(12);
    it.world.fail_checks(&ids[..1]);
    assert_eq!(it.verdict_within(SECOND * 3), Some(Unhealthy));
}

#[test]
fn checks_in_a_consul_that_is_not_set_up_are_not_said_to_pass() {
    let mut it = Pipeline::new();
    it.world.checked_service("shop", 1, false, SECOND);
    it.ends_after(15, Deployed);
    assert!(it.summary.ends_with("stayed up for 15s"), "{}", it.summary);

    // No deployment has vouched for this one.
    let mut it = Pipeline::new();
    it.world.checked_service("shop", 0, false, Duration::ZERO);
    it.world.new_version("shop", |spec| spec.groups[0].count = 1);
    let id = it.world.place("shop", 0, "node-a");
    it.world.start(&id);
    it.ends_after(15, Unreadable);
    assert!(it.summary.contains("set CONSUL_HTTP_ADDR"), "{}", it.summary);

    let mut it = Pipeline::new();
    it.world.checked_service("shop", 1, false, SECOND);
    let why = Unread::Failed("cannot read Consul".into());
    it.world.tell(vec![Observation::Unread { source: Source::Consul, why }]);
    it.ends_after(60, Unreadable);
}

#[test]
fn a_run_that_is_killed_at_its_time_limit_has_timed_out() {
    let mut it = Pipeline::new();
    it.world.register("shop", JobKind::Batch, 1);
    let id = it.world.run("shop", 0, "node-a");
    it.goes_on_for(60);
    it.world.allocation(&id, |it| (it.status, it.timed_out) = (ClientStatus::Complete, true));
    it.world.set_dead("shop", true);
    assert_eq!(it.verdict_within(SECOND * 4), Some(RunTimedOut));
}

#[test]
fn a_retry_that_is_seen_late_withdraws_a_failure() {
    let mut it = Pipeline::new();
    it.world.register("shop", JobKind::Batch, 1);
    let id = it.world.run("shop", 0, "node-a");
    it.world.fail(&id);
    it.goes_on_for(3);
    it.world.allocation(&id, |it| it.has_follow_up = true);
    it.goes_on_for(30);
    let next = it.world.run("shop", 0, "node-a");
    it.goes_on_for(30);
    it.world.complete(&next);
    it.world.set_dead("shop", true);
    assert_eq!(it.verdict_within(Duration::ZERO), Some(Completed));
}

#[test]
fn parts_of_a_run_that_queue_behind_its_others_do_not_lack_a_place() {
    let mut it = Pipeline::new();
    it.world.register("shop", JobKind::Batch, 2);
    let first = it.world.run("shop", 0, "node-a");
    it.world.run_out_of_memory("shop");
    it.goes_on_for(300);
    it.world.complete(&first);
    it.ends_after(32, Unplaced);
}

#[test]
fn a_check_in_consul_that_has_passed_must_go_on_passing_without_a_deployment() {
    let mut it = Pipeline::new();
    it.world.checked_service("shop", 0, false, Duration::ZERO);
    it.world.new_version("shop", |spec| spec.groups[0].count = 1);
    let id = it.world.place("shop", 0, "node-a");
    it.world.wait(SECOND);
    it.world.start(&id);
    it.world.consul(&[], "ready");
    it.goes_on_for(20);
    it.world.consul(&[id], "ready");
    assert_eq!(it.verdict_within(Duration::ZERO), Some(Unhealthy));
    assert!(it.summary.contains("check ready"), "{}", it.summary);
}

#[test]
fn a_system_job_is_not_deployed_while_nomad_has_left_it_undone() {
    let start = || {
        let mut it = Pipeline::new();
        it.world.register("shop", JobKind::System, 1);
        let id = it.world.run("shop", 0, "node-a");
        (it, id)
    };
    let (mut it, _) = start();
    it.world.new_version("shop", |spec| spec.fields = fingerprints("Meta", 2));
    it.world.run("shop", 0, "node-b");
    it.ends_after(15, PartlyUpdated);

    let (mut it, _) = start();
    it.scheduling.has_given_up = true;
    it.ends_after(2, Unplaced);

    let (mut it, first) = start();
    it.world.fail(&first);
    let second = it.world.run("shop", 0, "node-a");
    it.world.kill(&second, Desire::Migrate);
    it.ends_after(32, Unplaced);
}

#[test]
fn a_sysbatch_run_is_not_judged_by_what_it_stopped_nor_excused_where_it_was_not_repeated() {
    let mut it = Pipeline::new();
    it.world.register("shop", JobKind::SystemBatch, 1);
    let old = it.world.run("shop", 0, "node-a");
    it.world.new_version("shop", |spec| spec.fields = fingerprints("Constraints", 2));
    let new = it.world.run("shop", 0, "node-b");
    it.goes_on_for(1);
    it.world.kill(&old, Desire::NotNeeded);
    it.world.complete(&new);
    it.world.set_dead("shop", true);
    assert_eq!(it.verdict_within(SECOND * 5), Some(Completed), "{}", it.summary);

    let mut it = Pipeline::new();
    it.world.register("shop", JobKind::SystemBatch, 1);
    let old = it.world.run("shop", 0, "node-a");
    it.world.fail(&old);
    it.world.new_version("shop", |spec| spec.fields = fingerprints("Constraints", 2));
    let new = it.world.run("shop", 0, "node-b");
    it.world.complete(&new);
    it.world.set_dead("shop", true);
    assert_eq!(it.verdict_within(SECOND * 5), Some(NotRun), "{}", it.summary);
}

#[test]
fn a_healthy_canary_that_restarts_past_the_deadline_is_not_wedged() {
    let mut it = Pipeline::new();
    let canary = it.world.canary_deployment("shop", false);
    it.world.set_health(&canary, true);
    it.world.wait(HOUR);
    it.world.task_events(
        &canary,
        [TaskEventKind::RestartSignaled(Requester::Template), exit(0), RESTARTING],
    );
    it.goes_on_for(10);
    it.world.start(&canary);
    it.ends_after(2, AwaitingPromotion);
}

#[test]
fn a_sysbatch_run_that_fails_on_its_last_node_is_no_success_meanwhile() {
    let mut it = Pipeline::new();
    it.world.register("shop", JobKind::SystemBatch, 1);
    let [quick, slow] = ["node-a", "node-b"].map(|node| it.world.run("shop", 0, node));
    it.world.complete(&quick);
    it.goes_on_for(15);
    it.world.fail(&slow);
    it.world.set_dead("shop", true);
    assert_eq!(it.verdict_within(SECOND * 5), Some(RunFailed));
}

#[test]
fn a_failed_deployment_names_the_crash_behind_it() {
    let mut it = Pipeline::new();
    let canary = it.world.canary_deployment("shop", true);
    it.world.crash(&canary);
    let failure = DeploymentFailure {
        cause: FailureCause::ProgressDeadline,
        rollback: Rollback::NotAskedFor,
    };
    it.world.deployment("shop", |it| it.status = DeploymentStatus::Failed(failure));
    assert_eq!(it.verdict_within(Duration::ZERO), Some(DeploymentFailed));
    assert!(it.summary.contains("; task app last stopped after it exited"), "{}", it.summary);
}

#[test]
fn a_deployment_that_had_failed_already_waits_for_the_first_result_of_its_checks() {
    for is_silent in [false, true] {
        let mut it = Pipeline::new();
        it.world.silent.extend(is_silent.then(|| "node-a".into()));
        let ids = it.world.checked_service("shop", 1, true, Duration::ZERO);
        it.world.fail_checks(&ids);
        it.world.set_health(&ids[0], false);
        let failure = DeploymentFailure {
            cause: FailureCause::ProgressDeadline,
            rollback: Rollback::NotAskedFor,
        };
        it.world.deploy("shop", |it| it.status = DeploymentStatus::Failed(failure));
        if is_silent {
            // Until the request for them has timed out.
            it.goes_on_for(4);
        }
        assert_eq!(it.verdict_within(SECOND * 3), Some(DeploymentFailed), "{:?}", it.world.asked);
        assert_eq!(it.summary.contains("no database"), !is_silent, "{}", it.summary);
    }
}

#[test]
fn a_poststart_task_that_has_failed_is_waited_for() {
    let mut it = Pipeline::new();
    it.world.register_with("shop", JobKind::Service, 1, &[("warm", Lifecycle::Poststart)]);
    let id = it.world.run("shop", 0, "node-a");
    it.goes_on_for(5);
    it.world.events_of(&id, "warm", [TaskEventKind::Started, exit(1), RESTARTING]);
    it.goes_on_for(60);
    assert!(it.summary.contains("poststart task warm"), "{}", it.summary);
}
