//! Silences that start later, last until their incident ends, or recur.

use super::remediation::wedged;
use super::world::*;
use crate::engine::{Halt, Matchers, Settings, Silence, SilenceState};
use crate::model::*;

const OPENED: [&str; 1] = ["Opened job_degraded/none_running"];

fn shop() -> Matchers {
    Matchers { job: Some("shop".into()), ..Matchers::default() }
}

fn wait_until(world: &mut World, time: &str) {
    world.wait(time.parse::<Time>().unwrap().since(world.now));
}

/// It is Friday, 15 January 2027. `shop` has a window on Sundays, from 01:00 to 03:00 UTC.
fn weekly() -> World {
    let maintenance = vec![maintenance("0 2 * * SUN", "Europe/Berlin", HOUR * 2, "shop")];
    World::with(Settings { routes: vec![route("hook")], maintenance, ..settings() })
}

fn restart(world: &mut World, down_for: std::time::Duration) {
    let ledger = world.ledger();
    world.now = world.now + down_for;
    world.resume_from(&ledger);
    world.tell(Vec::new());
}

fn states(world: &World) -> Vec<(SilenceState, usize)> {
    world.harness.view().silences().iter().map(|it| (it.state, it.findings_total)).collect()
}

#[test]
fn a_silence_that_starts_later_holds_only_from_then_also_across_a_restart() {
    let mut world = World::routed([route("hook")]);
    world.silence_from(world.now + HOUR, shop(), HOUR);
    world.register("shop", JobKind::Service, 1);
    world.wait(MINUTE * 10);
    assert_eq!(
        (world.take_sent(), states(&world)),
        (vec![OPENED[0].into()], vec![(SilenceState::Pending, 1)])
    );
    assert_eq!(world.harness.view().snapshot().silences, 0);
    world.purge("shop");
    world.sent.clear();
    restart(&mut world, HOUR);
    world.register("shop", JobKind::Service, 1);
    world.list();
    world.wait(MINUTE * 49);
    assert_eq!((world.take_sent(), states(&world)), (vec![], vec![(SilenceState::Active, 1)]));
    world.wait(MINUTE);
    assert_eq!((world.take_sent(), states(&world)), (vec![OPENED[0].into()], vec![]));
}

#[test]
fn a_silence_stays_in_force_when_the_clock_is_set_back() {
    let mut world = World::routed([route("hook")]);
    world.silence(shop(), HOUR);
    world.now = world.now - DAY;
    world.tell(Vec::new());
    restart(&mut world, MINUTE);
    assert_eq!(states(&world), [(SilenceState::Active, 0)]);
}

#[test]
fn each_of_two_silences_counts_the_finding() {
    let mut world = weekly();
    wait_until(&mut world, "2027-01-17T01:00:00Z");
    world.silence(shop(), HOUR);
    world.register("shop", JobKind::Service, 1);
    world.wait(MINUTE * 10);
    assert_eq!(states(&world), [(SilenceState::Active, 1); 2]);
}

pub(super) fn silence_until_resolved(world: &mut World, rule: Rule) {
    silence_id_until_resolved(world, &world.finding(rule).id);
}

pub(super) fn silence_id_until_resolved(world: &mut World, id: &FindingId) {
    let id = Some(id.as_str().into());
    world.harness.command(Command::AddSilence(Box::new(Silence {
        id: "s2".into(),
        matchers: Matchers { id, ..Matchers::default() },
        comment: "known".into(),
        created_by: None,
        starts_at: world.now,
        ends_at: None,
        until_resolved: true,
        incident: None,
    })));
    world.sent.clear();
}

#[test]
fn a_silence_until_resolved_outlasts_the_lead_and_spares_the_next_occurrence() {
    let mut world = World::routed([route("hook")]);
    world.add_node("node-b");
    world.register("shop", JobKind::Service, 1);
    world.run("shop", 0, "node-b");
    world.wait(HOUR);
    world.lose_node("node-b", None);
    world.wait(MINUTE * 10);
    silence_until_resolved(&mut world, Rule::NodeStuck);
    assert_eq!(states(&world), [(SilenceState::Active, 2)]);
    world.regain_node("node-b");
    world.wait(DAY);
    restart(&mut world, DAY * 400);
    world.list();
    world.wait(HOUR);
    assert_eq!((world.take_sent(), states(&world)), (vec![], vec![(SilenceState::Active, 1)]));
    assert!(
        world.harness.view().silences()[0]
            .silence
            .incident
            .as_ref()
            .unwrap()
            .summary
            .contains("shop")
    );

    let id = world.run("shop", 0, "node-a");
    world.wait(HOUR);
    assert_eq!((world.sent.len(), states(&world)), (1, vec![]));
    assert_eq!(world.sent.remove(0).1.kind, NotificationKind::Resolved);
    world.allocation(&id, |it| it.status = ClientStatus::Complete);
    world.wait(MINUTE * 10);
    assert_eq!(world.take_sent(), OPENED);
}

