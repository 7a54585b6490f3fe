use std::collections::BTreeSet;
use std::time::Duration;

use super::world::*;
use crate::model::*;

impl World {
    fn tracing(mut self) -> Self {
        self.hand_over_after(|_| {});
        self
    }

    /// A new process with the ledger, after `meanwhile` has happened unseen.
    fn hand_over_after(&mut self, meanwhile: impl FnOnce(&mut Self)) {
        let start = Start { ledger: self.harness.ledger(), makes_traces: true, ..Start::default() };
        (self.harness, self.is_stream_cut) = (Harness::new(self.settings(), start, self.now), true);
        meanwhile(self);
        self.list();
    }

    fn traces(&mut self) -> Vec<Trace> {
        let traces = std::mem::take(&mut self.harness.traces);
        traces.iter().for_each(|trace| assert_is_a_waterfall(trace));
        traces
    }

    #[track_caller]
    fn the_trace(&mut self) -> Trace {
        let mut traces = self.traces();
        assert_eq!(traces.len(), 1, "{traces:#?}");
        traces.remove(0)
    }

    fn promote(&mut self, job: &str) {
        self.deployment(job, |it| it.groups[0].promoted = true);
    }

    fn succeed(&mut self, job: &str) {
        self.deployment(job, |it| {
            (it.status, it.groups[0].healthy) = (DeploymentStatus::Successful, it.groups[0].desired)
        });
    }
}

fn assert_is_a_waterfall(trace: &[Span]) {
    assert_eq!(trace.iter().map(|span| span.id).collect::<BTreeSet<_>>().len(), trace.len());
    for span in &trace[1..] {
        let parent = trace.iter().find(|other| Some(other.id) == span.parent).unwrap();
        assert!(parent.start <= span.start && span.end <= parent.end, "{span:#?} in {parent:#?}");
    }
}

/// A line for each span: its name, its whole seconds from the root's start, and its events.
fn outline(trace: &[Span]) -> Vec<String> {
    let second = |at: Time| at.since(trace[0].start).as_secs();
    let line = |span: &Span| {
        let events = span.events.iter().map(|it| format!(" {}@{}", it.name, second(it.at)));
        let (start, end) = (second(span.start), second(span.end));
        format!("{} {start}-{end}{}", span.name, events.collect::<String>())
    };
    trace.iter().map(line).collect()
}

#[track_caller]
fn attribute(span: &Span, key: &str) -> Attribute {
    span.attributes.iter().find(|(name, _)| *name == key).unwrap().1.clone()
}

/// A canary that crashes once and is promoted, then the second allocation. `midway` follows the
/// promotion.
fn roll_out(world: &mut World, midway: impl FnOnce(&mut World)) -> Trace {
    let canary = world.canary_deployment("shop", false);
    world.wait(SECOND * 5);
    world.crash(&canary);
    world.wait(SECOND * 5);
    world.set_health(&canary, true);
    world.wait(SECOND * 10);
    world.promote("shop");
    world.wait(SECOND * 10);
    midway(world);
    let second = world.run("shop", 1, "node-a");
    world.wait(SECOND * 30);
    world.set_health(&second, true);
    assert!(world.traces().is_empty());
    world.succeed("shop");
    world.the_trace()
}

const ROLLOUT: [&str; 4] = [
    "deployment shop 0-60 finding@5",
    "group web 0-60 promotion@20",
    "allocation web[0] 0-10 restart@5 task_started@5",
    "allocation web[1] 30-60 task_started@30",
];

#[test]
fn a_rollout_reads_as_a_waterfall() {
    let mut world = World::new().tracing();
    let trace = roll_out(&mut world, |_| {});
    assert_eq!(outline(&trace), ROLLOUT);
    assert_eq!(trace[0].id, SpanId::of_deployment(&world.deployments["shop"].1.id));
    assert!(trace.iter().all(|span| span.error.is_none()));
    assert_eq!(attribute(&trace[2], "nomad.allocation.canary"), Attribute::Flag(true));
    assert_eq!(attribute(&trace[3], "nomad.node.name"), Attribute::Text("node-a".into()));
}

