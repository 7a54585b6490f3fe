use std::time::Duration;

use super::world::*;
use crate::engine::{DeliveryOutcome, Route, Settings};
use crate::model::*;

fn world_with(min_severity: Severity, group_wait: Duration) -> World {
    World::with(Settings {
        routes: vec![Route { name: "hook".into(), min_severity, group_wait }],
        ..settings()
    })
}

/// Takes the message that is due, if any, and answers it with `outcome`.
fn deliver(world: &mut World, outcome: DeliveryOutcome) -> Vec<(String, FindingState)> {
    let Some(delivery) = world.engine.poll_delivery() else { return Vec::new() };
    assert!(world.engine.poll_delivery().is_none(), "one message at a time");
    world.engine.handle_delivery(world.now, delivery.receiver, outcome);
    delivery.findings.iter().map(|finding| (finding.reason.to_string(), finding.state)).collect()
}

#[test]
fn findings_within_the_group_wait_share_a_message() {
    let mut world = world_with(Severity::Info, SECOND * 10);
    for job in ["a", "b"] {
        let id = world.service(job, 1).remove(0);
        world.crash(&id);
        assert_eq!(deliver(&mut world, DeliveryOutcome::Delivered), []);
        world.wait(SECOND * 5);
    }
    assert_eq!(deliver(&mut world, DeliveryOutcome::Delivered).len(), 2);
}

#[test]
fn a_receiver_that_was_down_throughout_gets_the_firing_and_then_its_resolution() {
    let mut world = world_with(Severity::Info, Duration::ZERO);
    let id = world.service("shop", 1).remove(0);
    world.crash(&id);
    deliver(&mut world, DeliveryOutcome::RetryAfter(HOUR));
    world.wait(MINUTE * 59);
    assert_eq!(deliver(&mut world, DeliveryOutcome::Delivered), []);
    world.wait(MINUTE);
    for state in [FindingState::Firing, FindingState::Resolved] {
        assert_eq!(deliver(&mut world, DeliveryOutcome::Delivered), [("crash".into(), state)]);
    }
    assert_eq!(deliver(&mut world, DeliveryOutcome::Delivered), []);
}

#[test]
fn a_finding_that_was_routed_is_followed_to_its_end_below_the_minimum_severity() {
    let mut world = world_with(Severity::Warning, Duration::ZERO);
    let id = world.service("shop", 1).remove(0);
    world.restart_for(&id, Requester::Template);
    assert_eq!(deliver(&mut world, DeliveryOutcome::Delivered), []);
    world.crash(&id);
    assert_eq!(
        deliver(&mut world, DeliveryOutcome::Delivered),
        [("crash".into(), FindingState::Firing)]
    );
    world.wait(MINUTE * 5);
    world.restart_for(&id, Requester::Template);
    world.wait(MINUTE * 6);
    assert_eq!(
        deliver(&mut world, DeliveryOutcome::Delivered),
        [("template".into(), FindingState::Firing)]
    );
    world.wait(MINUTE * 10);
    assert_eq!(
        deliver(&mut world, DeliveryOutcome::Delivered),
        [("template".into(), FindingState::Resolved)]
    );
}
