//! Taking an incident on, and all the ways in which that ends.

use super::loops::services;
use super::world::*;
use crate::engine::{DeliveryOutcome, Matchers, ReceiverClass, Route};
use crate::model::*;

const DOWN: &str = "job_degraded/none_running";

fn chat() -> Route {
    Route { class: ReceiverClass::Chat, repeat_interval: Some(HOUR), ..route("chat") }
}

fn pager() -> Route {
    Route { class: ReceiverClass::Pager, ..route("pager") }
}

/// `shop` runs this many of its two, and the receivers have been told. Returns its finding's ID.
fn short_of_copies(routes: impl Into<Vec<Route>>, running: usize) -> (World, String) {
    let mut world = World::routed(routes);
    for id in &world.service("shop", 2)[running..] {
        world.allocation(id, |it| it.status = ClientStatus::Complete);
    }
    world.wait(MINUTE * 20);
    world.sent.clear();
    let id = world.the_finding().id.to_string();
    (world, id)
}

fn stop_all_copies(world: &mut World) {
    for id in world.live_on("node-a") {
        world.allocation(&id, |it| it.status = ClientStatus::Complete);
    }
}

fn kinds(world: &mut World) -> Vec<String> {
    world.sent.drain(..).map(|(to, it)| format!("{to} {:?}", it.kind)).collect()
}

fn timeline(world: &World, job: &str) -> Vec<String> {
    let entries = world.harness.view().explain(&key(job)).timeline.into_iter();
    entries.filter(|it| it.kind == EntryKind::Acknowledgement).map(|it| it.summary.into()).collect()
}

fn holders(world: &World) -> Vec<Option<String>> {
    let mut all =
        Vec::from_iter(world.harness.view().findings().into_iter().map(|it| it.acknowledged_by));
    all.dedup();
    all
}

#[test]
fn it_is_told_once_stops_reminders_and_outlives_the_process() {
    let (mut world, id) = short_of_copies([chat(), pager()], 0);
    world.acknowledge(&id, "ops");
    assert_eq!(world.sent[0].1.finding.acknowledged_comment.as_deref(), Some("on it"));
    assert_eq!(kinds(&mut world), ["chat Acknowledged", "pager Acknowledged"]);
    world.acknowledge(&id, "ops");
    world.wait(DAY);
    assert_eq!(timeline(&world, "shop"), [format!("{DOWN} was acknowledged by ops: on it")]);
    world.hand_over();
    world.list();
    world.wait(DAY);
    assert_eq!((kinds(&mut world), holders(&world)), (vec![], vec![Some("ops".into())]));

    world.acknowledge(&id, "dba");
    assert_eq!(kinds(&mut world), ["chat Acknowledged", "pager Acknowledged"]);
    world.stop("shop");
    assert_eq!(world.sent[0].1.finding.acknowledged_by.as_deref(), Some("dba"));
    assert_eq!(kinds(&mut world), ["chat Resolved", "pager Resolved"]);
    assert!(!world.ledger().contains("acknowledgement"));
}

#[test]
fn the_start_of_an_id_will_do_if_it_is_as_long_as_nomads() {
    let (world, id) = short_of_copies([chat()], 0);
    let named = |length: usize| world.harness.view().incidents_named(&id[..length]);
    assert_eq!((named(8), named(16).len(), named(7).len()), (named(16), 1, 0));
}

#[test]
fn what_would_expire_is_still_refreshed() {
    let expiring =
        Route { class: ReceiverClass::Expiring, repeat_interval: Some(MINUTE), ..route("am") };
    let (mut world, id) = short_of_copies([expiring], 0);
    world.acknowledge(&id, "ops");
    world.wait(MINUTE * 2);
    assert!(world.sent.iter().all(|(_, it)| it.finding.acknowledged_by.is_some()));
    assert_eq!(kinds(&mut world), ["am Acknowledged", "am Reminder", "am Reminder"]);
}

#[test]
fn people_are_told_again_when_it_gets_worse_also_if_no_process_saw_that() {
    for is_watched in [true, false] {
        let (mut world, id) = short_of_copies([chat()], 1);
        world.acknowledge(&id, "ops");
        world.sent.clear();
        if !is_watched {
            world.hand_over();
        }
        stop_all_copies(&mut world);
        world.list();
        world.wait(MINUTE * 5);
        assert!(world.sent[0].1.is_worse && world.sent[0].1.ends_acknowledgement());
        assert_eq!((kinds(&mut world), holders(&world)), (vec!["chat Changed".into()], vec![None]));
        assert!(timeline(&world, "shop").last().unwrap().contains("got worse"));
        world.wait(HOUR);
        assert!(!world.sent[0].1.ends_acknowledgement());
        assert_eq!(kinds(&mut world), ["chat Reminder"]);
    }
}

