//! An allocation serves only while its main tasks and sidecars run.

use TaskEventKind::{FetchingArtifacts, Held, Killed, PullingImage, Started};

use super::world::*;
use crate::engine::{AllocationPhase, CauseKind, ReplacementKind};
use crate::model::*;

impl World {
    /// `shop`, with a task of every lifecycle and nothing placed.
    fn with_every_task(kind: JobKind) -> Self {
        let mut world = Self::new();
        world.register_with("shop", kind, 1, &EVERY_LIFECYCLE);
        world
    }

    fn count(&self, phase: AllocationPhase) -> u32 {
        self.harness.view().snapshot().groups[&(key("shop"), "web".into())].by_phase[phase as usize]
    }

    #[track_caller]
    pub fn assert_down_because(&self, why: &str) {
        let finding = self.finding(Rule::JobDegraded);
        assert_eq!(&*finding.reason, "none_running");
        assert!(finding.summary.contains(why), "{}", finding.summary);
        assert_eq!(self.count(AllocationPhase::Running), 0);
    }

    fn finish(&mut self, id: &Id, task: &str) {
        self.events_of(id, task, [Started, exit(0)]);
        self.set_status(id, task, TaskStatus::Dead);
    }

    fn set_status(&mut self, id: &Id, task: &str, status: TaskStatus) {
        self.allocation(id, |it| {
            it.tasks.iter_mut().find(|it| &*it.name == task).unwrap().status = Some(status)
        });
    }
}

#[test]
fn finished_hooks_and_a_waiting_poststop_task_are_normal() {
    for kind in [JobKind::Service, JobKind::System, JobKind::Batch] {
        let mut world = World::with_every_task(kind);
        world.run("shop", 0, "node-a");
        world.wait(DAY);
        world.cold_start();
        assert_eq!((world.count(AllocationPhase::Running), &world.said[..]), (1, &[][..]));
    }
}

#[test]
fn a_running_sidecar_does_not_hide_what_the_main_task_waits_for() {
    for (event, patience, why) in [
        (
            Held("Missing: kv.block(a)".into()),
            MINUTE,
            "app is waiting for its template: Missing: kv",
        ),
        (PullingImage("shop:1".into()), MINUTE * 11, "task app is waiting for image shop:1"),
        (FetchingArtifacts, MINUTE * 11, "task app is waiting for an artifact"),
    ] {
        for kind in [JobKind::Service, JobKind::System] {
            let mut world = World::with_every_task(kind);
            let id = world.place("shop", 0, "node-a");
            world.events_of(&id, "proxy", [Started]);
            world.finish(&id, "migrate");
            world.task_events(&id, [event.clone()]);
            world.wait(patience - SECOND);
            assert!(!world.firing().iter().any(|it| it.starts_with("job_degraded")));
            world.wait(SECOND * 2);
            world.assert_down_because(why);
            world.cold_start();
            world.assert_down_because(why);
            assert!(
                world.finding(Rule::JobDegraded).steps.commands().all(|it| !it.contains("logs"))
            );
            world.start(&id);
            assert_eq!(world.firing(), NOTHING);
        }
    }
}

#[test]
fn an_unfinished_prestart_task_is_named_with_what_it_waits_for_in_turn() {
    let mut world = World::with_every_task(JobKind::Service);
    let id = world.place("shop", 0, "node-a");
    world.events_of(&id, "proxy", [Started]);
    world.events_of(&id, "migrate", [Started]);
    let stuck = world.assert_fires_after(MINUTE * 10, "allocation_stuck/pending");
    assert!(stuck.summary.ends_with("task app is waiting for prestart task migrate to finish"));
    assert!(stuck.steps.commands().any(|it| it.contains("logs") && it.ends_with("migrate")));
    world.events_of(&id, "migrate", PARKED);
    world.wait(MINUTE);
    world.assert_down_because("prestart task migrate, which stopped after it exited with code 1");
}

