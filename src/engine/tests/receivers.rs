//! What each receiver may see, receivers that come and go, and one that fails.

use super::loops::services;
use super::world::*;
use crate::engine::{DeliveryOutcome, ReceiverClass, Route, Selectors, Settings};
use crate::model::*;

fn pager(name: &str, destination: &str) -> Route {
    Route { class: ReceiverClass::Pager, destination: destination.into(), ..route(name) }
}

fn paged(routes: impl Into<Vec<Route>>) -> World {
    let mut world = World::routed(routes);
    world.register("shop", JobKind::Service, 1);
    world.wait(HOUR);
    world.sent.clear();
    world
}

fn reload(world: &mut World, routes: impl Into<Vec<Route>>) {
    let settings = Settings { routes: routes.into(), ..world.settings() };
    world.harness.handle(world.now, Input::Settings(settings.into()));
    world.wait(SECOND);
}

fn restart(world: &mut World, routes: impl Into<Vec<Route>>) {
    let (ledger, settings) =
        (world.harness.ledger(), Settings { routes: routes.into(), ..world.settings() });
    world.harness = Harness::new(settings, Start { ledger, ..Start::default() }, world.now);
    world.list();
}

fn told(world: &mut World) -> Vec<String> {
    let line = |(to, it): (Name, Notification)| match it.finding.resolution {
        Some(resolution) => format!("{to} {resolution:?}"),
        None => format!("{to} {}", it.finding.label()),
    };
    world.sent.drain(..).map(line).collect()
}

#[test]
fn a_receiver_sees_only_the_findings_that_it_matches() {
    let selectors = Selectors { job: Some("shop".into()), ..Selectors::default() };
    let mut world = World::routed([Route { selectors, ..route("team") }]);
    world.service("shop", 1);
    world.service("payroll", 1);
    world.lose_node("node-a", None);
    world.wait(MINUTE * 2);
    world.hand_over();
    world.wait(MINUTE / 2);
    world.list();
    world.wait(HOUR);
    assert_eq!(world.incidents(), ["node_stuck/down"]);
    assert!(!format!("{:?}", world.sent).contains("payroll"));
    world.run("shop", 0, "node-b");
    assert_eq!(
        told(&mut world),
        [
            "team unexpected_replacement/node_lost",
            "team job_degraded/none_running",
            "team Recovered"
        ]
    );
}

#[test]
fn a_renamed_receiver_carries_on() {
    for change in [reload as fn(&mut World, Vec<Route>), restart] {
        let mut world = paged([pager("old", "key")]);
        change(&mut world, vec![pager("new", "key")]);
        restart(&mut world, [pager("new", "key")]);
        world.stop("shop");
        assert_eq!(told(&mut world), ["new Gone"]);
        assert!(!world.ledger().contains("/old"));
    }
}

#[test]
fn a_removed_receiver_has_its_pages_ended_unless_another_holds_them() {
    let chat = Route { class: ReceiverClass::Chat, ..route("chat") };
    let mut world = paged([pager("a", "one"), pager("twin", "two"), pager("b", "two"), chat]);
    reload(&mut world, [pager("b", "two")]);
    assert_eq!(told(&mut world), ["a#formerone Unwatched", "chat#former Unwatched"]);
    assert_eq!(world.harness.view().receivers().len(), 1);
    assert!(!world.ledger().contains("#former"));
}

#[test]
fn a_page_is_opened_at_a_new_address_and_ends_at_both() {
    let mut world = paged([pager("a", "one")]);
    reload(&mut world, [pager("a", "two")]);
    assert_eq!(told(&mut world), ["a job_degraded/none_running"]);
    world.stop("shop");
    assert_eq!(told(&mut world), ["a Gone", "a#formerone Gone"]);
}

#[test]
fn the_receivers_that_work_hear_of_one_that_does_not() {
    let mut world = World::routed([route("broken"), route("chat")]);
    world.delivers = false;
    world.register("shop", JobKind::Service, 1);
    let mut heard = Vec::new();
    for second in 0..300 {
        world.wait(SECOND);
        if second == 150 {
            world.hand_over();
            world.list();
        }
        while let Some((to, Message::Incidents { notifications, .. })) =
            world.harness.poll_delivery()
        {
            let outcome = if &*to == "broken" && second < 200 {
                DeliveryOutcome::Failed { cause: "it answered 503".into(), retry_after: SECOND * 5 }
            } else {
                heard.extend(notifications.into_iter().map(|it| (to.clone(), it)));
                DeliveryOutcome::Delivered { reference: None }
            };
            world.harness.handle_delivery(world.now, &to, outcome);
        }
    }
    assert!(
        heard[1].1.finding.summary.ends_with("notify broken for 1m: it answered 503"),
        "{:?}",
        heard[1]
    );
    world.sent = heard;
    assert_eq!(
        told(&mut world),
        [
            "chat job_degraded/none_running",
            "chat watchdog_impaired/receiver_failing",
            "broken job_degraded/none_running",
            "chat Recovered"
        ]
    );
}

#[test]
fn a_rejected_reload_is_a_finding_also_while_blind() {
    let mut world = World::new();
    world.go_blind();
    for detail in [Some("line 3: no such key".into()), None] {
        world
            .harness
            .handle(world.now, Input::Impairment(ImpairmentKind::ReloadRejected, detail.clone()));
        assert_eq!(
            world.firing(),
            Vec::from_iter(detail.map(|_| "watchdog_impaired/reload_rejected"))
        );
    }
}

