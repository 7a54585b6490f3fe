//! Jobs that go down, and come back, while a restart storm goes on.

use std::collections::BTreeMap;

use super::loops::services;
use super::maintenance::{silence_id_until_resolved, silence_until_resolved};
use super::world::*;
use crate::engine::{Matchers, ReceiverClass, Route};
use crate::model::*;

/// One that hears of every change, one that people read, and one that takes only criticals.
fn receivers() -> [Route; 3] {
    [
        route("hook"),
        Route { class: ReceiverClass::Chat, ..route("chat") },
        Route { class: ReceiverClass::Pager, min_severity: Severity::Critical, ..route("pager") },
    ]
}

/// The receivers whose last word on some incident is that this job is down.
fn told_as_down(world: &World, job: &str) -> Vec<String> {
    let sent = world.sent.iter().map(|(to, it)| ((to, &it.incident), &it.finding));
    let says_so = |it: &Finding| {
        it.is_firing() && it.severity == Severity::Critical && it.summary.contains(job)
    };
    let last = BTreeMap::from_iter(sent);
    last.into_iter().filter(|(_, it)| says_so(it)).map(|((to, _), _)| to.to_string()).collect()
}

const ALL: [&str; 3] = ["chat", "hook", "pager"];

fn crash_loop(world: &mut World, ids: &[Id]) {
    (0..5).for_each(|_| ids.iter().for_each(|id| world.crash(id)));
}

#[test]
fn a_job_that_goes_down_in_a_storm_gets_its_own_page() {
    let mut world = World::routed([route("pager")]);
    let ids = services(&mut world, 5);
    ids.iter().for_each(|id| world.crash(id));
    world.sent.clear();
    ids[..2].iter().for_each(|id| world.task_events(id, PARKED));
    world.wait(MINUTE + SECOND);
    let [(_, first), (_, second)] = &world.sent[..] else { panic!("{:?}", world.take_sent()) };
    assert!([first, second].iter().all(|it| it.finding.label() == "job_degraded/none_running"));
    assert_ne!(first.incident, second.incident);
}

#[test]
fn a_loop_that_leaves_a_storm_leads_its_jobs_page_from_the_start() {
    let mut world = World::routed([route("hook")]);
    let ids = services(&mut world, 5);
    (0..5).for_each(|_| ids.iter().for_each(|id| world.crash(id)));
    world.task_events(&ids[0], PARKED);
    world.sent.clear();
    world.wait(MINUTE + SECOND);
    let [(_, page)] = &world.sent[..] else { panic!("{:?}", world.take_sent()) };
    assert_eq!(
        (page.finding.label(), page.finding.severity),
        ("crash_loop/crash".into(), Severity::Critical)
    );
}

#[test]
fn a_job_that_comes_back_in_a_storm_is_not_left_as_down_and_is_told_of_again_if_it_relapses() {
    let mut world = World::routed([route("hook")]);
    let ids = services(&mut world, 5);
    for _ in 0..2 {
        (0..5).for_each(|_| ids.iter().for_each(|id| world.crash(id)));
        world.task_events(&ids[0], PARKED);
        world.sent.clear();
        world.wait(MINUTE + SECOND);
        let (_, page) = world.sent.last().cloned().unwrap();
        assert!(page.finding.is_firing() && page.finding.severity == Severity::Critical);
        world.start(&ids[0]);
        world.wait(SECOND * 30);
        let (_, last) = world.sent.iter().rfind(|(_, it)| it.incident == page.incident).unwrap();
        let summary = &last.finding.summary;
        assert!(summary.starts_with("no longer critical, but a smaller problem"), "{summary}");
    }
}