#[test]
fn a_parked_main_task_or_sidecar_stays_reported_until_it_runs_again() {
    for (kind, task) in
        [(JobKind::Service, "app"), (JobKind::Service, "proxy"), (JobKind::System, "app")]
    {
        let mut world = World::with_every_task(kind);
        let id = world.run("shop", 0, "node-a");
        world.wait(HOUR);
        world.events_of(&id, task, PARKED);
        let (stopped_at, until) = (world.now, world.now + DAY);
        world.wait(HOUR);
        let why = format!(
            "task {task} stopped after it exited with code 1, and its restart delay of 1d \
             ends at {until}"
        );
        world.assert_down_because(&why);
        // Nomad rewrites it, which must not make the outage look younger.
        world.allocation(&id, |_| {});
        world.cold_start();
        world.assert_down_because(&why);
        let started_at = world.finding(Rule::JobDegraded).started_at;
        assert_eq!(started_at.to_string(), stopped_at.to_string());

        world.events_of(&id, task, [Started]);
        world.wait(SECOND * 2);
        world.events_of(&id, task, PARKED);
        let resolved = |it: &Finding| it.rule == Rule::JobDegraded && !it.is_firing();
        assert!(!world.said.iter().any(resolved), "two seconds of running are no recovery");
        world.events_of(&id, task, [Started]);
        world.wait(SECOND * 11);
        assert!(world.said.iter().any(resolved));
    }
}

#[test]
fn a_restart_of_a_few_seconds_or_a_parked_poststart_task_is_no_shortage() {
    let mut world = World::with_every_task(JobKind::Service);
    let id = world.run("shop", 0, "node-a");
    world.events_of(&id, "warm", [Started].into_iter().chain(PARKED));
    world.events_of(
        &id,
        "proxy",
        [exit(1), TaskEventKind::Restarting { delay: Some(SECOND * 15) }],
    );
    world.wait(SECOND * 15);
    world.events_of(&id, "proxy", [Started]);
    world.wait(HOUR);
    assert!(world.said.iter().all(|it| it.rule == Rule::UnexpectedRestart), "{:?}", world.said);
}

#[test]
fn a_paused_task_is_neither_missed_nor_counted_as_running() {
    for task in ["app", "proxy"] {
        let mut world = World::with_every_task(JobKind::Service);
        let id = world.run("shop", 0, "node-a");
        let pause = TaskEventKind::RestartSignaled(Requester::Pause);
        world.events_of(&id, task, [pause, exit(0), RESTARTING]);
        world.set_status(&id, task, TaskStatus::Paused);
        world.wait(DAY);
        assert_eq!((world.count(AllocationPhase::Paused), &world.said[..]), (1, &[][..]));
    }
}

#[test]
fn a_batch_run_whose_leader_has_ended_may_take_its_time_to_clean_up() {
    let mut world = World::with_every_task(JobKind::Batch);
    let id = world.run("shop", 0, "node-a");
    world.events_of(&id, "cleanup", [Started]);
    world.task_events(&id, [exit(0)]);
    world.set_status(&id, "app", TaskStatus::Dead);
    world.events_of(&id, "proxy", [exit(130), Killed]);
    world.wait(DAY);
    assert_eq!(world.said, []);
}

#[test]
fn a_new_start_does_not_end_an_outage_before_it_serves() {
    let mut world = World::with_every_task(JobKind::Service);
    world.run_out_of_memory("shop");
    world.assert_fires_after(MINUTE, "job_degraded/none_running");
    let id = world.place("shop", 0, "node-a");
    world.events_of(&id, "proxy", [Started]);
    world.wait(MINUTE);
    assert!(world.said.iter().all(Finding::is_firing), "{:?}", world.said);
    world.start(&id);
    assert_eq!(world.firing(), NOTHING);
}

#[test]
fn an_allocation_that_comes_before_its_job_is_judged_again_with_it() {
    let mut world = World::new();
    world.is_stream_cut = true;
    world.register_with("shop", JobKind::Service, 1, &EVERY_LIFECYCLE);
    let id = world.place("shop", 0, "node-a");
    world.events_of(&id, "proxy", [Started]);
    std::mem::take(&mut world.missed).into_iter().rev().for_each(|frame| world.tell(frame));
    assert_eq!(world.count(AllocationPhase::Pending), 1);
}