#[test]
fn a_silence_until_resolved_follows_a_new_lead_about_its_job_and_no_wider_one() {
    let mut world = World::routed([route("hook")]);
    world.add_node("node-b");
    world.register("shop", JobKind::Service, 2);
    world.run("shop", 0, "node-b");
    world.wait(HOUR);
    silence_until_resolved(&mut world, Rule::JobDegraded);
    world.deploy("shop", |_| {});
    world.wait(HOUR);
    assert!(world.finding(Rule::JobDegraded).folded_into.is_some(), "{:?}", world.firing());
    assert_eq!(world.take_sent(), NOTHING);
    world.lose_node("node-b", None);
    world.wait(MINUTE * 10);
    assert!(world.take_sent().iter().any(|it| it.contains("node_stuck")));
}

#[test]
fn what_is_still_wrong_when_a_window_closes_is_sent_then_and_nothing_else() {
    let mut world = weekly();
    // The second is the night on which the clocks skip from 02:00 to 03:00.
    for day in ["2027-01-17", "2027-03-28"] {
        wait_until(&mut world, &format!("{day}T01:00:00Z"));
        world.register("shop", JobKind::Service, 1);
        world.wait(MINUTE * 10);
        world.purge("shop");
        world.register("shop", JobKind::Service, 1);
        world.wait(MINUTE * 10);
        restart(&mut world, MINUTE);
        world.list();
        wait_until(&mut world, &format!("{day}T02:59:59Z"));
        assert_eq!(world.take_sent(), NOTHING);
        world.wait(SECOND);
        assert_eq!(world.take_sent(), OPENED);
        assert_eq!(states(&world), [(SilenceState::Pending, 1)]);
        world.purge("shop");
        world.sent.clear();
    }
}

#[test]
fn a_window_that_closed_while_no_process_ran_sends_only_what_is_then_seen() {
    for (is_mended, expected) in [(false, &OPENED[..]), (true, &[])] {
        let mut world = weekly();
        wait_until(&mut world, "2027-01-17T01:00:00Z");
        world.register("shop", JobKind::Service, 1);
        world.wait(MINUTE * 10);
        restart(&mut world, HOUR * 2);
        if is_mended {
            world.run("shop", 0, "node-a");
        }
        world.list();
        world.wait(HOUR);
        assert_eq!(world.take_sent(), expected);
    }
}

#[test]
fn a_window_that_opened_while_no_process_ran_changes_no_open_alert() {
    let mut world = weekly();
    world.register("shop", JobKind::Service, 1);
    wait_until(&mut world, "2027-01-17T00:59:00Z");
    assert_eq!(world.take_sent(), OPENED);
    restart(&mut world, MINUTE * 2);
    assert!(world.the_finding().silenced_by.is_some());
    world.list();
    world.wait(DAY);
    assert_eq!(world.take_sent(), NOTHING);
}

#[test]
fn one_window_can_be_ended_for_good_and_the_next_stays() {
    let mut world = weekly();
    wait_until(&mut world, "2027-01-17T01:00:00Z");
    world.register("shop", JobKind::Service, 1);
    world.wait(MINUTE * 10);
    let id = world.the_finding().silenced_by.unwrap();
    (0..2).for_each(|_| world.harness.command(Command::EndSilence(id.clone())));
    world.tell(Vec::new());
    assert_eq!(world.take_sent(), OPENED);
    restart(&mut world, MINUTE);
    let next = world.harness.view().silences().remove(0);
    assert_eq!(
        (next.maintenance, &*next.silence.starts_at.to_string()),
        (true, "2027-01-24T01:00:00Z")
    );
}

#[test]
fn a_reload_opens_and_closes_a_window_and_leaves_an_unchanged_one_alone() {
    let mut world = weekly();
    let (with, without) =
        (world.settings(), Settings { maintenance: Vec::new(), ..world.settings() });
    let reload = |world: &mut World, settings: &Settings| {
        world.harness.handle(world.now, Input::Settings(settings.clone().into()));
        world.wait(MINUTE * 10);
        world.take_sent()
    };
    reload(&mut world, &without);
    wait_until(&mut world, "2027-01-17T01:30:00Z");
    world.register("shop", JobKind::Service, 1);
    assert_eq!([reload(&mut world, &with), reload(&mut world, &with)], [NOTHING; 2]);
    assert_eq!(reload(&mut world, &without), OPENED);
}