#[test]
fn a_silence_on_a_storm_hides_neither_a_jobs_outage_nor_its_end() {
    for (is_timed, is_short) in [(true, false), (true, true), (false, false), (false, true)] {
        println!("timed: {is_timed}, short: {is_short}");
        let mut world = World::routed(receivers());
        let others = services(&mut world, 5);
        let shop = world.service("shop", 1 + u32::from(is_short));
        world.wait(HOUR);
        crash_loop(&mut world, &[&others[..], &shop[..]].concat());
        shop[1..].iter().for_each(|id| world.task_events(id, PARKED));
        for _ in 0..if is_short { 10 } else { 0 } {
            world.wait(MINUTE);
            crash_loop(&mut world, &[&others[..], &shop[..1]].concat());
        }
        assert_eq!(world.incidents(), ["restart_storm/crash"]);
        assert_eq!(world.firing().contains(&"job_degraded/below_count".into()), is_short);
        let id = Some(world.finding(Rule::RestartStorm).id.as_str().into());
        match is_timed {
            true => world.silence(Matchers { id, ..Matchers::default() }, DAY),
            false => silence_until_resolved(&mut world, Rule::RestartStorm),
        }
        world.sent.clear();
        for _ in 0..2 {
            crash_loop(&mut world, &[&others[..], &shop[..1]].concat());
            world.task_events(&shop[0], PARKED);
            world.wait(MINUTE + SECOND);
            assert_eq!(told_as_down(&world, "shop"), ALL);
            crash_loop(&mut world, &others);
            world.start(&shop[0]);
            world.wait(MINUTE * 5);
            assert_eq!(told_as_down(&world, "shop"), NOTHING);
        }
        assert!(world.sent.iter().all(|(_, it)| it.finding.job.as_deref() == Some("shop")));
    }
}

#[track_caller]
fn assert_all_eased(world: &World, job: &str) {
    assert_eq!(told_as_down(world, job), NOTHING);
    let findings = world.sent.iter().map(|(_, it)| &it.finding);
    for end in findings.filter(|it| !it.is_firing() && it.severity == Severity::Critical) {
        assert!(end.summary.starts_with("no longer critical, but a smaller"), "{end:?}");
    }
}

#[test]
fn a_storm_that_comes_just_after_a_recovery_does_not_keep_it_from_being_told() {
    let mut world = World::routed(receivers());
    let (others, shop) = (services(&mut world, 5), world.service("shop", 1));
    world.wait(HOUR);
    // The storm goes on under this one's alert.
    world.crash(&others[0]);
    world.wait(SECOND * 5);
    crash_loop(&mut world, &shop);
    world.task_events(&shop[0], PARKED);
    world.wait(MINUTE + SECOND);
    world.start(&shop[0]);
    world.wait(SECOND * 30);
    assert_eq!(told_as_down(&world, "shop"), ["chat"]);
    crash_loop(&mut world, &[&others[..], &shop[..]].concat());
    assert_eq!(world.incidents(), ["restart_storm/crash"]);
    assert_all_eased(&world, "shop");
}

#[test]
fn a_recovery_under_a_silence_is_told_by_its_end_though_a_storm_takes_the_rest() {
    let by_job = |_: &World| Matchers { job: Some("shop".into()), ..Matchers::default() };
    let by_id = |world: &World| {
        let mut findings = world.harness.view().findings().into_iter();
        let lead =
            findings.find(|it| it.job.as_deref() == Some("shop") && it.folded_into.is_none());
        Matchers { id: Some(lead.unwrap().id.as_str().into()), ..Matchers::default() }
    };
    for (matchers, crashes) in [(by_job as fn(&World) -> Matchers, 5), (by_id, 5), (by_id, 1)] {
        let mut world = World::routed(receivers());
        let (others, shop) = (services(&mut world, 5), world.service("shop", 1));
        world.wait(HOUR);
        let crash = |world: &mut World| {
            crash_loop(world, &others);
            (0..crashes).for_each(|_| world.crash(&shop[0]));
        };
        crash(&mut world);
        world.task_events(&shop[0], PARKED);
        world.wait(MINUTE + SECOND);
        assert_eq!(told_as_down(&world, "shop"), ALL);
        world.silence(matchers(&world), MINUTE * 3);
        world.start(&shop[0]);
        world.wait(MINUTE);
        crash(&mut world);
        world.wait(MINUTE * 3);
        assert_eq!(world.incidents(), ["restart_storm/crash"]);
        assert_all_eased(&world, "shop");
    }
}