#[test]
fn the_poststop_task_of_an_earlier_version_is_not_missed() {
    let mut world = World::with_every_task(JobKind::Service);
    world.run("shop", 0, "node-a");
    world.new_version("shop", |spec| spec.groups[0].tasks.truncate(1));
    world.wait(DAY);
    assert_eq!(world.said, []);
}

#[test]
fn a_main_task_of_an_earlier_version_does_not_pass_for_poststop_by_starting_late() {
    for starts_after_the_order in [false, true] {
        let mut world = World::with_every_task(JobKind::Service);
        let id = world.run("shop", 0, "node-a");
        world.events_of(&id, "proxy", [exit(1), RESTARTING]);
        world.new_version("shop", |spec| {
            spec.groups[0].count = 0;
            spec.groups[0].tasks[0].name = "renamed".into();
        });
        world.allocation(&id, |it| it.desire = Desire::NotNeeded);
        if starts_after_the_order {
            world.crash(&id);
        }
        world.wait(HOUR);
        assert_eq!(world.firing(), ["allocation_stuck/not_stopping"]);
    }
}

#[test]
fn the_poststop_task_of_an_earlier_version_may_take_its_time() {
    let mut world = World::with_every_task(JobKind::Service);
    let id = world.run("shop", 0, "node-a");
    world.new_version("shop", |spec| {
        spec.groups[0].count = 0;
        spec.groups[0].tasks.truncate(1);
    });
    world.allocation(&id, |it| it.desire = Desire::NotNeeded);
    for task in ["app", "proxy"] {
        world.events_of(&id, task, [exit(130), Killed]);
    }
    world.events_of(&id, "cleanup", [Started]);
    world.wait(DAY);
    assert_eq!(world.said, []);
}

#[test]
fn an_operators_signal_explains_an_exit_only_for_as_long_as_a_shutdown_takes() {
    let hang_up = TaskEventKind::Signaled(Requester::Operator);
    for (signal, delay, cause) in [
        (TaskEventKind::Interrupted, SECOND * 40, CauseKind::Operator),
        (TaskEventKind::Interrupted, MINUTE * 10, CauseKind::Crash),
        (hang_up.clone(), SECOND, CauseKind::Operator),
        (hang_up, SECOND * 40, CauseKind::Crash),
    ] {
        let mut world = World::new();
        let id = world.service("shop", 1).remove(0);
        world.task_events(&id, [signal]);
        world.wait(delay);
        world.crash(&id);
        assert_eq!(world.restarts("shop", cause), 1);
        assert_eq!(world.said.is_empty(), cause == CauseKind::Operator);
    }
}

#[test]
fn an_allocation_that_an_operators_signal_failed_is_the_operators() {
    let mut world = World::new();
    let id = world.service("shop", 1).remove(0);
    world.task_events(&id, [TaskEventKind::Interrupted]);
    world.fail(&id);
    world.replace(&id, "node-a", |it| it.desire = Desire::Stop);
    assert_eq!((world.replacements("shop", ReplacementKind::Operator), world.said.len()), (1, 0));
}

#[test]
fn a_csi_plugins_restart_counts_once_however_its_events_are_split() {
    let events = [TaskEventKind::RestartSignaled(Requester::PluginHealth), exit(2), RESTARTING];
    let mut world = World::new();
    let id = world.service("shop", 1).remove(0);
    for event in events.into_iter().chain([Started]) {
        world.task_events(&id, [event]);
    }
    assert_eq!(world.restarts("shop", CauseKind::HealthCheck), 1);
    assert_eq!(world.restarts("shop", CauseKind::Unknown), 0);
}

#[test]
fn an_allocation_that_was_kept_after_a_reconnect_can_still_be_missed() {
    let mut world = World::new();
    let id = world.service("shop", 1).remove(0);
    let next = world.replace(&id, "node-a", |it| it.status = ClientStatus::Unknown);
    world.allocation(&id, |it| it.status = ClientStatus::Running);
    world.allocation(&next, |it| (it.desire, it.status) = (Desire::Stop, ClientStatus::Complete));
    world.fail(&id);
    world.wait(MINUTE * 2);
    world.assert_down_because("rescheduling has given up");
    assert_eq!(world.replacements("shop", ReplacementKind::Failed), 0);
}