#[test]
fn a_window_holds_remediation_back_until_it_closes_also_beside_the_service() {
    let (mut world, _) = wedged("");
    let maintenance = vec![maintenance("0 8 * * *", "UTC", HOUR * 3, "shop")];
    world
        .harness
        .handle(world.now, Input::Settings(Settings { maintenance, ..world.settings() }.into()));
    world.harness.handle(world.now, Input::ServiceLedger(Ledger::default()));
    wait_until(&mut world, "2027-01-15T10:59:59Z");
    assert_eq!(world.harness.wants_look(), None);
    assert!(world.harness.view().trail().last().unwrap().summary.contains("silenced"));
    world.wait(MINUTE);
    assert_eq!(world.harness.wants_look(), Some(ActionObject::Job(key("shop"))));
}

#[test]
fn halts_and_resumes_are_in_the_trail_with_who_and_why() {
    let mut world = World::new();
    let resume = || Command::Resume { by: Some("dba".into()), comment: None };
    let halt = Halt { at: world.now, by: Some("ops".into()), comment: Some("upgrade".into()) };
    for command in [resume(), Command::Halt(halt), resume(), resume()] {
        world.harness.command(command);
    }
    restart(&mut world, MINUTE);
    let trail = serde_json::json!(Vec::from_iter(world.harness.view().audit_trail()));
    assert_eq!(
        Vec::from_iter(trail.as_array().unwrap().iter().map(|it| &it["summary"])),
        ["remediation was halted by ops: upgrade", "remediation was resumed by dba"]
    );
}

#[test]
fn what_joins_a_silenced_incident_keeps_its_alert_open_to_the_last() {
    let mut world = World::routed([route("hook")]);
    world.add_node("node-b");
    for job in ["shop", "mail"] {
        world.register(job, JobKind::Service, 1);
        world.run(job, 0, "node-b");
        world.set_meta(job, &[("watchdog_job_down", "20m"), ("watchdog_job_degraded", "20m")]);
    }
    world.wait(HOUR);
    world.lose_node("node-b", None);
    world.wait(MINUTE * 15);
    silence_until_resolved(&mut world, Rule::NodeStuck);
    assert_eq!(states(&world), [(SilenceState::Active, 1)]);
    world.wait(MINUTE * 10);
    world.hand_over();
    world.list();
    world.regain_node("node-b");
    for job in ["shop", "mail"] {
        world.wait(HOUR);
        assert_eq!(world.take_sent(), NOTHING, "{job} is still down");
        world.run(job, 0, "node-a");
    }
    world.wait(HOUR);
    let [(_, end)] = &world.sent[..] else { panic!("{:?}", world.sent) };
    assert_eq!(end.finding.resolution, Some(Resolution::Recovered));
}

#[test]
fn a_node_that_came_back_while_its_window_closed_unwatched_is_not_sent() {
    let mut world = World::routed([route("hook")]);
    world.silence(
        Matchers { rule: serde_json::from_value("*".into()).unwrap(), ..Matchers::default() },
        HOUR,
    );
    world.register("shop", JobKind::Service, 1);
    world.run("shop", 0, "node-a");
    world.add_node("node-b");
    world.lose_node("node-a", Some("node-b"));
    world.wait(MINUTE * 30);
    assert!(world.firing().iter().any(|it| it.starts_with("node_stuck")), "{:?}", world.firing());
    world.is_stream_cut = true;
    world.regain_node("node-a");
    restart(&mut world, DAY);
    world.wait(SECOND * 20);
    assert_eq!(world.take_sent(), NOTHING);
}

#[test]
fn a_restart_in_a_window_is_not_sent_at_its_close_unless_there_is_another() {
    for is_restarted in [false, true] {
        let mut world = weekly();
        let ids = world.service("shop", 1);
        wait_until(&mut world, "2027-01-17T02:58:00Z");
        world.restart_for(&ids[0], Requester::Template);
        wait_until(&mut world, "2027-01-17T03:00:30Z");
        if is_restarted {
            restart(&mut world, SECOND);
            world.list();
        }
        world.wait(MINUTE);
        assert_eq!(world.firing(), ["unexpected_restart/template"]);
        assert_eq!(world.take_sent(), NOTHING);
        world.restart_for(&ids[0], Requester::Template);
        world.wait(MINUTE);
        assert_eq!(world.take_sent(), ["Opened unexpected_restart/template"]);
    }
}