#[test]
fn a_job_that_a_node_left_down_does_not_follow_its_neighbour_into_a_storm() {
    let mut world = World::routed(receivers());
    world.add_node("node-b");
    let others = services(&mut world, 5);
    world.register("blog", JobKind::Service, 2);
    let blog = world.run("blog", 0, "node-a");
    world.run("blog", 1, "node-b");
    world.register("shop", JobKind::Service, 1);
    world.run("shop", 0, "node-b");
    world.wait(HOUR);
    let crash =
        |world: &mut World| crash_loop(world, &[&others[..], std::slice::from_ref(&blog)].concat());
    crash(&mut world);
    silence_until_resolved(&mut world, Rule::RestartStorm);
    world.lose_node("node-b", None);
    for minute in 0..20 {
        world.wait(MINUTE);
        crash(&mut world);
        if minute == 10 {
            world.regain_node("node-b");
        }
    }
    assert_eq!(told_as_down(&world, "shop"), ALL);
    assert!(world.finding(Rule::RestartStorm).silenced_by.is_some());
}

/// `shop` is down in a storm, and all have been told. Returns the other allocations and its own.
fn down_in_a_storm(before_the_outage: impl Fn(&mut World, &[Id])) -> (World, Vec<Id>, Id) {
    let mut world = World::routed(receivers());
    let (others, shop) = (services(&mut world, 5), world.service("shop", 1).remove(0));
    world.wait(HOUR);
    let all = [&others[..], std::slice::from_ref(&shop)].concat();
    crash_loop(&mut world, &all);
    before_the_outage(&mut world, &all);
    world.task_events(&shop, PARKED);
    world.wait(MINUTE + SECOND);
    assert_eq!(told_as_down(&world, "shop"), ALL);
    (world, others, shop)
}

fn last_told(world: &World) -> FindingId {
    world.sent.last().unwrap().1.finding.id.clone()
}

#[test]
fn a_silence_until_an_outage_ends_does_not_go_back_into_the_storm_with_the_job() {
    let (mut world, others, shop) = down_in_a_storm(|_, _| {});
    let page = last_told(&world);
    silence_id_until_resolved(&mut world, &page);
    world.start(&shop);
    world.wait(MINUTE);
    assert_eq!(world.harness.view().silences().len(), 0);
    assert_eq!(world.take_sent(), ["Resolved crash_loop/crash"; 3]);
    crash_loop(&mut world, &others);
    world.task_events(&shop, PARKED);
    world.wait(MINUTE + SECOND);
    assert_eq!(told_as_down(&world, "shop"), ALL);
}

#[test]
fn the_end_of_a_silenced_outage_is_told_when_the_job_goes_back_into_the_storm() {
    let (mut world, _, shop) = down_in_a_storm(|_, _| {});
    let id = Some(last_told(&world).as_str().into());
    world.silence(Matchers { id, ..Matchers::default() }, DAY);
    world.start(&shop);
    world.wait(MINUTE);
    assert_all_eased(&world, "shop");
}

#[test]
fn a_job_goes_back_into_a_storm_that_began_under_an_earlier_process() {
    let (mut world, _, shop) = down_in_a_storm(|world, all| {
        world.wait(MINUTE);
        world.hand_over();
        world.list();
        crash_loop(world, all);
    });
    world.start(&shop);
    world.wait(MINUTE);
    assert_eq!(world.incidents(), ["restart_storm/crash"]);
    assert_all_eased(&world, "shop");
}

#[test]
fn restarts_that_go_on_in_a_storm_are_not_said_to_have_recovered_with_the_outage() {
    let mut world = World::routed([route("hook")]);
    let ids = services(&mut world, 5);
    crash_loop(&mut world, &ids);
    world.task_events(&ids[1], PARKED);
    world.wait(MINUTE + SECOND);
    world.start(&ids[1]);
    world.wait(MINUTE);
    let ended = world.sent.iter().flat_map(|(_, it)| &it.ended);
    assert_eq!(
        Vec::from_iter(ended.map(|it| (it.label(), it.resolution))),
        [("unexpected_restart/crash".into(), Some(Resolution::Gone))]
    );
}