#[test]
fn a_relapse_is_worse_only_once_the_improvement_has_lasted() {
    for (better_for, holder) in [(MINUTE, Some("ops".to_owned())), (HOUR, None)] {
        let (mut world, id) = short_of_copies([chat()], 0);
        world.acknowledge(&id, "ops");
        world.run("shop", 0, "node-a");
        world.wait(better_for);
        assert_eq!(world.firing(), ["job_degraded/below_count"]);
        assert_eq!(holders(&world), [Some("ops".into())]);
        stop_all_copies(&mut world);
        world.wait(MINUTE * 2);
        assert_eq!((world.firing(), holders(&world)), (vec![DOWN.into()], vec![holder]));
    }
}

#[test]
fn one_that_is_taken_back_is_told_again_and_reminded_of() {
    let (mut world, id) = short_of_copies([chat()], 0);
    world.withdraw(&id);
    world.acknowledge(&id, "ops");
    world.withdraw(&id);
    assert!(world.sent[1].1.ends_acknowledgement());
    world.wait(HOUR + MINUTE);
    assert_eq!(kinds(&mut world), ["chat Acknowledged", "chat Changed", "chat Reminder"]);
    assert_eq!(timeline(&world, "shop").len(), 2);
}

#[test]
fn a_new_occurrence_is_not_acknowledged_even_while_the_last_ones_end_is_held() {
    let (mut world, id) = short_of_copies([pager()], 0);
    for _ in 0..4 {
        world.acknowledge(&id, "ops");
        (0..2).for_each(|slot| _ = world.run("shop", slot, "node-a"));
        world.wait(MINUTE);
        assert_eq!(world.firing(), NOTHING);
        world.sent.clear();
        stop_all_copies(&mut world);
        world.wait(MINUTE * 2);
        assert_eq!(holders(&world), [None]);
        let sent = &world.sent.last().unwrap().1;
        assert!(sent.kind == NotificationKind::Opened || sent.ends_acknowledgement(), "{sent:?}");
    }
    assert_eq!(kinds(&mut world), ["pager Changed"]);
}

#[test]
fn one_that_was_not_yet_sent_is_opened_and_then_acknowledged() {
    let (mut world, id) = short_of_copies([Route { group_wait: HOUR, ..pager() }], 0);
    world.acknowledge(&id, "ops");
    assert_eq!(kinds(&mut world), NOTHING);
    world.wait(HOUR);
    assert_eq!(world.sent[0].1.finding.acknowledged_by.as_deref(), Some("ops"));
    assert_eq!(kinds(&mut world), ["pager Opened", "pager Acknowledged"]);
}

#[test]
fn a_page_is_acknowledged_through_a_silence_whose_end_changes_nothing() {
    let (mut world, id) = short_of_copies([pager()], 0);
    world.silence(Matchers { job: Some("shop".into()), ..Matchers::default() }, HOUR);
    world.acknowledge(&id, "ops");
    assert_eq!(world.sent[0].1.finding.severity, Severity::Critical);
    world.wait(DAY);
    assert_eq!(kinds(&mut world), ["pager Acknowledged"]);
}

#[test]
fn a_page_is_acknowledged_by_its_leads_id_when_a_silence_has_parted_that_from_the_outage() {
    let mut world = World::routed([chat(), Route { min_severity: Severity::Critical, ..pager() }]);
    let id = world.service("shop", 1).remove(0);
    (0..5).for_each(|_| world.crash(&id));
    world.task_events(&id, PARKED);
    world.wait(MINUTE + SECOND);
    world.silence(Matchers { job: Some("shop".into()), ..Matchers::default() }, HOUR);
    world.sent.clear();
    world.acknowledge(world.finding(Rule::CrashLoop).id.as_str(), "ops");
    assert_eq!(kinds(&mut world), ["chat Acknowledged", "pager Acknowledged"]);
}

#[test]
fn a_page_whose_answer_was_lost_is_acknowledged_once_through_a_silence() {
    let mut world = World::routed([pager()]);
    world.delivers = false;
    world.register("shop", JobKind::Service, 1);
    world.wait(MINUTE * 10);
    let failure = DeliveryOutcome::Failed { cause: "no answer".into(), retry_after: MINUTE };
    assert_eq!(answer(&mut world, failure), NotificationKind::Opened);
    world.silence(Matchers { job: Some("shop".into()), ..Matchers::default() }, DAY);
    world.delivers = true;
    world.acknowledge(world.finding(Rule::JobDegraded).id.as_str(), "ops");
    world.wait(MINUTE * 2);
    world.hand_over();
    world.list();
    world.wait(HOUR);
    assert_eq!(kinds(&mut world), ["pager Acknowledged"]);
}