#[test]
fn a_new_process_finishes_the_same_trace_and_never_repeats_it() {
    let undisturbed = roll_out(&mut World::new().tracing(), |_| {});
    let mut world = World::new().tracing();
    let trace = roll_out(&mut world, |world| world.hand_over_after(|_| {}));
    assert_eq!(outline(&trace), ROLLOUT);
    assert!(trace.iter().map(|it| it.id).eq(undisturbed.iter().map(|it| it.id)));

    world.hand_over_after(|_| {});
    world.wait(HOUR);
    assert!(world.traces().is_empty());
}

#[test]
fn a_deployment_that_nobody_watched_is_told_only_if_it_is_recent_and_there_is_a_ledger() {
    let deploy = |world: &mut World, job| {
        let canary = world.canary_deployment(job, true);
        world.wait(SECOND * 7);
        world.set_health(&canary, true);
        world.succeed(job);
    };
    let mut world = World::new();
    deploy(&mut world, "history");
    let mut world = world.tracing();
    assert!(world.traces().is_empty());

    world.hand_over_after(|world| {
        deploy(world, "stale");
        world.wait(HOUR);
        deploy(world, "recent");
        world.wait(MINUTE);
    });
    assert_eq!(outline(&world.the_trace())[0], "deployment recent 0-7");
}

#[test]
fn a_deployment_that_nomad_does_not_date_is_dated_by_its_allocations() {
    let mut world = World::new().tracing();
    world.hand_over_after(|world| {
        let canary = world.canary_deployment("shop", true);
        world.deployment("shop", |it| (it.created_at, it.modified_at) = (None, None));
        // Nomad can replace a dead allocation beside the canary.
        world.run("shop", 2, "node-a");
        world.wait(SECOND * 8);
        world.set_health(&canary, true);
        world.promote("shop");
        world.wait(SECOND);
        let second = world.run("shop", 1, "node-a");
        world.wait(SECOND * 10);
        world.set_health(&second, true);
        world.succeed("shop");
        world.wait(MINUTE);
    });
    assert_eq!(
        outline(&world.the_trace())[..2],
        ["deployment shop 0-19", "group web 0-19 promotion@9"]
    );
}

#[test]
fn a_stall_is_told_at_once_and_its_remedy_at_the_end() {
    let mut world = World::enforcing("actions = ['fail_deployment']").tracing();
    world.wedge("shop");
    world.wait(MINUTE * 11 + SECOND);
    let unfinished = world.the_trace();
    assert_eq!(outline(&unfinished)[0], "deployment shop (unfinished) 0-660 stall@600");
    assert_eq!(unfinished[0].error, Some(world.said[0].summary.clone()));
    assert_eq!(unfinished[2].error.as_deref(), Some("unhealthy"));

    assert!(world.look() && world.harness.release_action(world.now, true).is_some());
    world.fail_deployment("shop");
    world.harness.handle_write(world.now, WriteResult::Accepted);
    world.wait(MINUTE);
    let trace = world.the_trace();
    assert_eq!(unfinished[0].link, Some(trace[0].id));
    assert_ne!(unfinished[0].id.trace, trace[0].id.trace);
    assert_eq!(trace[0].error.as_deref(), Some("it was marked as failed; not rolled back"));
    assert_eq!(trace[0].end.since(trace[0].start).as_secs(), 661);
    let outcomes =
        trace[0].events.iter().filter_map(|it| it.attributes.get("nomad_watchdog.outcome"));
    assert_eq!(outcomes.map(|it| &**it).next(), Some("attempted"));
}

#[test]
fn a_stall_from_before_tracing_was_on_is_told_once() {
    let mut world = World::new();
    world.wedge("shop");
    world.wait(HOUR);
    let mut world = world.tracing();
    assert_eq!(outline(&world.the_trace())[0], "deployment shop (unfinished) 0-3600 stall@600");
    world.hand_over_after(|_| {});
    assert!(world.traces().is_empty());
}