#[test]
fn a_receiver_that_becomes_a_pager_pages_for_what_is_open() {
    let mut world = paged([Route { class: ReceiverClass::Chat, ..pager("oncall", "chat") }]);
    restart(&mut world, [pager("oncall", "key")]);
    assert_eq!(told(&mut world), ["oncall job_degraded/none_running"]);
}

#[test]
fn a_receiver_that_refused_what_is_over_is_not_said_to_have_recovered() {
    let mut world = World::routed([route("hook")]);
    world.delivers = false;
    world.register("shop", JobKind::Service, 1);
    for minute in 0..90 {
        world.wait(MINUTE);
        if minute == 5 {
            world.stop("shop");
        }
        if world.harness.poll_delivery().is_some() {
            world.harness.handle_delivery(
                world.now,
                "hook",
                DeliveryOutcome::Refused { cause: "400".into() },
            );
        }
    }
    let last = world.said.last().unwrap();
    assert_eq!(
        (last.rule == Rule::WatchdogImpaired, last.resolution),
        (true, Some(Resolution::Expired))
    );
}

#[test]
fn a_namespace_that_is_lost_with_live_jobs_is_reported_until_it_is_back() {
    for is_stopped in [false, true] {
        let mut world = World::routed([route("chat")]);
        world.service("shop", 1);
        if is_stopped {
            world.stop("shop");
        }
        for namespace in ["other", "default"] {
            world.tell(vec![Observation::Watching([namespace.into()].into())]);
        }
        let expected = ["chat watchdog_impaired/namespace_lost", "chat Recovered"];
        assert_eq!(told(&mut world), expected[..if is_stopped { 0 } else { 2 }]);
    }
}

#[test]
fn a_job_that_was_down_when_its_namespace_came_into_sight_pages_at_once() {
    let mut world = World::new();
    world.tell(vec![Observation::Watching(["other".into()].into())]);
    world.is_stream_cut = true;
    world.register("shop", JobKind::Service, 1);
    world.wait(HOUR);
    let watching = Observation::Watching(["other".into(), "default".into()].into());
    world.tell([watching].into_iter().chain(world.listing()).collect());
    assert_eq!(world.firing(), ["job_degraded/none_running"]);
}

#[test]
fn it_cannot_alert_while_an_open_incident_is_refused_but_can_after_a_refused_acknowledgement() {
    for refuses_the_incident in [true, false] {
        let mut world = World::routed([Route { repeat_interval: Some(DAY), ..route("hook") }]);
        world.delivers = !refuses_the_incident;
        world.register("shop", JobKind::Service, 1);
        world.wait(MINUTE * 2);
        if !refuses_the_incident {
            world.delivers = false;
            world.acknowledge(&world.the_finding().id.to_string(), "person");
        }
        assert!(world.harness.poll_delivery().is_some());
        let refused = DeliveryOutcome::Refused { cause: "400".into() };
        world.harness.handle_delivery(world.now, "hook", refused);
        assert!(world.harness.view().can_alert());
        world.wait(MINUTE * 2);
        assert_eq!(world.harness.view().can_alert(), !refuses_the_incident);
    }
}

#[test]
fn it_cannot_alert_while_a_page_fails_and_no_other_receiver_takes_that_or_the_failure() {
    let only = |job: &str| Route {
        selectors: Selectors { job: Some(job.into()), ..Selectors::default() },
        ..route("other")
    };
    let of_rule = |rule: &str| Route {
        selectors: Selectors { rules: vec![rule.parse().unwrap()], ..Selectors::default() },
        ..route("other")
    };
    for (other, is_critical, can_alert) in [
        (only("mail"), true, false),
        (only("mail"), false, true),
        (only("shop"), true, true),
        (of_rule("watchdog_impaired"), true, true),
        (of_rule("job_degraded"), true, true),
        (of_rule("crash_loop"), true, false),
    ] {
        let mut world = World::routed([route("broken"), other]);
        world.delivers = false;
        let id = world.service("shop", if is_critical { 1 } else { 2 }).remove(0);
        (0..5).for_each(|_| world.crash(&id));
        world.task_events(&id, PARKED);
        for _ in 0..100 {
            world.wait(SECOND * 5);
            while let Some((to, _)) = world.harness.poll_delivery() {
                let outcome = match &*to {
                    "broken" => {
                        DeliveryOutcome::Failed { cause: "503".into(), retry_after: SECOND }
                    }
                    _ => DeliveryOutcome::Delivered { reference: None },
                };
                world.harness.handle_delivery(world.now, &to, outcome);
            }
        }
        assert!(world.firing().contains(&"watchdog_impaired/receiver_failing".into()));
        assert_eq!(world.harness.view().can_alert(), can_alert, "{:?}", world.settings().routes[1]);
    }
}

#[test]
fn what_one_receiver_is_told_takes_nothing_from_another_that_sees_only_its_own_job() {
    let job = serde_json::from_str(r#"["job-1"]"#).unwrap();
    let team = Route {
        selectors: Selectors { job, ..Selectors::default() },
        group_wait: SECOND * 10,
        ..route("team")
    };
    let mut world = World::routed([route("all"), team]);
    services(&mut world, 5).iter().for_each(|id| world.crash(id));
    world.sent.clear();
    world.wait(SECOND * 10);
    assert_eq!(told(&mut world), ["team unexpected_restart/crash"]);
}