/// Both jobs go down with `node-b`.
fn lost_node() -> World {
    let mut world = World::routed([chat()]);
    world.add_node("node-b");
    for job in ["shop", "blog"] {
        world.register(job, JobKind::Service, 1);
        world.run(job, 0, "node-b");
    }
    world.wait(HOUR);
    world.lose_node("node-b", None);
    world.wait(MINUTE * 10);
    world.sent.clear();
    world
}

#[test]
fn any_findings_id_takes_on_the_whole_incident_whichever_finding_comes_to_lead() {
    let mut world = lost_node();
    let key = world.finding(Rule::NodeStuck).id.to_string();
    world.acknowledge(world.finding(Rule::JobDegraded).id.as_str(), "ops");
    assert_eq!((world.firing().len(), holders(&world)), (3, vec![Some("ops".into())]));
    assert_eq!((timeline(&world, "shop").len(), timeline(&world, "blog").len()), (1, 1));
    world.regain_node("node-b");
    world.wait(DAY);
    assert_eq!((world.incidents(), holders(&world)), (vec![DOWN.into()], vec![Some("ops".into())]));
    assert!(world.sent.iter().all(|(_, it)| it.finding.acknowledged_by.is_some()));
    assert!(!kinds(&mut world).contains(&"chat Reminder".into()));
    // The receiver still knows it by the ID of a finding that has ended.
    world.withdraw(&key);
    assert_eq!(holders(&world), [None]);
}

#[test]
fn it_holds_while_a_silence_takes_the_incident_apart_and_puts_it_together() {
    let mut world = lost_node();
    world.acknowledge(world.finding(Rule::NodeStuck).id.as_str(), "ops");
    world.silence(Matchers { job: Some("*".into()), ..Matchers::default() }, HOUR);
    world.wait(MINUTE * 30);
    world.hand_over();
    world.list();
    world.wait(DAY);
    assert_eq!(holders(&world), [Some("ops".into())]);
    assert!(world.sent.iter().all(|(_, it)| it.finding.acknowledged_by.is_some()));
}

#[test]
fn a_wider_cause_ends_it_and_an_answer_to_that_reaches_every_page() {
    let mut world = World::routed([pager()]);
    world.add_node("node-b");
    for job in ["shop", "blog"] {
        world.register(job, JobKind::Service, 2);
        world.run(job, 0, "node-b");
    }
    world.wait(HOUR);
    for finding in world.harness.view().findings() {
        world.acknowledge(finding.id.as_str(), "ops");
    }
    world.sent.clear();
    world.lose_node("node-b", None);
    world.wait(MINUTE * 10);
    assert_eq!(holders(&world), [None]);
    assert!(world.sent.iter().any(|(_, it)| it.ends_acknowledgement()));
    world.sent.clear();
    for finding in world.harness.view().findings() {
        world.acknowledge(finding.id.as_str(), "dba");
    }
    let open = world.harness.ledger().reader().all::<serde_json::Value>(Table::Alert).len();
    assert!(open >= 2);
    assert_eq!(kinds(&mut world), vec!["pager Acknowledged"; open]);
}

#[test]
fn an_answer_to_a_storm_reaches_each_key_that_it_took_in_and_chat_once() {
    let mut world = World::routed([chat(), pager(), route("hook")]);
    services(&mut world, 5).iter().for_each(|id| world.crash(id));
    world.sent.clear();
    world.acknowledge(world.finding(Rule::RestartStorm).id.as_str(), "ops");
    let told = kinds(&mut world);
    let count = |to| told.iter().filter(|it| **it == format!("{to} Acknowledged")).count();
    assert_eq!(["chat", "pager", "hook"].map(count), [1, 4, 4], "{told:?}");
}

#[test]
fn a_digest_is_acknowledged_while_all_its_incidents_are() {
    let mut world = World::routed([Route { rate_limit: Some(2), ..chat() }]);
    world.is_stream_cut = true;
    (0..6).for_each(|number| world.register(&format!("job-{number}"), JobKind::Service, 1));
    world.wait(HOUR);
    world.cold_start();
    let (digest, first) = (world.sent.remove(0).1.incident, world.finding(Rule::JobDegraded).id);
    world.acknowledge(first.as_str(), "ops");
    world.wait(HOUR + MINUTE);
    assert_eq!(world.take_sent(), ["Reminder digest/rate_limit"]);
    world.acknowledge(&digest, "ops");
    world.wait(DAY);
    assert_eq!(holders(&world), [Some("ops".into())]);
    assert_eq!(world.take_sent(), ["Acknowledged digest/rate_limit"]);

    world.hand_over();
    world.list();
    world.withdraw(first.as_str());
    world.wait(SECOND * 2);
    assert!(world.sent[0].1.ends_acknowledgement());
    assert_eq!(world.take_sent(), ["Changed digest/rate_limit"]);
    world.acknowledge(&digest, "ops");
    (0..5).for_each(|number| world.stop(&format!("job-{number}")));
    world.wait(DAY);
    assert!(world.take_sent().iter().all(|it| it.contains("digest") && !it.contains("Reminder")));
}

