//! Why a finding ended, and when a page does.

use Resolution::*;

use super::world::*;
use crate::engine::{Matchers, ReceiverClass, Route, Selectors, Settings};
use crate::model::*;

fn pager() -> Route {
    Route { class: ReceiverClass::Pager, min_severity: Severity::Critical, ..route("pager") }
}

fn retune(world: &mut World, toml: &str) {
    let settings = Settings { routes: world.settings().routes, ..tuned(toml) };
    world.harness.handle(world.now, Input::Settings(settings.into()));
}

fn endings(world: &World) -> Vec<Resolution> {
    world.sent.iter().filter_map(|(_, it)| it.finding.resolution).collect()
}

#[test]
fn only_work_that_is_seen_to_run_has_recovered() {
    type Step = fn(&mut World);
    let cases: [(Step, Resolution); 10] = [
        (|world| _ = [0, 1].map(|slot| world.run("shop", slot, "node-a")), Recovered),
        (|world| _ = world.run("shop", 0, "node-a"), Recovered),
        (|world| world.stop("shop"), Gone),
        (|world| world.purge("shop"), Gone),
        (|world| world.new_version("shop", |spec| spec.groups[0].count = 0), Gone),
        (|world| retune(world, "rules.job_degraded = 'off'"), Unwatched),
        (|world| retune(world, "rules.job_degraded = 'warning'"), Unwatched),
        (|world| retune(world, "rules.'job_degraded/none_running' = 'off'"), Unwatched),
        (|world| retune(world, "thresholds = { job_down = '1d', job_degraded = '1d' }"), Unwatched),
        (
            |world| {
                world.tell(vec![Observation::Watching(["other".into()].into())]);
                world.jobs.clear();
                world.list();
            },
            Unwatched,
        ),
    ];
    for (number, (step, expected)) in cases.into_iter().enumerate() {
        let mut world = World::routed([pager()]);
        world.register("shop", JobKind::Service, 2);
        world.wait(HOUR);
        step(&mut world);
        world.wait(MINUTE);
        assert_eq!(endings(&world), [expected], "case {number}");
        let summary = &world.sent[1].1.finding.summary;
        let preface = if number == 1 { "no longer critical" } else { expected.preface() };
        assert!(summary.starts_with(preface), "{summary}");
    }
}

#[test]
fn a_stall_recovers_only_if_its_deployment_does() {
    for (status, expected) in
        [(DeploymentStatus::Successful, Recovered), (DeploymentStatus::Cancelled, Gone)]
    {
        let mut world = World::routed([pager()]);
        world.wedge("shop");
        world.wait(HOUR);
        world.deployment("shop", |it| it.status = status);
        assert_eq!(endings(&world), [expected]);
    }
}

/// It crashes, is replaced, loops, and then waits out a long delay.
fn crash_until_down(world: &mut World) -> Id {
    let mut id = world.service("shop", 1).remove(0);
    for _ in 0..2 {
        for _ in 0..2 {
            world.crash(&id);
            world.wait(SECOND * 17);
        }
        world.fail(&id);
        world.wait(SECOND * 30);
        id = world.replace(&id, "node-a", |it| it.desire = Desire::Stop);
    }
    world.task_events(&id, PARKED);
    world.wait(MINUTE * 2);
    id
}

#[test]
fn one_crashing_service_makes_three_messages_and_its_page_ends_with_its_outage() {
    for is_stopped in [true, false] {
        let chat =
            Route { class: ReceiverClass::Chat, min_severity: Severity::Warning, ..route("chat") };
        let mut world = World::routed([chat, pager()]);
        let id = crash_until_down(&mut world);
        if is_stopped {
            world.stop("shop");
            world.allocation(&id, |it| {
                (it.desire, it.status) = (Desire::Stop, ClientStatus::Complete)
            });
        } else {
            world.start(&id);
        }
        world.wait(SECOND * 18);
        let told = |world: &World, name: &str| {
            let sent = world.sent.iter().filter(|(to, _)| **to == *name);
            Vec::from_iter(sent.map(|(_, it)| (it.finding.severity, it.finding.resolution)))
        };
        let end = (Severity::Critical, Some(if is_stopped { Gone } else { Recovered }));
        assert_eq!(told(&world, "pager"), [(Severity::Critical, None), end]);
        world.wait(MINUTE * 2);
        assert_eq!(world.firing(), NOTHING);
        // The listing has the same crashes.
        world.hand_over();
        world.list();
        world.wait(HOUR);
        assert_eq!(
            told(&world, "chat"),
            [(Severity::Warning, None), (Severity::Critical, None), end]
        );
    }
}

#[test]
fn a_crash_soon_after_an_outage_keeps_its_loop_open() {
    let mut world = World::new();
    let id = crash_until_down(&mut world);
    world.start(&id);
    world.wait(MINUTE);
    world.crash(&id);
    world.wait(MINUTE * 9);
    assert_eq!(world.incidents(), ["crash_loop/crash"]);
    world.wait(MINUTE);
    assert_eq!(world.said.last().unwrap().resolution, Some(Expired));
}

#[test]
fn a_job_that_went_while_no_watchdog_ran_ends_its_findings_at_the_first_listing() {
    for end in [World::stop, World::purge] {
        let mut world = World::routed([route("hook")]);
        let id = world.service("shop", 1).remove(0);
        world.crash(&id);
        world.hand_over();
        end(&mut world, "shop");
        world.list();
        assert_eq!(endings(&world), [Gone]);
    }
}

