use super::world::*;
use crate::engine::{
    DeliveryOutcome, Leadership, Matchers, Picking, ReceiverClass, Route, Selectors, Settings,
};
use crate::model::*;

fn crash(world: &mut World, job: &str) -> Id {
    let id = world.service(job, 1).remove(0);
    world.crash(&id);
    id
}

fn expiring() -> Route {
    Route { class: ReceiverClass::Expiring, repeat_interval: Some(MINUTE), ..route("alertmanager") }
}

fn silence(world: &mut World, job: &str, duration: std::time::Duration) {
    world.silence(Matchers { job: Some(job.into()), ..Matchers::default() }, duration);
}

#[test]
fn incidents_within_the_group_wait_share_a_message_and_one_that_ends_within_it_sends_none() {
    let mut world =
        World::routed([Route { group_wait: SECOND * 10, batch_size: 16, ..route("hook") }]);
    world.delivers = false;
    for job in ["a", "b", "purged"] {
        crash(&mut world, job);
        world.wait(SECOND * 3);
        assert!(world.harness.poll_delivery().is_none());
    }
    world.purge("purged");
    world.wait(SECOND);
    let Message::Incidents { notifications, .. } = world.harness.poll_delivery().unwrap().1 else {
        panic!()
    };
    assert_eq!(notifications.len(), 2);
}

#[test]
fn a_receiver_that_was_down_throughout_gets_the_same_message_and_then_its_resolution() {
    let mut world = World::routed([route("hook")]);
    world.delivers = false;
    crash(&mut world, "shop");
    let first = format!("{:?}", world.harness.poll_delivery().unwrap().1);
    let failed = DeliveryOutcome::Failed { cause: "down".into(), retry_after: HOUR };
    world.harness.handle_delivery(world.now, "hook", failed.clone());
    world.wait(HOUR - SECOND);
    assert!(world.harness.poll_delivery().is_none());
    world.wait(SECOND);
    assert_eq!(format!("{:?}", world.harness.poll_delivery().unwrap().1), first);
    world.harness.handle_delivery(world.now, "hook", failed);
    world.delivers = true;
    world.wait(HOUR);
    assert_eq!(
        world.take_sent(),
        ["Opened unexpected_restart/crash", "Resolved unexpected_restart/crash"]
    );
}

#[test]
fn a_refused_notification_is_counted_and_offered_again_after_a_reload_or_a_rest() {
    let mut world = World::routed([route("hook")]);
    world.delivers = false;
    crash(&mut world, "shop");
    world.harness.poll_delivery().unwrap();
    world.harness.handle_delivery(
        world.now,
        "hook",
        DeliveryOutcome::Refused { cause: "bad key".into() },
    );
    world.delivers = true;
    world.wait(MINUTE - SECOND);
    assert_eq!((world.harness.view().receivers()[0].refused, world.sent.len()), (1, 0));
    world.harness.handle(world.now, Input::Settings(world.settings().into()));
    world.wait(SECOND);
    assert_eq!(world.take_sent(), ["Opened unexpected_restart/crash"]);

    world.delivers = false;
    world.wait(MINUTE * 10);
    world.harness.poll_delivery().unwrap();
    world.harness.handle_delivery(
        world.now,
        "hook",
        DeliveryOutcome::Refused { cause: "archived".into() },
    );
    world.delivers = true;
    world.wait(MINUTE - SECOND);
    assert_eq!(world.take_sent(), NOTHING);
    world.wait(SECOND);
    assert_eq!(world.take_sent(), ["Resolved unexpected_restart/crash"]);
}

