//! Lists and events, arriving in every unhelpful order.

use super::world::*;
use crate::engine::{AllocationPhase, CauseKind};
use crate::model::*;

fn count(world: &World, job: &str, phase: AllocationPhase) -> Option<u32> {
    Some(
        world.harness.view().snapshot().groups.get(&(key(job), "web".into()))?.by_phase
            [phase as usize],
    )
}

fn as_events(listing: Vec<Observation>) -> Vec<Observation> {
    let event = |observation| match observation {
        Observation::Listed { index, object } => Observation::Changed { index, object },
        other => other,
    };
    listing.into_iter().map(event).collect()
}

#[test]
fn a_page_that_was_read_before_an_event_does_not_undo_it() {
    let mut world = World::new();
    let id = world.service("shop", 1).remove(0);
    world.service("purged", 1);
    world.tell(vec![Observation::ListingStarted]);
    let (stale_page, read_at) = (world.listing(), world.index);
    world.allocation(&id, |it| it.status = ClientStatus::Complete);
    world.purge("purged");
    world.service("new", 1);
    world.tell(stale_page);
    world.finish_listing(read_at);
    let running = ["shop", "purged", "new"].map(|job| count(&world, job, AllocationPhase::Running));
    assert_eq!(running, [Some(0), None, Some(1)]);
}

#[test]
fn events_that_a_restarted_server_republishes_change_nothing() {
    let mut world = World::new();
    let id = world.service("shop", 1).remove(0);
    world.service("collected", 1);
    let old_events = as_events(world.listing());
    world.crash(&id);
    world.is_stream_cut = true;
    world.purge("collected");
    world.list();
    world.tell(old_events);
    world.tell(as_events(world.listing()));
    assert_eq!(
        (
            world.restarts("shop", CauseKind::Crash),
            count(&world, "collected", AllocationPhase::Running)
        ),
        (1, None)
    );
}

#[test]
fn a_listing_after_a_snapshot_restore_takes_the_state_back() {
    let mut world = World::new();
    let id = world.service("shop", 1).remove(0);
    let snapshot = (world.jobs.clone(), world.allocations.clone());
    world.allocation(&id, |it| it.status = ClientStatus::Complete);
    world.purge("shop");
    (world.jobs, world.allocations) = snapshot;
    world.list();
    assert_eq!(count(&world, "shop", AllocationPhase::Running), Some(1));
}

#[test]
fn a_purge_ends_the_jobs_findings_and_series() {
    let mut world = World::new();
    let id = world.service("shop", 1).remove(0);
    world.crash(&id);
    world.purge("shop");
    let snapshot = world.harness.view().snapshot();
    assert!(
        snapshot.families.is_empty() && snapshot.groups.is_empty() && snapshot.findings.is_empty()
    );
}

#[test]
fn an_ended_allocation_is_forgotten_and_not_counted_again_when_listed() {
    let mut world = World::new();
    world.register("report", JobKind::Batch, 1);
    let id = world.run("report", 0, "node-a");
    world.crash(&id);
    world.allocation(&id, |it| it.status = ClientStatus::Complete);
    world.wait(HOUR + MINUTE);
    assert_eq!(count(&world, "report", AllocationPhase::Complete), Some(0));
    world.list();
    assert_eq!(
        (
            world.restarts("report", CauseKind::Crash),
            count(&world, "report", AllocationPhase::Complete)
        ),
        (1, Some(0))
    );
}

#[test]
fn counters_end_with_the_task_that_a_new_version_removes() {
    let mut world = World::new();
    world.register("shop", JobKind::Service, 0);
    world.new_version("shop", |spec| spec.groups[0].tasks[0].name = "renamed".into());
    let snapshot = world.harness.view().snapshot();
    let tasks: Vec<&str> =
        snapshot.families[&key("shop")].groups["web"].restarts.keys().map(|name| &**name).collect();
    assert_eq!(tasks, ["renamed"]);
}

#[test]
fn what_an_old_nomad_keeps_of_a_purged_job_is_not_tracked() {
    let mut world = World::new();
    let id = world.service("shop", 1).remove(0);
    world.deploy("shop", |it| it.status = DeploymentStatus::Successful);
    world.allocation(&id, |it| it.status = ClientStatus::Complete);
    world.jobs.clear();
    world.list();
    assert!(world.harness.view().snapshot().families.is_empty());
}