fn answer(world: &mut World, outcome: DeliveryOutcome) -> NotificationKind {
    let Some((receiver, Message::Incidents { notifications, .. })) = world.harness.poll_delivery()
    else {
        panic!("nothing is on its way")
    };
    world.harness.handle_delivery(world.now, &receiver, outcome);
    notifications[0].kind
}

#[test]
fn a_reminder_that_is_being_retried_is_dropped() {
    let (mut world, id) = short_of_copies([chat()], 0);
    world.delivers = false;
    world.wait(HOUR);
    let failure = DeliveryOutcome::Failed { cause: "down".into(), retry_after: MINUTE };
    assert_eq!(answer(&mut world, failure), NotificationKind::Reminder);
    world.delivers = true;
    world.acknowledge(&id, "ops");
    world.wait(DAY);
    assert_eq!(kinds(&mut world), ["chat Acknowledged"]);
}

#[test]
fn a_receiver_that_refuses_it_still_hears_of_the_end_at_once() {
    let (mut world, id) = short_of_copies([chat()], 0);
    world.delivers = false;
    world.acknowledge(&id, "ops");
    let refusal = DeliveryOutcome::Refused { cause: "400".into() };
    assert_eq!(answer(&mut world, refusal), NotificationKind::Acknowledged);
    world.delivers = true;
    world.stop("shop");
    assert_eq!(kinds(&mut world), ["chat Resolved"]);
}

#[test]
fn a_pager_that_may_have_had_it_before_a_crash_rings_when_it_gets_worse() {
    let (mut world, id) = short_of_copies([pager()], 1);
    world.delivers = false;
    world.acknowledge(&id, "ops");
    world.hand_over();
    world.harness.poll_delivery().unwrap();
    stop_all_copies(&mut world);
    world.list();
    world.wait(MINUTE * 5);
    world.hand_over();
    world.delivers = true;
    world.list();
    assert!(world.sent[0].1.ends_acknowledgement());
    assert_eq!(kinds(&mut world), ["pager Changed"]);
}

#[test]
fn the_history_keeps_one_that_has_ended() {
    let (mut world, id) = short_of_copies([], 1);
    let start = Start { keeps_history: true, ledger: world.harness.ledger(), ..Start::default() };
    world.harness = Harness::new(world.settings(), start, world.now);
    world.list();
    let stored = |world: &World| {
        let mut states = world.harness.records.iter().filter_map(|record| match record {
            Record::Incident(it) => Some(PastIncident::clone(it)),
            _ => None,
        });
        let mut incident = states.next().unwrap();
        for later in states {
            incident = serde_json::from_value(serde_json::json!(incident)).unwrap();
            incident.absorb(later);
        }
        (
            incident.finding.acknowledged_by,
            Vec::from_iter(incident.acknowledgements.into_iter().map(|it| it.by)),
        )
    };
    world.acknowledge(&id, "ops");
    assert_eq!(stored(&world), (Some("ops".into()), vec!["ops".into()]));
    stop_all_copies(&mut world);
    world.wait(MINUTE * 5);
    assert_eq!(stored(&world), (None, vec!["ops".into()]));
    world.run("shop", 0, "node-a");
    world.wait(MINUTE * 5);
    world.acknowledge(&id, "dba");
    world.stop("shop");
    assert_eq!(stored(&world), (Some("dba".into()), vec!["ops".into(), "dba".into()]));
}

#[test]
fn what_gets_worse_under_a_silence_ends_it_only_with_the_silence() {
    let (mut world, id) = short_of_copies([pager()], 1);
    world.acknowledge(&id, "ops");
    world.sent.clear();
    world.silence(
        Matchers { job: serde_json::from_value("shop".into()).unwrap(), ..Matchers::default() },
        HOUR,
    );
    stop_all_copies(&mut world);
    world.wait(MINUTE * 30);
    assert_eq!((kinds(&mut world), holders(&world)), (vec![], vec![Some("ops".into())]));
    world.wait(HOUR);
    assert_eq!(holders(&world), [None]);
    assert!(world.sent[0].1.ends_acknowledgement());
}

#[test]
fn the_time_that_a_group_has_been_short_is_not_given_as_the_time_that_it_has_been_down() {
    let (mut world, _) = short_of_copies([], 1);
    stop_all_copies(&mut world);
    world.wait(SECOND * 30);
    assert!(
        world
            .the_finding()
            .summary
            .contains("none of 2 allocations running, and below its count for 20m")
    );
    world.wait(MINUTE);
    assert!(world.the_finding().evidence[0].starts_with("nothing has run since"));
}
