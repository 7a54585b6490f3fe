//! One incident per cause, and none for ordinary work.

use std::collections::BTreeSet;

use super::seeds::for_each_seed;
use super::world::*;
use crate::engine::{Matchers, ReceiverClass, Route, Settings};
use crate::model::*;

const NODES: usize = 300;
const JOBS: usize = 200;

fn node(number: usize) -> String {
    format!("node-{number}")
}

fn job(number: usize) -> String {
    format!("job-{number}")
}

fn fleet(random: &mut fastrand::Rng) -> World {
    let mut world = World::routed([Route { group_wait: SECOND * 10, ..route("pager") }]);
    (0..NODES).for_each(|number| world.add_node(&node(number)));
    for number in 0..JOBS {
        let count = random.u32(1..6);
        world.register(&job(number), JobKind::Service, count);
        (0..count).for_each(|slot| _ = world.run(&job(number), slot, &node(random.usize(..NODES))));
    }
    world
}

fn live_of(world: &World, job: &str) -> Vec<Id> {
    let allocations = world.allocations.values().map(|(_, it)| it);
    allocations
        .filter(|it| &*it.job.id == job && it.desire == Desire::Run)
        .map(|it| it.id.clone())
        .collect()
}

#[test]
fn losing_30_of_300_nodes_that_carry_200_jobs_makes_one_incident() {
    for_each_seed([0, 1, 2, 20], |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut world = fleet(&mut random);
        world.register("lonely", JobKind::Service, 1);
        world.run("lonely", 0, &node(9));
        // There is room elsewhere for only half of what is lost.
        for number in 0..30 {
            world.lose_node(&node(number), (number % 2 == 0).then_some("node-299"));
            world.wait(SECOND * random.u32(..4));
        }
        world.wait(HOUR * 2);
        let rules: BTreeSet<Rule> =
            world.said.iter().map(|finding| finding.rule.parse().unwrap()).collect();
        assert_eq!(rules, [Rule::NodeStuck, Rule::JobDegraded, Rule::UnexpectedReplacement].into());
        assert_eq!(world.incidents(), ["node_stuck/down"]);
        assert!(world.harness.view().snapshot().incidents.keys().all(|class| class.node.is_none()));
        let last = &world.sent.last().unwrap().1.finding;
        assert!(
            last.severity == Severity::Critical && last.summary.starts_with("30 nodes"),
            "{}",
            last.summary
        );
        let text = format!("{} {}", last.summary, last.evidence.join(" "));
        let named = BTreeSet::from_iter(text.split([' ', ',', ';', ':', '.']));
        for finding in
            world.harness.view().findings().iter().filter(|it| &*it.reason == "none_running")
        {
            assert!(named.contains(finding.job.as_deref().unwrap()), "{finding:?} in {text}");
        }

        for number in 0..JOBS {
            let count = world.jobs[&*job(number)].1.spec.as_ref().unwrap().groups[0].count as usize;
            (live_of(&world, &job(number)).len()..count)
                .for_each(|slot| _ = world.run(&job(number), 9 + slot as u32, "node-a"));
        }
        world.run("lonely", 0, "node-a");
        (0..30).for_each(|number| world.regain_node(&node(number)));
        let keys: BTreeSet<&Name> = world.sent.iter().map(|(_, it)| &it.incident).collect();
        assert_eq!(keys.len(), 1);
        // It gives the full count, then the jobs as they go down, 30 s apart, and then eases.
        let changes = world.sent.len() - 2;
        assert!((2..=6).contains(&changes), "{changes}");
        let kinds = [vec!["Opened"], vec!["Changed"; changes], vec!["Resolved"]].concat();
        let expected = kinds.iter().map(|kind| format!("{kind} node_stuck/down"));
        assert_eq!(world.take_sent(), expected.collect::<Vec<_>>());
    });
}

#[test]
fn an_hour_of_deploys_scaling_drains_and_batch_work_makes_none() {
    for_each_seed(0..3, |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut world = fleet(&mut random);
        world.register("mail", JobKind::Batch, 1);
        let (end, mut drained) = (world.now + HOUR, 0);
        while world.now < end {
            let name = job(random.usize(..JOBS));
            let spare = node(random.usize(NODES / 2..NODES));
            match random.u8(..5) {
                0 => roll_out(&mut world, &name, &spare, &mut random),
                1 => scale(&mut world, &name, random.u32(..8), &spare),
                2 => {
                    scale_in(&mut world, &node(drained), &spare);
                    drained += 1;
                }
                3 => dispatch(&mut world, &spare),
                _ => world.list(),
            }
            world.wait(SECOND * random.u32(..10));
        }
        world.wait(HOUR * 2);
        assert!(drained > 5);
        assert_eq!(world.said, []);
    });
}