#[test]
fn a_crash_that_becomes_a_loop_stays_one_incident_and_each_lead_is_ended() {
    let mut world = World::routed([route("hook")]);
    let id = crash(&mut world, "shop");
    (0..4).for_each(|_| world.crash(&id));
    world.wait(HOUR);
    assert!(world.sent.iter().all(|(_, it)| it.incident == world.sent[0].1.incident));
    let ended: Vec<&Finding> = world
        .sent
        .iter()
        .flat_map(|(_, it)| it.ended.iter().chain([&it.finding]))
        .filter(|it| !it.is_firing())
        .collect();
    assert_eq!(
        ended.iter().map(|it| it.rule.clone()).collect::<Vec<_>>(),
        [Rule::UnexpectedRestart, Rule::CrashLoop]
    );
    assert_eq!(
        world.take_sent(),
        [
            "Opened unexpected_restart/crash",
            "Changed crash_loop/crash",
            "Resolved crash_loop/crash"
        ]
    );
}

#[test]
fn receivers_select_by_severity_rule_job_and_meta_and_jobs_pick_among_them() {
    let selecting = |name, selectors| Route { selectors, ..route(name) };
    let mut world = World::routed([
        route("all"),
        Route { min_severity: Severity::Critical, ..route("critical") },
        selecting(
            "nodes",
            Selectors { rules: vec![Rule::NodeStuck.into()], ..Selectors::default() },
        ),
        selecting(
            "shops",
            Selectors {
                namespace: Some("default".into()),
                job: Some("shop*".into()),
                ..Selectors::default()
            },
        ),
        selecting(
            "pay",
            Selectors { job_meta: [("team".into(), "pay".into())].into(), ..Selectors::default() },
        ),
        selecting("private", Selectors { picking: Picking::Required, ..Selectors::default() }),
        selecting("audit", Selectors { picking: Picking::Ignored, ..Selectors::default() }),
    ]);
    for (job, meta, expected) in [
        ("shop-eu", ("team", "web"), "all shops audit"),
        ("billing", ("team", "pay"), "all pay audit"),
        ("picky", ("watchdog_receivers", "private, critical"), "private audit"),
        ("sly", ("watchdog_receivers", "https://elsewhere.example"), "all audit"),
    ] {
        let id = world.service(job, 1).remove(0);
        world.set_meta(job, &[meta]);
        world.crash(&id);
        assert_eq!(
            world.sent.drain(..).map(|(receiver, _)| receiver).collect::<Vec<_>>().join(" "),
            expected,
            "{job}"
        );
    }
}

#[test]
fn what_stays_open_is_repeated_also_while_blind() {
    let mut world = World::routed([Route { repeat_interval: Some(HOUR), ..route("chat") }]);
    world.register("shop", JobKind::Service, 1);
    world.wait(HOUR * 2);
    assert!(
        world.sent[1].1.finding.summary.contains("for 1h 1m"),
        "{}",
        world.sent[1].1.finding.summary
    );
    world.go_blind();
    world.wait(MINUTE * 2);
    let sent = world.take_sent();
    assert_eq!(
        sent.iter().filter(|line| *line == "Reminder job_degraded/none_running").count(),
        2,
        "{sent:?}"
    );
}

#[test]
fn thousands_of_findings_at_first_start_arrive_as_one_digest_that_ends_with_the_last() {
    let mut world = World::routed([Route { rate_limit: Some(10), ..route("chat") }]);
    world.is_stream_cut = true;
    (0..2000).for_each(|number| world.register(&format!("job-{number}"), JobKind::Service, 1));
    world.wait(HOUR);
    world.cold_start();
    assert!(world.sent[0].1.finding.summary.starts_with("2000 incidents"));
    assert_eq!(
        (world.sent[0].1.finding.severity, world.take_sent()),
        (Severity::Critical, vec!["Opened digest/rate_limit".into()])
    );

    world.wait(MINUTE * 2);
    crash(&mut world, "later");
    assert_eq!(world.take_sent(), ["Opened unexpected_restart/crash"]);
    world.jobs.retain(|name, _| &**name == "later");
    world.list();
    world.wait(SECOND);
    assert_eq!(world.take_sent(), ["Resolved digest/rate_limit"]);
}

