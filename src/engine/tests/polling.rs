//! How the budget of requests for Nomad's own checks is spent.

use std::collections::BTreeSet;
use std::time::Duration;

use super::world::*;
use crate::model::*;

fn estate(services: usize) -> (World, Vec<Vec<Id>>) {
    let mut world = World::new();
    let mut service = |it| world.checked_service(&format!("job-{it:03}"), 3, true, Duration::ZERO);
    let ids = (0..services).map(&mut service).collect();
    world.wait(MINUTE * 4);
    (world, ids)
}

#[test]
fn any_of_500_services_is_reported_in_time_within_the_budget_while_others_fail() {
    let (mut world, ids) = estate(500);
    ids[..40].iter().for_each(|ids| world.fail_checks(&ids[..1]));
    world.asked.clear();
    for position in [100, 250, 499] {
        world.wait(SECOND * 7);
        world.fail_checks(&ids[position]);
        world.wait(SECOND * 90);
        let job = format!("job-{position:03}");
        let findings = world.harness.view().findings();
        let found = findings.iter().find(|it| it.job.as_deref() == Some(&job));
        assert_eq!(found.map(|it| &*it.reason), Some("all_failing"), "{job}");
    }
    ids[300..350].iter().for_each(|ids| world.fail_checks(ids));
    world.wait(SECOND * 90);
    assert_eq!(world.firing().iter().filter(|it| it.ends_with("all_failing")).count(), 53);
    assert!(world.asked.windows(202).all(|it| it[0].0 + SECOND * 10 < it[201].0));
    assert_eq!(BTreeSet::from_iter(world.asked.iter().map(|(_, id)| id)).len(), 1500);
}

#[test]
fn a_cold_start_asks_one_allocation_of_each_group_first_and_none_without_checks() {
    let (mut world, ids) = estate(30);
    world.service("plain", 2);
    world.asked.clear();
    world.cold_start();
    world.wait(MINUTE);
    let group = |(_, id): &(Time, Id)| ids.iter().position(|it| it.contains(id)).unwrap();
    let groups = Vec::from_iter(world.asked.iter().map(group));
    assert_eq!(BTreeSet::from_iter(&groups[..30]).len(), 30);
    assert!(groups.len() < 6 * 60, "{}", groups.len());
}

#[test]
fn silent_clients_hold_up_no_other() {
    let (mut world, ids) = estate(1);
    for number in 0..20 {
        let (node, job) = (format!("silent-{number}"), format!("there-{number}"));
        world.add_node(&node);
        for id in world.checked_service(&job, 5, true, Duration::ZERO) {
            world.replace(&id, &node, |it| it.desire = Desire::Migrate);
        }
        world.silent.insert(node.into());
    }
    world.fail_checks(&ids[0]);
    world.wait(SECOND * 90);
    assert_eq!(world.firing(), ["service_unhealthy/all_failing"]);
}