fn roll_out(world: &mut World, job: &str, node: &str, random: &mut fastrand::Rng) {
    world.new_version(job, |spec| {
        spec.groups[0].tasks[0].fields = fingerprints("Env", random.u64(2..))
    });
    world.deploy(job, |_| {});
    for old in live_of(world, job) {
        let new = world.place(job, world.allocations[&old].1.slot, node);
        world.allocation(&old, |it| {
            (it.desire, it.status, it.next) =
                (Desire::Update, ClientStatus::Complete, Some(new.clone()))
        });
        let deadline = Some(world.now + MINUTE * 10);
        world.deployment(job, |it| {
            (it.groups[0].placed, it.groups[0].require_progress_by) =
                (it.groups[0].placed + 1, deadline)
        });
        world.wait(SECOND * if random.u8(..10) == 0 { 90 } else { 3 });
        world.task_events(&new, [TaskEventKind::Started]);
        world.set_health(&new, true);
        world.deployment(job, |it| it.groups[0].healthy += 1);
    }
    world.deployment(job, |it| it.status = DeploymentStatus::Successful);
}

fn scale(world: &mut World, job: &str, count: u32, node: &str) {
    world.new_version(job, |spec| spec.groups[0].count = count);
    let live = live_of(world, job);
    for id in &live {
        match world.allocations[id].1.slot < count {
            true => world.update_in_place(id),
            false => world.allocation(id, |it| {
                (it.desire, it.status) = (Desire::NotNeeded, ClientStatus::Complete)
            }),
        }
    }
    (live.len() as u32..count).for_each(|slot| _ = world.run(job, slot, node));
}

fn scale_in(world: &mut World, node: &str, spare: &str) {
    world.start_drain(node);
    for id in world.live_on(node) {
        world.replace(&id, spare, |it| it.desire = Desire::Migrate);
    }
    world.finish_drain(node);
    world.wait(SECOND * 20);
    world.lose_node(node, None);
}

fn dispatch(world: &mut World, node: &str) {
    let child = format!("mail/dispatch-{}-{}", world.now.unix_seconds() as u64, world.index);
    world.register(&child, JobKind::Batch, 1);
    let id = world.run(&child, 0, node);
    world.task_events(&id, [exit(0)]);
    world.allocation(&id, |it| it.status = ClientStatus::Complete);
}

#[test]
fn a_stall_speaks_for_its_shortage_and_speaks_again_when_nothing_is_left() {
    let mut world = World::routed([route("pager")]);
    let canary = world.canary_deployment("shop", true);
    world.set_health(&canary, false);
    world.wait(MINUTE * 12);
    let old = world.live_on("node-a");
    world.fail(&old[0]);
    world.fail(&old[1]);
    world.wait(HOUR);
    assert_eq!(
        (world.firing().len(), world.take_sent()),
        (2, vec!["Opened deployment_stalled/canary_wedged".into()])
    );
    world.fail(&canary);
    world.wait(MINUTE * 2);
    assert!(
        world.sent[0].1.finding.summary.contains("none of"),
        "{}",
        world.sent[0].1.finding.summary
    );
    assert_eq!(world.take_sent(), ["Changed deployment_stalled/canary_wedged"]);
}

#[test]
fn what_a_node_lost_is_not_told_again_when_the_node_returns() {
    let mut world = World::routed([route("pager")]);
    world.add_node("node-b");
    world.service("shop", 2);
    world.lose_node("node-a", Some("node-b"));
    world.wait(MINUTE);
    let told = Vec::from_iter(world.sent.drain(..).map(|(_, it)| it.finding.summary));
    assert!(told.len() == 2 && told[1].contains("took 2 allocations"), "{told:?}");
    world.regain_node("node-a");
    assert_eq!(world.firing(), ["unexpected_replacement/node_lost"]);
    world.wait(HOUR);
    assert_eq!(world.take_sent(), ["Resolved node_stuck/down"]);
}

#[test]
fn outages_far_apart_are_incidents_of_their_own() {
    let mut world = World::new();
    world.add_node("node-b");
    for name in ["node-a", "node-b"] {
        world.lose_node(name, None);
        world.wait(MINUTE * 3);
    }
    assert_eq!(world.incidents().len(), 2);
}

#[test]
fn an_incident_that_keeps_coming_back_is_held_open() {
    let mut world = World::routed([route("pager")]);
    world.register("shop", JobKind::Service, 1);
    for _ in 0..20 {
        world.wait(MINUTE * 2);
        let id = world.run("shop", 0, "node-a");
        world.wait(MINUTE);
        world.allocation(&id, |it| it.status = ClientStatus::Complete);
    }
    assert_eq!((world.said.len(), world.take_sent().len()), (40, 5));
    world.stop("shop");
    world.wait(MINUTE * 10);
    assert_eq!(world.take_sent(), ["Resolved job_degraded/none_running"]);
}