#[test]
fn a_silence_keeps_the_finding_and_holds_its_notification_until_it_expires() {
    let mut world = World::routed([route("chat")]);
    silence(&mut world, "sh*", HOUR);
    world.register("shop", JobKind::Service, 1);
    world.wait(MINUTE * 59);
    assert_eq!((world.the_finding().silenced_by, world.sent.len()), (Some("s1".into()), 0));
    world.wait(MINUTE);
    assert_eq!(world.take_sent(), ["Opened job_degraded/none_running"]);

    // A page that went out is still ended.
    silence(&mut world, "shop", HOUR);
    world.stop("shop");
    assert_eq!(world.take_sent(), ["Resolved job_degraded/none_running"]);
}

#[test]
fn blindness_is_reported_after_a_minute_with_its_reason_until_sight_returns() {
    for reason in
        [Blindness::Unreachable, Blindness::Forbidden, Blindness::Stale, Blindness::NoLeader]
    {
        let mut world = World::new();
        world.go_blind();
        world.wait(SECOND * 50);
        world.list();
        world.tell(vec![Observation::Sight(Sight::Blind { reason, detail: "why".into() })]);
        world.assert_fires_after(MINUTE, &format!("watchdog_blind/{}", <&str>::from(reason)));
        world.list();
        assert_eq!(world.firing(), NOTHING);
    }
}

#[test]
fn only_receivers_that_ask_get_a_deployments_beginning_and_end() {
    let mut world = World::routed([route("chat"), Route { takes_changes: true, ..route("pager") }]);
    world.delivers = false;
    world.service("shop", 1);
    world.deploy("shop", |_| {});
    world.deployment("shop", |it| it.status = DeploymentStatus::Successful);
    world.list();
    let mut changes = Vec::new();
    while let Some((receiver, message)) = world.harness.poll_delivery() {
        let Message::Change(change) = message else { panic!() };
        changes.push(format!("{receiver} {}", change.summary));
        world.harness.handle_delivery(
            world.now,
            &receiver,
            DeliveryOutcome::Delivered { reference: None },
        );
    }
    assert_eq!(
        changes,
        ["began", "succeeded"]
            .map(|what| format!("pager shop: the deployment of version 0 {what}"))
    );
}

#[test]
fn with_its_lease_in_doubt_it_says_only_that_it_is_blind_and_takes_that_back_when_deposed() {
    for is_deposed in [true, false] {
        let mut world = World::routed([Route { group_wait: SECOND * 10, ..route("pager") }]);
        crash(&mut world, "shop");
        let why = Sight::Blind { reason: Blindness::NoLeader, detail: "no quorum".into() };
        world.harness.handle(world.now, Input::Leadership(Leadership::InDoubt(why)));
        world.wait(MINUTE * 2);
        assert_eq!(world.take_sent(), ["Opened watchdog_blind/no_leader"]);
        let leadership = if is_deposed { Leadership::Lost } else { Leadership::Leading };
        world.harness.handle(world.now, Input::Leadership(leadership));
        world.wait(SECOND);
        let expected = ["Opened unexpected_restart/crash", "Resolved watchdog_blind/no_leader"];
        assert_eq!(world.take_sent(), expected[usize::from(is_deposed)..]);
    }
}

#[test]
fn shards_are_blind_under_keys_of_their_own_and_only_one_reports_nodes() {
    let findings = [(None, true), (Some("team".into()), false)].map(|(shard, owns_nodes)| {
        let mut world = World::with(Settings { shard, owns_nodes, ..settings() });
        world.lose_node("node-a", None);
        world.wait(MINUTE * 2);
        world.go_blind();
        world.wait(MINUTE * 2);
        (world.firing().len(), world.finding(Rule::WatchdogBlind).id)
    });
    assert_eq!((findings[0].0, findings[1].0), (2, 1));
    assert_ne!(findings[0].1, findings[1].1);
}