#[test]
fn more_deployments_than_the_ledger_carries_are_all_told() {
    let mut world = World::new().tracing();
    let jobs: Vec<String> = (0..520).map(|number| format!("job-{number}")).collect();
    world.hand_over_after(|world| {
        jobs.iter().for_each(|job| _ = world.canary_deployment(job, false))
    });
    assert_eq!(world.ledger().matches("told_at").count(), 500);
    world.hand_over_after(|_| {});
    jobs.iter().for_each(|job| world.fail_deployment(job));
    assert_eq!(world.traces().iter().map(Vec::len).collect::<Vec<_>>(), [3; 520]);
}

#[test]
fn a_deployment_that_never_ends_is_told_ever_more_rarely_and_at_least_daily() {
    let mut world = World::with(tuned("[rules]\ndeployment_stalled = 'off'")).tracing();
    world.canary_deployment("shop", false);
    world.deployment("shop", |it| it.status = DeploymentStatus::Paused);
    world.wait(HOUR * 3);
    let mut traces = world.traces();
    world.hand_over_after(|_| {});
    world.wait(HOUR * 80);
    traces.extend(world.traces());
    let ages = traces.iter().map(|it| (it[2].end + SECOND).since(it[0].start).as_secs() / 60);
    assert_eq!(ages.collect::<Vec<_>>(), [15, 30, 60, 120, 240, 480, 960, 1920, 3360, 4800]);
    assert_eq!(outline(&traces[9])[0], "deployment shop (unfinished) 0-288000 pause@0");
}

#[test]
fn allocations_stay_in_the_trace_when_a_later_version_or_a_purge_takes_them() {
    let mut world = World::new().tracing();
    let canary = world.canary_deployment("shop", false);
    world.wait(SECOND * 4);
    world.new_version("shop", |_| {});
    world.deployment("shop", |it| it.status = DeploymentStatus::Cancelled);
    world.deploy("shop", |_| {});
    world.update_in_place(&canary);
    assert_eq!(outline(&world.the_trace())[2], "allocation web[0] 0-4 task_started@0");

    world.wait(SECOND * 6);
    world.purge("shop");
    let trace = world.the_trace();
    assert_eq!(outline(&trace)[2..], ["allocation web[0] 0-6"]);
    assert_eq!(attribute(&trace[0], "nomad.deployment.status"), Attribute::Text("gone".into()));
    assert_eq!(attribute(&trace[2], "nomad.allocation.in_place"), Attribute::Flag(true));
}

#[test]
fn a_huge_group_shows_its_failures_and_its_slowest() {
    let mut world = World::new().tracing();
    world.register("shop", JobKind::Service, 700);
    world.deploy("shop", |it| it.groups[0].placed = 700);
    let ids: Vec<Id> = (0..700).map(|slot| world.place("shop", slot, "node-a")).collect();
    for (slot, id) in ids.iter().enumerate() {
        world.wait(Duration::from_millis(10));
        world.set_health(id, slot != 0);
    }
    world.succeed("shop");
    let trace = world.the_trace();
    let slots = [0].into_iter().chain(201..700).map(|slot| format!("allocation web[{slot}]"));
    assert!(trace[2..].iter().map(|span| span.name.clone()).eq(slots));
    assert_eq!(attribute(&trace[1], "nomad_watchdog.omitted_allocations"), Attribute::Number(200));
}

#[test]
fn a_crash_loop_pushes_out_only_its_own_restarts() {
    let mut world = World::new().tracing();
    let canary = world.canary_deployment("shop", false);
    world.deployment("shop", |it| it.status = DeploymentStatus::Paused);
    (0..300).for_each(|_| world.crash(&canary));
    world.fail_deployment("shop");
    let trace = world.the_trace();
    assert_eq!(&*trace[0].events[0].name, "pause");
    let restarts = trace[2].events.iter().filter(|event| &*event.name == "restart").count();
    assert_eq!(restarts + trace[0].events.len(), 128);
    assert_eq!(restarts + trace[0].dropped_events as usize, 300);
}

#[test]
fn without_tracing_nothing_is_made_or_saved() {
    let mut world = World::new().tracing();
    world.wedge("shop");
    world.hand_over();
    world.list();
    world.wait(HOUR);
    world.fail_deployment("shop");
    world.wait(HOUR);
    assert!(world.traces().is_empty() && !world.ledger().contains("traces"));
}
