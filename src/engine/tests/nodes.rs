use super::world::*;
use crate::model::*;

#[test]
fn a_drained_node_that_stays_is_reported_with_who_drained_it_and_since_when() {
    let mut world = World::new();
    let began = world.now;
    world.start_drain("node-a");
    world.wait(HOUR);
    world.finish_drain("node-a");
    let finding = world.assert_fires_after(MINUTE * 30, "node_stuck/left_ineligible");
    assert!(finding.summary.contains("the Nomad Autoscaler drained it"), "{}", finding.summary);
    world.cold_start();
    assert_eq!((finding.started_at, world.the_finding().started_at), (began, began));
    world.node_event("node-a", NodeEvent::MadeEligible, |node| node.eligible = true);
    assert_eq!(world.firing(), NOTHING);
}

#[test]
fn a_drained_node_that_then_goes_away_is_a_scale_in() {
    let mut world = World::new();
    world.register("agent", JobKind::System, 1);
    world.run("agent", 0, "node-a");
    world.start_drain("node-a");
    world.finish_drain("node-a");
    world.wait(SECOND * 2);
    world.lose_node("node-a", None);
    world.wait(HOUR * 24);
    assert_eq!(world.said, []);
}

#[test]
fn a_node_that_dies_mid_drain_names_what_it_lost_also_from_a_cold_start() {
    let mut world = World::new();
    world.add_node("node-b");
    let id = world.service("shop", 1).remove(0);
    world.start_drain("node-a");
    world.wait(MINUTE);
    world.lose_node("node-a", Some("node-b"));
    world.finish_drain("node-a");
    assert_eq!(world.incidents(), ["node_stuck/lost_mid_drain"]);
    world.wait(MINUTE * 20);
    world.cold_start();
    assert!(world.the_finding().evidence.iter().any(|line| line.contains(&id.short())));
    world.nodes.remove(&"node-a".into());
    world.list();
    assert_eq!(world.firing(), NOTHING);
}

#[test]
fn a_drain_is_stalled_by_a_service_and_not_by_batch_work() {
    let mut world = World::new();
    world.register("report", JobKind::Batch, 1);
    world.run("report", 0, "node-a");
    let id = world.service("shop", 1).remove(0);
    world.start_drain("node-a");
    world.run_out_of_memory("shop");
    let finding = world.assert_fires_after(MINUTE * 15, "node_stuck/drain_stalled");
    assert!(
        finding.summary.contains("shop.web") && finding.summary.contains("memory"),
        "{}",
        finding.summary
    );
    world.add_node("node-b");
    world.replace(&id, "node-b", |it| it.desire = Desire::Migrate);
    world.wait(HOUR);
    assert_eq!((world.firing().len(), world.said.len()), (0, 2));
}

#[test]
fn a_drain_that_waits_its_turn_behind_other_nodes_is_not_stalled() {
    let mut world = World::new();
    world.add_node("node-b");
    world.add_node("node-c");
    world.register("shop", JobKind::Service, 6);
    world.run("shop", 0, "node-a");
    let elsewhere: Vec<Id> = (1..6).map(|slot| world.run("shop", slot, "node-b")).collect();
    world.start_drain("node-a");
    world.start_drain("node-b");
    for id in elsewhere {
        world.wait(MINUTE * 10);
        world.replace(&id, "node-c", |it| it.desire = Desire::Migrate);
    }
    assert_eq!(world.said, []);
}

#[test]
fn an_empty_node_is_down_after_a_minute_and_flapping_at_its_third_outage() {
    let mut world = World::new();
    world.lose_node("node-a", None);
    let down = world.assert_fires_after(MINUTE, "node_stuck/down");
    assert_eq!(down.evidence[0], "Nomad stopped waiting for its heartbeat 1m 1s ago");
    world.regain_node("node-a");
    for expected in [&[][..], &["node_stuck/flapping"]] {
        world.wait(MINUTE * 5);
        world.lose_node("node-a", None);
        world.wait(SECOND * 20);
        world.regain_node("node-a");
        assert_eq!(world.firing(), expected);
    }
    world.cold_start();
    assert_eq!(world.firing(), ["node_stuck/flapping"]);
    world.wait(MINUTE * 30);
    assert_eq!(world.firing(), NOTHING);
}

#[test]
fn a_node_that_is_down_again_as_it_returns_has_had_no_further_outage() {
    let mut world = World::new();
    for _ in 0..2 {
        world.lose_node("node-a", None);
        world.wait(SECOND * 20);
        world.regain_node("node-a");
        world.node("node-a", |node| node.status = NodeStatus::Down);
        world.wait(SECOND * 15);
        assert!(world.said.is_empty(), "{:?}", world.said);
        world.cold_start();
        world.node("node-a", |node| node.status = NodeStatus::Ready);
        world.wait(MINUTE);
    }
    assert!(world.said.is_empty(), "{:?}", world.said);
}