#[test]
fn what_eases_within_the_group_wait_pages_nobody() {
    let mut world = World::routed([Route { group_wait: MINUTE, ..pager() }]);
    world.register("shop", JobKind::Service, 2);
    world.wait(MINUTE + SECOND);
    world.run("shop", 0, "node-a");
    world.wait(HOUR);
    assert_eq!((world.firing().len(), world.take_sent().len()), (1, 0));
}

#[test]
fn a_page_whose_reason_is_silenced_stays_open_until_that_ends() {
    let mut world = World::routed([pager()]);
    let id = crash_until_down(&mut world);
    world.silence(Matchers { rule: Some("job_degraded".into()), ..Matchers::default() }, DAY);
    world.hand_over();
    world.list();
    world.wait(HOUR);
    assert_eq!(endings(&world), []);
    world.start(&id);
    world.wait(MINUTE);
    assert_eq!(endings(&world), [Recovered]);
}

#[test]
fn an_earlier_recovery_does_not_end_a_later_crash() {
    let mut world = World::new();
    let id = crash_until_down(&mut world);
    world.start(&id);
    world.wait(MINUTE * 5);
    world.crash(&id);
    world.hand_over();
    world.list();
    world.wait(MINUTE);
    assert_eq!(world.firing(), ["unexpected_restart/crash"]);
}

#[test]
fn a_long_outage_makes_no_further_message_and_its_end_says_how_long_it_was() {
    let mut world = World::routed([Route { class: ReceiverClass::Chat, ..route("chat") }]);
    let id = world.service("shop", 1).remove(0);
    world.task_events(&id, PARKED);
    for _ in 0..20 {
        world.wait(SECOND * 30);
        world.task_events(&id, [TaskEventKind::Started].into_iter().chain(PARKED));
    }
    world.start(&id);
    world.wait(HOUR);
    let summaries = Vec::from_iter(world.sent.iter().map(|(_, it)| &it.finding.summary));
    assert!(summaries.len() == 3 && summaries[2].contains("running for 10m"), "{summaries:#?}");
}

#[test]
fn a_page_stays_open_while_a_task_runs_no_longer_than_it_did_between_its_crashes() {
    let mut world = World::routed([pager()]);
    let id = world.service("shop", 1).remove(0);
    for _ in 0..4 {
        for delay in [15, 15, 90] {
            world.wait(SECOND * 25);
            world.task_events(
                &id,
                [exit(1), TaskEventKind::Restarting { delay: Some(SECOND * delay) }],
            );
            world.wait(SECOND * delay);
            world.start(&id);
        }
    }
    assert_eq!(world.take_sent().len(), 1);
    world.wait(MINUTE);
    assert_eq!(endings(&world), [Recovered]);
}

#[test]
fn a_restart_that_a_storm_spoke_for_goes_quiet_with_it() {
    let selectors = Selectors { job: Some("job-0".into()), ..Selectors::default() };
    let mut world = World::routed([Route { selectors, ..route("team") }]);
    let ids =
        Vec::from_iter((0..5).map(|number| world.service(&format!("job-{number}"), 1).remove(0)));
    ids.iter().for_each(|id| world.crash(id));
    world.stop("job-4");
    world.wait(HOUR);
    assert_eq!(endings(&world), [Expired]);
}

#[test]
fn an_outage_that_ended_under_a_silence_is_not_said_to_have_lasted_as_long_as_its_alert() {
    for is_by_id in [true, false] {
        let mut world = World::routed([route("hook")]);
        let shop = world.service("shop", 1).remove(0);
        world.wait(HOUR);
        (0..5).for_each(|_| world.crash(&shop));
        world.task_events(&shop, PARKED);
        world.wait(MINUTE + SECOND);
        let id = world.finding(Rule::CrashLoop).id.to_string();
        let matchers = match is_by_id {
            true => Matchers { id: Some(id.as_str().into()), ..Matchers::default() },
            false => Matchers { job: Some("shop".into()), ..Matchers::default() },
        };
        world.silence(matchers, DAY);
        world.sent.clear();
        world.start(&shop);
        for _ in 0..5 {
            world.wait(MINUTE);
            world.crash(&shop);
        }
        world.acknowledge(&id, "ops");
        world.wait(HOUR);
        let told = Vec::from_iter(world.sent.iter().map(|(_, it)| &it.finding.summary));
        assert_eq!(told.len(), 2, "{told:?}");
        assert!(
            told.iter().all(|it| it.contains("none of 1 allocations running for 1m")),
            "{told:?}"
        );
    }
}

#[test]
fn an_outage_that_came_and_went_while_its_receiver_was_away_is_told_before_its_end() {
    let mut world = World::routed([route("hook")]);
    let shop = world.service("shop", 1).remove(0);
    world.wait(HOUR);
    world.crash(&shop);
    world.sent.clear();
    world.delivers = false;
    world.allocation(&shop, |it| it.status = ClientStatus::Complete);
    world.wait(MINUTE * 20);
    world.run("shop", 0, "node-a");
    world.wait(MINUTE);
    world.delivers = true;
    world.tell(Vec::new());
    assert_eq!(
        world.take_sent(),
        ["Changed job_degraded/none_running", "Resolved job_degraded/none_running"]
    );
}