#[test]
fn a_change_event_that_keeps_failing_holds_up_no_page() {
    let mut world = World::routed([Route { takes_changes: true, ..route("pager") }]);
    world.delivers = false;
    let id = world.service("shop", 1).remove(0);
    world.deploy("shop", |_| {});
    assert!(matches!(world.harness.poll_delivery().unwrap().1, Message::Change(_)));
    world.harness.handle_delivery(
        world.now,
        "pager",
        DeliveryOutcome::Failed { cause: "404".into(), retry_after: MINUTE },
    );
    world.delivers = true;
    world.crash(&id);
    assert_eq!(world.take_sent(), ["Opened unexpected_restart/crash"]);
}

#[test]
fn silencing_the_id_of_a_page_covers_its_incident_and_silencing_a_node_only_that_node() {
    for is_by_id in [true, false] {
        let mut world = World::routed([route("pager")]);
        world.service("shop", 1);
        world.lose_node("node-a", None);
        let matchers = match is_by_id {
            true => Matchers {
                id: Some(world.sent[0].1.finding.id.as_str().into()),
                ..Matchers::default()
            },
            false => Matchers { node: Some("node-a".into()), ..Matchers::default() },
        };
        world.silence(matchers, HOUR);
        world.sent.clear();
        world.wait(MINUTE * 30);
        assert_eq!(world.finding(Rule::JobDegraded).silenced_by.is_some(), is_by_id);
        assert_eq!(world.sent.is_empty(), is_by_id);
    }
}

#[test]
fn a_flapping_incident_is_still_refreshed_while_its_end_is_held() {
    let mut world = World::routed([expiring()]);
    world.register("shop", JobKind::Service, 1);
    for round in 0..3 {
        world.wait(MINUTE + SECOND);
        let id = world.run("shop", 0, "node-a");
        if round < 2 {
            world.allocation(&id, |it| it.status = ClientStatus::Complete);
        }
    }
    world.sent.clear();
    world.wait(MINUTE * 5);
    assert_eq!(world.take_sent(), ["Reminder job_degraded/none_running"; 5]);
}

#[test]
fn a_receiver_that_is_added_while_blind_hears_of_that_at_once_and_of_jobs_later() {
    let mut world = World::routed([]);
    world.register("shop", JobKind::Service, 1);
    world.wait(MINUTE * 2);
    world.go_blind();
    world.wait(MINUTE * 2);
    let settings = Settings { routes: vec![route("pager")], ..world.settings() };
    world.harness.handle(world.now, Input::Settings(settings.into()));
    world.wait(SECOND);
    assert_eq!(world.take_sent(), ["Opened watchdog_blind/unreachable"]);
    world.list();
    assert_eq!(
        world.take_sent(),
        ["Opened job_degraded/none_running", "Resolved watchdog_blind/unreachable"]
    );
}

#[test]
fn an_alert_that_would_expire_is_refreshed_through_a_silence() {
    let mut world = World::routed([expiring()]);
    world.register("shop", JobKind::Service, 1);
    world.wait(MINUTE + SECOND);
    silence(&mut world, "shop", HOUR);
    world.sent.clear();
    world.wait(MINUTE * 5);
    assert_eq!(world.take_sent(), ["Reminder job_degraded/none_running"; 5]);
}

#[test]
fn a_job_can_be_named_with_its_namespace_for_a_receiver_and_an_override() {
    for (pattern, matches) in
        [("default/shop", true), ("*/sh*", true), ("other/shop", false), ("default*", false)]
    {
        let selectors = Selectors { job: Some(pattern.into()), ..Selectors::default() };
        let routes = vec![Route { selectors, ..route("hook") }];
        let settings = tuned(&format!(
            "[[overrides]]\njob = '{pattern}'\nrules.unexpected_restart = 'critical'"
        ));
        let mut world = World::with(Settings { routes, ..settings });
        crash(&mut world, "shop");
        world.wait(MINUTE);
        let is_critical = world.the_finding().severity == Severity::Critical;
        assert_eq!((!world.take_sent().is_empty(), is_critical), (matches, matches), "{pattern}");
    }
}