#[test]
fn what_is_listed_before_its_new_job_is_told_of_loses_no_restart() {
    for delay in [SECOND, MINUTE * 10] {
        let mut world = World::new();
        world.list();
        world.tell(vec![Observation::ListingStarted]);
        let mut indexes = ListIndexes::default();
        indexes[Topic::Job] = world.index;

        world.is_stream_cut = true;
        let id = world.service("shop", 1).remove(0);
        world.crash(&id);
        world.allocation(&id, |it| it.status = ClientStatus::Complete);
        let mut page = world.listing();
        page.retain(|it| !matches!(it, Observation::Listed { object: Object::Job(_), .. }));
        world.tell(page);
        indexes[Topic::Allocation] = world.index;
        world.tell(vec![Observation::ListingFinished(indexes)]);

        world.wait(delay);
        std::mem::take(&mut world.missed).into_iter().for_each(|frame| world.tell(frame));
        assert_eq!(count(&world, "shop", AllocationPhase::Complete), Some(1));
        assert_eq!(world.restarts("shop", CauseKind::Crash), 1);
    }
}

#[test]
fn an_old_event_during_a_listing_does_not_keep_what_is_gone() {
    let mut world = World::new();
    world.go_blind();
    world.add_node("purged");
    world.service("purged", 1);
    world.deploy("purged", |_| {});
    let buffered = std::mem::take(&mut world.missed);
    world.purge("purged");
    world.nodes.remove(&"purged".into());

    world.tell(vec![Observation::ListingStarted]);
    world.tell(world.listing());
    buffered.into_iter().for_each(|frame| world.tell(frame));
    world.finish_listing(world.index);
    let snapshot = world.harness.view().snapshot();
    assert!(snapshot.families.is_empty() && snapshot.deployments.is_empty());
    assert_eq!(snapshot.pools["default"].by_status[&NodeStatus::Ready], 1);
}

#[test]
fn a_late_purge_takes_what_was_purged_and_nothing_registered_since() {
    for position in 0..=3 {
        let mut world = World::new();
        world.service("shop", 2);
        world.is_stream_cut = true;
        world.purge("shop");
        world.service("shop", 1);
        let mut frames = std::mem::take(&mut world.missed);
        let purge = frames.remove(0);
        frames.reverse();
        frames.insert(position, purge);
        frames.into_iter().for_each(|frame| world.tell(frame));
        assert_eq!(count(&world, "shop", AllocationPhase::Running), Some(1), "{position}");
    }
}

#[test]
fn an_old_event_does_not_bring_back_what_was_forgotten_since_the_last_listing() {
    let mut world = World::new();
    world.register("report", JobKind::Batch, 1);
    let id = world.run("report", 0, "node-a");
    let old_events = as_events(world.listing());
    world.allocation(&id, |it| it.status = ClientStatus::Complete);
    world.wait(HOUR * 2);
    world.tell(old_events);
    assert_eq!(count(&world, "report", AllocationPhase::Running), Some(0));
}

#[test]
fn an_old_event_at_the_start_does_not_make_old_restarts_news() {
    let mut world = World::new();
    let id = world.service("shop", 1).remove(0);
    let old_events = as_events(world.listing());
    world.crash(&id);
    world.wait(HOUR);
    world.hand_over();
    world.tell(old_events);
    world.list();
    assert_eq!((world.restarts("shop", CauseKind::Crash), world.firing().len()), (0, 0));
}

#[test]
fn a_snapshot_restore_takes_back_a_failure_to_place() {
    for has_new_version in [false, true] {
        let mut world = World::new();
        world.register("agent", JobKind::System, 1);
        let (jobs, index) = (world.jobs.clone(), world.index);
        if has_new_version {
            world.new_version("agent", |_| {});
        }
        world.run_out_of_memory("agent");
        world.assert_fires_after(MINUTE, "job_degraded/none_running");
        world.jobs = jobs;
        world.tell(vec![Observation::ListingStarted]);
        world.tell(world.listing());
        // Later writes can hide that the index fell.
        world.finish_listing(if has_new_version { world.index } else { index });
        assert!(world.the_finding().summary.ends_with("reason is not on record"));
    }
}

#[test]
fn a_listing_does_not_bring_back_a_failure_to_place_that_a_placement_ended() {
    for is_long_gone in [false, true] {
        let mut world = World::new();
        world.register("shop", JobKind::Service, 2);
        world.is_stream_cut = true;
        world.run_out_of_memory("shop");
        let Observation::Changed { index, object } = world.missed.remove(0).remove(0) else {
            panic!("expected the evaluation")
        };
        world.is_stream_cut = false;
        let id = world.run("shop", 0, "node-a");
        if is_long_gone {
            world.allocation(&id, |it| it.status = ClientStatus::Complete);
        }
        world.wait(HOUR * 2);
        world.tell(vec![Observation::ListingStarted, Observation::Listed { index, object }]);
        world.tell(world.listing());
        world.finish_listing(world.index);
        let summary = world.the_finding().summary;
        assert!(!summary.contains("memory"), "{summary}");
    }
}