#[test]
fn a_mass_loss_is_one_incident_also_in_a_shard_that_does_not_judge_nodes() {
    let mut random = fastrand::Rng::with_seed(0);
    let mut world = fleet(&mut random);
    let settings = Settings { owns_nodes: false, ..world.settings() };
    world.harness.handle(world.now, Input::Settings(settings.into()));
    for number in 0..30 {
        world.lose_node(&node(number), (number % 2 == 0).then_some("node-299"));
        world.wait(SECOND * random.u32(..4));
    }
    world.wait(HOUR * 2);
    let keys: BTreeSet<&Name> = world.sent.iter().map(|(_, it)| &it.incident).collect();
    assert_eq!((keys.len(), world.incidents().len()), (1, 1), "{:?}", world.incidents());
}

#[test]
fn the_snapshot_counts_one_incident_for_a_cause_and_none_once_it_is_silenced() {
    let mut world = World::new();
    world.add_node("node-b");
    world.service("shop", 2);
    world.lose_node("node-a", Some("node-b"));
    world.wait(MINUTE);
    let snapshot = world.harness.view().snapshot();
    let incidents: Vec<_> = snapshot
        .incidents
        .iter()
        .map(|(it, &count)| (&*it.lead.rule, it.node.as_deref(), count))
        .collect();
    assert_eq!(incidents, [("node_stuck", Some("node-a"), 1)]);
    assert_eq!(snapshot.findings.len(), 2);

    let lead =
        world.harness.view().findings().into_iter().find(|it| it.folded_into.is_none()).unwrap();
    world.silence(Matchers { id: Some(lead.id.as_str().into()), ..Matchers::default() }, HOUR);
    let snapshot = world.harness.view().snapshot();
    assert_eq!((snapshot.incidents.len(), snapshot.findings.len()), (0, 2));
}

#[test]
fn a_cause_takes_in_nothing_that_began_before_it() {
    let mut world = World::new();
    world.add_node("node-b");
    world.register("shop", JobKind::Service, 3);
    world.run("shop", 0, "node-a");
    world.run("shop", 1, "node-b");
    world.wait(HOUR);
    world.lose_node("node-a", None);
    world.wait(MINUTE * 2);
    assert_eq!(world.finding(Rule::JobDegraded).folded_into, None);

    let mut world = World::new();
    world.register("shop", JobKind::Service, 1);
    world.wait(HOUR);
    world.new_version("shop", |_| {});
    world.deploy("shop", |_| {});
    world.wait(HOUR);
    assert_eq!(world.incidents().len(), 2, "{:?}", world.firing());
}

#[test]
fn each_job_that_goes_down_under_a_known_cause_is_news() {
    let mut world = World::routed([Route { class: ReceiverClass::Pager, ..route("pager") }]);
    for number in 0..6 {
        world.add_node(&node(number));
        world.register(&job(number), JobKind::Service, 1);
        world.run(&job(number), 0, &node(number));
    }
    for number in 0..6 {
        world.lose_node(&node(number), None);
        world.wait(SECOND * 59);
        world.sent.clear();
        world.wait(SECOND * 2);
        let [(_, sent)] = &world.sent[..] else { panic!("{:?}", world.take_sent()) };
        assert!(sent.is_worse && sent.finding.rule == Rule::NodeStuck);
        let (_, down) = sent.finding.summary.split_once("As a result").unwrap();
        assert!((0..=number).all(|it| down.contains(&job(it))), "{down}");
    }
}

#[test]
fn jobs_that_are_still_starting_when_their_node_is_back_page_nobody_again() {
    let mut world = World::routed([route("pager")]);
    (0..3).for_each(|number| _ = world.service(&job(number), 1));
    world.lose_node("node-a", None);
    world.wait(MINUTE * 5);
    world.regain_node("node-a");
    for number in 0..3 {
        world.wait(SECOND * 20);
        world.run(&job(number), 0, "node-a");
    }
    assert_eq!(world.sent.iter().filter(|(_, it)| it.kind == NotificationKind::Opened).count(), 1);
    assert_eq!(world.sent.last().unwrap().1.finding.resolution, Some(Resolution::Recovered));
}

#[test]
fn further_restarts_in_a_large_storm_prolong_it_and_are_no_news() {
    let mut world = World::routed([route("chat")]);
    let ids = Vec::from_iter((0..40).map(|it| world.service(&format!("job-{it}"), 1).remove(0)));
    world.wait(HOUR);
    ids.iter().for_each(|id| world.crash(id));
    world.wait(MINUTE * 5);
    world.take_sent();

    ids.iter().for_each(|id| world.crash(id));
    world.wait(SECOND * 3);
    let incidents = Vec::from_iter(world.harness.engine.detector.incidents.values());
    let members = incidents[0].findings.iter().map(|it| it.summary.at(world.now).to_string());
    assert_eq!((incidents.len(), members.filter(|it| it.contains("2 restarts")).count()), (1, 40));
    world.wait(MINUTE * 9);
    assert_eq!(world.take_sent(), NOTHING);
    world.wait(MINUTE * 2);
    assert!(world.take_sent().contains(&"Resolved restart_storm/crash".into()));
    assert_eq!(world.firing(), NOTHING);
}
